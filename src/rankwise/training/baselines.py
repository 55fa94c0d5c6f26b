"""WGAN-GP and WAE."""

from collections.abc import Iterator

import torch

from rankwise.nets.generative import GenerativeNets
from rankwise.objectives import baselines
from rankwise.objectives.loss import Loss
from rankwise.ops.precision import widen
from rankwise.settings.baselines import WganSettings
from rankwise.training.generative import GenerativeModule
from rankwise.training.stepped import Tensors, Update, adam

CRITIC, GENERATOR = range(2)


class WganModule(GenerativeModule):
    settings: WganSettings
    shown = ("critic_gap",)

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        generator = adam([(self.autoencoder_parameters(), self.settings.lr)], self.settings.betas)
        return [self.critic_optimizer(), generator, self.unroll_optimizer()]

    def main_updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        s, decay = self.settings, self.decay(step)
        for _ in range(s.inner_steps):
            batch = self.batch(stream) | {"epsilon": self.uniform(stream)}
            yield Update(CRITIC, batch, self.lambdas, self._critic_loss, decay)
            if s.clip is not None:
                for parameter in self.nets.critic.parameters():
                    parameter.data.clamp_(-s.clip, s.clip)
        yield Update(GENERATOR, self.batch(stream), self.lambdas, self._generator_loss, decay)

    def _critic_loss(self, nets: GenerativeNets, given: Tensors) -> Loss:
        s = self.settings
        with torch.no_grad():
            generated = widen(nets.G(given.get("eta"))(given["z0"]))
        lambda1 = given.get("lambda1")
        return baselines.wgan_critic_loss(
            nets.critic, given["x"], generated, given["epsilon"], lambda1, s.one_sided_penalty
        ).logged_as("critic_loss")

    def _generator_loss(self, nets: GenerativeNets, given: Tensors) -> Loss:
        return baselines.wgan_generator_loss(
            nets.G(given.get("eta")), nets.critic, given["x"], given["z0"], self.penalties
        ).logged_as("loss")


class WaeModule(GenerativeModule):
    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        s = self.settings
        return [adam([(self.autoencoder_parameters(), s.lr)], s.betas), self.unroll_optimizer()]

    def main_updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        yield Update(0, self.batch(stream), self.lambdas, self._loss, self.decay(step))

    def _loss(self, nets: GenerativeNets, given: Tensors) -> Loss:
        return baselines.wae_loss(
            nets.encoder,
            nets.G(given.get("eta")),
            given["x"],
            given["z0"],
            given["lambda2"],
            self.settings.mmd_bandwidth or 1.0,
            self.penalties,
        ).logged_as("loss")

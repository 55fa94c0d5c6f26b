"""WGAN's two objectives, and the updates of its two players."""

from collections.abc import Iterator

import torch
from torch import Tensor

from rankwise.errors import TrainingFailed
from rankwise.models.generative.algorithm import GenerativeAlgorithm
from rankwise.models.generative.model import GenerativeModel
from rankwise.models.generative.nets import GenerativeNets
from rankwise.ops.modes import evaluating
from rankwise.ops.penalties import Network, gradient_penalty
from rankwise.ops.precision import no_autocast, widen
from rankwise.record.folder import Row
from rankwise.seeding import torch_stream
from rankwise.training.algorithm import Tensors, Update
from rankwise.training.loss import Loss, Penalties

CRITIC, GENERATOR = range(2)


def wgan_critic_loss(
    f: Network,
    x: Tensor,
    generated: Tensor,
    epsilon: Tensor,
    lambda1: float | Tensor | None,
    one_sided: bool,
) -> Loss:
    """Return WGAN's critic loss (Equation 2.4), mean f(generated) − mean f(x) + λ₁J₁.

    J₁ is the gradient penalty at points that `epsilon` mixes from both. With `one_sided` it counts
    only norms above 1. With `lambda1` None, as under weight clipping, it is left out.
    """
    real, fake = widen(f(torch.cat([x, generated]))).chunk(2)
    gap = real.mean() - fake.mean()
    if lambda1 is None:
        return Loss(-gap, {"critic_gap": gap})
    epsilon = epsilon.reshape(-1, *[1] * (x.ndim - 1))
    j1 = gradient_penalty(f, epsilon * x + (1 - epsilon) * generated, one_sided)
    return Loss(-gap + lambda1 * j1, {"critic_gap": gap, "gradient_penalty": j1})


def wgan_generator_loss(G: Network, f: Network, x: Tensor, z: Tensor, extra: Penalties) -> Loss:
    """The generator's loss, −mean f(G(z)), plus any penalties of the user's."""
    generated = widen(G(z))
    return Loss(-widen(f(generated)).mean(), {}).plus(extra, x=x, latents=z, generated=generated)


class Wgan(GenerativeAlgorithm):
    """WGAN's training: the critic's updates, and then one of the generator."""

    shown = ("critic_gap",)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        """The optimisers of the critic, of the generator, and of the warm-up."""
        generator = self.configured_optimizer(
            [(self.autoencoder_parameters(), self.settings.lr)], self.settings.betas
        )
        return [self.critic_optimizer(), generator, *self.shared_optimizers()]

    def main_updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """`inner_steps` updates of the critic, with any weight clipping, then one of G."""
        s, decay = self.settings, self.decay(step)
        for _ in range(s.inner_steps):
            batch = self.batch(stream) | {"epsilon": self.uniform(stream)}
            yield Update(CRITIC, batch, self.lambdas, self._critic_loss, decay)
            if s.clip is not None:
                for parameter in self.nets.critic.parameters():
                    parameter.data.clamp_(-s.clip, s.clip)
        yield Update(GENERATOR, self.batch(stream), self.lambdas, self._generator_loss, decay)

    def summarise(self, means: Row) -> Row:
        """Return a logged row's `means` unchanged, or fail the run if the critic has collapsed.

        A constant critic gives neither player a gradient.
        """
        if means["critic_gap"] == 0 and self._critic_is_constant():
            raise TrainingFailed(
                "The critic has collapsed: it gives every sample the same score, so the generator "
                "learns nothing."
            )
        return means

    @torch.no_grad()
    def _critic_is_constant(self) -> bool:
        """Whether the critic gives a batch of real and generated samples all one score.

        It is checked in fp32, because half precision can tie by chance.
        """
        nets, batch = self.nets, self.batch(torch_stream(self.run.seed, "collapse"))
        with evaluating(nets), no_autocast(batch["x"]):
            scores = nets.critic(torch.cat([batch["x"], nets.G(batch.get("eta"))(batch["z0"])]))
        return bool(scores.min() == scores.max())

    def _critic_loss(self, nets: GenerativeNets, given: Tensors) -> Loss:
        """The loss that the critic minimises on one batch."""
        s = self.settings
        with torch.no_grad():
            generated = widen(nets.G(given.get("eta"))(given["z0"]))
        lambda1 = given.get("lambda1")
        return wgan_critic_loss(
            nets.critic, given["x"], generated, given["epsilon"], lambda1, s.one_sided_penalty
        ).logged_as("critic_loss")

    def _generator_loss(self, nets: GenerativeNets, given: Tensors) -> Loss:
        """The loss that the generator minimises on one batch."""
        return wgan_generator_loss(
            nets.G(given.get("eta")), nets.critic, given["x"], given["z0"], self.penalties
        ).logged_as("loss")


class Model(GenerativeModel):
    """WGAN: a generator and a critic, with no encoder."""

    ALGORITHM, OFFERS = Wgan, ("generated",)

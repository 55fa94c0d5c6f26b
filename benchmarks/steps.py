"""Images a second in training, against a plain eager PyTorch loop on the same networks.

    python benchmarks/steps.py            # one CPU thread, fp32, size=small
    python benchmarks/steps.py --gpu      # fp32, fp16 and bf16, size=paper

The images are random, 64 × 64 and in colour. Warm-up steps, and so any compiling, are not timed.
The plain loop has torch's defaults, so on a GPU its convolutions use TF32; `32-true` does not.
"""

import argparse
import time
from copy import deepcopy
from dataclasses import asdict, replace

import torch
from torch import Tensor, nn

from rankwise.config.application import compose_settings
from rankwise.data.splits import Split, Splits
from rankwise.models import family_of
from rankwise.settings.run import RunSettings
from rankwise.training.engine import Engine
from rankwise.training.loop import Checkpointer, fit

WARM_UP = 10
GPU_WAYS = [("32-true", None), ("16-mixed", None), ("bf16-mixed", None), ("bf16-mixed", True)]
"""Precisions, and `trainer.compile`. The last also replays CUDA graphs."""


def now(device: torch.device) -> float:
    if device.type == "cpu":
        return time.process_time()  # which other jobs on the machine disturb least
    torch.cuda.synchronize()
    return time.perf_counter()


def mmd(a: Tensor, b: Tensor) -> Tensor:
    def kernel(u: Tensor, v: Tensor) -> Tensor:
        return (-(u[:, None] - v).square().sum(2) / 2).exp()

    pairs = len(a) * (len(a) - 1)
    return (kernel(a, a).sum() + kernel(b, b).sum() - 2 * len(a)) / pairs - 2 * kernel(a, b).mean()


def plain_loop(nets: nn.Module, images: Tensor, s: RunSettings, device: torch.device) -> float:
    """Each model as a tutorial would write it, with the data already on the device."""
    nets, images, name = deepcopy(nets).to(device), images.to(device), s.model.name
    Q, G, f, d = nets.encoder, nets.generator, nets.critic, s.model.latent_dim
    A = torch.eye(d, device=device, requires_grad=name == "lwgan")
    main = torch.optim.Adam([*Q.parameters(), *G.parameters(), A], 1e-4)
    critic = torch.optim.Adam(f.parameters(), 1e-4) if name != "wae" else None

    def draw() -> tuple[Tensor, Tensor]:
        x = images[torch.randint(len(images), (s.batch_size,))] / 127.5 - 1
        return x, torch.randn(s.batch_size, d, device=device) @ A.tril().T

    for step in range(s.steps):
        if step == WARM_UP:
            started = now(device)
        for _ in range(s.model.inner_steps if critic else 0):
            with torch.no_grad():
                x, z = draw()
                real, fake = x if name == "wgan_gp" else G(Q(x)), G(z)
            between = torch.lerp(fake, real, torch.rand_like(x[:, :1, :1, :1])).requires_grad_()
            (slope,) = torch.autograd.grad(f(between).sum(), between, create_graph=True)
            penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
            critic.zero_grad()
            (f(fake).mean() - f(real).mean() + 5 * penalty).backward()
            critic.step()
        x, z = draw()
        if name == "wgan_gp":
            loss = -f(G(z)).mean()
        else:
            codes = Q(x)
            reconstructed = G(codes)
            loss = (x - reconstructed).flatten(1).norm(dim=1).mean() + 10 * mmd(codes, z)
        if name == "lwgan":
            loss = loss + f(reconstructed).mean() - f(G(z)).mean() + torch.linalg.svdvals(A).sum()
        main.zero_grad()
        loss.backward()
        main.step()
    return now(device) - started


def ours(
    data: Splits, s: RunSettings, device: torch.device, precision: str, compile: bool | None
) -> float:
    trainer = replace(s.trainer, accelerator=device.type, precision=precision, compile=compile)
    s = replace(s, trainer=replace(trainer, enable_progress_bar=False))
    algorithm, times = family_of(asdict(s)).model(s, data).ready_algorithm(data), {}
    take_step = algorithm.take_step

    def timed(step: int, engine: Engine) -> None:
        take_step(step, engine)
        if step in (WARM_UP, s.steps):
            times[step] = now(device)

    algorithm.take_step = timed
    fit(Engine(algorithm), Checkpointer())
    return times[s.steps] - times[WARM_UP]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    gpu = parser.parse_args().gpu
    if gpu and not torch.cuda.is_available():
        raise SystemExit("torch sees no CUDA GPU.")
    device = torch.device("cuda:0" if gpu else "cpu")
    torch.set_num_threads(torch.get_num_threads() if gpu else 1)
    images = Split(torch.randint(256, (2000, 3, 64, 64), dtype=torch.uint8))
    data = Splits(images, images, images)
    for model in ("lwgan", "wgan_gp", "wae"):
        keys = ["data=celeba", f"model={model}", "model.unroll_steps=0", "logger=none"]
        keys += ["model.autoencoder_steps=0", "model.refine=false"] * (model != "wgan_gp")
        keys += ["model.project_after=0"] * (model == "lwgan")  # as in most of a run's steps
        keys += ["size=paper", "steps=210"] if gpu else ["steps=35"]
        s = compose_settings(keys)
        nets = family_of(asdict(s)).model(s, data).nets
        count = (s.steps - WARM_UP) * s.batch_size
        baseline = count / plain_loop(nets, images.x, s, device)
        print(f"{model}: the plain fp32 loop takes {baseline:.0f} images a second")
        for precision, compile in GPU_WAYS if gpu else [("32-true", None)]:
            rate = count / ours(data, s, device, precision, compile)
            way = f"{precision}, compiled" if compile else precision
            print(f"  {way}: {rate:.0f}, which is {rate / baseline:.2f} × that", flush=True)


if __name__ == "__main__":
    main()

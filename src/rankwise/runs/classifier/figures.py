"""Choosing what a classifier run's figures show."""

from contextlib import suppress
from pathlib import Path

import torch
from torch import nn

from rankwise.attacks.ascent import Attack
from rankwise.attacks.modules import logits_of, run_attack
from rankwise.bounds.certificate import uncertified
from rankwise.bounds.chain import read_chain
from rankwise.data.splits import Split, Splits, is_image
from rankwise.errors import InputError
from rankwise.estimates import share_estimate
from rankwise.metrics.risks import outcomes
from rankwise.record.identity import Config
from rankwise.report import classifier_figures as figures
from rankwise.report.generative_figures import image_panels
from rankwise.report.style import save
from rankwise.runs.classifier.attack import build_attack
from rankwise.runs.classifier.measure import checking_attack
from rankwise.seeding import torch_stream

POINTS = 1000
IMAGES = 64
CURVE_POINTS = 9
GRID_SIZE = 300


def draw_figures(model: nn.Module, data: Splits, config: Config, folder: Path) -> None:
    test = getattr(data, config["evaluation"]["split"])[:POINTS]
    attack, stream = build_attack(config["attack"], data), torch_stream(config["seed"], "figures")
    trained_at = float(attack.threat.epsilon)
    # A naturally trained model is shown under an attack of a tenth of the data's spread.
    epsilon = trained_at or float(f"{test.x.std().item() / 10:.1g}")
    _error_curves(model, test, attack, epsilon, config, stream, folder)

    attacked = run_attack(
        attack.resized(epsilon, attack.step_size), model, test.x, test.labels, stream
    )
    name = "FGSM" if attack.steps is None else "PGD"
    panels = {"Clean": test.x.numpy(), f"{name}, ε = {epsilon:.3g}": attacked.numpy()}
    if is_image(data.shape):
        save(
            image_panels({title: x[:IMAGES] for title, x in panels.items()}),
            folder / "attacked.png",
        )
    elif data.shape == (2,):
        reach = torch.cat([test.x, attacked])
        margin = 0.05 * (reach.amax(0) - reach.amin(0))
        low, high = reach.amin(0) - margin, reach.amax(0) + margin
        xs, ys = (torch.linspace(low[i], high[i], GRID_SIZE) for i in (0, 1))
        classes = logits_of(model, torch.cartesian_prod(xs, ys)).argmax(1).reshape(GRID_SIZE, -1).T
        figure = figures.decision_boundary(
            xs.numpy(), ys.numpy(), classes.numpy(), panels, test.labels.numpy()
        )
        save(figure, folder / "decision_boundary.png")


def _error_curves(
    model: nn.Module,
    test: Split,
    attack: Attack,
    middle: float,
    config: Config,
    stream: torch.Generator,
    folder: Path,
) -> None:
    sizes = torch.linspace(0, 2 * middle, CURVE_POINTS).tolist()
    threats = [attack.threat._replace(epsilon=size) for size in sizes]
    fgsm = [outcomes(model, test, Attack(threat), stream).wrong for threat in threats]
    pgd = [
        outcomes(model, test, checking_attack(Attack(threat), config["evaluation"]), stream).wrong
        | known
        for threat, known in zip(threats, fgsm, strict=True)
    ]
    errors = {"FGSM": fgsm, "PGD": pgd}
    with suppress(InputError):  # the run's warnings say why a network has no certificate
        chain = read_chain(model, test.x)
        errors["certified"] = [
            uncertified(chain, test.x, test.labels, threat) for threat in threats
        ]
    curves = {
        name: [share_estimate(wrong.numpy()) for wrong in row] for name, row in errors.items()
    }
    figure = figures.error_against_epsilon(
        sizes, curves, float(attack.threat.epsilon), attack.threat.norm, len(test)
    )
    save(figure, folder / "error_against_epsilon.png")

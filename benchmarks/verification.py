"""The verifier on published MNIST networks, with every counterexample checked by onnxruntime.

python benchmarks/verification.py [PART ...] [--baseline PYTHON]

`RANKWISE_DATA` must hold `mnist/`, and `verification/` with the ONNX files of VNN-COMP 2021's
mnistfc benchmark, ERAN's sigmoid network, and `mnistfc.csv`. That lists each instance's network,
test_image, epsilon and the verdict that the entrants reached.

Limits and times are CPU time on one thread. Each result is saved as it comes, so a second call
continues the first. Delete the file, and the folder of its name, to start again.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx.numpy_helper import to_array
from torch import Tensor, nn

import rankwise
from rankwise.bounds import verify
from rankwise.bounds.certificates.budget import Budget
from rankwise.data import mnist
from rankwise.report.numbers import rounded_up

FOLDER = Path(os.environ.get("RANKWISE_DATA", "."), "verification")
SIGMOID = "ffnnSIGMOID__Point_6x200.onnx"
Instance = tuple[str, int, float]
"""A network's file, the number of a test image, and ε."""

TIMED = """
import json, sys, time, torch
from torch import nn
from rankwise.bounds import certified_error
torch.set_num_threads(1)
def seconds(weights, x, y, epsilon):
    layers = []
    for weight, bias in weights:
        layers += [nn.Linear(*weight.shape[::-1]), nn.ReLU()]
        layers[-2].load_state_dict({"weight": weight, "bias": bias})
    model, start = nn.Sequential(*layers[:-1]), time.process_time()
    assert certified_error(model, x, y, epsilon, clip=(0, 1)) == 0
    return time.process_time() - start
problems = torch.load(sys.argv[1])
seconds(*problems[0])
print(json.dumps(sum(seconds(*each) for each in problems)))
"""
"""A program for any release. It times one call for each problem, reading the network included."""


@cache
def network(name: str) -> nn.Module:
    return rankwise.load_network(FOLDER / name)


@cache
def test_images() -> tuple[Tensor, Tensor]:
    test = mnist(0).test.in_memory()
    return test.x.flatten(1), test.labels


def listed() -> dict[Instance, str]:
    """Return mnistfc's instances, each with the entrants' verdict."""
    with (FOLDER / "mnistfc.csv").open(encoding="utf-8") as file:
        return {
            (row["network"], int(row["test_image"]), float(row["epsilon"])): row["verdict"]
            for row in csv.DictReader(file)
        }


def is_counterexample(instance: Instance, point: Tensor) -> bool:
    """Tell whether `point` lies in the instance's ball, and the original file gets it wrong."""
    name, image, epsilon = instance
    x, y = (each[image] for each in test_images())
    session = onnxruntime.InferenceSession(FOLDER / name)
    (given,) = session.get_inputs()
    logits = session.run(None, {given.name: point.numpy().reshape(given.shape)})[0]
    inside = (point.double() - x.double()).abs().max() <= epsilon and point.equal(point.clamp(0, 1))
    return bool(inside) and np.argmax(logits) != int(y)


def solved(instances: list[Instance], seconds: float, store: Path) -> Iterator[dict[str, Any]]:
    """Verify each instance within so many seconds, unless `store` has its result already."""
    lines = store.read_text("utf-8").splitlines() if store.exists() else []
    known = {(tuple(each["instance"]), each["limit"]): each for each in map(json.loads, lines)}
    for instance in instances:
        if (instance, seconds) not in known:
            name, image, epsilon = instance
            x, y = (each[image : image + 1] for each in test_images())
            model, start = network(name), time.process_time()
            found = verify(model, x, y, epsilon, clip=(0, 1), seconds=seconds)
            result = {"instance": instance, "limit": seconds, "time": time.process_time() - start}
            result |= {"verdict": found.verdicts.item(), "method": found.methods.item()}
            if found.broken and not is_counterexample(instance, found.counterexamples[0]):
                sys.exit(f"onnxruntime does not confirm the counterexample to {instance}.")
            with store.open("a", encoding="utf-8") as file:
                print(json.dumps(result), file=file)
            known[instance, seconds] = result
        yield known[instance, seconds]


def summary(results: list[dict[str, Any]], seconds: float) -> str:
    """Count the verdicts by method. One that came after the limit counts as unknown."""
    counts = Counter(
        (each["verdict"], each["method"]) for each in results if each["time"] <= seconds
    )
    parts = []
    for verdict in ("safe", "broken"):
        by = {method: n for (kind, method), n in counts.items() if kind == verdict}
        parts.append(f"{sum(by.values())} {verdict} {by}")
    return f"of {len(results)} within {seconds:g} s: {', '.join(parts)}"


def mnistfc(options: argparse.Namespace) -> None:
    """Verify the 90 instances at 60 s each, those that no entrant settled last."""
    verdicts = listed()
    for wanted in ("broken", "safe", "unknown"):
        instances = [each for each in verdicts if verdicts[each] == wanted]
        results = list(solved(instances, 60, options.store))
        if wanted != "unknown" and {each["verdict"] for each in results} - {wanted, "unknown"}:
            sys.exit(f"A verdict contradicts the entrants, who found these instances {wanted}.")
        for seconds in (60, 30):
            print(f"mnistfc, listed as {wanted},", summary(results, seconds), flush=True)


def first_hundred(name: str, epsilon: float, options: argparse.Namespace) -> None:
    """Verify the first 100 test images at 10 s each."""
    results = list(solved([(name, image, epsilon) for image in range(100)], 10, options.store))
    print(f"{name}, ε = {epsilon},", summary(results, 10), flush=True)


def speed(options: argparse.Namespace) -> None:
    """Time the instances that CROWN proves, here and with the `--baseline` interpreter."""
    problems = []
    for name, image, epsilon in listed():
        x, y = (each[image : image + 1].clone() for each in test_images())
        if verify(network(name), x, y, epsilon, clip=(0, 1), effort=0.05).methods[0] == "crown":
            problems.append((dense_layers(name), x, y, epsilon))
    with tempfile.TemporaryDirectory() as scratch:
        torch.save(problems, file := Path(scratch, "problems.pt"))
        for python in filter(None, (sys.executable, options.baseline)):
            seconds = json.loads(subprocess.check_output([python, "-c", TIMED, file]))
            print(f"{len(problems)} easy instances in {seconds:.2f} s with {python}", flush=True)


@cache
def dense_layers(name: str) -> list[tuple[Tensor, Tensor]]:
    """Return the weight and the bias of each layer of an mnistfc network."""
    graph = onnx.load(FOLDER / name).graph
    arrays = {each.name: torch.tensor(to_array(each)) for each in graph.initializer}
    products = (node.input for node in graph.node if node.op_type == "Gemm")
    return [(arrays[weight], arrays[bias]) for _, weight, bias in products]


def whole_test_set(options: argparse.Namespace) -> None:
    """Run `rankwise evaluate` with its defaults on all 10,000 test images, and on the first 400."""
    keys = [f"model.weights={FOLDER / 'mnist-net_256x4.onnx'}", "data=mnist", "attack.epsilon=0.02"]
    for images in (10_000, 400):
        out, start = options.store.with_suffix("") / f"{images}_images", sum(os.times()[2:4])
        own = [f"data.n_test={images}", "threads=1", "logger=none", f"out={out}"]
        subprocess.run([sys.executable, "-m", "rankwise", "evaluate", *keys, *own], check=True)
        seconds = sum(os.times()[2:4]) - start
        upper = rounded_up(rankwise.load(out).metrics["risk_upper"])
        print(f"{images:,} test images: risk_upper {upper:.2%}, in {seconds:.0f} s", flush=True)


PARTS = {
    "speed": speed,
    "two_layers": lambda options: first_hundred("mnist-net_256x2.onnx", 0.03, options),
    "sigmoid": lambda options: first_hundred(SIGMOID, 0.012, options),
    "mnistfc": mnistfc,
    "test_set": whole_test_set,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--store", type=Path, default=Path("runs/verification.jsonl"))
    parser.add_argument("--baseline", help="a Python with another release, to compare the speed")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    options.store.parent.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    Budget.clock = staticmethod(time.process_time)
    for name in options.parts or PARTS:
        PARTS[name](options)


if __name__ == "__main__":
    main()

"""Writing and reading `network.bin`, the file that holds a quantised network.

One byte gives the format, 1. The number of 32-bit words follows, in groups of 7 bits, and then the
words of the range coder in `range_coder.py`, which has 24-bit probabilities. They hold the input's
shape, the layers' sizes and ranks, the activation and the other fields of a `Plan`, in Elias's
gamma code; and for each layer an 11-bit step and its whole numbers. The odds of each size of number
are learned along the layer, so common ones cost less than a bit.

The file states its own length and the whole network, layer sizes included. So no file begins
another, and reading one needs nothing that could have been chosen on the data.
"""

import os
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
from torch import nn

from rankwise.errors import InputError
from rankwise.nets.integer import STEP_BITS, IntegerNetwork, Plan
from rankwise.nets.range_coder import RangeDecoder, RangeEncoder

FORMAT = 1
ACTIVATIONS = ("relu", "elu", "tanh", "leaky_relu", "silu")
"""A file names one by its place, so this order stays."""
COUNTED = 8
"""Sizes up to this have odds that are learned along each layer."""
MOST_NUMBERS, MOST_DIGITS = 10**8, 40
"""More than these mean a damaged file."""


def encode(network: IntegerNetwork) -> bytes:
    """Return the bytes of `network.bin` for `network`."""
    encoder = RangeEncoder()
    _Coder(encoder).network(network)
    words = encoder.finish()
    length, count = bytearray(), len(words)
    while count >= 128:
        count, low = divmod(count, 128)
        length.append(128 + low)
    return bytes([FORMAT, *length, count]) + np.array(words, "<u4").tobytes()


def decode(content: bytes) -> IntegerNetwork:
    """Decode the bytes of `network.bin` into an `IntegerNetwork`.

    Bytes that `encode` never writes raise `ValueError`.
    """
    if content[:1] != bytes([FORMAT]):
        raise ValueError(f"its format is not {FORMAT}")
    start = next((i + 1 for i in range(1, len(content)) if content[i] < 128), 1)
    count = sum((byte % 128) << (7 * i) for i, byte in enumerate(content[1:start]))
    if not count or len(content) != start + 4 * count:
        raise ValueError("it does not have the length that it states")
    words = np.frombuffer(content, "<u4", offset=start).tolist()
    try:
        network = _Coder(RangeDecoder(words)).network(None)
    except (EOFError, IndexError, InputError):
        raise ValueError("it describes no network") from None
    if encode(network) != content:
        raise ValueError("it describes no network")
    return network


def read_network(path: str | os.PathLike[str]) -> nn.Sequential:
    """Load the network in a quantised run's `network.bin`, from that file alone.

    The file holds only numbers, so reading it runs no code.

    Args:
        path: The file, which a run with `model.quantize=true` writes into its folder.

    Returns:
        The classifier as standard layers, on the CPU and in evaluation mode. It maps (n, ...)
        samples to (n, classes) logits.

    Raises:
        InputError: If the file is missing or damaged, or has a later format.

    Example:
        A file written here stands for a run's, and gives back exactly the same network:

        >>> import pathlib, tempfile, torch
        >>> from rankwise.nets import Quantized
        >>> from rankwise.nets.coding import encode, read_network
        >>> trained = Quantized((4,), (2,), hidden=[3]).eval()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "network.bin")
        ...     _ = path.write_bytes(encode(trained.integers()))
        ...     network = read_network(path)
        >>> network[1]
        Linear(in_features=4, out_features=3, bias=True)
        >>> torch.equal(network[1].weight, trained.layers()[0][0])
        True
    """
    try:
        return decode(Path(path).read_bytes()).build()
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(
            f"{path} cannot be read: {cause}. Restore it, or upgrade rankwise if a later one "
            "wrote it."
        ) from None


class _Coder:
    """The layout of `network.bin`, in both directions.

    Each method writes its value to an encoder, or ignores it and reads a decoder, and returns
    the value. So one description of the format serves both.
    """

    def __init__(self, stream: RangeEncoder | RangeDecoder) -> None:
        self.stream = stream
        self.seen: Counter[tuple[Hashable, bool]] = Counter()

    def network(self, given: IntegerNetwork | None) -> IntegerNetwork:
        """Write or read a whole network: its plan, then each layer's step and numbers."""
        plan = self.plan(given.plan if given else Plan((), (), (), (), "relu", True, 1, 0))
        layers = plan.layers()
        if not plan.widths or sum(layer.size for layer in layers) > MOST_NUMBERS:
            raise InputError("A quantised network must have from 1 to 10⁸ weights.")
        steps, numbers = [], []
        for j, layer in enumerate(layers):
            steps.append(self.digits(given.steps[j] if given else 0, STEP_BITS))
            values = given.numbers[j] if given else [0] * layer.size
            numbers.append([self.weight(value, j) for value in values])
        return IntegerNetwork(plan, steps, numbers)

    def plan(self, plan: Plan) -> Plan:
        """Write or read a network's architecture."""
        shape, channels, widths = map(self.sizes, (plan.in_shape, plan.channels, plan.widths))
        ranks = plan.ranks or [0] * (len(channels) + len(widths))
        return Plan(
            shape,
            channels,
            widths,
            tuple(map(self.whole, ranks)),
            ACTIVATIONS[self.whole(ACTIVATIONS.index(plan.activation))],
            self.flag(plan.bias),
            self.whole(plan.pool - 1) + 1,
            self.whole(plan.contrast),
        )

    def sizes(self, sizes: Sequence[int]) -> tuple[int, ...]:
        """Write or read a list of positive sizes, preceded by its length."""
        count = self.whole(len(sizes))
        return tuple(self.whole((sizes[i] if sizes else 1) - 1) + 1 for i in range(count))

    def weight(self, value: int, layer: int) -> int:
        """Write or read one signed whole-number weight of `layer`.

        The questions are whether its size is above 0, above 1 and so on; then any rest, and the
        sign.
        """
        size = 0
        while size < COUNTED and self.flag(abs(value) > size, (layer, size)):
            size += 1
        if size == COUNTED:
            size += self.whole(max(abs(value) - COUNTED, 0))
        return -size if size and self.flag(value < 0) else size

    def whole(self, value: int) -> int:
        """Write or read a whole number, as Elias's gamma code of value + 1."""
        count = 0
        while count < MOST_DIGITS and self.flag(value + 1 >= 2 << count):
            count += 1
        return (1 << count) + self.digits(value + 1, count) - 1

    def digits(self, value: int, count: int) -> int:
        """Write or read the lowest `count` binary digits of a number."""
        return sum(self.flag(bool(value >> i & 1)) << i for i in range(count))

    def flag(self, value: bool, question: Hashable = None) -> bool:
        """Write or read one yes-or-no answer.

        The odds are even, or for a named `question` Krichevsky and Trofimov's, from its earlier
        answers.
        """
        yes, no = self.seen[question, True], self.seen[question, False]
        value = self.stream.code(value, (yes + 0.5) / (yes + no + 1))
        self.seen[question, value] += question is not None
        return value

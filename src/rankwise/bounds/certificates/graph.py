"""Reading a network as a list of `Operation`s, or naming the call that has no certificate."""

import math

import torch
from torch import Tensor, nn

from rankwise.bounds.certificates.builder import Builder, NotCovered, require
from rankwise.bounds.certificates.operations import Operation, Reshape
from rankwise.bounds.certificates.origins import Operand
from rankwise.bounds.certificates.recording import Call, Recording
from rankwise.bounds.certificates.rules import COVERED, RULES, WHOLE
from rankwise.errors import InputError


class OperationGraph:
    """A network as a list of `Operation`s, each of which can bound its own output.

    Operation i gives value i + 1, and value 0 is the input. The last value is the logits.
    """

    def __init__(self, model: nn.Module, example: Tensor, frozen: bool = False) -> None:
        """Record `model` on `example`, and raise `InputError` for a call with no certificate.

        `model` must be in evaluation mode, and is followed in its own dtype and on its device.
        `example` needs several samples, so that a call that mixes them shows.

        A `frozen` graph computes on the CPU in double precision, with the weights and constants
        that the model has now. Any other reads the model's weights at each use, so that they can
        be trained.
        """
        recording = Recording(model, example, WHOLE, frozen)
        self.in_shape, self.counts_samples = tuple(example.shape[1:]), recording.counts_samples
        like = torch.empty(0, dtype=torch.float64) if frozen else example.new_empty(0)
        builder = Builder(self.in_shape, like, recording.calls)
        logits = _before_head(recording.result, recording.calls)
        self.skips_head = logits is not recording.result
        """Whether the model's last softmax or sigmoid is left out."""
        for number in needed_values(logits, recording.calls):
            builder.places[number] = _read(builder, recording.calls[number])
        if logits.shape is None:
            raise InputError("The model must return logits with a row for each sample.")
        value = builder.value(logits)
        builder.append(Reshape((-1,), builder.zeros(value)), value)
        self.operations: list[Operation] = _without_unused(builder.operations)

    @property
    def outputs(self) -> int:
        """The number of logits that the network returns for one sample."""
        return self.operations[-1].shape[0]

    @property
    def widest(self) -> int:
        """The most numbers that the input or any operation's output holds for one sample."""
        return max(math.prod(self.in_shape), *(math.prod(each.shape) for each in self.operations))

    def __call__(self, x: Tensor) -> Tensor:
        """Compute the logits of x, freeing each intermediate value after its last use."""
        last_use = {i: step for step, each in enumerate(self.operations) for i in each.sources}
        values = {0: x}
        for step, operation in enumerate(self.operations):
            result = operation(*(values[i] for i in operation.sources))
            values = {i: value for i, value in values.items() if last_use.get(i, 0) > step}
            values[step + 1] = result
        return values[len(self.operations)]

    def margins(self, y: Tensor, like: Tensor) -> Tensor:
        """Return the coefficients of the margins z_y − zₖ, as (samples, wrong classes, outputs).

        A single output is the logit of class 1, against 0.
        """
        rows = torch.eye(max(self.outputs, 2)).to(like)[:, -self.outputs :]
        others = (y[:, None] + torch.arange(1, len(rows), device=y.device)) % len(rows)
        return rows[y, None] - rows[others]


def _read(builder: Builder, call: Call) -> int:
    """Append the operations that a call computes, and return the number of the last one's value.

    A call that has no certificate raises `InputError`, which names it.
    """
    try:
        require(call.name in RULES and call.shape is not None and call.dtype.is_floating_point)
        # Only fp32's rounding is allowed for in arithmetic.
        require(call.dtype.itemsize >= 4 or call.name == "_to_copy")
        return builder.reshaped(RULES[call.name](builder, call), call.shape or ())
    except NotCovered:
        mixes = call.shape is None or any(each.shape is None for each in call.operands)
        why = ", which does not keep a row for each sample" * (mixes and call.name in RULES)
        raise InputError(
            f"There is no certificate for {call.place}{why}. They cover {COVERED}."
        ) from None


def _before_head(result: Operand, calls: dict[int, Call]) -> Operand:
    """Return the input of a last softmax over the classes, or of the sigmoid of a single output.

    Several sigmoids can round to a tie where their logits do not, so those are kept. If the network
    ends in neither, it returns `result` itself.
    """
    call = calls.get(result.sources[0])
    if not call or len(result.sources) > 1 or result.places is not None or result.shape is None:
        return result
    if call.shape is None or call.dtype.itemsize < 4:
        return result
    classes = math.prod(call.shape)
    if call.name in ("_softmax", "_log_softmax") and classes > 1:
        is_head = (1, *call.shape)[call.arguments["dim"]] == classes
    else:
        is_head = call.name == "sigmoid" and classes == 1
    return call.operands[0] if is_head else result


def needed_values(result: Operand, calls: dict[int, Call]) -> list[int]:
    """List in order the recorded values, other than the input, on which `result` depends."""
    needed = set(result.sources)
    for number in reversed(calls):
        if number in needed:
            needed.update(source for each in calls[number].operands for source in each.sources)
    return sorted(needed - {0})


def _without_unused(operations: list[Operation]) -> list[Operation]:
    """Drop the operations that the last does not depend on, and renumber the others' sources."""
    used = {0, len(operations)}
    for value in range(len(operations), 0, -1):
        if value in used:
            used.update(operations[value - 1].sources)
    numbers = {old: new for new, old in enumerate(sorted(used))}
    kept = [operations[value - 1] for value in sorted(used - {0})]
    for operation in kept:
        operation.sources = [numbers[source] for source in operation.sources]
    return kept

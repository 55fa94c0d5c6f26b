"""Reading a user's network as the chain W_L σ(… σ(W₁x)) of §4.1.1, or saying why it is not one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from rankwise.attacks.heads import two_or_more_logits
from rankwise.attacks.modules import logits_of
from rankwise.bounds.network import ARITHMETIC, LayerSequence, changes_nothing, only_reshapes
from rankwise.bounds.tracing import Step, Trace
from rankwise.errors import InputError
from rankwise.ops.modes import evaluating
from rankwise.ops.precision import no_autocast


class Chain(LayerSequence):
    """A traced network of dense layers and activations, as chapter 4's theorems need it.

    Before its first layer, it may shift and scale each feature by fixed amounts.
    """

    NEEDS = "nn.Linear layers, each followed by element-wise activations or dropout"

    def __init__(self, trace: Trace) -> None:
        computed = [step for step in trace.constant_steps if _computes_a_tensor(step)]
        for step in (*computed, *(s for s in trace.steps if isinstance(s.layer, nn.Conv2d))):
            raise self.refusal(step)
        self.scale, self.shift = torch.ones(1).double(), torch.zeros(1).double()
        super().__init__(trace)

    def accept(self, step: Step) -> bool:
        """Record a step and return True if chapter 4's theorems cover it, or else return False.

        Arithmetic before the first layer is merged into the input's `scale` and `shift`.
        """
        if not self.layers and step.call in ARITHMETIC:
            return self._fold(step)
        return super().accept(step) and (bool(self.layers) or changes_nothing(step))

    def _fold(self, step: Step) -> bool:
        """Merge a step into the input's `scale` and `shift`, and return whether that worked.

        It works if the step is x ± c, c ± x, x·c, c·x or x/c for a fixed c.
        """
        is_sample = [argument is step.sources[0] for argument in step.node.args]
        if step.kwargs or sorted(is_sample) != [False, True]:
            return False
        x, other = step.args if is_sample[0] else step.args[::-1]
        if isinstance(other, nn.Parameter) and other.requires_grad:
            return False
        try:
            c = torch.as_tensor(other, dtype=torch.float64, device="cpu").detach()
            c = c.expand(1, *x.shape[1:]).flatten()
        except RuntimeError:  # it differs between samples, or adds features
            return False
        match step.call, is_sample[0]:
            case "add", _:
                self.shift = self.shift + c
            case "sub", True:
                self.shift = self.shift - c
            case "sub", False:
                self.scale, self.shift = -self.scale, c - self.shift
            case "mul", _:
                self.scale, self.shift = self.scale * c, self.shift * c
            case "div" | "truediv", True:
                self.scale, self.shift = self.scale / c, self.shift / c
            case _:
                return False
        return True

    @property
    def stretch(self) -> float:
        """The largest factor by which the input's normalisation magnifies an attack."""
        return self.scale.abs().max().item()

    def normalised(self, x: Tensor) -> Tensor:
        """Flatten, scale and shift x into what the first layer receives."""
        return x.flatten(1) * self.scale.to(x) + self.shift.to(x)

    @property
    def weights(self) -> list[Tensor]:
        """The weight matrix of each layer, in float64."""
        return [layer.weight for layer in self.layers]

    def run(self, weights: Sequence[Tensor], x: Tensor, biases: bool = False) -> Tensor:
        """Normalise x and compute its logits, with the given weight matrices in the layers.

        The layers' own biases are added only with `biases`.
        """
        return self.run_layers(weights, self.normalised(x), biases)

    def run_layers(self, weights: Sequence[Tensor], x: Tensor, biases: bool = False) -> Tensor:
        """Compute the logits of samples that are already normalised, with the given matrices.

        The layers' own biases are added only with `biases`.
        """
        for weight, layer in zip(weights, self.layers, strict=True):
            x = functional.linear(x, weight, layer.bias if biases else None)
            for activation in layer.after:
                x = activation.function(x)
        return two_or_more_logits(x)

    def __call__(self, x: Tensor) -> Tensor:
        return self.run(self.weights, x.cpu().double(), biases=True)

    def norms(self) -> list[float]:
        """Return each weight matrix's spectral norm."""
        return [torch.linalg.matrix_norm(weight, 2).item() for weight in self.weights]

    def ranks(self) -> list[int]:
        """Return each weight matrix's rank, without singular values that rounding could cause."""
        rounding = torch.finfo(torch.promote_types(self.trace.result.dtype, torch.float32)).eps
        return [
            int(torch.linalg.matrix_rank(weight, rtol=rounding * max(weight.shape) ** 0.5))
            for weight in self.weights
        ]


def _computes_a_tensor(step: Step) -> bool:
    """Tell whether a step that no sample passes through computes a tensor, or uses a weight.

    False for `x.shape[1] == 3`, and for a constant that is only moved, as by `mean.to(x)`.
    """
    trained = isinstance(step.input, nn.Parameter) and step.input.requires_grad
    return isinstance(step.output, Tensor) and (trained or not only_reshapes(step))


def read_chain(model: nn.Module, x: Tensor) -> Chain:
    """Trace `model` in evaluation mode as a `Chain`, or raise `InputError` with the reason.

    A few samples of `x` check that the chain computes what the model does.
    """
    like = next(model.parameters(), x)
    with evaluating(model), torch.no_grad(), no_autocast(like):
        # This pass also refreshes the weights of hooks such as torch's old spectral_norm.
        expected = logits_of(model, x[:16]).cpu().double()
        chain = Chain(Trace(model, x[:16].to(like)))
    if not chain.layers:
        raise InputError(f"{type(model).__name__} has no nn.Linear layer to bound.")
    tolerance = max(1e-3, 20 * torch.finfo(like.dtype).eps)
    try:
        # Adding a constant to all logits, as a final log-softmax does, changes nothing.
        difference = chain(x[:16]).log_softmax(1) - expected.log_softmax(1)
        agrees = bool(difference.abs().max() <= tolerance * (1 + expected.abs().max()))
    except RuntimeError:
        agrees = False
    if not agrees:
        raise InputError(
            f"{type(model).__name__} does not compute the chain of its layers on flattened inputs, "
            "or its outputs are not finite. Check for hooks and for reshapes between layers."
        )
    return chain

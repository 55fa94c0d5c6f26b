"""The `model.*` and `evaluation.*` keys of a network that was trained elsewhere."""

from dataclasses import dataclass
from typing import Any, ClassVar

from rankwise.errors import InputError
from rankwise.models.classifier.cnn.settings import CnnEvaluation
from rankwise.models.classifier.settings import AnyClassifier
from rankwise.record.identity import HUB, is_published
from rankwise.settings.data import FileSettings
from rankwise.settings.fields import POSITIVE, PROBABILITY, SIZES, Rule, setting
from rankwise.settings.run import RunSettings


def _numbers(accepts: Any, wanted: str) -> Rule:
    """The rule for a key that takes one number that it `accepts`, or one for each channel."""

    def check(value: Any) -> bool:
        """Whether `value` is an accepted number, or a list of such numbers."""
        values = value if isinstance(value, list) else [value]
        return all(type(each) in (int, float) and accepts(each) for each in values)

    return Rule(check, f"{wanted}, or a list with one for each channel")


@dataclass
class TrainedEvaluation(CnnEvaluation):
    """The `evaluation.*` keys of a network from elsewhere, for both kinds of bound."""

    theta: float = setting(0.05, "θ: Theorem 3.2.2 holds with probability 1 − θ.", PROBABILITY)


@dataclass
class Settings(AnyClassifier):
    """The `model.*` keys that name a network's weights, and say how it takes its inputs."""

    EVALUATION: ClassVar = TrainedEvaluation
    STACKS: ClassVar = False
    SIZED: ClassVar = False

    weights: str | None = setting(
        None, "An `.onnx` file, `hf:OWNER/NAME`, or a state dict of `net`."
    )
    weights_key: str | None = setting(None, "Which set, where that file has several: `ema`, say.")
    initial: str | None = setting(None, "Its weights before training, for the size-free bounds.")
    mean: Any = setting(None, "Subtracted from its inputs.", _numbers(lambda _: True, "a number"))
    std: Any = setting(None, "Divides its inputs.", _numbers(POSITIVE.accepts, "a number above 0"))
    input_shape: list[int] | None = setting(None, "Reshape each sample to this first.", SIZES)

    def unused(self) -> tuple[str, ...]:
        """List the config keys that this model ignores, which include all those of training."""
        training = ("steps", "epochs", "batch_size", "init_from", "attack.fraction")
        return (*super().unused(), *training, "loss", "optimizer", "scheduler", "callbacks")

    def complete(self, run: RunSettings) -> None:
        """Check that the settings name exactly one network, and fill in the data's defaults.

        A published network takes no keys that build or load another. A single data file becomes the
        test set, and `data.clean` is off unless it is set.
        """
        target = self.net.get("_target_")
        if not target and not is_published(self.weights):
            raise InputError(
                "Name a run, or a network and its weights, as in model.weights=net.onnx or "
                "model.net._target_=my_module.Net model.weights=net.pt"
            )
        if is_published(self.weights):
            given = {"net": self.net, "weights_key": self.weights_key}
            if self.weights and self.weights.startswith(HUB):
                given |= {"mean": self.mean, "std": self.std, "initial": self.initial}
            if extra := [key for key, value in given.items() if value not in (None, {})]:
                raise InputError(
                    f"model.weights={self.weights} is a whole network, which takes no "
                    f"model.{extra[0]}. Remove that."
                )
        super().complete(run)
        if isinstance(data := run.data, FileSettings):
            data.clean = bool(data.clean)  # a finished network is tested on every row
            # A single file is the test set, whichever key names it.
            data.path, data.test_path = data.path or data.test_path, data.test_path or data.path

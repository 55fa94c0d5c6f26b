"""It is measured as `all_conv` is, and trained on a cosine."""

from rankwise.models.classifier.cnn import model as cnn
from rankwise.models.classifier.quantizing import Quantizing
from rankwise.training.algorithm import cosine


class SmallCnn(cnn.Cnn):
    def decay(self, step: int) -> float:
        return cosine(step - 1, self.steps)


class QuantizingCnn(Quantizing, SmallCnn):
    nets: cnn.Anchored


class Model(cnn.Model):
    ALGORITHM, QUANTIZING = SmallCnn, QuantizingCnn

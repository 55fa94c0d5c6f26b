"""It is measured as `all_conv` is, and trained on a cosine."""

from rankwise.models.classifier.cnn import model as cnn
from rankwise.training.algorithm import cosine


class SmallCnn(cnn.Cnn):
    def decay(self, step: int) -> float:
        return cosine(step - 1, self.steps)


class Model(cnn.Model):
    ALGORITHM = SmallCnn

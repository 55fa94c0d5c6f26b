"""What is known of each held-out sample under attack, and the two files that record it."""

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rankwise.data.files.facts import MEASURED_VALUES
from rankwise.data.splits import Split
from rankwise.record.files import atomic_write, escape_formula, write_text
from rankwise.record.journal import Piece

NO_MARGIN = -1e299
"""A proved margin below this stands for none."""


class Verdicts:
    """Whether each of some samples is safe, broken or still unknown. Arrays have one entry each.

    Attributes:
        labels, groups: The samples' classes, and their groups if some belong together.
        attacked: Broken by the run's attack or by the PGD that checks it.
        broken: Those, and any that the search for a proof has broken.
        margins: Proved lower limits on the true class's lead under attack.
        methods: What settled each sample, or "".
        tried: Whether the sample got the full effort of a proof.
        subset: The positions of the random subset that was verified in place of all, if any.
        may_use_subset: Whether one was planned. The bracket then pays for the choice.
        counterexamples: A misclassified point within ε, by the position of a broken sample. Those
            from attacks are kept until they hold `MEASURED_VALUES` values.
    """

    def __init__(self, data: Split, broken: np.ndarray | bool = False) -> None:
        """Start with the samples that an attack has `broken` already, and no proof."""
        self.labels = data.labels.numpy()
        self.groups = None if data.groups is None else data.groups.numpy()
        self.attacked, self.broken, self.tried = np.zeros((3, len(data)), bool)
        self.attacked[:] = self.broken[:] = broken
        self.margins = np.full(len(data), -np.inf)
        self.methods = np.full(len(data), "", object)
        self.subset: np.ndarray | None = None
        self.may_use_subset = False
        self.counterexamples: dict[int, np.ndarray] = {}
        self._shape = tuple(data.x.shape[1:])

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def safe(self) -> np.ndarray:
        """The mask of the samples that are proved safe."""
        return (self.margins > 0) & ~self.broken

    @property
    def unknown(self) -> np.ndarray:
        """The mask of the samples that are neither proved safe nor broken."""
        return ~self.safe & ~self.broken

    def counts(self, rows: np.ndarray | slice = slice(None)) -> dict[str, int]:
        """How many of the samples at `rows` are safe, broken and unknown."""
        return {
            name: int(getattr(self, name)[rows].sum()) for name in ("safe", "broken", "unknown")
        }

    def attack_piece(self, start: int, wrong: np.ndarray, points: np.ndarray) -> Piece:
        """Pack an attack's result on the batch that begins at `start`, for `add_attack`.

        It holds the positions of the `wrong` samples, and as many of their `points` as there is
        room to keep. Nothing is recorded yet.
        """
        room = MEASURED_VALUES // math.prod(self._shape) - len(self.counterexamples)
        return {"broken": start + np.flatnonzero(wrong), "points": points[: max(room, 0)]}

    def add_attack(self, piece: Piece) -> None:
        """Record the samples that an attack has broken, with their counterexamples."""
        rows = piece["broken"]
        self.attacked[rows], self.broken[rows], self.methods[rows] = True, True, "attack"
        self.counterexamples.update(zip(rows.tolist(), piece["points"], strict=False))

    def add_proofs(self, rows: np.ndarray, piece: Piece) -> None:
        """Record what the verifier has found for the samples at `rows`."""
        self.tried[rows], self.broken[rows] = True, piece["broken"]
        self.margins[rows], self.methods[rows] = piece["margins"], piece["methods"].tolist()
        broken = rows[piece["broken"]].tolist()
        self.counterexamples.update(zip(broken, piece["points"], strict=True))

    def write_table(
        self,
        path: Path,
        predictions: np.ndarray,
        class_names: Sequence[str] | None,
        rows: np.ndarray,
        ids: np.ndarray | None,
    ) -> None:
        """Write `verdicts.csv`, for samples at these `rows` of their file, and with any `ids`."""
        names = dict(enumerate(map(escape_formula, class_names or ())))
        methods = np.where(self.unknown & ~self.tried, "not tried", self.methods)
        columns = {
            "id": rows.tolist() if ids is None else [escape_formula(str(each)) for each in ids],
            "class": [names.get(k, k) for k in self.labels.tolist()],
            "prediction": [names.get(k, k) for k in predictions.tolist()],
            "verdict": np.select([self.broken, self.safe], ["broken", "safe"], "unknown").tolist(),
            "margin": [each if each > NO_MARGIN else "" for each in self.margins.tolist()],
            "method": np.where(self.broken & (predictions != self.labels), "clean", methods),
            "row": rows.tolist(),
        }
        if self.subset is not None:
            columns["in_subset"] = np.isin(np.arange(len(self)), self.subset).tolist()
        text = io.StringIO()
        writer = csv.writer(text)  # its line ending has it quote a cell with either kind of break
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
        write_text(path, text.getvalue())

    def write_counterexamples(self, path: Path) -> None:
        """Write `counterexamples.npz`: the points `x`, and the positions of their `samples`."""
        samples = sorted(self.counterexamples)
        x = np.array([self.counterexamples[k] for k in samples], np.float32)
        with atomic_write(path) as file:
            np.savez_compressed(
                file, samples=np.array(samples, np.int64), x=x.reshape(-1, *self._shape)
            )

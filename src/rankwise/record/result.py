"""The content of `result.json`."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from rankwise.record.bracket import Dependence
from rankwise.record.identity import Config
from rankwise.record.notes import restored, shared_forms

FORMAT = 3

ADAM = {"name": "adam", "_target_": "torch.optim.Adam", "weight_decay": 0.0}
CROSS_ENTROPY = {"name": "cross_entropy", "_target_": "rankwise.losses.cross_entropy.cross_entropy"}

Status = Literal["running", "finished", "interrupted", "failed"]


@dataclass
class Result:
    """A run's record: its settings, its status, and what it measured."""

    config: Config
    status: Status = "running"
    id: str = ""
    """Stays the same through resumes and moves. It is also the W&B run's id."""
    step: int = 0
    metrics: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    environment: dict[str, Any] = field(default_factory=dict)
    data_digest: str = ""
    notes: list[str] = field(default_factory=list)
    """What the data source read, and what it set aside or changed."""
    stand_in: bool = False
    """The data is laid out like the set that the config names, but is not that set."""
    parent: dict[str, Any] | None = None
    """The run whose weights this one started from."""
    training_seconds: float = 0.0
    split: str | None = None
    """For the user's own data, the digest of the run's `split.npz`."""
    dependence: Dependence | None = None
    """Why a classifier gets no bracket from its test split, where the split alone does not show."""
    planned_steps: int | None = None
    """The steps that it takes unless it stops early, whether `steps` or `epochs` set them."""

    def to_json(self) -> dict[str, Any]:
        """This result as the content of `result.json`."""
        content = {"format": FORMAT, "status": self.status, **asdict(self)}
        content["shared"] = shared_forms([*self.notes, *self.warnings, self.error])
        return {key: value for key, value in content.items() if value is not None}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Result":
        """Build a result from the content of a `result.json` of today's format."""
        known = {item.name for item in fields(cls)}
        result = cls(**{key: value for key, value in content.items() if key in known})
        result.dependence = Dependence(result.dependence) if result.dependence else None
        shared = content.get("shared", {})
        result.notes = [restored(note, shared) for note in result.notes]
        result.warnings = [restored(warning, shared) for warning in result.warnings]
        result.error = result.error and restored(result.error, shared)
        return result


def data_label(result: Result) -> str:
    """The name of a run's data for a reader, which says so if it was only a stand-in."""
    data = result.config["data"]
    return f"a stand-in for {data['name']}" if result.stand_in else data["name"]

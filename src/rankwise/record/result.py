"""The content of `result.json`."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from rankwise.record.identity import Config

FORMAT = 2

ADAM = {"name": "adam", "_target_": "torch.optim.Adam", "weight_decay": 0.0}
CROSS_ENTROPY = {"name": "cross_entropy", "_target_": "rankwise.losses.cross_entropy.cross_entropy"}

Status = Literal["running", "finished", "interrupted", "failed"]


@dataclass
class Result:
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

    def to_json(self) -> dict[str, Any]:
        content = {"format": FORMAT, "status": self.status, **asdict(self)}
        return {key: value for key, value in content.items() if value is not None}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Result":
        known = {item.name for item in fields(cls)}
        result = cls(**{key: value for key, value in content.items() if key in known})
        _fill_in(result.config)
        return result


def _fill_in(config: Config) -> None:
    """What a run took for granted if it was stored before these could be chosen."""
    attack, family = config.get("attack") or {}, config.get("model", {}).get("family")
    if attack.get("name") in ("fgsm", "pgd"):
        attack.setdefault("_target_", f"rankwise.attacks.{attack['name'].capitalize()}")
    if family != "trained":
        config.setdefault("optimizer", dict(ADAM))
    if family == "nested":
        config["model"].setdefault("generate", True)
    if family in ("classifier", "cnn"):
        config.setdefault("loss", dict(CROSS_ENTROPY))


def data_label(result: Result) -> str:
    data = result.config["data"]
    return f"a stand-in for {data['name']}" if result.stand_in else data["name"]

"""The run that `wandb agent` has started this process for. W&B fixes its ID, project and sweep."""

import os
from dataclasses import dataclass, replace

from rankwise.config.command import Command
from rankwise.config.quoting import quoted


@dataclass(frozen=True)
class AgentRun:
    """The IDs of a W&B sweep and of one of its runs, and the `logger.*` keys that locate them."""

    sweep: str
    id: str
    place: dict[str, str]


def agent_run() -> AgentRun | None:
    """Read the run that an agent asks for from the environment; None if there is no agent."""
    sweep, run = os.environ.get("WANDB_SWEEP_ID"), os.environ.get("WANDB_RUN_ID")
    place = {key: os.environ.get(f"WANDB_{key.upper()}", "") for key in ("project", "entity")}
    known = {key: name for key, name in place.items() if name}
    return AgentRun(sweep, run, known) if sweep and run else None


def as_agents_job(command: Command) -> Command:
    """Under an agent, make a command a job of its sweep, by default in runs/SWEEP_ID/RUN_ID.

    A run that the agent starts again so continues in its folder.
    """
    if not (run := agent_run()):
        return command
    defaults = {"sweep": run.sweep, "out": f"runs/{run.sweep}/{run.id}"}
    added = [f"{key}={quoted(name)}" for key, name in defaults.items() if key not in command.keys]
    return replace(command, overrides=[*command.overrides, *added])

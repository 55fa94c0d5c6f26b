"""A run on several machines, each of which is given the same command. Imports no torch.

The commands meet before anything is written. The first then tells the others where the run is, or
that there is nothing to train, and later how it ended. So none waits for one that has given up.
"""

import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from rankwise.errors import InputError, RunFailed, first_line
from rankwise.record.identity import differences
from rankwise.settings.run import RunSettings
from rankwise.settings.trainer import TrainerSettings

MEETING_SECONDS = 600.0
VARIABLES = ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK")


@dataclass
class Place:
    """One command's part in a run: it is number `index` of `count`, and trains as `ranks`."""

    address: str
    port: int
    index: int
    count: int
    ranks: range


def find_place(trainer: TrainerSettings) -> Place:
    given, count = dict(os.environ), trainer.nodes
    if "NODE_RANK" not in given and "SLURM_STEP_NUM_TASKS" in given:  # only srun sets that
        given, count = _from_slurm() | given, int(given["SLURM_STEP_NUM_TASKS"])
        if count not in (trainer.nodes, trainer.ranks):
            raise InputError(
                f"srun started {count} tasks, and trainer.num_nodes={trainer.nodes} needs one for "
                f"each node or each device. Use --nodes={trainer.nodes} --ntasks-per-node=1, or "
                f"hydra.launcher.nodes={trainer.nodes} in a sweep."
            )
    if missing := [name for name in VARIABLES if not given.get(name)]:
        raise InputError(
            f"trainer.num_nodes={trainer.nodes} needs {', '.join(missing)} in the environment. Run "
            "this command on every node, with node 0's address in MASTER_ADDR, a free port of its "
            "in MASTER_PORT, and NODE_RANK=0, 1 and so on. Or start it with srun."
        )
    for name, allowed in (("MASTER_PORT", range(1, 2**16)), ("NODE_RANK", range(count))):
        if not given[name].isdecimal() or int(given[name]) not in allowed:
            raise InputError(f"{name}={given[name]} must be from {allowed[0]} to {allowed[-1]}.")
    index, share = int(given["NODE_RANK"]), trainer.ranks // count
    ranks = range(index * share, (index + 1) * share)
    return Place(given["MASTER_ADDR"], int(given["MASTER_PORT"]), index, count, ranks)


def _from_slurm() -> dict[str, str]:
    from pytorch_lightning.plugins.environments import SLURMEnvironment

    hosts = os.environ["SLURM_STEP_NODELIST"]
    return {
        "MASTER_ADDR": SLURMEnvironment.resolve_root_node_address(hosts),
        "MASTER_PORT": str(15000 + int(os.environ["SLURM_JOB_ID"]) % 10000),  # as Lightning does
        "NODE_RANK": os.environ["SLURM_PROCID"],
    }


class Line:
    """A connection between the first command and another, which carries lines of JSON."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._incoming = connection, connection.makefile("rb")

    def say(self, **message: Any) -> None:
        with suppress(OSError):  # that it has gone shows when it is next heard
            self._connection.sendall(json.dumps(message).encode() + b"\n")

    def hear(self, seconds: float | None = None) -> dict[str, Any]:
        """Empty if the other end has gone. Raises `TimeoutError` if it is silent."""
        self._connection.settimeout(seconds)
        try:
            return dict(json.loads(self._incoming.readline()))
        except (ConnectionError, ValueError, TypeError):
            return {}

    def close(self) -> None:
        self._incoming.close()
        self._connection.close()


@dataclass
class Others:
    """The other commands, as the first sees them."""

    place: Place
    lines: dict[int, Line] = field(default_factory=dict)

    def start(self, out: str) -> None:
        """Returns once each has built its job."""
        for line in self.lines.values():
            line.say(out=out)
        for index, line in self.lines.items():
            if not (answer := line.hear()).get("ready"):
                raise InputError(
                    f"Node {index} cannot train: {answer.get('error', 'it has gone.')}"
                )


@contextmanager
def leading(settings: RunSettings, place: Place) -> Iterator[Others]:
    """Wait for the other commands, and tell them how the block ends."""
    others, error = Others(place), None
    with ExitStack() as stack:
        lines: list[Line] = []
        try:
            for line, hello in _arrivals(place):
                stack.callback(line.close)
                lines.append(line)
                _check(hello, settings, others)
                others.lines[hello["index"]] = line
            yield others
        except BaseException as cause:
            error = first_line(cause)
            raise
        finally:
            for line in lines:
                line.say(ended=True, error=error)


def _arrivals(place: Place) -> Iterator[tuple[Line, dict[str, Any]]]:
    """The port is free again afterwards, for torch."""
    waiting = place.count - 1
    with socket.create_server(("", place.port)) as server:
        server.settimeout(MEETING_SECONDS)
        while waiting:
            try:
                line = Line(server.accept()[0])
                hello = line.hear(MEETING_SECONDS)
            except TimeoutError:
                raise RunFailed(
                    f"{waiting} of {place.count} nodes did not reach {place.address}:{place.port} "
                    f"in {MEETING_SECONDS:.0f} s. Start the same command on each."
                ) from None
            if "config" not in hello:  # such as a check that the port is open
                line.close()
                continue
            waiting -= 1
            yield line, hello


def _check(hello: dict[str, Any], settings: RunSettings, others: Others) -> None:
    if (index := hello["index"]) in others.lines:
        raise InputError(f"Two nodes have NODE_RANK={index}. Give each its own.")
    changes = differences(json.loads(json.dumps(asdict(settings))), hello["config"])
    if hello["shape"] != _shape(settings):
        changes.append(f"nodes × devices: {_shape(settings)} → {hello['shape']}")
    if changes:
        raise InputError(
            f"Node {index} has other settings than node 0 ({'; '.join(changes)}). Give every node "
            "the same command."
        )


def _shape(settings: RunSettings) -> str:
    return f"{settings.trainer.nodes} × {settings.trainer.devices_per_node}"


def join(settings: RunSettings, place: Place) -> Line:
    """Reach the first command, which may start later than this one."""
    deadline = time.monotonic() + MEETING_SECONDS
    while True:
        try:
            line = Line(socket.create_connection((place.address, place.port), timeout=10))
        except OSError as error:
            if isinstance(error, socket.gaierror) or time.monotonic() > deadline:
                raise RunFailed(
                    f"Node 0 cannot be reached at {place.address}:{place.port} ({error}). Check "
                    "MASTER_ADDR and MASTER_PORT, and that the command is running there."
                ) from None
            time.sleep(0.2)
        else:
            line.say(index=place.index, shape=_shape(settings), config=asdict(settings))
            return line


def check_ending(message: dict[str, Any]) -> None:
    """Raise, unless the first command says that it has succeeded."""
    if not message.get("ended") or message["error"]:
        raise RunFailed(f"Node 0 has stopped: {message.get('error') or 'see its output.'}")

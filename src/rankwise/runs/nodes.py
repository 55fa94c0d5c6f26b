"""How the copies of one command agree on a run, through the store that torch's DDP then uses.

They meet before anything is written, so that none waits for one that has given up. The leader is
copy 0, and each follower takes a number N as it arrives. These keys are set, in this order:

| Key | Set by | Holds |
| --- | --- | --- |
| `settings/N` | Follower | Its index and its settings, which must be the leader's |
| `out` | Leader | The run's folder, if there is anything to train |
| `built/N` | Follower | Null, once it has built its job |
| `ended` | Leader | Null if the command has succeeded, or else its error |
| `left/N` | Follower | Null, or its error. The leader serves the store, so it stays until then. |
"""

import json
import math
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

from torch.distributed import DistNetworkError, DistStoreError, PrefixStore, TCPStore

from rankwise.errors import InputError, RunFailed, first_line
from rankwise.record.identity import Config, differences
from rankwise.runs.cluster import Placement
from rankwise.settings.run import RunSettings

MEETING_SECONDS, BUILDING_SECONDS, LEAVING_SECONDS = 600.0, 1800.0, 5.0
LOST_CONTACT = (DistNetworkError, DistStoreError)


class Meeting:
    """One copy's connection to the store, which holds a JSON value under each key."""

    def __init__(self, placement: Placement) -> None:
        self.placement, self.followers = placement, range(1, placement.count)
        torchrun_serves = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
        serves = placement.index == 0 and not torchrun_serves
        if not serves:
            _wait_for_port(placement)
        store = TCPStore(
            placement.address,
            placement.port,
            is_master=serves,
            wait_for_workers=False,
            multi_tenant=True,  # DDP opens the same port later
        )
        self.store = PrefixStore("rankwise", store)

    def put(self, key: str, value: Any = None) -> None:
        """Set `key` to `value`, for every copy to read."""
        self.store.set(key, json.dumps(value))

    def wait_for_any(self, *keys: str, seconds: float = math.inf) -> tuple[str, Any]:
        """Wait until one of `keys` is set, and return it with its value.

        Raises `TimeoutError` after `seconds`.

        It polls, because the store's own `wait` takes one key at a time and is deaf to Ctrl-C.
        """
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for key in keys:
                if self.store.check([key]):
                    return key, json.loads(self.store.get(key))
            time.sleep(0.1)
        raise TimeoutError

    def start_followers(self, out: str) -> None:
        """Tell the followers the run's folder, and return once each has built its job."""
        self.put("out", out)
        self.gather("built", BUILDING_SECONDS)

    def gather(self, topic: str, seconds: float) -> list[Any]:
        """Wait for each follower to set its value under `topic`, and return those values.

        Raises `InputError` if a follower leaves, and `RunFailed` if one takes over `seconds`.
        """
        values = []
        for number in self.followers:
            left = f"left/{number}"
            try:
                key, value = self.wait_for_any(left, f"{topic}/{number}", seconds=seconds)
            except TimeoutError:
                raise RunFailed(
                    f"A node did not answer at {self.placement.address}:{self.placement.port} in "
                    f"{seconds:.0f} s. Start the same command on each, and see its output."
                ) from None
            if key == left:
                raise InputError(value)
            values.append(value)
        return values


def _wait_for_port(placement: Placement) -> None:
    """Wait until the leader's port accepts connections, or raise `DistNetworkError`.

    It gives up after `MEETING_SECONDS`, or at once for an unknown host. torch's own wait is deaf to
    Ctrl-C.
    """
    deadline = time.monotonic() + MEETING_SECONDS
    while True:
        try:
            return socket.create_connection((placement.address, placement.port), 10).close()
        except OSError as error:
            if isinstance(error, socket.gaierror) or time.monotonic() > deadline:
                raise DistNetworkError(error) from None
            time.sleep(0.2)


@contextmanager
def meeting_at(placement: Placement) -> Iterator[Meeting]:
    """Yield a `Meeting` of the nodes at `placement`, and raise `RunFailed` if contact is lost."""
    try:
        yield Meeting(placement)
    except LOST_CONTACT as error:
        raise RunFailed(
            f"The nodes have no contact at {placement.address}:{placement.port} "
            f"({first_line(error)}). Check MASTER_ADDR and MASTER_PORT, and each node's output."
        ) from None


@contextmanager
def leading(settings: RunSettings, placement: Placement) -> Iterator[Meeting]:
    """As node 0, wait for the other nodes, check their settings, and yield the `Meeting`.

    After the block it tells them the outcome, and waits briefly for them to leave.
    """
    with meeting_at(placement) as meeting:
        error = None
        try:
            _check_followers(meeting.gather("settings", MEETING_SECONDS), settings)
            yield meeting
        except BaseException as cause:
            error = first_line(cause)
            raise
        finally:
            with suppress(TimeoutError, *LOST_CONTACT):
                meeting.put("ended", error)
                for number in meeting.followers:
                    meeting.wait_for_any(f"left/{number}", seconds=LEAVING_SECONDS)


def introduction(settings: RunSettings, index: int) -> Config:
    """Return the dict by which a node introduces itself to the leader: its `index` and config."""
    shape = f"{settings.trainer.nodes} × {settings.trainer.devices_per_node}"
    return {"index": index, "config": asdict(settings) | {"nodes × devices": shape}}


def _check_followers(introductions: list[Config], settings: RunSettings) -> None:
    """Refuse two followers with one index, and any whose settings are not the leader's."""
    own = json.loads(json.dumps(introduction(settings, 0)))
    indices = [each["index"] for each in introductions]
    for index, each in zip(indices, introductions, strict=True):
        if indices.count(index) > 1:
            raise InputError(f"Two nodes have NODE_RANK={index}. Give each its own.")
        if changes := differences(own["config"], each["config"]):
            raise InputError(
                f"Node {index} has other settings than node 0 ({'; '.join(changes)}). Give every "
                "node the same command."
            )

"""A copy of the command other than the leader. It trains, and writes nothing."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from rankwise.errors import InputError, RunFailed, first_line
from rankwise.record.folder import RunFolder
from rankwise.runs.cluster import Placement
from rankwise.runs.job import follow, follower_job
from rankwise.runs.machine import cpu_threads
from rankwise.runs.nodes import LEAVING_SECONDS, Meeting, introduction, meeting_at
from rankwise.runs.ranks import local_ranks
from rankwise.settings.run import RunSettings


def follow_as_node(settings: RunSettings, placement: Placement) -> None:
    """Run as a node other than node 0: meet that leader, and train with it if it trains.

    It writes nothing, and returns once the leader has succeeded. It raises if the leader fails, and
    tells the leader of any error of its own.
    """
    with meeting_at(placement) as meeting, ThreadPoolExecutor(1) as thread:
        number, ending = meeting.store.add("arrivals", 1), None
        try:
            meeting.put(f"settings/{number}", introduction(settings, placement.index))
            key, out = meeting.wait_for_any("ended", "out")
            # In a thread, since DDP holds this one until the leader, and so the store, has gone.
            ending = thread.submit(_await_ending, meeting, f"left/{number}")
            if key == "out":  # the default out= differs from node to node
                _build_and_train(replace(settings, out=out), meeting, number, ending)
            ending.result()
        except BaseException as cause:
            if not (ending and ending.done()):
                error = f"Node {placement.index} cannot train: {first_line(cause)}"
                meeting.put(f"left/{number}", error)
            raise


def _build_and_train(settings: RunSettings, meeting: Meeting, number: int, ending: Future) -> None:
    """On a follower node, build the job, tell the leader so, and train this node's DDP ranks.

    Raises `InputError` if this node cannot see the run's folder.
    """
    if not RunFolder(settings.out).holds_run():
        raise InputError(f"{settings.out} must be on a file system that all nodes share.")
    with cpu_threads(settings.threads, settings.trainer.devices_per_node):
        job = follower_job(settings)
    meeting.put(f"built/{number}")
    with local_ranks(settings, follow, meeting.placement):
        try:
            follow(settings, job)
        except RuntimeError:  # which is also how torch reports that rank 0 has gone
            with suppress(TimeoutError):
                ending.result(LEAVING_SECONDS)
            raise


def _await_ending(meeting: Meeting, left: str) -> None:
    """Wait until the leader has ended or this follower's key `left` is set.

    If the leader has ended, it sets `left`, and raises `RunFailed` if the leader had an error.
    """
    key, error = meeting.wait_for_any(left, "ended")
    if key == "ended":
        meeting.put(left)
        if error:
            raise RunFailed(f"Node 0 has stopped: {error}")

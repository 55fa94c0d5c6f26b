"""A copy of the command other than the leader. It trains, and writes nothing."""

from contextlib import suppress
from dataclasses import replace

from rankwise.errors import InputError, RunFailed, first_line
from rankwise.record.folder import RunFolder
from rankwise.runs.cluster import Placement
from rankwise.runs.job import follow, follower_job
from rankwise.runs.machine import cpu_threads
from rankwise.runs.nodes import LEAVING_SECONDS, LOST_CONTACT, Meeting, introduction, meeting_at
from rankwise.runs.ranks import local_ranks
from rankwise.settings.run import RunSettings


def follow_as_node(settings: RunSettings, placement: Placement) -> None:
    """Join the leader, train if it does, and raise unless it has succeeded."""
    with meeting_at(placement) as meeting:
        number, error = meeting.store.add("arrivals", 1), None
        try:
            meeting.put(f"settings/{number}", introduction(settings, placement.index))
            key, out = meeting.wait_for_any("ended", "out")
            if key == "out":  # the default out= differs from node to node
                _build_and_train(replace(settings, out=out), meeting, number)
            _raise_leaders_error(meeting.wait_for_any("ended")[1])
        except BaseException as cause:
            error = f"Node {placement.index} cannot train: {first_line(cause)}"
            raise
        finally:
            with suppress(*LOST_CONTACT):
                meeting.put(f"left/{number}", error)


def _build_and_train(settings: RunSettings, meeting: Meeting, number: int) -> None:
    """Build the job, tell the leader so, and train this copy's ranks."""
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
                _raise_leaders_error(meeting.wait_for_any("ended", seconds=LEAVING_SECONDS)[1])
            raise


def _raise_leaders_error(error: str | None) -> None:
    """Raise `RunFailed` if the leader has ended with an `error`."""
    if error:
        raise RunFailed(f"Node 0 has stopped: {error}")

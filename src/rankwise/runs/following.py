"""The command on a node other than the first. It trains, and writes nothing."""

from contextlib import closing, suppress
from dataclasses import replace

from rankwise.errors import InputError, as_picklable_error
from rankwise.record.folder import RunFolder
from rankwise.runs.job import follow, follower_job
from rankwise.runs.machine import cpu_threads
from rankwise.runs.nodes import Line, Place, check_ending, join
from rankwise.runs.ranks import followers
from rankwise.settings.run import RunSettings

LAST_WORD_SECONDS = 5.0


def follow_as_node(settings: RunSettings, place: Place) -> None:
    with closing(join(settings, place)) as line:
        message = line.hear()
        if "out" in message:  # the default out= differs from node to node
            _train(replace(settings, out=message["out"]), place, line)
        else:
            check_ending(message)


def _train(settings: RunSettings, place: Place, line: Line) -> None:
    try:
        if not RunFolder(settings.out).holds_run():
            raise InputError(f"{settings.out} must be on a file system that all nodes share.")
        with cpu_threads(settings.threads, settings.trainer.devices_per_node):
            job = follower_job(settings)
    except Exception as error:
        line.say(error=str(as_picklable_error(error)))
        raise
    line.say(ready=True)
    with followers(settings, follow, place):
        try:
            follow(settings, job)
        except RuntimeError:  # which is also how torch reports that rank 0 has gone
            with suppress(TimeoutError):
                check_ending(line.hear(LAST_WORD_SECONDS))
            raise
    check_ending(line.hear())

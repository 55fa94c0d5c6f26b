"""Whether a config may continue the run that is already in its folder. Imports no torch."""

import math
import shlex
from dataclasses import asdict, replace

from rankwise.errors import InputError
from rankwise.record.bracket import Dependence
from rankwise.record.commands import path_argument
from rankwise.record.folder import RunFolder
from rankwise.record.identity import EXTRAS, Config, differences, is_incidental
from rankwise.record.migrate import SPLIT_BY_ROW
from rankwise.record.result import Result
from rankwise.settings.fields import override_key
from rankwise.settings.run import RunSettings


def stored_run(folder: RunFolder, config: Config) -> Result | None:
    """Return the result of the run in `folder` that `config` continues, or None for a new run.

    Raises `InputError` if the stored run has other settings, apart from fewer steps or epochs. A
    `fast_dev_run` trial with other settings counts as no run.
    """
    if not folder.holds_run():
        return None
    stored = folder.read_result()
    longer = {key: config[key] for key in raised_budgets(stored.config, config)}
    changes = differences(stored.config | longer, config)
    changes += _parent_changes(stored, config["init_from"])
    if changes and stored.config["trainer"].get("fast_dev_run"):  # it was only a trial
        return None
    if changes:
        raise InputError(
            f"{folder.path} holds a run with other settings (stored → given):\n"
            + "".join(f"  {change}\n" for change in changes)
            + _untyped_keys_note(folder, stored.config, config)
            + "For a new run, choose another out=. To resume, give out= alone. To train longer, "
            "repeat its command with more steps or epochs. To fine-tune, choose another out= and "
            f"add {path_argument(folder.path, 'init_from')}"
        )
    return stored


def _untyped_keys_note(folder: RunFolder, stored: Config, config: Config) -> str:
    """Return lines that explain why keys which the user did not type differ from the stored run's.

    `out=RUN` takes the stored command only if every typed key may change on a resume. The result
    is empty unless the new command has another key, and lacks one of the stored command's.
    """
    before, now = _deciding_overrides(stored), _deciding_overrides(config)
    if not now or before.keys() <= now.keys():
        return ""
    typed = [key for key in now if now[key] != before.get(key)] or list(now)
    return (
        f"You typed {', '.join(typed)}, so the run's other keys must be typed too, or they take "
        f"their defaults. Its command was:\n  {shlex.join(stored['command'])}\n"
        "To run that again with changes, choose another out= and add "
        f"{path_argument(folder.path, 'repeat')}\n"
    )


def _deciding_overrides(config: Config) -> dict[str, str]:
    """Return, by key, the overrides in a config's command that may not change on a resume."""
    overrides = {override_key(text): text for text in (config.get("command") or ())[2:]}
    return {
        key: text
        for key, text in overrides.items()
        if not key.startswith("-") and (key == "init_from" or not is_incidental(key))
    }


def check_repeated_data(config: Config, digest: str) -> None:
    """Refuse a `repeat` whose data set or function gives other samples under the same settings.

    A user's files are checked by their own digests, before anything is read.
    """
    repeated = config["repeat"]
    if not repeated or "path" in config["data"] or not RunFolder(repeated).holds_run():
        return
    first = RunFolder(repeated).read_result()
    changes = differences(first.config, config)
    comparable = first.split != SPLIT_BY_ROW and not any(
        line.startswith(("data.", "seed:", "model.name:")) for line in changes
    )
    if comparable and first.data_digest != digest:
        raise InputError(
            f"The data is not what {repeated} was trained on. Restore it, or type the "
            "command without repeat=."
        )


def repeats_chosen_run(config: Config, digest: str) -> bool:
    """Whether this is a `repeat`, on the same data, of a run that was chosen by its test split."""
    if not config["repeat"] or not RunFolder(config["repeat"]).holds_run():
        return False
    first = RunFolder(config["repeat"]).read_result()
    return first.dependence == Dependence.CHOSEN and first.data_digest == digest


def raised_budgets(stored: Config, config: Config) -> list[str]:
    """List which of `steps` and `epochs` are higher in `config` than in the stored config."""
    return [key for key in ("steps", "epochs") if (config[key] or 0) > (stored[key] or math.inf)]


def is_complete(folder: RunFolder, stored: Result | None, config: Config) -> bool:
    """Whether the `stored` run has finished, and `config` asks for nothing more of it.

    More would be further steps or epochs, figures, another `show_data`, or an optional measurement
    or image scores that the run lacks.
    """
    if stored is None or stored.status != "finished" or raised_budgets(stored.config, config):
        return False
    wanted, made = config["evaluation"], stored.config["evaluation"]
    drawn = stored.config["figures"] and folder.figures.is_dir()
    scores = _score_keys(config)
    scored = (
        scores == _score_keys(stored.config)
        and f"{scores.get('features')}_network" in stored.metrics
    )
    return (
        (drawn or not config["figures"])
        and bool(config.get("show_data")) == bool(stored.config.get("show_data"))
        and all(wanted[key] == made.get(key) for key in EXTRAS if wanted.get(key))
        and (scored or not scores.get("features"))
    )


def keep_extras(stored: Config, settings: RunSettings) -> Config:
    """Add to `settings.evaluation` the optional measurements that a finished run already has.

    A run that is measured again for one such extra so keeps the others. Returns the config to
    store, which also records any figures that were drawn before.
    """
    wanted = vars(settings.evaluation)
    kept = {key: stored["evaluation"].get(key) for key in EXTRAS if wanted.get(key) == 0}
    kept |= {} if wanted.get("features") else _score_keys(stored)
    settings.evaluation = replace(settings.evaluation, **kept)
    return asdict(settings) | {"figures": settings.figures or stored["figures"]}


def _score_keys(config: Config) -> Config:
    """Return a config's `evaluation.feature*` keys, which choose the network that scores images."""
    return {key: value for key, value in config["evaluation"].items() if key.startswith("feature")}


def _parent_changes(stored: Result, init_from: str | None) -> list[str]:
    """List the difference if `init_from` names another run than the one the stored run came from.

    That parent may have moved or gone since.
    """
    same = (stored.parent is None) == (init_from is None)
    if stored.parent and init_from and RunFolder(init_from).holds_run():
        same = RunFolder(init_from).read_result().id == stored.parent["id"]
    elif stored.parent and init_from:
        same = init_from == stored.config["init_from"]
    return [] if same else [f"init_from: {stored.config['init_from']} → {init_from}"]

"""The settings that follow from the others, and those that the chosen model has no use for."""

from rankwise.errors import InputError
from rankwise.settings.classifier import CLASSIFIERS
from rankwise.settings.data import FileSettings, OwnDataSettings
from rankwise.settings.run import RunSettings

RADEMACHER_DRAWS = 5

TRAINING_KEYS = ("steps", "epochs", "batch_size", "init_from", "attack.fraction")


def complete(settings: RunSettings, typed: set[str]) -> None:
    _drop_unused(settings, typed)
    _choose_budget(settings, typed)
    _choose_extras(settings)
    if isinstance(settings.data, dict):
        given = dict(settings.data)
        settings.data = OwnDataSettings(str(given.pop("name", "own")), given.pop("_target_"), given)
    if isinstance(settings.data, FileSettings):
        _choose_reading(settings.data, settings.model.family)


def _drop_unused(settings: RunSettings, typed: set[str]) -> None:
    model = settings.model
    unused = [f"model.{key}" for key in model.unused()]
    unused += TRAINING_KEYS if model.family == "trained" else ()
    unused += ["trainer.compile"] if model.family in (*CLASSIFIERS, "nested") else []
    for key in sorted(typed):
        if any(f"{key}.".startswith(f"{name}.") for name in unused):
            raise InputError(f"{key} has no effect on model={model.name} as it is set. Remove it.")
    if settings.size == "paper" and model.family in ("nested", "trained"):
        raise InputError(f"model={model.name} has no published size. Remove size=paper.")
    for key in model.unused():
        setattr(model, key, None)


def _choose_reading(data: FileSettings, family: str) -> None:
    """An attack's ε is in the data's own units, and a finished network is tested on every row."""
    if data.range and family not in CLASSIFIERS:
        raise InputError("data.range is for classifiers, whose attacks it clips. Remove it.")
    data.scale = data.scale or ("none" if family in CLASSIFIERS else "auto")
    data.clean = family != "trained" if data.clean is None else data.clean
    if family == "trained":  # a single file is the test set, whichever key names it
        data.path, data.test_path = data.path or data.test_path, data.test_path or data.path


def _choose_extras(settings: RunSettings) -> None:
    """What costs seconds for each run is made in a sweep only on request."""
    if settings.figures is None:
        settings.figures = not settings.sweep
    if getattr(settings.evaluation, "rademacher_draws", 0) is None:
        settings.evaluation.rademacher_draws = 0 if settings.sweep else RADEMACHER_DRAWS


def _choose_budget(settings: RunSettings, typed: set[str]) -> None:
    """A preset gives `steps` or `epochs`. Whichever the user typed replaces it."""
    if settings.steps is not None and settings.epochs is not None:
        if {"steps", "epochs"} & typed == {"steps"}:
            settings.epochs = None
        elif {"steps", "epochs"} & typed == {"epochs"}:
            settings.steps = None
        else:
            raise InputError("Both steps and epochs are set. Give one, or set the other to null.")
    if settings.steps is None and settings.epochs is None:
        raise InputError("Neither steps nor epochs is set. Give one of them.")

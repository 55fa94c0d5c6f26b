"""A stored config becomes the typed settings that it was written from."""

from dataclasses import asdict

import pytest

from rankwise.models import FAMILIES
from rankwise.models.stored import stored_settings
from rankwise.settings import data
from rankwise.settings.run import RunSettings

SOURCES = [
    data.DataSettings(),
    *(kind() for kind in data.DataSettings.__subclasses__()),
    data.OwnDataSettings("own", "mine.rows", {"path": "rows.csv", "n_train": 5}),
]


def settings_of(family, source=SOURCES[0]):
    model = FAMILIES[family].settings
    return RunSettings(
        source, model(family=family), {"name": "none"}, evaluation=model.EVALUATION()
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_settings_survive_being_stored(family):
    for source in SOURCES:
        settings = settings_of(family, source)
        found = stored_settings(asdict(settings))
        assert asdict(found) == asdict(settings)
        assert (found.model, found.evaluation) == (settings.model, settings.evaluation)


def test_a_key_that_a_record_lacks_is_null_and_not_todays_default():
    config = asdict(settings_of("lwgan"))
    assert config["model"].pop("project_after") is not None
    assert stored_settings(config).model.project_after is None


def test_an_evaluation_is_measured_under_its_own_attack():
    config, pgd = asdict(settings_of("classifier")), {"name": "pgd", "epsilon": 0.1}
    assert stored_settings(config).measured_attack == {"name": "none"}
    again = stored_settings(config | {"evaluation_attack": pgd})
    assert (again.attack, again.measured_attack) == ({"name": "none"}, pgd)

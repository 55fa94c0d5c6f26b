"""The parts of the rule for shared files, each against a direct count or a known answer."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rankwise.config.schema import shipped_choices
from rankwise.data.splits import Split, Splits
from rankwise.models.generative.screening import near_copy_mask
from rankwise.record.folder import RunFolder
from rankwise.record.migrate import migrated_preview, migrated_result
from rankwise.record.notes import Note, doubt, quoting, shareable
from rankwise.record.result import Result
from rankwise.sharing import withholds_records
from rankwise.sharing.densities import MIN_ROWS, density
from rankwise.sharing.paths import without_paths
from rankwise.sharing.previews import shared_preview
from rankwise.sharing.text import shared_error, shared_notes, shared_warning


def test_only_built_in_data_is_public():
    results = {name: Result({"data": node}) for name, node in shipped_choices("data").items()}
    own = {name for name, result in results.items() if withholds_records(result)}
    assert own == {"file", "image_file", "own", "own_images"}
    assert withholds_records(Result(results["celeba"].config, stand_in=True))
    assert withholds_records(Result({"data": {"name": "mnist", "_target_": "my.digits"}}))
    assert not withholds_records(Result(results["file"].config | {"show_data": True}))


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(1, 600), st.sampled_from([1e-6, 1, 1e7]), st.booleans())
def test_a_density_shows_true_counts_and_none_of_few_rows(seed, rows, unit, discrete):
    rng = np.random.default_rng(seed)
    points = unit * (rng.poisson(0.4, (rows, 2)) if discrete else rng.standard_t(2, (rows, 2)))
    found = density({"all": points})
    if found is None:
        assert rows < 60
        return
    for (j, i), count in np.ndenumerate(found.counts["all"]):
        low, high = ([found.x[i + k], found.y[j + k]] for k in (0, 1))
        last = [i == len(found.x) - 2, j == len(found.y) - 2]
        inside = ((points >= low) & ((points < high) | ((points == high) & last))).all(1).sum()
        assert count == (inside if inside >= MIN_ROWS else 0)


def test_how_far_an_outlier_lies_leaves_no_trace():
    rng = np.random.default_rng(0)
    points, shown = rng.normal(size=(400, 2)), []
    for far in (50.0, 7654321.0):
        points[0] = far
        clouds = {"Real": points.tolist(), "Generated": points.tolist()}
        screened = {"points": [[0.1, 0.2], [far, 0.0]], "copies": [False, False]}
        preview = {"axes": ["a", "b"], "points": clouds, "screened_points": screened}
        shown.append(repr(shared_preview(migrated_preview(preview, {}))))
    assert shown[0] == shown[1]


def test_a_histogram_has_no_thin_bin_and_no_exact_end():
    values = np.append(np.random.default_rng(0).normal(size=199), 9.87654)
    counts, edges = np.histogram(values, 24)
    stored = [((edges[1:] + edges[:-1]) / 2).tolist(), *[(counts / 200).tolist()] * 2]
    preview = {"compared_rows": [200, 200], "marginals": [], "correlations": [[], []]}
    shared = shared_preview(preview | {"histograms": {"a": stored}})
    centres, real, _ = shared["histograms"]["a"]
    assert min(share for share in real if share) * 200 >= MIN_ROWS
    assert sum(filter(None, real)) > 0.85
    assert max(centres) < 3
    assert all(centre == round(centre, 1) for centre in centres)


def test_a_boundary_keeps_its_place_on_the_densitys_grid():
    points = np.random.default_rng(0).uniform(0, 10, (2000, 2))
    xs, ys = np.meshgrid(np.linspace(-1.234, 12.345, 40), np.linspace(-2.345, 11.234, 40))
    lead = 100 * (xs - 2 * ys)
    boundary = {"limits": [[-1.234, 12.345], [-2.345, 11.234]], "margins": [lead, -lead]}
    boundary |= {"points": points, "labels": (points[:, 0] < 2 * points[:, 1]).astype(int)}
    shared = shared_preview({"boundary": {"population": boundary} | boundary})["class_densities"]
    xs, ys = np.meshgrid(*[np.linspace(0, 10, 40)] * 2)
    np.testing.assert_allclose(shared["margins"][0], 100 * (xs - 2 * ys), atol=0.5)


@pytest.mark.parametrize(("near_copies", "titles"), [(0.0, ["Generated"]), (0.002, []), (None, [])])
def test_unscreened_images_pass_only_if_the_run_found_no_copy(near_copies, titles):
    preview = {"images": dict.fromkeys(["Real", "Generated", "Reconstructed"], "png"), "new": 1}
    shared = shared_preview(migrated_preview(preview, {"near_copies": near_copies}))
    assert shared == ({"images": dict.fromkeys(titles, "png")} if titles else {})


def test_copies_are_found_in_any_split_mirrored_faded_or_repeated():
    x = torch.rand(130, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    x[:10] = x[0]
    data = Splits(Split(x[:100]), Split(x[100:110]), Split(x[110:120]))
    made = torch.stack([x[0] + 0.01, x[50].flip(-1), 0.25 + x[105] / 2, x[115]])
    assert near_copy_mask(made, data).all()
    assert not near_copy_mask(x[120:], data).any()


def read_back(content):
    return Result.from_json(migrated_result(json.loads(json.dumps(content))))


def test_texts_lose_what_they_quote_of_the_data():
    notes = [
        shareable("300 samples × 2 features"),
        doubt("kept code among the features."),
        quoting("Removed 2 duplicates", "ann/1.png, bob/2.png"),
        quoting("Ignored 1 file", "ann.txt").prefixed("Test file: "),
        Note("Took 1,234 to have decimals.").prefixed("Test file: "),
        "Set aside 1 ID column: ann.",  # from the user's own code, however much it looks like ours
    ]
    warnings = [quoting("Classes get no dimension", "ann, bob"), "The rank is at its limit."]
    written = Result({}, notes=notes, warnings=warnings, error=shareable("`loss` became nan."))
    resumed = read_back(written.to_json())
    for result in (written, resumed, read_back(resumed.to_json())):
        assert (result.notes, result.warnings) == (notes, warnings)
        assert shared_notes(result.notes) == [
            *notes[:2],
            "Removed 2 duplicates.",
            "Test file: Ignored 1 file.",
            "result.json has 2 more notes on the data.",
        ]
        assert [*map(shared_warning, result.warnings)] == ["Classes get no dimension.", warnings[1]]
        assert shared_error(result.error) == "`loss` became nan."
    assert "ann" not in shared_error("OSError: cannot identify image file 'ann.png'")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_record_that_does_not_say_what_may_be_shared_quotes_nothing(version):
    few = "Classes with under 20 different samples get no dimension"
    texts = {"notes": ["Found no header: ann"], "warnings": [f"{few}: ann, bob."], "error": "ann"}
    result = read_back({"format": version, "config": {"data": {}, "evaluation": {}}, **texts})
    assert shared_notes(result.notes) == ["result.json has 1 more note on the data."]
    assert shared_warning(result.warnings[0]) == f"{few}."
    assert "ann" not in shared_error(result.error)


def test_an_evaluation_keeps_what_may_be_shared_of_its_warnings(tmp_path):
    folder = RunFolder(tmp_path)
    folder.write_result(Result({"data": {}}))
    folder.add_evaluation({"warnings": [quoting("Too few", "ann")]})
    assert shared_warning(folder.read_evaluations()[0]["warnings"][0]) == "Too few."


def test_paths_are_cut_to_their_last_part():
    settings = {"path": "/home/ann lee/study 1/a.csv", "root": "/data", "weights": "nets/w.pt"}
    texts = {
        "for /home/ann lee/study 1/a.csv, seed=0": "for a.csv, seed=0",
        "data.path-home-ann-lee-study-1-a.csv": "data.path-a.csv",
        "Found 3 in /mnt/ann/cifar.": "Found 3 in cifar.",
        "ε = 8/255 on train/data, https://example.org/a/b": None,
    }
    assert without_paths(settings) == {"path": "a.csv", "root": "data", "weights": "nets/w.pt"}
    assert without_paths(list(texts), settings) == [cut or text for text, cut in texts.items()]
    job = {"path": "/home/ann/a.csv", "out": "/runs/data.path-home-ann-a.csv"}
    assert without_paths(job) == {"path": "a.csv", "out": "data.path-a.csv"}
    assert "ann" not in json.dumps(without_paths({"a": [{"b": "~/ann/x"}]}))

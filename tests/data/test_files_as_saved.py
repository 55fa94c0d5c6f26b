"""Headers, footers, marks, pixel depths and folders that must not be misread in silence."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from rankwise.data.files import Layout, read_rows
from rankwise.data.tensors import file
from rankwise.errors import InputError
from support import from_array

RNG = np.random.default_rng(0)
VALUES = (RNG.uniform(0.2, 1, (40, 4)) * [9, 90, 4000, 9]).round(2)
NAMES = ["a", "b", "c", "d"]
DEEP = RNG.integers(0, 4096, (24, 6, 8))


def rows(separator=",", start="", end="", values=VALUES):
    lines = (separator.join(f"{value:.2f}" for value in row) for row in values)
    return "".join(f"{start.format(i)}{line}{end}\n" for i, line in enumerate(lines))


def saved(folder, text, encoding="utf-8"):
    (folder / "t.csv").write_text(text, encoding)
    return folder / "t.csv"


CSV = "a,b,c,d\n" + rows()
NAMED = "who,a,b,c,d\n" + rows(start="s{},")
SUMMARY = "".join(f"{name},1,2,3,4\n" for name in ("Mean", "SD", "Skew", "Min", "Max", "Median"))
IMPORT_IDS = [f'{{"ImportId":"QID{i}"}}' for i in range(4)]
QUOTED_IDS = ",".join('"{}"'.format(cell.replace('"', '""')) for cell in IMPORT_IDS)
SURVEY = f'a,b,c,d\nHow old?,"How tall,\nin shoes?",How rich?,How glad?\n{QUOTED_IDS}\n'
TABLES = {
    "a survey's questions": SURVEY + rows(),
    "a survey's repeated questions": f"a,b,c,d\nAge,Rate,Rate,Rate\n{QUOTED_IDS}\n" + rows(),
    "comments, then names": "# one two three four\na b c d\n" + rows(" "),
    "names in the last comment": "# one two three four\n# a b c d\n" + rows(" "),
    "names in a comment": "# from a rig\n# a,b,c,d\n" + rows(),
    "names in a comment, and a last comma": "# a,b,c,d\n" + rows(end=","),
    "a column called #": "#,a,b,c,d\n" + rows(start="{},"),
    "only rows end in a comma": "a,b,c,d\n" + rows(end=","),
    "rows end in several": "a;b;c;d\n" + rows(";", end=";;;"),
    "R's row names, and a last comma": "a,b,c,d\n" + rows(start="s{},", end=","),
    "spaces and decimal commas": "a b c d\n" + rows(" ").replace(".", ","),
    "commas and spaces": CSV.replace(",", ", "),
    "units": "a,b,c,d\nppm,rpm,bar,dB\n" + rows(),
    "unknown units": "a,b,c,d\nlux,knots,psi,NTU\n" + rows(),
    "a few units": "who,a,b,c,d\n,,degC,,furlong\n" + rows(start="s{},"),
    "padded footer": CSV + ",,,\nSource: survey,,,\nConfidential,,,\n",
    "padded footer below names": NAMED + "Source: survey,,,,\n",
    "statistics": NAMED + SUMMARY,
    "statistics and a footer": NAMED + "Std. dev.,1,2,3,4\nN,40,40,40,40\nSource: us,,,,\n",
    "statistics under a heading": NAMED + "Summary,,,,\nOverall mean,1,2,3,4\n",
    "statistics among numbers": CSV + "Mean,1,2,3\nSD,1,2,3\n",
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_names_and_values_are_those_of_the_clean_table(tmp_path, text):
    splits = file(0, saved(tmp_path, text))
    assert splits.layout["names"] == NAMES
    assert splits.digest == from_array(VALUES, 0).digest


@pytest.mark.parametrize("head", ["a,b\nlux,psi\n", "Author:,Bo\na,b\n"])
def test_two_columns_keep_their_names(tmp_path, head):
    assert file(0, saved(tmp_path, head + rows(values=VALUES[:, :2]))).layout["names"] == ["a", "b"]


def test_a_workbooks_footer_is_skipped_with_a_note(tmp_path):
    frame = pd.DataFrame([*VALUES.tolist(), ["Source: survey", *[None] * 3]], columns=NAMES)
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    splits = file(0, tmp_path / "t.xlsx")
    assert splits.digest == from_array(VALUES, 0).digest
    assert "Skipped line 42: statistics or remarks below the samples." in splits.notes


@pytest.mark.parametrize("last", ["SD,1,2,3,4\n", "Max,1,2,3,4\nZoe,2,3,4,5\n", "s40,,,,\n"])
def test_last_samples_are_no_footer(tmp_path, last):
    splits = file(0, saved(tmp_path, NAMED + last), clean=False)
    assert splits.notes[0].startswith(f"{40 + len(last.splitlines())} samples")


@pytest.mark.parametrize(
    "header", ["4000,3990,3980", "400.5,401.0,401.5", "2020,2021,2022,2023", "450,550,680"]
)
def test_a_few_numbers_may_be_a_header(tmp_path, header):
    names = header.split(",")
    tables = [RNG.random((40, len(names))).round(2)]
    if header in ("4000,3990,3980", "2020,2021,2022,2023"):
        tables.append(RNG.integers(0, 9000, (40, len(names))))
    for values in tables:
        splits = file(0, saved(tmp_path, f"{header}\n{rows(values=values)}"))
        assert (splits.layout["names"], splits.digest) == (names, from_array(values, 0).digest)


def test_a_first_sample_that_rises_by_chance_is_kept(tmp_path):
    values = np.r_[[[1, 2, 3]], RNG.integers(0, 9, (40, 3))]
    np.savetxt(tmp_path / "t.csv", values, "%d", ",")
    assert read_rows(tmp_path / "t.csv").x.tolist() == values.tolist()


def test_points_that_may_separate_thousands_are_asked_about(tmp_path):
    text = "a\tb\n787\t169\n" + "".join(f"{i}.970\t12.044\n" for i in range(1, 30))
    with pytest.raises(InputError, match=r"'1\.970'.*data\.decimal"):
        file(0, path := saved(tmp_path, text))
    assert file(0, path, decimal="comma", clean=False, scale="none").train.x[:, 1].max() == 12044
    points = file(0, path, decimal="point")
    stored = points.layout | {"reading": {}}  # a run that was not asked
    assert file(0, path, stored=stored).digest == points.digest
    assert file(0, saved(tmp_path, text + "0.5\t3\n"), clean=False).layout["counts"] == [False] * 2
    assert "data.decimal" in file(0, saved(tmp_path, text.replace("\t", ","))).notes[1].doubt


def test_a_workbooks_text_may_have_points_between_thousands(tmp_path):
    cells = pd.DataFrame({"a": [f"{i}.750" for i in range(1, 31)]})
    cells.to_excel(path := tmp_path / "t.xlsx", index=False)
    with pytest.raises(InputError, match=r"data\.decimal"):
        file(0, path)
    (cells.astype(float) + 0.001).round(3).to_excel(path, index=False)
    assert file(0, path).train.x.max() < 31


@pytest.mark.parametrize(
    "comments",
    ["# from a rig\n", "# my data\n#\n", "#from a rig\n", "# from rig number two, Bonn\n"],
)
def test_a_comment_without_a_name_for_each_column_gives_none(tmp_path, comments):
    splits = file(0, saved(tmp_path, comments + rows(" ")))
    assert (splits.layout["named"], splits.digest) == (False, from_array(VALUES, 0).digest)


@pytest.mark.parametrize(
    ("text", "names"),
    [("# from a rig\n" + rows(" "), ["#", "from", "a", "rig"]), (SURVEY + rows(), IMPORT_IDS)],
)
def test_a_stored_run_keeps_the_line_that_named_its_columns(tmp_path, text, names):
    then = from_array(pd.DataFrame(VALUES, columns=names), 0, columns=names)
    now = file(0, path := saved(tmp_path, text), stored=then.layout)
    assert (now.layout["names"], now.digest) == (names, then.digest)
    assert len(Layout.from_plain(then.layout).read(path).x) == len(VALUES)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_letter_far_down_a_file_decides_its_encoding(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr("rankwise.data.files.reading.delimited.HEAD_BYTES", 100)
    rows = "".join(f"{i}.5,{'Köln' if i > 50 else 'Bonn'}\n" for i in range(60))
    splits = file(0, saved(tmp_path, f"a,label\n{rows}", encoding), needs_labels=True)
    assert splits.layout["class_names"] == ["Bonn", "Köln"]


@pytest.mark.parametrize(
    ("encoding", "name"), [("utf-16-le", "Größe"), ("cp1251", "Длина"), ("shift_jis", "温度表")]
)
def test_the_user_names_the_encoding(tmp_path, encoding, name):
    path = saved(tmp_path, name + CSV[1:], encoding)
    layout = Layout.from_plain(file(0, path, encoding=encoding).layout)
    assert layout.names[0] == name
    for wrong in ("utf-8", "klingon"):
        with pytest.raises(InputError, match=r"data\.encoding"):
            file(0, path, encoding=wrong)
    x = layout.read(path).x
    assert np.array_equal(layout.read(saved(tmp_path, name + CSV[1:])).x, x)


@pytest.mark.parametrize(
    ("pixels", "white"),
    [(DEEP.astype("u2"), 4095), *(((DEEP // 16).astype(kind), 255) for kind in ("u2", "i4", "f4"))],
)
def test_a_tiff_is_read_as_its_array(tmp_path, pixels, white):
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{i}.tif")
    splits = file(0, tmp_path)
    assert splits.digest == from_array(pixels, 0).digest
    x = Layout.from_plain(splits.layout).read(tmp_path).x
    np.testing.assert_allclose(x[:, 0], pixels / white, atol=1e-6)
    if white > 255:  # a run that took 65535 for white goes on doing so
        assert file(0, tmp_path, stored={"span": None}).train.x.max() < 0.07


def test_jfif_is_jpeg(tmp_path):
    for i, image in enumerate((DEEP // 16).astype("u1")):
        Image.fromarray(image).save(tmp_path / f"{i}.jfif", "JPEG")
    assert file(0, tmp_path).notes[0].startswith("24 samples")


@pytest.mark.parametrize("held", [["val"], ["test"], ["val", "test"]])
def test_folders_give_the_split(tmp_path, held):
    shades = {"train": range(30), "val": range(100, 106), "test": range(200, 208)}
    for part in ("train", *held):
        for shade in shades[part]:
            (folder := tmp_path / part / "ab"[shade % 2]).mkdir(parents=True, exist_ok=True)
            Image.new("L", (4, 4), shade).save(folder / f"{shade}.png")

    def found(split):
        values = (split.x[:, 0, 0, 0] * 255).round().long()
        assert np.array_equal(values % 2, split.y)
        return sorted(values.tolist())

    splits = file(0, tmp_path, needs_labels=True)
    assert found(splits.test) == list(shades[held[-1]])
    seen = sorted(found(splits.train) + found(splits.validation))
    assert seen == [*shades["train"], *(shades["val"] if len(held) == 2 else [])]
    assert max(found(splits.train)) < 30
    alone = file(0, tmp_path, test_path=tmp_path, needs_labels=True)
    assert found(alone.test) == found(splits.test)
    again = file(0, tmp_path, needs_labels=True, stored=splits.layout)
    assert np.array_equal(again.train.x, splits.train.x)
    pooled = file(0, tmp_path, needs_labels=True, stored={"span": None, "class_names": ["a", "b"]})
    assert pooled.digest == splits.digest
    assert max(found(pooled.train)) >= 100


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("labels", [[0, 1], ["cat", "dog"]])
def test_a_named_column_beside_pandas_default_names_leaves_them_a_header(tmp_path, index, labels):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3))).assign(label=labels * 20)
    table.to_csv(tmp_path / "t.csv", index=index)
    data = file(0, tmp_path / "t.csv", needs_labels=True)
    assert (data.notes[0], data.classes) == ("40 samples × 3 features", 2)


@pytest.mark.parametrize(
    ("town", "encoding"), [("Bonn", "utf-8"), ("Köln", "utf-8"), ("Köln", "cp1252")]
)
def test_only_text_that_is_not_unicode_gets_a_note(tmp_path, town, encoding):
    rows = "".join(f"{i}.5,credit card,Upper West Side,{town}\n" for i in range(60))
    notes = file(0, saved(tmp_path, f"fare,payment,zone,town\n{rows}", encoding)).notes
    assert any("Windows-1252" in note for note in notes) == (encoding == "cp1252")

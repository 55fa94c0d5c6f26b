"""However a table was saved, it gives the same numbers, or a message that says why not."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

from rankwise.data.files import read_rows, write_table
from rankwise.data.files.content import text_column
from rankwise.data.files.reading import delimited, limits
from rankwise.data.files.reading.spelling import parse_columns
from rankwise.data.tensors import file
from rankwise.errors import InputError
from support import from_array

VALUES = (np.random.default_rng(0).normal(size=(40, 3)) * 2000).round(2)
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "c"])
CSV = FRAME.to_csv(index=False, lineterminator="\n")
BODY = CSV.partition("\n")[2]


def spelled(spell, separator):
    return "\n".join(separator.join(map(spell, row)) for row in VALUES.tolist())


def assert_same(splits):
    expected = from_array(VALUES, 0)
    assert splits.digest == expected.digest
    for part in ("train", "validation", "test"):
        assert torch.equal(getattr(splits, part).x, getattr(expected, part).x)


def saved(folder, content, name="t.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def pretend_large(monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 600)
    monkeypatch.setattr("rankwise.data.files.reading.cells.BLOCK_CELLS", 50)
    monkeypatch.setattr("rankwise.data.files.reading.spelling.MANY_CELLS", 10)


SAVED_AS = {
    "plain": CSV,
    "no header": BODY,
    "BOM, CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "UTF-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "Windows-1252": ("Größe,b,c\n" + BODY).encode("cp1252"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "thousands commas": spelled(lambda v: f'"{v:,}"', ","),
    "thousands points": spelled(lambda v: f"{v:,}".translate({44: 46, 46: 44}), ";"),
    "accounts": spelled(lambda v: f"(${-v})" if v < 0 else f"${v}", "\t"),
    "aligned by spaces": "# a b c\n" + spelled(lambda v: f"{v:12.2f}", " "),
    "title, details, units": "Survey, 2024\nRows,40,\n\na,b,c\ncm,kg,s\n" + BODY,
    "title without header": "Survey,,\n" + BODY,
    "groups above names": "Size,,Time\n" + CSV,
    "a number among names": "a,b,2024\n" + BODY,
    "blank rows, total, footnote": CSV.replace("\n", "\n,,\n", 5) + "Total,1,2\nSource: us\n",
    "trailing separator": CSV.replace("\n", ",\n"),
    "saved index": FRAME.to_csv(),
    "saved index, no header": FRAME.to_csv(header=False),
    "pandas' default names": pd.DataFrame(VALUES).to_csv(),
    "R's row names": FRAME.rename(index="r{}".format).to_csv(index_label=False, sep="\t"),
    "text with separators": FRAME.assign(note="x; y, z\nw").to_csv(index=False),
}


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_is_read_however_it_was_saved(tmp_path, monkeypatch, content, large):
    if large:
        pretend_large(monkeypatch)
    assert_same(file(0, saved(tmp_path, content, "t.CSV")))


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("name", ["t.csv", "t.CSV.GZ"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_names_and_signs_survive_each_encoding(tmp_path, monkeypatch, encoding, name, large):
    if large:
        pretend_large(monkeypatch)
    prices = spelled(lambda v: f"{v:,}\xa0€".translate({44: 0xA0, 46: 44}), ";")
    content = f"Größe;T °C;µg\n{prices}".encode(encoding)
    splits = file(0, saved(tmp_path, gzip.compress(content) if "GZ" in name else content, name))
    assert_same(splits)
    assert splits.layout["names"] == ["Größe", "T °C", "µg"]


def test_a_gzipped_table_is_refused_if_cut_short_or_too_large(tmp_path, monkeypatch):
    packed = gzip.compress(CSV.encode())
    with pytest.raises(InputError, match="is damaged"):
        file(0, saved(tmp_path, packed[:-20], "t.csv.gz"))
    monkeypatch.setattr(delimited, "MAX_BYTES", len(packed))
    with pytest.raises(InputError, match="bytes or more unpacked"):
        file(0, saved(tmp_path, packed, "t.csv.gz"))


def test_every_format_gives_the_same_splits(tmp_path):
    np.save(tmp_path / "t.npy", np.asfortranarray(VALUES).astype(">f8"))
    np.savez_compressed(tmp_path / "t.npz", X=VALUES, y=np.arange(40) % 2, extra=[1])
    scipy.sparse.save_npz(tmp_path / "sparse.npz", scipy.sparse.csr_matrix(VALUES))
    dated = FRAME.assign(when=pd.Timestamp("2024-01-01")).rename(index="s{}".format)
    dated.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["our data"]}).to_excel(book, sheet_name="Read me")
        dated.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
    for path in tmp_path.iterdir():
        assert_same(file(0, path.name, root=str(tmp_path)))
    assert_same(from_array(dated, 0))
    assert_same(from_array(torch.tensor(VALUES), 0))


@pytest.mark.parametrize(
    ("cell", "separator", "point", "comma"),
    [("1,234", "\t", 1234, 1.234), ("1.234", ";", 1.234, 1234), ("2.629", "\t", 2.629, 2629)],
)
def test_an_ambiguous_number_is_settled_by_the_user(tmp_path, cell, separator, point, comma):
    rows = [f"{i % 7}{separator}{cell if i else 5}" for i in range(30)]
    path = saved(tmp_path, "\n".join([f"a{separator}b", *rows]))
    with pytest.raises(InputError, match=f"line 3, column 2: '{cell}'.*data.decimal"):
        file(0, path)
    for decimal, value in (("point", point), ("comma", comma)):
        splits = file(0, path, decimal=decimal, clean=False, scale="none")
        assert splits.train.x[:, 1].median() == pytest.approx(value)
    assert read_rows(path).x[1, 1] == float(cell.replace(",", "."))


def test_one_column_of_decimal_commas_is_not_taken_for_two(tmp_path):
    path = saved(tmp_path, "length\n" + "".join(f"{i},5\n" for i in range(30)))
    with pytest.raises(InputError, match=r"one number or two.*data\.decimal"):
        file(0, path)
    assert (file(0, path, decimal="comma").train.x % 1 == 0.5).all()


def test_numbers_as_column_names(tmp_path):
    values = np.random.default_rng(0).random((30, 6))
    pd.DataFrame(values, columns=range(400, 412, 2)).to_csv(tmp_path / "t.csv", index=False)
    assert file(0, tmp_path / "t.csv").digest == from_array(values, 0).digest
    assert file(0, tmp_path / "t.csv", header=False).notes[0] == "31 samples × 6 features"
    assert file(0, saved(tmp_path, BODY), header=True).notes[0] == "39 samples × 3 features"


@given(st.lists(st.integers(-(10**13), 10**13), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_grouped_numbers_keep_their_value(cents, marks):
    cells = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    column = text_column("a", cells)
    parse_columns([column], None)
    assert column.numbers.tolist() == [n / 100 for n in cents]


@pytest.mark.parametrize(
    ("name", "content", "options", "expected"),
    [
        ("t.csv", "a,b\n1,2\n3,5\n", {}, "too few samples: 2"),
        ("t.csv", "a,b\n" + "x,y\n" * 30, {}, "no numeric column.*a, b"),
        ("t.csv", "a,b\n" + "1,2\n3,5\n" * 30, {}, "58 duplicate rows.*data.clean"),
        ("t.csv", CSV + "1,about 2,3\n", {}, "line 42, column 2: 'about 2'.*exclude"),
        ("t.csv", CSV + '"' + BODY, {}, "quote in line 42 is never closed"),
        ("t.csv", CSV, {"columns": ["d"]}, "data.columns names 'd'.*a, b, c"),
        ("t.csv", CSV, {"transform": "log1p"}, "line 2, column b.*undefined"),
        ("t.csv", CSV, {"range": [0, 1]}, "line 2, column a.*outside data.range"),
        ("t.csv", CSV, {"pca": 4}, "data.pca=4"),
        ("t.csv", CSV, {"n_train": 33}, "data.n_train=33.*32"),
        ("t.csv", CSV, {"needs_labels": True}, "needs labels.*data.label"),
        ("t.csv", CSV, {"scale": "yes"}, "data.scale=yes"),
        ("t.xlsx", CSV, {}, "damaged"),
        ("t.parquet", CSV, {}, "damaged"),
        ("t.npy", CSV, {}, "damaged"),
        ("t.pkl", CSV, {}, "never loaded"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, name, content, options, expected):
    with pytest.raises(InputError, match=expected):
        file(0, saved(tmp_path, content, name), **options)


def test_a_column_of_lists_gives_a_column_for_each_place(tmp_path):
    lists = {"v": VALUES.tolist(), "tokens": [[1] * (i % 3 + 1) for i in range(40)]}
    pd.DataFrame(lists).to_parquet(path := tmp_path / "t.parquet")
    assert_same(splits := file(0, path))
    assert splits.layout["names"] == ["v_0", "v_1", "v_2"]
    assert_same(from_array(pd.DataFrame({"v": list(VALUES)}), 0))
    pd.DataFrame({"v": [None, *VALUES.tolist()]}).to_parquet(path)
    assert "Removed 1 incomplete row: row 1." in file(0, path).notes


def test_a_choice_of_sheets_or_arrays_is_the_users(tmp_path):
    np.savez(tmp_path / "t.npz", first=VALUES + 1, second=VALUES)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        (FRAME + 1).to_excel(book, sheet_name="first")
        FRAME.to_excel(book, sheet_name="second")
    for name, key in (("t.npz", "array"), ("t.xlsx", "sheet")):
        with pytest.raises(InputError, match=f"first, second.*data.{key}"):
            file(0, tmp_path / name)
        assert_same(file(0, tmp_path / name, **{key: "second"}))


def test_pickled_arrays_are_not_loaded(tmp_path):
    np.save(tmp_path / "t.npy", np.array([{}], dtype=object))
    np.savez(tmp_path / "t.npz", x=np.array([{}], dtype=object))
    for read in (read_rows, lambda path: file(0, path)):
        for path in tmp_path.iterdir():
            with pytest.raises(InputError, match="pickled"):
                read(path)


def test_sizes_are_checked_before_reading(tmp_path, monkeypatch):
    with (tmp_path / "t.npy").open("wb") as header_only:
        about = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 50)}
        np.lib.format.write_array_header_1_0(header_only, about)
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", bytes(100_000))
    monkeypatch.setattr(limits, "MAX_IMAGE_BYTES", 50_000)
    for name, expected in (("t.npy", "50,000,000,000 cells"), ("t.zip", "100,000 bytes")):
        with pytest.raises(InputError, match=f"{expected}, and the limit is"):
            file(0, tmp_path / name)


TWO_ROWS = {
    "plain": b"1.5,-2,30\n4,0.5,6e-1\n",
    "header, BOM, CRLF": b"\xef\xbb\xbfa,b,c\r\n1.5,-2,30\r\n4,0.5,0.6\r\n",
    "BOM, no header": b"\xef\xbb\xbf1.5,-2,30\n4,0.5,0.6",
    "decimal commas": b"a;b;c\n1,5;-2;30\n4;0,5;0,6\n",
    "UTF-16 with tabs": "a\tb\tc\n1.5\t-2\t30\n4\t0.5\t0.6\n".encode("utf-16"),
    "title and blank rows": b'My data\n\na,b,c\n"1.5", -2, 30\n,,\n4,0.5,0.6\n\n',
    "saved index": b",a,b,c\n0,1.5,-2,30\n1,4,0.5,0.6\n",
    "numbered columns": b"0,1,2\n1.5,-2,30\n4,0.5,0.6\n",
    "index and numbered columns": b",0,1,2\n0,1.5,-2,30\n1,4,0.5,0.6\n",
    "spaces, as numpy.savetxt writes": b"1.5e+00 -2.0e+00 3.0e+01\n4.0e+00 5.0e-01 6.0e-01\n",
    "names of samples": b"name,a,b,c\nAl,1.5,-2,30\nBo,4,0.5,0.6\n",
}


@pytest.mark.parametrize("content", TWO_ROWS.values(), ids=TWO_ROWS)
def test_rows_need_no_layout(tmp_path, content):
    rows = read_rows(saved(tmp_path, content, "t.txt"))
    assert rows.x.tolist() == [[1.5, -2, 30], [4, 0.5, 0.6]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "no rows of numbers"),
        ("a,b\n", "no rows of numbers"),
        ("a,b\n1,\n3,4\n", "line 2, column 2: '' is not a number"),
        ("1,oops\n3,4\n", "line 1, column 2: 'oops' is not a number"),
        ("oops,2\n3,4\n", "line 1, column 1: 'oops' is not a number"),
        ("1,2\n3\n5,6\n", "line 2, has 1 cells"),
        ("1\n3,4\n5,6\n", "line 1, has 1 cells"),
    ],
)
def test_a_bad_cell_is_located_and_no_row_is_dropped(tmp_path, content, expected):
    with pytest.raises(InputError, match=expected):
        read_rows(saved(tmp_path, content))


def test_a_long_table_keeps_its_ids_as_written_and_its_line_numbers(tmp_path, monkeypatch):
    pretend_large(monkeypatch)
    rows = [f"{i:03},{value}" for i, value in enumerate(VALUES[:, 0])]
    path = saved(tmp_path, "\n".join(["id,a", *rows, "", rows[0]]))
    assert read_rows(path).ids[1][7] == "007"
    assert "Removed 1 duplicate row: line 43." in file(0, path).notes


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_a_written_table_reads_back(tmp_path, suffix):
    path = tmp_path / f"t{suffix}"
    write_table(path, pd.DataFrame({"id": ["=cmd", "007"], "=z": [1.234, -2.0]}))
    rows = read_rows(path)
    assert (rows.ids[0], rows.ids[1].tolist()) == ("id", ["=cmd", "007"])
    assert rows.x.tolist() == [[1.234], [-2.0]]
    if suffix in (".csv", ".tsv"):
        assert "\n'=cmd" in path.read_text()
    if suffix == ".xlsx":
        sheet = openpyxl.load_workbook(path).active
        assert sheet["A2"].data_type == sheet["B1"].data_type == "s"

import numpy as np
import pytest

from rankwise.data.files import read_rows
from rankwise.errors import InputError


def read_array(path):
    return read_rows(path).x.numpy()


SAVED_AS = {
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
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_is_read_however_it_was_saved(tmp_path, content):
    (tmp_path / "t.CSV").write_bytes(content)
    np.testing.assert_array_equal(read_array(tmp_path / "t.CSV"), [[1.5, -2, 30], [4, 0.5, 0.6]])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "no rows of numbers"),
        ("a,b\n", "no rows of numbers"),
        ("a,b\n1,\n3,4\n", "line 2, column 2: '' is not a number"),
        ("1,oops\n3,4\n", "line 1, column 2: 'oops' is not a number"),
        ("1,2\n3\n5,6\n", "line 2, has 1 cells"),
    ],
)
def test_a_bad_cell_is_located_and_no_row_is_dropped(tmp_path, content, expected):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(InputError, match=expected):
        read_array(tmp_path / "t.csv")


def test_a_pickled_array_is_not_loaded(tmp_path):
    np.save(tmp_path / "t.npy", np.array([{}], dtype=object))
    with pytest.raises(InputError, match="pickled"):
        read_array(tmp_path / "t.npy")

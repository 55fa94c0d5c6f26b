import subprocess
import sys

import numpy as np
import pytest

from rankwise.data.files import prepare_array
from rankwise.errors import InputError
from support import from_array

SCRIPT = """
import sys, numpy as np, pandas as pd
from rankwise.data.files import prepare_array, prepare_file, write_table

x = np.random.default_rng(0).uniform(size=(200, 4))
write_table("t.csv", pd.DataFrame(x, columns=list("abcd")))
assert prepare_file(0, "t.csv", test_path="t.csv").layout.read("t.csv").x.shape == (200, 4)
assert prepare_array(x, 0, np.arange(200) % 2, needs_labels=True).train.y.shape == (160,)
assert prepare_array(x.reshape(-1, 2, 2), 0).shape == (1, 2, 2)
print(*{"torch", "pytorch_lightning", "hydra", "omegaconf", "sklearn"} & set(sys.modules))
"""
X = np.random.default_rng(0).uniform(size=(100, 3))


def test_reading_preparing_and_splitting_load_no_framework(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr


def test_the_origin_finds_each_row_among_the_samples():
    data = prepare_array(X, 3)
    np.testing.assert_array_equal(data.samples()[data.origin.samples], np.float32(X))
    np.testing.assert_array_equal(from_array(X, 3).test.x, data.test.x)


def test_classes_given_afterwards_label_the_rows():
    data = prepare_array(X, 0)
    assert data.with_classes(np.arange(100) % 2).origin.labels[:3].tolist() == ["0", "1", "0"]
    with pytest.raises(InputError, match="100 rows and y has 5"):
        data.with_classes(np.arange(5))

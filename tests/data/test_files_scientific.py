"""MATLAB, HDF5 and AnnData files, angles, time series and matrices of distances."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import torch
from scipy.spatial.distance import cdist

from rankwise.data.files import Layout, Options
from rankwise.data.files.reading import read
from rankwise.data.tensors import file
from rankwise.errors import InputError
from support import from_array

X = np.random.default_rng(0).poisson(2.0, (60, 7)).astype(float)
Y = np.array(["b", "a", "c"] * 20, object)


def mat(path, sparse):
    values = scipy.sparse.csc_array(X) if sparse else X
    scipy.io.savemat(path := path / "x.mat", {"fea": values, "gnd": Y[:, None], "note": "text"})
    return path, {}


def mat_7_3(path, sparse):
    with h5py.File(path := path / "x.mat", "w", userblock_size=512) as saved:
        if sparse:
            group, matrix = saved.create_group("X"), scipy.sparse.csc_array(X)
            group.update({"data": matrix.data, "ir": matrix.indices, "jc": matrix.indptr})
            group.attrs["MATLAB_sparse"] = len(X)
        else:
            saved["X"] = X.T
        saved["Y"] = np.unique(Y, return_inverse=True)[1][None].astype(float)
        for name in "XY":
            saved[name].attrs["MATLAB_class"] = "double"
    with path.open("r+b") as saved:
        saved.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path, {}


def hdf5(path, sparse):
    with h5py.File(path := path / "x.h5", "w") as saved:
        if sparse:
            group, m = saved.create_group("run/counts"), scipy.sparse.csc_array(X)
            group.update(
                {"data": m.data, "indices": m.indices, "indptr": m.indptr, "shape": m.shape}
            )
        else:
            saved["run/counts"] = X
        saved["labels"] = Y.astype("S")
    return path, {}


def h5ad(path, sparse):
    cells = pd.DataFrame(
        {"type": pd.Categorical(Y)}, pd.Index([f"c{i}" for i in range(60)], object)
    )
    genes = pd.DataFrame(index=pd.Index([f"g{i}" for i in range(7)], object))
    values = scipy.sparse.csr_matrix(X) if sparse else X
    with pd.option_context("future.infer_string", False):
        cells["type"] = pd.Categorical(Y)
        anndata.AnnData(values, cells, genes, obsm={"X_pca": X[:, :3]}).write_h5ad(path / "x.h5ad")
    return path / "x.h5ad", {"label": "type"}


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("save", [mat, mat_7_3, hdf5, h5ad])
def test_a_container_gives_what_its_arrays_would(save, sparse, tmp_path):
    path, options = save(tmp_path, sparse)
    found = file(0, path, needs_labels=True, **options)
    expected = from_array(X, 0, Y, needs_labels=True)
    assert torch.equal(found.train.x, expected.train.x)
    assert torch.equal(found.train.y, expected.train.y)

    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(InputError, match=path.name):
        file(0, path)


def test_anndata_gives_its_names_and_its_embeddings(tmp_path):
    path, _ = h5ad(tmp_path, sparse=True)
    found = file(0, path)
    assert found.layout["names"][:2] == ["g0", "g1"]
    assert list(found.origin.ids[1][:2]) == ["c0", "c1"]
    assert file(0, path, array="X_pca").shape == (3,)
    with pytest.raises(InputError, match="annotations: type"):
        file(0, path, label="kind")


@pytest.mark.parametrize(
    ("saved", "shape"),
    [
        ((8, 9, 40), (1, 8, 9)),
        ((32, 32, 25), (1, 32, 32)),
        ((48, 42, 25), (1, 48, 42)),
        ((25, 32, 32), (1, 32, 32)),
        ((40, 8, 9), (1, 8, 9)),
        ((32, 32, 3, 25), (3, 32, 32)),
        ((25, 32, 32, 3), (3, 32, 32)),
    ],
)
def test_matlabs_stack_of_images_is_found(tmp_path, saved, shape):
    scipy.io.savemat(path := tmp_path / "x.mat", {"images": np.random.default_rng(0).random(saved)})
    data = file(0, path)
    assert data.shape == shape
    assert file(0, path, stored=data.layout).digest == data.digest


def test_a_stored_run_keeps_the_axis_of_its_stack(tmp_path):
    stack = np.random.default_rng(0).random((32, 32, 25))
    scipy.io.savemat(path := tmp_path / "x.mat", {"images": stack})
    then = from_array(stack, 0)
    assert file(0, path, stored=then.layout).digest == then.digest


@pytest.mark.parametrize("names", ["features/name", "gene_names"])
def test_10x_cells_are_rows(tmp_path, names):
    with h5py.File(path := tmp_path / "x.h5", "w") as saved:
        group, m = saved.create_group("matrix"), scipy.sparse.csc_array(X)
        group.update({"data": m.data, "indices": m.indices, "indptr": m.indptr, "shape": m.shape})
        group["barcodes"] = np.array([f"c{i}" for i in range(7)], "S")
        group[names] = np.array([f"g{i}" for i in range(60)], "S")
    table = read(path, Options())
    assert table.names[:3] == ["cell", "g0", "g1"]
    assert table.columns[0].written()[6] == "c6"
    assert np.array_equal(table.matrix(range(1, 61)), X.T)
    then = from_array(X, 0)  # a run that took the genes for samples
    assert file(0, path, stored=then.layout).digest == then.digest


def test_matlabs_cell_arrays_and_structs_are_read(tmp_path):
    expected = from_array(X, 0, Y, needs_labels=True).digest
    path, _ = mat_7_3(tmp_path, sparse=False)
    with h5py.File(path, "r+") as saved:
        del saved["Y"]
        cells = saved.create_dataset("Y", (1, len(Y)), h5py.ref_dtype)
        cells.attrs["MATLAB_class"] = np.bytes_("cell")
        for i, label in enumerate(Y):
            text = saved.create_dataset(f"#refs#/{i}", data=np.array([[ord(label)]], "u2"))
            text.attrs["MATLAB_class"], cells[0, i] = np.bytes_("char"), text.ref
    assert file(0, path, needs_labels=True).digest == expected

    scipy.io.savemat(path, {"s": {"values": X, "labels": Y, "about": {"rate": 5, "by": "us"}}})
    for options in ({}, {"array": "s.values"}, {"array": "s/values", "label": "labels"}):
        assert file(0, path, needs_labels=True, **options).digest == expected
    trials = np.array(list(zip(X, Y, strict=True)), [("x", object), ("y", object)])
    scipy.io.savemat(path, {"trials": trials})
    assert file(0, path, needs_labels=True).digest == expected


def test_a_huge_array_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as saved:
        saved.create_dataset("x", (10**7, 10**4), float, chunks=True)
    with pytest.raises(InputError, match="limit"):
        file(0, tmp_path / "x.h5")


@pytest.mark.parametrize("start", [0, -np.pi])
def test_angles_close_their_circle_and_come_back_in_their_own_turn(start):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"phi": start + rng.uniform(0, 2 * np.pi, 200), "r": rng.normal(size=200)})
    layout = Layout.from_plain(from_array(frame, 0, periodic=["phi"]).layout)
    x = layout.prepare(frame)
    torch.testing.assert_close(x, layout.prepare(frame.assign(phi=frame["phi"] + 2 * np.pi)))
    np.testing.assert_allclose(layout.restore(x), frame, atol=1e-5)
    assert "radians" in from_array(frame * 57, 0, periodic="phi").notes[-1]


def test_a_series_becomes_windows_and_so_does_a_further_one():
    values = np.random.default_rng(0).normal(size=100)
    frame = pd.DataFrame({"seconds": np.arange(100) / 10, "volts": values})
    data = from_array(frame, 0, delay=3, exclude="seconds")
    layout, expected = (
        Layout.from_plain(data.layout),
        np.lib.stride_tricks.sliding_window_view(values, 3),
    )
    assert layout.names == ["volts t+0", "volts t+1", "volts t+2"]
    for given in (frame, values, expected, layout.frame(expected)):
        np.testing.assert_allclose(layout.prepare(given), expected, atol=1e-6)
    with pytest.raises(InputError, match="100 rows"):
        from_array(frame, 0, delay=200)


@pytest.mark.parametrize("part", [np.asarray, np.tril])
def test_a_matrix_of_distances_is_not_read_as_features(part):
    with pytest.raises(InputError, match="matrix of distances"):
        from_array(part(cdist(X, X)), 0)

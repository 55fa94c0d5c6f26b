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

from rankwise.data.files import Layout
from rankwise.data.tensors import file, from_array
from rankwise.errors import InputError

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


def test_matlab_stacks_its_images_last(tmp_path):
    scipy.io.savemat(tmp_path / "x.mat", {"images": np.random.default_rng(0).random((8, 9, 40))})
    assert file(0, tmp_path / "x.mat").shape == (1, 8, 9)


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

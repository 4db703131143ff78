"""`pcakit.anndata.pca` against scanpy, on the blood cells that scanpy ships."""

import importlib
import sys
import warnings

import anndata
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import pcakit

with warnings.catch_warnings(action="ignore"):
    import scanpy as sc

    RAW = sc.datasets.pbmc68k_reduced().raw.to_adata()[::3, :300]


def cells(form=sparse.csr_matrix):
    found = anndata.AnnData(form(RAW.X.toarray().astype(float)), RAW.obs[[]], RAW.var[[]])
    found.var["highly_variable"] = np.arange(300) % 3 > 0
    return found


def assert_same(ours, theirs):
    assert_allclose(ours.obsm["X_pca"], theirs.obsm["X_pca"], atol=1e-5, strict=True)
    assert_allclose(ours.varm["PCs"], theirs.varm["PCs"], atol=1e-8, strict=True)
    np.testing.assert_equal(ours.uns["pca"]["params"], theirs.uns["pca"]["params"])
    assert ours.uns["pca"].keys() == theirs.uns["pca"].keys()
    for key in ("variance", "variance_ratio"):
        assert_allclose(ours.uns["pca"][key], theirs.uns["pca"][key])


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize(
    "options", [{}, {"mask_var": None}, {"mask_var": np.arange(300) < 90, "layer": "roots"}]
)
def test_it_writes_what_scanpy_writes(form, options):
    ours = cells(form)
    ours.layers["roots"] = np.sqrt(ours.X)
    theirs = ours.copy()
    model = pcakit.anndata.pca(ours, 8, **options)
    sc.pp.pca(theirs, 8, **options)
    assert_same(ours, theirs)
    assert_allclose(
        model.transform(ours[:, model.feature_names_in_].to_df(options.get("layer"))),
        ours.obsm["X_pca"],
        atol=1e-5,
    )


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_matrix, da.from_array])
def test_scaling_on_disk_and_on_dask(form, tmp_path):
    ours, theirs = cells(form), cells(np.array)
    if form is not da.from_array:
        ours.write_h5ad(tmp_path / "cells.h5ad")
        ours = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    pcakit.anndata.pca(ours, 5, scale=True)
    sc.pp.scale(theirs)
    sc.pp.pca(theirs, 5)
    assert_same(ours, theirs)
    assert ours.isbacked == (form is not da.from_array)
    ours.file.close()


def test_neighbours_and_the_patch():
    # The graph is Gaussian, since UMAP's takes long to compile.
    ours, theirs, patched = cells(), cells(), cells()
    pcakit.anndata.pca(ours, 10)
    sc.pp.pca(theirs, 10)
    pcakit.patch_sklearn()
    try:
        sc.pp.pca(patched, 10)
    finally:
        pcakit.unpatch_sklearn()
    assert_same(patched, theirs)
    for each in (ours, theirs):
        sc.pp.neighbors(each, method="gauss")
    assert_array_equal(ours.obsp["distances"].indices, theirs.obsp["distances"].indices)


def test_defaults_and_refusals(tmp_path, monkeypatch):
    few = cells()[:20].copy()
    del few.var["highly_variable"]
    assert pcakit.anndata.pca(few).components_.shape == (19, 300)
    few.write_h5ad(tmp_path / "cells.h5ad")
    for options, message in [
        ({"mask_var": "typo"}, "not a column of adata.var"),
        ({"mask_var": np.arange(300)}, "True or False for each of 300"),
        ({"layer": "counts"}, "not in adata.layers"),
    ]:
        with pytest.raises(ValueError, match=message):
            pcakit.anndata.pca(few, 3, **options)
    assert few.obsm["X_pca"].shape == (20, 19)
    monkeypatch.setitem(sys.modules, "anndata", None)
    monkeypatch.delitem(sys.modules, "pcakit.anndata")
    with pytest.raises(ImportError, match=r"pcakit\[anndata\]"):
        importlib.import_module("pcakit.anndata")

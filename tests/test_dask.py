import os
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from reference import DTYPES, assert_exact, table, with_spectrum
from scipy import sparse

from pcakit import (
    PCA,
    PPCA,
    FastICA,
    Gaussian,
    IncrementalPCA,
    KernelPCA,
    Whitener,
    covariance,
    mahalanobis,
)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "gram", "full"])
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [((300, 20), (70, 20)), ((300, 20), ((1, 0, 299), 7)), ((20, 300), (6, 45))],
)
def test_any_chunking_is_exact(dtype, solver, shape, chunks):
    X = (with_spectrum(*shape, np.logspace(0, -9, 19)) + 100).astype(dtype)
    assert_exact(PCA(19, svd_solver=solver).fit(da.from_array(X, chunks)), X)


@pytest.mark.parametrize("shape", [(600, 400), (400, 600)])
def test_krylov_products_with_weights(shape):
    X, weights = table(*shape), np.random.default_rng(0).integers(3, size=shape[0])
    weights[:200] = 0
    model = PCA(3, svd_solver="krylov", scale=True).fit(
        da.from_array(X, 200), sample_weight=weights
    )
    assert model.solver_ == "krylov"
    assert_exact(model, np.repeat(X, weights, axis=0))


def test_unknown_chunk_sizes_and_lazy_results():
    X = table(300, 6)
    chunked = da.from_array(X, (50, 4))
    kept, X = chunked[chunked[:, 0] > 0], X[X[:, 0] > 0]
    assert_allclose(covariance(kept), np.cov(X, rowvar=False))
    for estimator in (PCA(), Whitener()):
        scores = estimator.fit(kept).transform(kept)
        assert isinstance(scores, da.Array)
        assert_allclose(scores.compute(), estimator.transform(X))
        assert_allclose(estimator.inverse_transform(scores).compute(), X)
    assert np.isnan(kept.shape[0])
    assert_allclose(PCA(2).fit(kept).score(kept), PCA(2).fit(X).score(X))


def test_errors_count_from_the_whole_array():
    X = table(300, 6)
    X[222, 5] = np.inf
    for data, place in ((X, "row 222, column 5"), (X.T, "row 5, column 222")):
        with pytest.raises(ValueError, match=f"infinity at {place}"):
            PCA().fit(da.from_array(data, 50))
    chunked = da.from_array(X, 50)
    with pytest.raises(ValueError, match="row 222, column 5"):
        PCA().fit(chunked, sample_weight=np.arange(300) < 100)
    with pytest.raises(ValueError, match="row 222, column 5"):
        PCA().fit(X[:99]).transform(chunked).compute()
    with pytest.raises(ValueError, match="row 222, column 5"):
        FastICA().fit(chunked)


def test_a_gap_is_named_or_taken():
    X = table(300, 6)
    X[0, 2] = X[137, 4] = np.nan
    chunked = da.from_array(X, 50)
    with pytest.raises(ValueError, match=r"NaN at row 0, column 2\. PPCA"):
        covariance(chunked[:100])
    with pytest.raises(ValueError, match="row 136, column 4"):
        KernelPCA(2, kernel="rbf").fit(X[1:99]).transform(chunked[1:]).compute()
    for model in (PPCA(2), PCA(2, missing="project")):
        expected = model.fit_transform(X)
        assert_allclose(model.fit_transform(chunked).compute(), expected, atol=1e-9)


@pytest.mark.parametrize("shape", [(300, 40), (40, 300)])
@pytest.mark.parametrize("solver", ["auto", "full"])
def test_sparse_chunks(shape, solver):
    X = np.random.default_rng(0).poisson(0.2, shape).astype(float)
    chunked = da.from_array(X, (25, 30)).map_blocks(sparse.csr_matrix)
    model = PCA(3, svd_solver=solver).fit(chunked)
    assert_exact(model, X)
    assert_allclose(model.transform(chunked).compute(), model.transform(X), atol=1e-12)


def test_a_frame_is_fitted_by_partitions_and_transformed_lazily():
    frame = pd.DataFrame(table(300, 3), columns=list("abc")).assign(d=np.arange(300) % 7)
    lazy = dd.from_pandas(frame, npartitions=4)
    model = PCA(2).fit(lazy)
    assert_exact(model, frame.to_numpy())
    assert_allclose(
        model.transform(lazy).compute(), model.transform(frame), atol=1e-12, strict=True
    )
    with pytest.raises(ValueError, match="same order"):
        model.transform(lazy[list("bacd")])


def stop_once(marker, block, block_id=None):
    """Ends the worker that first meets the sixth block."""
    if block_id[0] == 5 and not os.path.exists(marker):
        os.mkdir(marker)
        os._exit(1)
    return block


@pytest.mark.filterwarnings("ignore")
def test_on_a_cluster_that_loses_a_worker(tmp_path):
    X = table(4000, 30)
    chunked = da.from_array(X, (500, 30))
    fragile = chunked.map_blocks(partial(stop_once, tmp_path / "stopped"), meta=X[:0])
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        steady, wide = PCA(5).fit(chunked), PCA(5).fit(chunked.T)
        assert_array_equal(PCA(5).fit(fragile).components_, steady.components_)
        assert_allclose(steady.transform(chunked).compute(), steady.transform(X))
        thin = chunked.map_blocks(sparse.csr_matrix)
        others = [PCA(5).fit(thin), PCA(5).fit(dd.from_dask_array(chunked))]
        others += [
            IncrementalPCA(5).fit(chunked),
            PCA(5, missing="mean", missing_values=9).fit(chunked),
        ]
        assert_allclose(Gaussian().fit(chunked).mahalanobis(chunked).compute(), mahalanobis(X))
    for model in others:
        assert_exact(model, X, slack=1e-14)
    assert (tmp_path / "stopped").exists()
    assert_exact(steady, X)
    assert_exact(wide, X.T)

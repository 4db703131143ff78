import os
from functools import partial

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from reference import DTYPES, assert_exact, table, with_spectrum

from pcakit import PCA, FastICA, Whitener, covariance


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
    assert (tmp_path / "stopped").exists()
    assert_exact(steady, X)
    assert_exact(wide, X.T)

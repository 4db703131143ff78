"""Sliding windows and fading streams keep the accuracy promise."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from real_data import counts, patches
from reference import DTYPES, assert_exact, table
from scipy import sparse

from pcakit import PCA, IncrementalPCA, diagnostics, fit_batch, fit_rolling


def series(kind, n, d):
    X = table(n, d)
    match kind:
        case "spike":
            X[n // 4, 0] = 1e8
        case "drift":
            X += 1e5 + 0.05 * np.arange(n)[:, None]
        case "photo":
            X = patches(n, 5)[:, :d] / 255
        case "counts":
            X = counts(n, 60)[:, :d]
        case "idle column":
            X[: n // 2, -1] = 0.1
        case "steep":
            X *= np.logspace(0, -7, d)
    return X


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["spike", "drift", "photo", "counts", "idle column", "steep"])
@pytest.mark.parametrize(
    ("d", "window", "step", "k", "scale"),
    [(3, 200, 1, 3, False), (12, 330, 3, 2, True), (55, 240, 2, 3, False), (6, 9, 2, 2, False)],
)
def test_every_window_is_exact(kind, d, window, step, k, scale, dtype):
    X = series(kind, 900, d).astype(dtype)
    batch = fit_rolling(X, window, k, step=step, scale=scale)
    assert_array_equal(batch.groups_, np.arange(window - 1, 900, step))
    after = 225 // step + 1
    for b in {*range(0, len(batch), 23), after - 1, after, after + 1, len(batch) - 1}:
        assert_exact(batch[b], X[b * step : b * step + window])


def test_the_end_of_a_long_series_and_a_long_window():
    X = table(300_000, 2) + np.linspace(0, 1e4, 300_000)[:, None] * [1e-3, 0] + 1e7
    X[5] = 1e30
    for window in (100, 250_000):
        assert_exact(fit_rolling(X, window)[-1], X[-window:])


@pytest.mark.parametrize("d", [3, 50])
def test_a_gap_spoils_only_its_own_windows(d):
    X = table(400, d)
    X[150, 1] = np.nan
    with pytest.raises(ValueError, match="member 51: input contains NaN at row 150, column 1"):
        fit_rolling(X, 100, 2)
    batch = fit_rolling(X, 100, 2, on_error="nan")
    assert_array_equal(np.flatnonzero(~batch.ok_), np.arange(51, 151))
    assert_exact(batch[151], X[151:251])


def test_rows_are_scored_by_the_window_that_ends_at_their_date():
    X = pd.DataFrame(table(60, 3), pd.date_range("2020", periods=60))
    batch, rows = fit_rolling(X, 30, 2), X.iloc[[45, 31]]
    expected = [PCA(2).fit(X[i - 29 : i + 1]).transform(X[i : i + 1])[0] for i in (45, 31)]
    for dates in (rows.index, list(rows.index), ["2020-02-15", "2020-02-01"]):
        assert_allclose(batch.transform(rows, groups=dates), expected)
    with pytest.raises(ValueError, match=r"Unknown.*2020-01-01"):
        batch.transform(X[:1], groups=X.index[:1])
    with pytest.raises(ValueError, match="several members share"):
        fit_rolling(X.set_axis(np.arange(60) // 2), 30).transform(X[:1], groups=[20])


def test_refusals():
    with pytest.raises(ValueError, match="window=11 is longer than the data, which has 10 rows"):
        fit_rolling(table(10, 3), 11)
    with pytest.raises(ValueError, match="n_components=3 must be at most window=2"):
        fit_rolling(table(10, 3), 2, 3)
    with pytest.raises(ValueError, match="'halflife'"):
        IncrementalPCA(halflife=0).fit(table(10, 3))
    with pytest.raises(ValueError, match="half-life"):
        IncrementalPCA(halflife=5).merge(IncrementalPCA())
    with pytest.raises(ValueError, match="NaN at row 0"):
        IncrementalPCA(halflife=1).fit(np.r_[[[np.nan] * 3], table(2000, 3)])


def assert_weighted(stream, X, halflife):
    weights = 0.5 ** (np.arange(len(X))[::-1] / halflife)
    covariance = np.cov(X.T, aweights=weights, ddof=0) * weights.sum() / (weights.sum() - 1)
    values, axes = np.linalg.eigvalsh(covariance)[::-1][:3], stream.components_
    assert stream.n_samples_seen_ == len(X)
    assert_allclose(stream.explained_variance_, values, rtol=1e-9, atol=1e-13 * values[0])
    assert_allclose(axes @ covariance, values[:, None] * axes, atol=1e-8 * values[0])
    assert_allclose(stream.mean_, np.average(X, 0, weights), rtol=1e-12)


@pytest.mark.parametrize(("n", "side"), [(700, 2), (300, 5), (60, 6)])
@pytest.mark.parametrize("halflife", [0.7, 25, 1e9])
@pytest.mark.parametrize("parts", [1, 7, 60])
def test_a_half_life_weighs_rows_however_they_are_split(n, side, halflife, parts):
    X, stream = patches(n, side) / 255 + 100, IncrementalPCA(3, halflife=halflife)
    for part in np.array_split(X, parts):
        stream = pickle.loads(pickle.dumps(stream.partial_fit(part)))
    assert_weighted(stream, X, halflife)
    older, newer = (
        IncrementalPCA(3, halflife=halflife).fit(part)
        for part in (X[:-9], sparse.csr_array(X[-9:]))
    )
    assert_weighted(older.merge(newer), X, halflife)


def test_a_stream_forgets_a_spike():
    X, stream = table(9000, 4), IncrementalPCA(3, halflife=2)
    X[10] = 1e30
    for part in (X[:20], X[20:500], X[500:]):
        stream.partial_fit(part)
    assert_weighted(stream, X, 2)


def test_methods_that_need_all_rows_load_a_dask_array():
    X = table(60, 3)
    for fit in (
        lambda rows: fit_rolling(rows, 10).components_,
        lambda rows: fit_batch(rows, indices=[range(9), range(5, 30)]).components_,
        lambda rows: fit_batch(rows, groups=np.arange(60) % 2).components_,
        lambda rows: diagnostics.choose_n_components(rows, method="mle").n_components,
    ):
        assert_array_equal(fit(da.from_array(X, chunks=(25, 2))), fit(X))


def test_slips_with_windows_name_their_remedy():
    X = table(60, 3)
    batch = fit_rolling(X, 10)
    assert_array_equal(batch.align(batch.align()).components_, batch.align().components_)
    with pytest.raises(IndexError, match="has 51 members"):
        batch[51]
    with pytest.raises(ValueError, match=r"0\.5 \*\* \(age / halflife\)"):
        diagnostics.control_limits(IncrementalPCA(2, halflife=9).fit(X), X)
    X[20, 1] = np.nan
    with pytest.raises(ValueError, match=r"row 20, column 1.*on_error='nan'"):
        fit_rolling(X, 10)

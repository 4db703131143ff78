"""Sliding windows and fading streams keep the accuracy promise."""

import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from real_data import counts, patches
from reference import DTYPES, assert_exact, table
from scipy import sparse

import pcakit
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
        case "large units":
            X[:, 0] *= 1e7
        case "duplicates":
            X[:, 1:] = X[:, :1] * np.arange(2, d + 1)
        case "steep":
            X *= np.logspace(0, -7, d)
    return X


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "kind",
    ["spike", "drift", "photo", "counts", "idle column", "large units", "duplicates", "steep"],
)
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


@pytest.mark.filterwarnings("ignore:A variance of", "ignore:In .* all rows are equal")
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("kind", ["missing", "constant", "units", "tiny", "huge", "stuck"])
def test_long_windows_of_awkward_rows_are_exact(kind, scale):
    X, window = table(220_000, 5), 200_000
    match kind:
        case "missing":
            X[10_000, 2] = np.nan
        case "constant":
            X[:, 1] = 0.1
        case "units":
            X[:, 3] = 1e9 * X[:, 3] + 1e12
        case "tiny":
            X *= 1e-170
        case "huge":
            X[50_000, 0] = 1e200
        case "stuck":
            X[8_000:] = X[8_000]
    batch = fit_rolling(X, window, step=5, scale=scale, on_error="nan")
    assert_array_equal(batch.ok_, np.arange(4001) > (2000 if kind == "missing" else -1))
    b = 1000 if kind == "stuck" else 3333
    assert_exact(batch[b], X[5 * b : 5 * b + window])
    assert batch.rank_[-1] == {"constant": 4, "stuck": 0, "huge": 5 if scale else 1}.get(kind, 5)


def test_the_end_of_a_long_series_and_a_long_window():
    X = table(300_000, 2) + np.linspace(0, 1e4, 300_000)[:, None] * [1e-3, 0] + 1e7
    X[5] = 1e30
    for window in (100, 250_000):
        assert_exact(fit_rolling(X, window)[-1], X[-window:])


@pytest.mark.parametrize("d", [3, 50])
def test_a_missing_value_spoils_only_its_own_windows(d):
    X = table(400, d)
    X[150, 1] = np.nan
    with pytest.raises(ValueError, match="data set 51: input contains NaN at row 150, column 1"):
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
    with pytest.raises(ValueError, match="several data sets share"):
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
    covariance = np.cov(X.T, aweights=weights)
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


@pytest.mark.parametrize("halflife", [0.2, 1, 30])
def test_a_half_life_gives_the_covariance_of_pandas(halflife):
    X = table(300, 3)
    expected = pd.DataFrame(X).ewm(halflife=halflife).cov().iloc[-3:]
    stream = IncrementalPCA(halflife=halflife).fit(np.array_split(X, 7))
    assert_allclose(stream.get_covariance(), expected, rtol=1e-8)


@pytest.mark.parametrize("size", [1e200, 1e-200])
@pytest.mark.parametrize("parts", [1, 9, 400])
@pytest.mark.parametrize("merged", [False, True])
def test_a_stream_forgets_values_of_any_size(size, parts, merged):
    X, stream = table(4000, 4), IncrementalPCA(3, halflife=2)
    X[:12, :2] *= size
    for part in np.array_split(X, parts):
        if merged:
            stream.merge(IncrementalPCA(halflife=2).partial_fit(part))
        else:
            stream.partial_fit(part)
    assert_weighted(stream, X, 2)


@pytest.mark.filterwarnings("ignore:A variance is outside", "ignore:All rows are equal")
@pytest.mark.parametrize("level", [0.0, 7.3])
@pytest.mark.parametrize(("d", "scale"), [(4, False), (4, True), (150, False)])
def test_a_stream_can_be_read_all_through_an_idle_spell(level, d, scale):
    X, stream = table(200, d), IncrementalPCA(3, halflife=1, scale=scale)
    stream.partial_fit(X)
    for _ in range(25):
        stream.partial_fit(np.full((97, d), level))
        assert_allclose(stream.mean_, level, atol=1e-25)
        assert (stream.var_ < 1e-25).all()
        assert np.isfinite(stream.transform(np.full((1, d), level))).all()
    assert stream.rank_ == 0
    stream.set_params(scale=False).partial_fit(X)
    assert_weighted(stream, np.r_[X, np.full((25 * 97, d), level), X], 1)


@pytest.mark.parametrize("d", [4, 90])
def test_rows_of_no_weight_make_the_others_older(d):
    X, given = table(80, d), np.random.default_rng(0).integers(3, size=80)
    given[20:45] = given[70:] = 0
    whole = PCA(3).fit(X, sample_weight=given * 0.5 ** (np.arange(80)[::-1] / 9))
    first, second = (IncrementalPCA(3, halflife=9) for _ in range(2))
    for at in range(0, 80, 10):
        stream = first if at < 30 else second
        stream.partial_fit(X[at : at + 10], sample_weight=given[at : at + 10])
    assert_allclose(first.merge(second).explained_variance_, whole.explained_variance_)
    first.partial_fit(np.zeros((20_000, d)), sample_weight=0)
    assert_allclose(first.components_, whole.components_, atol=1e-9)


def test_methods_that_need_all_rows_load_a_dask_array():
    X = table(60, 3)
    for fit in (
        lambda rows: fit_rolling(rows, 10).components_,
        lambda rows: fit_batch(rows, indices=[range(9), range(5, 30)]).components_,
        lambda rows: fit_batch(rows, groups=np.arange(60) % 2).components_,
        lambda rows: diagnostics.choose_n_components(rows, method="mle").n_components,
    ):
        assert_array_equal(fit(da.from_array(X, chunks=(25, 2))), fit(X))


def test_mistakes_with_windows_name_their_remedy():
    X = table(60, 3)
    batch = fit_rolling(X, 10)
    assert_array_equal(batch.align(batch.align()).components_, batch.align().components_)
    with pytest.raises(IndexError, match="has 51 data sets"):
        batch[51]
    X[20, 1] = np.nan
    with pytest.raises(ValueError, match=r"row 20, column 1.*on_error='nan'"):
        fit_rolling(X, 10)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("suffix", ["npz", "pkl"])
def test_a_stored_fading_stream_and_a_stored_wide_batch_are_corrected(suffix):
    folder = Path(__file__).parent / "model_files"
    X = np.load(folder / "1" / "streams" / "rows.npy")[:, :12]
    stream, batch = (
        pcakit.load(path) if suffix == "npz" else pickle.loads(path.read_bytes())
        for path in (folder / "4" / f"{name}.{suffix}" for name in ("fading", "wide_batch"))
    )
    for end in (8, 30):
        weights = 0.5 ** (np.arange(end)[::-1] / 2)
        values = np.linalg.eigvalsh(np.cov(X[:end].T, aweights=weights))[::-1]
        assert_allclose(stream.explained_variance_, values[:2])
        assert_allclose(stream.noise_variance_, values[2:].mean())
        stream.partial_fit(X[8:30])
    for model, rows in zip(batch, (X[:5], X[:20]), strict=True):
        assert_allclose(model.noise_variance_, np.linalg.eigvalsh(np.cov(rows.T))[:-2].mean())

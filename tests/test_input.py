"""Promises 4 and 5: any layout gives the result of a clean array, and bad input a clear error."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catalogue import ANY_FACTORS, CALLS, ESTIMATORS, sources, use
from numpy.testing import assert_allclose, assert_array_equal
from reference import DTYPES, layouts
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from pcakit import PCA, PPCA, correlation, covariance, fit_batch, mahalanobis, total_least_squares
from pcakit.linalg import svd

pytestmark = ANY_FACTORS
TAKES_GAPS = ("PPCA", "PPCA em", "MixturePPCA", "FactorAnalysis")


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("d", [5, 61])
@pytest.mark.filterwarnings("ignore:211 rows are few")
def test_every_layout_gives_the_same_bits(name, dtype, d):
    X = sources(211, d).astype(dtype)
    expected = CALLS[name](X)
    assert expected.dtype == dtype
    for layout, held in layouts(X).items():
        assert_array_equal(CALLS[name](held), expected, layout)
        assert_array_equal(held, X)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.filterwarnings("ignore:FastICA did not converge", "ignore:.*have collapsed")
def test_every_dtype_and_frame_gives_the_float64_result(name):
    X = np.round(np.clip(sources(150, 4) * 10 + 50, 0, 100))
    frame = pd.DataFrame(X, columns=list("abcd"))
    held = [X.astype(code) for code in ("u1", "i1", "u2", ">i2", "u4", "i4", "u8", "i8", "g", "O")]
    mixed = frame.astype({"a": "Int64", "b": "double[pyarrow]", "c": "u1"}).assign(
        d=frame.d.map(Decimal)
    )
    expected = CALLS[name](X)
    for data in [
        *held,
        X.tolist(),
        frame,
        mixed,
        pl.from_pandas(frame).cast({"a": pl.Int16}),
        pa.table(frame),
    ]:
        found = CALLS[name](data)
        assert found.dtype == np.float64
        assert_array_equal(found, expected)
    if name != "Gaussian robust":
        assert_array_equal(CALLS[name](X > 50), CALLS[name]((X > 50) * 1.0))


def test_broadcast_arrays():
    X = np.broadcast_to(np.arange(300.0)[:, None], (300, 20))
    for held in (X, X.T):
        assert_array_equal(covariance(held), covariance(held.copy()))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones((9, 3), complex), "Complex"),
        (np.full((9, 3), "1.5"), "text"),
        (np.array([[1, "2"], [3, 4]], object), r"'2' at \[0, 1\]"),
        (np.ones((9, 3), "M8[D]"), "dates"),
        (np.ones((9, 3, 2)), "2D array"),
        (np.ones((9, 0)), "0 feature"),
        (np.ones((0, 3)), r"\b0 (rows|sample)|=0\b"),
        (pd.DataFrame({"a": [1, 2, 4], "town": list("xyz")}), "'town'"),
        (pd.DataFrame({"a": [1, 2, 4], "day": pd.date_range("2020", periods=3)}), "'day'"),
        (pd.DataFrame({"a": [1, 2, 4], "kind": pd.Categorical([1, 2, 1])}), "'kind'"),
        (pl.DataFrame({"a": [1, 2, 4], "town": list("xyz")}), "'town'"),
        (pl.DataFrame({"a": [1, 2, 4], "list": [[1], [2, 3], []]}), "'list'"),
    ],
)
def test_what_is_not_a_table_of_numbers(name, X, message):
    with pytest.raises(ValueError, match=message):
        CALLS[name](X)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("kind", ["NaN", "infinity", "masked"])
def test_a_bad_cell_is_located(name, kind):
    X = sources(900, 4)
    X[777, 2] = np.nan if kind == "NaN" else -np.inf
    X = np.ma.masked_invalid(X) if kind == "masked" else X
    if name in TAKES_GAPS and kind != "infinity":
        assert np.isfinite(CALLS[name](X)).all()
        return
    message = "infinity at row 777, column 2" if kind == "infinity" else "NaN at row 777, column 2"
    with pytest.raises(ValueError, match=message):
        CALLS[name](X)


def test_a_gap_names_its_column_and_ppca():
    frame = pd.DataFrame({"a": [1, 2, 4], "b": pd.array([1, None, 2])})
    with pytest.raises(ValueError, match=r"row 1, column 1 \('b'\).*PPCA"):
        PCA().fit(frame)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_failed_fit_leaves_the_estimator_as_it_was(name):
    X, model = pd.DataFrame(sources(100, 4), columns=list("abcd")), ESTIMATORS[name]()
    with pytest.raises(NotFittedError):
        use(model, X)
    for _ in range(2):
        before = pickle.dumps(model)
        for bad in (X.assign(e=np.inf), X[: int(name != "TruncatedSVD")]):
            with pytest.raises(ValueError, match=r"infinity|1 sample|0 rows"):
                model.fit(bad)
            assert pickle.dumps(model) == before
        model.fit(X)
    assert not hasattr(model.fit(X.to_numpy()), "feature_names_in_")


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("labels", ["abcd", [10, 20, 30, 40]])
def test_changed_columns_and_bad_cells_after_the_fit(name, labels):
    X = pd.DataFrame(sources(100, 4), columns=list(labels))
    model = ESTIMATORS[name]().fit(X)
    for changed in (X.iloc[:, ::-1], X.iloc[:, :3]):
        with pytest.raises(ValueError, match="feature names should match"):
            use(model, changed)
    assert len(use(model, X[:0])) == 0
    X.iloc[50, 1] = np.inf
    with pytest.raises(ValueError, match="infinity at row 50, column 1"):
        use(model, X)


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_set_output(output):
    X = pd.DataFrame(sources(30, 3), columns=list("abc"))
    scores = PCA(2).set_output(transform=output).fit_transform(X)
    assert list(scores.columns) == ["pca0", "pca1"]
    assert_allclose(scores.to_numpy(), PCA(2).fit_transform(X.to_numpy()))


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(name):
    model = ESTIMATORS[name]()
    # By default these keep a component per row, so repeated rows give more than weighted ones.
    model = model if name in ("PCA", "IncrementalPCA") else type(model)()
    results = check_estimator(model, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_a_list_of_masked_rows_keeps_its_masks():
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        covariance(list(np.ma.masked_equal([[1, 2], [99, 3], [4, 5]], 99)))


def test_small_polars_integers_with_nulls_give_float64():
    X = pl.DataFrame({"a": [1, None, 3, 5], "b": [2, 1, 0, 4]}).cast(pl.Int16)
    assert PPCA(0).fit(X).mean_.dtype == np.float64


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_large_integers_that_lie_far_apart_are_read_by_any_method(form):
    steps = np.random.default_rng(0).integers(1000, size=(50, 2))
    X = steps * 10**12 + 1_700_000_000_000_000_001
    assert_allclose(covariance(form(X)), np.cov(steps, rowvar=False) * 1e24, rtol=1e-9)
    assert_allclose(svd(form(X))[1], np.linalg.svd(X.astype(float))[1], rtol=1e-9)


@pytest.mark.parametrize("name", ["PCA", "IncrementalPCA", "Whitener", "PPCA", "FastICA"])
def test_reordered_scores_are_refused(name):
    X = pd.DataFrame(sources(200, 4), columns=list("abcd"))
    model = ESTIMATORS[name]().set_output(transform="pandas").fit(X)
    scores = model.transform(X)
    assert model.inverse_transform(scores).shape == X.shape
    with pytest.raises(ValueError, match="same order"):
        model.inverse_transform(scores.iloc[:, ::-1])


def test_errors_name_the_table_and_column():
    X = pd.DataFrame(sources(20, 2), columns=["a", "b"])
    with pytest.raises(ValueError, match=r"In reference.*'b'"):
        mahalanobis(X, X.assign(b=np.nan))
    with pytest.raises(ValueError, match=r"constant \('b'\)"):
        correlation(X.assign(b=1))
    with pytest.raises(ValueError, match=r"data set 1.*'b'"):
        fit_batch([X.to_numpy(), X.assign(b=np.inf)])


@pytest.mark.parametrize(
    "call",
    [
        lambda X, values: fit_batch(X, groups=values).mean_,
        lambda X, values: PCA().fit(X, sample_weight=values).mean_,
        lambda X, values: covariance(X, sample_weight=values),
        lambda X, values: total_least_squares(X, values)[0],
    ],
)
def test_a_series_in_another_row_order_is_ambiguous(call):
    X = pd.DataFrame(np.random.default_rng(0).random((30, 3)))
    values = pd.Series(1 + np.arange(30) // 10)
    shuffled = X.sort_values(0)
    with pytest.raises(ValueError, match="another order"):
        call(shuffled, values)
    assert_allclose(call(shuffled, values.loc[shuffled.index]), call(X, values))
    assert_array_equal(call(X, values.set_axis(range(50, 80))), call(X, values))

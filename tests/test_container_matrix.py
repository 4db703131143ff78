"""Every function reads every kind of container."""

from functools import cache

import containers
import numpy as np
import pytest
from catalogue import ESTIMATORS, sources, use
from containers import CONTAINERS, DENSE, MASKED, files  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import PCA, PPCA, diagnostics

pytestmark = pytest.mark.filterwarnings(
    "ignore:A Heywood case",
    "ignore:X has feature names",
    # netCDF4's wheels are built against an older NumPy.
    "ignore:numpy.ndarray size changed",
)
COMPLETE = sources(80, 4, seed=1)
INCOMPLETE = np.where(np.arange(320).reshape(80, 4) == 4 * 57 + 2, np.nan, COMPLETE)
GROUPS = np.arange(80) % 2
fitted = cache(lambda cls: cls(2).fit(COMPLETE))

FUNCTIONS = {
    name: lambda X, make=make: use(make().fit(X), X) for name, make in ESTIMATORS.items()
} | {
    "PCA with missing values": lambda X: PCA(2, missing="mean").fit_transform(X),
    "inverse_transform": lambda X: PCA().fit(COMPLETE).inverse_transform(X),
    "impute": lambda X: fitted(PPCA).impute(X),
    "covariance": pcakit.covariance,
    "mahalanobis": pcakit.mahalanobis,
    "svd": lambda X: pcakit.linalg.svd(X, 2)[0],
    "total_least_squares": lambda X: pcakit.total_least_squares(X, GROUPS)[0],
    "fit_batch groups": lambda X: pcakit.fit_batch(X, 1, groups=GROUPS, on_error="nan").mean_,
    "fit_batch list": lambda X: pcakit.fit_batch([X], 1).components_,
    "fit_rolling": lambda X: pcakit.fit_rolling(X, 20, 1, on_error="nan").explained_variance_,
    "choose_n_components": lambda X: diagnostics.choose_n_components(X, "mle").curve,
    "spe": lambda X: diagnostics.spe(fitted(PPCA), X),
    "describe_rows": lambda X: diagnostics.describe_rows(fitted(PCA), X).cos2,
    "rotate": lambda X: diagnostics.rotate(X)[1],
}


def outcome(name, X):
    """The result, or else the place of the missing value that the function refuses."""
    try:
        found = FUNCTIONS[name](X)
        return np.asarray(found.to_pandas() if hasattr(found, "to_pandas") else found, float)
    except ValueError as error:
        if "NaN at row 57, column 2" not in str(error):
            raise
        return np.array([57.0, 2.0])


expected = cache(lambda name, complete: outcome(name, COMPLETE if complete else INCOMPLETE))


@pytest.mark.parametrize(
    ("kind", "complete"),
    [(kind, True) for kind in CONTAINERS]
    + [(kind, False) for kind in [*MASKED, "polars", "nullable pandas", "backed CSC"]],
)
def test_every_function_gives_the_result_of_an_array(kind, complete, files):  # noqa: F811
    X = CONTAINERS[kind](COMPLETE if complete else INCOMPLETE, files)
    for name in FUNCTIONS.keys() - ({"MixturePPCA"} if kind == "CSR" else set()):
        assert_allclose(outcome(name, X), expected(name, complete), 1e-5, 1e-7, err_msg=name)


@pytest.mark.parametrize("kind", MASKED)
def test_masks_of_stacks_weights_groups_and_matrices(kind, files):  # noqa: F811
    def hold(values):
        return MASKED[kind](values, files)

    stack, column = hold(INCOMPLETE.reshape(4, 20, 4)), hold(np.abs(INCOMPLETE[:, 2]))
    assert_array_equal(pcakit.fit_batch(stack, 1, on_error="nan").ok_, [True, True, False, True])
    square = hold(np.where(np.eye(3), np.nan, 1))
    for call, message in [
        (lambda: PCA().fit(COMPLETE, sample_weight=column), "sample_weight contains NaN at row 57"),
        (lambda: pcakit.total_least_squares(COMPLETE, column), "y contains NaN at row 57"),
        (lambda: pcakit.total_least_squares(column, GROUPS), "NaN at row 57"),
        (lambda: pcakit.fit_batch(COMPLETE, groups=column), "none missing"),
        (lambda: pcakit.linalg.eigh(square), "NaN at row 0"),
        (lambda: PCA.from_covariance(square), "NaN at row 0"),
        (lambda: fitted(PCA).inverse_transform(hold(np.array([1, np.nan]))), "NaN at row 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


STEPS = (sources(80, 4, seed=1) * 300).astype(int)
LARGE = STEPS + np.array([1_700_000_000_000_000_001, 0, -(2**62), 5])
EXACT = {
    "covariance": pcakit.covariance,
    "mahalanobis": lambda X: pcakit.mahalanobis(X, X),
    "one row": lambda X: PCA(2).fit(X).transform((STEPS if X is STEPS else LARGE)[:1]),
    **{name: FUNCTIONS[name] for name in ("PCA", "Whitener", "FastICA")},
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("kind", [kind for kind in DENSE if kind != "xarray of masked Dask"])
def test_large_integers_are_exact_or_refused(kind, files):  # noqa: F811
    X = DENSE[kind](LARGE, files)
    for name, call in EXACT.items():
        assert_allclose(np.asarray(call(X)), call(STEPS), 1e-6, 1e-7, err_msg=name)
    for name in ("TruncatedSVD", "KernelPCA", "fit_rolling", "fit_batch groups", "fit_batch list"):
        with pytest.raises(ValueError, match=r"past 2\*\*53"):
            FUNCTIONS[name](X)


@pytest.mark.parametrize("kind", ["masked array", "nullable pandas", "polars", "Arrow", "objects"])
def test_large_integers_beside_missing_values(kind):
    import polars as pl
    import pyarrow as pa

    absent = np.isnan(INCOMPLETE)
    objects = np.where(absent, None, LARGE.astype(object))
    columns = {f"c{j}": column.tolist() for j, column in enumerate(objects.T)}
    X = {
        "masked array": lambda: np.ma.masked_array(np.where(absent, 0, LARGE), absent),
        "nullable pandas": lambda: containers.frame(objects).astype("Int64"),
        "polars": lambda: pl.DataFrame(columns),
        "Arrow": lambda: pa.table(columns),
        "objects": lambda: np.where(absent, np.nan, objects).tolist(),
    }[kind]()
    model = PCA(2, missing="mean")
    assert_allclose(model.fit_transform(X), model.fit_transform(np.where(absent, np.nan, STEPS)))


def test_a_marker_or_a_stream_cannot_hide_close_integers():
    marked = np.where(np.isnan(INCOMPLETE), np.iinfo(np.int64).min, LARGE)
    for call in (
        lambda: PCA(missing="mean", missing_values=np.iinfo(np.int64).min).fit(marked[:, 2:]),
        lambda: pcakit.IncrementalPCA().partial_fit(LARGE[:1]),
        lambda: pcakit.fit_batch(np.r_[STEPS, LARGE], groups=np.arange(160) // 80),
    ):
        with pytest.raises(ValueError, match=r"past 2\*\*53"):
            call()

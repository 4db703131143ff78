"""Columns that carry nothing (rounding, fill values, copies) leave the others' results alone."""

import dask.array as da
import numpy as np
import pytest
from catalogue import ANY_FACTORS, CALLS, sources
from numpy.testing import assert_allclose, assert_array_equal
from real_data import counts, patches
from reference import DTYPES, assert_exact, factors
from scipy import sparse

from pcakit import (
    PCA,
    PPCA,
    Gaussian,
    IncrementalPCA,
    Whitener,
    correlation,
    diagnostics,
    fit_batch,
    mahalanobis,
    total_least_squares,
)

pytestmark = ANY_FACTORS
pytestmark = pytest.mark.filterwarnings("ignore:.*null", "ignore:The data has rank")
HOLDERS = {
    "dense": np.asarray,
    "fortran": np.asfortranarray,
    "sparse": sparse.csr_array,
    "dask": lambda X: da.from_array(X, chunks=(len(X) // 3 + 1, X.shape[1] // 2 + 1)),
}
SOLVERS = ["auto", "covariance_eigh", "gram", "full", "krylov"]


def with_rounding(shape, dtype, level=0.3):
    """A table whose third column wobbles in its last bit, and the same with a constant."""
    constant = sources(max(shape), shape[1])[: shape[0]].astype(dtype)
    constant[:, 2] = level
    rounded = constant.copy()
    rounded[::3, 2] = np.nextafter(dtype(level), dtype(0))
    return rounded, constant


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(200, 6), (12, 50)])
@pytest.mark.parametrize("level", [0.3, -7e-20, 1e18])
def test_a_scaled_fit_takes_rounding_for_a_constant(dtype, shape, level):
    rounded, constant = with_rounding(shape, dtype, level)
    fits = [lambda X: fit_batch([X, X[::-1]], 3, scale=True)[0]]
    fits += [lambda X, s=s: PCA(3, scale=True, svd_solver=s).fit(X) for s in SOLVERS]
    fits += [lambda X, hold=hold: PCA(3, scale=True).fit(hold(X)) for hold in HOLDERS.values()]
    expected = PCA(3, scale=True).fit(constant)
    for fit in fits:
        found = fit(rounded)
        assert found.scale_[2] == 1
        assert_allclose(found.explained_variance_, expected.explained_variance_, rtol=2e-4)
        assert_allclose(found.explained_variance_ratio_, expected.explained_variance_ratio_, 2e-4)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "call",
    [
        lambda X: Whitener("zca_cor").fit_transform(X),
        lambda X: Whitener("pca_cor").fit_transform(sparse.csr_array(X)),
        lambda X: PPCA(2, scale=True).fit(X).noise_variance_,
        lambda X: PPCA(2, scale=True, solver="em").fit(X).noise_variance_,
        lambda X: PPCA(2, scale=True).fit(np.where(np.eye(*X.shape), np.nan, X)).noise_variance_,
        lambda X: Gaussian(shrinkage=0.1).fit(X).score_samples(X),
        lambda X: Gaussian(shrinkage="ledoit_wolf").fit(X).mahalanobis(X),
        lambda X: diagnostics.choose_n_components(X, scale=True).curve,
        CALLS["FastICA"],
    ],
)
def test_whatever_standardises_takes_rounding_for_a_constant(call, dtype):
    rounded, constant = with_rounding((300, 6), dtype)
    assert_allclose(call(rounded), call(constant), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("dtype", DTYPES)
def test_what_needs_every_column_refuses_rounding(dtype):
    rounded = with_rounding((300, 6), dtype)[0]
    for hold in HOLDERS.values():
        with pytest.raises(ValueError, match="column 2"):
            correlation(hold(rounded))
    with pytest.raises(ValueError, match=r"columns \[2\]"):
        mahalanobis(rounded)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_column_just_above_rounding_is_scaled(dtype):
    X = sources(300, 4).astype(dtype)
    X[:, 2] = 1 + 40 * np.finfo(dtype).eps * (X[:, 2] > 0)
    assert_exact(PCA(scale=True).fit(X), X)


@pytest.mark.parametrize("size", [0, 1e-17])
def test_a_null_row_of_loadings_does_not_steer_varimax(size):
    loadings = PCA(3).fit(sources(200, 8)).loadings_
    padded = np.r_[loadings, size * np.array([[1, -2, 0.5]])]
    assert_allclose(diagnostics.varimax(padded)[1], diagnostics.varimax(loadings)[1], atol=1e-6)


FILLS = [(np.float64, 9.96921e36), (np.float64, 1.7e18), (np.float64, -1e300), (np.float32, 1e20)]


@pytest.mark.parametrize(("dtype", "fill"), FILLS)
@pytest.mark.parametrize("shape", [(3000, 12), (30, 400)])
@pytest.mark.parametrize("holder", HOLDERS)
def test_a_column_of_fill_values_changes_no_component(dtype, fill, shape, holder):
    X = (counts(*shape) * 1e-3).astype(dtype)
    X[:, 1] = fill
    for solver in SOLVERS if holder != "dask" else ["auto"]:
        if solver != "gram" or shape[0] < shape[1]:
            model = PCA(5, svd_solver=solver).fit(HOLDERS[holder](X))
            assert_exact(model, X)
            assert model.rank_ == 5


@pytest.mark.parametrize(("dtype", "fill"), FILLS)
@pytest.mark.parametrize("shape", [(600, 5), (600, 12), (30, 400)])
def test_fill_values_in_batches_and_streams(dtype, fill, shape):
    X, stream = (counts(*shape) * 1e-3).astype(dtype), IncrementalPCA(2)
    X[:, 1] = fill
    for part in np.array_split(X, 7):
        stream.partial_fit(part)
    for model in (stream, fit_batch([X], 2)[0]):
        assert_exact(model, X, slack=1e-14)
        assert model.rank_ == 2


#: Those that treat all columns alike, and take a constant one.
TOLERANT = [
    name
    for name in CALLS
    if name not in ("Gaussian", "correlation", "mahalanobis", "total_least_squares", "svd")
    and not name.startswith(("TruncatedSVD", "FactorAnalysis", "Gaussian robust"))
]


@pytest.mark.parametrize(("dtype", "fill"), FILLS)
@pytest.mark.parametrize("name", TOLERANT)
def test_the_value_of_a_constant_column_does_not_matter(name, dtype, fill):
    X, filled = (np.c_[sources(300, 5), np.full(300, value)].astype(dtype) for value in (0, fill))
    assert_allclose(CALLS[name](filled), CALLS[name](X), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("dtype", "fill"), FILLS)
@pytest.mark.parametrize("make", [PCA, IncrementalPCA, PPCA])
def test_nor_does_it_matter_to_a_score(make, dtype, fill):
    X, filled = (np.c_[sources(300, 5), np.full(300, value)].astype(dtype) for value in (0, fill))
    assert_allclose(make(2).fit(filled).score(filled), make(2).fit(X).score(X), rtol=1e-5)


NULL_DIRECTIONS = {
    "constant column": lambda X: np.c_[X, np.full(len(X), 2020.0)],
    "duplicate column": lambda X: np.c_[X, X[:, 3]],
    "centred rows": lambda X: X - X.mean(axis=1, keepdims=True),
    "duplicate row": lambda X: np.r_[X, X[:1]],
    "one far column": lambda X: X + 1e5 * np.eye(X.shape[1])[0],
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(400, 20), (40, 300)])
@pytest.mark.parametrize("kind", NULL_DIRECTIONS)
def test_the_evidence_is_judged_within_the_span(kind, shape, dtype):
    X = NULL_DIRECTIONS[kind](factors(*shape, 4)[0]).astype(dtype)
    found = [PCA("mle").fit(hold(X)).n_components_ for hold in HOLDERS.values()]
    found += [PPCA("auto").fit(X).n_components_]
    found += [diagnostics.choose_n_components(X, method="mle").n_components]
    # A copy shares its noise with the original, which can pass for one more component.
    assert set(found) <= {4, 4 + ("duplicate" in kind)}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("solver", ["auto", "full", "krylov"])
def test_a_share_just_under_one_keeps_no_null_component(dtype, solver):
    X = np.tile(patches(500, 2), 3).astype(dtype)
    assert PCA(np.nextafter(1, 0), svd_solver=solver).fit(X).n_components_ == 12


@pytest.mark.parametrize(("of_x", "of_y"), ["fd", "df", "ff", "dd"])
@pytest.mark.parametrize("offset", [0, 1e3])
def test_total_least_squares_sees_dependent_columns(of_x, of_y, offset):
    X = sources(300, 4) + offset
    y = (X[:, 0] + X[:, 3]).astype(of_y)
    coef, _ = total_least_squares(X.astype(of_x), y)
    assert_array_equal(coef.round(2), [1, 0, 0, 1])
    X[:, 3] = 0.3 * X[:, 0] - 0.7 * X[:, 1]
    with pytest.raises(ValueError, match=r"depend|vertical|unique"):
        total_least_squares(X.astype(of_x), y)

"""Ordinary input on which other tools are silently wrong."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import DTYPES, assert_exact, centred, factors, table, with_spectrum

from pcakit import PCA, PPCA, Gaussian

EXACT = ["auto", "covariance_eigh", "gram", "full", "krylov"]


@pytest.mark.parametrize("solver", ["auto", "full"])
@pytest.mark.parametrize(
    ("dtype", "mean"),
    [(np.float64, 1e8), (np.float64, 1e14), (np.float32, 1e3), (np.float32, np.eye(10)[3] * 2020)],
)
def test_a_large_mean(solver, dtype, mean):
    X = (table(20_000, 10) + mean).astype(dtype)
    model = PCA(svd_solver=solver).fit(X)
    assert_exact(model, X)
    scores = centred(X) @ model.components_.T
    assert_allclose(model.transform(X), scores, atol=3e-6 if dtype == np.float32 else 1e-13)


@pytest.mark.parametrize("solver", ["auto", "full"])
def test_a_million_float32_rows(solver):
    X = (table(1_000_000, 4) + 1e3).astype(np.float32)
    model = PCA(svd_solver=solver).fit(X)
    assert_array_equal(model.mean_, X.mean(axis=0, dtype=float).astype(np.float32))
    assert_exact(model, X)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "kind", ["first outlier", "unsampled outlier", "sorted", "drifting", "one spike"]
)
def test_row_order(dtype, kind):
    X = table(50_000, 6)
    if kind == "sorted":
        X = X[np.argsort(X[:, 0])]
    elif kind == "drifting":
        X += np.linspace(0, 1e4, len(X))[:, None]
    elif kind == "one spike":
        X = np.zeros_like(X)
        X[777], X[778] = 1e-15, np.arange(6) * 1e-16
    else:
        X[0 if kind == "first outlier" else 777] += 1e6
    assert_exact(PCA().fit(X.astype(dtype)), X.astype(dtype))


@pytest.mark.parametrize("solver", EXACT)
@pytest.mark.parametrize(
    ("dtype", "factor"),
    [
        (np.float64, 1e-170),
        (np.float64, 1e160),
        (np.float64, 1e305),
        (np.float32, 1e-24),
        (np.float32, 1e20),
    ],
)
def test_extreme_scales(solver, dtype, factor):
    plain = table(2100, 100, dtype)
    X = plain * dtype(factor)
    with pytest.warns(RuntimeWarning, match="outside the range"):
        model = PCA(3, whiten=True, svd_solver=solver).fit(X[:300] if solver == "gram" else X)
    if solver == "gram":
        plain, X = plain[:300], X[:300]
    expected, close = PCA(3, whiten=True).fit(plain), 2e-4 if dtype == np.float32 else 1e-7
    assert_allclose(model.singular_values_ / dtype(factor), expected.singular_values_, rtol=close)
    assert_allclose(model.explained_variance_ratio_, expected.explained_variance_ratio_, rtol=close)
    assert_allclose(model.transform(X), expected.transform(plain), atol=close)
    assert_allclose(model.score(X), expected.score(plain) - 100 * np.log(factor), rtol=1e-5)


@pytest.mark.parametrize("solver", EXACT)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(400, 40), (41, 400), (400, 300)])
def test_condition_number_1e10(solver, dtype, shape):
    X = with_spectrum(*shape, np.logspace(0, -10, 40)).astype(dtype)
    assert_exact(PCA(40, svd_solver=solver).fit(X), X)


def test_against_mpmath():
    X = with_spectrum(30, 6, np.logspace(0, -12, 6)) + 100
    with mpmath.workdps(60):
        M = mpmath.matrix(X.tolist())
        exact = np.array(
            mpmath.svd_r(M - mpmath.ones(30, 30) * M / 30, compute_uv=False).tolist(), float
        )
    assert_allclose(PCA().fit(X).singular_values_, exact.ravel(), rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("solver", ["auto", "krylov"])
def test_white_noise(solver):
    X = np.random.default_rng(0).standard_normal((1500, 600))
    model = PCA(10, svd_solver=solver)
    assert_array_equal(model.fit_transform(X), model.transform(X))
    assert_exact(model, X)


@pytest.mark.parametrize("seed", range(20))
def test_tied_entries_get_one_sign_from_every_solver(seed):
    rng = np.random.default_rng(seed)
    pair = rng.standard_normal((50, 2))
    for X in ((pair - pair.mean(axis=0)) / pair.std(axis=0), np.eye(2)[rng.integers(2, size=50)]):
        for solver in [*EXACT, "randomized"]:
            assert (PCA(2, svd_solver=solver).fit(X).components_[:, 0] > 0).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("copies", "k"), [(20, 25), (40, 30), (17, 19)])
@pytest.mark.parametrize("spread", [0, 1e-11, 1e-8, 1e-5])
def test_an_eigenvalue_repeated_more_often_than_the_block_is_wide(dtype, copies, k, spread):
    values = np.r_[3, 2 + spread * np.arange(copies), np.linspace(1, 0.1, 300)]
    X = with_spectrum(700, 400, values).astype(dtype)
    model = PCA(k, svd_solver="krylov").fit(X)
    assert model.solver_ == "krylov"
    assert_exact(model, X)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rank", [1, 5, 11])
def test_krylov_past_the_rank(dtype, rank):
    X = table(500, 300, dtype, np.ones(rank))
    model = PCA(14, svd_solver="krylov").fit(X)
    assert_exact(model, X)
    assert model.rank_ == rank


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["constant", "duplicate", "wide", "offset sum"])
def test_whitening_maps_null_components_to_zero(dtype, kind):
    X = table(6, 30, dtype) if kind == "wide" else table(200, 6, dtype)
    if kind == "offset sum":
        X += 1e4
    if kind != "wide":
        X[:, 5] = {"constant": 0.1, "duplicate": X[:, 0], "offset sum": X[:, 0] + X[:, 1]}[kind]
    with pytest.warns(UserWarning, match="rank 5"):
        model = PCA(whiten=True).fit(X)
    assert model.rank_ == 5
    assert_array_equal(model.transform(X + dtype(1e-3))[:, 5], 0)
    assert_allclose(model.transform(X)[:, :5].std(axis=0, ddof=1), 1, rtol=1e-4)


def test_whitening_tiny_float32():
    scores = PCA(whiten=True).fit_transform(table(500, 5, np.float32) * np.float32(1e-9))
    assert_allclose(scores.std(axis=0, ddof=1), 1, rtol=1e-5)


def test_score_ignores_whiten_and_refuses_a_singular_model():
    X = table(200, 6)
    assert PCA(3, whiten=True).fit(X).score(X) == PCA(3).fit(X).score(X)
    X[:, 5] = X[:, 0]
    for count in (5, 6):
        with pytest.raises(ValueError, match="singular"):
            PCA(count).fit(X).score(X)


@pytest.mark.parametrize(
    "X",
    [
        factors(60, 500, 4)[0],
        factors(500, 20, 4)[0] * 1e-9,
        factors(100, 100, 4)[0],
        with_spectrum(500, 40, np.r_[9, 9, 5, 5, np.ones(36)]),
        factors(200, 10, 4, noise=0)[0] + 1e6,
    ],
    ids=["wide", "tiny", "square", "tied", "noiseless"],
)
def test_mle_finds_the_planted_dimension(X):
    assert PCA("mle").fit(X).n_components_ == 4


@pytest.mark.parametrize("count", [None, 2, 0.5, "mle"])
@pytest.mark.parametrize("shape", [(10, 3), (3, 10)])
def test_one_row_and_equal_rows(count, shape):
    with pytest.raises(ValueError, match="1 sample"):
        PCA().fit([[1.0, 2.0]])
    X = np.full(shape, 0.1)
    with pytest.warns(UserWarning, match="rows are equal"):
        model = PCA(count).fit(X)
    assert model.rank_ == 0
    assert not model.explained_variance_.any()
    assert not model.explained_variance_ratio_.any()
    assert_exact(model, X)


def test_qr_keeps_small_columns():
    """faer's QR would drop them."""
    X = table(600_000, 3, np.float32)
    assert_exact(PCA(svd_solver="full").fit(X), X)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100_000, 1)) + 1e-10 * rng.standard_normal((100_000, 3))
    assert_exact(PCA(svd_solver="full").fit(X), X)


@pytest.mark.parametrize("factor", [1e-170, 1e160])
@pytest.mark.parametrize(
    ("model", "read", "power"),
    [
        (PCA(2), PCA.get_covariance, 2),
        (PCA(2, scale=True), PCA.get_precision, -2),
        (PCA(), PCA.get_precision, -2),
        (PPCA(2), PPCA.get_covariance, 2),
        (Gaussian(), Gaussian.covariance_.fget, 2),
        (Gaussian(), Gaussian.precision_.fget, -2),
    ],
)
@pytest.mark.filterwarnings("ignore:.*variance.* is outside the range")
def test_matrices_out_of_range_warn(model, read, power, factor):
    model.fit(table(40, 4) * factor)
    with pytest.warns(RuntimeWarning, match="outside the range"):
        diagonal = read(model).diagonal()
    assert_allclose(diagonal, np.inf if (factor > 1) == (power > 0) else 0, atol=1e-300)

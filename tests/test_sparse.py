import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from real_data import fit_and_passes
from reference import DTYPES, align, assert_exact, centred, table
from scipy import sparse

from pcakit import PCA, IncrementalPCA, KernelPCA, Whitener, covariance


def mostly_zero(n, d, dtype=np.float64):
    return (table(n, d) * (np.random.default_rng(1).random((n, d)) < 0.1)).astype(dtype)


@pytest.mark.parametrize(
    "kind",
    ["csr_matrix", "csr_array", "csc_matrix", "csc_array", "coo_array", "lil_matrix", "dok_array"],
)
@pytest.mark.parametrize("dtype", [*DTYPES, np.int32])
def test_every_format(kind, dtype):
    X = (10 * mostly_zero(80, 30)).astype(dtype)
    S = getattr(sparse, kind)(X)
    model = PCA(4).fit(S)
    assert_exact(model, X)
    assert_allclose(
        model.transform(S), model.transform(X), atol=1e-5 if dtype == np.float32 else 1e-12
    )
    assert_allclose(model.score_samples(S), model.score_samples(X))


@pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "gram", "full", "arpack"])
@pytest.mark.parametrize("shape", [(600, 200), (200, 600)])
@pytest.mark.parametrize("scale", [False, True])
def test_every_route_with_a_full_column_far_from_zero(solver, shape, scale):
    X, weights = mostly_zero(*shape), np.random.default_rng(0).integers(3, size=shape[0])
    X[:, 7], X[:, 8], X[:, 9] = X[:, 7] + 1e8, 0, 0.1
    S = sparse.csr_array(X)
    S.indices, S.indptr = S.indices.astype(np.int64), S.indptr.astype(np.int64)
    model = PCA(5, svd_solver=solver, scale=scale).fit(S, sample_weight=weights)
    assert_exact(model, np.repeat(X, weights, axis=0))
    assert_allclose(model.transform(S), model.transform(X), atol=1e-11)


def test_a_fraction():
    X = mostly_zero(500, 300)
    assert (
        PCA(0.4, svd_solver="krylov").fit(sparse.csr_array(X)).n_components_
        == PCA(0.4).fit(X).n_components_
    )


def test_a_matrix_that_could_never_be_dense():
    n = 200_000
    values = np.r_[300.0, 200, np.random.default_rng(0).random(n - 2)]
    model = PCA(2).fit(sparse.diags(values).tocsr())
    assert_allclose(model.singular_values_, [300, 200], rtol=1e-4)


def test_duplicates_are_summed_and_the_matrix_is_untouched():
    rng = np.random.default_rng(0)
    parts = (rng.random(400), rng.integers(6, size=400), np.arange(0, 401, 10))
    S = sparse.csr_matrix(tuple(part.copy() for part in parts), shape=(40, 6))
    X = S.copy().toarray()
    assert_allclose(
        PCA(3).fit(S).explained_variance_ratio_, PCA(3).fit(X).explained_variance_ratio_
    )
    for estimator in (Whitener(), IncrementalPCA(2), KernelPCA(2, kernel="rbf")):
        assert_allclose(estimator.fit(S).transform(S), estimator.fit(X).transform(X), atol=1e-10)
    for kept, part in zip((S.data, S.indices, S.indptr), parts, strict=True):
        assert_array_equal(kept, part)


@pytest.mark.parametrize(
    ("form", "field", "value"),
    [
        ("csr", "indices", 9),
        ("csr", "indices", -1),
        ("csc", "indices", 2**30),
        ("csr", "indptr", 99),
        ("csr", "indptr", -5),
        ("coo", "row", 9),
        ("coo", "col", 9),
    ],
)
def test_indices_out_of_range(form, field, value):
    S, model = sparse.csr_array(table(5, 3)).asformat(form), PCA(1).fit(table(5, 3))
    getattr(S, field)[2] = value
    for act in (
        covariance,
        PCA().fit,
        model.transform,
        model.score,
        IncrementalPCA().fit,
        KernelPCA().fit,
    ):
        with pytest.raises(ValueError, match="out of range"):
            act(S)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_nan_is_located(form):
    X = np.eye(4)
    X[1, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 1, column 3"):
        PCA().fit(form(X))


def test_no_rows():
    empty = sparse.csr_array((0, 4))
    for model in (PCA(2), IncrementalPCA(2), KernelPCA(2)):
        for data in (table(9, 4), sparse.csr_array(table(9, 4))):
            assert model.fit(data).transform(empty).shape == (0, 2)
        with pytest.raises(ValueError, match=r"0 (rows|sample)"):
            model.fit(empty)


@pytest.mark.filterwarnings("ignore:A variance is outside")
def test_scores_that_overflow_are_an_error():
    X = table(9, 4)
    with pytest.raises(ValueError, match="too large"):
        PCA(2, whiten=True).fit(X * 1e-300).transform(sparse.csr_array(X * 1e300))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_kernels_ignore_an_offset(kernel):
    X = table(50, 4) + 1e8
    dense = KernelPCA(2, kernel=kernel).fit(X)
    held = KernelPCA(2, kernel=kernel).fit(sparse.csr_array(X))
    assert_allclose(held.eigenvalues_, dense.eigenvalues_)
    for form in (np.asarray, sparse.csr_array):
        assert_allclose(held.transform(form(X[:5])), dense.transform(X[:5]), atol=1e-9)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("shape", [(1500, 400), (400, 1500)])
def test_the_noise_variance_beside_a_column_of_timestamps(form, shape):
    X = mostly_zero(*shape)
    X[:, 3] = 1.7e9 + np.random.default_rng(0).uniform(0, 3e7, len(X))
    model, passes = fit_and_passes(form(X), 5, svd_solver="krylov")
    assert passes[:2] == ["Krylov products", "remainder"]
    assert_exact(model, X)
    others = np.linalg.svd(centred(X), compute_uv=False)[5:] ** 2 / (len(X) - 1)
    assert_allclose(model.noise_variance_, others.sum() / (shape[1] - 5), rtol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("k", [1, 7, 50, 70])
def test_scores_of_any_width(dtype, k):
    X = mostly_zero(900, 300, dtype)
    X[:, 0] += 1e4
    model = PCA(k, scale=True).fit(X)
    exact = centred(X, scale=True) @ model.components_.T
    for form in (sparse.csr_array, sparse.csc_array):
        assert_allclose(
            model.transform(form(X)), exact, atol=2e-5 if dtype == np.float32 else 1e-11
        )


@pytest.mark.parametrize("density", [0.01, 0.3])
def test_arpack_with_no_tolerance_goes_on_to_rounding(density):
    S = sparse.random(700, 500, density, "csr", random_state=np.random.default_rng(0))
    expected = np.linalg.svd(centred(S.toarray()), full_matrices=False)[2][:10]
    found = PCA(10, svd_solver="arpack").fit(S).components_
    assert_allclose(align(found.T, expected.T), expected.T, rtol=0, atol=1e-12)

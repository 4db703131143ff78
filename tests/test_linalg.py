import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from reference import DTYPES, assert_signs, assert_spectrum, table, with_spectrum
from scipy import sparse

from pcakit.linalg import eigh, svd


def symmetric(kind, d):
    rng = np.random.default_rng(d)
    if kind == "wilkinson":
        return np.diag(np.abs(np.arange(d) - d // 2.0)) + np.eye(d, k=1) + np.eye(d, k=-1)
    if kind in ("identity", "zero", "ones"):
        return {"identity": np.eye(d), "zero": np.zeros((d, d)), "ones": np.ones((d, d))}[kind]
    values = {
        "indefinite": rng.standard_normal(d),
        "negative": -1 - np.arange(d),
        "graded": np.logspace(0, -20, d),
        "clustered": 1 + np.arange(d) // 20 + 1e-14 * rng.random(d),
    }[kind]
    Q = np.linalg.qr(rng.standard_normal((d, d)))[0]
    return (Q * values) @ Q.T


KINDS = ["indefinite", "negative", "graded", "clustered", "wilkinson", "identity", "zero", "ones"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 32, 33, 97, 450])
def test_eigh_is_as_accurate_as_lapack(kind, d):
    A = symmetric(kind, d)
    (w, V), exact = eigh(A), np.linalg.eigvalsh(A)
    error = 2e-14 * np.abs(exact).max()
    assert_allclose(w, exact, rtol=0, atol=error)
    assert_allclose(A @ V, V * w, rtol=0, atol=error)
    assert_allclose(V.T @ V, np.eye(d), atol=2e-14)
    assert_signs(V.T)


@pytest.mark.parametrize("kind", KINDS)
def test_float32_eigh_is_as_accurate_as_lapack(kind):
    A = symmetric(kind, 301).astype(np.float32)
    A = np.tril(A) + np.tril(A, -1).T
    exact, errors = np.linalg.eigvalsh(A.astype(float)), []
    for w, V in (eigh(A), scipy.linalg.eigh(A, driver="evd")):
        w, V, top = w.astype(float), V.astype(float), np.abs(exact).max() or 1
        misfits = ((w - exact) / top, (A @ V - V * w) / top, V.T @ V - np.eye(301))
        errors.append(np.array([np.abs(misfit).max() for misfit in misfits]))
    assert (errors[0] <= 3 * errors[1] + 1e-6).all(), errors


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "k"), [(6, 2), (13, 4), (97, 30), (200, 200), (900, 1), (900, 25)])
def test_eigh_top(kind, d, k):
    A = symmetric(kind, d)
    (w, V), exact = eigh(A, k), np.linalg.eigvalsh(A)
    assert_allclose(w, exact[-k:], rtol=0, atol=1e-9 * np.abs(exact).max())
    assert np.linalg.norm(A @ V - V * w, axis=0).max() <= 1e-8 * np.abs(exact).max()
    assert_allclose(V.T @ V, np.eye(k), atol=1e-10)


@pytest.mark.parametrize(
    ("dtype", "factor"), [("d", 1e-14), ("d", 1e-300), ("d", 1e300), ("f", 1e-6), ("f", 1e30)]
)
def test_eigh_ignores_scale(dtype, factor):
    """faer's eigensolver does not."""
    A = np.cov(table(500, 200), rowvar=False)
    w, V = eigh((A * factor).astype(dtype))
    assert w.dtype == V.dtype == dtype
    assert_allclose(w / factor, np.linalg.eigvalsh(A), atol=1e-6 if dtype == "f" else 1e-14)


@pytest.mark.parametrize("d", [2, 200])
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "NaN at row 0, column 1"), (np.inf, "infinity"), (0.5, "not symmetric")],
)
def test_eigh_refuses(d, value, message):
    A = np.eye(d)
    A[0, 1] = value
    with pytest.raises(ValueError, match=message):
        eigh(A)


@pytest.mark.parametrize("function", [eigh, svd])
@pytest.mark.parametrize("k", [0, 4, 1.5])
def test_bad_counts(function, k):
    with pytest.raises(ValueError, match=r"k=4|'k'"):
        function(np.eye(3), k)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("k", [None, 1])
@pytest.mark.parametrize(
    "X",
    [
        np.array([[-3.0]]),
        np.ones((1, 9)),
        np.zeros((7, 4)),
        table(5000, 60),
        table(70, 900) + 100,
        table(150, 150),
        with_spectrum(300, 40, np.logspace(0, -14, 40)),
        with_spectrum(50, 300, [1, 1, 1]),
    ],
    ids=lambda X: str(X.shape),
)
def test_svd(dtype, k, X):
    X = X.astype(dtype)
    U, s, Vt = svd(X, k)
    assert U.dtype == s.dtype == Vt.dtype == dtype
    assert_spectrum(X.astype(float), s, Vt)
    single = dtype == np.float32
    assert_allclose(U.T.astype(float) @ U, np.eye(len(s)), atol=1e-5 if single else 1e-10)
    assert_allclose(
        X.astype(float) @ Vt.T,
        U * s,
        rtol=0,
        atol=s[0] * (1e-5 if single else 1e-8 if k else 1e-12),
    )


@pytest.mark.parametrize("d", [3, 4, 9, 30, 33, 120, 300])
@pytest.mark.parametrize("decades", [40, 150, 300])
@pytest.mark.parametrize("kind", ["tridiagonal", "full", "shuffled"])
def test_eigh_of_steeply_graded_matrices(kind, decades, d):
    rng, sizes = np.random.default_rng(d), np.logspace(0, -decades / 2, d)
    A = rng.standard_normal((d, d))
    A = np.triu(np.tril(A, 1), -1) if kind == "tridiagonal" else A
    sizes = rng.permutation(sizes) if kind == "shuffled" else sizes
    A = (A + A.T) * np.outer(sizes, sizes)
    for matrix in (A, A[::-1, ::-1]):
        (values, vectors), top = eigh(matrix), np.abs(matrix).max()
        assert_allclose(values, np.linalg.eigvalsh(matrix), rtol=0, atol=1e-13 * top)
        assert_allclose(matrix @ vectors, vectors * values, rtol=0, atol=1e-13 * top)
        assert_allclose(vectors.T @ vectors, np.eye(d), rtol=0, atol=1e-13)


@pytest.mark.parametrize("shape", [(150, 70), (70, 150), (1, 5), (5, 1)])
@pytest.mark.parametrize("k", [None, 1])
@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csr_array, sparse.csc_matrix])
def test_svd_of_dense_and_sparse_input_with_and_without_vectors(shape, k, dtype, form):
    X = (np.random.default_rng(0).poisson(0.7, shape) + np.eye(*shape)).astype(dtype)
    expected, tolerance = np.linalg.svd(X.astype(float))[1][:k], 1e-4 if dtype == "f" else 1e-9
    U, s, Vt = found = svd(form(X), k)
    alone = svd(form(X), k, compute_uv=False)
    assert all(part.flags.c_contiguous and part.dtype == dtype for part in (*found, alone))
    assert_allclose([s, alone], [expected] * 2, rtol=tolerance)
    assert_allclose(X @ Vt.T, U * s, atol=tolerance * s[0])

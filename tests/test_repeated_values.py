"""A Krylov search finds every copy of a repeated eigenvalue, however far below the largest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from real_data import fit_and_passes
from reference import PROMISE, assert_exact, assert_spectrum, with_spectrum
from scipy import sparse

from pcakit import IncrementalPCA, KernelPCA
from pcakit.linalg import eigh, svd

ORDER = 700
#: The dtype, the value above the copies, their number, and how many values are wanted.
CASES = [("f", 1e3, 40, 20), ("d", 3e4, 40, 20), ("d", 1, 17, 19), ("f", 30, 9, 12)]


def values_with(top, copies):
    values = np.r_[top, np.ones(copies), np.linspace(0.98, 0.1, 44)]
    return np.r_[values, np.full(ORDER - 1 - len(values), 0.02)]


@pytest.mark.parametrize(("dtype", "top", "copies", "k"), CASES)
def test_dense_rows(dtype, top, copies, k):
    X = with_spectrum(ORDER + 50, ORDER, values_with(top, copies) ** 0.5).astype(dtype)
    model, passes = fit_and_passes(X, k, svd_solver="krylov")
    assert (model.solver_, passes[1]) == ("krylov", "Krylov products")
    assert_exact(model, X)
    model, passes = fit_and_passes(X, k, svd_solver="covariance_eigh")
    assert "Krylov products with the cross products" in passes
    assert_exact(model, X)
    assert_exact(IncrementalPCA(k).fit(X), X, slack=1e-14)
    assert_spectrum(X.astype(float), *svd(X, k)[1:])


@pytest.mark.parametrize(("dtype", "top", "copies", "k"), CASES)
def test_symmetric_matrices(dtype, top, copies, k):
    values = values_with(top, copies)
    X = with_spectrum(ORDER, ORDER, values**0.5)
    A, allowed = (X @ X.T).astype(dtype), 2 * PROMISE[dtype][0]
    assert_allclose(eigh(A, k)[0][::-1], values[:k], rtol=allowed)
    assert_allclose(KernelPCA(k, kernel="precomputed").fit(A).eigenvalues_, values[:k], allowed)
    assert_allclose(KernelPCA(k).fit(X.astype(dtype)).eigenvalues_, values[:k], allowed)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize(("copies", "k"), [(10, 12), (25, 16), (60, 45)])
def test_one_hot_columns_of_equal_counts(dtype, copies, k):
    labels = np.repeat(np.arange(copies + 440), [30] * copies + [*range(29, 9, -1)] + [2] * 420)
    amounts = np.resize([9.0, -9.0], (len(labels), 1))
    X = np.c_[np.eye(labels[-1] + 1)[labels], amounts].astype(dtype)
    model, _ = fit_and_passes(sparse.csr_array(X), k, svd_solver="arpack")
    assert model.solver_ == "krylov"
    assert_exact(model, X)

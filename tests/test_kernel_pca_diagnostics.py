"""Kernel PCA's statistics, against the kernel matrix itself."""

import numpy as np
import pytest
from catalogue import sources
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import pairwise_kernels

from pcakit import KernelPCA, diagnostics

X, NEW = np.split(sources(260, 5) + 1, [200])


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "cosine"])
@pytest.mark.parametrize("stored_mean", [True, False])
def test_statistics_are_those_of_the_feature_space(kernel, stored_mean):
    model = KernelPCA(3, kernel=kernel).fit(X)
    if not stored_mean:
        del model._kernel_mean
    among, cross, own = (
        pairwise_kernels(a, b, metric=kernel) for a, b in ((X, X), (NEW, X), (NEW, NEW))
    )
    scores = model.transform(NEW)
    lengths = own.diagonal() - 2 * cross.mean(axis=1) + among.mean()
    assert_allclose(diagnostics.spe(model, NEW), lengths - (scores**2).sum(axis=1), 1e-8)
    t2 = (scores**2 / model.transform(X).var(axis=0, ddof=1)).sum(axis=1)
    assert_allclose(diagnostics.hotelling_t2(model, NEW), t2)
    total = np.trace(among) - among.sum() / len(X)
    assert_allclose(model._spectrum()[1], model.eigenvalues_ / total)


def test_limits_hold_for_new_rows():
    rows = np.random.default_rng(0).standard_normal((4400, 4)) * [3, 2, 1, 0.5]
    model = KernelPCA(4, kernel="rbf", gamma=0.02).fit(rows[:400])
    limits = diagnostics.control_limits(model, rows[:400], alpha=0.05)
    assert 0.025 < (diagnostics.hotelling_t2(model, rows[400:]) > limits.t2).mean() < 0.08
    assert 0.025 < (diagnostics.spe(model, rows[400:]) > limits.spe).mean() < 0.08


def test_what_the_kernel_cannot_give_is_refused():
    model = KernelPCA(3, kernel="rbf").fit(sparse.csr_array(X))
    dense = KernelPCA(3, kernel="rbf").fit(X)
    found = diagnostics.hotelling_t2(model, sparse.csc_array(NEW))
    assert_allclose(found, diagnostics.hotelling_t2(dense, NEW))
    with pytest.raises(ValueError, match="exact fit of dense rows"):
        diagnostics.spe(KernelPCA(3, kernel="rbf", n_landmarks=30).fit(X), NEW)
    with pytest.raises(TypeError, match="no contributions"):
        diagnostics.spe_contributions(dense, NEW)

"""Limits from theory: their false alarm rates, and the rows that they accept."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from real_data import patches
from reference import DTYPES, table, with_spectrum
from scipy import integrate, stats

from pcakit import PCA, IncrementalPCA
from pcakit.diagnostics import control_limits, hotelling_t2


@pytest.mark.parametrize("center", [True, False])
def test_the_training_limit_flags_its_share_of_training_rows(center):
    tables = np.random.default_rng(0).standard_normal((600, 12, 4))
    limit = control_limits(PCA(center=center).fit(tables[0]), tables[0], alpha=0.1, rows="training")
    t2 = np.array([hotelling_t2(PCA(center=center).fit(X), X) for X in tables])
    assert_allclose((t2 > limit.t2).mean(), 0.1, atol=0.01)


@pytest.mark.parametrize("alpha", [0.999, 0.5, 0.01, 1e-6])
@pytest.mark.parametrize(("weak", "count"), [(0.01, 300), (0.05, 60), (0.005, 400)])
def test_the_spe_limit_is_exact_beside_one_strong_variance(weak, count, alpha):
    X = with_spectrum(501, count + 2, np.sqrt(500 * np.r_[9, 1, np.full(count, weak)]))
    limit = control_limits(PCA(1).fit(X), X, alpha=alpha).spe
    rest = stats.chi2(count, scale=weak)
    ends = rest.ppf(1e-14), min(limit, rest.isf(1e-14))
    tail = integrate.quad(lambda x: rest.pdf(x) * stats.chi2.sf(limit - x, 1), *ends, epsabs=0)[0]
    assert_allclose(tail + rest.sf(limit), alpha, rtol=1e-5)


OTHER_ROWS = {
    "mean": lambda X: X + 0.1,
    "variance|deviations": lambda X: (X - X.mean(axis=0)) * 1.1 + X.mean(axis=0),
    "other rows": lambda X: np.random.default_rng(0).permuted(X, axis=0),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "model",
    [
        PCA(5),
        PCA(5, scale=True),
        PCA(5, svd_solver="randomized", iterated_power=0),
        IncrementalPCA(5),
    ],
    ids=str,
)
def test_theory_takes_the_training_rows_and_no_others(model, dtype):
    for X in (patches(400, 5) / 255, table(400, 60, values=np.ones(60))):
        X = X.astype(dtype)
        limits = control_limits(model.fit(X), X)
        assert_allclose(control_limits(model, X[::-1].astype(float)), limits, rtol=1e-3)
    X = (patches(400, 5) / 255).astype(dtype)
    for cause, change in OTHER_ROWS.items():
        with pytest.raises(ValueError, match=cause):
            control_limits(model.fit(X), change(X))

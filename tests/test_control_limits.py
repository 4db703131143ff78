"""Control limits: the textbook formulas, refits on held-out rows, and the rows that they accept."""

from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from real_data import patches
from reference import DTYPES, csv, factors, table, with_spectrum
from scipy import integrate, sparse, stats

from pcakit import PCA, PPCA, IncrementalPCA, RobustPCA
from pcakit.diagnostics import control_limits, hotelling_t2, spe

theory = partial(control_limits, method="theory")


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
    limit = control_limits(PCA(1).fit(X), X, alpha=alpha, method="theory").spe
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
        limits = theory(model.fit(X), X)
        assert_allclose(theory(model, X[::-1].astype(float)), limits, rtol=1e-3)
    X = (patches(400, 5) / 255).astype(dtype)
    for cause, change in OTHER_ROWS.items():
        with pytest.raises(ValueError, match=cause):
            theory(model.fit(X), change(X))


def rates(model, limits, new):
    return (np.c_[hotelling_t2(model, new), spe(model, new)] > limits).mean(axis=0)


class Counted:
    """An on-disk array that counts the rows that are read."""

    def __init__(self, X):
        self._X, self.shape, self.dtype, self.read = X, X.shape, X.dtype, 0

    def __getitem__(self, rows):
        self.read += len(self._X[rows])
        return self._X[rows]


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", [(300, 8), (120, 200)])
def test_the_default_is_a_quantile_of_rows_held_out_from_numpy_fits(shape, scale):
    X, held_out = factors(*shape, 2)[1], []
    X[7, 3] = 1e5
    for block in np.split(np.arange(len(X)), 10):
        rest = np.delete(X, block, axis=0)
        mean, size = rest.mean(axis=0), rest.std(axis=0, ddof=1) if scale else 1
        _, values, axes = np.linalg.svd((rest - mean) / size, full_matrices=False)
        scores = (Z := (X[block] - mean) / size) @ axes[:2].T
        t2 = ((scores / values[:2]) ** 2).sum(axis=1) * (len(rest) - 1)
        held_out.append(np.c_[t2, ((Z - scores @ axes[:2]) ** 2).sum(axis=1)])
    expected = np.quantile(np.vstack(held_out), 0.9, axis=0, method="weibull")
    assert_allclose(control_limits(PCA(2, scale=scale).fit(X), X, alpha=0.1), expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(200, 6), (30, 50)])
@pytest.mark.parametrize(
    "options",
    [{}, {"center": False, "scale": "pareto"}, {"missing": "mean", "missing_values": -9}],
    ids=str,
)
def test_every_container_gives_the_same_limits(shape, options):
    X, rng = factors(*shape, 2)[1], np.random.default_rng(1)
    X[rng.random(shape) < 0.3], weights = 0, rng.integers(4, size=len(X))
    X[rng.random(shape) < 0.05] = -9
    forms = sparse.csr_array, sparse.csc_array, pd.DataFrame, Counted
    found = []
    for rows in (X, *(form(X) for form in forms), *[da.from_array(X, (70, 4))][: shape[0] > 99]):
        model = PCA(2, **options).fit(rows, sample_weight=weights)
        found.append(control_limits(model, rows, sample_weight=weights))
    assert_allclose(found, [found[0]] * len(found), rtol=1e-6)


def test_tall_data_is_read_four_times_whatever_the_folds():
    X = factors(3000, 10, 2)[1]
    control_limits(PCA(2).fit(X), rows := Counted(X))
    assert rows.read == 4 * len(X)


def _shifted(model):
    model.mean_ = model.mean_ + 0.3


def _without_the_first(model):
    model.components_, model.explained_variance_ = (
        model.components_[1:],
        model.explained_variance_[1:],
    )


def _doubled(model):
    model.explained_variance_ = 2 * model.explained_variance_


@pytest.mark.parametrize("edit", [_shifted, _without_the_first, _doubled])
def test_limits_follow_an_edited_model(edit):
    X, new = np.split(factors(6000, 10, 3)[1], [2000])
    edit(model := PCA(3).fit(X))
    assert_allclose(rates(model, control_limits(model, X, alpha=0.05), new), 0.05, atol=0.02)


def test_derived_models_have_the_limits_of_a_fit():
    X = factors(60, 100, 3)[1]
    expected = control_limits(PCA(3).fit(X), X)
    given = PCA.from_covariance(np.cov(X.T), 3, mean=X.mean(axis=0))
    for model in (PCA(9).fit(X).truncate(3), given, IncrementalPCA(3).fit(X)):
        assert_allclose(control_limits(model, X), expected, rtol=1e-6)


def test_a_half_life_brings_its_own_weights():
    X, weights = factors(300, 6, 2)[1], 0.5 ** (np.arange(300)[::-1] / 80)
    stream, weighted = IncrementalPCA(2, halflife=80).fit(X), PCA(2).fit(X, sample_weight=weights)
    expected = control_limits(weighted, X, sample_weight=weights)
    for given in (None, weights):
        assert_allclose(control_limits(stream, X, sample_weight=given), expected, rtol=1e-6)


def test_false_alarms_on_the_tennessee_eastman_plant():
    X, new = csv("tep_d00"), csv("tep_d04_test")
    model = PCA(14, scale=True).fit(X)
    limits = control_limits(model, X)
    assert rates(model, limits, new[:160]).max() < 0.04
    assert rates(model, limits, new[160:])[1] > 0.95


@pytest.mark.parametrize("model", [PCA(2), PCA(2, center=False), PPCA(2), RobustPCA(2)], ids=str)
def test_the_default_takes_the_training_rows_and_no_others(model):
    X, other = np.split(factors(200, 6, 2)[1], 2)
    for rows in ("new", "training"):
        with pytest.raises(ValueError, match="training rows"):
            control_limits(model.fit(X), other, rows=rows)


def test_limits_that_the_rows_cannot_support_are_refused():
    X = factors(130, 150, 2)[1]
    with pytest.raises(ValueError, match="too few of the 130 rows"):
        control_limits(PCA().fit(X), X)
    with pytest.raises(ValueError, match="5 rows are too few"):
        control_limits(PCA(1).fit(X[:5]), X[:5])
    with pytest.raises(ValueError, match="Use method='auto'"):
        theory(PPCA(2).fit(X), X)
    with pytest.raises(ValueError, match=r"98 rows are too few.*needs 99"):
        control_limits(PCA(2).fit(X), X[:98], method="empirical")


def test_a_column_that_one_fold_holds_alone_leaves_the_other_folds():
    X, new = np.split(factors(3000, 8, 2)[1], [1000])
    X[80:, 0] = new[:, 0] = np.nan
    model = PPCA(2).fit(X)
    assert_allclose(rates(model, control_limits(model, X, alpha=0.05), new), 0.05, atol=0.025)


@pytest.mark.parametrize("model", [PCA(3), PPCA(3)], ids=repr)
@pytest.mark.parametrize("repeat", ["tiled", "resampled", "adjacent"])
def test_duplicate_rows_are_held_out_together(model, repeat):
    rates = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1040, 3)) @ rng.normal(size=(3, 200)) + rng.normal(size=(1040, 200))
        order = {
            "tiled": np.tile(np.arange(40), 3),
            "resampled": rng.integers(0, 40, 120),
            "adjacent": np.repeat(np.arange(40), 3),
        }[repeat]
        limit = control_limits(model.fit(X[order]), X[order], alpha=0.05).spe
        rates.append((spe(model, X[40:]) > limit).mean())
    assert 0.015 < np.mean(rates) < 0.09


def test_a_few_patterns_of_discrete_columns_keep_their_folds():
    X = np.random.default_rng(0).integers(0, 2, (4000, 3)).astype(float)
    model = PCA(1).fit(X[:200])
    limits = control_limits(model, X[:200], alpha=0.05)
    assert (spe(model, X[200:]) > limits.spe).mean() < 0.15


def test_an_idle_state_that_fills_most_rows_is_not_held_out_whole():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3)) @ rng.normal(size=(3, 50)) + rng.normal(size=(6000, 50))
    X[rng.random(6000) < 0.7] = 0
    model = PCA(3).fit(X[:300])
    limits = control_limits(model, X[:300], alpha=0.05)
    assert 0.01 < (spe(model, X[300:]) > limits.spe).mean() < 0.1


def test_a_tiled_series_gets_about_the_limits_of_one_run():
    X = np.random.default_rng(0).normal(size=(60, 50))
    for row in range(1, 60):
        X[row] = 0.95 * X[row - 1] + 0.31 * X[row]
    tiled, once = (control_limits(PCA(2).fit(A), A, alpha=0.05) for A in (np.tile(X, (5, 1)), X))
    assert_allclose(tiled.spe, once.spe, rtol=0.25)

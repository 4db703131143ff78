"""``missing="project"``: conditional means, and diagnostics that hold with missing values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from pcakit import PCA, diagnostics


def low_rank(n, d, k=3, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, k)) @ rng.standard_normal((k, d)) + noise * rng.normal(
        size=(n, d)
    )


def with_missing(X, fraction):
    return np.where(np.random.default_rng(1).random(X.shape) < fraction, np.nan, X)


def completed(model, X):
    """Conditional means from the model's covariance, in standard deviations of each column."""
    C = model.get_covariance().astype(float)
    roots = np.sqrt(np.where(C.diagonal() > 0, C.diagonal(), 1))
    C, Z = C / roots / roots[:, None], (X.astype(float) - model.mean_) / roots
    for z, seen in zip(Z, ~np.isnan(Z), strict=True):
        z[~seen] = C[~seen][:, seen] @ np.linalg.lstsq(C[seen][:, seen], z[seen], 1e-12)[0]
    return Z * roots + model.mean_


TABLES = {
    "tall": lambda: low_rank(80, 12) + 50,
    "wide": lambda: low_rank(15, 40),
    "unequal units": lambda: low_rank(80, 8) * np.geomspace(1e3, 1e-1, 8),
    "dependent columns": lambda: np.c_[X := low_rank(80, 8), X[:, 0], np.ones(80)],
}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("k", [0, 1, 4, 7, None])
@pytest.mark.parametrize("scale", [False, True])
def test_a_missing_value_is_its_conditional_mean(kind, k, scale):
    X = TABLES[kind]()
    model = PCA(k, missing="project", scale=scale).fit(X)
    rows = with_missing(X[:15], np.linspace(0, 1, 15)[:, None])
    expected, sizes = model.transform(completed(model, rows)), model.explained_variance_**0.5
    real = sizes > 1e-9
    for form in (np.asarray, sparse.csr_array, sparse.csc_array):
        errors = (model.transform(form(rows)) - expected)[:, real] / sizes[real]
        assert_allclose(errors, 0, atol=1e-5)


@pytest.mark.parametrize("k", [4, None])
def test_float32_rows_are_completed_and_whitened(k):
    X = with_missing(low_rank(90, 9) * np.arange(1, 10) + 50, 0.4).astype("f")
    model = PCA(k, missing="project", whiten=True).fit(X)
    expected = model.transform(completed(model, X)).astype("f")
    assert_allclose(model.transform(X), expected, atol=2e-4, strict=True)
    X[77, 0] = np.inf
    for call in (model.transform, model.fit, lambda X: diagnostics.spe(model, X)):
        with pytest.raises(ValueError, match="infinity at row 77, column 0"):
            call(X)


@pytest.mark.parametrize("trained_on", [0, 0.1])
@pytest.mark.parametrize("noise", [0.5, np.linspace(0.3, 0.7, 20)])
def test_one_limit_suits_any_number_of_missing_values(trained_on, noise):
    X = low_rank(12000, 20, noise=noise)
    training, new = with_missing(X[:4000], trained_on), X[4000:]
    model = PCA(3, missing="project").fit(training)
    limits = diagnostics.control_limits(model, training)
    for fraction in [0, 0.2, 0.5, 0.7]:
        rows = with_missing(new, fraction)
        assert 0.004 < np.mean(diagnostics.hotelling_t2(model, rows) > limits.t2) < 0.02
        assert 0.004 < np.mean(diagnostics.spe(model, rows) > limits.spe) < 0.02


@pytest.mark.parametrize("k", [3, None])
def test_contributions_sum_to_the_statistic_and_spare_missing_values(k):
    X = with_missing(low_rank(60, 8), np.linspace(0, 1, 60)[:, None])
    model, complete = PCA(k, missing="project").fit(X), ~np.isnan(X).any(axis=1)
    for total, by_entry in [
        (diagnostics.hotelling_t2, diagnostics.t2_contributions),
        (diagnostics.spe, diagnostics.spe_contributions),
    ]:
        parts = by_entry(model, X)
        assert_allclose(parts.sum(axis=1), total(model, X), atol=1e-12)
        assert not parts[np.isnan(X)].any()
        assert_allclose(parts[complete], by_entry(model, X[complete]), atol=1e-12)


def test_rows_are_described_as_their_completions():
    X, weights = with_missing(low_rank(200, 8), 0.25), np.arange(200) % 3 / 100
    model = PCA(3, missing="project").fit(X, sample_weight=weights)
    found, rows = diagnostics.describe_rows(model, X), completed(model, X) - model.mean_
    assert_allclose(weights @ found.contribution, 1)
    assert_allclose(found.cos2, found.scores**2 / (rows**2).sum(axis=1, keepdims=True), atol=1e-9)

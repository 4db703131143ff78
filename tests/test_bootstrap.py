"""Bootstrap intervals, against a NumPy loop and by simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from real_data import patches
from reference import factors
from scipy import signal, sparse

from pcakit import PCA, PPCA, IncrementalPCA, RobustPCA
from pcakit.diagnostics import bootstrap

NAMES = ("explained_variance", "explained_variance_ratio", "components")


@pytest.mark.parametrize("scale", [False, True])
def test_on_tall_data_it_agrees_with_a_percentile_loop(scale):
    X = patches(600, 2) / 255
    model, found = PCA(1, scale=scale).fit(X), []
    for rows in X[np.random.default_rng(0).integers(600, size=(600, 600))]:
        values, axes = np.linalg.eigh((np.corrcoef if scale else np.cov)(rows.T))
        axis = axes[:, -1] * np.sign(axes[:, -1] @ model.components_[0])
        found.append([values[-1], values[-1] / values.sum(), *axis])
    expected = np.quantile(found, [0.1, 0.9], axis=0)
    errors = (stacked(bootstrap(model, X, confidence=0.8)) - expected) / np.diff(expected, axis=0)
    assert np.abs(errors).max() < 0.2


def stacked(intervals):
    return np.hstack([np.reshape(getattr(intervals, name), (2, -1)) for name in NAMES])


@pytest.mark.parametrize("block_size", [1, 7])
def test_fits_by_index_and_by_weight_agree(block_size):
    X = factors(90, 6, 2)[1]
    model, options = PCA(2).fit(X), {"n_resamples": 20, "block_size": block_size}
    dense, by_weight = (bootstrap(model, rows, **options) for rows in (X, sparse.csr_array(X)))
    assert_allclose(stacked(dense), stacked(by_weight), atol=1e-9)


def test_intervals_follow_reordered_components():
    X = factors(300, 6, 3)[1]
    expected = bootstrap(model := PCA(3).fit(X), X, n_resamples=30)
    model.components_ = -model.components_[[2, 0]]
    model.explained_variance_ = model.explained_variance_[[2, 0]]
    found = bootstrap(model, X, n_resamples=30)
    assert_allclose(found.explained_variance, np.array(expected.explained_variance)[:, [2, 0]])
    assert_allclose(found.components, -np.array(expected.components)[::-1, [2, 0]])


def test_the_scale_of_small_weights_does_not_matter():
    X, weights = factors(100, 5, 2)[1], np.random.default_rng(0).dirichlet(np.ones(100))
    found = [
        stacked(bootstrap(PCA(2).fit(X, sample_weight=w), X, n_resamples=20, sample_weight=w))
        for w in (weights, weights * 1e-6)
    ]
    assert_allclose(*found, atol=1e-9)


def test_tied_axes_have_no_intervals_and_their_variances_do():
    X = np.random.default_rng(0).standard_normal((200, 4)) * [3, 1, 1, 0.1]
    found = bootstrap(model := PCA(3).fit(X), X, n_resamples=200)
    assert list(np.isnan(found.components[0]).all(axis=1)) == [False, True, True]
    low, high = found.explained_variance
    assert ((low < [9, 1, 1]) & (high > [9, 1, 1])).all()
    assert_array_equal(found.components, bootstrap(model, X, n_resamples=200).components)


@pytest.mark.parametrize(
    "model", [PCA(2, scale="pareto"), PCA(2, center=False), IncrementalPCA(2), RobustPCA(2)]
)
def test_every_model_lies_within_its_intervals(model):
    X = pd.DataFrame(factors(200, 5, 2)[1] + 1, columns=list("abcde"))
    low, high = bootstrap(model.fit(X), X, n_resamples=40).explained_variance
    assert ((low < model.explained_variance_) & (model.explained_variance_ < high)).all()


def test_refusals():
    X = factors(50, 4, 1)[1]
    with pytest.raises(ValueError, match="sample_weight"):
        bootstrap(PCA(1).fit(X, sample_weight=np.full(50, 2)), X)
    with pytest.raises(ValueError, match="NaN at row 49"):
        bootstrap(PCA(1).fit(X), np.r_[X[:49], [[np.nan] * 4]])
    with pytest.raises(ValueError, match="'confidence'"):
        bootstrap(PCA(1).fit(X), X, confidence=95)


def test_resamples_that_cannot_be_fitted_are_left_out():
    X = factors(60, 5, 1)[1]
    X[2:, 4] = np.nan
    with pytest.warns(UserWarning, match="columns"):
        model = PPCA(1).fit(X)
    with pytest.warns(
        UserWarning, match="could not be fitted, and were left out.*no observed value"
    ):
        assert 20 < bootstrap(model, X, n_resamples=40).n_resamples < 40


def test_autocorrelated_rows_are_drawn_in_blocks_and_sorted_ones_are_not():
    def widths(X):
        found = (bootstrap(PCA(1).fit(X), X, block_size=size) for size in ("auto", 1))
        return [np.diff(each.explained_variance, axis=0).item() for each in found]

    X = factors(2000, 6, 1)[1]
    auto, single = widths(X[np.argsort(X[:, 0])])
    assert auto == single
    # The variance of an autoregression's variance is (1 + 0.8²) / (1 - 0.8²) times as large.
    auto, single = widths(signal.lfilter([1], [1, -0.8], X - X.mean(axis=0), axis=0))
    assert auto / single == pytest.approx(np.sqrt(1.64 / 0.36), rel=0.25)

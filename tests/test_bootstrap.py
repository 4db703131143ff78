"""Bootstrap intervals, against a NumPy loop and by simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from real_data import patches
from reference import factors
from scipy import sparse

from pcakit import PCA, PPCA, IncrementalPCA, RobustPCA
from pcakit.diagnostics import bootstrap

NAMES = ("explained_variance", "explained_variance_ratio", "components")


@pytest.mark.parametrize("scale", [False, True])
def test_it_equals_a_loop(scale):
    X = patches(150, 2) / 255
    model, found = PCA(1, scale=scale).fit(X), []
    for rows in X[np.random.default_rng(0).integers(150, size=(60, 150))]:
        values, axes = np.linalg.eigh((np.corrcoef if scale else np.cov)(rows.T))
        axis = axes[:, -1] * np.sign(axes[:, -1] @ model.components_[0])
        found.append([values[-1], values[-1] / values.sum(), *axis])
    # Sparse rows are resampled by weights, and dense ones by index.
    for rows in (X, sparse.csr_array(X)):
        ends = bootstrap(model, rows, n_resamples=60, confidence=0.8)
        stacked = np.hstack([np.reshape(getattr(ends, name), (2, -1)) for name in NAMES])
        assert_allclose(stacked, np.quantile(found, [0.1, 0.9], axis=0))


@pytest.mark.parametrize(("missing", "trials", "least"), [(0, 150, 0.9), (0.25, 10, 0.8)])
def test_intervals_cover_about_what_they_claim(missing, trials, least):
    rng, variances = np.random.default_rng(0), np.array([9.0, 4, 1, 1, 1])
    axes, hits = np.linalg.qr(rng.standard_normal((5, 5)))[0], []
    for _ in range(trials):
        X = rng.standard_normal((400, 5)) * variances**0.5 @ axes
        X[rng.random(X.shape) < missing] = np.nan
        model = (PPCA if missing else PCA)(2).fit(X)
        ends = bootstrap(model, X, n_resamples=60 if missing else 300)
        signs = np.sign((model.components_ * axes[:2]).sum(axis=1, keepdims=True))
        truths = variances[:2], variances[:2] / variances.sum(), axes[:2] * signs
        pairs = zip((getattr(ends, name) for name in NAMES), truths, strict=True)
        hits.append([((low < truth) & (truth < high)).mean() for (low, high), truth in pairs])
    assert least < np.mean(hits, axis=0).min()
    assert np.mean(hits) < 0.985


def test_close_axes_are_matched_in_order_and_sign():
    X = np.random.default_rng(0).standard_normal((200, 3)) * [1, 1, 0.1]
    model = PCA(2).fit(X)
    ends = bootstrap(model, X, n_resamples=200).components
    assert (np.mean(ends, axis=0) * model.components_).sum(axis=1).min() > 0.7
    assert_array_equal(ends, bootstrap(model, X, n_resamples=200).components)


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
    X = np.random.default_rng(0).standard_normal((12, 4))
    with pytest.warns(UserWarning, match="could not be fitted, and were left out.*hyperplane"):
        assert 250 < bootstrap(RobustPCA(2).fit(X), X, n_resamples=300).n_resamples < 300

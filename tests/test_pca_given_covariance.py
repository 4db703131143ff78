"""Covariance matrices as they are published: rounded, from pairwise deletion, or singular."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer

from pcakit import PCA


def planted(n, d, seed=0, k=3):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, k)) @ rng.normal(size=(k, d)) + 0.5 * rng.normal(size=(n, d))


def pairwise():
    X = planted(150, 20)
    return pd.DataFrame(X).mask(np.random.default_rng(1).random(X.shape) < 0.3).cov().to_numpy()


INDEFINITE = {
    "two decimals": lambda: np.corrcoef(load_breast_cancer().data.T).round(2),
    "wide, three decimals": lambda: np.corrcoef(planted(12, 30).T).round(3),
    "pairwise deletion": pairwise,
}


@pytest.mark.parametrize("kind", INDEFINITE)
@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("k", [3, None, 0.8])
def test_a_slightly_indefinite_matrix_gives_its_positive_part(kind, dtype, k):
    C = INDEFINITE[kind]()
    values, vectors = np.linalg.eigh(C)
    assert values[0] < -1e-4
    model, positive = PCA.from_covariance(C.astype(dtype), k), np.maximum(values[::-1], 0)
    count, slack = model.n_components_, 100 * np.finfo(dtype).eps * values[-1]
    assert_allclose(model.explained_variance_, positive[:count], atol=slack)
    assert_allclose(model.explained_variance_ratio_, positive[:count] / positive.sum(), atol=slack)
    assert_allclose(np.abs(model.components_[:2] @ vectors[:, :-3:-1]), np.eye(2), atol=1e-5)
    assert_allclose(np.trace(model.get_covariance()), positive.sum(), 1e-5)


def test_a_negative_eigenvalue_that_rivals_a_kept_one_is_refused_with_a_count_that_works():
    C = pairwise()
    with pytest.raises(ValueError, match=r"rivals one that is kept. Keep at most 3 component"):
        PCA.from_covariance(C, 8)
    assert PCA.from_covariance(C, 3).rank_ == 3


SINGULAR = {
    "one-hot columns": lambda X: np.c_[X, np.eye(3)[np.arange(len(X)) % 3]],
    "a total": lambda X: np.c_[X, X[:, :4].sum(axis=1)],
    "a duplicate and a constant": lambda X: np.c_[X, X[:, 0], np.ones(len(X))],
    "wide": lambda X: X[:16],
}


@pytest.mark.parametrize("kind", SINGULAR)
@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("scale", [False, True])
def test_mle_of_a_singular_covariance_is_that_of_its_rows(kind, dtype, scale):
    for seed in range(5):
        X = SINGULAR[kind](planted(300, 24, seed))
        C = np.cov(X.T).astype(dtype)
        found = PCA.from_covariance(C, "mle", n_samples=len(X), scale=scale)
        assert found.n_components_ == PCA("mle", scale=scale).fit(X).n_components_


@pytest.mark.parametrize("kind", ["one-hot columns", "a total"])
@pytest.mark.parametrize("style", ["%.2f", "%.4f", "%.6f", "%.4g", "%.6g"])
def test_mle_is_not_misled_by_the_rounding_of_a_singular_covariance(kind, style):
    for seed in range(6):
        X = SINGULAR[kind](planted(300, 24, seed))
        C = np.char.mod(style, np.cov(X.T)).astype(float)
        found = PCA.from_covariance(C, "mle", n_samples=len(X))
        assert abs(found.n_components_ - PCA("mle").fit(X).n_components_) <= 1

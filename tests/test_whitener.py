import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import align, from_r, shared, table

from pcakit import Whitener

METHODS = ["zca", "pca", "cholesky", "zca_cor", "pca_cor"]


@pytest.mark.parametrize("method", METHODS)
def test_the_iris_table_of_kessy_lewin_and_strimmer(method):
    X, r = from_r("iris")
    published = json.loads(shared("published.json").read_text())["kessy_2018_table2"]
    W = Whitener(method).fit(X).whitening_matrix_
    if method == "pca_cor":
        # The paper makes the diagonal positive, where we keep the sign rule.
        W = align(W.T, r["whiten_pca_cor"].T).T
    assert_allclose(W, r[f"whiten_{method}"], atol=1e-10)
    cov = W @ np.cov(X, rowvar=False)
    cor = cov / X.std(axis=0, ddof=1)
    found = [
        *np.diag(cor),
        np.trace(cov),
        np.trace(cor),
        (cov**2).sum(1).max(),
        (cor**2).sum(1).max(),
    ]
    assert_allclose(found, np.array(published["values"])[:, METHODS.index(method)], atol=5.1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("mean", "factor"), [(0, 1), (1e8, 1), (0, 1e-170), (0, 1e160)])
def test_whitens_and_inverts(method, mean, factor):
    X = (table(300, 40) + mean) * factor
    model = Whitener(method).fit(X)
    Z = model.transform(X)
    assert_allclose(np.cov(Z, rowvar=False), np.eye(40), atol=1e-11)
    assert_allclose(Z, (X - model.mean_) @ model.whitening_matrix_.T, atol=1e-6)
    assert_allclose(model.inverse_transform(Z) / factor, X / factor, atol=1e-11)


@pytest.mark.parametrize("method", ["zca", "cholesky", "zca_cor"])
@pytest.mark.parametrize("shape", [(100, 8), (10, 40)])
def test_a_ridge_is_added_to_every_variance(method, shape):
    X, new = table(*shape), table(5, shape[1], seed=1)
    model = Whitener(method, ridge=0.1).fit(X)
    W, C = model.whitening_matrix_, np.cov(X, rowvar=False)
    C += 0.1 * (np.diag(np.diag(C)) if method == "zca_cor" else np.eye(len(C)))
    assert_allclose(W.T @ W, np.linalg.inv(C), atol=1e-9)
    assert_allclose(model.transform(new), (new - model.mean_) @ W.T, atol=1e-12)
    assert_allclose(model.inverse_transform(model.transform(new)), new, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("wide", [False, True])
def test_null_directions_map_to_zero(method, wide):
    X = table(7, 30) if wide else table(100, 6)[:, [0, 1, 1, 2, 3, 4, 5]]
    with pytest.warns(UserWarning, match="rank 6"):
        model = Whitener(method).fit(X)
    Z = model.transform(X)
    variances = np.linalg.eigvalsh(np.cov(Z, rowvar=False))[::-1]
    assert_allclose(variances, np.arange(Z.shape[1]) < model.rank_, atol=1e-10)
    assert np.abs(model.transform(X + 1e-6 * np.eye(*X.shape)) - Z).max() < 1e-3
    assert_allclose(model.inverse_transform(Z), X, atol=1e-10)


def test_cholesky_is_upper_triangular_in_any_units():
    X, units = table(100, 3), np.array([1e10, 1, 1e-10])
    W = Whitener("cholesky").fit(X * units).whitening_matrix_
    assert_array_equal(np.tril(W, -1), 0)
    assert_allclose(W * units, np.linalg.cholesky(np.linalg.inv(np.cov(X, rowvar=False))).T)


def test_very_wide_data_forms_no_square_matrix():
    X = np.random.default_rng(0).standard_normal((6, 500_000))
    model = Whitener(n_components=5).fit(X)
    Z = model.transform(X)
    assert_allclose(Z @ Z.T / 5, np.eye(6) - 1 / 6, atol=1e-10)
    with pytest.raises(MemoryError, match="GiB"):
        _ = model.whitening_matrix_


def test_output_names():
    X = pd.DataFrame(table(20, 3), columns=list("abc"))
    assert list(Whitener().set_output(transform="pandas").fit_transform(X)) == list("abc")
    assert list(Whitener("pca", n_components=2).fit(X).get_feature_names_out()) == [
        "whitener0",
        "whitener1",
    ]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_cholesky_gives_a_dependent_column_zero(dtype):
    X = table(100, 3, dtype)[:, [0, 0, 1, 2]]
    with pytest.warns(UserWarning, match="rank 3"):
        model, backward = (Whitener("cholesky").fit(rows) for rows in (X, X[::-1]))
    assert_allclose(model.whitening_matrix_, backward.whitening_matrix_, atol=1e-5)
    assert_allclose(np.cov(model.transform(X), rowvar=False), np.diag([1, 0, 1, 1]), atol=1e-5)

"""Sparse input gives the results of its dense copy, from its stored entries alone."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from pcakit import PCA, TruncatedSVD, diagnostics

FORMS = [sparse.csr_array, sparse.csc_array]


def documents(n=150, d=400, each=8):
    rng = np.random.default_rng(0)
    X = np.zeros((n, d))
    np.put_along_axis(X, (d * rng.random((n, each)) ** 3).astype(int), rng.random((n, each)), 1)
    return X


def with_time_stamps():
    X = documents()
    X[:, 7] = 1.7e9 + 1e6 * np.arange(len(X))
    return X


TABLES = {
    "documents": documents,
    "time stamps": with_time_stamps,
    "tiny": lambda: documents() * 1e-140,
    "nearly three rows": lambda: documents(3)[np.arange(150) % 3] + 1e-5 * documents(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("scale", [False, True])
def test_distances_and_correlations_are_those_of_the_dense_rows(form, kind, scale):
    X = TABLES[kind]()
    model = PCA(3, scale=scale).fit(X)
    Z = (X - model.mean_) / model.scale_
    scores = Z @ model.components_.T
    residuals = ((Z - scores @ model.components_) ** 2).sum(axis=1)
    assert_allclose(diagnostics.spe(model, form(X)), residuals, 1e-6)
    t2 = (scores**2 / model.explained_variance_).sum(axis=1)
    assert_allclose(diagnostics.hotelling_t2(model, form(X)), t2, 1e-6)
    assert_allclose(model.score_samples(form(X)), model.score_samples(X), 1e-7)
    for describe in (diagnostics.describe_variables, diagnostics.describe_rows):
        assert_allclose(describe(model, form(X))[1], describe(model, X)[1], atol=1e-7)


def test_a_table_too_large_to_visit_is_described():
    n, rng = 200_000, np.random.default_rng(0)
    columns = (n * rng.random(n) ** 30).astype(int)
    X = sparse.csr_array((rng.random(n), columns, np.arange(n + 1)), (n, n))
    model = PCA(2).fit(X)
    total = diagnostics.spe(model, X).sum() / (n - 1)
    assert_allclose(total, model.noise_variance_ * (n - 2))
    assert_allclose(diagnostics.describe_rows(model, X).contribution.sum(axis=0), 1)
    assert_allclose(diagnostics.describe_variables(model, X).cos2[0].sum(), 1, 1e-3)
    assert np.isfinite(model.score_samples(X)).all()


@pytest.mark.parametrize(
    "form", [*FORMS, lambda X: da.from_array(X, (25, -1)).map_blocks(sparse.csr_matrix)]
)
@pytest.mark.parametrize("shape", [(90, 12), (20, 150)])
@pytest.mark.parametrize(
    "options",
    [
        {"missing": "mean"},
        {"missing": "mean", "center": False, "svd_solver": "krylov"},
        {"missing": "project", "scale": True},
    ],
)
def test_unstored_zeros_can_be_missing(form, shape, options):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 6, shape) * (rng.random(shape) < np.linspace(0, 0.9, shape[1]) ** 3) * 1.0
    marked, weights = np.where(X == 0, np.nan, X), rng.integers(1, 4, len(X))
    model = PCA(3, missing_values=0, **options).fit(form(X), sample_weight=weights)
    dense = PCA(3, **options).fit(marked, sample_weight=weights)
    assert_allclose(model.mean_, dense.mean_)
    assert_allclose(model.explained_variance_, dense.explained_variance_)
    for call in (
        PCA.transform,
        diagnostics.spe,
        diagnostics.t2_contributions,
        lambda model, X: diagnostics.describe_variables(model, X).correlation,
    ):
        assert_allclose(call(model, form(X)), call(dense, marked), atol=1e-7)


@pytest.mark.parametrize("form", FORMS)
def test_an_unstored_zero_that_is_missing_is_refused_by_place(form):
    X = np.ones((6, 4)) + np.eye(6, 4)
    X[3, 2] = X[4, 0] = 0
    with pytest.raises(ValueError, match="missing value 0 at row 3, column 2"):
        PCA(2, missing_values=0).fit(form(X))


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("k", [1, 17, 70])
def test_scores_are_the_same_from_one_row_up(dtype, k):
    X = documents().astype(dtype)
    X[0, :300] = 1
    for model in (TruncatedSVD(k).fit(X), PCA(k, whiten=True, scale=True).fit(X)):
        expected = model.transform(X)
        slack = 100 * np.finfo(dtype).eps * np.abs(expected).max()
        for rows in (slice(1, 2), slice(1, 6), slice(None)):
            for served in (model, model.projection()):
                found = served.transform(sparse.csr_array(X[rows]))
                assert_allclose(found, expected[rows], 0, slack, strict=True)


@pytest.mark.parametrize("rows", [slice(1), slice(None)])
def test_a_column_with_a_huge_mean_costs_the_scores_no_digits(rows):
    X = documents()
    X[:, 7] += 1e12
    model = PCA(5, whiten=True).fit(X)
    for served in (model, model.projection()):
        found = served.transform(sparse.csr_array(X[rows]))
        assert_allclose(found, model.transform(X[rows]), atol=1e-11)

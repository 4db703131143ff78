"""PCAs from a larger one, from a covariance, and to and from scikit-learn."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from real_data import patches
from scipy import sparse
from sklearn import decomposition, preprocessing
from sklearn.pipeline import Pipeline, make_pipeline

import pcakit
from pcakit import PCA, diagnostics

X = patches(300, 2) / 255 * np.logspace(0, 2, 12)
FRAME = pd.DataFrame(X, columns=list("abcdefghijkl"))
NAMES = "components_ explained_variance_ explained_variance_ratio_ singular_values_ mean_ scale_"


def assert_same(model, other, rows=X):
    for name in [*NAMES.split(), "noise_variance_", "n_components_", "rank_", "n_samples_"]:
        assert_allclose(getattr(model, name), getattr(other, name), 1e-7, 1e-9, err_msg=name)
    assert_allclose(model.score_samples(rows), other.score_samples(rows), 1e-6)


def reloaded(model):
    file = io.BytesIO()
    model.save(file)
    return pcakit.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("rows", [X, X[:9]])
@pytest.mark.parametrize("held", [None, 5])
@pytest.mark.parametrize("k", [0, 2, 5])
def test_truncating_equals_a_smaller_fit(rows, held, k):
    model = PCA(held, scale=True).fit(rows)
    smaller = model.truncate(k)
    assert_same(reloaded(smaller), PCA(k, scale=True).fit(rows))
    assert smaller.n_components == k
    assert not np.shares_memory(smaller.mean_, model.mean_)
    with pytest.raises(ValueError, match=f"more than the model's {k}"):
        smaller.truncate(k + 1)


@pytest.mark.parametrize("count", [None, 3, 0.99, "mle"])
@pytest.mark.parametrize("scale", [False, True, "pareto"])
def test_a_covariance_gives_the_fit_of_its_rows(count, scale):
    mean = FRAME.mean()[::-1]
    model = PCA.from_covariance(FRAME.cov(), count, n_samples=300, mean=mean, scale=scale)
    assert_same(reloaded(model), PCA(count, scale=scale).fit(FRAME), FRAME)


def test_what_needs_n_samples_names_it():
    model = reloaded(PCA.from_covariance(np.cov(X.T), 3, mean=X.mean(axis=0)))
    assert_allclose(model.transform(X), PCA(3).fit_transform(X), atol=1e-9)
    assert_allclose(model.truncate(2).noise_variance_, PCA(2).fit(X).noise_variance_)
    assert "PC3" in repr(model.summary())
    assert_allclose(*(diagnostics.control_limits(fit, X) for fit in (model, PCA(3).fit(X))))
    for call in (
        lambda: model.singular_values_,
        lambda: PCA.from_covariance(np.eye(3), "mle"),
    ):
        with pytest.raises(ValueError, match="n_samples"):
            call()


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 0.5], [0, 1]], "not symmetric"),
        ([[1, 2], [2, 1]], "indefinite"),
        ([[1, 0], [0, -1]], "indefinite"),
        ([[1, np.nan], [np.nan, 1]], "NaN"),
    ],
)
def test_a_matrix_that_is_no_covariance_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        PCA.from_covariance(matrix)


def test_a_singular_covariance_has_its_rank():
    assert PCA.from_covariance(np.cov(X[:5].T)).rank_ == 4


@pytest.mark.filterwarnings("ignore:The data has rank")
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"center": False}, {"scale": True}, {"missing": "mean", "missing_values": -1}]
)
def test_an_export_has_the_same_scores(whiten, options):
    rows = FRAME.assign(l=FRAME.a * 2)
    rows = rows.mask(rows > 60, -1) if "missing" in options else rows
    model = PCA(whiten=whiten, **options).fit(rows)
    export = model.to_sklearn()
    plain = not options.keys() & {"scale", "missing"}
    assert type(export) is (decomposition.PCA if plain else Pipeline)
    assert_allclose(
        export.transform(rows + (rows > 0)), model.transform(rows + (rows > 0)), atol=1e-7
    )
    with pytest.raises(ValueError, match="project"):
        model.set_params(missing="project").to_sklearn()


@pytest.mark.parametrize(
    "scaler",
    [
        "passthrough",
        preprocessing.StandardScaler(),
        preprocessing.StandardScaler(with_mean=False),
        preprocessing.StandardScaler(with_std=False),
        preprocessing.RobustScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.MaxAbsScaler(),
    ],
)
def test_an_import_has_the_same_scores_and_signs(scaler):
    theirs = make_pipeline(scaler, decomposition.PCA(3, whiten=True)).fit(FRAME)
    theirs[-1].components_[1] *= -1
    model, scores = reloaded(PCA.from_sklearn(theirs)), theirs.transform(FRAME)
    assert_allclose(model.transform(FRAME), scores, atol=1e-9)
    assert_allclose(model.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-9)
    assert_array_equal(model.feature_names_in_, FRAME.columns)
    assert f"{theirs[-1].explained_variance_ratio_[0]:.2%}" in repr(model.truncate(2).summary())


@pytest.mark.filterwarnings("ignore:A variance is outside")
@pytest.mark.parametrize(
    ("dtype", "size"), [("f", 1e-10), ("f", 1e-25), ("f", 1e20), ("d", 1e-170), ("d", 1e160)]
)
def test_a_whitened_export_of_extreme_values_goes_both_ways(dtype, size):
    rows = (X * size).astype(dtype)
    model = PCA(3, whiten=True).fit(rows)
    scores, export = model.transform(rows), model.to_sklearn()
    assert_allclose(export.transform(rows), scores, atol=1e-3)
    back = model.inverse_transform(scores)
    assert_allclose(export.inverse_transform(scores), back, atol=1e-5 * np.abs(back).max())


def test_a_wide_model_has_the_total_variance_of_its_data():
    rows = np.random.default_rng(0).standard_normal((12, 50))
    model = PCA(3).fit(rows)
    for found in [
        model,
        PCA().fit(rows).truncate(3),
        PCA(7).fit(rows).truncate(3),
        PCA.from_covariance(np.cov(rows.T), 3, n_samples=12),
        PCA.from_sklearn(decomposition.PCA(3).fit(rows)),
        PCA.from_sklearn(model.to_sklearn()),
        pcakit.IncrementalPCA(3).fit(rows),
        model.to_sklearn(),
    ]:
        assert_allclose(np.trace(found.get_covariance()), rows.var(0, ddof=1).sum())


def test_what_cannot_be_imported_is_named():
    with pytest.raises(TypeError, match="Normalizer"):
        PCA.from_sklearn(make_pipeline(preprocessing.Normalizer(), decomposition.PCA()).fit(X))
    with pytest.raises(ValueError, match="not fitted"):
        PCA.from_sklearn(decomposition.PCA())


@pytest.mark.parametrize("kind", [PCA, pcakit.FactorAnalysis])
@pytest.mark.parametrize(("dtype", "large"), [("f", 1e5), ("d", 1e10)])
def test_a_bad_covariance_is_refused_beside_a_large_column(kind, dtype, large):
    with pytest.raises(ValueError, match="not symmetric"):
        kind.from_covariance(np.array([[large, 0, 0], [0, 1, 0.5], [0, -0.5, 1]], dtype), 1)
    with pytest.raises(ValueError, match="indefinite"):
        kind.from_covariance(np.array([[large, 0, 0], [0, 1, 2], [0, 2, 1]], dtype), 1)


def test_a_covariance_of_rounding_counts_as_constant():
    rows = np.c_[X[:40, :3], np.full(40, 0.1)]
    model = PCA.from_covariance(np.cov(rows.T), 3, mean=rows.mean(axis=0), scale=True)
    assert_allclose(model.explained_variance_, PCA(3, scale=True).fit(rows).explained_variance_)
    assert model.scale_[3] == 1


def test_a_scaled_model_of_sparse_rows_takes_them_after_export():
    rows = sparse.random_array((80, 12), density=0.2, format="csr", rng=0)
    model = PCA(3, scale=True).fit(rows)
    assert_allclose(model.to_sklearn().transform(rows), model.transform(rows), atol=1e-12)

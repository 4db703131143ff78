"""The public attributes are the model: edits change results, and survive storing."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from catalogue import sources
from numpy.testing import assert_allclose, assert_array_equal
from real_data import patches
from scipy import sparse, special, stats
from sklearn import decomposition

import pcakit
from pcakit import PCA, PPCA, FastICA, Gaussian, IncrementalPCA, KernelPCA, Whitener, diagnostics

X = sources(120, 6) * np.arange(1, 7) + 3


def stored(model):
    """The model, and its copies through a file and a pickle."""
    file = io.BytesIO()
    model.save(file)
    return model, pcakit.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))


def keep(model, axes):
    model.components_ = model.components_[axes]
    model.explained_variance_ = model.explained_variance_[axes]
    model.n_components_ = len(model.components_)


EDITS = {
    "truncate": lambda m: keep(m, slice(2)),
    "drop the first": lambda m: keep(m, slice(1, None)),
    "reorder": lambda m: keep(m, [2, 0, 3, 1]),
    "flip in place": lambda m: np.negative(m.components_[1], out=m.components_[1]),
    "skew": lambda m: setattr(m, "components_", m.components_ + 0.1),
    "variance in place": lambda m: np.add(m.explained_variance_, 1, out=m.explained_variance_),
    "mean in place": lambda m: m.mean_.fill(1),
    "noise": lambda m: setattr(m, "noise_variance_", 0.01),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("fit", [PCA.fit, IncrementalPCA.partial_fit])
def test_pca_follows_edits_as_scikit_learn_does(edit, whiten, fit):
    ours = fit((PCA if fit is PCA.fit else IncrementalPCA)(4, whiten=whiten), X)
    theirs = decomposition.PCA(4, whiten=whiten).fit(X)
    for model in (ours, theirs):
        EDITS[edit](model)
    scores = theirs.transform(X)
    for model in stored(ours):
        for rows in (slice(None), slice(1)):
            assert_allclose(model.transform(X[rows]), scores[rows], atol=1e-9)
            back = theirs.inverse_transform(scores[rows])
            assert_allclose(model.inverse_transform(scores[rows]), back, atol=1e-9)
        assert len(model.get_feature_names_out()) == scores.shape[1]
        assert f"{scores.shape[1]} components" in repr(model.summary())
        assert_allclose(model.loadings_, theirs.components_.T * theirs.explained_variance_**0.5)
        if not whiten:
            assert_allclose(model.get_covariance(), theirs.get_covariance(), atol=1e-9)
            assert_allclose(model.get_precision(), theirs.get_precision(), atol=1e-7)
            assert_allclose(model.score_samples(X), theirs.score_samples(X), atol=1e-7)
            t2 = (scores**2 / theirs.explained_variance_).sum(axis=1)
            assert_allclose(diagnostics.hotelling_t2(model, X), t2)


def test_a_pca_is_restored_from_two_attributes_of_any_kind():
    fitted, model = PCA(2).fit(X), PCA()
    model.components_, model.mean_ = fitted.components_.tolist(), pd.Series(fitted.mean_)
    for copy in stored(model):
        assert_allclose(copy.transform(sparse.csr_array(X)), fitted.transform(X), atol=1e-12)
    model.scale_ = np.arange(1, 7)
    assert_allclose(model.transform(X), (X - fitted.mean_) / model.scale_ @ fitted.components_.T)
    with pytest.raises(AttributeError, match="explained_variance_"):
        model.set_params(whiten=True).transform(X)


def test_lengths_matter_only_to_methods_that_read_both():
    model = PCA(4).fit(X)
    scores, model.components_ = model.transform(X), model.components_[:2]
    for copy in stored(model):
        assert_allclose(copy.transform(X), scores[:, :2])
        with pytest.raises(ValueError, match="explained_variance_ has 4 values"):
            copy.score(X)
    model.mean_ = model.mean_[:5]
    with pytest.raises(ValueError, match="mean_ has 5 values"):
        model.transform(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("components_", np.full((2, 6), np.nan)),
        ("components_", np.ones(6)),
        ("mean_", np.full(6, np.nan)),
        ("mean_", list("abcdef")),
        ("scale_", np.zeros(6)),
        ("scale_", -np.ones(6)),
        ("explained_variance_", np.array([np.inf, 1.0])),
        ("explained_variance_", np.array([1.0, -1.0])),
    ],
)
def test_an_unusable_attribute_is_named(name, value):
    model = PCA(2, whiten=True).fit(X)
    setattr(model, name, value)
    for method in (model.transform, model.score):
        with pytest.raises(ValueError, match=name):
            method(X)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (PPCA(2), "mean_"),
        (PPCA(2), "loadings_"),
        (KernelPCA(2), "eigenvectors_"),
        (FastICA(2), "components_"),
        (Whitener(), "whitening_matrix_"),
    ],
)
def test_nan_in_any_model_is_named(model, name):
    getattr(model.fit(X), name).flat[0] = np.nan
    with pytest.raises(ValueError, match=name):
        model.transform(X)


def test_precise_values_apply_only_while_the_public_ones_are_as_fitted():
    far = (X + 1e6).astype("f")
    model, exact = PCA(2).fit(far), far.astype("d")
    assert np.abs(model.transform(exact).mean(axis=0)).max() < 1e-8
    model.mean_ = model.mean_ + 1
    assert_allclose(model.transform(exact), (exact - model.mean_) @ model.components_.T, atol=1e-8)
    with pytest.warns(RuntimeWarning, match="outside the range"):
        huge = PCA(3, whiten=True).fit(X * 1e200)
    keep(huge, [2, 0])
    assert_allclose(huge.transform(X * 1e200).std(axis=0, ddof=1), 1)


def test_a_null_component_stays_null_wherever_it_is_moved():
    rows = np.c_[X[:, :2], X[:, 0] / 3]
    with pytest.warns(UserWarning, match="rank 2"):
        model = PCA(whiten=True).fit(rows)
    keep(model, [2, 0])
    assert not model.transform(rows + np.eye(120, 3))[:, 0].any()


def test_an_edit_of_a_stream_lasts_until_the_next_batch():
    model = IncrementalPCA(2).partial_fit(X[:60])
    model.mean_ = np.zeros(6)
    for copy in stored(model):
        assert_allclose(copy.transform(X), X @ PCA(2).fit(X[:60]).components_.T)
        assert_allclose(copy.partial_fit(X[60:]).mean_, X.mean(axis=0))


@pytest.mark.parametrize("method", ["zca", "pca_cor", "cholesky"])
def test_a_whitener_reads_its_matrix(method):
    model = Whitener(method).fit(X)
    model.whitening_matrix_[1] *= 2
    model.whitening_matrix_, model.mean_ = model.whitening_matrix_[:4], model.mean_ + 1
    white = (X - model.mean_) @ model.whitening_matrix_.T
    for copy in stored(model):
        assert_allclose(copy.transform(X), white, atol=1e-12)
        assert_allclose(copy.transform(copy.inverse_transform(white)), white, atol=1e-10)
        assert len(copy.get_feature_names_out()) == 4


def test_an_edited_whitener_is_undone_in_any_units():
    rows = (X * [1, 1, 1, 1, 1, 1e6]).astype("f")
    model = Whitener("zca_cor").fit(rows)
    model.whitening_matrix_[0] *= -1
    errors = model.inverse_transform(model.transform(rows)) - rows
    assert np.abs(errors / rows.std(axis=0)).max() < 1e-4


def test_wide_zca_gives_a_fresh_matrix_until_one_is_assigned():
    wide = patches(20, 4) / 255
    model = Whitener(ridge=1e-3).fit(wide)
    white = model.transform(wide)
    model.whitening_matrix_.fill(0)
    assert_array_equal(model.transform(wide), white)
    model.whitening_matrix_ *= 2
    for copy in stored(model):
        assert_allclose(copy.transform(wide), 2 * white, atol=1e-9)


@pytest.mark.parametrize("name", ["covariance_", "precision_"])
def test_assigning_a_gaussians_matrix_renews_its_factor(name):
    model, matrix = Gaussian().fit(X), np.cov(X.T) + np.eye(6)
    getattr(model, name).fill(0)
    assert_allclose(model.covariance_, np.cov(X.T))
    setattr(model, name, matrix if name == "covariance_" else np.linalg.inv(matrix))
    model.mean_ += 1
    expected = stats.multivariate_normal(X.mean(axis=0) + 1, matrix).logpdf(X)
    for copy in stored(model):
        assert_allclose(copy.score_samples(X), expected)
    with pytest.raises(ValueError, match="positive definite"):
        setattr(model, name, matrix - 0.9 * np.diag(matrix.diagonal()))
    assert_allclose(model.score_samples(X), expected)


def test_ica_reads_one_matrix_each_way():
    model = FastICA(3).fit(X)
    model.components_, model.mixing_ = model.components_[:2], model.mixing_[:, 1:]
    model.mean_ *= 2
    for copy in stored(model):
        scores = copy.transform(X)
        assert_allclose(scores, (X - model.mean_) @ model.components_.T)
        assert_allclose(copy.inverse_transform(scores), scores @ model.mixing_.T + model.mean_)


def test_ppca_is_its_loadings_mean_and_noise():
    model = PPCA(3).fit(X)
    model.loadings_ = W = model.loadings_[:, :2] @ [[1, 0.5], [0, 1]]
    model.noise_variance_, model.mean_ = 0.7, model.mean_ - 1
    matrix, gaps = W @ W.T + 0.7 * np.eye(6), np.where(np.arange(6) == 5, np.nan, X)
    for copy in stored(model):
        assert_allclose(copy.get_covariance(), matrix)
        assert_allclose(copy.transform(X), (X - model.mean_) @ np.linalg.solve(matrix, W))
        for rows, d in ((X, 6), (gaps, 5)):
            density = stats.multivariate_normal(model.mean_[:d], matrix[:d, :d])
            assert_allclose(copy.score_samples(rows), density.logpdf(rows[:, :d]))
        assert len(copy.get_feature_names_out()) == 2


def test_a_mixture_is_its_clusters():
    model = pcakit.MixturePPCA(3).fit(X)
    names = ("weights_", "means_", "loadings_", "noise_variance_")
    for name in names:
        setattr(model, name, getattr(model, name)[[2, 0]] * 1.1)
    terms = [
        np.log(weight / model.weights_.sum())
        + stats.multivariate_normal(mean, W @ W.T + noise * np.eye(6)).logpdf(X)
        for weight, mean, W, noise in zip(*(getattr(model, name) for name in names), strict=True)
    ]
    for copy in stored(model):
        assert_allclose(copy.score_samples(X), special.logsumexp(terms, axis=0))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_kernel_pca_reads_its_eigenpairs(kernel, form):
    rows = X @ X.T if kernel == "precomputed" else X
    ours = KernelPCA(4, kernel=kernel).fit(form(rows))
    theirs = decomposition.KernelPCA(4, kernel=kernel, eigen_solver="dense").fit(rows)
    vectors = ours.eigenvectors_ @ [[0, 0, 1], [0, 1, 0], [-1, 0, 0], [0, 0, 2]]
    for model in (ours, theirs):
        model.eigenvectors_, model.eigenvalues_ = vectors, model.eigenvalues_[2::-1] * [1, 3, 1]
    for copy in stored(ours):
        assert_allclose(copy.transform(form(rows[:9])), theirs.transform(rows[:9]), atol=1e-9)


def test_a_batch_reads_its_attributes():
    sets = X.reshape(4, 30, 6)
    batch = pcakit.fit_batch(sets, 3, whiten=True)
    batch.components_, batch.explained_variance_ = batch.components_[:, 1:], np.full((4, 2), 4.0)
    batch.mean_ += 1
    batch.scale_[2] = 3
    rows = (sets - batch.mean_[:, None]) / batch.scale_[:, None]
    expected = rows @ batch.components_.transpose(0, 2, 1) / 2
    for copy in (batch, pickle.loads(pickle.dumps(batch))):
        assert_allclose(copy.transform(sets), expected)
        assert_allclose(copy[2].transform(sets[2]), expected[2])


def test_a_member_keeps_its_noise_when_the_batch_is_reordered():
    sets = X.reshape(4, 30, 6) * np.array([1, 2, 3, 40])[:, None, None]
    batch = pcakit.fit_batch(sets, 2)
    for name in ("mean_", "components_", "explained_variance_", "explained_variance_ratio_"):
        setattr(batch, name, getattr(batch, name)[::-1])
    assert_allclose(batch[0].score(sets[3]), PCA(2).fit(sets[3]).score(sets[3]))


def test_scores_of_no_columns_and_a_subclass_with_its_own_fit():
    class Doubling(PCA):
        def fit(self, X, y=None, sample_weight=None):
            return super().fit(2 * X)

    assert_allclose(Doubling(1).fit_transform(X), PCA(1).fit(2 * X).transform(X))
    model = PCA(0).set_output(transform="pandas").fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), [X.mean(axis=0)] * len(X))


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("size", [1, 1e-17, 1e17])
def test_a_few_rows_give_what_they_give_among_many(dtype, size):
    rows = (patches(600, 5) / 255 * size).astype(dtype)
    pca, zca = PCA(9, whiten=True, scale=True).fit(rows), Whitener(ridge=size**2 / 999).fit(rows)
    calls = [(Gaussian(shrinkage=0.01).fit(rows).mahalanobis, rows)]
    for model in (pca, zca):
        calls += [(model.transform, rows), (model.inverse_transform, model.transform(rows))]
    for call, given in calls:
        many = call(given)
        for count in (1, 4):
            few, slack = call(given[:count]), 300 * np.finfo(dtype).eps * np.abs(many).max()
            assert_allclose(few, many[:count], rtol=0, atol=slack, strict=True)

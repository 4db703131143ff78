import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import DTYPES, align, assert_exact, centred, factors, from_r, table, with_spectrum
from scipy import stats
from sklearn import datasets, decomposition
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from pcakit import PCA

EXACT = ["auto", "covariance_eigh", "gram", "full", "krylov"]


@pytest.mark.parametrize("solver", EXACT)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [
        (2, 1, 1),
        (5, 3, 3),
        (3, 7, 3),
        (700, 9, 4),
        (301, 67, 67),
        (45, 610, 45),
        (523, 401, 7),
        (211, 1103, 12),
    ],
)
def test_every_route_is_exact(solver, dtype, order, n, d, k):
    X = np.asarray(table(n, d, dtype), order=order)
    model = PCA(k, svd_solver=solver).fit(X)
    assert_exact(model, X)
    variances = np.linalg.svd(centred(X), compute_uv=False) ** 2 / (n - 1)
    close = {"rtol": 3e-4 if dtype == np.float32 else 1e-9, "atol": 1e-12}
    assert_allclose(model.explained_variance_ratio_, variances[:k] / variances.sum(), **close)
    assert_allclose(model.noise_variance_, variances[k:].sum() / max(X.shape[1] - k, 1), **close)
    assert_allclose(model.mean_, X.mean(axis=0, dtype=float), **close)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("n", "d", "k", "route"),
    [
        (60_001, 7, 3, "covariance_eigh"),
        (9001, 130, 9, "covariance_eigh"),
        (1300, 1100, 400, "covariance_eigh"),
        (97, 30_001, 20, "gram"),
        (2400, 2000, 4, "krylov"),
    ],
)
def test_the_default_route_on_threaded_sizes(dtype, n, d, k, route):
    X = table(n, d, dtype, 1 / np.sqrt(np.arange(1, min(n, d, 500) + 1)))
    model = PCA(k).fit(X)
    assert model.solver_ == route
    assert_exact(model, X)


@pytest.mark.parametrize("name", ["iris", "usarrests", "airquality", "oilflow", "tep_d00"])
@pytest.mark.parametrize("scale", [False, True])
def test_matches_prcomp(name, scale):
    X, r = from_r(name)
    model, suffix = PCA(scale=scale).fit(X[~np.isnan(X).any(axis=1)]), "_scaled" * scale
    rotation = r["rotation" + suffix]
    assert_allclose(np.sqrt(model.explained_variance_), r["sdev" + suffix], rtol=1e-9)
    assert_allclose(align(model.components_[: rotation.shape[1]].T, rotation), rotation, atol=1e-9)
    assert_allclose(model.mean_, r["mean"], rtol=1e-13)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("count", [3, 0.9, "mle"])
def test_matches_scikit_learn(whiten, count):
    X = factors(300, 12, 4)[0]
    ours = PCA(count, whiten=whiten).fit(X)
    theirs = decomposition.PCA(count, whiten=whiten, svd_solver="full").fit(X)
    for name in vars(theirs):
        if name.endswith("_"):
            assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10)
    scores = theirs.transform(X)
    assert_allclose(ours.transform(X), scores, atol=1e-9)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-9)
    theirs.whiten = False
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-10)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-10)


@pytest.mark.parametrize("load", ["iris", "wine", "digits", "breast_cancer", "diabetes"])
def test_mle_agrees_with_scikit_learn_on_its_data(load):
    X = getattr(datasets, f"load_{load}")().data
    expected = decomposition.PCA("mle", svd_solver="full").fit(X[:, X.std(axis=0) > 0])
    assert PCA("mle").fit(X).n_components_ == expected.n_components_


@pytest.mark.parametrize("solver", EXACT)
@pytest.mark.parametrize("shape", [(400, 150), (150, 400)])
def test_a_fraction_keeps_the_fewest_that_exceed_it(solver, shape):
    X = table(*shape)
    shares = np.cumsum(np.linalg.svd(centred(X), compute_uv=False) ** 2)
    model = PCA(0.75, svd_solver=solver).fit(X)
    assert model.n_components_ == np.searchsorted(shares / shares[-1], 0.75) + 1
    assert_exact(model, X)


@pytest.mark.parametrize("solver", EXACT)
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("shape", [(200, 90), (80, 200)])
def test_scale_center_and_weights(solver, center, shape):
    X = table(*shape) * np.logspace(-100, 100, shape[1])
    weights = np.random.default_rng(0).integers(4, size=len(X))
    repeated = np.repeat(X, weights, axis=0)
    X[weights == 0] = 1e300
    model = PCA(3, svd_solver=solver, scale=True, center=center).fit(X, sample_weight=weights)
    assert_exact(model, repeated)
    scores = centred(repeated, scale=True, center=center) @ model.components_.T
    assert_allclose(model.transform(repeated), scores, atol=1e-10)
    assert_allclose(
        model.noise_variance_, PCA(3, scale=True, center=center).fit(repeated).noise_variance_
    )


def test_scaled_model_speaks_in_the_inputs_units():
    X = table(200, 5) * [1, 10, 100, 0.1, 1]
    model = PCA(scale=True, whiten=True).fit(X)
    covariance = np.cov(X, rowvar=False)
    assert_allclose(model.scale_, X.std(axis=0, ddof=1))
    assert_allclose(model.inverse_transform(model.transform(X)), X)
    assert_allclose(model.get_covariance(), covariance)
    assert_allclose(model.loadings_ @ model.loadings_.T, np.corrcoef(X, rowvar=False))
    assert_allclose(
        model.score_samples(X), stats.multivariate_normal(X.mean(axis=0), covariance).logpdf(X)
    )
    assert PCA(2, scale=True).fit(np.c_[X, np.full(200, 0.1)]).scale_[-1] == 1


def test_randomized_honours_its_arguments():
    X = np.random.default_rng(0).standard_normal((300, 120))
    exact = PCA(5).fit(X).singular_values_

    def error(**options):
        return np.abs(
            PCA(5, svd_solver="randomized", **options).fit(X).singular_values_ / exact - 1
        ).max()

    assert error(iterated_power=60) < 1e-6 < error() < error(iterated_power=0)
    assert error(n_oversamples=115) < 1e-12
    assert error() == error(random_state=0) != error(random_state=1)


def test_small_noise_variance_is_not_lost_to_cancellation():
    values = np.r_[1, 0.5, np.full(98, 1e-9)]
    for solver in EXACT:
        model = PCA(2, svd_solver=solver).fit(with_spectrum(300, 100, values))
        assert_allclose(model.noise_variance_, 1e-18 / 299, rtol=1e-6)


def test_no_components():
    X = table(30, 4)
    model = PCA(0).fit(X)
    assert model.transform(X).shape == (30, 0)
    assert_allclose(model.inverse_transform(model.transform(X))[0], X.mean(axis=0))
    assert_allclose(model.noise_variance_, X.var(axis=0, ddof=1).mean())


def test_in_a_grid_search():
    X, y = datasets.load_wine(return_X_y=True)
    pipeline = make_pipeline(PCA(scale=True), LogisticRegression())
    search = GridSearchCV(pipeline, {"pca__n_components": [1, 5]}, cv=3).fit(X, y)
    assert search.best_params_ == {"pca__n_components": 5}
    assert search.best_score_ > 0.9


def test_a_read_only_memmap_with_progress(tmp_path, capsys):
    images = np.random.default_rng(0).integers(256, size=(3000, 64), dtype=np.uint8)
    np.save(tmp_path / "images.npy", images)
    model = PCA(3, verbose=True).fit(np.load(tmp_path / "images.npy", mmap_mode="r"))
    assert_array_equal(model.components_, PCA(3).fit(images.astype(float)).components_)
    assert "3000/3000" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"n_components": 9},
            r"n_components=9 must be between 0 and min\(n_samples, n_features\)=4",
        ),
        ({"n_components": -1}, "'n_components' parameter"),
        ({"n_components": 1.0}, "'n_components' parameter"),
        ({"n_components": 0, "svd_solver": "arpack"}, "between 1 and"),
        ({"n_components": 0.5, "svd_solver": "randomized"}, "exact solver"),
        ({"svd_solver": "magic"}, "'svd_solver' parameter"),
        ({"whiten": "yes"}, "'whiten' parameter"),
        ({"tol": np.nan}, "'tol' parameter"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        PCA(**options).fit(table(20, 4))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.r_[np.ones(9), -1], "-1 at row 9"),
        (np.r_[np.nan, np.ones(9)], "NaN at row 0"),
        (np.zeros(10), "zero"),
        (np.ones(9), r"shape \(10,\)"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        PCA().fit(table(10, 3), sample_weight=weights)


def test_a_fraction_must_be_exceeded_by_the_reported_ratios():
    X = table(50, 8)
    for count, share in enumerate(PCA().fit(X).explained_variance_ratio_.cumsum()[:-1], 2):
        assert PCA(share).fit(X).n_components_ == count

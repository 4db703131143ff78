import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import factors, from_r
from scipy import special, stats
from sklearn.metrics import adjusted_rand_score

from pcakit import PPCA, MixturePPCA


def planes(d, seed=0, missing=0.0):
    """Three planes through the origin."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=900)
    bases = np.eye(3)[[[0, 1], [1, 2], [2, 0]]] if d == 3 else rng.standard_normal((3, 2, d))
    X = np.einsum("ik,ikd->id", rng.standard_normal((900, 2)), bases[labels])
    X += 0.01 * rng.standard_normal(X.shape)
    return np.where(rng.random(X.shape) < missing, np.nan, X), labels


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("d", "missing"), [(3, 0), (10, 0), (10, 0.2)])
def test_separates_three_crossing_planes(seed, d, missing):
    X, labels = planes(d, seed, missing)
    model = MixturePPCA(3, n_latent=2, random_state=seed).fit(X)
    assert adjusted_rand_score(labels, model.predict(X)) > 0.9
    assert (np.diff(model.log_likelihood_history_) >= 0).all()


def test_beats_one_ppca_on_oil_flow():
    X = from_r("oilflow")[0]
    assert (
        MixturePPCA(3, n_latent=2).fit(X[::2]).score(X[1::2])
        > PPCA(2).fit(X[::2]).score(X[1::2]) + 2
    )


def test_matches_the_gaussian_formulas():
    X = factors(70, 5, 2, noise=1, missing=0.2)[0] + 50
    model = MixturePPCA(3).fit(X)
    covariances = model.loadings_ @ model.loadings_.transpose(0, 2, 1) + model.noise_variance_[
        :, None, None
    ] * np.eye(5)
    found = zip(
        X, model.score_samples(X), model.predict_proba(X), *model.impute(X, True), strict=True
    )
    for row, density, shares, filled, spread in found:
        seen, logs, means, variances = ~np.isnan(row), [], [], []
        for weight, mean, C in zip(model.weights_, model.means_, covariances, strict=True):
            block = C[np.ix_(seen, seen)]
            logs.append(
                np.log(weight) + stats.multivariate_normal(mean[seen], block).logpdf(row[seen])
            )
            means.append(mean + np.linalg.solve(block, (row - mean)[seen]) @ C[seen])
            variances.append(np.diag(C - C[:, seen] @ np.linalg.solve(block, C[seen])))
        assert_allclose(density, special.logsumexp(logs))
        assert_allclose(shares, special.softmax(logs), atol=1e-9)
        assert_allclose(filled, shares @ means)
        assert_allclose(spread**2, shares @ (variances + (means - filled) ** 2), atol=1e-8)


def test_one_cluster_is_ppca():
    X = factors(200, 6, 2)[0]
    mixture, single = MixturePPCA(1, n_latent=2, tol=1e-12).fit(X), PPCA(2).fit(X)
    assert_allclose(mixture.bic(X), single.bic(X))
    assert_allclose(mixture.loadings_[0], single.loadings_, atol=1e-5)


@pytest.mark.parametrize(
    "X",
    [
        np.repeat(np.eye(3), 10, axis=0),
        factors(8, 3, 1)[0],
        np.r_[factors(50, 3, 1)[0], [[1e6, 0, 0]]],
    ],
    ids=["three points", "few rows", "outlier"],
)
def test_clusters_may_empty_or_collapse(X):
    with pytest.warns(UserWarning, match="collapsed"):
        model = MixturePPCA(6).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    assert (model.noise_variance_ > 0).all()
    assert_allclose(model.weights_.sum(), 1)


def test_samples_follow_the_clusters():
    X = np.r_[factors(300, 3, 1)[0], factors(100, 3, 1, seed=1)[0] + 30]
    model = MixturePPCA().fit(X)
    rows = model.sample(50_000, 0)
    assert_allclose(np.bincount(model.predict(rows)) / 50_000, [0.75, 0.25], atol=0.01)
    assert_allclose(rows.mean(axis=0), X.mean(axis=0), atol=0.3)


def clusters(distance, missing=0.0):
    """Two lines with noise variances 0.01 and 0.04."""
    rng = np.random.default_rng(0)
    parts = [factors(300, 6, 1, noise, seed=i)[0] for i, noise in enumerate((0.1, 0.2))]
    X = np.r_[parts[0], parts[1][:200] + distance]
    return np.where(rng.random(X.shape) < missing, np.nan, X)


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(("distance", "dtype"), [(30, "d"), (1e4, "f"), (1e5, "d"), (1e9, "d")])
def test_the_noise_does_not_depend_on_the_distance_between_clusters(distance, dtype, missing):
    model = MixturePPCA().fit(clusters(distance, missing).astype(dtype))
    assert model.converged_
    assert_allclose(model.noise_variance_, [0.01, 0.04], rtol=0.15)


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("sentinel", [-999, 9999, 1e9])
def test_a_sentinel_takes_a_cluster_and_spoils_no_other(sentinel, missing):
    X = clusters(30, missing)
    X[7, 2] = sentinel
    with pytest.warns(UserWarning, match=r"clusters \[2\], of \[[12]\] rows, have collapsed"):
        model = MixturePPCA(3).fit(X)
    assert not model.converged_
    assert_allclose(model.noise_variance_[:2], [0.01, 0.04], rtol=0.15)

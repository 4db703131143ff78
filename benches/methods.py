"""The benchmark rows of the methods beyond PCA."""

import data
import numpy as np
import peers
from row import Row, relative_to
from sklearn import decomposition as sk

import pcakit


def mahalanobis(n, d):
    X = data.table(n, d)
    peer = {"NumPy": lambda: peers.mahalanobis(X)}
    return Row(
        f"mahalanobis, {n:,}×{d}",
        lambda: pcakit.mahalanobis(X),
        peer,
        relative_to(peers.mahalanobis(X)),
    )


def ppca(n, d, k):
    X = data.factors_with_gaps(n, d, k, 0.2)

    def ours(**options):
        model = pcakit.PPCA(k, **options).fit(X)
        return model.mean_, model.loadings_, model.noise_variance_

    def ppca_rs():
        from ppca_rs import Dataset, PPCATrainer

        model = PPCATrainer(Dataset(X)).train(state_size=k, n_iters=20, quiet=True)
        return model.mean.ravel(), model.transform, model.isotropic_noise**2

    best = peers.ppca_log_likelihood(X, *ours(tol=1e-12))
    return Row(
        f"PPCA({k}), {n:,}×{d}, 20% missing",
        ours,
        {"NumPy, 20 EM steps": lambda: peers.ppca_em(X, k, 20)},
        lambda found: abs(best - peers.ppca_log_likelihood(X, *found)) / n,
        {"ppca-rs, 20 steps": ppca_rs},
    )


def robust(n, d):
    """The error is the largest of the mean, whose true value is zero."""
    from sklearn.covariance import MinCovDet

    X = data.contaminated(n, d)
    return Row(
        f"Gaussian(robust=True), {n:,}×{d}, a tenth shifted",
        lambda: pcakit.Gaussian(robust=True).fit(X).mean_,
        {"scikit-learn": lambda: MinCovDet(random_state=0).fit(X).location_},
        lambda mean: np.abs(mean).max(),
    )


def choose(n, d):
    """The error is the explained variance ratio that the chosen count leaves out."""
    X = data.table(n, d)
    route = peers.covariance_pca if n >= d else peers.gram_pca
    spectrum = route(X, min(n - 1, d))[0]

    def shuffled():
        rng = np.random.default_rng(0)
        found = [route(rng.permuted(X, axis=0) if i else X, len(spectrum))[0] for i in range(40)]
        return np.argmin(np.r_[found[0] > np.quantile(found[1:], 0.95, axis=0), False])

    return Row(
        f"choose_n_components, {n:,}×{d}",
        lambda: pcakit.diagnostics.choose_n_components(X).n_components,
        {"40 shuffled NumPy fits": shuffled},
        lambda count: spectrum[count:].sum() / spectrum.sum(),
    )


def gaussian_fit(n, d):
    """The error is the largest relative one of some rows' squared distances."""
    from scipy.linalg import solve_triangular

    X = data.table(n, d, np.float32)

    def cholesky(X):
        mean = X.mean(axis=0)
        Z = X - mean
        return mean, np.linalg.cholesky(Z.T @ Z / (n - 1))

    def distances(found):
        if isinstance(found, pcakit.Gaussian):
            return found.mahalanobis(X[:100], squared=True)
        return (solve_triangular(found[1], (X[:100] - found[0]).T, lower=True) ** 2).sum(axis=0)

    error = relative_to(distances(cholesky(X.astype(float))))
    return Row(
        f"Gaussian().fit, {n:,}×{d} float32",
        lambda: pcakit.Gaussian().fit(X),
        {"NumPy": lambda: cholesky(X)},
        lambda found: error(distances(found)),
    )


def resamples(n, d, k, count):
    """The error is that of the intervals' middles, which chance alone puts near 1e-2."""
    X = data.table(n, d)
    model = pcakit.PCA(k).fit(X)

    def loop():
        draws = np.random.default_rng(0).integers(n, size=(count, n))
        found = [peers.covariance_pca(X[draw], k)[0] for draw in draws]
        return np.quantile(found, [0.025, 0.975], axis=0)

    return Row(
        f"bootstrap, {count} resamples of {n:,}×{d}, k={k}",
        lambda: pcakit.diagnostics.bootstrap(model, X, n_resamples=count).explained_variance,
        {"NumPy loop": loop},
        lambda ends: relative_to(model.explained_variance_)(np.mean(ends, axis=0)),
    )


def kernel(n, d, k):
    X = data.table(n, d)

    def fit(estimator, **options):
        return lambda: estimator(k, kernel="rbf", **options).fit(X).eigenvalues_

    peer = fit(sk.KernelPCA, eigen_solver="arpack")
    return Row(
        f"KernelPCA({k}), RBF, {n:,}×{d}",
        fit(pcakit.KernelPCA),
        {"scikit-learn arpack": peer},
        relative_to(peer()),
    )


def ica(n, d):
    X, mixing = data.mixed_sources(n, d)

    def amari(unmixing):
        P = np.abs(unmixing @ mixing)
        return ((P.sum(0) / P.max(0)).sum() + (P.sum(1) / P.max(1)).sum() - 2 * d) / (
            2 * d * (d - 1)
        )

    return Row(
        f"FastICA, {n:,}×{d}",
        lambda: pcakit.FastICA().fit(X).components_,
        {
            "scikit-learn eigh": lambda: (
                sk.FastICA(whiten_solver="eigh", random_state=0).fit(X).components_
            )
        },
        amari,
    )


def factors(n, d, k, missing=0.0):
    """The error is how far the log-likelihood per row falls short of the best found."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, k)) @ rng.standard_normal((k, d))
    X += rng.uniform(0.5, 3, d) * rng.standard_normal((n, d))
    X[rng.random(X.shape) < missing] = np.nan
    best = pcakit.FactorAnalysis(k).fit(X).score(X)
    name, peer = ("our PPCA", pcakit.PPCA) if missing else ("scikit-learn", sk.FactorAnalysis)
    return Row(
        f"FactorAnalysis({k}), {n:,}×{d}, {missing:.0%} missing",
        lambda: pcakit.FactorAnalysis(k).fit(X),
        {name: lambda: peer(k).fit(X)},
        lambda model: best - model.score(X),
    )

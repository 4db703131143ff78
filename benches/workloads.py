"""Each benchmark row: its data, its contenders, and how an answer's error is measured."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import data
import gpt2
import numpy as np
import peers
import scipy.linalg
import two_tables
from sklearn import decomposition as sk

import pcakit


@dataclass
class Row:
    work: str
    ours: Callable[[], Any]
    #: The ratio is against the fastest of these.
    peers: dict[str, Callable[[], Any]]
    error: Callable[[Any], float]
    #: Shown for comparison only.
    others: dict[str, Callable[[], Any]] = field(default_factory=dict)
    #: Calls per timing, for work too short to time once.
    calls: int = 1


def relative_to(exact):
    return lambda found: float(np.max(np.abs(found / exact - 1)))


def variances(estimator, X, k, **options):
    return lambda: estimator(k, **options).fit(X).explained_variance_


def exact_variances(X, k):
    route = peers.covariance_pca if X.shape[0] >= X.shape[1] else peers.gram_pca
    return route(X.astype(np.float64), k)[0]


def pca(n, d, k, dtype=np.float64, order="C", peer="scikit-learn", calls=1):
    X = np.asarray(data.table(n, d, dtype), order=order)
    default = {"scikit-learn": variances(sk.PCA, X, k)}
    listed = {
        "scikit-learn": default | {"NumPy": lambda: peers.covariance_pca(X, k)[0]}
        if calls == 1
        else default,
        "gram": {"NumPy": lambda: peers.gram_pca(X, k)[0]},
        "arpack": {"scikit-learn arpack": variances(sk.PCA, X, k, svd_solver="arpack")},
    }[peer]
    work = f"PCA({k}), {n:,}×{d:,} {np.dtype(dtype)}{', Fortran order' if order == 'F' else ''}"
    others = {} if "scikit-learn" in listed else default
    return Row(
        work, variances(pcakit.PCA, X, k), listed, relative_to(exact_variances(X, k)), others, calls
    )


def activations(n, size, make=data.activations):
    """The peer computes in float64, since float32 loses the small variances."""
    X = make(n, size)
    return Row(
        f"PCA(), {n:,}×{X.shape[1]} float32 activations",
        variances(pcakit.PCA, X, None),
        {"NumPy in float64": lambda: exact_variances(X, None)},
        relative_to(exact_variances(X, None)),
        {"scikit-learn": variances(sk.PCA, X, None)},
    )


def halves(n, d, k):
    X = data.table(n, d, np.float32).astype(np.float16)
    return Row(
        f"PCA({k}), {n:,}×{d:,} float16",
        variances(pcakit.PCA, X, k),
        {"pcakit on a float32 copy": variances(pcakit.PCA, X.astype(np.float32), k)},
        relative_to(exact_variances(X, k)),
    )


def real(make, n, size, k, calls=1):
    """A fit of `make(n, size)`. The peers get integers as float32, converted beforehand."""
    X = make(n, size)
    floats = X if X.dtype.kind == "f" else X.astype(np.float32)
    route = peers.covariance_pca if X.shape[0] >= X.shape[1] else peers.gram_pca
    # Centring and repeated rows leave variances of zero, which have no relative error.
    exact = exact_variances(X, k)
    exact = exact[exact > 1e-12 * exact[0]]
    return Row(
        f"PCA({k or ''}), {n:,}×{X.shape[1]:,} {X.dtype}",
        variances(pcakit.PCA, X, k),
        {"scikit-learn": variances(sk.PCA, floats, k), "NumPy": lambda: route(floats, k)[0]},
        lambda found: relative_to(exact)(found[: len(exact)]),
        calls=calls,
    )


def few_rows(n, d):
    X = data.table(n, d)
    exact = np.cov(X, rowvar=False)
    return Row(
        f"covariance, {n}×{d:,}",
        lambda: pcakit.covariance(X),
        {"NumPy": lambda: np.cov(X, rowvar=False)},
        lambda found: np.abs(found - exact).max() / exact.max(),
    )


def sparse_scores(n, d, entries, k):
    X = data.topics(n, d, entries).astype(np.float32)
    model = pcakit.PCA(k).fit(X)
    axes = np.ascontiguousarray(model.components_.T)
    exact = (X[:1000].toarray() - model.mean_.astype(float)) @ axes
    return Row(
        f"transform to {k}, {n:,}×{d:,} float32 CSR, {entries} entries a row",
        lambda: model.transform(X),
        {"SciPy": lambda: X @ axes - model.mean_ @ axes},
        lambda found: np.abs(found[:1000] - exact).max(),
    )


def queries(n, d, entries, k):
    X = data.topics(max(n, 2000), d, entries).astype(np.float32)
    model, rows = pcakit.TruncatedSVD(k).fit(X[:2000]), X[:n]
    theirs, axes = sk.TruncatedSVD(k), np.ascontiguousarray(model.components_.T)
    theirs.components_, theirs.n_features_in_ = model.components_, d
    both = {"scikit-learn": lambda: theirs.transform(rows)}, {"SciPy": lambda: rows @ axes}
    listed, others = both if n == 1 else both[::-1]
    exact = rows[:1000] @ axes.astype(float)
    return Row(
        f"TruncatedSVD({k}).transform, {n:,}×{d:,} float32 CSR, {entries} entries a row",
        lambda: model.transform(rows),
        listed,
        lambda found: np.abs(found[:1000] - exact).max(),
        others,
        calls=50 if n == 1 else 1,
    )


def transform(n, d, k):
    X = data.table(n, d)
    ours, theirs = pcakit.PCA(k).fit(X), sk.PCA(k).fit(X)
    exact = np.abs((X[:1000] - ours.mean_) @ ours.components_.T)
    return Row(
        f"transform, {n:,}×{d} to {k}",
        lambda: ours.transform(X),
        {"scikit-learn": lambda: theirs.transform(X)},
        lambda found: np.abs(np.abs(found[:1000]) - exact).max(),
    )


def serve(count, d, k, frozen=False):
    """Whitened scores, beside a product with the matrix transposed and scaled beforehand."""
    X = data.embeddings(5000, d)
    model, x = pcakit.PCA(k, whiten=True).fit(X), X[:count].copy()
    matrix = model.components_.T / np.sqrt(model.explained_variance_.astype(float))
    exact = (x - X.mean(axis=0, dtype=float)) @ matrix
    W, b = np.ascontiguousarray(matrix, "f"), (model.mean_ @ matrix).astype("f")
    return Row(
        f"whitened {'projection' if frozen else 'transform'} to {k}, {count}×{d} float32",
        partial((model.projection() if frozen else model).transform, x),
        {"NumPy": lambda: x @ W - b},
        lambda found: np.abs(found - exact).max(),
        calls=40_000 // (count + 8),
    )


ROW_CALLS = {
    "scores": "transform",
    "back": "inverse_transform",
    "zca": "ZCA whitening",
    "distance": "Mahalanobis distance",
}


def one_row(call, side, k):
    """A call on one float32 patch, beside the bare expression on the model's own arrays."""
    X = data.patches(20_000, side)
    x = X[:1].copy()
    if call in ("scores", "back"):
        model = pcakit.PCA(k, whiten=True).fit(X)
        mean, axes, root = model.mean_, model.components_, np.sqrt(model.explained_variance_)
        t = model.transform(x)
        ours, bare = {
            "scores": (lambda: model.transform(x), lambda: (x - mean) @ axes.T / root),
            "back": (lambda: model.inverse_transform(t), lambda: (t * root) @ axes + mean),
        }[call]
    elif call == "zca":
        model = pcakit.Whitener(ridge=1e-3).fit(X)
        mean, matrix = model.mean_, model.whitening_matrix_
        ours, bare = lambda: model.transform(x), lambda: (x - mean) @ matrix.T
    else:
        model = pcakit.Gaussian(shrinkage=0.01).fit(X)
        mean, precision = model.mean_, model.precision_
        ours = partial(model.mahalanobis, x)

        def bare():
            z = x - mean
            return np.sqrt(((z @ precision) * z).sum(axis=1))

    exact = bare()
    return Row(
        f"{ROW_CALLS[call]} of one float32 patch of {X.shape[1]} values",
        ours,
        {"NumPy": bare},
        lambda found: np.abs(found - exact).max() / np.abs(exact).max(),
        calls=2000,
    )


def eigh(d, k, dtype=np.float64):
    A = np.cov(data.table(3 * d, d), rowvar=False).astype(dtype)
    peer = {"NumPy": lambda: np.linalg.eigh(A)}
    if dtype == np.float32:
        peer = {"SciPy evd": lambda: scipy.linalg.eigh(A, driver="evd")}
    if k:
        peer = {"SciPy": lambda: scipy.linalg.eigh(A, subset_by_index=(d - k, d - 1))}
    return Row(
        f"eigh, {d}×{d} {A.dtype}, {k or 'all'} vectors",
        lambda: pcakit.linalg.eigh(A, k),
        peer,
        lambda found: np.abs(A.astype(float) @ found[1] - found[1] * found[0]).max() / found[0][-1],
    )


def svd(n, d, make=data.table):
    X = make(n, d)
    return Row(
        f"thin SVD, {n:,}×{d}",
        lambda: pcakit.linalg.svd(X),
        {"NumPy": lambda: np.linalg.svd(X, full_matrices=False)},
        lambda found: np.abs((found[0] * found[1]) @ found[2] - X).max(),
    )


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


def batch(size, n, d, k):
    Xs = np.random.default_rng(0).standard_normal((size, n, d))
    return Row(
        f"fit_batch, {size:,} of {n}×{d}, k={k}",
        lambda: pcakit.fit_batch(Xs, k).explained_variance_,
        {"NumPy": lambda: peers.stacked_pca(Xs, k)[0]},
        relative_to(peers.stacked_pca(Xs, k)[0]),
    )


def normals(n, neighbours):
    from scipy.spatial import KDTree

    rng = np.random.default_rng(0)
    P = rng.standard_normal((n, 3))
    P *= (1 + 1e-3 * rng.standard_normal((n, 1))) / np.linalg.norm(P, axis=1, keepdims=True)
    near = KDTree(P).query(P, neighbours, workers=-1)[1]
    compact = P.astype(np.float32), near.astype(np.uint32).ravel()
    starts = np.arange(0, near.size + 1, neighbours, dtype=np.uint32)

    def pgeof():
        import pgeof

        pgeof.compute_features(*compact, starts)
        return np.nan

    return Row(
        f"fit_batch(indices=), {n:,} points with {neighbours} neighbours",
        lambda: pcakit.fit_batch(P, 3, indices=near).explained_variance_,
        {"NumPy": lambda: peers.stacked_pca(P[near], 3)[0]},
        relative_to(peers.stacked_pca(P[near], 3)[0]),
        {"pgeof, in float32": pgeof},
    )


def rolling(n, d, window, k):
    X = data.table(n, d)
    windows = np.lib.stride_tricks.sliding_window_view(X, window, axis=0).transpose(0, 2, 1)
    return Row(
        f"fit_rolling, {n:,}×{d}, window {window}, k={k}",
        lambda: pcakit.fit_rolling(X, window, k).explained_variance_,
        {"NumPy": lambda: peers.stacked_pca(windows, k)[0]},
        relative_to(peers.stacked_pca(windows, k)[0]),
    )


def long_windows(n, d, window, k):
    """The peer has as many windows, a hundredth as long: a ratio near 1 is a flat cost."""
    X = data.table(n + window, d)
    X[:, 0], X[:, 1], X[n // 4, 2] = 0.1, 1e7 * X[:, 1], np.nan

    def fit(length):
        batch = pcakit.fit_rolling(X[: n + length], length, k, on_error="nan")
        return batch.explained_variance_[-1, 0]

    return Row(
        f"fit_rolling, {n:,} windows of {window:,}×{d} with a NaN, a constant and a large column",
        partial(fit, window),
        {"pcakit, short windows": partial(fit, window // 100)},
        relative_to(exact_variances(X[-window:], 1)[0]),
    )


def batch_distance(size, d):
    rng, ridge = np.random.default_rng(0), 0.01
    Xs = rng.standard_normal((size, 2 * d, d), np.float32) / np.arange(1, d + 1, dtype="f") ** 0.5
    fits, rows = pcakit.fit_batch(Xs), rng.standard_normal((size, 1, d), np.float32)
    means = Xs.mean(axis=1, keepdims=True, dtype=float)
    precisions = np.linalg.inv([np.cov(X.T) + ridge * np.eye(d) for X in Xs])

    def distances(means, precisions):
        centred = rows - means
        return np.sqrt((centred @ precisions * centred).sum(axis=2))

    return Row(
        f"PCABatch.mahalanobis(ridge={ridge}), one row for each of {size} fits of {d} columns",
        lambda: fits.mahalanobis(rows, ridge=ridge),
        {"NumPy": partial(distances, means.astype("f"), precisions.astype("f"))},
        relative_to(distances(means, precisions)),
        calls=20,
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


def stream(n, d, k, batches, in_use=False):
    X = data.table(n, d)

    def feed(estimator):
        model = estimator(k)
        for part in np.array_split(X, batches):
            model.partial_fit(part)
            if in_use:
                model.transform(part)
        return model.explained_variance_

    return Row(
        f"IncrementalPCA({k}), {n:,}×{d} in {batches} batches{', each transformed' * in_use}",
        partial(feed, pcakit.IncrementalPCA),
        {"scikit-learn": partial(feed, sk.IncrementalPCA)},
        relative_to(exact_variances(X, k)),
    )


def sparse(n, d, entries, k, name="PCA"):
    X, solver = data.topics(n, d, entries), "svd_solver" if name == "PCA" else "algorithm"
    peer = variances(getattr(sk, name), X, k, **{solver: "arpack"})
    work, ours = f"{name}({k}), {n:,}×{d:,} CSR, {entries} entries a row", getattr(pcakit, name)
    return Row(work, variances(ours, X, k), {"scikit-learn arpack": peer}, relative_to(peer()))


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


def dask(n, d, k):
    import dask.array as da

    X = data.table(n, d)
    chunked = da.from_array(X, chunks=(n // 10, d), name=False)

    def dask_ml():
        from dask_ml.decomposition import PCA

        return variances(PCA, chunked, k)()

    ours, peer = (
        variances(pcakit.PCA, chunked, k),
        {"Dask cov and eigh": lambda: np.linalg.eigvalsh(da.cov(chunked.T).compute())[::-1][:k]},
    )
    return Row(
        f"PCA({k}), {n:,}×{d} in 10 Dask chunks",
        ours,
        peer,
        relative_to(exact_variances(X, k)),
        {"dask-ml": dask_ml},
    )


SERVED = (8, 0.6), (64, 0.8), (1024, 1)
F32 = {"dtype": np.float32}


def photo(dtype):
    return partial(real, partial(data.patches, dtype=dtype))


#: For each name: the target ratio, the row, its sizes, and nearby odd sizes.
ROWS = {
    "photo": (1.5, photo(np.float32), (100_000, 16, 50), (91_001, 17, 41)),
    "photo-many": (1.4, photo(np.float32), (100_000, 16, 500), (91_001, 15, 470)),
    "photo-all": (1.3, photo(np.float64), (50_000, 16, None), (47_001, 17, None)),
    "photo-bytes": (2, photo(np.uint8), (100_000, 16, 50), (91_001, 15, 41)),
    "photo-wide": (1, photo(np.float32), (400, 256, None), (371, 241, None)),
    "genotypes": (3, partial(real, data.genotypes), (2000, 50_000, 10), (1901, 47_003, 13)),
    "mixed-units": (2.5, partial(real, data.mixed_units), (500_000, 64, 10), (470_003, 67, 7)),
    "middling": (2.5, partial(real, data.table, calls=50), (1000, 100, 10), (1103, 93, 7)),
    **{
        f"row-{call}": (0.7, one_row, (call, 16, 50), (call, 15, 43))
        for call in ("scores", "back", "zca", "distance")
    },
    **{f"serve-{n}": (goal, serve, (n, 384, 128), (n + 1, 371, 121)) for n, goal in SERVED},
    **{
        f"frozen-{n}": (1.2, partial(serve, frozen=True), (n, 384, 128), (n + n // 8, 371, 121))
        for n in (1, 8, 64)
    },
    "svd-square": (1.3, partial(svd, make=data.noise), (1200, 1200), (1103, 1103)),
    "svd-low-rank": (1.5, partial(svd, make=data.low_rank), (5000, 600), (4703, 571)),
    "eigh-single": (1, partial(eigh, **F32), (1500, None), (1399, None)),
    "few-rows": (1.2, few_rows, (100, 5000), (93, 4703)),
    "sparse-scores": (2, sparse_scores, (50_000, 20_000, 200, 50), (47_001, 21_003, 180, 41)),
    "query": (10, queries, (1, 30_000, 20, 100), (1, 28_001, 22, 93)),
    "queries": (1.5, queries, (80_000, 30_000, 20, 100), (77_001, 28_001, 22, 93)),
    "activations": (1.3, activations, (6144, 768), (5701, 731)),
    "activations-gpt2": (1.3, partial(activations, make=gpt2.activations), (6144, 3), (5701, 2)),
    "stream-in-use": (1.5, partial(stream, in_use=True), (5000, 500, 10, 100), (4703, 471, 7, 89)),
    "stream-rows": (2, stream, (4000, 1500, 10, 200), (3701, 1399, 13, 161)),
    "normals": (30, normals, (200_000, 30), (190_001, 27)),
    "rolling": (8, rolling, (5000, 30, 500, 3), (4703, 27, 471, 4)),
    "rolling-long": (None, long_windows, (20_000, 8, 20_000, 3), (19_001, 7, 17_003, 4)),
    "batch-distance": (1.2, batch_distance, (784, 100), (729, 93)),
    "robust": (20, robust, (10_000, 20), (9001, 23)),
    "choose-tall": (1, choose, (20_000, 100), (19_001, 93)),
    "choose-wide": (0.3, choose, (60, 400), (57, 431)),
    "bootstrap": (None, resamples, (1000, 20, 3, 1000), (1103, 23, 4, 900)),
    "factors": (30, factors, (20_000, 100, 10), (19_001, 93, 11)),
    "factors-wide": (2, factors, (2000, 800, 5), (1901, 743, 6)),
    "gaussian-fit": (1.3, gaussian_fit, (30_000, 768), (28_001, 731)),
    "factors-gaps": (None, partial(factors, missing=0.2), (20_000, 100, 10), (19_001, 93, 11)),
    "narrow": (5, pca, (4_000_000, 8, 3), (3_700_001, 7, 2)),
    "tall": (3, pca, (500_000, 64, 10), (470_003, 67, 7)),
    "columns": (2, partial(pca, order="F"), (500_000, 64, 10), (470_003, 61, 13)),
    "images": (1.5, partial(pca, **F32), (70_000, 784, 50), (61_001, 811, 37)),
    "wide": (1.5, partial(pca, peer="gram", **F32), (400, 200_000, 50), (371, 190_001, 41)),
    "square": (3, partial(pca, peer="arpack"), (8000, 4000, 20), (7001, 4303, 15)),
    "halves": (0.9, halves, (6144, 2048, 50), (5701, 1901, 41)),
    "small": (12, partial(pca, calls=200), (150, 4, 2), (131, 5, 3)),
    "transform": (2, transform, (500_000, 64, 10), (470_003, 67, 7)),
    "eigh": (1, eigh, (1500, None), (1399, None)),
    "eigh-top": (2, eigh, (1500, 50), (1601, 41)),
    "svd": (2, svd, (20_000, 300), (19_001, 277)),
    "mahalanobis": (3, mahalanobis, (500_000, 64), (470_003, 59)),
    "ppca": (12, ppca, (20_000, 100, 10), (19_001, 93, 11)),
    "batch-3": (30, batch, (200_000, 30, 3, 3), (190_001, 27, 3, 2)),
    "batch-8": (6, batch, (20_000, 100, 8, 3), (19_001, 93, 7, 4)),
    "batch-32": (3, batch, (2000, 256, 32, 5), (1901, 241, 35, 7)),
    "stream": (10, stream, (500_000, 64, 10, 50), (470_003, 67, 7, 43)),
    "sparse": (3, sparse, (50_000, 20_000, 200, 50), (47_001, 21_003, 180, 41)),
    "truncated": (
        3,
        partial(sparse, name="TruncatedSVD"),
        (50_000, 20_000, 200, 50),
        (47_001, 21_003, 180, 41),
    ),
    "kernel": (3, kernel, (5000, 50, 10), (4703, 47, 13)),
    "ica": (4, ica, (100_000, 32), (93_001, 29)),
    "pls": (1.5, partial(two_tables.pls, Row), (100_000, 400, 5, 20), (93_001, 371, 3, 17)),
    "pls-cv": (
        3,
        partial(two_tables.pls_cv, Row),
        (100_000, 400, 5, 20, 10),
        (93_001, 371, 3, 17, 9),
    ),
    "cca": (2, partial(two_tables.cca, Row), (100_000, 200, 100, 10), (93_001, 187, 113, 7)),
    "dask": (None, dask, (500_000, 64, 10), (470_003, 67, 7)),
}

"""The benchmark rows that fit a PCA, or decompose a matrix."""

import data
import numpy as np
import peers
import scipy.linalg
from row import Row, exact_variances, relative_to, variances
from sklearn import decomposition as sk

import pcakit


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


def sparse(n, d, entries, k, name="PCA"):
    X, solver = data.topics(n, d, entries), "svd_solver" if name == "PCA" else "algorithm"
    peer = variances(getattr(sk, name), X, k, **{solver: "arpack"})
    work, ours = f"{name}({k}), {n:,}×{d:,} CSR, {entries} entries a row", getattr(pcakit, name)
    return Row(work, variances(ours, X, k), {"scikit-learn arpack": peer}, relative_to(peer()))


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

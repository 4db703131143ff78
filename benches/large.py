"""Fits too large for the tests, each checked against NumPy. They need 3 GB of temporary disk."""

import tempfile
import time
from pathlib import Path

import measure

# isort: split
import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

import pcakit


def pixels(path, n, d):
    """A read-only uint8 memmap: ten factors, noise and a mean."""
    rng = np.random.default_rng(0)
    X = np.lib.format.open_memmap(path, "w+", np.uint8, (n, d))
    axes = (rng.standard_normal((10, d)) * 12 / np.arange(1, 11)[:, None]).astype(np.float32)
    for block in np.array_split(X, min(n, n * d // 20_000_000)):
        signal = rng.standard_normal((len(block), 10), np.float32) @ axes
        block[:] = np.clip(signal + 120 + 16 * rng.random(block.shape, np.float32), 0, 255)
    X.flush()
    return np.load(path, mmap_mode="r")


def exact_variances(X):
    """From the covariance or the Gram matrix, summed over blocks."""
    (n, d), mean = X.shape, X.mean(axis=0)
    if n >= d:
        blocks = (block - mean for block in np.array_split(X, 200))
    else:
        parts = zip(np.array_split(X, 200, axis=1), np.array_split(mean, 200), strict=True)
        blocks = ((block - centre).T for block, centre in parts)
    return np.linalg.eigvalsh(sum(block.T @ block for block in blocks))[::-1] / (n - 1)


def report(work, fit, exact):
    time.sleep(measure.PAUSE)
    start = time.perf_counter()
    found, peak = measure.with_peak(fit)
    seconds, error = time.perf_counter() - start, np.abs(found / exact - 1).max()
    print(f"{work}: {seconds:.2f} s, error {error:.0e}, {peak / 1e6:.0f} MB", flush=True)


def memmap(n, d):
    with tempfile.TemporaryDirectory() as folder:
        X = pixels(Path(folder) / "pixels.npy", n, d)
        # Reading the file here first keeps its pages out of the fit's peak memory.
        exact = exact_variances(X)[:10]
        work = f"PCA(10), {n:,}×{d:,} uint8 memmap"
        report(work, lambda: pcakit.PCA(10).fit(X).explained_variance_, exact)


def nystrom(n, d, landmarks):
    """No exact answer is within reach, so the eigenvalues per row are held to a sample's."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d)) / np.arange(1, d + 1)
    K = rbf_kernel(X[:8000])
    K -= K.mean(axis=0)
    K -= K.mean(axis=1, keepdims=True)
    sample = np.linalg.eigvalsh(K)[::-1][:5] / len(K)
    model = pcakit.KernelPCA(5, kernel="rbf", n_landmarks=landmarks)
    work = f"KernelPCA(5), {n:,}×{d}, {landmarks} landmarks"
    report(work, lambda: model.fit(X).eigenvalues_ / n, sample)


if __name__ == "__main__":
    measure.describe_machine()
    memmap(34_000_000, 64)
    memmap(300, 2_000_000)
    nystrom(1_000_000, 20, 1000)

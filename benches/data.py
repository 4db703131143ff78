"""The data that the benchmarks run on: generated, or cut from photographs."""

import os

import numpy as np
from scipy import sparse
from sklearn.datasets import load_sample_images


def table(n, d, dtype=np.float64, seed=0):
    """Up to 300 random axes with variances 1/i, plus white noise and a mean."""
    rng = np.random.default_rng(seed)
    m = min(n, d, 300)
    axes = np.linalg.qr(rng.standard_normal((d, m)))[0].T / np.sqrt(np.arange(1, m + 1))[:, None]
    noise, mean = 0.3 * np.sqrt(1 / m) * min(1, np.sqrt(n / d)), rng.uniform(-1, 1, d)
    X = np.empty((n, d), dtype)
    for block in np.array_split(X, max(1, n * d // 20_000_000)):
        signal = rng.standard_normal((len(block), m)) @ axes
        block[:] = signal + noise * rng.standard_normal(block.shape) + mean
    return X


def factors_with_gaps(n, d, k, missing):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, k)) @ rng.standard_normal((k, d)) + 0.5 * rng.standard_normal(
        (n, d)
    )
    X[rng.random(X.shape) < missing] = np.nan
    return X


def topics(n, d, entries):
    """Each row draws one of 60 topics, and half its entries from that topic's 500 columns."""
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(1, 61)
    topic = rng.choice(60, n, p=frequency / frequency.sum())
    words = np.array([rng.choice(d, 500, replace=False) for _ in range(60)])
    own = words[topic[:, None], rng.integers(500, size=(n, entries // 2))]
    columns = np.hstack([own, rng.integers(d, size=(n, entries // 2))]).ravel()
    rows = np.repeat(np.arange(n), 2 * (entries // 2))
    return sparse.csr_matrix((rng.random(len(rows)), (rows, columns)), shape=(n, d))


def mixed_sources(n, d):
    """Laplace sources, mixed; and the mixing matrix."""
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((d, d))
    return rng.laplace(size=(n, d)) @ mixing.T, mixing


def patches(n, side, dtype=np.float32):
    """Squares cut at random from scikit-learn's two photographs. Floats lie in [0, 1]."""
    rng, photos = np.random.default_rng(0), np.array(load_sample_images().images)
    windows = np.lib.stride_tricks.sliding_window_view(photos, (side, side, 3), axis=(1, 2, 3))
    X = windows[tuple(rng.integers(size, size=n) for size in windows.shape[:3])].reshape(n, -1)
    return X if dtype == np.uint8 else X.astype(dtype) / dtype(255)


def genotypes(n, d):
    """Allele counts in five populations of the Balding–Nichols model, with Fst 0.02."""
    rng, spread = np.random.default_rng(0), (1 - 0.02) / 0.02
    ancestral = rng.uniform(0.05, 0.95, d)
    frequencies = rng.beta(spread * ancestral, spread * (1 - ancestral), (5, d))
    return np.array([rng.binomial(2, frequencies[i % 5]).astype(np.int8) for i in range(n)])


def mixed_units(n, d):
    """A float32 table with one column in units ten thousand times smaller."""
    X = table(n, d, np.float32)
    X[:, 0] *= 1e4
    return X


def embeddings(n, d):
    """Unit rows like those of all-MiniLM-L6-v2, or the real ones in the file PCAKIT_EMBEDDINGS."""
    if path := os.environ.get("PCAKIT_EMBEDDINGS"):
        return np.load(path)[:n, :d].copy()
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((d, d)))[0] * np.arange(1, d + 1) ** -0.3
    X = rng.standard_normal((n, d)) @ axes.T + 0.15 * rng.standard_normal(d)
    X[:, [d // 3, d // 2]] *= 1e-30
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)


def activations(n, d):
    """Variances that fall as i^-1.1, and two columns that are huge in one row of 128."""
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((d, d)))[0] * 20 * np.arange(1, d + 1) ** -0.55
    X = rng.standard_normal((n, d)) @ axes.T + 0.3 * rng.standard_normal(d)
    X[::128, [d // 2, d // 5]] += 2900, 700
    return X.astype(np.float32)


def low_rank(n, d, rank=40):
    rng = np.random.default_rng(0)
    return rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))


def noise(n, d):
    return np.random.default_rng(0).standard_normal((n, d))


def contaminated(n, d):
    """Standard normal rows, of which a tenth are shifted by 3."""
    X = np.random.default_rng(0).standard_normal((n, d))
    X[: n // 10] += 3
    return X

"""Measures what the calibrated constants of the error bound must cover. See docs/error-bound.md."""

import argparse
import re
from pathlib import Path

import data
import numpy as np

from pcakit import PCA, linalg

SOURCE = "".join(path.read_text() for path in (Path(__file__).parents[1] / "src").rglob("*.rs"))


def constant(name):
    """The value that the Rust source gives to a float constant."""
    (value,) = re.findall(rf"const {name}: f64 = ([\d.e-]+);", SOURCE)
    return float(value)


#: The rows that are summed in float32 before the sum moves to float64, as in kernels/tuning.rs.
DEPTH = 192
EPS = float(np.finfo(np.float32).eps)

KINDS = {
    "normal": lambda rng, n, d: rng.standard_normal((n, d)),
    "heavy tails": lambda rng, n, d: rng.standard_t(2, (n, d)),
    "one factor": lambda rng, n, d: rng.standard_normal((n, 1)) + 0.01 * rng.random((n, d)),
    "rating scales": lambda rng, n, d: rng.integers(5, size=(n, d)) * 1.0,
    "repeated rows": lambda rng, n, d: np.repeat(rng.random((4, d)), n // 4, axis=0),
    "photographs": lambda rng, n, d: data.patches(n, 16)[:, :d],
}


def block_sums(terms):
    """Adds float64 `terms` to a float32 sum, one at a time, as fused multiply-adds do."""
    total = np.float32(0)
    for term in terms:
        total = (total + term).astype(np.float32)
    return total.astype(float)


def relative_errors(X):
    """The error of each entry of the centred cross products, over the lengths of its columns."""
    Z = (X - X.mean(axis=0)).astype(np.float32).astype(float)
    blocks = Z.reshape(-1, DEPTH, Z.shape[1]).swapaxes(0, 1)
    found = block_sums(rows[:, :, None] * rows[:, None, :] for rows in blocks).sum(axis=0)
    lengths = np.linalg.norm(Z, axis=0)
    return (found - Z.T @ Z) / np.outer(lengths, lengths)


def eigensolver_error(A):
    """The largest error of an eigenvalue over the largest, against Rayleigh quotients."""
    values, vectors = linalg.eigh(A)
    V = vectors.astype(np.longdouble)
    exact = (V * (A.astype(np.longdouble) @ V)).sum(axis=0) / (V * V).sum(axis=0)
    return float(abs(values - exact).max() / abs(values).max())


def noise_over_bound(rng, values, rows=2000, noise=1e-6):
    """How far the largest noise of a grid moves these singular values, over its bound."""
    order, spread = len(values), len(values) ** 0.5
    Z = np.linalg.qr(rng.standard_normal((rows, order)))[0] * values
    moved = np.linalg.svd(Z + rng.choice([-noise, noise], Z.shape), compute_uv=False) - values
    entry, close = constant("NOISE_ENTRY"), constant("NOISE_CLUSTER")
    near = (abs(values - values[:, None]) <= close * spread * noise).sum(axis=1)
    return (abs(moved) / (noise * (entry + np.sqrt(2 * near) + spread / (2 * close)))).max()


def fit_over_guarantee(X, k):
    """The largest error of a singular value in a float32 fit, over the guaranteed error."""
    exact = np.linalg.svd(X - X.mean(axis=0, dtype=float), compute_uv=False)[:k]
    return (abs(PCA(k).fit(X).singular_values_ - exact) / (1e-4 * exact + 1e-6 * exact[0])).max()


def report(name, found, limit):
    """Prints one line, and returns whether the limit covers what was found."""
    print(
        f"{name:48}{found:10.2g}{limit:10.2g}{'' if found <= limit else '  EXCEEDED'}", flush=True
    )
    return found <= limit


def measurements(rng):
    """Yields the name of each quantity, its largest value, and the limit that must cover it."""
    squares = rng.uniform(1, 2, 100_000).astype(np.float32).astype(float) ** 2
    worst = abs(block_sums([squares] * DEPTH) / (DEPTH * squares) - 1).max() / EPS
    yield "error of a sum of equal terms, in eps", worst, constant("WORST_UNITS")
    for name, make in KINDS.items():
        norms, eigensolver = [], []
        for blocks, order in [(1, 16), (1, 256), (16, 16), (16, 128), (256, 32)]:
            X = make(rng, blocks * DEPTH, order).astype(float)
            errors = relative_errors(X)
            least = constant("BLOCK_ROUNDING_ERROR") * EPS / np.sqrt(blocks)
            rho = max(abs(np.diag(errors)).max(), least)
            bound = rho * (1 + constant("NORM_OF_ERRORS") * order**0.5)
            norms.append(np.linalg.norm(errors, 2) / bound)
            eigensolver.append(eigensolver_error(np.cov(X.T)))
        yield f"{name}: norm of the errors over its bound", max(norms), constant("BOUND_MARGIN")
        yield f"{name}: error of the eigensolver", max(eigensolver), constant("EIGH_ERROR")
        X = make(rng, 20_000, 240).astype(np.float32)
        fits = [fit_over_guarantee(X, k) for k in (10, 240)]
        yield f"{name}: error of a fit over the guarantee", max(fits), 1
    spectra = {"distinct": np.linspace(2, 1, 200), "equal": np.ones(200)}
    for name, values in spectra.items():
        yield f"grid noise over its bound, {name} values", noise_over_bound(rng, values), 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    print(f"{'':48}{'found':>10}{'limit':>10}")
    covered = [report(*line) for line in measurements(rng)]
    raise SystemExit(not all(covered))

"""Outside oracles, test data, and the accuracy promise as an assertion."""

import json
from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
#: For each dtype: the two terms of a singular value's error, the residual, and orthonormality.
PROMISE = {"d": (1e-9, 1e-13, 1e-8, 1e-10), "f": (1e-4, 1e-6, 1e-5, 1e-5)}
DTYPES = [np.float64, np.float32]


def shared(name):
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"the outside reference data is not beside the checkout: no {name}")
    return path


def csv(name, columns=None):
    return np.genfromtxt(shared(f"{name}.csv"), delimiter=",", skip_header=1, usecols=columns)


def from_r(name):
    """A data set, and R's results for it."""
    expected = json.loads(shared(f"{name}.expected.json").read_text())
    first = int(name in ("usarrests", "mtcars", "octane"))
    X = csv(name, range(first, first + len(expected["columns"])))
    return X, {k: np.array(v) if isinstance(v, list) else v for k, v in expected.items()}


def table(n, d, dtype=np.float64, values=None, seed=0):
    """Random axes with the given deviations, by default falling like 1/√i, and a small mean."""
    rng = np.random.default_rng(seed)
    values = 1 / np.sqrt(np.arange(1, min(n, d) + 1)) if values is None else np.asarray(values)
    axes = np.linalg.qr(rng.standard_normal((d, len(values))))[0].T
    return ((rng.standard_normal((n, len(values))) * values) @ axes + rng.random(d)).astype(dtype)


def with_spectrum(n, d, values, seed=0):
    """Centred data with exactly these singular values."""
    rng = np.random.default_rng(seed)
    left = rng.standard_normal((n, len(values)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    return (left * values) @ np.linalg.qr(rng.standard_normal((d, len(values))))[0].T


def factors(n, d, k, noise=0.5, missing=0.0, seed=0):
    """Rows from a PPCA model: with missing values, and whole."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, k)) @ rng.standard_normal((k, d)) + noise * rng.standard_normal(
        (n, d)
    )
    return np.where(rng.random(X.shape) < missing, np.nan, X), X


def centred(X, scale=False, center=True):
    Z = np.asarray(X, np.longdouble)
    for _ in range(2 * center):
        Z = Z - Z.mean(axis=0)
    if scale:
        deviations = np.sqrt((Z * Z).sum(axis=0) / (len(Z) - 1))
        eps = np.finfo(np.float32 if X.dtype.char in "ef" else np.float64).eps
        sizes = np.sqrt(np.square(X, dtype=np.longdouble).mean(axis=0))
        rounding = 2 * eps * (1 + np.sqrt(Z.shape[1] / len(Z))) * sizes
        Z = Z / np.where(deviations > rounding, deviations, np.inf)
    return Z.astype(np.float64)


def assert_signs(rows):
    for row in np.asarray(rows):
        tied = np.abs(row) >= np.abs(row).max() * (1 - (1e-4 if row.dtype == np.float32 else 1e-6))
        assert row[tied.argmax()] > 0


def assert_spectrum(Z, values, axes, slack=0.0):
    """Promises 1 and 3 for singular values and axes of `Z`. `slack` is the streaming allowance."""
    relative, absolute, residual, overlap = PROMISE[axes.dtype.char]
    assert_signs(axes)
    top = np.abs(Z).max() or 1.0
    Z, values, axes = Z / top, values.astype(float) / top, axes.astype(float)
    exact = np.linalg.svd(Z, compute_uv=False)
    largest, exact = exact[0], exact[: len(values)]
    allowed = relative * exact + absolute * largest
    allowed += np.sqrt(exact**2 + slack * largest**2) - exact
    assert (np.abs(values - exact) <= allowed).all(), np.abs(values - exact) / allowed
    misfit = (axes @ Z.T) @ Z - values[:, None] ** 2 * axes
    assert np.linalg.norm(misfit, axis=1).max(initial=0) <= residual * largest**2
    assert np.abs(axes @ axes.T - np.eye(len(axes))).max(initial=0) <= overlap


def assert_exact(model, X, slack=0.0):
    Z = centred(X, getattr(model, "scale", False), getattr(model, "center", True))
    assert model.components_.dtype == (np.float32 if X.dtype.char in "ef" else np.float64)
    assert_spectrum(Z, model.singular_values_, model.components_, slack)


def align(found, expected):
    """Flip the columns of `found` to agree in sign with `expected`."""
    return found * np.sign((found * expected).sum(axis=0))


def layouts(X):
    """The same values, held in every way that an array can hold them."""
    wide = np.zeros((2 * len(X), 3 * X.shape[1]), X.dtype)
    wide[::2, ::3] = X
    packed = np.zeros(len(X), [("flag", "u1"), ("x", X.dtype, X.shape[1:])])
    packed["x"] = X
    unaligned = np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    return {
        "fortran": np.asfortranarray(X),
        "strided": wide[::2, ::3],
        "reversed": X[::-1, ::-1].copy()[::-1, ::-1],
        "packed": packed["x"],
        "unaligned and read-only": unaligned,
        "big-endian": X.astype(X.dtype.newbyteorder(">")),
        "masked, with nothing masked": np.ma.array(X),
    }

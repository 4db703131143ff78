"""Checks the cost model: times the default solver beside the exact ones, by shape and spectrum."""

import argparse
import itertools
import time
from functools import partial

import measure

# isort: split
import data
import numpy as np
from sklearn import decomposition as sk

import pcakit

SIDES = (10, 30, 100, 300, 1000, 3000, 10_000, 100_000, 1_000_000)
COUNTS = (1, 5, 30, 200, None)
#: How much slower than our best exact route the default may be.
ALLOWED = 1.3


def with_deviations(deviations):
    """Makes tables whose random axes have `deviations(i)`, for i from 1."""

    def make(n, d, dtype):
        rng, m = np.random.default_rng(0), min(n - 1, d)
        scores = rng.standard_normal((n, m))
        scores, axes = np.linalg.qr(scores - scores.mean(axis=0))[0], rng.standard_normal((d, m))
        return ((scores * deviations(np.arange(1, m + 1))) @ np.linalg.qr(axes)[0].T).astype(dtype)

    return make


def counts(n, d, dtype):
    """The gentle table, rounded to bytes or to three levels."""
    X = data.table(n, d)
    levels = 255 if dtype == np.uint8 else 2
    return (
        (levels * (0.5 + (X - X.mean(axis=0)) / (5 * X.std(axis=0))))
        .round()
        .clip(0, levels)
        .astype(dtype)
    )


FLOATS = (np.float64, np.float32)
#: For each kind of table: how to make it, and its dtypes.
KINDS = {
    "gentle": (data.table, FLOATS),
    "steep": (with_deviations(lambda i: i**-1.0), FLOATS),
    "flat": (lambda n, d, dtype: data.noise(n, d).astype(dtype), FLOATS),
    "tied": (with_deviations(lambda i: 1 / ((i + 19) // 20)), FLOATS),
    "integers": (counts, (np.uint8, np.int8)),
}


def fastest(fit):
    """The least time of as many calls as fit in a twentieth of a second."""
    times = []
    while sum(times) < 0.05:
        start = time.perf_counter()
        model = fit()
        times.append(time.perf_counter() - start)
    return min(times), model


def routes(n, d, k):
    """The exact solvers that could be the best. QR does twice the covariance solver's work."""
    names = ["covariance_eigh"] * (d <= 2 * n) + ["gram"] * (n <= 2 * d)
    return names + ["krylov"] * (k is not None and 4 * k < min(n, d))


def check(kind, X, k):
    """Prints one case, and returns the default's time over our best and over scikit-learn's."""
    default, times = pcakit.PCA(k).fit(X), {}
    # A second and third look, in turn, keep a burst of noise from deciding a case.
    for _ in range(3):
        for name in dict.fromkeys([default.solver_, *routes(*X.shape, k)]):
            solver = "auto" if name == default.solver_ else name
            seconds, model = fastest(partial(pcakit.PCA(k, svd_solver=solver).fit, X))
            times[model.solver_] = min(seconds, times.get(model.solver_, seconds))
        if times[default.solver_] <= ALLOWED * min(times.values()):
            break
    ours, model = times[default.solver_], default
    floats = X if X.dtype.kind == "f" else X.astype(np.float32)
    theirs, peer = fastest(partial(sk.PCA(k, random_state=0).fit, floats))
    time.sleep(measure.PAUSE)
    exact, single = model.singular_values_, floats.dtype == np.float32
    allowed = 1e-4 * exact + 1e-6 * exact[0] if single else 1e-9 * exact + 1e-13 * exact[0]
    accurate = (np.abs(peer.singular_values_ - exact) <= 2 * allowed).all()
    lag, against = ours / min(times.values()), ours / theirs if accurate else 0
    print(
        f"{kind} {X.dtype} {X.shape[0]}×{X.shape[1]} k={k}:",
        *(f"{name} {1e3 * seconds:.3g}," for name, seconds in times.items()),
        f"scikit-learn {1e3 * theirs:.3g} ms{'' if accurate else ' (inexact)'}",
        "SLOW" if lag > ALLOWED or against > 1 else "",
        flush=True,
    )
    return lag, against


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=float, default=1e10, help="the most n·d·min(n, d)")
    parser.add_argument("--least", type=float, default=0, help="the least n·d·min(n, d)")
    parser.add_argument("kinds", nargs="*", help=f"any of {', '.join(KINDS)}; all by default")
    options = parser.parse_args()
    measure.describe_machine()
    for kind in options.kinds or KINDS:
        (make, dtypes), found = KINDS[kind], []
        for n, d, dtype in itertools.product(SIDES, SIDES, dtypes):
            if n * d <= 1e7 and options.least <= n * d * min(n, d) <= options.work:
                X = make(n, d, dtype)
                found += [check(kind, X, k) for k in COUNTS if k is None or k < min(n, d)]
        lag, against = np.max(found, axis=0)
        print(
            f"{kind}, {len(found)} cases: at worst {lag:.2f}× our best route, "
            f"{against:.2f}× scikit-learn"
        )

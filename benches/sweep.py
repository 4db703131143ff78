"""Checks the cost model: times the default route beside the exact ones, over a grid of shapes."""

import argparse
import itertools
import time
from functools import partial

import measure

# isort: split
import numpy as np
from sklearn import decomposition as sk

import data
import pcakit

SIDES = (10, 30, 100, 300, 1000, 3000, 10_000, 100_000, 1_000_000)
COUNTS = (1, 5, 30, 200, None)
#: How much slower than our best exact route the default may be.
ALLOWED = 1.3


def fastest(fit):
    """The least time of as many calls as fit in a tenth of a second, and at least two."""
    times = []
    while sum(times) < 0.1 or len(times) < 2:
        start = time.perf_counter()
        model = fit()
        times.append(time.perf_counter() - start)
    return min(times), model


def routes(n, d, k):
    """The exact routes that could be the best; QR does twice the work of the covariance route."""
    names = ["covariance_eigh"] * (d <= 2 * n) + ["gram"] * (n <= 2 * d)
    return names + ["krylov"] * (k is not None and 4 * k < min(n, d))


def check(X, k):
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
    theirs, peer = fastest(partial(sk.PCA(k, random_state=0).fit, X))
    time.sleep(measure.PAUSE)
    exact, single = model.singular_values_, X.dtype == np.float32
    allowed = 1e-4 * exact + 1e-6 * exact[0] if single else 1e-9 * exact + 1e-13 * exact[0]
    accurate = (np.abs(peer.singular_values_ - exact) <= 2 * allowed).all()
    lag, against = ours / min(times.values()), ours / theirs if accurate else 0
    print(
        f"{X.dtype} {X.shape[0]}×{X.shape[1]} k={k}:",
        *(f"{name} {1e3 * seconds:.3g}," for name, seconds in times.items()),
        f"scikit-learn {1e3 * theirs:.3g} ms{'' if accurate else ' (inexact)'}",
        "SLOW" if lag > ALLOWED or against > 1 else "",
        flush=True,
    )
    return lag, against


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=float, default=1e10, help="the most n·d·min(n, d)")
    work = parser.parse_args().work
    measure.describe_machine()
    found = []
    for n, d, dtype in itertools.product(SIDES, SIDES, (np.float64, np.float32)):
        if n * d <= 1e7 and n * d * min(n, d) <= work:
            X = data.table(n, d, dtype)
            found += [check(X, k) for k in COUNTS if k is None or k < min(n, d)]
    lag, against = np.max(found, axis=0)
    print(f"{len(found)} cases: at worst {lag:.2f}× our best route, {against:.2f}× scikit-learn")

"""Time and memory as the work grows, and for each row that is named, one thread against all."""

import sys
from functools import partial

import measure

# isort: split
import data
import numpy as np
from workloads import ROWS

import pcakit

#: For each name: a shape, ten times that shape, the dtype, and the components.
GROWTH = {
    "narrow": ((4_000_000, 8), (40_000_000, 8), np.float64, 3),
    "tall": ((500_000, 64), (5_000_000, 64), np.float64, 10),
    "wide": ((400, 200_000), (400, 2_000_000), np.float32, 3),
}


def on_threads(count, function):
    def limited():
        pcakit.set_num_threads(count)
        function()

    return limited


def threads(name):
    _, build, sizes, _ = ROWS[name]
    row, most = build(*sizes), pcakit.get_num_threads()
    times = measure.seconds({n: on_threads(n, row.ours) for n in (1, most)}, 5, row.calls)
    print(f"{name}: {times[1] / times[most]:.2f}× on {most} threads", flush=True)


def show(name, fit, size):
    peak, time = measure.with_peak(fit)[1], measure.seconds({name: fit}, 5)[name]
    print(f"{name}: {1e3 * time:.0f} ms, {peak / 1e6:.1f} MB ({peak / size:.1%} of the input)")


def growth(name):
    *shapes, dtype, k = GROWTH[name]
    for shape in shapes:
        X = np.random.default_rng(0).random(shape, dtype)
        show(f"{name} {shape[0]:,}×{shape[1]:,}", partial(pcakit.PCA(k).fit, X), X.nbytes)


def two_tables():
    for rows in (100_000, 1_000_000):
        X = np.random.default_rng(0).random((rows, 100))
        y = X[:, :5].cumsum(axis=1) + np.random.default_rng(1).random((rows, 5))
        for model in (pcakit.PLSRegression(10), pcakit.PLSRegressionCV(cv=10), pcakit.CCA(5)):
            show(f"{model} {rows:,}×100", partial(model.fit, X, y), X.nbytes)


def robust_fits():
    for rows in (10_000, 100_000):
        X = data.contaminated(rows, 20)
        show(f"robust {rows:,}×20", partial(pcakit.Gaussian(robust=True).fit, X), X.nbytes)
    X = data.table(100, 10_000)
    show("RobustPCA(3) 100×10,000", partial(pcakit.RobustPCA(3).fit, X), X.nbytes)


def many_fits():
    """Memory is beyond the result, and beside a gathered copy of the data sets."""
    rng = np.random.default_rng(0)
    points, near = rng.random((1_000_000, 3)), rng.integers(1_000_000, size=(1_000_000, 30))
    fits = {
        "1,000,000 neighbourhoods": (partial(pcakit.fit_batch, points, indices=near), 3 * near.size)
    }
    X = data.table(24_000, 30)
    for window in (100, 500, 4000):
        fit = partial(pcakit.fit_rolling, X[: 19_999 + window], window, 3)
        fits[f"20,000 windows of {window:,}×30"] = fit, 20_000 * window * 30
    for name, (fit, cells) in fits.items():
        batch, peak = measure.with_peak(fit)
        held = {id(a): a for a in vars(batch).values() if isinstance(a, np.ndarray)}
        extra = max(peak - sum(a.nbytes for a in held.values() if all(a.strides)), 0)
        print(
            f"{name}: {1e3 * measure.seconds({name: fit}, 5)[name]:.0f} ms, {peak / 1e6:.1f} MB, "
            f"{extra / 1e6:.1f} beyond the result ({extra / (8 * cells):.1%} of a copy)"
        )


if __name__ == "__main__":
    measure.describe_machine()
    for name in GROWTH:
        growth(name)
    two_tables()
    robust_fits()
    many_fits()
    for name in sys.argv[1:]:
        threads(name)

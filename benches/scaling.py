"""One thread against all of them, and time and memory at ten times the size."""

import measure

# isort: split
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


def growth(name):
    *shapes, dtype, k = GROWTH[name]
    for shape in shapes:
        X = np.random.default_rng(0).random(shape, dtype)

        def fit(X=X):
            return pcakit.PCA(k).fit(X)

        peak, time = measure.with_peak(fit)[1], measure.seconds({name: fit}, 5)[name]
        print(
            f"{name} {shape[0]:,}×{shape[1]:,}: {1e3 * time:.0f} ms, "
            f"{peak / 1e6:.1f} MB ({peak / X.nbytes:.1%} of the input)"
        )


if __name__ == "__main__":
    measure.describe_machine()
    for name in GROWTH:
        growth(name)
    for name in ROWS:
        if name not in ("small", "dask"):
            threads(name)

"""The greatest speed-up that each row's forks allow on many cores, from its work and span.

The figures are upper bounds, since they leave out memory bandwidth. The meter is a Cargo feature:

    pip install . --config-settings build-args="--features python,meter"
"""

import argparse
import ctypes
import json

import measure  # noqa: F401

# isort: split
from workloads import ROWS

from pcakit import _pcakit

#: The least speed-up on 16 cores, and the rows that must reach it.
TARGETS = {
    12: "narrow tall columns images photo photo-bytes square mahalanobis ppca batch-32 rolling "
    "wide photo-wide genotypes photo-many kernel ica batch-3 normals svd transform",
    10: "photo-all gaussian-fit sparse stream robust",
    7: "eigh svd-square activations eigh-top",
}
TARGET_OF = {name: target for target, names in TARGETS.items() for name in names.split()}

_CORE = ctypes.CDLL(_pcakit.__file__)


def meter(call, cores):
    """The seconds that `call()` takes on one core and at least on `cores`, and where it forks."""
    start, stop = _CORE.pcakit_start_meter, _CORE.pcakit_stop_meter
    stop.restype = ctypes.c_char_p
    start(ctypes.c_size_t(cores))
    try:
        result = call()  # noqa: F841 (freeing the result is not part of the call)
    finally:
        reading = stop()
    return json.loads(reading)


def report(name, call, cores=16, repeats=3, lines=0):
    """Prints the median of some measurements of `call`, and its `lines` costliest forks."""
    runs = [meter(call, cores) for _ in range(repeats)]
    work, time, sites = sorted(runs, key=lambda run: run[0] / run[1])[repeats // 2]
    target = TARGET_OF.get(name) if cores == 16 else None
    verdict = f" (target {target}×{'' if work / time >= target else ', SHORT'})" if target else ""
    print(f"{name}: {work / time:.1f}×{verdict}: {1e3 * work:.1f} ms to {1e3 * time:.2f} ms")
    if lines:
        print(f"    {'fork':44}{'regions':>8}{'work, ms':>10}{'time':>9}{'serial before':>15}")
        for line, count, *seconds in sorted(sites, key=lambda site: -site[3] - site[4])[:lines]:
            one, many, serial = (1e3 * value for value in seconds)
            print(f"    {line:44}{count:8}{one:10.2f}{many:9.2f}{serial:15.2f}")
        after = time - sum(site[3] + site[4] for site in sites)
        print(f"    {'serial after the last fork':71}{1e3 * after:15.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="by default, all that have a target")
    parser.add_argument("--cores", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--lines", type=int, default=0, help="list this many of the forks")
    parser.add_argument("--odd", action="store_true", help="use nearby odd sizes")
    options = parser.parse_args()
    if not hasattr(_CORE, "pcakit_start_meter"):
        parser.error("this build of pcakit lacks the Cargo feature 'meter'; see --help")
    for name in options.rows or [name for name in ROWS if name in TARGET_OF]:
        _, build, sizes, odd = ROWS[name]
        call = build(*(odd if options.odd else sizes)).ours
        report(name, call, options.cores, options.repeats, options.lines)

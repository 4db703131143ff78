"""Timing and memory measurement. Import it before NumPy."""

import ctypes
import os
import re
import statistics
import time
from pathlib import Path

# These would tie the peers' OpenBLAS to a kernel other than its best.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

#: OpenBLAS's threads keep spinning for a while after a call.
PAUSE = 0.15


def seconds(contenders, repeats, calls=1):
    """The median time of each function, taking them in turn."""
    times = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, function in contenders.items():
            time.sleep(PAUSE)
            start = time.perf_counter()
            for _ in range(calls):
                function()
            times[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(found) for name, found in times.items()}


def _status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def with_peak(function):
    """A function's result, and how far it raised the resident memory, in bytes (Linux, glibc)."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    return function(), _status("VmHWM") - before


def describe_machine():
    import numpy
    import scipy
    import sklearn
    import threadpoolctl

    import pcakit

    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    kernels = {p["architecture"] for p in threadpoolctl.threadpool_info() if "architecture" in p}
    print(
        f"{processor[1] if processor else 'unknown processor'}, "
        f"{pcakit.get_num_threads()} threads; NumPy {numpy.__version__}, "
        f"SciPy {scipy.__version__}, scikit-learn {sklearn.__version__}; "
        f"BLAS kernel {', '.join(sorted(kernels))}"
    )

"""Connects the core's thread limit to threadpoolctl, and its processors to OpenMP's settings."""

import ctypes
import os
import sys

import threadpoolctl

from .. import _pcakit


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "pcakit"
    filename_prefixes = ("_pcakit",)

    def get_num_threads(self) -> int:
        return _pcakit.get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        _pcakit.set_num_threads(max(num_threads, 1))

    def get_version(self) -> str:
        return _pcakit.version


def _unbound_processors() -> list[int]:
    """The processors that the process had before an OpenMP runtime, such as scikit-learn's, bound
    this thread to the first of its places."""
    found = set(os.sched_getaffinity(0))
    for runtime in threadpoolctl.ThreadpoolController().select(user_api="openmp").lib_controllers:
        library = runtime.dynlib
        for place in range(library.omp_get_num_places()):
            processors = (ctypes.c_int * library.omp_get_place_num_procs(place))()
            library.omp_get_place_proc_ids(place, processors)
            found.update(processors)
    return sorted(found)


def connect() -> None:
    bound = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"} & {*os.environ}
    if sys.platform == "linux" and bound:
        _pcakit.set_processors(_unbound_processors())
    threadpoolctl.register(_Controller)

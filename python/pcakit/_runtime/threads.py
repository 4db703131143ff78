"""The thread limit's ties to threadpoolctl and OpenMP."""

import ctypes
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .. import _pcakit


def _register(threadpoolctl: Any) -> None:
    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "pcakit"
        filename_prefixes = ("_pcakit",)

        def get_num_threads(self) -> int:
            return int(_pcakit.get_num_threads())

        def set_num_threads(self, num_threads: int) -> None:
            _pcakit.set_num_threads(max(num_threads, 1))

        def get_version(self) -> str:
            return _pcakit.version

    threadpoolctl.register(Controller)


class _RegisterOnImport:
    """Registers with threadpoolctl when someone else imports it, so that we never have to."""

    looking = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "threadpoolctl" or self.looking:
            return None
        self.looking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.looking = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    _register(module)

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def _unbound_processors() -> list[int]:
    """Those that the process had before an OpenMP runtime, such as scikit-learn's, bound this
    thread to the first of its places."""
    from threadpoolctl import ThreadpoolController

    found = set(os.sched_getaffinity(0))
    for runtime in ThreadpoolController().select(user_api="openmp").lib_controllers:
        library = runtime.dynlib
        for place in range(library.omp_get_num_places()):
            processors = (ctypes.c_int * library.omp_get_place_num_procs(place))()
            library.omp_get_place_proc_ids(place, processors)
            found.update(processors)
    return sorted(found)


def tie_in() -> None:
    bound = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"} & {*os.environ}
    if sys.platform == "linux" and bound:
        _pcakit.set_processors(_unbound_processors())
    if "threadpoolctl" in sys.modules:
        _register(sys.modules["threadpoolctl"])
    else:
        sys.meta_path.insert(0, _RegisterOnImport())

"""Runs a program with pcakit's classes in place of scikit-learn's."""

import argparse
import runpy
import sys
from pathlib import Path

from .patch import patch_sklearn


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pcakit", description=__doc__)
    parser.add_argument("-m", dest="module", action="store_true", help="the program is a module")
    parser.add_argument("program", help="a script or, with -m, the name of a module")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the program")
    options = parser.parse_args()
    if not (options.module or Path(options.program).exists()):
        parser.error(f"there is no file {options.program!r}")
    # argparse would drop a "--" from the program's own arguments.
    sys.argv[:] = sys.argv[sys.argv.index(options.program, 1) :]
    patch_sklearn()
    if options.module:
        runpy.run_module(options.program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(options.program).resolve().parent)
    runpy.run_path(str(Path(options.program).absolute()), run_name="__main__")


if __name__ == "__main__":
    main()

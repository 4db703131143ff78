"""The examples reach their findings, and every code sample in the docs runs as shown."""

import doctest
import importlib
import os
import pkgutil
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import pcakit

ROOT = Path(__file__).parents[1]
FINDINGS = {
    "beyond_pca": lambda v: max(v["recovered"][::2]) < 0.8 and min(v["recovered"][1::2]) > 0.95,
    "digits": lambda v: np.allclose(v["with_pcakit"](), v["with_numpy"](), rtol=1e-12),
    "missing_values": lambda v: v["model"].n_components_ == 3 and 0.93 < v["coverage"] < 0.97,
    "moving_digit": lambda v: v["pca"].solver_ == "gram" and v["errors"][-1] < 0.03,
    "outliers": lambda v: list(v["flagged"]) == [0, 1, 2],
    "spring": lambda v: (
        v["kept"] == 1 and abs(np.corrcoef(v["motion"], v["position"])[0, 1]) > 0.99
    ),
    "surface_normals": lambda v: v["error"] < 1,
    "two_lines": lambda v: abs(v["total_slope"] - 1) < 0.1 and v["slope"] < 0.75,
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(path, drawing):
    assert FINDINGS[path.stem](runpy.run_path(str(path)))
    assert path.stem == "digits" or (drawing / f"{path.stem}.png").exists()


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))], ids=lambda path: path.name
)
def test_page(path, drawing):
    text = path.read_text(encoding="utf-8")
    samples = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.S))
    test = doctest.DocTestParser().get_doctest(samples, {}, path.name, None, None)
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed == 0
    for name in re.findall(r'savefig\("([^"]+)"', samples):
        assert f"figures/{name})" in text
        if os.environ.get("PCAKIT_FIGURES"):
            shutil.copy(drawing / name, ROOT / "docs" / "figures")
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (path.parent / target).exists()


def test_the_reference_lists_every_public_name():
    listed = set((ROOT / "docs" / "api.md").read_text(encoding="utf-8").split())
    parts = ("diagnostics", "linalg", "plot")
    names = {f"{part}.{name}" for part in parts for name in getattr(pcakit, part).__all__}
    assert names | set(pcakit.__all__) - set(parts) <= listed


def test_docstrings():
    attempted = 0
    for found in pkgutil.iter_modules(pcakit.__path__, "pcakit."):
        module = importlib.import_module(found.name)
        for value in vars(module).values():
            if getattr(value, "__module__", "").startswith("pcakit") and ">>>" in (
                value.__doc__ or ""
            ):
                test = doctest.DocTestParser().get_doctest(
                    value.__doc__,
                    dict(vars(module)) | {value.__name__: value, "np": np},
                    found.name,
                    None,
                    None,
                )
                result = doctest.DocTestRunner().run(test)
                assert result.failed == 0
                attempted += result.attempted
    assert attempted > 20

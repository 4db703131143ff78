"""A user's program, which `.ci/run` gives to ``mypy --strict``.

Each ``type: ignore`` marks a mistake that mypy must report: strict mode refuses an unused one.
"""

from typing import assert_type

import numpy as np

import pcakit
from pcakit import diagnostics

X = np.random.default_rng(0).normal(size=(100, 5))
pca = assert_type(pcakit.PCA(np.int64(2), whiten=True).fit(X), pcakit.PCA)
projection = assert_type(pca.projection(), pcakit.Projection)
assert_type(pca.summary(), pcakit.Summary)
assert_type(pca.transform(X).ndim, int)
assert_type(projection.transform(X, normalize=True).ndim, int)
assert_type(diagnostics.hotelling_t2(pca, X).ndim, int)
assert_type(diagnostics.control_limits(pca, X, method="auto").spe, float)

assert_type(pcakit.load("model.npz", pcakit.PCA), pcakit.PCA)
pcakit.load("model.npz").save("copy.npz")

pcakit.PCA(2, svd_solver="ful")  # type: ignore[arg-type]
pcakit.PCA(2, witen=True)  # type: ignore[call-arg]
pcakit.Whitener("zac")  # type: ignore[arg-type]
pcakit.FactorAnalysis(2, rotation="varimix")  # type: ignore[arg-type]
diagnostics.control_limits(pca, X, method="emprical")  # type: ignore[arg-type]
pca.transform(X).shpe  # type: ignore[attr-defined]  # noqa: B018

"""A ring and two oblique sources: PCA fails, and kernel PCA and ICA succeed."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles

from pcakit import PCA, FastICA, KernelPCA, plot

rings, inner = make_circles(600, noise=0.05, factor=0.3, random_state=0)
sources = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
mixed = sources @ [[1, 0.3], [0.8, 1]]

figure, axes = plt.subplots(1, 4, figsize=(11, 2.9), layout="constrained")
cases = [
    ("Rings: PCA", PCA(2), rings, inner[:, None]),
    ("Rings: kernel PCA", KernelPCA(2, kernel="rbf", gamma=2), rings, inner[:, None]),
    ("Sources: PCA", PCA(2), mixed, sources),
    ("Sources: ICA", FastICA(2), mixed, sources),
]
recovered = []
for ax, (title, model, X, truth) in zip(axes, cases, strict=True):
    # How well the best component follows the truth that is recovered worst.
    scores = model.fit_transform(X)
    recovered.append(np.abs(np.corrcoef(scores.T, truth.T)[:2, 2:]).max(axis=0).min())
    print(f"{title}: correlation {recovered[-1]:.2f}")
    half = np.where(truth[:, 0] > 0, "a", "b")
    plot.scores(model, X, color=half, ax=ax).set_title(title)
    ax.get_legend().remove()
figure.savefig("beyond_pca.png")

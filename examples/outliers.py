"""Rows that look ordinary in each column, and stand out after whitening."""

import matplotlib.pyplot as plt
import numpy as np

from pcakit import Whitener, mahalanobis

rng = np.random.default_rng(0)
X = rng.multivariate_normal([170, 70], [[100, 114], [114, 144]], 500)
X[:3] = [[160, 79], [181, 62], [172, 54]]

white = Whitener().fit_transform(X)
flagged = np.flatnonzero(mahalanobis(X) > 4)
print(f"rows {flagged} lie more than 4 standard deviations from the mean")

figure, axes = plt.subplots(1, 2, figsize=(8, 3.8), layout="constrained")
for ax, points, title in zip(axes, (X, white), ("As measured", "Whitened"), strict=True):
    ax.plot(*points.T, ".", markersize=3)
    ax.plot(*points[flagged].T, "X", color="#D55E00")
    ax.set(title=title, xlabel="Height", ylabel="Weight", aspect="equal")
axes[1].add_patch(plt.Circle((0, 0), 4, fill=False, linestyle="--"))
figure.savefig("outliers.png")

"""The surface normal at each point of a cloud is the last component of its neighbours."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import KDTree

from pcakit import fit_batch

x, y = np.random.default_rng(0).uniform(-3, 3, (2, 50_000))
cloud = np.c_[x, y, np.sin(x) * np.cos(y)]

neighbours = KDTree(cloud).query(cloud, 20)[1]
normals = fit_batch(cloud, 3, indices=neighbours).align([0, 0, 1]).components_[:, -1]

exact = np.c_[-np.cos(x) * np.cos(y), np.sin(x) * np.sin(y), np.ones_like(x)]
cosines = (normals * exact).sum(axis=1) / np.linalg.norm(exact, axis=1)
error = np.degrees(np.median(np.arccos(cosines.clip(max=1))))
print(f"{len(cloud):,} normals, with a median error of {error:.2f} degrees")

figure, ax = plt.subplots(figsize=(5.5, 4), layout="constrained", subplot_kw={"projection": "3d"})
ax.scatter(*cloud[:15_000].T, c=cloud[:15_000, 2], s=1)
ax.quiver(*cloud[:200].T, *normals[:200].T, length=0.5, color="black", linewidth=0.7)
ax.set(aspect="equal", zticks=[-1, 0, 1])
ax.computed_zorder = False
ax.view_init(50, -60)
figure.savefig("surface_normals.png")

"""A weight on a spring, filmed by three cameras: six noisy coordinates, one real."""

import matplotlib.pyplot as plt
import numpy as np

from pcakit import PCA, diagnostics, plot

rng = np.random.default_rng(0)
time = np.linspace(0, 10, 600)
position = np.cos(2 * np.pi * 0.4 * time)
X = np.outer(position, rng.standard_normal(6)) + 0.06 * rng.standard_normal((600, 6))

pca = PCA().fit(X)
kept = diagnostics.choose_n_components(X).n_components
motion = pca.transform(X)[:, 0]
print(f"{kept} component explains {pca.explained_variance_ratio_[0]:.0%} of the variance")

figure, (films, scree, found) = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
for camera, color in enumerate(("#0072B2", "#E69F00", "#000000")):
    films.plot(*X[:, 2 * camera : 2 * camera + 2].T, ".", color=color, markersize=2)
films.set(title="Three cameras", xlabel="x", ylabel="y")
plot.scree(pca, ax=scree).set_title("One direction holds the motion")
found.plot(time, motion, linewidth=0.8)
found.set(title="The first score", xlabel="Time")
figure.savefig("spring.png")

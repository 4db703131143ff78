"""One digit, shifted and rotated: 200 images of 10,000 pixels."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits

from pcakit import PCA, plot

rng = np.random.default_rng(0)
digit = np.pad(ndimage.zoom(load_digits().images[3], 8, order=1), 18)
X = np.array(
    [
        ndimage.shift(ndimage.rotate(digit, angle, reshape=False, order=1), shift, order=1).ravel()
        for angle, shift in zip(
            rng.uniform(-30, 30, 200), rng.uniform(-8, 8, (200, 2)), strict=True
        )
    ]
)

figure, (axes, pictures) = plt.subplots(2, 5, figsize=(8, 3.7), layout="constrained")
errors = []
for ax, count in zip(pictures, (1, 5, 20, 50), strict=False):
    pca = PCA(count).fit(X)
    rebuilt = pca.inverse_transform(pca.transform(X))
    errors.append(((rebuilt - X) ** 2).mean() / X.var(axis=0).mean())
    ax.imshow(rebuilt[0].reshape(100, 100), cmap="gray_r", vmin=0, vmax=16)
    ax.set_title(f"rebuilt from {count}", size="small")
print(f"solver {pca.solver_}; 50 components leave {errors[-1]:.1%} of the variance")

pictures[-1].imshow(X[0].reshape(100, 100), cmap="gray_r", vmin=0, vmax=16)
pictures[-1].set_title("original", size="small")
plt.setp(pictures, xticks=[], yticks=[])
plot.component_images(pca, (100, 100), ax=axes)
figure.savefig("moving_digit.png")

"""Missing values imputed with error bars, and the number of components chosen from the data."""

import matplotlib.pyplot as plt
import numpy as np

from pcakit import PPCA

rng = np.random.default_rng(0)
truth = rng.standard_normal((500, 3)) @ rng.standard_normal((3, 12))
truth += 0.4 * rng.standard_normal(truth.shape)
hidden = rng.random(truth.shape) < 0.3
X = np.where(hidden, np.nan, truth)

model = PPCA("auto").fit(X)
filled, spread = model.impute(X, return_std=True)
coverage = (np.abs(filled - truth) < 1.96 * spread)[hidden].mean()
print(f"{model.n_components_} components; 95% intervals cover {coverage:.1%} of the hidden values")

figure, ax = plt.subplots(figsize=(4.5, 4), layout="constrained")
true, guess, bar = (table[hidden][:60] for table in (truth, filled, 1.96 * spread))
ax.errorbar(true, guess, bar, fmt=".", elinewidth=0.7)
ax.axline((0, 0), slope=1, color="black", linewidth=0.8)
ax.set(xlabel="Hidden value", ylabel="Imputed, with its 95% interval")
figure.savefig("missing_values.png")

"""The least-squares line beside the perpendicular one, when x is as noisy as y."""

import matplotlib.pyplot as plt
import numpy as np

from pcakit import total_least_squares

rng = np.random.default_rng(0)
truth = rng.standard_normal(400)
x, y = truth + 0.7 * rng.standard_normal((2, 400))

slope, intercept = np.polyfit(x, y, 1)
(total_slope,), total_intercept = total_least_squares(x, y)
print(f"true slope 1, least squares {slope:.2f}, perpendicular {total_slope:.2f}")

figure, ax = plt.subplots(figsize=(4.5, 4), layout="constrained")
ax.plot(x, y, ".", color="0.7", markersize=4)
ax.axline((0, intercept), slope=slope, color="#E69F00", label=f"least squares: {slope:.2f}")
ax.axline((0, total_intercept), slope=total_slope, label=f"perpendicular: {total_slope:.2f}")
ax.set(xlabel="x", ylabel="y", aspect="equal", title="The true slope is 1")
ax.legend()
figure.savefig("two_lines.png")

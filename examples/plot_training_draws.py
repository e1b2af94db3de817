"""
The number of training draws
============================

The fair CRPS is unbiased with as few as two draws per row. More draws make its
gradient less noisy, and each step dearer. Here every fit has the same number of
steps, on a target with skewed noise.
"""

# %%
from time import process_time

import matplotlib.pyplot as plt
import numpy as np

from skdistreg import CRPSRegressor
from skdistreg.metrics import crps_score

N_DRAWS = (2, 8, 32, 256)
N_SEEDS = 3
N_ROWS = 2000
EPOCHS = 6

rng = np.random.default_rng(0)


def draw_targets(x):
    return np.sin(3 * x) + (0.1 + x) * rng.exponential(0.5, x.shape)


X, X_test = rng.uniform(0, 1, (N_ROWS, 1)), rng.uniform(0, 1, (1500, 1))
y, y_test = draw_targets(X[:, 0]), draw_targets(X_test[:, 0])
best = crps_score(y_test, draw_targets(np.tile(X_test, 1000)))

# %%
# Fit with each number of draws and several seeds
# -----------------------------------------------
model = CRPSRegressor(n_members=1, max_iter=EPOCHS, early_stopping=False, device="cpu")
ratios, seconds = np.empty((2, len(N_DRAWS), N_SEEDS))
for i, seed in np.ndindex(ratios.shape):
    start = process_time()
    model.set_params(n_draws=N_DRAWS[i], random_state=seed).fit(X, y)
    seconds[i, seed] = process_time() - start
    ratios[i, seed] = model.score_crps(X_test, y_test) / best

# %%
# Accuracy and cost
# -----------------
# Two draws already come within a few percent of the true distribution. A few dozen
# close most of the rest, and hundreds only add time.
figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
panels = {"CRPS over the true distribution's": ratios, "CPU seconds per fit": seconds}
for ax, (label, values) in zip(axes, panels.items(), strict=True):
    ax.semilogx(N_DRAWS, values, ".", color="gray")
    ax.semilogx(N_DRAWS, np.median(values, axis=1), label="Median of the seeds")
    ax.set_xticks(N_DRAWS, labels=N_DRAWS)
    ax.set(xlabel="Draws per row in training", ylabel=label)
    ax.minorticks_off()
axes[0].axhline(1, color="black", linestyle="--", linewidth=1)
axes[0].legend()
axes[1].set_ylim(0)
plt.show()

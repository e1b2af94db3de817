"""
What draws cost beside the trunk
================================

A CRPS network runs its trunk once per row, and only the small layers after the noise
once per draw. This times training against a network with the same trunk that
forecasts one Gaussian.
"""

# %%
from time import process_time

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_friedman1

from skdistreg import DeepEnsembleRegressor, WeightedCRPSRegressor

WIDTHS = (16, 64, 256, 1024)  # of each of the trunk's three layers
N_ROWS = 1024
EPOCHS = 3

X, y = make_friedman1(N_ROWS, noise=1.0, random_state=0)
shared = {
    "n_members": 1,
    "solver": "adam",
    "learning_rate": 1e-3,
    "batch_size": 128,
    "max_iter": EPOCHS,
    "early_stopping": False,
    "device": "cpu",
    "random_state": 0,
}
models = {
    "One Gaussian": DeepEnsembleRegressor(**shared),
    "16 draws from 8 heads": WeightedCRPSRegressor(**shared),
    "100 draws from 1 head": WeightedCRPSRegressor(n_heads=1, n_draws=100, **shared),
}


def fit_seconds(model, width):
    start = process_time()
    model.set_params(hidden_layer_sizes=(width,) * 3).fit(X, y)
    return process_time() - start


seconds = {
    name: np.array([min(fit_seconds(model, w) for _ in range(2)) for w in WIDTHS])
    for name, model in models.items()
}

# %%
# Time against the trunk's width
# ------------------------------
# Beside a small trunk the draws take a good part of the time. As the trunk grows, their
# share fades, and a whole distribution costs about what one Gaussian does.
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for name, values in seconds.items():
    left.loglog(WIDTHS, values, "o-", label=name)
    right.semilogx(WIDTHS, values / seconds["One Gaussian"], "o-")
left.set(xlabel="Units per layer", ylabel="CPU seconds per fit")
right.set(xlabel="Units per layer", ylabel="Time over that of one Gaussian", ylim=0)
left.legend()
plt.show()

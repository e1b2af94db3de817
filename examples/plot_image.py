"""
An image as a conditional density
=================================

Each row of an image is read as a distribution: a column is drawn with a probability
that follows its brightness. The models see single (row, column) pairs, and their
forecast densities, stacked row by row, give the image back. This compares a mixture
network with the four architectures of Kelen et al. (2025, Figures 1 and 2).

For another image, run ``python plot_image.py path/to/image.jpg``.
"""

# %%
import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image

from skdistreg import CRPSRegressor, MDNRegressor, WeightedCRPSRegressor

PORTRAIT = get_sample_data("grace_hopper.jpg", asfileobj=False)
IMAGE = sys.argv[1] if len(sys.argv) > 1 else PORTRAIT
PIXELS = 56  # along the longer side
N_PAIRS = 400_000
EPOCHS = 1
TRUNK = (64, 64)
N_DRAWS = 32  # per row in training, over the heads of one set

# %%
# Draw the pairs
# --------------
image = Image.open(IMAGE).convert("L")
image.thumbnail((PIXELS, PIXELS))
brightness = np.asarray(image, dtype=float) + 1  # a black row is uniform
truth = brightness / brightness.sum(axis=1, keepdims=True)
height, width = truth.shape

rng = np.random.default_rng(0)
pixels = rng.choice(truth.size, N_PAIRS, p=truth.ravel() / height)
row, column = np.unravel_index(pixels, truth.shape)
X, y = row[:, None] + rng.random((N_PAIRS, 1)), column + rng.random(N_PAIRS)

# %%
# Fit five models with the same trunk
# -----------------------------------
shared = {
    "n_members": 1,
    "hidden_layer_sizes": TRUNK,
    "shortcuts": False,
    "max_iter": EPOCHS,
    "batch_size": 256,
    "learning_rate": 0.01,
    "weight_decay": 0.0,
    "early_stopping": False,
    "random_state": 0,
}
sampling = shared | {
    "noise_dim": 1,
    "sampler_layer_sizes": (32, 32),
    "n_predict_draws": 2048,
}
heads = sampling | {"n_heads": N_DRAWS // 2, "n_draws": 2, "n_predict_draws": 256}
models = {
    "Mixture network": MDNRegressor(n_components=N_DRAWS, **shared),
    "Plain CRPS": CRPSRegressor(n_draws=N_DRAWS, **sampling),
    "Weighted": WeightedCRPSRegressor(n_heads=1, n_draws=N_DRAWS, **sampling),
    "Multi-head": WeightedCRPSRegressor(**heads),
    "Layered multi-head": WeightedCRPSRegressor(n_head_layers=3, **heads),
}

pictures = {"Image": truth}
for name, model in models.items():
    forecast = model.fit(X, y).predict_dist(np.arange(height)[:, None] + 0.5)
    pictures[name] = np.diff(forecast.cdf(np.arange(width + 1)[None]), axis=1)

# %%
# Compare the densities
# ---------------------
# Each row is scaled back to its brightness in the image. The error is the share of
# probability that lies in the wrong pixels (the total variation distance).
#
# After one epoch the mixture network is closest. Networks with a single head find only
# the broad bands, and several heads add the outline and some detail. The paper trains
# far larger networks for 2,000 epochs, and there the layered heads end up the sharpest.
figure, axes = plt.subplots(2, 3, figsize=(9, 7.4), layout="constrained")
for ax, (name, masses) in zip(axes.flat, pictures.items(), strict=True):
    ax.imshow(masses * brightness / truth, cmap="gray", vmin=0, vmax=256)
    error = 1 - np.minimum(masses, truth).sum(axis=1).mean()
    ax.set_title(name if name == "Image" else f"{name}, error {error:.3f}")
    ax.set_axis_off()
plt.show()

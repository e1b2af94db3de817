"""
Digits drawn from their label
=============================

Classification in reverse: the label is the only feature, and every pixel is an
output. The energy score trains the joint distribution of the pixels, with no notion
of which are neighbours (Kelen et al., 2025, Figure 3b).
"""

# %%
import math

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from skdistreg import WeightedCRPSRegressor

DIGITS = load_digits()
SETTINGS = {"hidden_layer_sizes": (32,), "n_draws": 8, "max_iter": 20}

labels, pixels = DIGITS.target[:, None], DIGITS.data
model = WeightedCRPSRegressor(
    n_members=1,
    categorical_features=[0],
    target_bounds=(0, pixels.max()),
    random_state=0,
    **SETTINGS,
).fit(labels, pixels)

# %%
# Real digits, means and draws
# ----------------------------
# A label has one mean, which is blurred, and many draws, which differ in shape. After
# this short training most can be read, though they are rougher than the real digits.
side = math.isqrt(pixels.shape[1])
digits = np.arange(10)
forecast = model.predict_dist(digits[:, None])
panels = {
    "Real": np.stack([pixels[DIGITS.target == digit][:6] for digit in digits]),
    "Mean": forecast.mean()[:, None],
    "Drawn": forecast.sample(6, random_state=0),
}
figure, axes = plt.subplots(
    1, 3, figsize=(8, 6.4), width_ratios=[6, 1, 6], layout="constrained"
)
for ax, (name, images) in zip(axes, panels.items(), strict=True):
    framed = np.pad(
        images.reshape(10, -1, side, side), [(0, 0), (0, 0), (1, 1), (1, 1)]
    )
    sheet = np.vstack([np.hstack(row) for row in framed])
    ax.imshow(sheet, cmap="gray_r", vmin=0, vmax=pixels.max())
    ax.set(title=name, xticks=[], yticks=[])
plt.show()

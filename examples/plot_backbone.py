"""
A convolutional backbone
========================

``backbone=`` makes a torch module of your own the trunk. Here a small convolutional
network reads the angle of a bar in a noisy image. The fainter the bar, the less can
be known, and the forecast should say so.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

from skdistreg import WeightedCRPSRegressor
from skdistreg.plots import DistributionDisplay

SIDE = 12
rng = np.random.default_rng(0)


def draw_bars(angle, contrast):
    """Return flattened images of bars, each at a random offset from the centre."""
    v, u = np.mgrid[:SIDE, :SIDE].reshape(2, -1) - (SIDE - 1) / 2
    radians = np.radians(angle)[:, None]
    offset = rng.uniform(-2, 2, radians.shape)
    distance = u * np.sin(radians) + v * np.cos(radians) - offset
    return rng.normal(contrast[:, None] * np.exp(-(distance**2) / 2), 1)


angle, contrast = rng.uniform(-60, 60, 5000), rng.uniform(0, 4, 5000)
images = draw_bars(angle, contrast)
train, test = slice(4000), slice(4000, None)

# %%
# The backbone gets a batch of flat, standardised rows, so it starts by restoring
# their shape. It runs once per row, however many draws follow.
torch.manual_seed(0)  # for the backbone's initial weights
backbone = nn.Sequential(
    nn.Unflatten(1, (1, SIDE, SIDE)),
    nn.Conv2d(1, 8, 5, stride=2, padding=2),
    nn.GELU(),
    nn.Conv2d(8, 16, 3, stride=2, padding=1),
    nn.GELU(),
    nn.Flatten(),
    nn.Linear(16 * 3 * 3, 32),
    nn.GELU(),
)
shared = {"n_members": 1, "max_iter": 10, "random_state": 0}
model = WeightedCRPSRegressor(backbone=backbone, **shared)
default = WeightedCRPSRegressor(**shared)
for name, each in [("convolutional", model), ("default", default)]:
    each.fit(images[train], angle[train])
    crps = each.score_crps(images[test], angle[test])
    print(f"CRPS with the {name} trunk: {crps:.1f} degrees")

# %%
# The same angle at three contrasts
# ---------------------------------
contrasts, angles = np.array([4, 2, 1]), np.full(3, -30)
shown = draw_bars(angles, contrasts)
figure, axes = plt.subplots(2, 3, figsize=(10, 5), layout="constrained")
for row, (top, bottom) in enumerate(axes.T):
    top.imshow(shown[row].reshape(SIDE, SIDE), cmap="gray", vmin=-2, vmax=5)
    top.set(title=f"Contrast {contrasts[row]}", xticks=[], yticks=[])
    DistributionDisplay.from_estimator(model, shown, angles, row=row, ax=bottom)
    bottom.set(xlim=(-90, 90), xlabel="Angle in degrees")

# %%
# Over all test images, the forecasts widen as the bar fades. The model is never told
# the contrast.
low, high = model.predict_interval(images[test], 0.9).T
covered = (low <= angle[test]) & (angle[test] <= high)
figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
ax.scatter(contrast[test], high - low, s=8, alpha=0.5, linewidths=0)
ax.set(xlabel="Contrast", ylabel="Width of the 90% interval in degrees", ylim=0)
ax.set_title(f"The intervals hold {covered.mean():.0%} of the angles")
plt.show()

"""
DENSE beside a deep ensemble
============================

Both are ensembles. Each member of a deep ensemble forecasts a Gaussian and trains
alone. Each member of DENSE forecasts one point, and they train together so that the
points spread as the data do. These are the three tasks of Winheim et al.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np

from skdistreg import DeepEnsembleRegressor, DENSERegressor

N_ROWS = 600

rng = np.random.default_rng(0)
# The default periodic features help on real tables, but add ripples to these curves.
shared = {"embed_features": False, "random_state": 0}
models = {
    "DENSE": DENSERegressor(**shared),
    "Deep ensemble": DeepEnsembleRegressor(max_iter=20, **shared),
}


def compare(x, y):
    """Fit both models, and plot the data beside their draws and 90% intervals."""
    grid = np.linspace(x.min(), x.max(), 300)
    _, axes = plt.subplots(
        1, 3, figsize=(11, 3.4), sharex=True, sharey=True, layout="constrained"
    )
    axes[0].scatter(x, y, s=6, color="black", linewidths=0)
    axes[0].set(title="Data", xlabel="x", ylabel="y")
    for ax, (name, model) in zip(axes[1:], models.items(), strict=True):
        forecast = model.fit(x[:, None], y).predict_dist(grid[:, None])
        draws = forecast.sample(5, random_state=0)
        ax.scatter(grid.repeat(5), draws, s=5, alpha=0.5, linewidths=0, label="Draws")
        low, high = forecast.interval(0.9).T
        ax.plot(grid, low, color="C1", label="90% interval")
        ax.plot(grid, high, color="C1")
        ax.set(title=name, xlabel="x")
    axes[1].legend(loc="upper left")


# %%
# Noise that grows with x
# -----------------------
# Both follow the noise. It is Gaussian, which suits the deep ensemble, and DENSE's
# interval is the rougher one. Its few stray draws come from the wide tails that keep
# its density positive.
x = rng.uniform(-1, 1, N_ROWS)
y = np.sin(3 * x) + (0.1 + 0.25 * (x + 1)) * rng.normal(0, 0.5, N_ROWS)
compare(x, y)

# %%
# A gap in the data
# -----------------
# Both bridge the gap with a wide interval, but hardly a wider one than at x = 1, where
# there are data. Do not rely on either to reveal that rows are missing.
kept = (x < 0.25) | (x > 0.75)
compare(x[kept], y[kept])

# %%
# Two modes
# ---------
# DENSE's members share out the two modes. Each Gaussian has to cover both, so the deep
# ensemble puts most of its draws where there are no data.
x = rng.uniform(0, 1, N_ROWS)
bump = np.where(np.abs(x - 0.5) < 0.25, np.sin(2 * np.pi * (x - 0.25)), 0)
compare(x, rng.choice([-1, 1], N_ROWS) * bump + rng.normal(0, 0.05, N_ROWS))
plt.show()

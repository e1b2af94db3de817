"""
A day of hourly demand
======================

Each row is a simulated day, and its 24 outputs are the hours. The columns are what is
known the evening before. The model's draws are whole days, so they also answer
questions about the peak and the total, which intervals for single hours cannot.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skdistreg import DistributionalRegressor

rng, n_days, hours = np.random.default_rng(0), 500, np.arange(24)
X = pd.DataFrame(
    {"temperature": rng.normal(24, 5, n_days), "workday": np.arange(n_days) % 7 < 5}
)
morning, afternoon = np.exp(-(((hours - np.c_[[8, 17]]) / np.c_[[2, 4]]) ** 2))
heat = X["temperature"].to_numpy() + rng.normal(0, 1.5, n_days)  # the forecast errs
drift = rng.normal(0, 0.6, (n_days, 24)).cumsum(axis=1) + rng.normal(0, 2, (n_days, 1))
demand = 60 + np.outer(X["workday"], 12 * morning + 6 * afternoon) + drift
demand += np.outer(8 + 2 * (heat - 20).clip(0), afternoon)
demand[rng.random(demand.shape) < 0.02] = np.nan  # the meter skips some hours

# %%
model = DistributionalRegressor(effort=0.03, random_state=0).fit(X[:400], demand[:400])
days = 400 + np.flatnonzero(~np.isnan(demand[400:]).any(axis=1))
dist = model.predict_dist(X.iloc[days])
scenarios = dist.sample(2000, random_state=0)
peaks, totals = scenarios.max(axis=2), dist.combine_outputs()

# %%
# The hottest of the new days, with what happened in black. Hours that were drawn apart
# would make its total look far too sure, and its peak too high.
i = X["temperature"].iloc[days].argmax()
apart = rng.permuted(scenarios[i], axis=0)
fig, axes = plt.subplot_mosaic("AB;AC", figsize=(9, 4.5), layout="constrained")
low, high = dist[i].interval(0.9)[0]
axes["A"].fill_between(hours, low, high, alpha=0.2, label="90% interval")
axes["A"].plot(hours, scenarios[i, :8].T, "C0", lw=0.7)
axes["A"].plot(hours, demand[days[i]], "k", label="real")
axes["A"].set(xlabel="Hour", ylabel="Demand (MW)", title="Eight scenarios")
axes["A"].legend(loc="upper left")
for ax, measure, name in (axes["B"], np.max, "Peak"), (axes["C"], np.sum, "Total"):
    values = [measure(own, axis=1) for own in (scenarios[i], apart)]
    ax.hist(values, 40, histtype="step", label=["scenarios", "hours apart"])
    ax.axvline(measure(demand[days[i]]), color="k")
    ax.set(xlabel=f"{name} ({'MW' if name == 'Peak' else 'MWh'})", yticks=[])
axes["C"].legend()
plt.show()

# %%
# How often the 90% intervals hold the real value, on the new days without a gap.
for name, (low, high), real in [
    ("peak", np.quantile(peaks, [0.05, 0.95], axis=1), demand[days].max(axis=1)),
    ("total", totals.interval(0.9).T, demand[days].sum(axis=1)),
]:
    print(f"{name}: {np.mean((low <= real) & (real <= high)):.0%} of {len(days)} days")

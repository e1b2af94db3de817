"""
Growth centiles and z-scores
============================

A growth chart needs smooth curves of quantiles, and a z-score that says how unusual a
child is for its age. The children are simulated: their weight is skewed, and spreads
out as they grow.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

from skdistreg import AdditiveRegressor

rng = np.random.default_rng(0)
children = pd.DataFrame(
    {"age": rng.uniform(0, 10, 1500), "sex": rng.choice(["girl", "boy"], 1500)}
)
age = children["age"]
median = (3.4 + 6 * (1 - np.exp(-1.5 * age)) + 2.1 * age) * np.where(
    children["sex"] == "boy", 1.04, 1
)
weight = median * rng.lognormal(0, 0.09 + 0.008 * age)
model = AdditiveRegressor().fit(children, weight)

# %%
girls = pd.DataFrame({"age": np.linspace(0, 10, 200), "sex": "girl"})
levels = [0.03, 0.15, 0.5, 0.85, 0.97]
is_girl = children["sex"] == "girl"

fig, ax = plt.subplots(layout="constrained")
ax.plot(age[is_girl], weight[is_girl], ".", color="0.75", markersize=3)
for level, curve in zip(levels, model.predict_quantiles(girls, levels).T, strict=True):
    ax.plot(girls["age"], curve, color="C0", linewidth=2 if level == 0.5 else 1)
    ax.annotate(f" {level:.0%}", (10, curve[-1]), va="center")
_ = ax.set(xlabel="Age in years", ylabel="Weight of girls in kg", xlim=(0, 11))

# %%
# A z-score is the normal score of the forecast's distribution function.
patient = [{"age": 4.0, "sex": "girl"}]
z = stats.norm.ppf(model.predict_dist(patient).cdf(14.0))
print(f"A girl of four who weighs 14 kg has a z-score of {z[0]:.1f}.")

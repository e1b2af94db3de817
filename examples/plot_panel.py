"""
Lead-time demand and a regional total
=====================================

Eight simulated shops share the weather, which no column shows. One model forecasts them
all. Its rows are then added up over a shop's week, for a reorder point, and over a
day's shops, for the region.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from skdistreg import DistributionalRegressor, backtest_dist
from skdistreg.metrics import error_correlation

rng, n_days = np.random.default_rng(0), 250
days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=n_days)})
X = days.merge(pd.DataFrame({"shop": list("ABCDEFGH")}), how="cross")
size = np.tile(np.geomspace(20, 120, 8), n_days)
weather = rng.lognormal(0, 0.12, n_days).repeat(8)
sales = rng.poisson(size * weather * np.where(X["day"].dt.dayofweek == 5, 1.5, 1))
past, future = slice(-8 * 28), slice(-8 * 28, None)

# %%
# A backtest on the past shows how far the errors of one day go together.
model = DistributionalRegressor(
    validation_split="last", integer_target=True, effort=0.1, random_state=0
)
folds = TimeSeriesSplit(2, test_size=8 * 28)
earlier, rows = backtest_dist(model, X[past], sales[past], cv=folds)
shared = error_correlation(sales[rows], earlier, by=X["day"].iloc[rows])
dist = model.fit(X[past], sales[past]).predict_dist(X[future])

# %%
day = X["day"][future]
fig, ax = plt.subplots(layout="constrained")
for correlation in (shared, 0):
    band = dist.sum(day, correlation=correlation).interval(0.9)
    ax.fill_between(
        day.unique(), *band.T, alpha=0.4, label=f"90%, correlation {correlation:.2f}"
    )
ax.plot(day.unique(), sales[future].reshape(-1, 8).sum(1), "k.", label="sold")
ax.set(ylabel="Sales of the region")
ax.legend()
fig.autofmt_xdate()

# %%
# With a lead time of a week, this stock lasts in 95% of the cases.
week = dist[: 8 * 7].sum(X["shop"][future][: 8 * 7])
print(pd.Series(week.quantile(0.95), index=list("ABCDEFGH"), name="stock").to_string())

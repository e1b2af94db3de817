"""
Rainfall: zeros, time order and exceedance
==========================================

Most days are dry, rain is never negative, and the question is usually "what is the
chance of more than so much?". This example forecasts simulated daily rain, and checks
the forecasts on later years than the model has seen.
"""

# %%
# Ten years of weather
# --------------------
# Pressure drifts from day to day. Low pressure, humid air and winter bring rain.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.signal import lfilter

rng = np.random.default_rng(0)
dates = pd.date_range("2015-01-01", "2024-12-31")
drift, damp, luck = rng.standard_normal((3, len(dates)))
low = lfilter([0.6], [1, -0.8], drift)
winter = np.cos(2 * np.pi * dates.dayofyear.to_numpy() / 365.25)
wetness = 0.8 * low + 0.5 * damp + 0.5 * winter + 0.6 * luck - 0.3
weather = pd.DataFrame(
    {"pressure": 1013 - 8 * low, "humidity": 70 + 8 * damp, "day": dates.dayofyear},
    index=dates,
)
rain = pd.Series((6 * wetness.clip(min=0) ** 1.5).round(1), index=dates)
print(f"{(rain == 0).mean():.0%} of the days are dry; the wettest had {rain.max()} mm.")

# %%
# Fit on the past
# ---------------
# Neighbouring days are alike, so rows held out at random would flatter the model.
# ``X_val`` gives it a later year for early stopping and calibration, and the last two
# years are kept for the test. ``target_bounds`` keeps forecasts from going below zero
# and lets them put a point mass there.
from skdistreg import WeightedCRPSRegressor

train, validation, test = slice("2021"), slice("2022", "2022"), slice("2023", None)
model = WeightedCRPSRegressor(target_bounds=(0, None), max_iter=15, random_state=0)
model.fit(
    weather.loc[train],
    rain.loc[train],
    X_val=weather.loc[validation],
    y_val=rain.loc[validation],
)
forecast, observed = model.predict_dist(weather.loc[test]), rain.loc[test]

# %%
# The baseline, or climatology, forecasts every day by the rain of all training days.
from skdistreg.metrics import crps_score

climatology = np.tile(rain.loc[train], (len(observed), 1))
print(f"CRPS: {forecast.crps(observed).mean():.2f} mm")
print(f"CRPS of climatology: {crps_score(observed, climatology):.2f} mm")
print(f"Mean chance of a dry day: {forecast.cdf(0).mean():.0%}")
print(f"Share of dry days: {(observed == 0).mean():.0%}")

# %%
# Exceedance probabilities
# ------------------------
# ``sf(t)`` is the chance of more than t, for any t, from the one model.
from skdistreg.plots import FanChartDisplay

thresholds, days = (0, 5, 10), observed.index[:60]
figure, (top, bottom) = plt.subplots(
    2, figsize=(10, 6), sharex=True, layout="constrained"
)
FanChartDisplay.from_predictions(observed[days], forecast[:60], x=days, ax=top)
top.set(xlabel="", ylabel="Rain in mm")
top.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5, frameon=False)
for threshold in thresholds:
    bottom.plot(days, forecast[:60].sf(threshold), label=f"Over {threshold} mm")
bottom.set(ylabel="Probability", ylim=(0, 1.2))
bottom.legend(loc="upper left", ncols=3)

# %%
# Can the probabilities be trusted?
# ---------------------------------
# Of the days given a 30% chance of an event, about 30% should see it. The curves on
# the left follow the diagonal about as well as two years of days can show. The PIT
# histogram checks all thresholds at once: forecasts that were too narrow would make
# it a U, and too wide a hump. It is neither.
from sklearn.calibration import CalibrationDisplay

from skdistreg.plots import PITHistogramDisplay

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
for threshold in thresholds:
    CalibrationDisplay.from_predictions(
        observed > threshold,
        forecast.sf(threshold),
        name=f"Over {threshold} mm",
        ax=left,
    )
left.set(xlabel="Forecast chance", ylabel="Share of days")
PITHistogramDisplay.from_predictions(observed, forecast, ax=right)
plt.show()

"""
Calibration curves
==================

A forecast is calibrated if, for every level p, a share p of the targets falls below
its p-quantile. The curves here come from out-of-fold forecasts, so every row counts.

The data are UCI's concrete if ``SKDISTREG_DATA`` or an earlier call of
:func:`~skdistreg.datasets.load_uci` has put it on this machine, and otherwise
scikit-learn's diabetes.
"""

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold

from skdistreg import (
    DeepEnsembleRegressor,
    MDNRegressor,
    WeightedCRPSRegressor,
    cross_val_predict_dist,
)
from skdistreg.datasets import load_uci
from skdistreg.plots import CalibrationCurveDisplay


def local_data():
    """Return a data set by its name, without a download."""
    home = Path(os.environ.get("SKDISTREG_DATA") or "~/skdistreg_data").expanduser()
    if (home / "UCI_Datasets/concrete/data/data.txt").is_file():
        return {"concrete": load_uci("concrete")}
    return {"diabetes": load_diabetes()}


DATA_SETS = local_data()
N_FOLDS = 3
SETTINGS = {"n_members": 3, "max_iter": 10}

# %%
# How to read the curves
# ----------------------
# The curve of a calibrated model stays inside the grey band 95% of the time. One that
# crosses the diagonal too steeply belongs to forecasts that are too wide, and one that
# is too flat to forecasts that are too narrow. Calibration alone does not make a good
# forecast, since one that ignores X can have it too, so the legend gives the CRPS.
models = {
    "Weighted draws": WeightedCRPSRegressor(random_state=0, **SETTINGS),
    "Mixture network": MDNRegressor(random_state=0, **SETTINGS),
    "Deep ensemble": DeepEnsembleRegressor(random_state=0, **SETTINGS),
}
folds = KFold(N_FOLDS, shuffle=True, random_state=0)
for title, data in DATA_SETS.items():
    figure, ax = plt.subplots(figsize=(6, 6), layout="constrained")
    for name, model in models.items():
        forecast = cross_val_predict_dist(model, data.data, data.target, cv=folds)
        label = f"{name}, CRPS {forecast.crps(data.target).mean():#.3g}"
        CalibrationCurveDisplay.from_predictions(
            data.target, forecast, ax=ax, name=label
        )
    ax.set_title(title)
plt.show()

"""The stored models' tables and kept forecasts, for processes without torch too."""

import json

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import skdistreg as sk

N_ROWS = 60


def make_inputs():
    """Return tables and targets, by arithmetic that stored forecasts can rely on."""
    i = np.arange(N_ROWS)
    X = np.column_stack([i * 7 % 31 / 10, i * 11 % 23 / 7 - 1, i**2 % 37 / 5])
    y = X[:, 0] + X[:, 1] ** 2 + i * 13 % 17 / 20
    table = pd.DataFrame(
        {
            "size": np.where(i % 9 == 4, np.nan, X[:, 0]),
            "count": i % 5,
            "open": i % 3 == 0,
            "colour": [["red", "grün", None][k % 4 % 3] for k in i],
            "shop": pd.Categorical([f"shop {k % 20}" for k in i]),
            "day": np.datetime64("2020-01-01T00") + i * np.timedelta64(197, "h"),
            "wait": i % 7 * np.timedelta64(90, "s"),
        }
    )
    tables = {"array": X, "table": table, "sparse": csr_array(X * (X > 1))}
    return tables | {"long": make_long()[0], "short": X[:9]}, y


def make_long():
    """Return rows that recur, with collinear and skewed columns, and their target."""
    i = np.arange(1040)
    kind = i % 260
    x = kind * 37 % 101 / 50
    X = np.column_stack([x, x + kind * 13 % 7 / 200, 1.1 ** (kind * 29 % 83)])
    return X, x + kind * 53 % 47 / 25 + i * 59 % 1049 / 10_007


def table_for(name):
    return make_inputs()[0][name.rpartition("-")[2]]


def forecasts(model, X):
    """Return arrays that between them depend on all of a model's state."""
    if isinstance(model, sk.StatisticRegressor):
        return {"statistic": model.predict(X[:6])}
    dist = sk.predict_dist(model, X[:6])
    mean = dist.mean()
    y = np.round(mean) + 1
    return {
        "mean": mean,
        "std": dist.std(),
        "quantiles": dist.quantile([0.13, 0.52, 0.91]),
        "logpdf": dist.logpdf(y),
        "logpdf_inside": dist.logpdf(dist.quantile(0.52)),
        "cdf": dist.cdf(y - 1),
        "crps": dist.crps(y),
    }


# These hold Gaussian mixtures, whose moments and CRPS come from a quadrature.
MIXTURES = "dense-array", "ensemble", "mdn", "pooled", "residual"


def check_forecasts(model, record, rtol, mixtures_tol):
    """Compare a model's forecasts with those in a JSON file.

    Beyond rounding, `MIXTURES` may move by ``mixtures_tol``: of the 90% interval's
    width for values, and as it is for probabilities and log densities.
    """
    X, expected = table_for(record.stem), json.loads(record.read_text())
    for key, values in forecasts(model, X).items():
        slack = mixtures_tol * record.stem.startswith(MIXTURES)
        if slack and not key.startswith(("cdf", "logpdf")):
            ends = sk.predict_dist(model, X[:6]).interval(0.9)
            slack *= np.ptp(ends, axis=1).reshape(6, -1).min(axis=1)
            slack = slack.reshape(-1, *[1] * (values.ndim - 1))
        close = np.isclose(values, expected[key], rtol=rtol, atol=rtol + slack)
        assert close.all(), f"{record.stem}: {key}, {values}, {expected[key]}"

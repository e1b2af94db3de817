import numpy as np
import pandas as pd

from skdistreg.distributions import Distribution


def coverage(model, X, y, level=0.9):
    low, high = model.predict_interval(X, coverage=level).T
    return np.mean((low <= y) & (y <= high))


def width(model, X):
    return np.diff(model.predict_interval(X)).ravel()


def days(n, start="2023-01-01"):
    return pd.DataFrame({"date": pd.date_range(start, periods=n)})


def pit_coverage(model, X, y):
    """Return the coverage of 90% intervals, with point masses shared out."""
    return np.mean(np.abs(model.predict_dist(X).pit(y, random_state=0) - 0.5) <= 0.45)


def crps_ignoring_x(y, y_new):
    return (
        Distribution.from_draws(y[None])[np.zeros(len(y_new), int)].crps(y_new).mean()
    )

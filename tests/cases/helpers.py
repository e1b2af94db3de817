import numpy as np
import pandas as pd


def coverage(model, X, y, level=0.9):
    low, high = model.predict_interval(X, coverage=level).T
    return np.mean((low <= y) & (y <= high))


def width(model, X):
    return np.diff(model.predict_interval(X)).ravel()


def days(n, start="2023-01-01"):
    return pd.DataFrame({"date": pd.date_range(start, periods=n)})

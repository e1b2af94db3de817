"""The simple models against which the broad benchmarks judge a forecast."""

import warnings

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.common.forecasts import GRID, Atoms, Gaussian
from skdistreg._checks import Floats

# This share of the CRPS of ignoring X is added to both sides of a ratio, so that
# targets which are exact functions of X do not dominate an average.
SLACK = 0.02
CLEARLY_WORSE = 1.25
# The simple models that an estimator must keep up with, if that is not the network.
OWN_KIND = {
    "distributional": ["ridge", "forest"],
    "additive": ["ridge"],
    "kernel": ["ridge"],
    "neighbors": ["forest"],
    "pooled": ["network", "forest"],
}


def simple_scores(
    X: pd.DataFrame, y: Floats, X_test: pd.DataFrame, y_test: Floats
) -> dict[str, float]:
    """Return the test CRPS of ignoring X, ridge regression, a forest and a network."""
    from quantile_forest import ExtraTreesQuantileRegressor

    train, test = _as_numbers(X, X_test)
    forest = ExtraTreesQuantileRegressor(
        100, min_samples_leaf=2, max_samples_leaf=None, random_state=0
    )
    levels = GRID[2::5].tolist()
    ridge = BayesianRidge().fit(train, y)
    forecasts = {
        "ignoring_x": Atoms(np.tile(np.quantile(y, GRID), (len(y_test), 1))),
        "ridge": Gaussian(*ridge.predict(test, return_std=True)),
        "forest": Atoms(forest.fit(train, y).predict(test, quantiles=levels)),
        "network": _network(train, y, test),
    }
    return {name: float(f.crps(y_test).mean()) for name, f in forecasts.items()}


def _network(train: Floats, y: Floats, test: Floats) -> Gaussian:
    """Forecast by a small network, with the spread of its held-out errors."""
    network = MLPRegressor(
        hidden_layer_sizes=[32], solver="lbfgs", alpha=3, max_iter=100, random_state=0
    )
    model = TransformedTargetRegressor(network, transformer=StandardScaler())
    with warnings.catch_warnings(action="ignore"):  # that it has not converged
        folds = KFold(3, shuffle=True, random_state=0)
        errors = y - cross_val_predict(model, train, y, cv=folds)
        mean = model.fit(train, y).predict(test)
    return Gaussian(mean, np.full(len(test), np.sqrt(np.mean(errors**2)) + 1e-12))


def best_simple_crps(results: pd.DataFrame, method: str) -> pd.Series:
    """Return the least CRPS of ignoring X and the simple models of a method's kind."""
    return results[["ignoring_x", *OWN_KIND.get(method, ["network"])]].min(axis=1)


def crps_ratio(results: pd.DataFrame, reference: pd.Series) -> pd.Series:
    """Return each row's CRPS over that of a reference."""
    slack = SLACK * results["ignoring_x"] + 1e-12
    return (results["crps"] + slack) / (reference + slack)


def geometric_mean(ratios: pd.Series) -> float:
    return float(np.exp(np.log(ratios).mean()))


def _as_numbers(X: pd.DataFrame, X_test: pd.DataFrame) -> tuple[Floats, Floats]:
    """Impute and scale numbers, and give each level and each word an indicator."""
    X, X_test = _without_dates(X), _without_dates(X_test)
    numbers = list(X.select_dtypes(["number", "bool"]))
    words = [name for name in X if name == "words"]
    levels = [name for name in X if name not in numbers + words]
    imputer = SimpleImputer(
        strategy="median", add_indicator=True, keep_empty_features=True
    )
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=300)
    steps = [
        ("numbers", make_pipeline(imputer, StandardScaler()), numbers),
        ("levels", one_hot, levels),
        *((name, CountVectorizer(), name) for name in words),
    ]
    encoder = ColumnTransformer(steps, sparse_threshold=0)
    train, test = (
        table[numbers]
        .astype(float)
        .replace([np.inf, -np.inf], np.nan)
        .join(table[levels + words].astype(object).fillna("").astype(str))
        for table in (X, X_test)
    )
    with warnings.catch_warnings(action="ignore"):  # of new levels
        return encoder.fit_transform(train), encoder.transform(test)


def _without_dates(X: pd.DataFrame) -> pd.DataFrame:
    """Replace each date by its day, its weekday and its place in the year."""
    X = X.reset_index(drop=True)
    for name in X.select_dtypes("datetime"):
        dates = X.pop(name)
        angle = 2 * np.pi * dates.dt.dayofyear / 365.25
        X[f"{name} day"] = (dates - pd.Timestamp(0)).dt.days
        X[f"{name} weekday"] = dates.dt.day_name()
        X[f"{name} sine"], X[f"{name} cosine"] = np.sin(angle), np.cos(angle)
    return X

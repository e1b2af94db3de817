"""The tasks of whole_job.py on constraints, the model's own error, and totals."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_predict

from benchmarks.robustness.jobs import Figure, Make, table
from skdistreg import predict_dist
from skdistreg.distributions import Distribution
from skdistreg.metrics import error_correlation


def true_constraint(make: Make) -> Iterator[Figure]:
    """1,500 rows whose target rises with one column, while two others interact."""
    rng, n = np.random.default_rng(0), 1500
    X = rng.normal(size=(3 * n, 4))
    y = 2 * np.tanh(X[:, 0]) + X[:, 1] * np.sin(X[:, 2]) + 0.5 * rng.normal(size=3 * n)
    ours, free = (
        make(monotonic_cst=signs).fit(X[:n], y[:n]).score_crps(X[n:], y[n:])
        for signs in ([1, 0, 0, 0], None)
    )
    yield Figure("CRPS", ours, "without the constraint", free, 0, 1.02 * free)


def real_constraint(
    name: str, target: str, signs: dict[str, int], make: Make
) -> Iterator[Figure]:
    """Two thirds of at most 3,000 shuffled rows train."""
    X = (
        table(*name.split("/"))
        .drop(columns="rownames")
        .sample(frac=1, random_state=0)[:3000]
    )
    y, n = X.pop(target).to_numpy(float), 2 * len(X) // 3
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    ours = make(monotonic_cst=signs).fit(X[:n], y[:n]).score_crps(X[n:], y[n:])
    booster = HistGradientBoostingRegressor(monotonic_cst=signs, random_state=0)
    residuals = y[:n] - cross_val_predict(booster, X[:n], y[:n])
    draws = booster.fit(X[:n], y[:n]).predict(X[n:])[:, None] + residuals
    peer = Distribution.from_draws(draws).crps(y[n:]).mean()
    yield Figure("CRPS", ours, "monotone booster and its residuals", peer, 0, peer)


def model_error(make: Make) -> Iterator[Figure]:
    """How often the mean ± 1.96 model deviations holds the true mean."""
    for n, n_seeds in [(50, 8), (300, 4), (2000, 2)]:
        shares = []
        for seed in range(n_seeds):
            rng = np.random.default_rng(seed)
            X = rng.normal(size=(n + 500, 3))
            mean = X[:, 0] + (
                np.sin(1.5 * X[:, 1]) * X[:, 2] if seed % 2 else X[:, 1] / 2
            )
            dist = (
                make()
                .fit(X[:n], mean[:n] + 0.5 * rng.normal(size=n))
                .predict_dist(X[n:])
            )
            error = np.sqrt(dist.variance_components()[1])
            shares.append(np.mean(np.abs(dist.mean() - mean[n:]) < 1.96 * error))
        yield Figure(
            f"coverage of the true mean, {n} rows",
            np.mean(shares),
            "nominal",
            0.95,
            0.88,
            0.98,
        )


def state_total(make: Make) -> Iterator[Figure]:
    """ggplot2/txhousing, three months ahead, fitted anew for each of six years.

    The correlation for a year comes from the forecasts of the years before it.
    """
    sales = (
        table("ggplot2", "txhousing")
        .pivot(index="date", columns="city", values="sales")
        .dropna(axis=1)
    )
    sales.index = pd.date_range("2000", periods=len(sales), freq="MS", name="date")
    lags = {f"lag {k}": sales.shift(k).stack() for k in (0, 3, 4, 12, 15)}
    X = pd.DataFrame(lags).dropna().reset_index()
    y, month, year = X.pop("lag 0"), X["date"], X["date"].dt.year
    correlations, inside = [], []
    for now in range(2009, 2016):
        known, test = month < f"{now - 1}-11", year == now
        model = make(validation_split="last", effort=0.3).fit(
            X[known][-2000:], y[known][-2000:]
        )
        dist, totals = model.predict_dist(X[test]), y[test].groupby(month[test]).sum()
        if correlations:
            levels = [
                dist.sum(month[test], correlation=r).cdf(totals.to_numpy())
                for r in (np.mean(correlations), 0.0)
            ]
            inside.append(np.abs(np.array(levels) - 0.5) <= 0.45)
        correlations.append(error_correlation(y[test], dist, by=month[test]))
    ours, independent = np.hstack(inside).mean(1)
    yield Figure(
        "90% coverage of the total",
        ours,
        "with a correlation of 0",
        independent,
        0.83,
        1,
    )


class Given(BaseEstimator):
    """A model whose forecast is a given distribution of scipy.stats."""

    def __init__(self, forecast: Any) -> None:
        self.forecast = forecast

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def predict_dist(self, X: Any) -> Any:
        return self.forecast


def closed_forms(make: Make) -> Iterator[Figure]:
    """The 99.5% quantile of the total of 200 given forecasts, which needs no model."""
    means = np.linspace(0.1, 3, 200)
    for name, rows, total in [
        (
            "normal",
            stats.norm(means, means),
            stats.norm(means.sum(), np.linalg.norm(means)),
        ),
        ("Poisson", stats.poisson(means), stats.poisson(means.sum())),
    ]:
        ours, exact = (
            predict_dist(Given(rows), means[:, None]).sum().quantile(0.995).item(),
            total.ppf(0.995),
        )
        slack = 0.02 * total.std()
        yield Figure(
            f"99.5% quantile, {name}",
            ours,
            "closed form",
            exact,
            exact - slack,
            exact + slack,
        )


TASKS = {
    "true constraint": true_constraint,
    "monotone diamonds": partial(
        real_constraint, "ggplot2/diamonds", "price", {"carat": 1}
    ),
    "monotone houses": partial(
        real_constraint, "AER/HousePrices", "price", {"lotsize": 1, "bathrooms": 1}
    ),
    "monotone wages": partial(real_constraint, "AER/CPS1988", "wage", {"education": 1}),
    "model error": model_error,
    "state total": state_total,
    "sums": closed_forms,
}

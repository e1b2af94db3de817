"""Terms that only some tables need, on small and large tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from benchmarks.robustness.changes import columns, series
from skdistreg import AdditiveRegressor
from skdistreg.distributions import Distribution
from tests.cases.helpers import days, pit_coverage


@pytest.mark.parametrize(
    "n_series", [20, 97, pytest.param(2000, marks=pytest.mark.thorough)]
)
def test_any_number_of_series_drift_apart(n_series):
    task = series(n_series)
    model = AdditiveRegressor(**task.params).fit(task.X, task.y)
    last = np.tile(task.y[-n_series:], 6)
    assert (
        model.score_crps(task.X_test, task.y_test)
        < 0.75 * np.abs(task.y_test - last).mean()
    )
    assert 0.84 < pit_coverage(model, task.X_test, task.y_test) < 0.98


@pytest.mark.parametrize("n_subjects", [60, 250])
def test_subjects_get_the_slopes_of_a_mixed_model(make, rng, n_subjects):
    x, (level, slope) = (
        rng.normal(size=(8, n_subjects)),
        rng.normal(size=(2, n_subjects)),
    )
    y = level + 0.7 * slope * x + 0.4 * rng.normal(size=x.shape)
    Z = np.stack([np.ones_like(x), x], axis=2).swapaxes(0, 1)
    seen, new = Z[:, :5], Z[:, 5:]
    covariance = np.linalg.inv(seen.mT @ seen / 0.16 + np.diag([1, 1 / 0.49]))
    mean = new @ covariance @ seen.mT @ y.T[:, :5, None] / 0.16
    sd = np.sqrt(0.16 + np.sum(new @ covariance * new, axis=2))
    best = Distribution.from_normal(mean.ravel(), sd.ravel()).crps(y.T[:, 5:].ravel())
    X = pd.DataFrame(
        {"subject": [f"s{i}" for i in range(n_subjects)] * 8, "x": x.ravel()}
    )
    n, y = 5 * n_subjects, y.ravel()
    assert make().fit(X[:n], y[:n]).score_crps(X[n:], y[n:]) < 1.2 * best.mean()


def test_three_holidays_are_learned_from_three_years(make, rng):
    X = days(1461)
    is_holiday = X["date"].dt.strftime("%m%d").isin(["0101", "0704", "1225"]).to_numpy()
    y = np.where(is_holiday, 20, 100) + 4 * rng.normal(size=1461)
    forecast = make(validation_split="last").fit(X[:1096], y[:1096]).predict(X[1096:])
    assert_allclose(forecast, np.where(is_holiday, 20, 100)[1096:], atol=12)


def test_ordered_bands_are_read_in_their_order(every, rng):
    x = rng.random(1150)
    X = pd.DataFrame({"band": pd.cut(x, 40)})
    y, known = 4 * x + rng.normal(size=1150), np.flatnonzero(x < 0.95)[:150]
    model = every().fit(X.iloc[known], y[known])
    assert getattr(model, "estimators_", [model])[0].is_categorical_.tolist() == [True]
    assert model.score_crps(X, y) < 0.63  # the truth has 0.56
    assert model.predict([{"band": str(X["band"].max())}]) == pytest.approx(
        3.95, abs=0.7
    )


@pytest.mark.parametrize("size", [91, 300])
def test_a_parabola_is_found_among_many_columns(size):
    task = columns(size)
    model = AdditiveRegressor().fit(task.X, task.y)
    assert model.score_crps(task.X_test, task.y_test) < 0.33  # the truth has 0.28

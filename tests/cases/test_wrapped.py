"""Awkward targets for ``ResidualRegressor``, however its forecaster is wrapped."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdistreg import AdditiveRegressor, ConformalRegressor, ResidualRegressor
from tests.cases.helpers import coverage
from tests.estimators.cases import linear

FORECASTERS = [
    AdditiveRegressor(),
    make_pipeline(StandardScaler(), AdditiveRegressor()),
    ConformalRegressor(AdditiveRegressor(), cv=2, random_state=0),
]


@pytest.mark.parametrize("forecaster", FORECASTERS)
def test_one_outlier_spoils_nothing(forecaster):
    X, y = linear(300)
    y[7] = 999999
    with pytest.warns(UserWarning, match="999999"):
        model = ResidualRegressor(Ridge(), forecaster=forecaster).fit(X, y)
    assert model.score_crps(*linear(seed=1)) < 0.2  # the truth has 0.17


@pytest.mark.parametrize("forecaster", FORECASTERS)
def test_a_pile_of_zeros_is_a_bound(forecaster):
    X, y = linear(300)
    model = ResidualRegressor(Ridge(), forecaster=forecaster).fit(X, (y - 0.7).clip(0))
    assert model.predict_dist(X).cdf(-1e-9).max() == 0


def test_doubled_rows_do_not_flatter_a_forest():
    X, y = linear(200)
    forest = RandomForestRegressor(20, random_state=0)
    model = ResidualRegressor(forest, forecaster=AdditiveRegressor())
    model.fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert coverage(model, *linear(500, seed=1)) > 0.84


@pytest.mark.parametrize("declared", [{}, {"integer_target": True}])
def test_a_boosters_constraint_can_be_kept(rng, declared):
    X = rng.normal(size=(400, 2))
    y = np.round(10 * X[:, 0] + 5 * np.sin(4 * X[:, 0]) + 3 * rng.normal(size=400))
    booster = HistGradientBoostingRegressor(monotonic_cst=[1, 0], max_iter=20)
    forecaster = AdditiveRegressor(monotonic_cst=[1, 0, 1], **declared)
    model = ResidualRegressor(booster, forecaster=forecaster).fit(X, y)
    quantiles = model.predict_quantiles(
        np.c_[np.linspace(-4, 4, 99), np.zeros(99)], [0.1, 0.9]
    )
    assert np.diff(quantiles, axis=0).min() >= -1e-9

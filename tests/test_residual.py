import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import clone, config_context
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import RepeatedKFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skdistreg import (
    AdditiveRegressor,
    ConformalRegressor,
    MDNRegressor,
    ResidualRegressor,
    WeightedCRPSRegressor,
)
from skdistreg.metrics import coverage_score
from tests.least_squares import LeastSquares, linear_data

X, Y = linear_data(300)
SMALL = {"hidden_layer_sizes": (16,), "n_members": 2, "random_state": 0}


def around(estimator=None, forecaster=None, **options):
    estimator = LinearRegression() if estimator is None else estimator
    forecaster = LeastSquares() if forecaster is None else forecaster
    return ResidualRegressor(estimator, forecaster=forecaster, **options)


@pytest.mark.parametrize("cv", [5, RepeatedKFold(n_repeats=2, random_state=0)])
def test_a_model_that_memorises_gets_the_spread_of_its_errors_on_new_rows(cv):
    model = around(KNeighborsRegressor(1), cv=cv).fit(X, Y)
    new, y = linear_data(2000, seed=1)
    assert 0.86 < coverage_score(y, model.predict_interval(new)) < 0.94
    assert_array_equal(model.estimator_.predict(X), Y)


def test_the_spread_follows_the_row():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.2, 2, (1500, 1))
    y = 1000 * x[:, 0] + x[:, 0] * rng.standard_normal(1500)
    model = around(forecaster=MDNRegressor(**SMALL, max_iter=30)).fit(x, y)
    new = np.array([[0.5], [1.0], [1.8]])
    truth = np.column_stack(stats.norm.interval(0.9, 0, new[:, 0]))
    assert_allclose(model.predict_interval(new) - 1000 * new, truth, rtol=0.25)


def test_a_bias_that_depends_on_the_prediction_is_corrected():
    half = LinearRegression().fit(X, Y / 2)
    dist = around(FrozenEstimator(half)).fit(X, Y).predict_dist(X)
    truth = LeastSquares().fit(X, Y).predict_interval(X)
    assert_allclose(dist.interval(), truth, atol=0.01)


def test_bounds_and_whole_numbers_refer_to_the_target():
    y = np.random.default_rng(0).poisson(X[:, 0])
    options = {"target_bounds": (0, None), "integer_target": True}
    forecaster = make_pipeline(MDNRegressor(**SMALL, **options, max_iter=20))
    dist = around(forecaster=forecaster).fit(X, y).predict_dist(X)
    assert set(dist.sample(20, 0).flat) <= set(range(30))
    assert dist.cdf(0).mean() == pytest.approx(np.mean(y == 0), abs=0.05)


def test_groups_are_held_out_together():
    rng = np.random.default_rng(0)
    groups = np.arange(300) // 5
    x, y = groups[:, None], rng.normal(size=60)[groups] + 0.01 * rng.normal(size=300)
    model = around(KNeighborsRegressor(1))
    assert clone(model).fit(x, y).forecaster_.scale_ < 0.2
    assert model.fit(x, y, groups=groups).forecaster_.scale_ > 0.8
    with config_context(enable_metadata_routing=True):
        assert make_pipeline(model).fit(x, y, groups=groups)[0].forecaster_.scale_ > 0.8
    outer = ConformalRegressor(model, random_state=0).fit(x, y, groups=groups)
    assert outer.estimators_[0].forecaster_.scale_ > 0.7


def test_in_time_order_the_forecaster_learns_from_the_tested_rows():
    model = around(cv=TimeSeriesSplit(2)).fit(X, Y)
    errors = [
        Y[b] - LinearRegression().fit(X[a], Y[a]).predict(X[b])
        for a, b in TimeSeriesSplit(2).split(X)
    ]
    assert model.forecaster_.y_mean_ == pytest.approx(np.mean(errors))


@pytest.mark.parametrize("routing", [False, True])
def test_rows_of_weight_zero_have_no_effect_on_either_model(routing):
    weight = np.arange(300) % 3
    with config_context(enable_metadata_routing=routing):
        line = LinearRegression()
        line = line.set_fit_request(sample_weight=True) if routing else line
        model = around(make_pipeline(line))
        wild = clone(model).fit(X, np.where(weight, Y, 1e3), sample_weight=weight)
        model.fit(X, Y, sample_weight=weight)
    assert_allclose(wild.predict_interval(X), model.predict_interval(X), atol=1e-6)


@pytest.mark.parametrize(
    "table",
    [
        np.ndarray.tolist,
        sparse.coo_matrix,
        lambda X: pd.DataFrame(X, index=np.arange(300)[::-1]),
        lambda X: pd.DataFrame(X, columns=["prediction_0", "b"]),
        pl.DataFrame,
        lambda X: pa.table({"a": X[:, 0], "b": X[:, 1]}),
    ],
)
def test_any_table_gives_the_same_forecast(table):
    model = pickle.loads(pickle.dumps(around().fit(table(X), Y)))
    assert model.forecaster_.n_features_in_ == 3
    expected = around().fit(X, Y).predict_interval(X)
    assert_allclose(model.predict_interval(table(X)), expected, atol=1e-4)


def test_the_forecaster_sees_columns_that_the_estimator_drops():
    frame = pd.DataFrame({"x": X[:, 0], "shop": np.where(X[:, 1] > 1, "loud", "calm")})
    y = Y + (X[:, 1] > 1) * np.random.default_rng(1).normal(0, 3, 300)
    line = make_pipeline(make_column_transformer(("passthrough", ["x"])), Ridge())
    model = around(line, MDNRegressor(**SMALL, max_iter=40)).fit(frame, y)
    std = model.predict(frame, return_std=True)[1]
    assert std[X[:, 1] > 1].mean() > 3 * std[X[:, 1] <= 1].mean()
    assert list(model.feature_names_in_) == ["x", "shop"]


@pytest.mark.parametrize("y", [np.c_[Y], np.c_[Y, 5 - 3 * Y]])
def test_a_target_with_columns_keeps_them(y):
    assert_allclose(
        around().fit(X, y).predict(X),
        Ridge(0).fit(X, y).predict(X).reshape(y.shape),
        atol=0.1,
        strict=True,
    )


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"forecaster": Ridge()}, Y, "Ridge does not predict a distribution"),
        ({"cv": [(np.arange(200), np.arange(150, 300))]}, Y, "must not train on"),
        ({}, np.ma.masked_greater(Y, 3), "masked"),
    ],
)
def test_a_failed_fit_names_the_cause_and_keeps_the_model(params, y, message):
    model = around().fit(X, Y)
    before = model.predict_interval(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X, y)
    assert_array_equal(model.predict_interval(X), before)


@pytest.mark.thorough
@parametrize_with_checks(
    [around(Ridge(tol=1e-12), WeightedCRPSRegressor(**SMALL, max_iter=2), cv=2)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_column_names():
    check_dataframe_column_names_consistency("ResidualRegressor", around())


def test_a_bound_that_no_target_is_near_does_not_stop_a_trend():
    X = np.arange(400.0)[:, None]
    y = 20 + 0.1 * X[:, 0] + np.random.default_rng(0).normal(size=400)
    network = MDNRegressor(target_bounds=(0, None), max_iter=5, random_state=0)
    model = ResidualRegressor(LinearRegression(), forecaster=network)
    model.fit(X[:200], y[:200])
    assert model.predict(X[-1:]) == pytest.approx(60, abs=2)
    assert model.predict_quantiles([[-1000.0]], 0.05) == 0


def test_an_exposure_inside_a_pipeline_is_refused():
    forecaster = make_pipeline(MDNRegressor(exposure_column=-1))
    with pytest.raises(ValueError, match="cannot follow exposure_column into a Pipe"):
        ResidualRegressor(Ridge(), forecaster=forecaster).fit(*linear_data())


@pytest.mark.parametrize("wrap", [lambda model: model, ConformalRegressor])
@pytest.mark.parametrize("table", [np.array, lambda x: pd.DataFrame(x, columns=["a"])])
def test_a_far_row_is_blamed_on_the_users_column_alone(wrap, table, rng):
    x = rng.normal(size=(100, 1))
    model = around(forecaster=wrap(AdditiveRegressor()))
    model.fit(table(x), 3 * x[:, 0] + rng.normal(size=100))
    with pytest.warns(UserWarning, match="far outside") as caught:
        model.predict(table([[1e4]]))
    assert [str(w.message).split()[1] for w in caught] in (["0"], ["'a'"])

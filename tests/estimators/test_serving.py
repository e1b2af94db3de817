"""Forecasts of records, of no rows, and of rows in any company."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from skdistreg import (
    AdditiveRegressor,
    ConformalRegressor,
    DistributionalRegressor,
    ResidualRegressor,
)
from tests.estimators.cases import LEVELS, linear

numbers, y = linear(120)
X = pd.DataFrame(numbers, columns=["a", "b", "c"]).assign(
    shop=np.array(["north", "south", None])[np.arange(120) % 3],
    count=np.arange(120) % 7,
    day=pd.date_range("2024", periods=120),
)


@pytest.fixture(scope="module", params=["WeightedCRPS", "Distributional"])
def model(request, make):
    if request.param == "Distributional":
        return DistributionalRegressor(effort=0.02, random_state=0).fit(X, y * X["a"])
    return make(request.param).fit(X, y)


@pytest.mark.parametrize("as_json", [False, True])
def test_records_are_matched_by_name(model, as_json):
    rows = X[:5].assign(day=X["day"].dt.strftime("%Y-%m-%d")) if as_json else X[:5]
    records = rows.iloc[:, ::-1].assign(extra=[[1]] * 5).to_dict("records")
    assert_allclose(
        model.predict_quantiles(records, LEVELS), model.predict_quantiles(X[:5], LEVELS)
    )


def test_a_record_may_have_gaps(model):
    record = X[:1].to_dict("records")[0] | {"a": None, "day": None}
    assert_allclose(
        model.predict([record]), model.predict(X[:1].assign(a=np.nan, day=pd.NaT))
    )


def test_a_missing_key_is_named(model):
    records = X[:2].to_dict("records")
    del records[1]["shop"]
    with pytest.raises(ValueError, match="Row 1 of X lacks the key 'shop'"):
        model.predict(records)


@pytest.mark.parametrize("empty", [[], X[:0]], ids=["list", "frame"])
def test_no_rows_give_no_forecasts(model, empty):
    assert model.predict(empty).shape == (0,)
    assert model.predict_quantiles(empty, LEVELS).shape == (0, 5)
    assert model.sample(empty, 3).shape == (0, 3)


@pytest.mark.parametrize("name", ["CRPS", "WeightedCRPS", "MDN", "DENSE"])
def test_float32_is_independent_of_the_other_rows_on_this_processor(make, name, rng):
    model = make(name, hidden_layer_sizes=(64, 64), max_iter=1).fit(numbers, y)._model
    assert model.predictor.precision == "float32"
    features = rng.normal(size=(203, 4))  # three columns and the prior
    together = model.predictor.members(features)
    for rows in [
        rng.permutation(203),
        np.arange(5, 77),
        *np.arange(0, 203, 29)[:, None],
    ]:
        alone = model.predictor.members(features[rows])
        assert_array_equal(alone.values, together.values[rows])
        assert_array_equal(alone.weights, together.weights[rows])


WRAPPERS = {
    "conformal": ConformalRegressor(AdditiveRegressor(), cv=2, group_column="count"),
    "residual": ResidualRegressor(Ridge(), forecaster=AdditiveRegressor()),
}


@pytest.mark.filterwarnings("ignore:.*calibration rows")
@pytest.mark.parametrize("name", WRAPPERS)
def test_wrappers_take_records_and_no_rows(name):
    table = X[["a", "b"]].assign(count=X["count"] % 2)
    model = WRAPPERS[name].fit(table, y)
    records = table[:4].iloc[:, ::-1].to_dict("records")
    assert_allclose(model.predict(records), model.predict(table[:4]))
    assert model.predict_interval([]).shape == (0, 2)


def test_no_rows_have_no_terms():
    assert AdditiveRegressor().fit(X, y).predict_terms([]).shape == (0, 6)

"""A statistic of a forecast as a plain regressor."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import config_context
from sklearn.base import MultiOutputMixin
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdistreg import StatisticRegressor, load, save
from tests.least_squares import LeastSquares, linear_data

X, Y = linear_data()
WEIGHT = np.arange(len(Y)) % 3


class SeveralOutputs(MultiOutputMixin, LeastSquares):
    pass


@parametrize_with_checks([StatisticRegressor(SeveralOutputs())])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_each_statistic_of_a_frozen_model():
    fitted = BayesianRidge().fit(X, Y)
    mean, std = fitted.predict(X, return_std=True)
    model = StatisticRegressor(FrozenEstimator(fitted)).fit(X, -Y)
    quantiles = stats.norm.ppf([0.9, 0.1], mean[:, None], std[:, None])
    for statistic, expected in [
        ("mean", mean),
        ("median", mean),
        ("std", std),
        (0.9, quantiles[:, 0]),
        ([0.9, 0.1], quantiles),
    ]:
        assert_allclose(model.set_params(statistic=statistic).predict(X), expected)


def test_metadata_reach_the_estimator_with_and_without_routing():
    expected = LeastSquares().fit(X, Y, WEIGHT).predict(X)
    model = StatisticRegressor(LeastSquares())
    assert_allclose(model.fit(X, Y, sample_weight=WEIGHT).predict(X), expected)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            model.fit(X, Y, sample_weight=WEIGHT)
        model.estimator.set_fit_request(sample_weight="trust")
        search = GridSearchCV(model, {"statistic": [0.01, 0.5]}, cv=GroupKFold(2))
        search.fit(X, Y, trust=WEIGHT, groups=np.arange(len(Y)) % 2)
    assert_allclose(search.predict(X), expected)


@pytest.mark.parametrize("nest", [lambda model: model, make_pipeline])
def test_a_model_for_each_output_gets_the_weights(nest):
    model = MultiOutputRegressor(StatisticRegressor(nest(LeastSquares())))
    predicted = model.fit(X, np.c_[Y, -Y], sample_weight=WEIGHT).predict(X)
    assert_allclose(predicted[:, 0], LeastSquares().fit(X, Y, WEIGHT).predict(X))


def test_it_can_be_pickled_and_saved(tmp_path):
    model = StatisticRegressor(BayesianRidge(), statistic=[0.1, 0.9]).fit(X, Y)
    save(model, tmp_path / "model.skd")
    for twin in load(tmp_path / "model.skd"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (StatisticRegressor(Ridge()), "does not predict a distribution"),
        (StatisticRegressor(BayesianRidge(), statistic="mode"), "'mean', 'median'"),
        (StatisticRegressor(BayesianRidge(), statistic=90), "pass 0.9"),
    ],
)
def test_fit_refuses_what_cannot_be_predicted(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)

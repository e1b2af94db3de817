"""Mixtures of estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdistreg import PooledRegressor, predict_dist
from skdistreg._calibration import Calibration
from tests.estimators.cases import assert_valid, linear

X, y = linear()
X_new, y_new = linear(seed=1)
VALIDATION = {"X_val": X_new, "y_val": y_new}


@pytest.fixture
def parts(make):
    poor = make("CRPS", max_iter=1, learning_rate=1e-6)
    return [("poor", poor), ("good", make("DeepEnsemble"))]


@pytest.mark.parametrize("given", [{}, VALIDATION], ids=["folds", "X_val"])
def test_weights_favour_the_better_part(parts, given):
    model = PooledRegressor(parts, random_state=0).fit(X, y, **given)
    assert model.weights_[1] > 0.8
    assert model.weights_.sum() == pytest.approx(1)
    means = np.column_stack([part.predict(X_new) for part in model.estimators_])
    mixed = (model.predict_weights(X_new) * means).sum(1)
    model._calibration = Calibration()  # which would move the mean
    assert_allclose(model.predict(X_new), mixed)
    assert not hasattr(parts[0][1], "n_iter_")


def test_given_weights(parts):
    model = PooledRegressor(parts, weights=[3, 1]).fit(X, y)
    poor, good = (part.predict_dist(X_new).cdf(y_new) for part in model.estimators_)
    assert_allclose(model.predict_dist(X_new).cdf(y_new), 0.75 * poor + 0.25 * good)
    model.set_params(weights=[0, 2]).fit(X, y)
    alone = model.named_estimators_.good
    assert_allclose(model.predict_interval(X), alone.predict_interval(X), atol=1e-6)
    assert model.score_nll(X, y) == pytest.approx(alone.score_nll(X, y))


@pytest.mark.parametrize("weights", ["best", [1], [1, -1], [0, 0], [1, np.nan]])
def test_bad_weights(parts, weights):
    with pytest.raises(ValueError, match="weights"):
        PooledRegressor(parts, weights=weights).fit(X, y)


def test_bad_lists(make):
    part = make("MDN")
    twice, reserved = [("a", part)] * 2, [("weights", part)]
    for estimators in ([], [part], twice, reserved, [("a__b", part)], [("a", 1)], 5):
        with pytest.raises(ValueError, match="estimators"):
            PooledRegressor(estimators).fit(X, y)


@pytest.mark.parametrize("weights", ["auto", [1, 1]])
def test_a_part_that_predicts_no_distribution_is_refused_by_fit(make, weights):
    model = PooledRegressor([("a", make("MDN")), ("b", Ridge())], weights=weights)
    with pytest.raises(ValueError, match="Ridge does not predict a distribution"):
        model.fit(X, y, **VALIDATION)


def test_nested_parameters(parts, make):
    model = PooledRegressor(parts).set_params(good__max_iter=2, poor=make("MDN"))
    params = clone(model).get_params()
    assert (params["good__max_iter"], params["poor__n_components"]) == (2, 3)
    assert model.fit(X, y).named_estimators_["good"].n_iter_ == 2
    with pytest.raises(ValueError, match="depth"):
        model.set_params(good__depth=2)


def test_the_default_parts_are_not_shared():
    PooledRegressor().set_params(network__n_members=1)
    other = PooledRegressor().set_params(network__max_iter=1)
    assert other.get_params()["network__n_members"] > 1


def test_the_support_is_passed_on(parts):
    model = PooledRegressor(parts, target_bounds=(0, 2), integer_target=True)
    draws = model.fit(X, y.round().clip(0, 2)).sample(X, random_state=0)
    assert_array_equal(np.unique(draws), [0, 1, 2])


def test_a_stream_follows_changed_nested_parameters(parts):
    model = PooledRegressor(parts).partial_fit(X, y)
    model.set_params(good__batch_size=7).partial_fit(X, y)
    assert model.named_estimators_.good.batch_size_ == 7
    assert model.named_estimators_.good.n_iter_ == 2
    with pytest.raises(ValueError, match="estimators"):
        model.set_params(estimators=parts[:1]).partial_fit(X, y)


def test_pipelines_are_weighted_on_folds_or_validation_rows(parts):
    piped = [(name, make_pipeline(StandardScaler(), part)) for name, part in parts]
    model = PooledRegressor(piped)
    with pytest.raises(ValueError, match="partial_fit"):
        model.partial_fit(X, y)
    assert model.fit(X, y).weights_[1] > 0.8
    with pytest.raises(ValueError, match="y_val"):
        model.fit(X, y, X_val=X_new, y_val=y_new[:9])
    assert model.fit(X, y, **VALIDATION).weights_[1] > 0.8
    good = predict_dist(model.estimators_[1], X_new).crps(y_new).mean()
    assert model.score_crps(X_new, y_new) < 1.03 * good


def test_row_weights_reach_the_end_of_a_pipeline(make):
    piped = make_pipeline(StandardScaler(), make("DeepEnsemble"))
    model = PooledRegressor([("piped", piped)], weights=[1])
    model.fit(np.vstack([X, X]), np.r_[y, y + 50], np.repeat([1, 0], len(y)))
    assert model.score(X_new, y_new) > 0.75


def test_a_pool_within_a_pool(parts, make):
    inner = PooledRegressor(parts)
    model = PooledRegressor([("inner", inner), ("mdn", make("MDN"))], random_state=0)
    assert model.fit(X, y, **VALIDATION).score(X_new, y_new) > 0.75
    assert model.estimators_[0].named_estimators_.good.validation_fraction_ == 0
    assert model.partial_fit(X, y).score(X_new, y_new) > 0.75


@pytest.mark.parametrize("n", [2, 9, 10, 11])
def test_tiny_data(make, n):
    model = make("Pooled", max_iter=2).fit(X[:n], y[:n])
    assert_valid(model.predict_dist(X[:3]))
    assert n >= 10 or list(model.weights_) == [0.5, 0.5]


def test_the_default_parts_parameters_are_listed():
    params = PooledRegressor().get_params()
    assert params["network__max_iter"] == params["neighbors__max_iter"] == "auto"


def test_metadata_requests_are_followed(make):
    rows, targets = np.vstack([X, X]), np.r_[y, y + 50]
    first = np.repeat([1, 0], len(y))
    with config_context(enable_metadata_routing=True):
        parts = [
            ("low", make("MDN").set_fit_request(sample_weight="early")),
            ("high", make("MDN").set_fit_request(sample_weight=True)),
        ]
        pool = PooledRegressor(parts, weights=[1, 1])
        pool.fit(rows, targets, sample_weight=1 - first, early=first)
    means = [part.predict(X).mean() for part in pool.estimators_]
    assert_allclose(means, [0, 50], atol=1)

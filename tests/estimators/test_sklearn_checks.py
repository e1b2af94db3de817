"""The contract of a scikit-learn regressor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from tests.estimators.cases import ALL, KERNEL, forecast, kind, linear, small


def checks_of(names):
    return parametrize_with_checks([small(name, max_iter=4) for name in names])


# All methods share one interface. The checks of DistributionalRegressor cover pools.
@checks_of(["WeightedCRPS"])
def test_estimator_checks(estimator, check, device):
    check(clone(estimator).set_params(device=device))


@pytest.mark.thorough
@checks_of(name for name in [*ALL, KERNEL] if name != "WeightedCRPS")
def test_estimator_checks_of_the_other_methods(estimator, check, device):
    check(clone(estimator).set_params(device=device))


def test_column_names(make, name):
    check_dataframe_column_names_consistency(name, make(name, max_iter=1))


def test_no_tag_excuses_a_check(name):
    tags = get_tags(kind(name)())
    assert not tags.non_deterministic
    assert not tags.regressor_tags.poor_score


def test_parameters_are_keyword_only(network):
    with pytest.raises(TypeError):
        kind(network)(5)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_a_default_size_network_treats_each_row_alone(name, device, n_outputs):
    if name == KERNEL and n_outputs > 1:
        pytest.skip("The kernel method has a single output.")
    X, y = linear(60)
    y = y if n_outputs == 1 else np.column_stack([y, X[:, 2]])
    epochs = ["network__max_iter", "neighbors__max_iter"]
    epochs = dict.fromkeys(epochs if name == "Pooled" else ["max_iter"], 2)
    model = kind(name)(device=device, random_state=0).set_params(**epochs).fit(X, y)
    X = np.vstack([X[:10], linear(10, seed=1)[0]])
    together = forecast(model, X)
    order = np.random.default_rng(0).permutation(len(X))
    assert_allclose(forecast(model, X[order]), together[order], rtol=1e-7, atol=1e-9)
    for row in (0, 7, 19):
        assert_allclose(forecast(model, X[[row]]), together[[row]], 1e-7, 1e-9)

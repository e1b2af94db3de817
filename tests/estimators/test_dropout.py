"""Monte Carlo dropout."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal

from skdistreg._fit._networks._module import Dropout
from skdistreg._fit._training import MemberRandom
from tests.estimators.cases import NETWORKS, forecast, linear, tiered


def test_masks_drop_their_share_and_keep_the_mean(make):
    layer, ones = Dropout(0.25), torch.ones(2, 400, 50)
    assert torch.equal(layer(ones), ones)
    layer.random = MemberRandom([0, 1], torch.device("cpu"))
    random = layer(ones)
    assert (random == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert random.mean() == pytest.approx(1, abs=0.02)
    assert not torch.equal(random[0, 0], random[0, 1])
    model = make("MDN", dropout=0.3, hidden_layer_sizes=(5, 6), max_iter=1)
    masks = model.fit(*linear())._model.predictor.masks
    assert [mask.shape for mask in masks] == [(2, 10, 5), (2, 10, 6)]
    assert_allclose(np.concatenate(masks, axis=2).mean(1), 1, rtol=1e-6)


@pytest.mark.parametrize("network", list(map(tiered, NETWORKS)))
def test_forecasts_are_calibrated_and_repeatable(make, network):
    model = make(network, dropout=0.1, hidden_layer_sizes=(32, 32)).fit(*linear(400))
    X, y = linear(400, seed=1)
    low, high = model.predict_interval(X, 0.9).T
    assert model.score(X, y) > 0.85
    assert 0.8 < np.mean((low <= y) & (y <= high)) < 0.98
    expected = forecast(model, X[:20])
    assert_allclose(forecast(model, X[7:8]), expected[7:8], rtol=1e-9)
    assert_array_equal(forecast(pickle.loads(pickle.dumps(model)), X[:20]), expected)
    with ThreadPoolExecutor(4) as pool:
        for answer in pool.map(forecast, [model] * 4, [X[:20]] * 4):
            assert_array_equal(answer, expected)


@pytest.mark.parametrize(
    "params", [{}, {"backbone": torch.nn.Linear(3, 16)}], ids=["trunk", "backbone"]
)
def test_one_network_is_unsure_only_with_dropout(make, params):
    X, y = linear()
    epistemic = [
        make("DeepEnsemble", n_members=1, dropout=rate, calibrate=False, **params)
        .fit(X, y)
        .predict_dist(X)
        .variance_components()[1]
        .mean()
        for rate in (0.0, 0.05, 0.5)
    ]
    assert epistemic[0] < 1e-20
    assert 1e-3 < epistemic[1] < epistemic[2] / 3


@pytest.mark.thorough
def test_neighbours_still_find_a_row_s_copies(make):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.normal(0, 3, 60)
    noisy = np.tile(y, 6) + rng.normal(0, 0.1, 360)
    model = make("NeighborsCRPS", dropout=0.2, max_iter=3)
    model.fit(np.tile(X, (6, 1)), noisy)
    assert np.abs(model.predict(X) - y).mean() < 0.1


def test_training_drops_units_too(make):
    X, y = linear(noise=0.01)
    plain, dropped = (
        make("WeightedCRPS", dropout=p, calibrate=False).fit(X, y) for p in (0.0, 0.5)
    )
    assert dropped.loss_curve_[-1].min() > 2 * plain.loss_curve_[-1].max()


def test_workers_and_bayesian_weights(make):
    X, y = linear()
    model = make("MDN", dropout=0.2, bayesian=True, max_iter=2)
    expected = forecast(model.fit(X, y), X[:5])
    with parallel_config(backend="threading"):
        model.set_params(n_jobs=2).fit(X, y)
    assert_allclose(forecast(model, X[:5]), expected, atol=1e-3)


def test_bad_rates_are_refused(make):
    for rate in -0.1, 1, None:
        with pytest.raises(ValueError, match=r"dropout must be a number in \[0, 1\)"):
            make("MDN", dropout=rate).fit(*linear())
    model = make("MDN", warm_start=True, max_iter=1).fit(*linear())
    with pytest.raises(ValueError, match="dropout changed"):
        model.set_params(dropout=0.1).fit(*linear())

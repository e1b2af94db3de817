"""What makes forecasts fast changes none of their results."""

import pickle
import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr

from skdistreg._forecast._library import NUMPY
from tests.estimators.cases import NETWORKS, forecast, linear, module_of

X, y = linear()


def test_a_forecast_changes_nothing_that_is_stored(make):
    model = pickle.loads(stored := pickle.dumps(make("CRPS", max_iter=1).fit(X, y)))
    before = dict(vars(model))
    assert_array_equal(model.predict(X), model.predict(X))
    assert all(value is before[name] for name, value in vars(model).items())
    assert len(pickle.dumps(model)) < 1.1 * len(stored)


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("activation", ["gelu", "relu", "silu"])
def test_numpy_forecasts_what_torch_trained(make, network, activation, n_outputs):
    table, Y = np.c_[X, np.arange(len(X)) % 40], np.c_[y, X[:, 1:]][:, :n_outputs]
    params = {"hidden_layer_sizes": (8, 8), "max_iter": 2, "activation": activation}
    model = make(network, categorical_features=[3], **params).fit(table, Y)
    record, queries = model._model.predictor, model._model.queries(table, "")
    prior, features = model._model.prior, queries.features
    features = prior.features(queries, record.encoding.targets) if prior else features
    module = module_of(model)
    x = torch.tensor(features).float().expand(record.n_members, -1, -1)
    found, head = record.members(features), record.head
    with torch.no_grad():
        if head.kind == "lookup":
            return assert_allclose(record.codes(features), module(x), atol=1e-4)
        if head.kind == "points":
            return assert_allclose(found.means().mean(1), module(x).mean(0), atol=1e-4)
        if head.kind == "sampler":
            values, weights = module(x, torch.tensor(head.noise).float())
            weights = torch.ones(values.shape[:-1]) if weights is None else weights
            values, weights = values.flatten(2, 4), weights.flatten(2)
        else:
            log_weights, values, scales = module(x)
            weights = log_weights.exp()
            assert_allclose(found.scales, scales.transpose(0, 1), atol=1e-4)
    weights = weights / weights.sum(2, keepdim=True)
    assert_allclose(found.values, values.transpose(0, 1), atol=1e-4)
    assert_allclose(found.weights, weights.transpose(0, 1), atol=1e-5)


def test_the_quick_gelu_is_close_to_the_exact_one():
    x = np.r_[np.linspace(-12, 12, 100_001), -1e30, -1e4, 1e4, 1e30]
    with np.errstate(over="ignore"):
        quick = NUMPY.activations["gelu"](x.astype(np.float32))
    assert_allclose(quick, x * ndtr(x), rtol=3e-7, atol=4e-6)


@pytest.mark.parametrize(
    ("network", "backbone"),
    [*[(name, None) for name in NETWORKS], ("MDN", torch.nn.Linear(3, 64))],
)
def test_torchs_matmul_precision_does_not_matter(make, network, backbone):
    params = {"hidden_layer_sizes": (64, 64), "max_iter": 1, "backbone": backbone}
    model = make(network, **params).fit(X, y)
    expected, before = forecast(model, X), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        assert_array_equal(forecast(pickle.loads(pickle.dumps(model)), X), expected)
    finally:
        torch.set_float32_matmul_precision(before)


def test_a_refit_drops_the_kept_network(make):
    model = make("CRPS", max_iter=1).fit(X, y)
    model.predict(X)
    expected = make("CRPS", max_iter=1).fit(X, -y).predict(X)
    assert_allclose(model.fit(X, -y).predict(X), expected)


def test_threads_share_a_large_forecast(fitted, name, monkeypatch):
    monkeypatch.setattr("skdistreg.distributions._chunked._KEPT_FLOATS", 2**10)
    rows, model = linear(600)[0], pickle.loads(pickle.dumps(fitted(name)))
    expected = forecast(model, rows)
    assert_array_equal(forecast(model.set_params(n_jobs=2), rows), expected)
    threads, isfinite = set(), np.isfinite

    def watched(values):
        threads.add(threading.get_ident())
        return isfinite(values)

    monkeypatch.setattr(np, "isfinite", watched)
    model.predict(rows)
    assert threads - {threading.get_ident()}


def test_a_joint_density_does_not_jump_with_the_rounding_of_the_weights(make):
    X, y = linear()
    Y = np.c_[y, y**2]
    model = make("WeightedCRPS", n_members=1, max_iter=2).fit(X, Y)
    here, nearby = (model.predict_dist(X * f).logpdf(Y) for f in (1, 1 + 1e-6))
    assert np.mean(np.abs(here - nearby) > 1e-3) < 0.02

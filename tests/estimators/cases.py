"""Small estimators and tables for the tests of this folder."""

from dataclasses import fields

import numpy as np
import pytest

import skdistreg
from skdistreg import PooledRegressor
from skdistreg._estimators._declare import checked_parameters, fill_fields
from skdistreg._fit import _networks
from skdistreg._fit._training import load_weights

NETWORKS = ["CRPS", "WeightedCRPS", "MDN", "DeepEnsemble", "DENSE", "NeighborsCRPS"]
ALL = [*NETWORKS, "Pooled"]
KERNEL = "KernelCRPS"  # which joins the tests of ALL that need no network
# These share all but their loss with another, or are a part of the pool.
TWINS = ["CRPS", "DeepEnsemble", "DENSE", "NeighborsCRPS"]
LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]

_SMALL = {
    "n_members": 2,
    "hidden_layer_sizes": (16,),
    "max_iter": 10,
    "learning_rate": 0.03,
    "solver": "adam",
    "n_predict_draws": 32,
    "sampler_layer_sizes": (16,),
    "n_components": 3,
    "random_state": 0,
}
_OWN = {
    "WeightedCRPS": {"n_predict_draws": 8},
    "DENSE": {"n_members": 8},
    "NeighborsCRPS": {"batch_size": 64},
}


def tiered(name, *others):
    """Return a test's parameters, which a twin leaves to ``tasks.py test-all``."""
    return pytest.param(name, *others, marks=[pytest.mark.thorough] * (name in TWINS))


def thorough(*values):
    """Return a test's parameters that are left to ``tasks.py test-all``."""
    return [pytest.param(value, marks=pytest.mark.thorough) for value in values]


def kind(name):
    return getattr(skdistreg, f"{name}Regressor")


def small(name, **params):
    """Return an estimator that fits in a blink; a pool passes ``params`` on."""
    if name == "Pooled":
        seed = params.pop("random_state", 0)
        parts = [
            ("network", small("WeightedCRPS", random_state=None, **params)),
            ("neighbors", small("NeighborsCRPS", random_state=None, **params)),
        ]
        return PooledRegressor(parts, random_state=seed)
    known = {field.name for field in fields(kind(name))}
    if name == KERNEL:  # it has no use for the parameters of a network
        params = {key: value for key, value in params.items() if key in known}
    defaults = {key: value for key, value in _SMALL.items() if key in known}
    return kind(name)(**defaults | _OWN.get(name, {}) | params)


def linear(n=200, seed=0, noise=0.3):
    """Return three columns, and a target that is 2 x0 - x1 plus Gaussian noise."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 3))
    return X, 2 * X[:, 0] - X[:, 1] + noise * rng.normal(size=n)


def forecast(model, X):
    """Return the mean beside some quantiles, to compare models by."""
    dist = model.predict_dist(X)
    return np.concatenate([dist.mean()[:, None], dist.quantile(LEVELS)], axis=1)


def assert_valid(dist):
    """Check that every row has finite moments, ordered quantiles and finite draws."""
    quantiles = dist.quantile(np.linspace(0.01, 0.99, 99))
    assert np.all(np.diff(quantiles, axis=1) >= 0)
    for values in (quantiles, dist.mean(), dist.std(), dist.sample(5, 0)):
        assert np.isfinite(values).all()


def method_of(model):
    """Return the `Method` by which a fitted network was trained."""
    record, values = model._model.predictor, checked_parameters(model)
    values |= {k: vars(model)[f"{k}_"] for k in values if f"{k}_" in vars(model)}
    values |= {"has_prior": "share" in record.weights, "backbone": model.backbone}
    values |= {"encoding": record.encoding, "trusts_prior": record.trusts_prior}
    return fill_fields(getattr(_networks, model._method), values)


def module_of(model):
    """Return the torch module that has a fitted network's weights."""
    module = method_of(model).network(model.n_members)
    return load_weights(module, model._model.predictor.weights)

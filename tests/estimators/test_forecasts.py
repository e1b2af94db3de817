"""What makes forecasts fast changes none of their results."""

import pickle
import threading

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from skdistreg._fit._networks import _networks
from tests.estimators.cases import forecast, linear

X, y = linear()


def test_the_network_is_built_once_and_is_not_stored(make, monkeypatch):
    model = pickle.loads(stored := pickle.dumps(make("CRPS", max_iter=1).fit(X, y)))
    built, build = [], _networks.build_network
    monkeypatch.setattr(
        _networks, "build_network", lambda *args: built.append(1) or build(*args)
    )
    before = dict(vars(model))
    assert_array_equal(model.predict(X), model.predict(X))
    assert len(built) == 1
    assert all(value is before[name] for name, value in vars(model).items())
    assert len(pickle.dumps(model)) < 1.1 * len(stored)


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

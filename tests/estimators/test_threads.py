"""Calls compute on one thread, and leave the pools of threads as they found them."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
import torch
from joblib import parallel_config
from sklearn.linear_model import BayesianRidge
from threadpoolctl import ThreadpoolController

import skdistreg
from skdistreg import metrics
from skdistreg._additive._solver import Posterior
from skdistreg._fit._training._trainer import Trainer
from skdistreg._threads import _resize
from skdistreg.distributions import Distribution
from skdistreg.distributions._atoms import Atoms

POOLS = ThreadpoolController()
X = np.random.default_rng(0).normal(size=(40, 2))
y = X[:, 0] + np.random.default_rng(1).normal(size=40)


def sizes():
    return {torch.get_num_threads(), *(p.num_threads for p in POOLS.lib_controllers)}


@pytest.fixture(autouse=True)
def _two_threads():
    torch.get_num_threads()
    before = {api: _resize(api) for api in ("blas", "openmp")}
    for api, own in before.items():
        _resize(api, [(pool, 2) for pool, _ in own])
    yield
    after = sizes()
    for api, own in before.items():
        _resize(api, own)
    assert after == {2}


@pytest.fixture
def seen(monkeypatch):
    """Collect the pools' sizes inside training, the additive model and forecasts."""
    found = set()
    for kind, name in (Trainer, "step"), (Posterior, "variance"), (Atoms, "__init__"):
        method = getattr(kind, name)

        def spy(*args, original=method, **kwargs):
            found.update(sizes())
            return original(*args, **kwargs)

        monkeypatch.setattr(kind, name, spy)
    return found


@pytest.mark.parametrize(
    "model",
    [
        skdistreg.AdditiveRegressor(),
        skdistreg.DistributionalRegressor(effort=0.05),
        skdistreg.KernelCRPSRegressor(max_iter=2, n_members=2, n_jobs=2),
        skdistreg.MDNRegressor(max_iter=1, n_jobs=2),
        skdistreg.ConformalRegressor(skdistreg.AdditiveRegressor()),
        skdistreg.ResidualRegressor(
            BayesianRidge(), forecaster=skdistreg.CRPSRegressor(max_iter=1)
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_fits_forecasts_and_scores_use_one_thread(model, seen):
    with parallel_config("threading"):
        model.fit(X, y)
    assert seen == {1}
    seen.clear()
    dist = model.predict_dist(X)
    dist.sample(2), dist.sum().mean(), metrics.crps_scorer(model, X, y)
    assert seen == {1}


def test_a_stream_uses_one_thread(seen):
    skdistreg.CRPSRegressor().partial_fit(X, y)
    assert seen == {1}


def test_a_failed_fit_puts_the_pools_back():
    with pytest.raises(ValueError, match="shape"):
        skdistreg.AdditiveRegressor().fit(X, y[1:])
    assert sizes() == {2}


def test_a_call_that_ends_does_not_free_one_that_goes_on():
    both_inside, first_done, found = Barrier(2), Barrier(2), set()

    def call(is_first):
        def function(values):
            if not state:
                state.append(both_inside.wait(10))
                if not is_first:
                    first_done.wait(10)
                    found.update(sizes())
            return values

        state = []
        Distribution.from_draws([[1.0, 2.0]]).expect(function)
        if is_first:
            first_done.wait(10)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(call, [True, False]))
    assert found == {1}


def test_a_backbone_and_a_foreign_part_have_the_users_threads():
    found = set()

    class Backbone(torch.nn.Linear):
        def forward(self, x):
            if len(x) > 2:  # and not the probe of its shapes
                found.add(torch.get_num_threads())
            return super().forward(x)

    class Foreign(BayesianRidge):
        def fit(self, X, y):
            found.update(sizes())
            return super().fit(X, y)

    network = skdistreg.CRPSRegressor(backbone=Backbone(2, 3), max_iter=1)
    pool = skdistreg.PooledRegressor([("ours", network), ("theirs", Foreign())])
    pool.fit(X, y).predict(X)
    assert found == {2}

"""Interrupts, threads, limits, memory and odd input."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from torch import nn
from torch.overrides import TorchFunctionMode

from skdistreg import ConformalRegressor
from tests.estimators.cases import (
    ALL,
    NETWORKS,
    assert_valid,
    forecast,
    linear,
    thorough,
)
from tests.least_squares import LeastSquares

X, y = linear(60)


@pytest.mark.parametrize("name", ["CRPS", "Pooled"])
@pytest.mark.parametrize(
    ("method", "place", "error"),
    [
        ("fit", "_table.Folds.of_members", KeyboardInterrupt),
        ("fit", "_fit._training._loop.Trainer.validate", KeyboardInterrupt),
        ("fit", "_calibration._calibration.fit_smoothing", MemoryError),
        ("partial_fit", "_fit._training._optimizers.Adam.step", KeyboardInterrupt),
        ("partial_fit", "_estimators._network_training.Fitting.describe", RuntimeError),
    ],
)
def test_a_failed_fit_changes_nothing(make, monkeypatch, name, method, place, error):
    def start():
        model = make(name, max_iter=2, warm_start=True, calibrate="fit_" in place)
        return model.partial_fit(X, y)

    def fail(model):
        """Raise at the last call, when the most has been done."""
        calls, original = count(1), resolve_name(f"skdistreg.{place}")

        def wrapper(*args, **kwargs):
            if next(calls) == last:
                raise error
            return original(*args, **kwargs)

        with monkeypatch.context() as patch:
            patch.setattr(f"skdistreg.{place}", wrapper)
            getattr(model, method)(X, -y)
        return next(calls) - 1

    last = None
    last = fail(start())
    model, twin, unfitted = start(), start(), make(name, max_iter=2)
    for estimator in (model, unfitted):
        with pytest.raises(error):
            fail(estimator)
    with pytest.raises(NotFittedError):
        unfitted.predict(X)
    assert not [key for key in vars(unfitted) if key.endswith("_")]
    assert_array_equal(model.predict(X), twin.predict(X))
    assert_array_equal(*(m.partial_fit(X, y).predict(X) for m in (model, twin)))


def assert_threads_agree(model):
    shared = model.predict_dist(X[:24])

    def work(i):
        rows = slice(3 * i, 3 * i + 3)
        results = model.predict(X[rows]), shared.median(), shared[rows].logpdf(y[rows])
        return np.concatenate(results)

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(8)))
    assert_array_equal(results, [work(i) for i in range(8)])


def test_eight_threads_agree_with_one(fitted, name):
    assert_threads_agree(fitted(name))


def test_eight_threads_and_a_conformal_model(make):
    assert_threads_agree(ConformalRegressor(make("CRPS", max_iter=1)).fit(X, y))


def test_an_interrupted_conformal_fit_changes_nothing(make, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = ConformalRegressor(make("MDN", max_iter=1)).fit(X, y)
    before = forecast(model, X)
    monkeypatch.setattr("skdistreg._meta._conformal.input_attributes", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, -y)
    assert_array_equal(forecast(model, X), before)


def test_eight_threads_and_modules_that_swap_their_weights(make):
    backbone = nn.Sequential(nn.LazyLinear(4), nn.BatchNorm1d(4))
    model = make("MDN", bayesian=True, backbone=backbone, max_iter=1)
    assert_threads_agree(model.fit(X, y))


class Watch(TorchFunctionMode):
    """Fail on a tensor of more than ``limit`` numbers; tracemalloc sees none."""

    def __init__(self, limit):
        super().__init__()
        self.limit = limit

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        assert not hasattr(result, "is_meta") or result.numel() <= self.limit
        return result


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "params", "n_outputs"),
    [
        ("CRPS", {"n_members": 10**6}, 1),
        ("CRPS", {"n_draws": 10**9}, 1),
        ("CRPS", {"n_draws": 10**6}, 1),
        ("CRPS", {"n_predict_draws": 10**9}, 1),
        ("CRPS", {"hidden_layer_sizes": (10**10,)}, 1),
        ("CRPS", {"hidden_layer_sizes": (10**5, 10**5)}, 1),
        ("CRPS", {"n_predict_draws": 10**5, "n_members": 1000}, 1),
        ("WeightedCRPS", {"n_heads": 10**4, "n_predict_draws": 10**5}, 1),
        ("MDN", {"n_components": 10**9}, 1),
        ("MDN", {"n_components": 1000}, 500),
        ("DENSE", {"n_members": 1000, "batch_size": 60}, 1),
    ],
    ids=str,
)
def test_a_request_past_a_limit_is_refused_at_once(make, name, params, n_outputs):
    def fit():
        with Watch(10**5), pytest.raises(ValueError, match="limit"):
            make(name, **params).fit(X, np.tile(y[:, None], n_outputs))

    assert peak_bytes(fit) < 10**7


def test_a_batch_of_sparse_rows_too_wide_to_make_dense_is_refused(make):
    wide = sparse.eye_array(3000, 10**5, format="csr")
    with Watch(10**5), pytest.raises(ValueError, match="columns"):
        make("MDN", batch_size=3000).fit(
            wide, np.arange(3000), X_val=wide[:1], y_val=[0]
        )


def test_a_batch_too_large_for_the_hidden_layers_is_refused(make):
    model = make("MDN", hidden_layer_sizes=[10**5], batch_size=4000)
    with Watch(10**5), pytest.raises(ValueError, match="units"):
        model.fit(*linear(4000))


def test_wide_sparse_rows_are_validated_in_small_chunks(make):
    wide, target = sparse.eye_array(500, 30_000, format="csr"), linear(500)[1]
    model = make(
        "MDN", n_members=1, hidden_layer_sizes=[2], max_iter=1, calibrate=False
    )
    with Watch(2**22):
        model.fit(wide[:9], target[:9], X_val=wide, y_val=target)


def test_limits_on_outputs_and_answers(make, fitted):
    with pytest.raises(ValueError, match="limit"):
        make("CRPS").fit(X, np.broadcast_to(0.0, (len(X), 10**7)))
    for rows, n_samples in [(X, 10**9), (np.zeros((5000, 3)), 10**6)]:
        with pytest.raises(ValueError, match="limit"):
            fitted("CRPS").sample(rows, n_samples)


def test_prediction_memory_follows_the_answer(make):
    model = make("WeightedCRPS", n_predict_draws=64, max_iter=1).fit(X, y)
    rows = linear(6000)[0]  # too many for a distribution to keep its draws
    peak = peak_bytes(partial(model.predict_quantiles, rows, [0.1, 0.9]))
    all_draws = len(rows) * 2 * 64 * model.n_heads_ * 8
    assert peak < all_draws / 3


@pytest.mark.parametrize("name", ["DeepEnsemble", *thorough("MDN", "DENSE")])
def test_gaussians_never_hold_the_quadrature_of_all_rows(make, name):
    """Once calibrated, they get their means from over 1,000 nodes for each row."""
    rows, target = linear(2000)
    model, all_nodes = make(name, max_iter=1, n_members=3), len(rows) * 1000 * 8
    fit = partial(model.fit, X, y, X_val=rows, y_val=target)
    assert peak_bytes(fit) < all_nodes
    assert peak_bytes(partial(model.predict, rows)) < all_nodes


@pytest.mark.parametrize("name", ALL)
def test_no_array_of_a_forecast_holds_all_rows(make, name):
    model = make(name, hidden_layer_sizes=[2000], max_iter=1, calibrate=False)
    model, rows = model.fit(X, y), linear(2400)[0]
    peak = peak_bytes(partial(model.predict_quantiles, rows, [0.1, 0.9]))
    assert peak < len(rows) * 2000 * 4  # the units of a single member


def test_calibration_works_in_chunks(make):
    model = make("CRPS", n_predict_draws=256, max_iter=1, batch_size=500)
    X_val, y_val = linear(600)
    with Watch(2**22 + 2**20):
        model.fit(X, y, X_val=X_val, y_val=y_val)


def test_conformal_calibration_works_in_chunks():
    rows, targets = linear(20_000)
    model = ConformalRegressor(LeastSquares(n_draws=8).fit(X, y), cv="prefit")
    few, many = (
        peak_bytes(partial(model.fit, rows[:n], targets[:n])) for n in (2000, 20_000)
    )
    assert many - few < 18_000 * 100 * 8 / 2


ODD = st.sampled_from([0.0, 1.0, -1.0, 2.0, 0.5, 1e-300, 1e-9, 1e12, -1e30, 1e100])
SWITCHES = ["layer_norm", "shortcuts", "embed_features", "condition_features"]
SWITCHES += ["early_stopping", "calibrate", "average_weights"]
PARAMETERS = st.fixed_dictionaries(
    {"max_iter": st.integers(1, 2), "n_members": st.integers(1, 4)},
    optional=dict.fromkeys(SWITCHES, st.booleans())
    | {
        "hidden_layer_sizes": st.lists(st.integers(1, 4), max_size=2),
        "batch_size": st.sampled_from([1, 7, 10**9]),
        "solver": st.just("soap"),
        "validation_fraction": st.sampled_from([0.001, 0.5, 0.999]),
        "categorical_features": st.just([0]),
    },
)


@st.composite
def problems(draw):
    n, d = draw(st.sampled_from([2, 3, 11, 25])), draw(st.integers(1, 3))
    X = draw(arrays(float, (n, d), elements=ODD | st.just(np.nan) | st.floats(-9, 9)))
    tail = draw(st.sampled_from([(), (), (1,), (2,), (6,)]))
    y = draw(arrays(float, (n, *tail), elements=ODD | st.floats(-9, 9)))
    weights = arrays(float, n, elements=st.sampled_from([1, 0, 3, 1e-30, 1e30]))
    params = draw(PARAMETERS)
    if draw(st.booleans()):
        y, params["integer_target"] = y.round(), True
    if draw(st.booleans()):
        y, params["target_bounds"] = y.clip(0), (0, None)
    return X, y, draw(st.none() | weights.filter(np.any)), params


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ALL)
@settings(max_examples=12)
@given(problem=problems(), method=st.sampled_from(["fit", "fit", "partial_fit"]))
def test_odd_tables_and_parameters_give_a_valid_forecast(make, name, problem, method):
    X, y, weights, params = problem
    if weights is not None and weights.max() > 3:  # which makes thousands of copies
        params = params | {"batch_size": 10**9}
    model = make(name, **params)
    if name == "Pooled" and params.get("early_stopping") is False:
        model.set_params(weights=[1, 2])
    getattr(model, method)(X, y, weights)
    dist = model.predict_dist(X[:3])
    assert_valid(dist)
    assert np.isfinite(dist.crps(y[:3])).all()
    if y.ndim == 1:
        assert not np.isnan(dist.logpdf(y[:3])).any()
    if "target_bounds" in params:
        assert forecast(model, X[:3]).min() >= 0


OWN_PARAMETERS = {
    "n_draws": [2, 3, 5],
    "n_heads": [1, 2, 17],
    "n_head_layers": [1, 3],
    "noise_dim": [1, 9],
    "n_predict_draws": [2, 7],
    "n_components": [1, 40],
    "bayesian": [True, False],
    "kl_weight": [0, 1e6],
    "weight_noise": [1e-12, 3.0],
    "b_max": [1e-3, 100.0],
    "lcd_form": ["exact", "asymptotic", "tapered"],
    "x_weight": [1e-3, 1e3],
    "max_candidates": [2, 5],
}
COLUMNS = {
    "Int64": st.integers(-(2**62), 2**62),
    "boolean": st.booleans(),
    "string": st.text(max_size=2),
    "category": st.sampled_from("abc"),
    "datetime64[s]": st.dates(),
    "timedelta64[s]": st.integers(-(10**9), 10**9).map(partial(pd.Timedelta, unit="s")),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", NETWORKS)
@settings(max_examples=8)
@given(data=st.data())
def test_odd_frames_and_own_parameters_give_a_valid_forecast(make, name, data):
    kinds = data.draw(st.sets(st.sampled_from(sorted(COLUMNS)), min_size=1))
    frame = pd.DataFrame()
    for kind in sorted(kinds):
        cells = st.lists(COLUMNS[kind] | st.none(), min_size=14, max_size=14)
        frame[kind] = pd.Series(data.draw(cells), dtype=kind)
    model = make(name, max_iter=1)
    for key in sorted(OWN_PARAMETERS.keys() & model.get_params()):
        model.set_params(**{key: data.draw(st.sampled_from(OWN_PARAMETERS[key]))})
    assert_valid(model.fit(frame[:11], y[:11]).predict_dist(frame[11:]))

"""Validation, curves, warm starts, streams and parameters."""

import threading
from contextlib import contextmanager
from dataclasses import fields, replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from skdistreg import WeightedCRPSRegressor
from skdistreg._estimators._source import Source
from skdistreg._fit import Allowance
from skdistreg._fit._networks import Method
from skdistreg._model import Prior
from skdistreg._table import Given
from tests.estimators.cases import NETWORKS, assert_valid, forecast, kind, linear

X, y = linear()
X_new, y_new = linear(seed=1)


def test_exactly_the_given_rows_validate(make, network):
    def curves(y_val, weight=None):
        given = {"X_val": X_new, "y_val": y_val, "sample_weight_val": weight}
        model = make(network, max_iter=3, calibrate=False).fit(X, y, **given)
        assert model.validation_fraction_ == 0
        return model.loss_curve_, model.validation_loss_curve_

    first = np.arange(len(y_new)) < 50
    spoilt = np.where(first, y_new, 1e9)
    (loss, plain), (other_loss, worse) = curves(y_new), curves(spoilt)
    assert_array_equal(loss, other_loss)
    assert np.all(worse > 2 * plain)
    assert_array_equal(curves(spoilt, first)[1], curves(y_new, first)[1])


def test_bad_validation_sets(make, name):
    for given, cause in [
        ({"X_val": X_new}, "y_val"),
        ({"sample_weight_val": np.ones(200)}, "X_val"),
        ({"X_val": X_new, "y_val": y_new[:9]}, "y_val"),
        ({"X_val": X_new, "y_val": y_new * np.nan}, "y_val"),
        ({"X_val": X_new[:, :2], "y_val": y_new}, "features"),
    ]:
        with pytest.raises(ValueError, match=cause):
            make(name).fit(X, y, **given)


def test_one_validation_row(make, name):
    model = make(name, max_iter=2).fit(X, y, X_val=X_new[:1], y_val=y_new[:1])
    assert_valid(model.predict_dist(X[:3]))


def test_curves(fitted, network):
    model = fitted(network)
    shape = model.n_iter_, 1 if network == "DENSE" else model.n_members
    assert model.loss_curve_.shape == model.validation_loss_curve_.shape == shape
    assert_array_equal(model.curve_epochs_, np.arange(model.n_iter_) + 1)
    assert np.all(model.loss_curve_[-1] < model.loss_curve_[0])


def test_without_early_stopping_all_rows_train_to_the_end(make, network):
    model = make(network, early_stopping=False, max_iter=3).fit(X, y)
    assert (model.n_iter_, model.validation_fraction_) == (3, 0)
    assert model.validation_loss_curve_ is None


def test_the_best_epoch_is_restored(make, network):
    """Learning y makes forecasts of -y ever worse, so training on changes nothing."""

    def fit(patience):
        model = make(network, max_iter=40, n_iter_no_change=patience, calibrate=False)
        return model.fit(X, y, X_val=X, y_val=-y)

    hasty, patient = fit(5), fit(8)
    assert hasty.n_iter_ == hasty.validation_loss_curve_.argmin(0).max() + 1 + 5
    assert patient.n_iter_ == hasty.n_iter_ + 3
    assert_array_equal(forecast(hasty, X), forecast(patient, X))


def test_automatic_values_are_fitted_attributes(network, device):
    small = {"n_members": 2, "hidden_layer_sizes": [4], "solver": "adam"}
    model = kind(network)(device=device, random_state=0, **small).fit(X[:12], y[:12])
    automatic = [key for key, value in model.get_params().items() if value == "auto"]
    chosen = {key: getattr(model, f"{key}_") for key in automatic}
    assert {"max_iter", "batch_size", "validation_fraction"} <= set(chosen)
    again = kind(network)(**model.get_params() | chosen | {"max_iter": 1})
    again.fit(X[:12], y[:12])
    for key in set(chosen) - {"max_iter"}:
        assert getattr(again, f"{key}_") == chosen[key]


def test_verbose(make, capsys):
    make("MDN", max_iter=2).fit(X, y)
    assert capsys.readouterr() == ("", "")
    make("MDN", max_iter=2, verbose=1).fit(X, y)
    shown = capsys.readouterr().err
    assert "2/2" in shown
    assert "validation" in shown


def test_a_warm_start_carries_on(make, network):
    model = make(network, warm_start=True, max_iter=4).fit(X, y)
    cold = model.validation_loss_curve_
    model.set_params(learning_rate=1e-7).fit(X, y)
    assert model.validation_loss_curve_[0].mean() < cold[0].mean()
    model.set_params(warm_start=False, learning_rate=0.03).fit(X, y)
    assert_array_equal(model.validation_loss_curve_, cold)


@pytest.mark.parametrize(
    "change",
    [
        {"n_members": 3},
        {"hidden_layer_sizes": (9,)},
        {"n_heads": 3},
        {"target_bounds": (-99, None)},
    ],
    ids=str,
)
def test_training_cannot_carry_on_with_another_model(make, change):
    model = make("WeightedCRPS", warm_start=True, max_iter=1).fit(X, y)
    for method in (model.set_params(**change).fit, model.partial_fit):
        with pytest.raises(ValueError, match=next(iter(change))):
            method(X, y)


def test_a_stream_learns(make, name):
    model = make(name)
    first = model.partial_fit(*linear(100, seed=2)).score_crps(X_new, y_new)
    for seed in range(3, 20):
        model.partial_fit(*linear(100, seed=seed))
    assert model.score_crps(X_new, y_new) < min(first, 0.28)  # the truth scores 0.17
    assert_valid(model.partial_fit(X[:1], y[:1]).predict_dist(X[:3]))
    for part in getattr(model, "estimators_", [model]):
        assert part.n_iter_ == len(part.loss_curve_) == 19


@pytest.mark.parametrize("solver", ["adam", "soap"])
def test_a_stream_resumes_the_optimiser(make, solver):
    """Its momentum keeps the forecast rising even when the target has dropped."""
    options = {"solver": solver, "batch_size": 200, "average_weights": False}
    model = make("DeepEnsemble", learning_rate=0.002, **options).partial_fit(X, y)
    for _ in range(14):
        model.partial_fit(X, y + 3)
    before = model.predict(X).mean()
    assert model.partial_fit(X, y - 3).predict(X).mean() > before


def test_a_stream_carries_on_from_fit(make, name):
    model = make(name).fit(X, y).partial_fit(X_new[:50], y_new[:50])
    assert model.score(X_new, y_new) > 0.75


def test_a_stream_that_starts_constant(make, name):
    model = make(name).partial_fit(X, np.zeros(len(y))).partial_fit(X, y)
    assert model.predict_dist(X[:5]).std().min() > 0.01


@pytest.mark.parametrize(("solver", "rate"), [("soap", 1e3), ("adam", 1e30)])
def test_a_huge_learning_rate(make, name, solver, rate):
    model = make(name, learning_rate=rate, solver=solver, max_iter=3)
    try:
        assert_valid(model.fit(X, y).predict_dist(X[:10]))
    except ValueError as error:
        if "diverged" not in str(error):
            raise


@pytest.mark.parametrize("network", NETWORKS)
def test_every_parameter_refuses_nonsense_by_name(make, network):
    for field in fields(kind(network)):
        for value in ("nonsense", -1.5, np.nan, {"a": 1}):
            with pytest.raises(ValueError, match=field.name):
                make(network, **{field.name: value}).fit(X[:20], y[:20])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("n_members", 0),
        ("n_members", True),
        ("n_draws", 1),
        ("hidden_layer_sizes", (8, 0)),
        ("hidden_layer_sizes", np.array(8.0)),
        ("sampler_layer_sizes", ()),
        ("learning_rate", 0),
        ("learning_rate", np.inf),
        ("validation_fraction", 1),
        ("n_jobs", 0),
        ("solver", "lbfgs"),
    ],
)
def test_values_just_out_of_range(key, value):
    with pytest.raises(ValueError, match=key):
        WeightedCRPSRegressor(**{key: value}).fit(X, y)


def test_numpy_values_are_parameters_too(make, fitted):
    model = make(
        "MDN",
        n_members=np.int64(2),
        hidden_layer_sizes=np.array([16]),
        learning_rate=np.float64(0.03),
        early_stopping=np.True_,
        verbose=np.False_,
        random_state=np.int32(0),
    )
    assert_array_equal(model.fit(X, y).predict(X), fitted("MDN").predict(X))


@contextmanager
def float64_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_callers_torch_mode_does_not_matter(make, name):
    def run():
        model = make(name, max_iter=2).fit(X[:50], y[:50]).partial_fit(X[:9], y[:9])
        return forecast(model, X[:5])

    expected = run()
    for mode in (torch.no_grad, torch.inference_mode, float64_by_default):
        with mode():
            assert_allclose(run(), expected, atol=1e-5, err_msg=mode.__name__)


def test_global_state_is_left_alone(make, name):
    def state():
        numpy = np.random.get_state()  # noqa: NPY002
        return torch.get_rng_state().tolist(), numpy[1].tolist(), numpy[2]

    before = state()
    model = make(name, max_iter=1, random_state=None).fit(X, y).partial_fit(X, y)
    model.sample(X[:3])
    assert state() == before


@pytest.mark.parametrize("name", ["CRPS", "Pooled"])
def test_seeds(make, name):
    def run(seed):
        return make(name, max_iter=1, random_state=seed).fit(X[:30], y[:30]).predict(X)

    for source in (np.random.RandomState, np.random.default_rng):
        assert_array_equal(run(source(1)), run(source(1)))
    assert not np.array_equal(run(1), run(2))
    assert not np.array_equal(run(None), run(None))


def test_fits_in_threads_give_the_same_model(make, fitted, name):
    models = [make(name) for _ in range(2)]
    threads = [threading.Thread(target=model.fit, args=(X, y)) for model in models]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for model in models:
        assert_array_equal(forecast(model, X[:9]), forecast(fitted(name), X[:9]))


def fit_in_stages(model, X, y, *efforts):
    source = Source(Given(X, y), None, "the pool", 0)
    for stage, effort in enumerate(efforts):
        allowance = Allowance(effort=effort, resumes=stage > 0)
        model.__skdistreg_fit__(replace(source, allowance=allowance))
    return model


def test_a_resumed_fit_spends_only_the_further_effort(make, monkeypatch):
    monkeypatch.setattr(Prior, "first_share", lambda *_: 0.0)

    def fit(*efforts, **params):
        model = make("WeightedCRPS", max_iter="auto", **params)
        return fit_in_stages(model, X, np.exp(2 * y), *efforts)

    first, fresh, resumed = fit(1 / 32), fit(1 / 16), fit(1 / 32, 1 / 16)
    assert resumed.max_iter_ == first.max_iter_ < fresh.max_iter_
    assert resumed.loss_curve_[0].mean() < 0.7 * first.loss_curve_[0].mean()
    assert resumed._model.encoding.targets.log_scale
    # The earlier fit ended on the latest rows, which could then not be held out.
    in_order = [fit(*e, validation_split="last") for e in [(1 / 16,), (1 / 32, 1 / 16)]]
    assert_array_equal(*(model.predict(X) for model in in_order))


def test_more_rows_and_more_effort_widen_the_network(make):
    assert [
        Method.trunk_sizes(n_rows, effort)[0]
        for n_rows, effort in [(9_000, 1), (41_000, 1), (10**6, 1), (10**6, 4)]
    ] == [64, 128, 128, 256]
    model = make("MDN", hidden_layer_sizes="auto", max_iter=1)
    assert fit_in_stages(model, X, y, 1).hidden_layer_sizes_ == [64] * 3
    assert fit_in_stages(model, X, y, 1, 200).hidden_layer_sizes_ == [128] * 3
    model.set_params(warm_start=True).fit(X, y)
    assert model.hidden_layer_sizes_ == [128] * 3

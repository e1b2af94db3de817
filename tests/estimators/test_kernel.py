"""The Gaussian-process estimator. The tests that all estimators share also cover it."""

import pickle
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.exceptions import DataConversionWarning

from skdistreg import KernelCRPSRegressor, PooledRegressor
from skdistreg._estimators._source import Source
from skdistreg._fit import Allowance
from skdistreg._fit._kernel import _procedure
from skdistreg._fit._kernel._solving import solve
from skdistreg._forecast._kernel._ensemble import Cell
from skdistreg._table import Given
from tests.estimators.cases import assert_valid, forecast, linear, small
from tests.estimators.test_fitting import float64_by_default
from tests.estimators.test_time_and_groups import coverage, daily

X, y = linear()
X_new, y_new = linear(seed=1)


def kernel(**params):
    return KernelCRPSRegressor(
        **{"n_members": 2, "max_iter": 25, "random_state": 0} | params
    )


def wave(n, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 2))
    return X, np.sin(3 * X[:, 0]) + noise * rng.normal(size=n)


def test_it_finds_the_useful_column_and_widens_away_from_the_data():
    model = kernel().fit(*wave(120))
    assert model.score_crps(*wave(500, seed=1)) < 1.25 * 0.1 / np.sqrt(np.pi)
    inside, edge, far = model.predict_dist([[0, 0], [2.4, 0], [5, 0]]).std()
    assert inside < edge / 1.5 < far / 2
    assert far > 0.6  # the wave's own standard deviation is 0.7


def test_a_gap_in_the_data_widens_the_forecast():
    X, y = wave(200)
    kept = np.abs(X[:, 0]) > 0.8
    std = kernel().fit(X[kept], y[kept]).predict_dist([[0, 0], [1.4, 0]]).std()
    assert std[0] > 2 * std[1]


def test_small_tables_are_not_forecast_overconfidently():
    """Tuning flatters leave-one-out errors most when columns are many and rows few."""
    covered = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(340, 8))
        y = X[:, 0] + rng.normal(size=340)
        model = kernel(n_members=4).fit(X[:40], y[:40])
        covered.append(coverage(model, X[40:], y[40:]))
    assert 0.85 < np.mean(covered) < 0.96


def test_held_out_forecasts_are_about_as_good_as_those_of_new_rows():
    model, request = kernel(), Source(Given(X, y), None, "Model", 3)
    held = model.__skdistreg_fit__(request)
    assert_array_equal(np.sort(held.rows.index), np.arange(len(y)))
    assert_array_equal(held.rows.y[:, 0], y[held.rows.index])
    score = held.dist.crps(held.rows.y[:, 0]).mean()
    assert score == pytest.approx(model.score_crps(*linear(1000, seed=1)), rel=0.15)
    network = small("WeightedCRPS", max_iter=1).__skdistreg_fit__(request)
    assert_array_equal(held.rows.index[: len(network.rows.index)], network.rows.index)


@pytest.mark.parametrize("groups", [None, np.arange(60) // 5])
def test_a_training_row_is_left_out_of_its_own_forecast(groups):
    """Its evidence must be that of a new row, in a model that never had its group."""
    X, y = wave(60)
    estimator = kernel(n_members=3, max_iter=5).fit(X, y, groups=groups)
    model = estimator._model.predictor.ensemble
    known = model.known
    others = np.flatnonzero(known.group != known.group[0])
    assert len(others) == (59 if groups is None else 55)
    inputs = model.columns.inputs(known.table)

    def solved_on(rows):
        processes = [replace(p, dtype="float64") for p in model.processes]
        found = np.stack([solve(p, known, inputs.take(rows), rows) for p in processes])
        cell = Cell(model.cells[0].center, rows, found[:, 0], found[:, 1])
        return replace(model, processes=processes, cells=[cell])

    row = inputs.take(slice(1))
    left_out = solved_on(np.arange(60)).posterior(row, np.array([0]))
    without = solved_on(others).posterior(row, np.array([-1]))
    for name, expected in without._asdict().items():
        assert_allclose(getattr(left_out, name), expected, 1e-6, 1e-9, err_msg=name)


def test_validation_rows_set_the_spread():
    X_val, y_val = linear(300, seed=2, noise=0.9)
    model = kernel().fit(X, y, X_val=X_val, y_val=y_val)
    assert coverage(model, *linear(500, seed=3, noise=0.9)) > 0.84


def test_later_rows_follow_the_trend():
    X, y = daily(lambda day: 0.05 * day, n=1000)
    model = kernel(validation_split="last", max_iter=10).fit(X[:800], y[:800])
    assert np.abs(model.predict(X[800:]) - y[800:]).mean() < 0.5  # the truth has 0.4
    assert coverage(model, X[800:], y[800:]) > 0.82


def test_a_table_of_few_distinct_rows():
    X = np.repeat([[0], [1]], 2, axis=0)
    y, counts = np.array([0, 1, 0, 1]), np.array([540, 60, 180, 420])
    model = kernel().fit(X, y, counts)
    dist = model.predict_dist([[0], [1]])
    assert_allclose(dist.mean(), [0.1, 0.7], atol=0.04)
    assert_allclose(dist.cdf(0.5), [0.9, 0.3], atol=0.05)
    repeated = kernel().fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert_array_equal(forecast(repeated, X), forecast(model, X))


def test_recurring_targets_get_masses_without_being_declared():
    X, y = linear(500)
    stars = np.round(y).clip(-2, 2) / 10
    draws = kernel(max_iter=40).fit(X[:400], stars[:400]).sample(X[400:], 20, 0)
    assert np.isin(draws, stars).mean() > 0.7


@pytest.mark.parametrize("size", [15.0, 1e9])
@pytest.mark.filterwarnings("ignore:y holds")
def test_one_wild_target_spoils_no_other_row(size):
    (X, y), (X_new, y_new) = wave(150), wave(300, seed=1)
    X_new[:20] = X[0] + 0.02 * X_new[:20]
    y_new[:20] = np.sin(3 * X_new[:20, 0])
    y[0] = -size * np.sign(y[0])
    dist = kernel().fit(X, y).predict_dist(X_new)
    assert np.abs(dist.mean() - y_new)[:20].max() < 0.2
    assert dist.crps(y_new).mean() < 0.08  # the truth scores 0.056


def test_a_target_without_noise_on_nearly_identical_rows():
    x = np.repeat(np.linspace(-1, 1, 30), 4) + 1e-9 * np.tile(np.arange(4), 30)
    X = np.column_stack([x, x, np.ones(120)])
    model = kernel(max_iter=60).fit(X, 3 * x)
    dist = model.predict_dist(0.9 * X + [0, 0, 0.1])
    assert_valid(dist)
    assert_allclose(dist.mean(), 2.7 * x, atol=0.01)


@pytest.mark.parametrize("seed", range(2))
def test_a_fast_wave_without_noise_is_interpolated(seed):
    def truth(X):
        return np.sin(70 * X[:, 0]) * (1 + X[:, 0])

    X = np.random.default_rng(seed).uniform(size=(140, 1))
    X_new = np.linspace(0.05, 0.95, 500)[:, None]
    model = KernelCRPSRegressor(random_state=seed).fit(X, truth(X))
    assert np.sqrt(np.mean((model.predict(X_new) - truth(X_new)) ** 2)) < 0.02
    assert coverage(model, X_new, truth(X_new)) > 0.8


def test_a_target_that_is_wild_only_for_its_row_spoils_no_other():
    (X, y), X_new = wave(150, noise=0.02), wave(50, seed=1)[0]
    wild = y.argmax()
    X_new, y[wild] = X[wild] + 0.02 * X_new, -1.0
    errors = kernel(max_iter=60).fit(X, y).predict(X_new) - np.sin(3 * X_new[:, 0])
    assert np.abs(errors).mean() < 0.15  # the wild target is off by 2


def test_float32_is_exact_enough_and_keeps_rows_apart():
    (X, y), X_new = wave(300, noise=0.3), wave(200, seed=1)[0]
    predictor = kernel(max_iter=10).fit(X, y)._model.predictor
    model = predictor.ensemble
    assert {process.dtype for process in model.processes} == {"float32"}
    inputs, new = model.columns.inputs(X_new), np.full(200, -1)
    together = model.posterior(inputs, new)
    alone = [model.posterior(inputs.take([i]), new[:1]).mean[0] for i in range(200)]
    assert_allclose(alone, together.mean, atol=1e-11)

    rows, known = model.cells[0].rows, model.known
    exact = [replace(process, dtype="float64") for process in model.processes]
    found = [solve(p, known, model.columns.inputs(known.table), rows) for p in exact]
    cell = replace(model.cells[0], coefficients=np.stack(found)[:, 0])
    truth = replace(model, processes=exact, cells=[cell]).posterior(inputs, new)
    assert np.all(np.abs(together.mean - truth.mean) < 3e-3 * np.sqrt(truth.noise))


def fitted_with(allowance, X, y):
    model = KernelCRPSRegressor(random_state=0)
    model.__skdistreg_fit__(Source(Given(X, y), None, "Model", 0, allowance))
    return model


def test_a_sixteenth_of_the_effort_gives_a_useful_model():
    model = fitted_with(Allowance(effort=1 / 16), *wave(1000))
    assert model.n_iter_ == 15
    assert len(model._model.predictor.ensemble.cells) > 1
    assert model.score_crps(*wave(500, seed=1)) < 1.25 * 0.1 / np.sqrt(np.pi)


def test_tuning_stops_when_the_time_is_up():
    allowance = Allowance(start=time.time() - 1, end=time.time())
    model = fitted_with(allowance, X, y)
    assert model.n_iter_ == 1
    assert allowance.overruns
    assert coverage(model, X_new, y_new) > 0.8


def test_a_long_tailed_target():
    X, signal = linear(600)
    y = np.exp(1.5 * signal)
    model = kernel().fit(X[:300], y[:300])
    errors = np.log(model.predict_dist(X[300:]).median() / y[300:])
    assert np.median(np.abs(errors)) < 0.4  # the truth has 0.3
    assert model.predict(X[300:]).mean() == pytest.approx(y[300:].mean(), rel=0.25)


def test_many_categories():
    rng = np.random.default_rng(0)
    shop, x = rng.integers(80, size=600), rng.normal(size=600)
    frame = pd.DataFrame({"shop": [f"shop {i}" for i in shop], "x": x})
    y = rng.normal(size=80)[shop] + x + 0.1 * rng.normal(size=600)
    model = kernel().fit(frame[:400], y[:400])
    assert np.median(np.abs(model.predict(frame[400:]) - y[400:])) < 0.12


def test_a_wide_sparse_table():
    noise = sparse.random_array((300, 20_000), density=1e-4, random_state=0)
    X, y = linear(300)
    X = sparse.hstack([noise, X], format="csr")
    model = kernel(max_iter=15).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.85
    assert len(pickle.dumps(model._model.predictor.to_state())) < 1_000_000


def test_many_rows_are_solved_in_cells(monkeypatch):
    (X, y), new = wave(600, noise=0.02), wave(300, seed=1, noise=0.02)
    whole = kernel(max_iter=10).fit(X, y)
    monkeypatch.setattr(_procedure, "CELL_ROWS", 200)
    model = kernel(max_iter=10).fit(X, y)
    assert [len(cell.rows) for cell in model._model.predictor.ensemble.cells] == [
        200
    ] * 5
    assert model.score_crps(*new) < 1.15 * whole.score_crps(*new)
    assert_allclose(forecast(model, new[0][7:9]), forecast(model, new[0])[7:9], 1e-7)


def test_workers_solve_the_same_cells(monkeypatch):
    monkeypatch.setattr(_procedure, "CELL_ROWS", 200)
    X, y = wave(400)
    expected = forecast(kernel(max_iter=3).fit(X, y), X[:20])
    with parallel_config("threading"):
        model = kernel(max_iter=3, n_jobs=2).fit(X, y)
    assert_array_equal(forecast(model, X[:20]), expected)


def test_max_candidates_bounds_the_model():
    model = kernel(max_candidates=100, max_iter=10).fit(*linear(20_000))
    assert len(pickle.dumps(model._model.predictor.to_state())) < 100_000
    assert model.score_crps(X_new, y_new) < 0.2  # the truth scores 0.17
    assert coverage(model, *linear(1000, seed=1)) == pytest.approx(0.9, abs=0.03)


def test_tied_neighbours_do_not_depend_on_the_other_rows():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(300, 2))
    model = kernel(max_iter=5).fit(
        X, X[:, 0] + stats.expon.rvs(size=300, random_state=0)
    )
    alone = [forecast(model, X[[row]])[0] for row in range(10)]
    assert_allclose(alone, forecast(model, X)[:10], rtol=1e-7, atol=1e-9)


def test_workers_give_the_same_model_and_progress_is_shown(capsys):
    expected = forecast(kernel(max_iter=3).fit(X, y), X_new)
    with parallel_config("threading"):
        model = kernel(max_iter=3, n_jobs=2, verbose=1).fit(X, y)
    assert_array_equal(forecast(model, X_new), expected)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize("mode", [torch.inference_mode, float64_by_default])
def test_the_callers_torch_state_neither_matters_nor_changes(mode):
    expected = forecast(kernel(max_iter=2).fit(X[:50], y[:50]), X_new)
    before = torch.get_rng_state()
    with mode():
        model = kernel(max_iter=2).fit(X[:50], y[:50])
        assert_array_equal(forecast(model, X_new), expected)
    assert torch.equal(torch.get_rng_state(), before)


def test_what_it_cannot_do():
    with pytest.raises(ValueError, match="single output, but y has 2"):
        kernel().fit(X, np.column_stack([y, y]))
    with pytest.raises(ValueError, match="cannot be trained by partial_fit"):
        PooledRegressor([("kernel", kernel())]).partial_fit(X, y)
    with pytest.warns(DataConversionWarning, match="ravel"):
        model = kernel(max_iter=1).fit(X, y[:, None])
    assert model.predict_quantiles(X[:3], [0.1, 0.9]).shape == (3, 2, 1)


@pytest.mark.parametrize("name", list(KernelCRPSRegressor().get_params()))
def test_every_parameter_refuses_nonsense_by_name(name):
    with pytest.raises(ValueError, match=name):
        kernel(**{name: -1.5}).fit(X[:20], y[:20])


def test_many_recurring_targets_are_forecast_exactly(make):
    """None of the 51 values is frequent by itself, and none is a round number."""
    rng = np.random.default_rng(0)
    level = np.arange(1020) % 51
    X, y = level[:, None] + 0.01 * rng.normal(size=(1020, 1)), np.exp(level / 17) - 3
    dist = make("KernelCRPS").fit(X[:816], y[:816]).predict_dist(X[816:])
    mass = dist.cdf(y[816:]) - dist.cdf(np.nextafter(y[816:], -np.inf))
    assert mass.min() > 0.01


def test_the_only_claims_are_not_taken_for_outliers(make):
    X, y = linear(25)[0], np.r_[1200, 300, np.zeros(23)]
    model = make("KernelCRPS", max_iter=60, target_bounds=(0, None)).fit(X, y)
    assert model.predict(X).sum() > 0.3 * y.sum()

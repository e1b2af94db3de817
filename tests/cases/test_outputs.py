"""Several outputs: each as accurate as it is alone, and with their dependence."""

import pickle
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, Ridge

import skdistreg as sk
from skdistreg._estimators import _source
from skdistreg.distributions import Distribution
from tests.cases.helpers import pit_coverage
from tests.estimators.cases import ALL, small, thorough, tiered


def walk(n, n_steps=24, seed=0):
    """Return three columns, and paths with steps of 0.3 around a line."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 3))
    mean = 2 * X[:, :1] + X[:, 1:2] * np.linspace(0, 2, n_steps)
    return X, mean + 0.3 * rng.normal(size=(n, n_steps)).cumsum(axis=1)


def shares(n, rng):
    X = rng.uniform(-1, 1, (n, 2))
    amounts = rng.gamma(2 * np.exp(np.c_[X, -X]))
    return X, 100 * amounts / amounts.sum(axis=1, keepdims=True)


def with_gaps(Y, share, seed=99):
    return np.where(np.random.default_rng(seed).random(Y.shape) < share, np.nan, Y)


def step_size(model, X):
    return np.sqrt(np.diff(model.sample(X, 100, 0)).var(axis=1).mean())


def sum_coverage(model, X, Y):
    levels = model.predict_dist(X).combine_outputs().cdf(Y.sum(axis=1))
    return np.mean(np.abs(levels - 0.5) <= 0.45)


def adjacent_correlation(errors):
    return np.corrcoef(errors.reshape(-1, errors.shape[-1]).T).diagonal(1).mean()


@pytest.fixture
def quick(device):
    return partial(
        sk.DistributionalRegressor, effort=0.01, random_state=0, device=device
    )


def test_linear_outputs_are_as_accurate_as_alone(make, rng):
    X = rng.normal(size=(500, 12))
    Y = X @ rng.normal(size=(12, 3)) + 0.2 * rng.normal(size=(500, 3))
    dist = make().fit(X[:100], Y[:100]).predict_dist(X[100:])
    squares = LinearRegression().fit(X[:100], Y[:100]).predict(X[100:])
    for j, y in enumerate(Y[100:].T):
        best = Distribution.from_normal(squares[:, j], 0.21).crps(y).mean()
        alone = make().fit(X[:100], Y[:100, j]).score_crps(X[100:], y)
        assert dist.marginal(j).crps(y).mean() < min(1.03 * alone, 1.15 * best)


def test_an_output_of_noise_costs_the_other_nothing(make, rng):
    X = rng.uniform(-1, 1, (500, 3))
    y = np.sin(3 * X[:, 0] * X[:, 1]) + 0.02 * rng.normal(size=500)
    both = make().fit(X[:200], np.c_[y, rng.normal(size=500)][:200])
    alone = make().fit(X[:200], y[:200])
    assert both.predict_dist(X[200:]).marginal(0).crps(y[200:]).mean() < 1.03 * (
        alone.score_crps(X[200:], y[200:])
    )
    first = both.named_estimators_.outputs.estimators_[0]
    assert_array_equal(first.predict(X), alone.predict(X))


@pytest.mark.parametrize("name", ["Distributional", "WeightedCRPS", *thorough("CRPS")])
def test_a_walk_keeps_its_steps_and_its_total(quick, name):
    model = quick() if name == "Distributional" else small(name, max_iter=20)
    model.set_params(**{"n_predict_draws": 64} if name != "Distributional" else {})
    model.fit(*walk(600, 8))
    X, Y = walk(500, 8, seed=1)
    assert step_size(model, X[:50]) == pytest.approx(0.3, rel=0.12)
    assert 0.85 < sum_coverage(model, X, Y) < 0.95
    assert 0.83 < model.diagnostics_.sum_coverage < 0.97


@pytest.mark.parametrize("name", ["Distributional", "WeightedCRPS"])
def test_tomorrows_hours_err_together(quick, rng, name):
    heat, hours = rng.normal(size=(500, 1)), np.linspace(0, np.pi, 8)
    errors = rng.normal(size=(500, 2)) @ [np.ones(8), 0.5 * np.cos(hours)]
    errors += 0.15 * rng.normal(size=(500, 8))
    Y = 20 + (3 + heat) * np.sin(hours) + errors
    model = quick() if name == "Distributional" else small(name, max_iter=30)
    model.set_params(validation_split="last").fit(heat[:300], Y[:300])
    draws = model.sample(heat[300:], 200, 0)
    found = adjacent_correlation(draws - draws.mean(axis=1, keepdims=True))
    assert found == pytest.approx(adjacent_correlation(errors), abs=0.05)
    low, high = np.quantile(draws.max(axis=2), [0.05, 0.95], axis=1)
    peaks = Y[300:].max(axis=1)
    assert np.mean((low <= peaks) & (peaks <= high)) >= 0.8


def test_a_correlation_turns_with_a_column(make, rng):
    X, (a, b) = rng.normal(size=(600, 3)), rng.normal(size=(2, 600))
    rho = 0.85 * np.tanh(2 * X[:, 0])
    noise = 0.5 * np.c_[a, rho * a + np.sqrt(1 - rho**2) * b]
    model = make().fit(X, X[:, 1:] + noise)
    below, above = model.sample([[-1, 0, 0], [1, 0, 0]], 2000, 0)
    assert np.corrcoef(below.T)[0, 1] < -0.6
    assert np.corrcoef(above.T)[0, 1] > 0.6


@pytest.mark.parametrize("bounds", [None, (0, 100)])
@pytest.mark.parametrize("name", ["Distributional", "WeightedCRPS", "MDN"])
def test_percentages_add_up(quick, rng, name, bounds):
    X, Y = shares(200, rng)
    model = quick() if name == "Distributional" else small(name)
    model.set_params(target_bounds=bounds).fit(X, with_gaps(Y, 0.03))
    dist = model.predict_dist(np.r_[X[:20], [[1.5, -1.5]]])
    draws = dist.sample(200, 0)
    assert_allclose(draws.sum(axis=2), 100)
    assert_allclose(dist.mean().sum(axis=1), 100)
    assert bounds is None or draws.min() >= 0


def test_counts_keep_their_total_and_their_zeros(quick, rng):
    X, chances = shares(300, rng)
    Y = rng.multinomial(6, chances / 100)
    model = quick(integer_target=True, target_bounds=(0, None)).fit(X, Y)
    draws = model.sample(X[:100], 100, 0)
    assert_array_equal(draws.sum(axis=2), 6)
    assert_array_equal(draws, draws.clip(0).round())
    assert np.mean(draws == 0) == pytest.approx(np.mean(Y == 0), abs=0.04)


def test_an_arm_reaches_its_hand(device, rng):
    X = rng.uniform(-1, 1, (500, 2))
    hand = (1.1 + 0.6 * X[:, 0]) * np.exp(1j * X[:, 1])
    bend = rng.choice([-1, 1], 500) * np.arccos(np.abs(hand) / 2)
    Y = np.c_[np.angle(hand) - bend, 2 * bend] + 0.02 * rng.normal(size=(500, 2))
    misses = []
    for kind in sk.MDNRegressor, sk.DistributionalRegressor:
        draws = kind(random_state=0, device=device).fit(X, Y).sample(X[:100], 200, 0)
        reached = np.exp(1j * draws.cumsum(axis=2)).sum(axis=2)
        misses.append(np.mean(np.abs(reached - hand[:100, None]) > 0.25))
    assert misses[1] < min(misses[0] + 0.01, 0.03)
    assert np.mean(draws[..., 1] > 0) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("pooled", [False, True])
def test_calibration_leaves_the_neighbours_on_the_data(rng, pooled):
    angle = rng.uniform(0, 2 * np.pi, 300)
    X, Y = rng.normal(size=(300, 2)), np.c_[np.cos(angle), np.sin(angle)]
    model = small("NeighborsCRPS")
    model = sk.PooledRegressor([("only", model)]) if pooled else model
    draws = model.fit(X, Y).sample(0.5 * X[:50], 100, 0)
    assert KDTree(Y).query(draws)[0].max() < 1e-9


def test_rows_with_missing_outputs_are_used(quick):
    (X, Y), new = walk(120, 8), walk(300, 8, seed=1)
    gappy = with_gaps(Y, 0.2)
    whole = ~np.isnan(gappy).any(axis=1)
    model = quick().fit(X, gappy)
    best = quick().fit(X, Y).score_crps(*new)
    assert model.score_crps(*new) < 1.02 * best
    assert model.score_crps(*new) < quick().fit(X[whole], Y[whole]).score_crps(*new)
    assert step_size(model, new[0][:50]) == pytest.approx(0.3, rel=0.2)
    assert 0.8 < model.diagnostics_.coverage < 0.97


@pytest.mark.parametrize("name", [*map(tiered, ALL), "Residual"])
def test_every_estimator_learns_a_curve_past_missing_outputs(rng, name):
    X = rng.uniform(-1, 1, (900, 2))
    Y = np.c_[np.sin(4 * X[:, 0]), X[:, 0] * X[:, 1]] + 0.1 * rng.normal(size=(900, 2))

    def score(targets):
        model = small("WeightedCRPS" if name == "Residual" else name, max_iter=30)
        if name == "Residual":
            model = sk.ResidualRegressor(Ridge(), forecaster=model)
        return model.fit(X[:500], targets).score_crps(X[500:], Y[500:])

    assert score(with_gaps(Y[:500], 0.25)) < 1.15 * score(Y[:500])


def test_outputs_that_are_never_seen_together(quick):
    X, Y = walk(200, 2)
    Y[::2, 0] = Y[1::2, 1] = np.nan
    assert 0.83 < pit_coverage(quick().fit(X, Y), *walk(500, 2, seed=1)) < 0.96


def test_an_output_that_is_never_seen_is_named(quick):
    X, Y = walk(30, 2)
    with pytest.raises(ValueError, match="Output 1 of y is NaN in every row"):
        quick().fit(X, Y * [1, np.nan])


def test_a_long_table_with_gaps_holds_the_same_rows_out(quick, monkeypatch):
    monkeypatch.setattr("skdistreg._model._held_out.MAX_HELD_OUT", 100)
    X, Y = walk(3000, 2)
    model = quick().fit(X, with_gaps(Y, 0.05))
    assert model.diagnostics_.n_rows > 90
    assert step_size(model, X[:50]) == pytest.approx(0.3, rel=0.2)


def test_a_fit_without_time_still_covers(quick):
    with pytest.warns(ConvergenceWarning, match="cut short"):
        model = quick(effort=1.0, max_time=0.05).fit(*walk(300, 3))
    X, Y = walk(500, 3, seed=1)
    assert 0.85 < pit_coverage(model, X, Y) < 0.95
    assert 0.85 < sum_coverage(model, X, Y) < 0.95


def test_ties_do_not_weaken_the_dependence(quick, rng):
    X, z = (
        rng.normal(size=(600, 1)),
        rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 600),
    )
    Y = (z > 0.8) * 1.0
    model = quick(integer_target=True, target_bounds=(0, 1)).fit(X, Y)
    draws = model.named_estimators_.outputs.sample(X[:50], 200, 0)
    assert draws.prod(axis=2).mean() == pytest.approx(Y.prod(axis=1).mean(), abs=0.03)


def test_each_output_has_its_own_bounds_zeros_and_novel_rows(quick, rng):
    X = rng.uniform(0, 1, (300, 1))
    Y = np.c_[5 * X + 0.1 * rng.normal(size=X.shape), rng.normal(size=300).clip(0)]
    model = quick(target_bounds=([None, 0], None)).fit(X, Y)
    with warnings.catch_warnings(action="ignore"):
        dist = model.predict_dist([[0.5], [1.5]])
    assert dist.mean()[1, 0] == pytest.approx(7.5, abs=0.3)
    assert_allclose(dist.cdf(0.0)[:, 1], 0.5, atol=0.1)


def test_new_groups_get_their_spread(quick, rng):
    def table(n_groups):
        groups = np.arange(n_groups).repeat(6)
        X = rng.normal(size=(n_groups, 3))[groups]
        shared = rng.normal(size=(n_groups, 1))[groups]
        return X, X[:, :2] + shared + 0.2 * rng.normal(size=(len(X), 2)), groups

    X, Y, groups = table(50)
    model = quick().fit(X, with_gaps(Y, 0.05), groups=groups)
    assert 0.8 < sum_coverage(model, *table(400)[:2]) < 0.97


def test_the_table_is_read_once_by_any_number_of_workers(quick, monkeypatch):
    X, Y = walk(60, 3)
    Y, calls, read = with_gaps(Y, 0.1), [], _source.read_dataset
    spread = quick(n_jobs=2).fit(X, Y)
    monkeypatch.setattr(_source, "read_dataset", lambda *a: calls.append(a) or read(*a))
    first, second = (m.named_estimators_.outputs for m in (quick().fit(X, Y), spread))
    assert_allclose(first.predict(X), second.predict(X), atol=1e-3)
    assert len(calls) == 1


def test_weights_act_as_repeated_rows_in_any_order(quick, rng):
    X, Y = walk(40, 2)
    Y, weight = with_gaps(Y, 0.1), rng.integers(0, 3, 40)
    rows = rng.permutation(np.arange(40).repeat(weight))
    weighted, repeated = quick().fit(X, Y, weight), quick().fit(X[rows], Y[rows])
    assert_array_equal(weighted.sample(X, 5, 0), repeated.sample(X, 5, 0))


@pytest.mark.parametrize("kind", ["frame", "sparse", "validation", "offset"])
def test_tables_and_arguments_of_every_kind(quick, kind):
    X, Y = walk(150, 2)
    Y, model, given = with_gaps(Y, 0.1), quick(), {}
    if kind == "frame":
        X = pd.DataFrame(X).add_prefix("x").assign(shop=[*"abc", None, "e"] * 30)
        Y = pd.DataFrame(Y).add_prefix("y")
    elif kind == "sparse":
        X = sparse.csr_array(X)
    elif kind == "validation":
        given = {"X_val": X[100:], "y_val": Y[100:]}
    else:
        X, model = X * [2, 1, 1], quick(offset_column=0)
    model = pickle.loads(pickle.dumps(model.fit(X[:100], Y[:100], **given)))
    assert model.score(X[100:], Y[100:]) > 0.8
    assert 0.2 < step_size(model, X[100:]) < 0.42
    assert model.sample(X[:0], 3).shape == (0, 3, 2)
    assert_allclose(model.predict(X[:1]), model.predict(X[:9])[:1])


@pytest.mark.parametrize("n_outputs", [110, *thorough(500)])
def test_very_many_outputs_get_the_additive_model(quick, n_outputs):
    X, Y = walk(100, n_outputs)
    model = quick().fit(X[:, :2], Y)
    parts = model.named_estimators_.outputs.estimators_
    assert {type(part) for part in parts} == {sk.AdditiveRegressor}
    assert step_size(model, X[:5, :2]) < 0.45


@pytest.mark.parametrize("cv", [0.5, 3, "prefit"])
def test_conformal_calibrates_each_output_and_keeps_the_ranks(rng, cv):
    class Narrow(sk.ForecasterMixin, LinearRegression):
        def fit(self, X, y):
            return self

        def predict_dist(self, X):
            noise = np.random.default_rng(0).normal(size=(1, 300, 3)).cumsum(axis=2)
            mean = 2 * X[:, :1] + X[:, 1:2] * np.arange(3)
            return Distribution.from_draws(mean[:, None] + noise * [0.03, 0.1, 3])

    X, Y = walk(1200, 3)
    X[:, 2] = X[:, 2] > 0
    model = sk.ConformalRegressor(Narrow(), cv=cv, group_column=2, random_state=0)
    model.fit(X[:800], with_gaps(Y[:800], [0, 0.1, 0.4]))
    low, high = model.predict_interval(X[800:]).swapaxes(0, 1)
    assert_allclose(((low <= Y[800:]) & (Y[800:] <= high)).mean(axis=0), 0.9, atol=0.05)
    assert step_size(model, X[:50]) == pytest.approx(0.3, rel=0.15)
    assert model.n_calibration_ < 0.65 * 800 * (0.5 if cv == 0.5 else 1)
    assert 0.83 < model.diagnostics_.sum_coverage < 0.97
    with pytest.raises(ValueError, match="no row in which output 2 is observed"):
        model.fit(X, with_gaps(Y, [0, 0, 1]))
    with pytest.raises(ValueError, match=r"y has 2 output.*forecasts 3"):
        model.fit(X, Y[:, :2])


@pytest.mark.parametrize("kind", [sk.WeightedCRPSRegressor, sk.DeepEnsembleRegressor])
def test_no_output_has_a_mass_on_a_bound_that_its_targets_never_touch(kind):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(2, 600, 2))
    y = np.exp(0.7 * X + noise + 0.5 * noise[:, ::-1])
    model = kind(target_bounds=(0, None), max_iter=10, random_state=0)
    dist = model.fit(X, y).predict_dist(X[:200])
    assert dist.cdf(0).mean(axis=0).max() < 0.001


@pytest.mark.parametrize("digits", [0, 2])
@pytest.mark.parametrize("name", ["Distributional", "MDN"])
def test_rounded_percentages_add_up_as_nearly_as_the_targets(quick, rng, name, digits):
    X, Y = shares(200, rng)
    model = quick() if name == "Distributional" else small(name)
    totals = model.fit(X, Y.round(digits)).sample(X[:20], 200, 0).sum(axis=2)
    assert_allclose(totals, 100, atol=2.5 * 10**-digits)
    assert totals.std() == pytest.approx(Y.round(digits).sum(axis=1).std(), rel=0.25)


def test_one_absurd_row_does_not_break_a_total(quick, rng):
    X, Y = shares(200, rng)
    Y[7] = [1e6, 100 - 1e6, 0, 0]
    Y[9, 0] += 10
    with pytest.warns(UserWarning, match="moved to the edge"):
        model = quick().fit(X, Y)
    assert_allclose(model.sample(X[:20], 200, 0).sum(axis=2), 100)


@pytest.mark.parametrize("is_start_known", [False, True])
def test_a_short_event_keeps_its_length(quick, rng, is_start_known):
    X = rng.uniform(0, 1, (700, 2))
    start = 1.7e9 + 1e8 * (X[:, 0] if is_start_known else rng.random(700))
    length = 300 + 100 * X[:, 1] + 40 * rng.normal(size=700)
    model = quick().fit(X[:300], np.c_[start, start + length][:300])
    levels = model.predict_dist(X[300:]).combine_outputs([-1, 1]).cdf(length[300:])
    assert 0.83 < np.mean(np.abs(levels - 0.5) <= 0.45) < 0.97


def test_an_output_keeps_its_evident_bound_in_a_joint_model(device, rng, monkeypatch):
    # The outputs' own forecasts seem to cost the joint score more than they gain.
    harm = SimpleNamespace(share=1.0)
    monkeypatch.setattr("skdistreg._meta._pool_fitting.joint_change", lambda *_: harm)
    X, side = rng.uniform(-1, 1, (400, 2)), rng.uniform(-1, 1, 400)
    Y = np.c_[side, np.square(side) - 0.2 + 0.03 * rng.normal(size=400)]
    Y[:, 1] = Y[:, 1].clip(0)
    model = sk.DistributionalRegressor(effort=0.1, random_state=0, device=device)
    draws = model.fit(X, Y).sample(X[:50], 200, 0)[..., 1]
    assert {"mixture", "network"} & model.named_estimators_.keys()
    assert draws.min() == 0
    assert np.mean(draws == 0) == pytest.approx(np.mean(Y[:, 1] == 0), abs=0.05)


def test_nullable_targets_are_read_as_floats(quick):
    X, Y = walk(40, 2)
    Y = with_gaps(Y, 0.1)
    nullable = pd.DataFrame(Y).astype("Float64")
    model = quick().fit(X, nullable)
    assert_array_equal(model.predict(X), quick().fit(X, Y).predict(X))
    assert model.score_crps(X, nullable) == model.score_crps(X, Y)

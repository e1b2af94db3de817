"""The methods that every estimator has: their shapes, and that they agree."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

from tests.estimators.cases import LEVELS, assert_valid, forecast, linear

X, y = linear(40, seed=1)
SCALES = np.array([1e-5, 1e6])


def two_outputs(n, seed):
    X, y = linear(n, seed)
    other = X[:, 2] + 0.2 * np.random.default_rng(seed + 9).normal(size=n)
    return X, np.column_stack([y, other]) * SCALES


@pytest.fixture(scope="module")
def joint(make):
    return cache(lambda name: make(name).fit(*two_outputs(200, 0)))


@pytest.mark.parametrize("tail", [(), (1,), (2,)])
def test_shapes(make, fitted, joint, name, tail):
    target = two_outputs(40, 1)[1] if tail == (2,) else y.reshape(-1, *tail)
    if tail == (1,):
        model = make(name, max_iter=1).fit(X, target)
    else:
        model = joint(name) if tail else fitted(name)
    for n in (1, 3):
        rows, truth = X[:n], target[:n]
        dist = model.predict_dist(rows)
        assert len(dist) == n
        for result, axes in [
            (model.predict(rows), ()),
            (model.predict_quantiles(rows, 0.5), ()),
            (model.predict_quantiles(rows, [0.5]), (1,)),
            (model.predict_quantiles(rows, np.array([0.9, 0.1, 0.5])), (3,)),
            (model.predict_interval(rows), (2,)),
            (model.sample(rows), (100,)),
            (model.sample(rows, 1), (1,)),
            *[(a, ()) for a in (dist.std(), dist.var(), dist.median())],
            *[(a, ()) for a in (dist.cdf(truth), dist.sf(0.0))],
            *[(a, ()) for a in dist.variance_components()],
        ]:
            assert (result.shape, result.dtype) == ((n, *axes, *tail), np.float64)
        for result in (dist.logpdf(truth), dist.pdf(truth), dist.crps(truth)):
            assert result.shape == (n,)
        assert isinstance(model.score_nll(rows, truth), float)
        assert isinstance(model.score_crps(rows, truth), float)


def test_all_methods_describe_one_distribution(fitted, name):
    model, rows, truth = fitted(name), X[:6], y[:6]
    dist = model.predict_dist(rows)
    draws = model.sample(rows, 20_000, random_state=0)
    std = draws.std(1)
    assert np.all(np.abs(model.predict(rows) - draws.mean(1)) < 0.04 * std)
    assert_allclose(dist.std(), std, rtol=0.06)
    assert_allclose(sum(dist.variance_components()), dist.var())
    assert_allclose(dist.cdf(truth), np.mean(draws <= truth[:, None], 1), atol=0.015)
    assert_allclose(dist.cdf(truth) + dist.sf(truth), 1)
    quantiles = model.predict_quantiles(rows, LEVELS)
    below, up_to = draws[..., None] < quantiles[:, None], draws[..., None]
    assert np.all(below.mean(1) < np.add(LEVELS, 0.015))
    assert np.all((up_to <= quantiles[:, None]).mean(1) > np.subtract(LEVELS, 0.015))
    assert_allclose(model.predict_interval(rows, 0.5), quantiles[:, [1, 3]])
    spread = np.abs(draws - np.roll(draws, 1, axis=1)).mean(1)
    crps = np.abs(draws - truth[:, None]).mean(1) - spread / 2
    assert np.all(np.abs(dist.crps(truth) - crps) < 0.03 * std)


def test_the_density_integrates_to_one_around_the_mean(fitted, name):
    dist = fitted(name).predict_dist(X[:2])
    grid = np.linspace(-12, 12, 6001)
    density = dist.pdf(grid[None])
    assert_allclose(np.trapezoid(density, grid), 1, atol=0.01)
    assert_allclose(np.trapezoid(density * grid, grid), dist.mean(), atol=0.05)


def test_scores_are_weighted_means(fitted, name):
    model, weight = fitted(name), np.arange(len(y))
    dist = model.predict_dist(X)
    for score, rows in [
        (model.score_crps, dist.crps(y)),
        (model.score_nll, -dist.logpdf(y)),
    ]:
        assert score(X, y, weight) == pytest.approx(np.average(rows, weights=weight))
    assert model.score(X, y) == r2_score(y, dist.mean()) > 0.75


def test_outputs_on_very_different_scales_are_both_learned(joint, name):
    X, y = two_outputs(200, 1)
    model = joint(name)
    assert r2_score(y, model.predict(X), multioutput="raw_values").min() > 0.65
    lower, upper = model.predict_interval(X).swapaxes(0, 1)
    assert np.mean((lower <= y) & (y <= upper), axis=0).min() > 0.65
    assert np.all(np.mean(upper - lower, axis=0) < 2.5 * SCALES)
    assert np.isfinite(model.score_nll(X[:20], y[:20]))
    draws = model.sample(X[:3], 5000, random_state=0)
    assert_allclose(draws.mean(1) / SCALES, model.predict(X[:3]) / SCALES, atol=0.05)


def test_levels_come_in_the_callers_order(fitted, name):
    model = fitted(name)
    rising = model.predict_quantiles(X[:3], [0.1, 0.5, 0.9])
    shuffled = model.predict_quantiles(X[:3], [0.9, 0.1, 0.5])
    assert np.all(np.diff(rising) > 0)
    assert_array_equal(shuffled, rising[:, [2, 0, 1]])


@pytest.mark.parametrize("level", [-0.05, 90, np.nan])
def test_a_bad_level_is_told_the_range(fitted, name, level):
    with pytest.raises(ValueError, match=r"quantiles.*\[0, 1\]"):
        fitted(name).predict_quantiles(X, [0.5, level])
    with pytest.raises(ValueError, match=r"coverage.*\[0, 1\]"):
        fitted(name).predict_interval(X, level)


def test_rows_far_outside_the_data(fitted, name):
    far = np.vstack([X[:5] * 1e3, X[:5] * 1e12, X[:5] * 1e300])
    assert_valid(fitted(name).predict_dist(far))


def test_forecasts_repeat_and_draws_do_not(fitted, name):
    model = fitted(name)
    assert_array_equal(forecast(model, X), forecast(model, X))
    assert_array_equal(model.sample(X, 5, 1), model.sample(X, 5, 1))
    assert not np.array_equal(model.sample(X, 5), model.sample(X, 5))


def test_draws_are_independent_between_rows(fitted, name):
    dist = fitted(name).predict_dist(np.repeat(X[:1], 1000, axis=0))
    totals = dist.sample(300, random_state=0).sum(0)
    assert totals.std() == pytest.approx(np.sqrt(1000 * dist[0].var()[0]), rel=0.15)


def test_a_distribution_outlives_a_refit_and_a_change_of_x(make, name):
    model, rows = make(name, max_iter=1).fit(X, y), X.copy()
    expected, dist = model.predict(rows), model.predict_dist(rows)
    rows[:] = 0
    model.fit(X, -y)
    assert_array_equal(dist.mean(), expected)


def test_unfitted(make, name):
    with pytest.raises(NotFittedError):
        make(name).predict_dist(X)

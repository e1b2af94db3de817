"""Every method of every kind of forecast describes one and the same distribution."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skdistreg.distributions._internal import first_block, support_of
from tests.distributions.cases import ABOVE, CONDITIONED, JOINT, N_ROWS, SCALAR

scalar = pytest.mark.parametrize(("dist", "support"), SCALAR.values(), ids=SCALAR)
ALL = SCALAR | CONDITIONED
also_conditioned = pytest.mark.parametrize(("dist", "support"), ALL.values(), ids=ALL)
joint = pytest.mark.parametrize("dist", JOINT.values(), ids=JOINT)

Y = np.array([0.0, 1.0, 2.0, 0.0])
STEP = 0.002
GRID = (np.arange(-6000, 9000) + 0.5) * STEP  # no midpoint on a bound or an integer
LEVELS = np.array([1e-6, 0.01, 0.1, 0.25, 0.5, 0.8, 0.99, 1 - 1e-6])


@also_conditioned
def test_quantile_is_the_inverse_of_the_cdf(dist, support):
    quantiles = dist.quantile(LEVELS)
    assert support.contains(quantiles).all()
    assert np.all(dist.cdf(quantiles) >= LEVELS - 1e-10)
    assert np.all(dist.cdf(quantiles - 1e-6) < LEVELS)
    assert_allclose(dist.cdf(quantiles) + dist.sf(quantiles), 1)
    assert_allclose(dist.ppf(LEVELS[2:6]), np.diag(quantiles, 2))
    ends = dist.quantile([0, 1])
    assert np.all((ends[:, :1] <= quantiles) & (quantiles <= ends[:, 1:]))


@also_conditioned
def test_moments_and_crps_are_integrals_of_the_cdf(dist, support):
    cdf = dist.cdf(GRID[None])
    masses, points = np.diff(cdf), GRID[1:] - STEP / 2
    mean = masses @ points
    assert_allclose(dist.mean(), mean, atol=4e-3)
    assert_allclose(dist.var(), masses @ points**2 - mean**2, rtol=6e-3, atol=1e-3)
    y = np.array([-2.0, 0.0, 1.3, 6.5])
    crps = ((cdf - (y[:, None] <= GRID)) ** 2).sum(axis=1) * STEP
    assert_allclose(dist.crps(y), crps, rtol=2e-3, atol=1e-3)

    layer = dist.expect(lambda y: np.clip(y - 0.7, 0, 1.5))
    assert_allclose(layer, masses @ np.clip(points - 0.7, 0, 1.5), atol=2e-3)
    levels = np.array([0.05, 0.5, 0.8, 0.99])
    above = np.diff(np.maximum(cdf, levels[:, None])) @ points / (1 - levels)
    below = np.diff(np.minimum(cdf, levels[:, None])) @ points / levels
    assert_allclose(dist.tail_mean(levels), above, rtol=3e-3, atol=4e-3)
    assert_allclose(dist.tail_mean(levels, "lower"), below, rtol=3e-3, atol=4e-3)


@scalar
def test_no_interval_that_holds_as_much_is_shorter(dist, support):
    low, high = dist.interval(0.7, shortest=True).T
    assert np.all(dist.cdf(high) - dist.cdf(low - 1e-9) >= 0.7 - 1e-9)
    starts = np.linspace(0.001, 0.299, 60)
    others = dist.quantile(starts + 0.7) - dist.quantile(starts)
    # Where draws are pooled with densities, the width has many shallow minima.
    assert np.all(high - low <= 1.002 * others.min(axis=1))


@scalar
def test_density_and_masses_sum_to_one(dist, support):
    dist = dist[:2]
    if support.integer:
        total = dist.pdf(np.arange(-200.0, 200)[None]).sum(axis=1)
    else:
        total = dist.pdf(GRID[None, 2::5]).sum(axis=1) * 5 * STEP
        total += dist.pdf(np.arange(18.1, 99, 0.2)[None]).sum(axis=1) * 0.2
        for bound in (support.lower.item(), support.upper.item()):
            total += dist.pdf(bound) if np.isfinite(bound) else 0
    assert_allclose(total, 1, atol=2e-3)


@scalar
def test_logpdf_is_finite_exactly_on_the_support(dist, support):
    y = np.array([[-1e12, -7, -1, 0, 0.5, 2.5, 3, 4, 50, 1e12, 1e18]])
    inside = np.broadcast_to(support.contains(y), (N_ROWS, y.size))
    logs = dist.logpdf(y)
    assert np.isfinite(logs[inside]).all()
    assert np.all(logs[~inside] == -np.inf)


@also_conditioned
def test_samples_have_uniform_pit_and_independent_rows(dist, support):
    samples = dist.sample(1500, random_state=0)
    assert support.contains(samples).all()
    assert abs(np.corrcoef(samples[0], samples[1])[0, 1]) < 0.1
    pit = dist[np.full(1500, 2)].pit(samples[2], random_state=1)
    assert stats.kstest(pit, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("name", [name for name in SCALAR if SCALAR[name][1].bounded])
def test_mass_at_a_bound_is_the_jump_of_the_cdf(name):
    dist, support = SCALAR[name]
    lower = support.lower.item()
    assert_array_equal(dist.cdf(lower - 1e-9), 0)
    assert_allclose(dist.pdf(lower), dist.cdf(lower), atol=5e-3)


@scalar
def test_given_above_rescales_the_upper_tail(dist, support):
    given, share = dist.given_above(ABOVE), dist.sf(ABOVE)[:, None]
    y = np.array([[-3, -1.5, 0.5, 2, 2.5, 4]])
    above = y > ABOVE[:, None]
    assert_allclose(given.sf(y), np.where(above, dist.sf(y) / share, 1))
    assert_allclose(given.pdf(y), above * dist.pdf(y) / share)
    assert_allclose(given.cdf(ABOVE), 0, atol=1e-12)
    assert np.all(given.quantile(0) > ABOVE)


@scalar
def test_a_sum_has_the_moments_of_its_rows(dist, support):
    total = dist.sum()
    assert_allclose(total.mean(), dist.mean().sum())
    assert_allclose(total.expect(lambda y: y), dist.mean().sum(), atol=2e-3)
    assert_allclose(total.var(), dist.var().sum(), rtol=2e-3)
    ends = total.quantile([0, 0.3, 1])
    assert np.all((N_ROWS * support.lower <= ends) & (ends <= N_ROWS * support.upper))
    assert not support.integer or np.all(ends % 1 == 0)


def results(dist, y):
    return [
        dist.mean(),
        *dist.variance_components(),
        dist.quantile(LEVELS),
        dist.cdf(y),
        dist.logpdf(y),
        dist.crps(y),
        dist.tail_mean(0.9),
        dist.expect(lambda y: np.abs(y).reshape(len(y), -1).sum(axis=1)),
    ]


@pytest.mark.parametrize(
    ("dist", "y"),
    [(dist, Y) for dist, _ in ALL.values()]
    + [(dist, np.c_[Y, -Y]) for dist in JOINT.values()],
    ids=[*ALL, *JOINT],
)
def test_a_row_alone_and_unpickled_gives_the_same(dist, y):
    alone = pickle.loads(pickle.dumps(dist[2]))
    for whole, part in zip(results(dist, y), results(alone, y[2:3]), strict=True):
        assert_allclose(part, whole[2:3], rtol=1e-9, atol=1e-14)


@joint
def test_marginal_methods_agree_with_the_marginals(dist):
    y = np.c_[Y, -Y]
    for j in range(2):
        one = dist.marginal(j)
        assert_allclose(dist.mean()[:, j], one.mean(), rtol=1e-7)
        assert_allclose(dist.std()[:, j], one.std(), rtol=1e-7)
        assert_allclose(dist.interval(0.8)[..., j], one.interval(0.8))
        assert_allclose(dist.tail_mean(0.9)[:, j], one.tail_mean(0.9), rtol=1e-3)
        assert_allclose(dist.ppf(LEVELS[2:6])[:, j], one.ppf(LEVELS[2:6]))
        shortest = dist.interval([0.5, 0.8], shortest=True)
        assert_allclose(shortest[..., j], one.interval([0.5, 0.8], shortest=True))
        assert_allclose(dist.sf(y)[:, j], one.sf(y[:, j]))
        assert np.isfinite(one.logpdf(y[:, j])).all()


@joint
def test_energy_score_is_that_of_the_samples(dist):
    y = np.c_[Y, -Y]
    a, b = dist.sample(100_000, 0), dist.sample(100_000, 1)
    distances = np.linalg.norm(a - y[:, None], axis=2)
    expected = (distances - 0.5 * np.linalg.norm(a - b, axis=2)).mean(axis=1)
    assert_allclose(dist.crps(y), expected, rtol=0.02)
    assert_allclose(a.mean(axis=1), dist.mean(), atol=0.05)


@joint
def test_joint_density_integrates_to_one(dist):
    axis = np.arange(-7.95, 14, 0.1)
    points = np.stack(np.meshgrid(axis, axis)).reshape(1, 2, -1)
    block = first_block(dist[0])
    assert np.exp(block.logpdf(points)).sum() * 0.01 == pytest.approx(1, abs=0.01)
    assert np.isfinite(dist.logpdf(1e12)).all()


@scalar
def test_a_forecast_knows_its_support(dist, support):
    own = support_of(dist)
    assert own.upper == support.upper
    assert own.lower == support.lower
    assert support.integer or not own.integer

import numpy as np
import pytest
from scipy import stats

from skdistreg.distributions import Distribution
from skdistreg.metrics import calibration_error, pit_values


@pytest.mark.parametrize("m", [1, 4, 50])
@pytest.mark.parametrize("zeros", [0, 0.6])
def test_pit_of_true_draws_is_uniform(rng, m, zeros):
    values = (rng.random((m + 1, 5000)) >= zeros) * rng.exponential(size=(m + 1, 5000))
    pit = pit_values(values[0], values[1:].T, random_state=0)
    assert stats.kstest(pit, "uniform").pvalue > 0.01


def test_pit_of_weighted_draws_is_the_cdf():
    y, grid = np.array([-1.5, 0.2, 1.0]), np.linspace(-6, 6, 5000)
    pit = pit_values(y, np.tile(grid, (3, 1)), weights=stats.norm.pdf(grid))
    np.testing.assert_allclose(pit, stats.norm.cdf(y), atol=2e-3)


@pytest.mark.parametrize("seed", [int, np.random.default_rng, np.random.RandomState])
def test_pit_follows_its_seed(forecast, seed):
    first, again, other = (
        pit_values(*forecast[:2], random_state=seed(s)) for s in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert np.all(first != other)


def test_calibration_error_of_a_shifted_gaussian():
    n, shift = 1000, 0.5
    y = stats.norm.ppf((np.arange(n) + 0.5) / n)
    draws = np.tile(y + shift, (n, 1))
    expected = stats.norm.cdf(shift / np.sqrt(2)) - 0.5
    assert calibration_error(y, draws) == pytest.approx(expected, abs=1e-3)
    assert calibration_error(y, draws - shift) < 2e-3


@pytest.mark.parametrize("shape", [(1000,), (1000, 1), (1000, 2)])
def test_calibration_error_of_a_distribution(shape):
    y = np.tile(stats.norm.ppf((np.arange(1000)[:, None] + 0.5) / 1000), shape[1:])
    y, dist = y.reshape(shape), Distribution.from_normal(np.full(shape, 0.5), 1)
    expected = stats.norm.cdf(0.5 / np.sqrt(2)) - 0.5
    assert calibration_error(y, dist) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(ValueError, match="a target for each row"):
        calibration_error(y[:1], dist)
    with pytest.raises(ValueError, match="weights belong to draws"):
        calibration_error(y, dist, weights=[1])


def test_calibration_error_is_the_wasserstein_distance_to_uniform(rng):
    y, draws, weight = rng.normal(size=(30, 2)), rng.random((30, 9, 2)), rng.random(30)
    uniform = (np.arange(20_000) + 0.5) / 20_000
    pit = pit_values(y, draws, random_state=3)
    expected = np.mean([stats.wasserstein_distance(p, uniform, weight) for p in pit.T])
    actual = calibration_error(y, draws, sample_weight=weight, random_state=3)
    assert actual == pytest.approx(expected, abs=1e-5)

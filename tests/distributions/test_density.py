import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from skdistreg.distributions import Distribution
from skdistreg.distributions._internal import (
    DEFAULT_SMOOTHING,
    PAPER_SMOOTHING,
    Draws,
    Support,
    component_likelihoods,
    fit_smoothing,
)
from tests.distributions.cases import lazy

smoothings = pytest.mark.parametrize(
    "smoothing", [PAPER_SMOOTHING, DEFAULT_SMOOTHING], ids=["paper", "fit"]
)


def fitted_smoothing(draws, y, weight=None):
    likelihoods = component_likelihoods(draws, y.reshape(draws.n_rows, -1))
    return fit_smoothing(likelihoods, np.ones(len(y)) if weight is None else weight)


def paper_logpdf(values, weights, y):
    """The adaptive estimator with its exact, quadratic pilot."""
    width = (0.75 * len(values)) ** -0.2 * values.std(ddof=1)
    pilot = stats.norm.pdf(values[:, None], values, width).mean(axis=1)
    widths = width * (pilot / stats.gmean(pilot)) ** -0.5
    return logsumexp(stats.norm.logpdf(y, values, widths), b=weights)


@pytest.mark.parametrize("truth", [stats.norm(), stats.lognorm(1), stats.t(2)])
def test_binned_pilot_matches_the_exact_one(truth):
    rng = np.random.default_rng(0)
    values, weights = truth.rvs((12, 300), rng), rng.dirichlet(np.ones(300), 12)
    y = truth.ppf(np.linspace(0.02, 0.98, 12))
    expected = list(map(paper_logpdf, values, weights, y))
    assert_allclose(lazy(Draws, values, weights).logpdf(y), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("means", "scales", "allowed"),
    [([0], [1], 0.02), ([0, 1], [0.02, 0.02], 0.05), ([0, 0], [0.01, 1], 0.05)],
    ids=["normal", "two modes", "spike"],
)
def test_fitted_density_is_close_to_the_truth(means, scales, allowed):
    rng = np.random.default_rng(0)
    part = rng.integers(len(means), size=(1500, 641))
    values = rng.normal(np.take(means, part), np.take(scales, part))
    y, values = values[:, 0], values[:, 1:]
    smoothing = fitted_smoothing(Draws(values[:500]), y[:500])
    truth = np.log(stats.norm.pdf(y[500:, None], means, scales).mean(axis=1))
    fitted = lazy(Draws, values[500:], smoothing=smoothing).logpdf(y[500:])
    assert np.mean(truth - fitted) < allowed


def test_twenty_rows_widen_an_overconfident_forecast():
    rng = np.random.default_rng(0)
    values, y = rng.normal(0, 0.3, (220, 200)), rng.normal(size=220)
    smoothing = fitted_smoothing(Draws(values[:20]), y[:20])
    assert smoothing.min() > 0
    assert smoothing.sum() == pytest.approx(1)
    before, after = (
        lazy(Draws, values[20:], smoothing=s).logpdf(y[20:])
        for s in (DEFAULT_SMOOTHING, smoothing)
    )
    assert after.mean() > before.mean() + 0.2


def test_rows_of_weight_zero_do_not_affect_the_fit():
    rng = np.random.default_rng(0)
    values, y = rng.normal(size=(30, 50)), np.r_[1e9, rng.normal(size=29)]
    weighted = fitted_smoothing(Draws(values), y, np.arange(30) > 0)
    assert_allclose(weighted, fitted_smoothing(Draws(values[1:]), y[1:]))


@pytest.mark.parametrize("outputs", [(), (2,)])
def test_a_far_draw_of_tiny_weight_changes_nothing(outputs):
    values = np.random.default_rng(0).normal(size=(3, 200, *outputs))
    weights = np.r_[1e-9, np.ones(199)]
    near = Distribution.from_draws(values.copy(), weights)
    values[:, 0] = 1e9
    far = Distribution.from_draws(values, weights)
    assert_allclose(far.logpdf(0.3), near.logpdf(0.3), atol=1e-4)


@smoothings
@pytest.mark.parametrize("factor", [1e-6, 1e6, [1e-6, 1e9]])
@pytest.mark.parametrize("m", [1, 2, 100])
def test_scaling_shifts_logpdf_by_the_log_factor(smoothing, factor, m):
    outputs = np.shape(factor)
    values = np.random.default_rng(0).normal(size=(4, m, *outputs))
    values[0] = 2.0
    y = np.stack([np.full(outputs, value) for value in (2.0, 0.1, 1e12, -3.0)])
    plain = lazy(Draws, values, smoothing=smoothing).logpdf(y)
    scaled = lazy(Draws, values * factor, smoothing=smoothing, unit=factor)
    assert np.isfinite(plain).all()
    assert_allclose(scaled.logpdf(y * factor) + np.log(factor).sum(), plain, atol=1e-6)


@smoothings
@pytest.mark.parametrize("support", [Support(0, 5), Support(0, 5, integer=True)])
def test_points_that_no_draw_hit_are_possible(smoothing, support):
    values = np.array([[-3.0] * 9, [2.0] * 9, [-1.0] * 4 + [8.0] * 5])
    dist = lazy(Draws, values, support=support, smoothing=smoothing)
    assert np.isfinite(dist.logpdf([[0, 1, 2, 5]])).all()
    assert_allclose(dist.pdf(0), [1, 0, 4 / 9], atol=0.005)


@pytest.mark.parametrize(("rate", "allowed"), [(0.5, 0.02), (4, 0.02), (9000, 0.03)])
def test_counts_get_their_probability_mass(rate, allowed):
    counts = np.random.default_rng(0).poisson(rate, (500, 641))
    support = Support(0, integer=True)
    dist = lazy(Draws, counts[:, 1:], support=support, smoothing=DEFAULT_SMOOTHING)
    truth = stats.poisson.logpmf(counts[:, 0], rate)
    assert abs(np.mean(truth - dist.logpdf(counts[:, 0]))) < allowed


def test_a_binary_target_has_two_masses():
    dist = lazy(Draws, [[-1, 0.2, 0.4, 3]], support=Support(0, 1, integer=True))
    assert_allclose(dist.pdf([[0, 1]]), [[0.75, 0.25]], atol=1e-5)


@smoothings
def test_joint_density_follows_correlated_outputs_of_any_scale(smoothing):
    factor = np.array([[1e-3, 0], [9e3, 2e3]])
    z = np.random.default_rng(0).normal(size=(200, 641, 2))
    values = z @ factor.T
    dist = lazy(Draws, values[:, 1:], smoothing=smoothing, unit=[1e-3, 1e4])
    truth = stats.norm.logpdf(z[:, 0]).sum(axis=1) - np.log(np.linalg.det(factor))
    assert abs(np.mean(truth - dist.logpdf(values[:, 0]))) < 0.08


def test_many_outputs_have_no_kernel_density():
    values = np.random.default_rng(0).normal(size=(3, 20, 6))
    with pytest.raises(ValueError, match="above 5 outputs"):
        Distribution.from_draws(values).logpdf(0)
    assert_allclose(fitted_smoothing(Draws(values), values[:, 0]), DEFAULT_SMOOTHING)

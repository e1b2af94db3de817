"""What is read from a mixture's table agrees with the mixture's own cdf."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skdistreg.distributions._internal import (
    REAL_LINE,
    Affine,
    Curve,
    Favours,
    GaussianMixture,
    ProbitMap,
    Recalibrated,
    Support,
    Warped,
    confine,
    map_blocks,
)
from tests.distributions.cases import lazy

pytestmark = pytest.mark.filterwarnings("error")

LEVELS = np.arange(1, 100) / 100
# It widens, and like every fitted map it leaves the scores beyond 8 as they are.
SCORES = [-9, -8, -5, -1, 0, 2, 5, 8, 9], [-9, -8, -3.4, -1, 0.1, 2, 3.5, 8, 9]
BENT = ProbitMap(Curve(*np.array(SCORES)))
LOGS = np.linspace(-5, 5, 251)
COUNTS = Support(0, integer=True)


def parameters(kind, rng, n=4):
    """Return the weights, means and scales of mixtures that are hard in some way."""
    c = 30
    weights = rng.dirichlet(np.ones(c), n)
    means, scales = rng.normal(0, 1, (n, c)), rng.uniform(0.3, 1, (n, c))
    if kind == "alike":  # the errors of the components add up
        means, scales = means / 100, np.ones((n, c))
    if kind == "gap":
        means[:, ::2] += 40
    if kind == "spikes":
        scales[:, :20] = 10 ** rng.uniform(-5, -1, (n, 20))
    if kind == "wide":
        weights[:, :2], scales[:, :2] = [1e-3, 0], [40, 1e12]
    return weights / weights.sum(1, keepdims=True), means, scales


KINDS = ["smooth", "alike", "gap", "spikes", "wide"]


def heaped(block):
    cuts = np.arange(0.5, 200)
    factors = np.where(np.arange(201) % 5, 1.0, 8.0)
    favours = Favours(cuts, np.ones(200, dtype=bool), factors)
    counts = confine(Affine(block, 20.0, shift=60.0), COUNTS)
    return Recalibrated(counts, favours.level_map(counts, BENT))


FORMS = {
    "plain": lambda b: Recalibrated(b, BENT),
    "bounded": lambda b: Recalibrated(confine(b, Support(-0.5, 1.5)), BENT),
    "counts": lambda b: Recalibrated(confine(Affine(b, 3.0), COUNTS), BENT),
    "large counts": lambda b: Recalibrated(confine(Affine(b, 60.0), COUNTS), BENT),
    "heaped": heaped,
    "skewed": lambda b: Recalibrated(
        Warped(b, Curve(LOGS, np.exp(LOGS / 2)), REAL_LINE), BENT
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", FORMS)
def test_moments_and_crps_are_within_a_thousandth_of_the_width(kind, form, rng):
    dist = map_blocks(lazy(GaussianMixture, *parameters(kind, rng, 2)), FORMS[form])
    y = dist.quantile(0.7)
    grid = dist.quantile(stats.norm.cdf(np.linspace(-5.5, 5.5, 2001)))
    grid = np.c_[grid, np.linspace(grid[:, 0], grid[:, -1], 4000).T, y]
    if form.endswith(("counts", "heaped")):
        grid = np.tile(np.arange(grid.min(), grid.max() + 1), (2, 1))
    grid = np.sort(grid)
    lengths, middles = np.diff(grid), (grid[:, 1:] + grid[:, :-1]) / 2
    cdf = dist.cdf(middles)
    masses = np.diff(cdf, prepend=0, append=1)
    mean = np.vecdot(masses, grid)
    std = np.sqrt(np.vecdot(masses, (grid - mean[:, None]) ** 2))
    crps = np.vecdot((cdf - (middles > y[:, None])) ** 2, lengths)
    errors = np.array([dist.mean(), dist.std(), dist.crps(y)]) - [mean, std, crps]
    assert_allclose(errors / np.ptp(dist.interval(0.9), axis=1), 0, atol=5e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_many_quantiles_invert_the_cdf_as_each_one_alone_does(kind, rng):
    dist = lazy(GaussianMixture, *parameters(kind, rng))
    levels = np.r_[1e-200, 1e-9, LEVELS, 1 - 1e-9]
    quantiles = dist.quantile(levels)
    assert_allclose(dist.cdf(quantiles) - levels, 0, atol=2e-9)
    assert_allclose(dist.cdf(quantiles[:, :2]) / levels[:2], 1, rtol=1e-6)
    assert_allclose(dist.sf(quantiles[:, -1]), 1e-9, rtol=1e-6)
    assert_allclose(quantiles[:, 30], dist.quantile(levels[30]), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_level_on_a_step_gives_the_lower_count(kind, rng):
    arrays = parameters(kind, rng, n=1)
    dist = lazy(GaussianMixture, *arrays, support=Support(integer=True))
    counts = np.arange(-3.0, 4)[None]
    assert_array_equal(dist.quantile(dist.cdf(counts)[0]), counts)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_components_without_spread_are_points(offset):
    means = offset + np.array([[0.0, 1, 3]])
    dist = lazy(GaussianMixture, [[0.205, 0.3, 0.495]], means, [[0, 1e-20, 0]])
    expected = np.repeat([0, 1, 3], [20, 30, 49])
    assert_allclose(dist.quantile(LEVELS)[0] - offset, expected, atol=1e-5)
    same = ProbitMap(Curve(np.array([0.0, 1]), np.array([0.0, 1])))
    calibrated = map_blocks(dist, partial(Recalibrated, levels=same))
    assert_allclose(calibrated.mean() - offset, 1.785, atol=1e-5)


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_the_table_scales_with_the_target(unit, rng):
    weights, means, scales = parameters("wide", rng)
    plain, scaled = (
        map_blocks(
            lazy(GaussianMixture, weights, u * means, u * scales), FORMS["plain"]
        )
        for u in (1, unit)
    )
    assert_allclose(scaled.quantile(LEVELS) / unit, plain.quantile(LEVELS), atol=1e-7)
    assert_allclose(scaled.mean() / unit, plain.mean(), atol=1e-7)
    assert_allclose(scaled.std() / unit, plain.std(), rtol=1e-4)

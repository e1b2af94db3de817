"""Pools and transforms against distributions that are known in closed form."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.preprocessing import PowerTransformer, QuantileTransformer, StandardScaler

from skdistreg.distributions import Distribution
from skdistreg.distributions._internal import (
    DEFAULT_SMOOTHING,
    Curve,
    Draws,
    GaussianMixture,
    Pool,
    ProbitMap,
    Recalibrated,
    Support,
    combine,
    support_of,
)
from tests.distributions.cases import (
    draws,
    lazy,
    mixture,
    pool,
    recalibrated,
    transformed,
)

LEVELS = [0.001, 0.2, 0.5, 0.97]


def normal(mean, scale, **options):
    mean = np.reshape(mean, (-1, 1))
    ones = np.ones(mean.shape)
    return lazy(GaussianMixture, ones, mean, scale * ones, **options)


def test_a_pool_of_normals_is_their_mixture():
    pooled = pool(normal(0, 1), normal(4, 0.5))
    truth = lazy(
        GaussianMixture, [[1 / 3, 2 / 3]], [[0, 4]], [[1, 0.5]], members=[0, 1]
    )
    assert_allclose(pooled.quantile(LEVELS), truth.quantile(LEVELS))
    assert_allclose(pooled.variance_components(), truth.variance_components())
    assert_allclose(pooled.logpdf(1), truth.logpdf(1))
    assert_allclose(pooled.crps(1), truth.crps(1), rtol=1e-4)


@pytest.mark.parametrize("other", [draws(seed=5), mixture()], ids=["draws", "mixture"])
def test_weights_per_row_select_a_part(other):
    first = np.array([True, False, False, True])
    weights = np.c_[first, ~first]
    pooled = combine([draws(), other], partial(Pool, weights=weights))
    for method, argument in [("quantile", [0, *LEVELS, 1]), ("logpdf", 1), ("crps", 1)]:
        got, a, b = (getattr(d, method)(argument) for d in (pooled, draws(), other))
        assert_allclose(got[first], a[first])
        assert_allclose(got[~first], b[~first])


def test_members_of_different_parts_stay_apart():
    pooled = pool(draws(), draws(seed=5))
    through_atoms = transformed(pooled, np.negative, np.negative)
    assert_allclose(through_atoms.variance_components(), pooled.variance_components())


@pytest.mark.parametrize("sign", [1, -1])
def test_exponential_of_a_normal_is_lognormal(sign):
    dist = transformed(
        normal(sign * 0.3, 0.9), lambda z: np.exp(sign * z), lambda y: sign * np.log(y)
    )
    truth = stats.lognorm(0.9, scale=np.exp(0.3))
    y = np.array([[-1, 0, 1e-9, 0.5, 7, 1e12]])
    assert_allclose([*dist.mean(), *dist.var()], truth.stats(), rtol=1e-6)
    assert_allclose(dist.quantile(LEVELS)[0], truth.ppf(LEVELS))
    assert_allclose(dist.cdf(y), truth.cdf(y), atol=1e-10)
    assert_allclose(dist.logpdf(y), truth.logpdf(y), rtol=1e-7)


@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (-1e6, 0), (1, 1e9)])
def test_the_density_follows_an_affine_map(factor, shift):
    dist = transformed(
        draws(), lambda z: z * factor + shift, lambda y: (y - shift) / factor
    )
    y = np.array([[0, 0.5, -3]])
    expected = draws().logpdf(y) - np.log(abs(factor))
    assert_allclose(dist.logpdf(y * factor + shift), expected, atol=1e-6)


@pytest.mark.parametrize("kind", [draws, mixture])
def test_masses_survive_an_inexact_round_trip_and_take_no_jacobian(kind):
    scaler = StandardScaler().fit([[0.1], [0.7], [33.3]])
    latent = kind(Support(0, integer=True))
    dist = transformed(latent, scaler.inverse_transform, scaler.transform)
    counts = np.arange(4.0)[:, None]
    y = scaler.inverse_transform(counts).T
    assert_allclose(dist.logpdf(y), latent.logpdf(counts.T))
    assert_allclose(dist.cdf(y), latent.cdf(counts.T), atol=1e-10)


def test_a_kept_forecast_does_not_keep_its_quadrature():
    dist = transformed(normal(np.zeros(2000), 1), np.exp, np.log)
    tracemalloc.start()
    dist.mean()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1000 * len(dist)


def box_cox(power):
    transformer = PowerTransformer("box-cox", standardize=False).fit([[1], [2], [5]])
    transformer.lambdas_ = np.array([power])
    return transformer.inverse_transform, transformer.transform


@pytest.mark.parametrize(
    "maps",
    [box_cox(0.7), box_cox(-0.7), (np.square, np.sqrt)],
    ids=["box-cox", "negative box-cox", "square root"],
)
@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.filterwarnings("ignore:The .* does not exist")
def test_tails_outside_the_domain_of_the_inverse(maps, discrete):
    centres = np.array([0.5, -0.3, -40, 40])
    latent = normal(centres, 1.5)
    if discrete:
        latent = lazy(Draws, latent.sample(300, 0))
    dist = transformed(latent, *maps)
    samples, quantiles = dist.sample(2000, 0), dist.quantile(np.linspace(0, 1, 21))
    for result in (samples, quantiles, dist.mean(), dist.std(), dist.crps(1)):
        assert np.isfinite(result).all()
        assert result.min() >= 0
    assert_allclose(dist[0].median(), maps[0](latent[0].median()[:, None])[0])
    assert_allclose(dist.cdf(1), (samples <= 1).mean(axis=1), atol=0.04)
    assert np.isfinite(dist.logpdf(1)).all()
    assert_array_equal(np.c_[dist.cdf(-1), dist.pdf(-1)], 0)


@pytest.mark.filterwarnings("error")
def test_a_pole_of_the_inverse_warns_where_it_decides_the_result():
    transformer = PowerTransformer(standardize=False).fit([[1], [2], [5]])
    transformer.lambdas_ = np.array([-0.3])
    dist = transformed(
        normal(0, 1), transformer.inverse_transform, transformer.transform
    )
    assert_allclose(dist.cdf(2), stats.norm.cdf(stats.yeojohnson(2.0, -0.3)))
    assert_allclose(dist.median(), 0, atol=1e-12)
    for method, name in [(dist.mean, "mean"), (dist.std, "variance")]:
        with pytest.warns(UserWarning, match=f"The {name} .* does not exist"):
            assert np.isfinite(method()).all()
    maps = transformer.inverse_transform, transformer.transform
    with pytest.warns(UserWarning, match="The CRPS .* does not exist"):
        transformed(normal(2.5, 1), *maps).crps(3)
    sharp = transformed(normal(1, 0.2), *maps)  # the pole is 11 deviations away
    assert_allclose(sharp.mean(), sharp.sample(100_000, 0).mean(), rtol=0.005)


@pytest.mark.filterwarnings("error")
def test_a_moment_that_rests_on_remote_atoms_warns():
    weights = [[0.5, 0.5, 1e-15]]
    mild, wild = (
        transformed(lazy(Draws, [[0, 1, far]], weights), np.exp, np.log)
        for far in (10, 50)
    )
    assert_allclose(
        [mild.mean(), mild.std()], [[(np.e + 1) / 2], [(np.e - 1) / 2]], 1e-6
    )
    with pytest.warns(UserWarning, match="The mean"):
        wild.mean()


def test_the_far_side_of_a_pole_is_not_used():
    dist = transformed(normal(2, 1), np.reciprocal, np.reciprocal)
    assert dist.sample(2000, 0).min() > 0
    assert np.all(np.diff(dist.quantile([0.01, 0.5, 0.9, 0.999])) > 0)


ENDING_DOMAINS = {
    "square root": (np.square, np.sqrt, 0),
    "scaled square root": (
        lambda z: (0.7 * z + 0.3) ** 2,
        lambda y: (y**0.5 - 0.3) / 0.7,
        -3 / 7,
    ),
    "falling": (np.square, lambda y: -np.sqrt(y), 0),
    "arcsine": (lambda z: np.sin(z) ** 2, lambda y: np.arcsin(np.sqrt(y)), 0),
}


@pytest.mark.parametrize("name", ENDING_DOMAINS)
@pytest.mark.parametrize("discrete", [False, True])
def test_all_beyond_the_end_of_a_domain_is_a_mass_on_it(name, discrete):
    inverse, forward, wall = ENDING_DOMAINS[name]
    away = np.array([-0.1, 0.2, 0.6])
    centres = wall + (-away if name == "falling" else away)
    latent = normal(centres, 0.6)
    if discrete:
        latent = lazy(Draws, latent.quantile((np.arange(2000) + 0.5) / 2000))
    dist = transformed(latent, inverse, forward)
    mass = stats.norm.cdf(-away / 0.6)
    assert_array_equal(dist.interval(0.9)[:, 0], 0)
    assert_allclose([dist.cdf(0), dist.pdf(0), 1 - dist.sf(0)], [mass] * 3, atol=3e-4)
    assert_allclose((dist.sample(4000, 0) == 0).mean(axis=1), mass, atol=0.03)
    if name == "arcsine":
        assert_allclose(dist.pdf(1), stats.norm.sf(np.pi / 2, away, 0.6), atol=3e-4)


@pytest.mark.parametrize("output", ["normal", "uniform"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("kind", [draws, mixture])
def test_tied_targets_of_a_quantile_transform_are_point_masses(kind, sign, output):
    counts = np.random.default_rng(0).poisson(1.5, (1000, 1))
    transformer = QuantileTransformer(output_distribution=output).fit(counts)
    gain = sign * (1 if output == "normal" else 0.2)
    dist = transformed(
        kind(),
        lambda z: transformer.inverse_transform(gain * (z - 1) + 0.3),
        lambda y: (transformer.transform(y) - 0.3) / gain + 1,
    )
    samples, y = dist.sample(20_000, 0)[..., None], np.arange(5.0)
    assert_allclose(dist.cdf([y]), (samples <= y).mean(axis=1), atol=0.012)
    assert_allclose(dist.sf([y]), (samples > y).mean(axis=1), atol=0.012)
    assert_allclose(dist.pdf([y]), (samples == y).mean(axis=1), atol=0.012)
    assert np.all(dist.cdf(dist.quantile(LEVELS)) >= np.array(LEVELS) - 1e-9)
    pit = dist[np.zeros(500, int)].pit(samples[0, :500, 0], random_state=0)
    assert stats.kstest(pit, "uniform").pvalue > 0.01


def test_a_point_mass_that_no_draw_hit_is_unlikely_but_possible():
    dist = transformed(lazy(Draws, [np.linspace(1, 2, 50)]), np.square, np.sqrt)
    assert -30 < dist.logpdf(0)[0] <= np.log(1e-3)


def test_rounding_makes_no_point_masses():
    dist = transformed(normal(0, 1), lambda z: z + 1e13, lambda y: y - 1e13)
    assert_allclose(dist.logpdf(1e13), stats.norm.logpdf(0), atol=0.01)


def test_a_quantile_transform_gives_a_finite_density_beyond_its_data():
    y = stats.expon.ppf(np.linspace(0.001, 0.999, 200))[:, None]
    transformer = QuantileTransformer(n_quantiles=200, output_distribution="normal")
    transformer.fit(y)
    dist = transformed(
        normal(0, 1), transformer.inverse_transform, transformer.transform
    )
    assert_allclose(dist.logpdf([[0.5, 2]]), [[-0.5, -2]], atol=0.05)
    assert -30 < dist.logpdf(20)[0] < -5
    assert dist.cdf(20) == 1


def test_an_inverse_that_is_never_finite_is_an_error():
    dist = transformed(normal(0, 1), lambda z: z * np.nan, np.log)
    with pytest.raises(ValueError, match="inverse transform gives NaN"):
        dist.mean()


def test_each_output_has_the_support_of_its_own_transform():
    def inverse(z):
        return np.c_[np.exp(z[:, 0]), -z[:, 1]]

    def forward(y):
        return np.c_[np.log(y[:, 0]), -y[:, 1]]

    latent = draws(Support([-np.inf, 1], [0, np.inf]), outputs=(2,))
    support = support_of(transformed(latent, inverse, forward))
    assert_array_equal(support.lower[:, 0], [np.nextafter(0, 1), -np.inf])
    assert_array_equal(support.upper[:, 0], [1, -1])


@pytest.mark.parametrize(
    "wrap",
    [lambda d: d, lambda d: pool(d, d), lambda d: transformed(d, np.cbrt, cube)],
    ids=["draws", "pooled", "transformed"],
)
def test_very_light_atoms_count_in_the_tail_and_nowhere_else(wrap):
    body = np.random.default_rng(0).normal(3, 1, (2, 200))
    values = np.c_[body, [[1e12, 1e15]] * 2]
    weights = np.tile(np.r_[np.full(200, 1 / 200), 1e-15, 1e-30], (2, 1))
    options = {"smoothing": DEFAULT_SMOOTHING, "support": Support(0)}
    light = wrap(lazy(Draws, values, weights, **options))
    plain = wrap(lazy(Draws, body, **options))
    first = wrap(lazy(Draws, [[1e12]])).mean().item()
    tail = light.sf([[first / 2, first * 2, 1e16]])
    assert_allclose(tail, [[1e-15, 1e-30, 0]] * 2, rtol=1e-9)
    y = [[0, 0.01, 1, 1.5, 3]]
    assert_allclose(light.logpdf(y), plain.logpdf(y), atol=1e-6)
    assert_allclose(light.quantile(LEVELS), plain.quantile(LEVELS))
    assert_allclose(light.crps(2), plain.crps(2))


def cube(y):
    return y**3


def test_recalibrated_ties_share_their_mass_alike_on_every_processor(rng):
    """NumPy's default sort leaves the order of ties to the instruction set."""
    values = rng.integers(3, size=(1, 300)).astype(float)
    twice = ProbitMap(Curve(np.array([-1.0, 1.0]), np.array([-2.0, 2.0])))
    atoms = Recalibrated(Draws(values), twice).atoms()
    order = sorted(range(300), key=lambda draw: (values[0, draw], draw))
    levels = stats.norm.cdf(2 * stats.norm.ppf(np.arange(301) / 300))
    assert_allclose(atoms.weights[0, order], np.diff(levels), atol=1e-12)


def test_recalibrated_normals_do_not_keep_the_quadrature_of_many_rows():
    dist = recalibrated(Distribution.from_normal(np.zeros(10_000), 1.0))
    tracemalloc.start()
    try:
        dist.mean()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(dist) * 512 * 8  # a row's rule has 512 nodes

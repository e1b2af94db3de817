"""The papers' comparison methods and recipes, on distributions that are known."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from benchmarks.common.forecasts import GaussianMixture
from benchmarks.common.problems import Problem
from benchmarks.papers import dense_paper, recipes
from benchmarks.papers.baselines import bnn_lv, lipnet, mcmc, pbp_mv
from benchmarks.papers.baselines.disco import DiscoRegressor
from skdistreg.distributions import Distribution
from tests.test_benchmarks import crps_by_definition

GRID = np.linspace(-1.2, 1.2, 9)[:, None]


def curve(n, noise=0.3):
    """Return rows whose target is sin(2x) plus Gaussian noise."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.7, 1.7, (n, 1))
    return X, np.sin(2 * X[:, 0]) + noise * rng.normal(size=n)


def two_modes(n):
    """Return rows whose target is x / 2 ± 1, plus a little noise."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.7, 1.7, (n, 1))
    return X, X[:, 0] / 2 + rng.choice([-1, 1], n) + 0.1 * rng.normal(size=n)


def test_a_gaussian_mixture_is_scored_by_the_definitions():
    mixture = GaussianMixture(np.array([[-1.0, 2.0]]), np.array([0.5, 1.5]))
    parts, y = stats.norm([-1, 2], [0.5, 1.5]), np.array([0.7])
    expected = crps_by_definition(lambda t: parts.cdf(t[:, None]).mean(1), 0.7)
    assert_allclose(mixture.crps(y), expected, rtol=1e-5)
    assert_allclose(mixture.logpdf(y), np.log(parts.pdf(0.7).mean()))


@pytest.mark.thorough
def test_bnn_lv_finds_two_modes():
    forecast = bnn_lv.fit_bnn_lv(*two_modes(600), seed=0, n_steps=500)(GRID)
    below, above = (forecast.cdf(GRID[:, 0] / 2 + step) for step in (-0.5, 0.5))
    assert below.mean() == pytest.approx(0.5, abs=0.1)
    assert np.mean(above - below) < 0.12  # one Gaussian has 0.38 there


def test_pbp_passes_on_the_moments_that_sampling_gives():
    generator = torch.Generator().manual_seed(0)

    def gaussian(*shape):
        mean = torch.randn(shape, generator=generator)
        variance = 0.05 + 0.1 * torch.rand(shape, generator=generator)
        noise = torch.randn(20_000, *shape, generator=generator)
        return (mean, variance), mean + variance.sqrt() * noise

    (units, z), (vector, v), (weights, w) = (
        gaussian(1, 30),
        gaussian(30),
        gaussian(30, 4),
    )
    v = v[:, None]
    for (mean, variance), draws in [
        (pbp_mv.linear(units, weights), z @ w),
        (pbp_mv.rectify(units), z.relu()),
        (
            pbp_mv.reflect(units, vector),
            z - 2 * v * (v * z).sum(-1, True) / v.square().sum(-1, True),
        ),
    ]:
        assert_allclose(mean, draws.mean(0), atol=0.06)
        assert_allclose(variance, draws.var(0), rtol=0.12, atol=1e-3)


@pytest.mark.thorough
def test_pbp_mv_finds_a_parabola_and_its_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.7, 1.7, (200, 1))
    y = X[:, 0] ** 2 - 1 + 0.5 * rng.normal(size=200)
    forecast = pbp_mv.fit_pbp_mv(X, y, 0, widths=[20], n_epochs=6)(GRID)
    assert_allclose(forecast.loc, GRID[:, 0] ** 2 - 1, atol=0.3)
    # The weights' own uncertainty adds to the noise, most of all at the edges.
    assert 0.5 < forecast.scale[4] < 0.65 < forecast.scale[0]


def test_hamiltonian_moves_sample_a_gaussian():
    rng, scales = np.random.default_rng(0), np.array([0.5, 2.0])
    position, chain = np.zeros(2), []
    for _ in range(1500):
        position, _ = mcmc.hamiltonian_move(
            lambda w: (w**2 @ scales**-2 / 2, w / scales**2), position, 0.6, rng
        )
        chain.append(position)
    assert_allclose(np.std(chain, axis=0), scales, rtol=0.1)


def test_mcmc_finds_a_curve_and_its_noise():
    forecast = mcmc.fit_mcmc(*curve(800), seed=0, n_moves=200)(GRID)
    assert_allclose(forecast.mean(), np.sin(2 * GRID[:, 0]), atol=0.15)
    assert np.mean(forecast.scales) == pytest.approx(0.3, rel=0.15)


@pytest.mark.thorough
def test_lipnet_puts_its_atoms_on_the_quantiles():
    forecast = lipnet.fit_lipnet(*curve(2000), seed=0, n_steps=250)(GRID)
    offsets = forecast.values - np.sin(2 * GRID)
    assert_allclose(
        offsets.mean(0), stats.norm(0, 0.3).ppf(np.r_[0.1:1:0.2]), atol=0.06
    )
    assert np.abs(offsets.mean(1)).max() < 0.15


def test_the_transport_cost_is_the_wasserstein_distance():
    atoms, targets = torch.randn(1, 4), torch.randn(1, 12)
    expected = stats.wasserstein_distance(atoms[0], targets[0])
    assert lipnet.transport_cost(atoms, targets).item() == pytest.approx(expected, 1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("gamma", [0.0, 0.25, 0.5])
def test_disco_spreads_as_far_as_gamma_says(gamma):
    rng = np.random.default_rng(0)
    X, y = rng.random((2000, 1)), rng.uniform(-1, 1, 2000)
    settings = recipes.PLAIN | {"learning_rate_schedule": "cosine", "max_iter": 8}
    settings |= {"learning_rate": 0.01, "batch_size": 32, "early_stopping": False}
    model = DiscoRegressor(gamma=gamma, random_state=0, **settings).fit(X, y)
    low, high = model.predict_interval(X[:20], 0.6).mean(0)
    assert high - low == pytest.approx(1.2 * 2 * gamma, abs=0.17)


class Scripted:
    """A model whose held-out error in each epoch is given."""

    def __init__(self, error):
        self.error, self.epoch = error, 0

    def partial_fit(self, X, y):
        self.epoch += 1

    def predict_dist(self, X):
        return Distribution.from_normal([self.error(self.epoch)], 1)


def test_training_keeps_the_best_checkpoint_and_waits_for_its_patience():
    model = Scripted(lambda epoch: abs(epoch - 70) / 10)
    best = recipes.train_to_best_nll(model, None, None, None, np.zeros(1))
    assert (best.epoch, model.epoch) == (70, 70 + recipes.PATIENCE)


@pytest.mark.parametrize("name", recipes.RECIPES)
def test_every_recipe_trains_and_forecasts(name, monkeypatch):
    monkeypatch.setattr(recipes, "MAX_EPOCHS", 1)
    X, y = curve(6)
    model = recipes.RECIPES[name](Problem("yacht", 0, X, y)).fit()
    assert np.isfinite(model.score_nll(X[:1], y[:1]))


def test_the_true_distribution_gets_the_scores_of_dense_table_one():
    rng = np.random.default_rng(0)
    X, y = dense_paper.CURVES["heteroscedastic"].draw(20_000, rng)
    values = np.sin(3 * X) + dense_paper.growing_noise(X) * [-1, 1]
    scores = dense_paper.score_one_mode(values, X[:, 0], y)
    assert_allclose(list(scores.values()), [-1.33, 0.19, 1, 1], atol=0.02)

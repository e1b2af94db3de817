"""Forecasts against distributions that are known."""

import numpy as np
import pytest
from scipy import stats

from skdistreg.metrics import crps_score
from tests.estimators.cases import ALL, NETWORKS, linear, tiered

ENOUGH = {"hidden_layer_sizes": (16, 16), "solver": "soap", "learning_rate": 0.02}
ARCHITECTURES = [
    ("CRPS", {"shortcuts": False}),
    (
        "WeightedCRPS",
        {"shortcuts": False, "n_heads": 1, "n_predict_draws": 64, "max_iter": 20},
    ),
    ("WeightedCRPS", {"shortcuts": False, "n_heads": 4, "n_predict_draws": 16}),
    ("WeightedCRPS", {"shortcuts": False, "n_heads": 4, "n_head_layers": 2}),
]


def test_noise_that_grows_with_x(make, name):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1500)
    mean, std = np.sin(2 * x), 0.35 + 0.3 * x
    X, y = x[:, None], rng.normal(mean, std)
    model = make(name, **ENOUGH).fit(X[:900], y[:900])
    X, y, mean, std = (a[900:] for a in (X, y, mean, std))
    dist, truth = model.predict_dist(X), stats.norm(mean[:, None], std[:, None])
    ideal = crps_score(y, truth.ppf((np.arange(200) + 0.5) / 200), fair=False)
    assert dist.crps(y).mean() < 1.08 * ideal
    assert -dist.logpdf(y).mean() < 0.2 - truth.logpdf(y[:, None]).mean()
    assert np.corrcoef(dist.std(), std)[0, 1] > 0.9
    lower, upper = dist.interval(0.8).T
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.8, abs=0.08)


@pytest.mark.parametrize(
    ("name", "params"),
    [tiered(name, {}) for name in ALL if name != "DeepEnsemble"] + ARCHITECTURES,
    ids=str,
)
def test_two_modes(make, name, params):
    """A quarter of the mass lies at x + 1.5, and the rest at x - 1.5."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 900)
    y = rng.normal(x + rng.choice([-1.5, 1.5], 900, p=[0.75, 0.25]), 0.15)
    model = make(name, **ENOUGH | params).fit(x[:, None], y)
    grid = np.linspace(-0.8, 0.8, 30)[:, None]
    offsets = model.sample(grid, 200, random_state=0) - grid
    assert np.mean(np.abs(offsets) < 0.75) < 0.12  # a Gaussian puts 0.38 there
    assert np.mean(offsets > 0) == pytest.approx(0.25, abs=0.07)
    assert np.median(offsets[offsets < 0]) == pytest.approx(-1.5, abs=0.15)


@pytest.mark.parametrize("name", list(map(tiered, NETWORKS)))
def test_outputs_keep_their_correlation(make, name):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (600, 1))
    y = X + rng.multivariate_normal([0, 0], [[1, -0.8], [-0.8, 1]], 600)
    draws = {"n_predict_draws": 64} if name in ("CRPS", "WeightedCRPS") else {}
    model = make(name, **ENOUGH, **draws, calibrate=False).fit(X, y)
    grid = np.linspace(-0.8, 0.8, 20)[:, None]
    noise = model.sample(grid, 200, random_state=0) - grid[..., None]
    assert np.corrcoef(noise.reshape(-1, 2).T)[0, 1] == pytest.approx(-0.8, abs=0.1)


def test_members_disagree_more_away_from_the_data(make):
    X, y = linear()
    model = make("DeepEnsemble", n_members=5, **ENOUGH).fit(X, y)
    near, far = (model.predict_dist(X * s).variance_components()[1] for s in (1, 5))
    assert far.mean() > 3 * near.mean()

"""What is particular to learned neighbours."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from skdistreg import NeighborsCRPSRegressor
from skdistreg.distributions import Distribution
from tests.estimators.cases import linear

X, y = linear()
X_new, y_new = linear(20, seed=1)


@pytest.fixture
def neighbors(make):
    return partial(make, "NeighborsCRPS")


def test_uncalibrated_draws_are_training_targets(neighbors):
    draws = neighbors(calibrate=False).fit(X, y).sample(X_new, random_state=0)
    assert np.isin(draws, y).all()
    pairs = np.column_stack([y, X[:, 2]])
    draws = (
        neighbors(max_iter=1, calibrate=False)
        .fit(X, pairs)
        .sample(X_new, random_state=0)
    )
    assert set(map(tuple, draws.reshape(-1, 2))) <= set(map(tuple, pairs))


def test_many_targets_are_merged_with_little_loss(neighbors):
    X, y = linear(3000)
    model = neighbors(max_iter=1, calibrate=False).fit(X, y)
    draws = model.sample(X_new, 1000, random_state=0)
    assert np.isin(draws, y).all()
    assert len(np.unique(draws)) <= 1024
    weights, rows = model.kneighbors(X_new, 3000)
    assert_allclose(model.predict(X_new), (weights * y[rows]).sum(1), atol=2e-3)


def test_blurring_fills_the_gaps_of_a_forecast_that_rests_on_few_rows(neighbors):
    """Each test row has two twins with close targets, which get all its weight."""
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(300, 3)), (3, 1))
    y = np.tile(rng.normal(size=300), 3) + 0.03 * rng.normal(size=900)
    model = neighbors(max_iter=1, target_bounds=(-1, None))
    dist = model.fit(X[:600], y[:600].clip(-1)).predict_dist(X[600:])
    n_distinct = len(np.unique(np.c_[X, y.clip(-1)][:600], axis=0))
    weights, rows = model.kneighbors(X[600:], n_distinct)
    bare = Distribution.from_draws(y[rows].clip(-1), weights)

    def coverage(dist):
        return np.mean(np.abs(dist.pit(y[600:].clip(-1), random_state=0) - 0.5) < 0.45)

    assert coverage(bare) < 0.6
    assert coverage(dist) > 0.8
    # The bound keeps its mass, but for what calibration moves in a few rows.
    assert np.abs(dist.cdf(-1) - bare.cdf(-1)).mean() < 0.005


def test_kneighbors_gives_the_forecast_before_calibration(neighbors):
    model = neighbors(calibrate=False).fit(X, y)
    weights, rows = model.kneighbors(X_new, len(X))
    assert np.all(np.diff(weights) <= 1e-7)
    assert_allclose((weights * y[rows]).sum(1), model.predict(X_new), atol=1e-5)
    below = (weights * (y[rows] <= y_new[:, None])).sum(1)
    assert_allclose(below, model.predict_dist(X_new).cdf(y_new), atol=1e-5)
    assert_array_equal(model.kneighbors(X_new)[1], rows[:, :5])
    with pytest.raises(ValueError, match="n_neighbors"):
        model.kneighbors(X_new, len(X) + 1)


@pytest.mark.parametrize("calibrate", [False, True])
def test_duplicates_keep_their_pull(neighbors, calibrate):
    rows = np.vstack([X, np.zeros((10, 3))])
    model = neighbors(max_iter=1, calibrate=calibrate)
    model.fit(rows, np.r_[y, [7.0] * 9, 8.0])
    (seven, eight), neighbours = (a[0] for a in model.kneighbors(rows[-1:], 2))
    assert_array_equal(neighbours, [200, 209])
    assert seven / eight == pytest.approx(9, rel=1e-6)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_a_row_never_sees_itself(neighbors, n_outputs):
    """On pure noise, only a row's own target could bring a loss below chance."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 5)), rng.normal(size=(600, n_outputs))
    model = neighbors(max_iter=12, n_iter_no_change=12, batch_size=512).fit(X, y)
    chance = pdist(y).mean() / 2
    # Single batches vary by a tenth. With its own target, a row would reach 0.4.
    assert model.loss_curve_[-4:].mean() > 0.8 * chance
    assert model.validation_loss_curve_.mean() > 0.8 * chance
    # Calibration would make the kernel as sharp as it can, if that paid.
    assert model.kneighbors(X[:50], 1)[0].mean() < 0.5


@pytest.mark.parametrize("lightest", [1e-310, 1e-6, 0.1])
def test_one_light_row_does_not_show_the_others_their_targets(neighbors, lightest):
    noise = np.random.default_rng(2).normal(size=len(X))
    weight = np.r_[lightest, np.ones(len(X) - 1)]
    model = neighbors(max_iter=1).fit(X, noise, weight)
    assert model.kneighbors(X[:50], 1)[0].mean() < 0.5


def test_copies_teach_that_rows_recur(neighbors):
    noise = np.random.default_rng(2).normal(size=len(X))
    rows = np.r_[:200, :100]
    model = neighbors(max_iter=1).fit(X[rows], noise[rows])
    assert_allclose(model.predict(X[:50]), noise[:50], atol=0.05)


@pytest.mark.parametrize("n_chunks", [1, 4])
def test_duplicates_keep_their_pull_among_few_candidates(neighbors, n_chunks):
    """With no features to go by, the forecast is the candidates' own weights."""
    target, weight = np.r_[-9.0, -8.0, y[2:]], np.r_[150, 52, np.ones(198)]
    model = neighbors(max_candidates=40)
    for rows in np.split(np.arange(200), n_chunks):
        model.partial_fit(0 * X[rows], target[rows], weight[rows])
    shares = model.predict_dist(X[:1]).cdf([[-9, -8]])[0]
    assert_allclose(shares, np.cumsum(weight[:2]) / weight.sum(), rtol=0.2)


def test_max_candidates(neighbors):
    model = neighbors(max_candidates=30, max_iter=1, calibrate=False).fit(X, y)
    weights, rows = model.kneighbors(X_new, 30)
    assert len(np.unique(rows)) == 30
    assert_allclose(weights.sum(1), 1)
    assert np.isin(model.sample(X_new, random_state=0), y[rows]).all()


def test_a_stream_keeps_a_fair_sample_of_all_chunks(neighbors):
    model = neighbors(max_candidates=80, calibrate=False)
    for chunk in np.split(np.arange(200), 4):
        model.partial_fit(X[chunk], y[chunk])
    weights, rows = model.kneighbors(X_new, 80)
    assert_allclose(np.bincount(rows[0] // 50), 20, atol=9)
    assert_allclose((weights * y[rows]).sum(1), model.predict(X_new), atol=1e-5)


def test_a_short_stream_comes_near_the_true_distribution():
    X, y = linear(6500)
    model = NeighborsCRPSRegressor(max_candidates=2000, random_state=0)
    for chunk in np.split(np.arange(6000), 3):
        model.partial_fit(X[chunk], y[chunk])
    assert model.score_crps(X[6000:], y[6000:]) < 1.4 * 0.3 / np.sqrt(np.pi)

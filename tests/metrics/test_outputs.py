"""The variogram score, and all scores of targets with unobserved outputs."""

from functools import partial

import numpy as np
import pytest
import scoringrules
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score

from skdistreg import ForecasterMixin, metrics
from skdistreg.distributions import Distribution
from skdistreg.plots import FanChartDisplay, PITHistogramDisplay


class Given(ForecasterMixin, BaseEstimator):
    """Forecasts the draws (n, m, k) that it is given in place of X."""

    def __sklearn_is_fitted__(self):
        return True

    def fit(self, X, y):
        return self

    def predict_dist(self, X):
        return Distribution.from_draws(X)


@pytest.fixture
def gappy(rng):
    """Targets (30, 3) with gaps, their draws (30, 8, 3), and weights of the rows."""
    y = np.where(rng.random((30, 3)) < 0.3, np.nan, rng.normal(size=(30, 3)))
    y[0] = np.nan
    return y, rng.normal(size=(30, 8, 3)), rng.exponential(size=30)


@pytest.mark.parametrize("p", [0.5, 1, 2])
def test_the_variogram_score_against_scoringrules(rng, p):
    y, draws = rng.normal(size=(5, 4)), rng.normal(size=(5, 8, 4))
    expected = scoringrules.vs_ensemble(y, draws, p=p, backend="numpy").mean()
    assert metrics.variogram_score(y, draws, p=p, fair=False) == pytest.approx(expected)


@pytest.mark.parametrize("fair", [True, False])
def test_the_variogram_score_of_weighted_draws_against_its_definition(rng, fair):
    y, draws, w = rng.normal(size=3), rng.normal(size=(6, 3)), rng.dirichlet([1] * 6)
    errors = abs(draws[..., None] - draws[:, None]) ** 0.5 - abs(y[:, None] - y) ** 0.5
    pairs = np.outer(w, w) * (1 - fair * np.eye(6))
    expected = np.einsum("ab,aij,bij", pairs / pairs.sum(), errors, errors)
    actual = metrics.variogram_score([y], [draws], weights=5 * w, fair=fair)
    assert actual == pytest.approx(expected)


def test_few_draws_get_the_fair_variogram_score_of_many(rng):
    y, draws = np.array([[0, 1.0]]), rng.normal(size=(20_000, 3, 2))
    many = metrics.variogram_score(y, draws.reshape(1, -1, 2), p=2)
    few = metrics.variogram_score(y.repeat(len(draws), 0), draws, p=2)
    assert few == pytest.approx(many, abs=0.3)


def test_the_variogram_scorer_prefers_the_right_dependence(rng):
    def steps(shape, shared):
        common = rng.normal(size=(*shape, 1))
        return shared * common + np.sqrt(1 - shared**2) * rng.normal(size=(*shape, 4))

    y, right, wrong = steps([100], 0.95), steps([100, 50], 0.95), steps([100, 50], 0)
    score = metrics.variogram_scorer(Given(), right, y)
    assert score == pytest.approx(-metrics.variogram_score(y, right, fair=False))
    assert score > metrics.variogram_scorer(Given(), wrong, y) / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"p": 0}, "p must be"),
        ({"p": [1, 2]}, "p must be"),
        ({"y_true": [1], "samples": [[1, 2]]}, "at least 2 outputs"),
        ({"samples": [[[1, 2]]]}, "at least 2 draws"),
        ({"y_true": [[1, np.nan]]}, "nothing to score"),
    ],
)
def test_bad_input_to_the_variogram_score(change, message):
    given = {"y_true": [[1, 2]], "samples": np.ones((1, 3, 2))}
    with pytest.raises(ValueError, match=message):
        metrics.variogram_score(**given | change)


def of_model(scorer):
    return lambda y, draws, sample_weight: scorer(Given(), draws, y, sample_weight)


def of_ends(score):
    return lambda y, draws, **options: score(y, np.sort(draws[:, :2], 1), **options)


@pytest.mark.parametrize(
    "score",
    [
        metrics.crps_score,
        metrics.crps_skill_score,
        partial(metrics.threshold_weighted_crps_score, lower=0),
        of_ends(partial(metrics.pinball_score, quantiles=[0.2, 0.9])),
        of_ends(metrics.interval_score),
        of_ends(metrics.coverage_score),
        of_model(metrics.crps_skill_scorer),
        of_model(metrics.make_pinball_scorer(0.3)),
        of_model(metrics.make_interval_scorer(0.5)),
        of_model(metrics.make_threshold_weighted_crps_scorer(lower=0)),
        lambda y, draws, sample_weight: Given().score(draws, y, sample_weight),
        lambda y, draws, **options: metrics.calibration_error(
            y, Distribution.from_draws(draws), **options
        ),
    ],
)
def test_a_score_of_single_outputs_averages_their_observed_rows(score, gappy):
    y, draws, weight = gappy
    y[:, 1] = np.nan
    alone = [
        score(y[rows, j], draws[rows, :, j], sample_weight=weight[rows])
        for j, rows in enumerate(~np.isnan(y.T))
        if rows.any()
    ]
    assert score(y, draws, sample_weight=weight) == pytest.approx(np.mean(alone))


@pytest.mark.parametrize(
    ("score", "least"),
    [
        (metrics.energy_score, 1),
        (metrics.variogram_score, 2),
        (of_model(metrics.variogram_scorer), 2),
        (of_model(metrics.crps_scorer), 1),
        (of_model(metrics.nll_scorer), 1),
    ],
)
def test_a_joint_score_uses_the_observed_outputs_of_each_row(score, least, gappy):
    y, draws, weight = gappy
    rows = np.flatnonzero(np.sum(~np.isnan(y), axis=1) >= least)
    alone = [
        score(y[[i]][:, seen], draws[[i]][..., seen], sample_weight=None)
        for i, seen in zip(rows, ~np.isnan(y[rows]), strict=True)
    ]
    expected = np.average(alone, weights=weight[rows])
    assert score(y, draws, sample_weight=weight) == pytest.approx(expected)
    with pytest.raises(ValueError, match="nothing to score"):
        score(y[:1], draws[:1], sample_weight=None)


def test_r2_without_gaps_is_that_of_scikit_learn(rng):
    y, draws = rng.normal(size=(9, 2)), rng.normal(size=(9, 4, 2))
    assert Given().score(draws, y) == pytest.approx(r2_score(y, draws.mean(axis=1)))


def test_training_targets_may_have_gaps_too(gappy):
    y, draws, _ = gappy
    skill = metrics.crps_skill_score(y, draws)
    assert metrics.crps_skill_score(y, draws, y_train=y) == pytest.approx(skill)
    with pytest.raises(ValueError, match="y_train has only NaN"):
        metrics.crps_skill_score(y, draws, y_train=y[:1])


@pytest.mark.parametrize("form", [np.asarray, Distribution.from_draws])
def test_pit_values_and_plots_leave_out_what_was_not_observed(form, gappy):
    y, draws, _ = gappy
    assert np.array_equal(np.isnan(metrics.pit_values(y, form(draws))), np.isnan(y))
    pit = PITHistogramDisplay.from_predictions(y, form(draws), output=1).pit
    assert np.isfinite(pit).sum() == len(pit) == np.isfinite(y[:, 1]).sum()
    FanChartDisplay.from_predictions(y, form(draws), output=1)

"""Delayed entry, and the scores of censored lifetimes."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skdistreg import censored_target, predict_dist
from skdistreg._censoring import read_entry
from skdistreg.metrics import concordance_scorer, make_brier_scorer, nll_scorer

EXPONENTIAL = SimpleNamespace(predict_dist=lambda scale: stats.expon(scale=scale))
TIMES = np.array([0.5, 1.5])


def lifetimes(n):
    """Return scales, whole lifetimes, and (event, time) with many ties."""
    rng = np.random.default_rng()
    scale = rng.integers(1, 6, n).astype(float)
    life, limit = np.ceil(rng.exponential(scale)), rng.integers(1, 9, n)
    return scale, life, np.rec.fromarrays([life <= limit, np.minimum(life, limit)])


def test_the_likelihood_and_the_pit_are_taken_given_the_entry():
    # An exponential lifetime starts afresh at its entry.
    lower, upper = np.array([[3, 3, 3, 2, 3], [3, np.inf, 4, np.inf, 3]])
    entry, dist = np.array([1, 2, 2.5, 2, 0]), predict_dist(EXPONENTIAL, np.ones(5))
    y = censored_target(lower, upper, entry=np.where(entry, entry, -np.inf))
    fresh = censored_target(lower - entry, upper - entry)
    assert_allclose(dist.logpdf(y), dist.logpdf(fresh), atol=1e-12)
    assert_allclose(dist.pit(y, 0), dist.pit(fresh, 0))
    assert_allclose(nll_scorer(EXPONENTIAL, np.ones(5), y), dist.logpdf(fresh).mean())
    assert_array_equal(read_entry(y), [1, 2, 2.5, 2, -np.inf])
    assert read_entry(fresh) is None
    assert fresh.dtype.names == ("lower", "upper")


@pytest.mark.parametrize(
    ("entry", "message"),
    [([0, 3], r"above its lower end \(row 1"), (np.nan, "missing"), ("a", "number")],
)
def test_an_impossible_entry_is_refused(entry, message):
    with pytest.raises(ValueError, match=message):
        censored_target([1, 2], np.inf, entry=entry)


def test_censored_at_a_whole_period_means_beyond_it_only_for_event_and_time():
    periods = np.array([0.0, 1, 6])
    model = SimpleNamespace(predict_dist=stats.poisson)
    dist, truth = predict_dist(model, np.full(3, 2.0)), stats.poisson(2)
    events = np.rec.fromarrays([np.zeros(3, bool), periods])
    for same, shift in (dist, 0), (dist + 1, 1):
        assert_allclose(same.pdf(events), truth.sf(periods - shift))
        closed = censored_target(periods, np.inf)
        assert_allclose(same.pdf(closed), truth.sf(periods - shift - 1))


def test_both_scores_agree_with_lifelines():
    lifelines = pytest.importorskip("lifelines")
    scale, _, y = lifetimes(300)
    expected = lifelines.utils.concordance_index(y.f1, scale, y.f0)
    closed = censored_target(y.f1, np.where(y.f0, y.f1, np.inf))
    for target in y, closed:
        assert_allclose(concordance_scorer(EXPONENTIAL, scale, target), expected)
    # Events come before the censoring of their period.
    stays = lifelines.KaplanMeierFitter().fit(y.f1 + 0.5 * ~y.f0, ~y.f0).predict
    survival = np.exp(-3 / scale)
    dead = (y.f0 & (y.f1 <= 3)) / stays(np.minimum(y.f1, 3)).to_numpy()
    alive = ((y.f1 > 3) | (~y.f0 & (y.f1 == 3))) / stays(3)
    expected = np.mean(dead * survival**2 + alive * (1 - survival) ** 2)
    assert_allclose(-make_brier_scorer(3)(EXPONENTIAL, scale, y), expected)


def test_exact_targets_need_no_weights_for_censoring():
    scale, life, _ = lifetimes(50)
    errors = (np.exp(-TIMES / scale[:, None]) - (life[:, None] > TIMES)) ** 2
    assert_allclose(-make_brier_scorer(TIMES)(EXPONENTIAL, scale, life), errors.mean())
    scale = np.random.default_rng().uniform(1, 2, 50)
    tau = stats.kendalltau(scale, scale * life).statistic
    assert_allclose(concordance_scorer(EXPONENTIAL, scale, scale * life), (1 + tau) / 2)


def test_the_brier_score_sees_through_censoring_and_delayed_entry():
    rng, n = np.random.default_rng(), 60_000
    scale, entry = rng.uniform(0.3, 3, n), rng.uniform(0, 1, n)
    life, limit = entry + rng.exponential(scale), entry + rng.exponential(1.5, n)
    upper = np.where(life < limit, life, np.inf)
    y = censored_target(np.minimum(life, limit), upper, entry=entry)
    for time in TIMES:
        survival = np.exp((entry - time) / scale)[entry < time]
        score = make_brier_scorer(time)(EXPONENTIAL, scale, y)
        assert -score == pytest.approx(np.mean(survival * (1 - survival)), abs=0.006)


def test_rows_that_were_never_followed_together_are_not_compared():
    y = censored_target([1, 2, 5], [1, 2, 5], entry=[0, 0, 3])
    assert concordance_scorer(EXPONENTIAL, [2.0, 3, 1], y) == 1


@pytest.mark.parametrize("scorer", [concordance_scorer, make_brier_scorer([1, 3])])
def test_weights_count_as_repeated_rows(scorer):
    scale, _, y = lifetimes(200)
    weight = np.arange(200) % 3
    repeated = scorer(EXPONENTIAL, scale.repeat(weight), y.repeat(weight))
    assert_allclose(scorer(EXPONENTIAL, scale, y, weight), repeated)


@pytest.mark.parametrize(
    ("scorer", "upper", "message"),
    [
        (concordance_scorer, np.inf, "order is known"),
        (make_brier_scorer(5), [1, np.inf], "No row was followed at the time 5"),
        (make_brier_scorer(1), [1, 3], "censored on the right"),
    ],
)
def test_a_score_that_the_targets_cannot_tell_is_refused(scorer, upper, message):
    with pytest.raises(ValueError, match=message):
        scorer(EXPONENTIAL, np.ones(2), censored_target([1, 2], upper))


def test_censoring_before_a_rows_entry_adds_nothing_to_its_weight():
    # The second row stands for the first too, which was lost before the third joined.
    y = censored_target([1, 5, 2.5], [np.inf, 5, 2.5], entry=[0, 0, 2])
    expected = (2 * (1 - np.exp(-3)) ** 2 + np.exp(-1) ** 2) / 3
    assert_allclose(-make_brier_scorer(3)(EXPONENTIAL, np.ones(3), y), expected)

"""Rows to forecast that differ from the training rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skdistreg import AdditiveRegressor
from tests.cases.helpers import crps_ignoring_x, days, pit_coverage

pytestmark = pytest.mark.filterwarnings("ignore:.*is missing")


def test_a_serial_number_does_not_bend_the_next_subjects(every, rng):
    subject, age = np.arange(26).repeat(9), np.tile(np.linspace(-1, 1, 9), 26)
    X, losses = np.c_[age, subject], []
    for _ in range(3):
        y = 150 + 6 * age + 8 * rng.normal(size=26)[subject] + rng.normal(size=234)
        plain, numbered = (
            every().fit(own[:153], y[:153]).score_crps(own[153:], y[153:])
            for own in (X[:, :1], X)
        )
        losses.append(numbered / plain)
    assert np.median(losses) < 1.3


def test_new_subjects_are_not_taken_for_known_ones(every, rng):
    subject = np.arange(120).repeat(8)
    X = np.c_[subject, rng.normal(size=(120, 3))[subject], np.tile(np.arange(8), 120)]
    y = rng.normal(size=120)[subject] + 0.3 * rng.normal(size=960)
    model = every().fit(X[:480], y[:480])
    assert model.score_crps(X[480:], y[480:]) < 1.15 * crps_ignoring_x(y[:480], y[480:])
    assert pit_coverage(model, X[480:], y[480:]) > 0.75


def test_a_random_walk_stays_and_widens(rng):
    t, covered = np.arange(600.0)[:, None], []
    for y in rng.normal(size=(25, 600)).cumsum(axis=1):
        covered += [
            pit_coverage(AdditiveRegressor().fit(t[:500], y[:500]), t[500:], y[500:])
        ]
    assert np.mean(covered) > 0.72


def test_every_method_follows_a_line_beyond_the_range(every, rng):
    X = rng.random((300, 2))
    model = every().fit(X, 3 * X[:, 0] + 0.1 * rng.normal(size=300))
    assert_allclose(model.predict([[1.5, 0.5], [-0.5, 0.5]]), [4.5, -1.5], atol=0.4)


def test_an_exact_logarithm_stays_exact_beyond_the_range(rng):
    X = rng.normal(size=(60, 2))
    model = AdditiveRegressor().fit(X, np.exp(X[:, 0]))
    row = [[X[:, 0].max() + 0.05, 0]]
    assert model.predict(row) == pytest.approx(np.exp(row[0][0]), rel=1e-3)


def test_a_course_starts_where_the_term_ends(rng):
    X = rng.random((200, 1))
    model = AdditiveRegressor().fit(X, np.sin(9 * X[:, 0]) + 0.1 * rng.normal(size=200))
    for end, side in (X.min(), -1), (X.max(), 1):
        at, near, far = model.predict_interval(end + side * np.c_[[0, 1e-7, 0.3]])
        assert_allclose(near, at, atol=1e-3)
        assert np.ptp(far) > 3 * np.ptp(at)


def test_a_useless_date_changes_nothing_later(rng):
    losses = []
    for _ in range(6):
        X = days(400).assign(x=rng.normal(size=400))
        y = X["x"].to_numpy() + rng.normal(size=400)
        dated = AdditiveRegressor(validation_split="last").fit(X[:80], y[:80])
        plain = AdditiveRegressor().fit(X[["x"]][:80], y[:80])
        losses += [
            dated.score_crps(X[80:], y[80:]) / plain.score_crps(X[["x"]][80:], y[80:])
        ]
    assert np.median(losses) < 1.03


def test_a_date_does_not_crowd_out_a_lag(make, rng):
    y = np.cumsum(rng.normal(size=601))
    X, y = days(600).assign(lag=y[:-1]), y[1:]
    model = make(validation_split="last").fit(X[:450], y[:450])
    assert model.score_crps(X[450:], y[450:]) < 0.8  # the truth has 0.56


@pytest.mark.parametrize("seed", range(4))
def test_a_lag_beside_a_date_follows_a_walk_that_turns(seed):
    y = np.cumsum(np.random.default_rng(seed).normal(size=601))
    X, y = days(600).assign(lag=y[:-1]), y[1:]
    model = AdditiveRegressor(validation_split="last").fit(X[:450], y[:450])
    assert model.score_crps(X[450:], y[450:]) < 0.7  # the truth has 0.56


def test_a_lag_follows_growth_whose_noise_grows_too(rng):
    y = np.exp(np.cumsum(rng.normal(0.006, 0.01, 301)))
    X, y = days(300).assign(lag=y[:-1]), y[1:]
    model = AdditiveRegressor(validation_split="last").fit(X[:220], y[:220])
    assert np.abs(model.predict(X[220:]) / y[220:] - 1).mean() < 0.02


def test_a_gap_is_filled_from_the_other_numbers(every, rng):
    X = rng.lognormal(size=(900, 1)) ** [0.5, 0.2] * rng.lognormal(0, 0.01, (900, 2))
    y = 5 * X[:, 0] + rng.normal(size=900)
    model, lacking = every().fit(X[:500], y[:500]), X[500:] * [np.nan, 1]
    assert model.score_crps(lacking, y[500:]) < 1.2 * model.score_crps(X[500:], y[500:])
    mixed = np.where(np.arange(20)[:, None] % 3, X[500:520], lacking[:20])
    assert_allclose(
        model.predict(mixed), [model.predict([row])[0] for row in mixed], 1e-5
    )


def test_a_gap_that_nothing_fills_spans_the_column(every, rng):
    X = pd.DataFrame(rng.normal(size=(900, 2)), columns=["a", "b"])
    y = (2 * X["a"] + X["b"] + 0.3 * rng.normal(size=900)).to_numpy()
    model = every().fit(X[:500], y[:500])
    assert 0.82 < pit_coverage(model, X[500:].assign(a=np.nan), y[500:]) < 0.97

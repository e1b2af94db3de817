import numpy as np
import pandas as pd
import pytest
import scoringrules
from sklearn.metrics import mean_pinball_loss

from skdistreg import metrics


@pytest.mark.parametrize("outputs", [(), (2,)])
def test_pinball_against_scikit_learn(rng, outputs):
    y, predicted = rng.normal(size=(3, *outputs)), rng.normal(size=(3, 3, *outputs))
    levels, rows = [0.9, 0.1, 0.4], {"sample_weight": [1, 0, 3]}
    expected = [
        mean_pinball_loss(y, predicted[:, i], alpha=level, **rows)
        for i, level in enumerate(levels)
    ]
    together = metrics.pinball_score(y, predicted, levels, **rows)
    assert together == pytest.approx(np.mean(expected))
    alone = metrics.pinball_score(y, predicted[:, 0], 0.9, **rows)
    assert alone == pytest.approx(expected[0])


@pytest.mark.parametrize("outputs", [(), (3,)])
def test_intervals_against_scoringrules(rng, outputs):
    y, weight = rng.normal(size=(30, *outputs)), rng.random(30)
    intervals = np.sort(rng.normal(size=(30, 2, *outputs)), axis=1)
    lower, upper = intervals[:, 0], intervals[:, 1]
    winkler = scoringrules.interval_score(y, lower, upper, 0.2, backend="numpy")
    rows = {"sample_weight": weight}
    for actual, per_row in [
        (metrics.interval_score(y, intervals, 0.8, **rows), winkler),
        (metrics.interval_width(intervals, **rows), upper - lower),
        (metrics.coverage_score(y, intervals, **rows), (y - lower) * (upper - y) > 0),
    ]:
        assert actual == pytest.approx(np.average(per_row, 0, weight).mean())


def test_coverage_includes_both_bounds():
    assert (
        metrics.coverage_score([0, 2, 0, 3], [[0, 2], [0, 2], [0, 0], [0, 2]]) == 0.75
    )


def test_unbounded_intervals():
    y, intervals = [5, 1], [[-np.inf, np.inf], [0, 2]]
    assert metrics.coverage_score(y, intervals) == 1
    assert metrics.interval_score(y, intervals) == np.inf
    assert metrics.interval_width(intervals, sample_weight=[0, 1]) == 2


@pytest.mark.parametrize(
    ("intervals", "message"),
    [
        ([[2, 1]], "lower bound above"),
        ([[0, np.nan]], "intervals contains NaN"),
        ([[np.inf, np.inf]], "infinity"),
        ([["a", "b"]], "intervals must hold real"),
        ([[0, 1, 2]], r"shape \(1, 2\)"),
        ([0, 1], "intervals must have shape"),
    ],
)
def test_bad_intervals(intervals, message):
    for score in (metrics.coverage_score, metrics.interval_score):
        with pytest.raises(ValueError, match=message):
            score([1], intervals)
    with pytest.raises(ValueError, match=message):
        metrics.interval_width(intervals)


@pytest.mark.parametrize("level", [-0.05, 90, np.nan])
def test_levels_out_of_range(level):
    with pytest.raises(ValueError, match=r"quantiles .* \[0, 1\]"):
        metrics.pinball_score([1], [1], level)
    with pytest.raises(ValueError, match=r"coverage .* \[0, 1"):
        metrics.interval_score([1], [[0, 2]], level)


def test_levels_that_do_not_fit():
    with pytest.raises(ValueError, match=r"y_pred must have shape \(1, 3\)"):
        metrics.pinball_score([1], [[0, 2]], [0.1, 0.5, 0.9])
    with pytest.raises(ValueError, match=r"\[0, 1\)"):
        metrics.interval_score([1], [[0, 2]], 1)


def test_a_missing_bound_in_a_frame_is_named():
    intervals = pd.DataFrame({"low": pd.array([0, None], "Float64"), "high": [2, 2]})
    with pytest.raises(ValueError, match="intervals contains"):
        metrics.coverage_score([1, 1], intervals)

"""Scores of predicted quantiles and intervals."""

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, check_finite, check_levels
from ._inputs import as_array, average, check_forecasts, check_targets, map_rows


def pinball_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    quantiles: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean pinball loss over rows and levels; lower is better.

    Over many evenly spaced levels it approaches half the CRPS.

    Parameters
    ----------
    y_true : array-like of shape (n,) or (n, k)
        Observed targets.
    y_pred : array-like of shape (n, q) or (n, q, k)
        Predicted quantiles, as from ``predict_quantiles``: no q for a scalar level.
    quantiles : float or array-like of shape (q,)
        Their levels, in [0, 1].
    sample_weight : array-like of shape (n,), default=None
        Weights of the rows.

    Returns
    -------
    float
        The mean score.

    Examples
    --------
    >>> from skdistreg.metrics import pinball_score
    >>> pinball_score([3.0], [[1.0, 5.0]], [0.25, 0.75])
    0.5
    """
    y = check_targets(y_true)
    levels = check_levels(quantiles, "quantiles")
    y_pred = as_array(y_pred, "y_pred")
    if levels.ndim == 0 and y_pred.ndim in (1, 2):
        y_pred = y_pred[:, None]

    def score(y: Floats, predicted: Floats, _: Floats) -> Floats:
        errors = y[..., None] - predicted
        return (errors * (levels - (errors < 0))).mean(axis=-1)

    scores = map_rows(score, y, y_pred, name="y_pred", width=levels.size)
    return average(scores, sample_weight, ~np.isnan(y))


def interval_score(
    y_true: ArrayLike,
    intervals: ArrayLike,
    coverage: float = 0.9,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean interval (Winkler) score of central intervals; lower is better.

    It is the width, plus 2 / (1 - coverage) times the distance by which y is missed.

    Parameters
    ----------
    y_true : array-like of shape (n,) or (n, k)
        Observed targets.
    intervals : array-like of shape (n, 2) or (n, 2, k)
        Lower and upper bounds, as from ``predict_interval``. They may be unbounded.
    coverage : float, default=0.9
        The coverage that the intervals aim at, in [0, 1).
    sample_weight : array-like of shape (n,), default=None
        Weights of the rows.

    Returns
    -------
    float
        The mean score.

    Examples
    --------
    >>> from skdistreg.metrics import interval_score
    >>> interval_score([1.0, 3.0], [[0.0, 2.0], [0.0, 2.0]], coverage=0.5)
    4.0
    """
    level = check_finite(coverage, "coverage", gaps=True)
    if level.ndim or not 0 <= level < 1:
        raise ValueError(
            "coverage must be one number in the range [0, 1), such as 0.9 for 90%, got "
            f"{coverage!r}."
        )
    y = check_targets(y_true)
    lower, upper = _bounds(intervals, y.shape)
    miss = np.abs(y - y.clip(lower, upper))
    return average(upper - lower + 2 / (1 - level) * miss, sample_weight, ~np.isnan(y))


def coverage_score(
    y_true: ArrayLike, intervals: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Share of targets inside their intervals, bounds included.

    Where targets tie with a bound, calibrated intervals cover more than they aim at;
    :func:`pit_values` judges such forecasts without that excess.

    Parameters
    ----------
    y_true, intervals, sample_weight
        As in :func:`interval_score`.

    Returns
    -------
    float
        The coverage, in [0, 1].

    Examples
    --------
    >>> from skdistreg.metrics import coverage_score
    >>> coverage_score([0.0, 3.0], [[0.0, 2.0], [0.0, 2.0]])
    0.5
    """
    y = check_targets(y_true)
    lower, upper = _bounds(intervals, y.shape)
    return average((lower <= y) & (y <= upper), sample_weight, ~np.isnan(y))


def interval_width(
    intervals: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Mean width of intervals.

    Parameters
    ----------
    intervals, sample_weight
        As in :func:`interval_score`.

    Returns
    -------
    float
        The mean of upper minus lower bound.

    Examples
    --------
    >>> from skdistreg.metrics import interval_width
    >>> interval_width([[0.0, 2.0], [1.0, 5.0]])
    3.0
    """
    array = as_array(intervals, "intervals")
    if array.ndim not in (2, 3) or array.size == 0:
        raise ValueError(
            "intervals must have shape (n, 2) or (n, 2, k) and not be empty, "
            f"got {array.shape}."
        )
    lower, upper = _bounds(array, (len(array), array[0, 0].size))
    return average(upper - lower, sample_weight, np.ones(lower.shape, dtype=bool))


def _bounds(intervals: ArrayLike, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Return ordered bounds of ``shape``, each infinite only on its own side."""
    array = check_forecasts(intervals, "intervals", shape, width=2)
    try:
        unbounded = array == [-np.inf, np.inf]
    except TypeError as error:  # pandas' NA has no truth value
        raise ValueError("intervals contains missing values.") from error
    check_finite(np.where(unbounded, False, array), "intervals")
    lower, upper = np.moveaxis(array.astype(np.float64), -1, 0)
    if np.any(lower > upper):
        raise ValueError("intervals has a lower bound above its upper bound.")
    return lower, upper

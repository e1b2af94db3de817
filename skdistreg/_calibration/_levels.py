"""Fit the map of probabilities under which held-out targets are most likely.

The map is a broken line on the scale of normal scores. One slope throughout would
stretch a Gaussian; the slopes of the separate pieces mend skew, tails and masses.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr

from .._checks import Floats
from ..distributions._internal import Curve, ProbitMap

FARTHEST = 5.0  # a more extreme normal score only counts as lying beyond this one
_KNOTS = np.array([-FARTHEST, -3, -2, -1, 0, 1, 2, 3, FARTHEST])
_REMOTE = 8.0  # from this score on, a probability is left as it is or made smaller
# The prior's standard deviations: of the shift, of the logarithm of all slopes at once,
# and of that of each slope, which is like those within about one length of it.
_SHIFT_SD, _COMMON_SD, _LOCAL_SD, _LENGTH = 0.15, 0.25, 0.2, 2.5
_MOST_LOG_SLOPE = 2.0
# About how many numbers the map and a pool's weights take from the held-out rows. Their
# errors are that much too small, as those of a regression are by its coefficients.
_FITTED_NUMBERS = 4

_FAR = np.array([_REMOTE, _REMOTE + 1])
_ALL_KNOTS, _WIDTHS = np.r_[-_FAR[::-1], _KNOTS, _FAR], np.diff(_KNOTS)
_MIDDLES = (_KNOTS[1:] + _KNOTS[:-1]) / 2
_PRECISION = np.linalg.inv(
    _COMMON_SD**2
    + _LOCAL_SD**2 * np.exp(-np.abs(_MIDDLES[:, None] - _MIDDLES) / _LENGTH)
)


def fit_level_map(
    scores: Floats,
    weight: Floats,
    misfit: Callable[[ProbitMap], float] | None = None,
    *,
    only_widens: bool = False,
    only_stretches: bool = False,
) -> ProbitMap:
    """Return the most probable map, given the normal scores of held-out targets.

    Parameters
    ----------
    scores : ndarray of shape (n, 2)
        As `score_ranges` gives them.
    weight : ndarray of shape (n,)
        It adds up to the effective number of rows.
    misfit : callable, optional
        A further cost of a map, in nats.
    only_widens : bool
        Whether the map must be symmetric, and may not narrow the forecast.
    only_stretches : bool
        Whether the map must be a straight line through 0.
    """
    log_likelihood = _likelihood_of(scores)
    n_pieces = len(_MIDDLES)
    spread = np.eye(n_pieces + 1)  # takes the free numbers to the shift and log slopes
    if only_stretches:
        spread = np.r_[0.0, np.ones(n_pieces)][:, None]
    elif only_widens:
        spread = (spread[:, 1:] + spread[:, :0:-1])[:, : n_pieces // 2]

    widening = np.r_[0, np.full(n_pieces, -_FITTED_NUMBERS / 2 / max(weight.sum(), 4))]

    def loss(free: Floats) -> float:
        point = spread @ free
        prior = (point[0] / _SHIFT_SD) ** 2 + point[1:] @ _PRECISION @ point[1:]
        cost = prior / 2 - weight @ log_likelihood(_map_at(point).curve)
        return float(cost + misfit(_map_at(point + widening)) if misfit else cost)

    start = np.zeros(spread.shape[1])
    limits = [(-_MOST_LOG_SLOPE, _MOST_LOG_SLOPE * (not only_widens))] * len(start)
    best = minimize(loss, start, bounds=limits, options={"eps": 1e-6, "ftol": 1e-7})
    return _map_at(spread @ best.x.round(3) + widening)


def _map_at(point: Floats) -> ProbitMap:
    heights = np.concatenate([[0.0], np.cumsum(_WIDTHS * np.exp(point[1:]))])
    heights += point[0] - heights[len(heights) // 2]
    low, high = (_FAR + max(h - FARTHEST, 0) for h in (-heights[0], heights[-1]))
    return ProbitMap(Curve(_ALL_KNOTS, np.concatenate([-low[::-1], heights, high])))


def _likelihood_of(scores: Floats) -> Callable[[Curve], Floats]:
    """Return the function that gives each row's log-likelihood under a curve."""
    low, high = scores.T
    low, high = (
        np.where(low < -FARTHEST, -np.inf, np.minimum(low, FARTHEST)),
        np.where(high > FARTHEST, np.inf, np.maximum(high, -FARTHEST)),
    )
    is_point = high - low < 1e-4
    points, ends = low[is_point], np.stack([low, high])[:, ~is_point].clip(-30, 30)

    def log_likelihood(curve: Curve) -> Floats:
        logs = np.empty(len(scores))
        logs[is_point] = (
            np.log(curve.slope(points)) + (points**2 - curve(points) ** 2) / 2
        )
        moved = curve(ends)
        # The difference is taken in the nearer tail, where it is accurate.
        outer, inner = log_ndtr(np.where(moved.sum(0) > 0, -moved[::-1], moved))
        logs[~is_point] = inner + np.log(-np.expm1(outer - inner))
        return logs

    return log_likelihood

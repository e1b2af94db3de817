"""Fit the map of probabilities under which held-out targets are most likely.

The map is a broken line on the scale of normal scores. One slope throughout would
stretch a Gaussian; the slopes of the separate pieces mend skew, tails and masses.
"""

from collections.abc import Callable
from typing import Self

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
_STEP = 1e-6  # of the finite differences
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
    misfit: Callable[[ProbitMap], Floats] | None = None,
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
        The further cost, in nats, of each curve in a map of several.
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

    start = np.zeros(spread.shape[1])
    steps = _STEP * np.vstack([start, np.eye(len(start))])

    def loss_and_gradient(free: Floats) -> tuple[float, Floats]:
        points = (free + steps) @ spread.T
        shifts, slopes = points[:, 0], points[:, 1:]
        prior = (shifts / _SHIFT_SD) ** 2 + np.vecdot(slopes @ _PRECISION, slopes)
        costs = prior / 2 - log_likelihood(_Curves.at(points)) @ weight
        if misfit:
            costs += misfit(ProbitMap(_Curves.at(points + widening)))
        return costs[0], (costs[1:] - costs[0]) / _STEP

    limits = [(-_MOST_LOG_SLOPE, _MOST_LOG_SLOPE * (not only_widens))] * len(start)
    options = {"ftol": 1e-7}
    best = minimize(loss_and_gradient, start, jac=True, bounds=limits, options=options)
    heights = _Curves.at((spread @ best.x.round(3) + widening)[None]).y[0]
    return ProbitMap(Curve(_ALL_KNOTS, heights))


class _Curves(Curve):
    """Several curves on the same knots, for all finite differences at once.

    The heights ``y`` and all results have a leading axis for the curves.
    """

    @classmethod
    def at(cls, points: Floats) -> Self:
        """Return a curve for each row of a shift and the pieces' log slopes."""
        rises = np.hstack([np.zeros((len(points), 1)), _WIDTHS * np.exp(points[:, 1:])])
        heights = rises.cumsum(axis=1)
        heights += points[:, :1] - heights[:, [len(_KNOTS) // 2]]
        low = _FAR + np.maximum(-heights[:, :1] - FARTHEST, 0)
        high = _FAR + np.maximum(heights[:, -1:] - FARTHEST, 0)
        return cls(_ALL_KNOTS, np.hstack([-low[:, ::-1], heights, high]))

    def __call__(self, x: Floats) -> Floats:
        piece = np.searchsorted(self.x[1:-1], x)
        return self.y.take(piece, 1) + self.slope(x) * (x - self.x[piece])

    def slope(self, x: Floats) -> Floats:
        piece = np.searchsorted(self.x[1:-1], x)
        return (np.diff(self.y) / np.diff(self.x)).take(piece, 1)


def _likelihood_of(scores: Floats) -> Callable[[_Curves], Floats]:
    """Return the function that gives the rows' log-likelihoods under each curve."""
    low, high = scores.T
    low = np.where(low < -FARTHEST, -np.inf, np.minimum(low, FARTHEST))
    high = np.where(high > FARTHEST, np.inf, np.maximum(high, -FARTHEST))
    is_point = high - low < 1e-4
    points, ends = low[is_point], np.stack([low, high])[:, ~is_point].clip(-30, 30)

    def log_likelihood(curves: _Curves) -> Floats:
        logs = np.empty((len(curves.y), len(scores)))
        logs[:, is_point] = (
            np.log(curves.slope(points)) + (points**2 - curves(points) ** 2) / 2
        )
        moved = curves(ends).swapaxes(0, 1)
        # The difference is taken in the nearer tail, where it is accurate.
        outer, inner = log_ndtr(np.where(moved.sum(0) > 0, -moved[::-1], moved))
        logs[:, ~is_point] = inner + np.log(-np.expm1(outer - inner))
        return logs

    return log_likelihood

"""Calibration of draws, from the probability integral transform (PIT)."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, Seed, check_generator
from ..distributions import Distribution
from ._inputs import check_targets, map_rows, observed_outputs, targets_of


def pit_values(
    y_true: ArrayLike,
    samples: ArrayLike | Distribution,
    *,
    weights: ArrayLike | None = None,
    random_state: Seed = None,
) -> Floats:
    """Randomised position of each target in its forecast, between 0 and 1.

    The target joins the draws as one more (of weight Σw²), and takes a uniformly random
    position within the mass that it ties with. For equally weighted draws from the true
    distribution the values are exactly uniform, however few the draws or many the ties.

    Parameters
    ----------
    y_true : array-like of shape (n,) or (n, k)
        Observed targets.
    samples : array-like of shape (n, m) or (n, m, k), or Distribution
        Draws from each row's forecast. A ``Distribution`` gives its own ``pit``.
    weights : array-like of shape (n, m) or (m,), default=None
        Weights of the draws, normalised in each row.
    random_state : int, Generator or RandomState, default=None
        Source of the positions within ties.

    Returns
    -------
    ndarray of shape (n,) or (n, k)
        Too many values near 0 and 1 mean that the forecasts are too narrow.

    Examples
    --------
    >>> from skdistreg.metrics import pit_values
    >>> pit_values([29.5], [range(99)], random_state=0).round(1)
    array([0.3])
    """
    y, rng = check_targets(y_true), check_generator(random_state)
    if isinstance(samples, Distribution):
        if weights is not None:
            raise ValueError("weights belong to draws, but samples is a Distribution.")
        y = targets_of(samples, y_true, "y_true")
        values = samples.pit(np.nan_to_num(y), rng).reshape(y.shape)
    else:
        values = map_rows(partial(_position, rng=rng), y, samples, weights)
    return np.where(np.isnan(y), np.nan, values).reshape(np.shape(y_true))


def _position(
    y: Floats, draws: Floats, probabilities: Floats | None, rng: np.random.Generator
) -> Floats:
    if probabilities is None:
        probabilities = np.full(draws.shape[-1], 1 / draws.shape[-1])
    below = np.vecdot(draws < y[..., None], probabilities)
    tied = np.vecdot(draws == y[..., None], probabilities)
    own = np.vecdot(probabilities, probabilities)
    return (below + rng.random(y.shape) * (tied + own)) / (1 + own)


def calibration_error(
    y_true: ArrayLike,
    samples: ArrayLike | Distribution,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = 0,
) -> float:
    """Area between the calibration curve and the diagonal; lower is better.

    The curve is the share of :func:`pit_values` below each level, so the area is the
    mean gap between a quantile's level and how often targets fall below it. It is at
    most 0.5, and about 0.31 / √n for calibrated forecasts.

    Parameters
    ----------
    y_true, samples, weights
        As in :func:`pit_values`. With several outputs, their errors are averaged.
    sample_weight : array-like of shape (n,), default=None
        Weights of the rows.
    random_state : int, Generator or RandomState, default=0
        Source of the positions within ties; fixed, so that the score is repeatable.

    Returns
    -------
    float
        The area.

    Examples
    --------
    >>> from skdistreg.metrics import calibration_error
    >>> round(calibration_error([500, 500], [range(99), range(99)]), 1)
    0.5
    """
    y = check_targets(y_true)
    pit = pit_values(y, samples, weights=weights, random_state=random_state)
    areas = []
    for j, rows, weight in observed_outputs(y, sample_weight):
        edges = np.r_[0, np.sort(pit[rows, j]), 1]
        curve = np.r_[0, weight[pit[rows, j].argsort()].cumsum() / weight.sum()]
        # The curve is flat between edges, and t|t| / 2 is the integral of |t|.
        start, stop = edges[:-1] - curve, edges[1:] - curve
        areas.append(np.sum(stop * abs(stop) - start * abs(start)) / 2)
    return float(np.mean(areas))

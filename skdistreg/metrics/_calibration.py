"""What the probability integral transform (PIT) shows: calibration and correlation."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtri

from .._checks import Floats, Seed, check_generator
from ..distributions import Distribution
from ..distributions._internal import (
    Block,
    collect_at,
    count_outputs,
    distinct_atoms,
    number_labels,
    range_levels,
)
from ._inputs import LEAST_MASS, check_targets, map_rows, observed_outputs, targets_of

_N_TERMS = 12  # of the series in the correlation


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
    y: Floats, draws: Floats, weights: Floats, rng: np.random.Generator
) -> Floats:
    below = np.vecdot(draws < y[..., None], weights)
    tied = np.vecdot(draws == y[..., None], weights)
    own = np.vecdot(weights, weights)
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


def error_correlation(y_true: ArrayLike, dist: Distribution, *, by: ArrayLike) -> float:
    """Estimate the ``correlation`` for :meth:`Distribution.sum` from past forecasts.

    A target's normal score is the standard normal quantile at its level in its
    forecast. The estimate is the correlation of the scores of two rows with the same
    label, measured around 0, so a bias that all rows share counts too. A target on a
    point mass, such as a count or a zero, gets the mean score of that mass, and the
    estimate makes up for the detail that is lost.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        Observed targets.
    dist : Distribution
        Their forecasts, from models that had not seen them.
    by : array-like of shape (n,)
        Labels of the rows that make one total, such as the month. The estimate is only
        as good as the number of labels: 20 give a relative error of about a third.

    Returns
    -------
    float
        In [0, 1]. A negative correlation is returned as 0.

    Examples
    --------
    >>> import numpy as np
    >>> from skdistreg.distributions import Distribution
    >>> from skdistreg.metrics import error_correlation
    >>> rng, month = np.random.default_rng(0), np.arange(5000) // 5
    >>> y = rng.normal(size=1000)[month] + rng.normal(size=5000)
    >>> dist = Distribution.from_normal(np.zeros(5000), np.sqrt(2))
    >>> round(error_correlation(y, dist, by=month), 1)
    0.5
    """
    if not isinstance(dist, Distribution):
        raise ValueError(f"dist must be a Distribution, got {type(dist).__name__}.")
    y = check_targets(y_true, gaps=False)
    if count_outputs(dist) > 1 or y.shape != (len(dist), 1):
        raise ValueError(
            f"error_correlation needs one target for each of the {len(dist)} rows, got "
            f"shape {np.shape(y_true)}. Of several outputs, choose one with marginal."
        )
    labels = number_labels(by, len(y))
    table = collect_at(dist, _scores, y[..., None], 1 + _N_TERMS)
    # The sums over all pairs of different rows with the same label.
    observed, *terms = (
        np.sum(np.bincount(labels, column) ** 2 - np.bincount(labels, column**2))
        for column in table.T
    )
    if terms[0] <= LEAST_MASS:
        raise ValueError(
            "error_correlation needs rows that share a label of by, and whose "
            "forecasts have some spread."
        )
    if observed <= 0:
        return 0.0
    # Forecasts that are too wide or too narrow must not change the correlation.
    observed *= table[:, 1].sum() / np.sum(table[:, 0] ** 2)
    excess = np.polynomial.Polynomial([-observed, *terms])  # by Mehler's formula
    return float(brentq(excess, 0, 1)) if excess(1) > 0 else 1.0


def _scores(block: Block, y: Floats) -> Floats:
    """Return each target's score, and the Hermite coefficients of the row's scores."""
    weights = distinct_atoms(block).weights
    cuts = np.pad(weights.cumsum(axis=1), [(0, 0), (1, 0)])
    scores, z, density = _mean_scores(cuts)
    observed = _mean_scores(np.concatenate(range_levels(block, y, y), -1)[:, 0])[0]
    # A target beyond all of a forecast's draws counts as the outermost of them.
    lowest = np.where(weights > 0, scores, np.inf).min(axis=1)
    highest = np.where(weights > 0, scores, -np.inf).max(axis=1)
    columns = [np.clip(observed[:, 0], lowest, highest)]
    before, hermite = np.zeros_like(z), density
    for k in range(1, _N_TERMS + 1):
        columns.append(-np.vecdot(scores, np.diff(hermite)) / np.sqrt(k))
        before, hermite = hermite, (z * hermite - np.sqrt(k - 1) * before) / np.sqrt(k)
    return np.column_stack(columns)


def _mean_scores(cuts: Floats) -> tuple[Floats, Floats, Floats]:
    """Return a standard normal's means between levels, its quantiles and densities."""
    cuts = np.clip(cuts, LEAST_MASS, 1 - LEAST_MASS)
    z, widths = ndtri(cuts), np.diff(cuts)
    density = np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
    means = -np.diff(density) / np.maximum(widths, LEAST_MASS)
    return np.where(widths > LEAST_MASS, means, z[:, 1:]), z, density

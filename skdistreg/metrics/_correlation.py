"""How the errors of forecasts move together within groups of rows."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtri

from .._checks import Floats
from ..distributions import Distribution
from ..distributions._internal import (
    Block,
    collect_at,
    count_outputs,
    distinct_atoms,
    number_labels,
    range_levels,
)
from ._inputs import check_targets

_N_TERMS = 12  # of the series in the correlation
_EDGE = 1e-9  # levels are kept this far from 0 and 1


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
    if terms[0] <= _EDGE:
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
    cuts = np.clip(cuts, _EDGE, 1 - _EDGE)
    z, widths = ndtri(cuts), np.diff(cuts)
    density = np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
    means = -np.diff(density) / np.maximum(widths, _EDGE)
    return np.where(widths > _EDGE, means, z[:, 1:]), z, density

"""The limits at which censored rows were cut off, and the others would have been."""

import numpy as np

from .._censoring import typical_value
from .._checks import Bools, Floats
from ..distributions._internal import even_levels


def censoring_limits(ends: Floats, weight: Floats) -> Floats:
    """Return the values, (n, 2), below and above which each row was not observable.

    A censored row shows its limit. An exact one shows only that its limit lay further
    out, so that limit is drawn from the Kaplan-Meier estimate of the limits'
    distribution. The draws are spread evenly over rows of similar value.
    """
    y = typical_value(ends)
    levels = np.empty(len(y))
    levels[np.argsort(y, kind="stable")] = even_levels(len(y))
    upper = _upper_limits(y, np.isinf(ends[:, 1]), weight, levels)
    lower = -_upper_limits(-y, np.isinf(ends[:, 0]), weight, levels)
    return np.stack([lower, upper], axis=1)


def _upper_limits(y: Floats, censored: Bools, weight: Floats, levels: Floats) -> Floats:
    values, place = np.unique(y, return_inverse=True)
    lost = np.bincount(place, weight * censored)
    at_risk = np.cumsum(np.bincount(place, weight)[::-1])[::-1]
    later = np.cumprod(1 - np.minimum(lost / at_risk, 1))  # P(limit > each value)
    drawn = np.maximum(np.searchsorted(-later, -levels * later[place]), place + 1)
    return np.where(censored, y, np.r_[values, np.inf][drawn])

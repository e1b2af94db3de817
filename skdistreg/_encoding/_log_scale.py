"""A logarithmic scale on which to train, for lifetimes and long tails."""

import numpy as np

from .._checks import Floats
from .._table._quantiles import quantile, quantiles
from ..distributions._internal import Curve

_LONG_TAIL = 7.0  # the 99% quantile over the median; an exponential's is 6.6
_FEWEST_VALUES = 20  # beyond the short end
_STEP = 0.04  # between knots, in natural logarithms
_HEADROOM = 0.7  # how far beyond the largest target the scale stays logarithmic


def fit_log_scale(y: Floats, weight: Floats) -> Curve | None:
    """Return the map from a standardised logarithmic scale to targets y (n,).

    The result is None unless y has a long tail on one side. The scale is the inverse
    hyperbolic sine of the distance from the short end, so it is linear there. It is
    linear again a little beyond the data, so that a wide forecast has a sane mean.
    """
    for side in (1.0, -1.0):
        signed = side * y
        origin = quantile(signed, weight, 0.005)
        beyond = signed > origin
        if np.count_nonzero(beyond) < _FEWEST_VALUES:
            continue
        unit, middle, end = quantiles(
            signed[beyond] - origin, weight[beyond], [0.05, 0.5, 0.99]
        )
        if end / _LONG_TAIL > middle:
            return _standardised(y, weight, side * origin, max(unit, 1e-12 * end))
    return None


def fit_lifetime_scale(y: Floats, weight: Floats) -> Curve | None:
    """Return such a map for censored targets y (n,) that have a bound of 0.

    It turns linear below as many positive targets as there are zeros, so a forecast
    reaches the bound about as often as targets do. Without zeros that happens far below
    all targets. The result is None if none of them is positive.
    """
    if not (positive := y > 1e-300).any():
        return None
    zeros = np.average(~positive, weights=weight)
    unit = quantile(y[positive], weight[positive], zeros) * (1 if zeros else 1e-3)
    return _standardised(y, weight, 0.0, max(unit, 1e-12 * y.max()), from_origin=True)


def _standardised(
    y: Floats, weight: Floats, origin: float, unit: float, from_origin: bool = False
) -> Curve:
    logs = np.arcsinh(((y - origin) / unit).clip(-1e30, 1e30))
    low, high = logs.min() - _HEADROOM, logs.max() + _HEADROOM
    low = min(low, 0.0) if from_origin else low
    # Whole multiples of the step make the origin a knot, which maps back exactly.
    knots = _STEP * np.arange(np.floor(low / _STEP), np.ceil(high / _STEP) + 1)
    values, first = np.unique(origin + unit * np.sinh(knots), return_index=True)
    logs = np.interp(y, values, knots[first])  # as the curve will have them
    center = np.average(logs, weights=weight)
    spread = np.sqrt(np.average((logs - center) ** 2, weights=weight))
    return Curve((knots[first] - quantile(logs, weight, 0.5)) / spread, values)

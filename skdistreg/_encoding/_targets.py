"""Standardise the targets, on a logarithmic scale for lifetimes and long tails."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._checks import Bools, Floats
from .._table._quantiles import quantile, quantiles, runner_up
from .._table._support import DeclaredSupport
from ..distributions._internal import Curve

_MAX_STANDARDISED = 1e15  # so that float32 can square a standardised target
_LONG_TAIL = 7.0  # the 99% quantile over the median; an exponential's is 6.6
_FEWEST_VALUES = 20  # beyond the short end
_KNOT_STEP = 0.04  # between knots, in natural logarithms
_HEADROOM = 0.7  # how far beyond the largest target the scale stays logarithmic


@dataclass(frozen=True)
class TargetEncoding(DeclaredSupport):
    """The declared support, and how each of the k outputs is standardised.

    A standardised value z stands for the target ``center + scale * z``. If a single
    output has a ``log_scale``, it stands for ``log_scale(z)`` instead.
    """

    center: Floats  # (k,)
    scale: Floats  # (k,), 1 for a constant output
    constant: Bools  # (k,)
    log_scale: Curve | None = None

    @cached_property
    def standardised_bounds(self) -> Floats:
        """The lower and the upper bounds, (2, k), on the scale of training."""
        return self.from_units(np.stack([self.lower, self.upper]))

    def from_units(self, y: Floats) -> Floats:
        """Standardise targets (..., k)."""
        with np.errstate(over="ignore"):
            if self.log_scale:
                return self.log_scale.inverse(y)
            return (y - self.center) / self.scale

    def to_units(self, z: Floats) -> Floats:
        """Return the targets (..., k) that standardised values stand for."""
        if self.log_scale:
            return self.log_scale(z)
        return z * np.where(self.constant, 0.0, self.scale) + self.center


def fit_targets(y: Floats, weight: Floats, support: DeclaredSupport) -> TargetEncoding:
    """Return the centre and scale of each output, and which outputs are constant."""
    center = np.array([quantile(column, weight, 0.5) for column in y.T])
    spread = np.array([_spread(d, weight) for d in np.abs(y - center).T])
    if not np.isfinite(spread).all():
        raise ValueError("y spans a range too wide for float64.")
    constant = spread == 0
    scale = np.where(constant, 1.0, spread)
    declared = support.flat, support.lower, support.upper, support.integer
    return TargetEncoding(*declared, center, scale, constant)


def standardise_targets(y: Floats, encoding: TargetEncoding) -> NDArray[np.float32]:
    """Return targets (n, k) as a network is trained on them."""
    z = encoding.from_units(y)
    return z.clip(-_MAX_STANDARDISED, _MAX_STANDARDISED).astype(np.float32, order="C")


def _spread(deviation: Floats, weight: Floats) -> float:
    """Return a scale from the mean absolute deviation; the sd for Gaussian data.

    Like the sd, it falls only with the square root of the share of rows that are off
    the median. Unlike the sd, it caps deviations far beyond nearly all the others.
    """
    moved = deviation > 0
    if not moved.any():
        return 0.0
    share = weight[moved].sum() / weight.sum()
    deviation, weight = deviation[moved], weight[moved]
    large = quantile(deviation, weight, 0.99)
    if len(deviation) >= 10:
        large = min(large, runner_up(deviation))
    with np.errstate(over="ignore"):
        mean = np.average(np.minimum(deviation / large, 10.0), weights=weight)
    return large * mean * np.sqrt(share * np.pi / 2)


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
    knots = _KNOT_STEP * np.arange(
        np.floor(low / _KNOT_STEP), np.ceil(high / _KNOT_STEP) + 1
    )
    values, first = np.unique(origin + unit * np.sinh(knots), return_index=True)
    logs = np.interp(y, values, knots[first])  # as the curve will have them
    center = np.average(logs, weights=weight)
    spread = np.sqrt(np.average((logs - center) ** 2, weights=weight))
    return Curve((knots[first] - quantile(logs, weight, 0.5)) / spread, values)

"""Standardise the targets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats
from .._table._quantiles import quantile, runner_up
from .._table._support import DeclaredSupport
from ..distributions._internal import Curve

_MAX_STANDARDISED = 1e15  # so that float32 can square a standardised target


@dataclass(frozen=True)
class TargetEncoding(DeclaredSupport):
    """The declared support, and how each of the k outputs is standardised.

    A standardised value z stands for the target ``center + scale * z``. If a single
    output has a ``log_scale``, it stands for ``log_scale(z)`` instead.
    """

    center: Floats  # (k,)
    scale: Floats  # (k,), 1 for a constant output
    constant: NDArray[np.bool_]  # (k,)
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

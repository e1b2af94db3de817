"""Weighted location and scale of one numeric column, and the clips that follow."""

from dataclasses import dataclass

import numpy as np

from .._checks import Floats
from .._table._parsing import HUGE
from .._table._quantiles import quantile, quantiles, runner_up

# These three are part of the stored format: stored models' forecasts depend on them.
_SOFT_CLIP_START = 3.0  # the soft clip changes nothing up to here
_SOFT_CLIP_ROOM = 5.0  # and squeezes all that lies beyond into this much more
_HARD_CLIP = 1e4  # the largest size of a standardised feature

_SAMPLE = 30_000  # rows that robust statistics need


@dataclass(frozen=True)
class Scaling:
    """The map of a column to ``(warped value - center) / scale``.

    ``warp`` is None, or the origin and unit of an arcsinh that is applied first.
    """

    center: float
    scale: float
    warp: list[float] | None


def soft_clip(z: Floats) -> Floats:
    """Clip in place: linear near zero, then smoothly logarithmic, and bounded."""
    beyond = np.abs(z) > _SOFT_CLIP_START
    tail = z[beyond]
    excess = _SOFT_CLIP_ROOM * np.tanh(
        np.log1p(np.abs(tail) - _SOFT_CLIP_START) / _SOFT_CLIP_ROOM
    )
    z[beyond] = np.copysign(_SOFT_CLIP_START + excess, tail)
    return z


def standardise(values: Floats, scaling: Scaling) -> Floats:
    """Apply a fitted scaling and the hard clip. NaN stays NaN."""
    with np.errstate(over="ignore"):
        z = (_warp(values, scaling.warp) - scaling.center) / scaling.scale
    return z.clip(-_HARD_CLIP, _HARD_CLIP, out=z)


def fit_moments(values: Floats, weight: Floats) -> Scaling:
    """Scale a column that is not constant by its mean and standard deviation."""
    values = values.clip(-HUGE, HUGE)
    center = np.average(values, weights=weight)
    deviation = np.abs(values - center)
    return _scaling(center, _capped_rms(deviation, weight, deviation.max()))


def fit_two_values(values: Floats, weight: Floats) -> Scaling:
    """Centre a two-valued column and put its values 2 apart, however rare one is."""
    values = values.clip(-HUGE, HUGE)
    return _scaling(np.average(values, weights=weight), np.ptp(values) / 2)


def fit_robust(values: Floats, weight: Floats) -> Scaling:
    """Scale a column that is not constant so that no small share of rows decides."""
    values, weight = _thin(values.clip(-HUGE, HUGE), weight)
    warp = _fit_warp(values, weight)
    values = _warp(values, warp)
    center = quantile(values, weight, 0.5)
    # Rows at the median are left out, or a column of mostly zeros would have no scale.
    moved = values != center
    if not moved.any():
        return _scaling(center, 1.0, warp)
    deviation, weight = np.abs(values[moved] - center), weight[moved]
    typical = min(quantile(deviation, weight, 0.75), runner_up(deviation))
    return _scaling(center, _capped_rms(deviation, weight, 3 * typical), warp)


def _scaling(center: float, scale: float, warp: list[float] | None = None) -> Scaling:
    scale = float(scale) if scale > 0 else 1.0  # zero only by underflow
    return Scaling(float(center), scale, warp)


def _capped_rms(deviation: Floats, weight: Floats, cap: float) -> float:
    if cap == 0:
        return 0.0
    ratio = np.minimum(deviation, cap) / cap
    return cap * np.sqrt(np.average(ratio**2, weights=weight))


def _thin(values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Take evenly spaced rows, unless they would miss a rare kind of value."""
    step = len(values) // _SAMPLE
    if step < 2:
        return values, weight
    sample = values[::step]
    if np.count_nonzero(sample != np.median(sample)) < 1000:
        return values, weight
    return sample, weight[::step]


def _fit_warp(values: Floats, weight: Floats) -> list[float] | None:
    """Return the origin and unit of a logarithmic scale for a very skewed column.

    On a linear scale the short end of such a column shrinks to a point. The test is
    passed by tails longer than the exponential distribution's, on either side.
    """
    for side in (1.0, -1.0):
        signed = side * values
        origin = quantile(signed, weight, 0.05)
        beyond = signed > origin
        if np.count_nonzero(beyond) < 30:
            continue
        unit, middle, upper, end = quantiles(
            signed[beyond] - origin, weight[beyond], [0.25, 0.5, 0.75, 0.95]
        )
        if upper > 1.8 * middle and end > 5 * middle:
            return [float(side * origin), float(unit)]
    return None


def _warp(values: Floats, warp: list[float] | None) -> Floats:
    if warp is None:
        return values
    origin, unit = warp
    with np.errstate(over="ignore"):
        return np.arcsinh(((values - origin) / unit).clip(-HUGE, HUGE))

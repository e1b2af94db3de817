"""Encode numbers, dates and durations: their scale, cycles and whitened copies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._checks import Bools, Floats
from .._table._parsing import DAY, HUGE, YEAR, MeasureKind
from .._table._quantiles import quantile, quantiles, runner_up
from ._rows import Group

# These four are part of the stored format: stored models' forecasts depend on them.
# name: (period in seconds, harmonics). Three harmonics tell all seven weekdays apart.
_CYCLES = {"day": (DAY, 2), "week": (7 * DAY, 3), "year": (YEAR, 2)}
_SOFT_CLIP_START = 3.0  # the soft clip changes nothing up to here
_SOFT_CLIP_ROOM = 5.0  # and squeezes all that lies beyond into this much more
_HARD_CLIP = 1e4  # the largest size of a standardised feature

SAMPLE = 20_000  # rows that robust statistics and a covariance need
MAX_COLUMNS = 512  # of which a covariance is taken
_FAR = 10.0  # times the farthest that a training value lay from the median
_MAX_COPIES = 32
_ROWS_PER_COLUMN = 20  # with fewer, small eigenvalues arise by chance
_SMALL = 0.02  # eigenvalues of the correlations: worth a copy below this,
_ZERO = 1e-10  # and rounding error below this
_WILD = 10.0  # a standardised value beyond this is left out of the covariance


@dataclass(frozen=True)
class Scaling:
    """The map of a column to ``(warped value - center) / scale``.

    ``warp`` is None, or the origin and unit of an arcsinh that is applied first.
    """

    center: float
    scale: float
    warp: list[float] | None = None


@dataclass(frozen=True)
class MeasureColumn:
    """A column of numbers, dates or durations."""

    kind: MeasureKind
    group: Group | None  # None if the values are left out
    scaling: Scaling | None  # None if the values were constant
    indicator: bool  # whether a flag marks the missing values
    cycles: list[str]  # the calendar cycles that are encoded
    latest: float | None = None  # the last date in fit
    limits: list[float] | None = None  # within which the values are held
    plausible: list[float] | None = None  # the ends beyond which a value is far out
    as_given: bool = False  # whether the values are passed on without the scaling

    def groups(self) -> list[Group]:
        """Return the group of each feature that `encode_measure` yields."""
        n_plain = self.indicator + sum(2 * _CYCLES[name][1] for name in self.cycles)
        values: list[Group] = [self.group] if self.group else []
        return values + ["plain"] * n_plain


def fit_measure(
    values: Floats, kind: MeasureKind, weight: Floats, condition: bool, hidden: bool
) -> MeasureColumn:
    """Describe a column of numbers, dates or durations.

    The value of a ``hidden`` column is left out, but its calendar cycles are encoded.
    """
    present = ~np.isnan(values)
    if not present.all():
        values, weight = values[present], weight[present]
    indicator = 0 < len(values) < len(present)
    group: Group = "continuous"
    left_out = None if condition else group
    if len(values) == 0:
        return MeasureColumn("empty", left_out, None, indicator, [])
    if (low := values.min()) == (high := values.max()):
        return MeasureColumn(kind, left_out, None, indicator, [])
    held = values.clip(-HUGE, HUGE)
    if condition and np.any((low < values) & (values < high)):
        scaling = _fit_robust(held, weight)
    else:
        center = float(np.average(held, weights=weight))
        if condition:  # two values are put 2 apart, however rare one is
            group, scale = "plain", float(np.ptp(held) / 2)
        else:
            scale = _capped_rms(
                deviation := np.abs(held - center), weight, deviation.max()
            )
        scaling = Scaling(center, scale or 1.0)  # zero only by underflow
    cycles = [c for c in _CYCLES if kind == "date" and _is_seen(c, values, weight)]
    latest = float(high) if kind == "date" else None
    if hidden:
        return MeasureColumn(kind, left_out, None, indicator, cycles, latest)
    spec = MeasureColumn(kind, group, scaling, indicator, cycles, latest)
    if kind == "date":
        return spec
    middle = float(quantile(values, weight, 0.5))
    reach = _FAR * max(float(high) - middle, middle - float(low))
    return replace(spec, plausible=[middle - reach, middle + reach])


def encode_measure(
    values: Floats, spec: MeasureColumn, condition: bool
) -> Iterator[Floats | Bools]:
    """Yield the scaled values, the flag for missing ones, and the calendar cycles."""
    missing = np.isnan(values)
    if spec.as_given:
        yield np.nan_to_num(values)
    elif spec.scaling:
        low, high = spec.limits or (-np.inf, np.inf)
        z = standardise(np.clip(values, low, high), spec.scaling)
        z[missing] = 0.0
        yield soft_clip(z) if condition else z
    elif spec.group:
        yield np.zeros(len(values))
    if spec.indicator:
        yield missing
    for name in spec.cycles:
        angle = _angle(name, values)
        for harmonic in range(1, _CYCLES[name][1] + 1):
            yield np.where(missing, 0.0, np.cos(harmonic * angle))
            yield np.where(missing, 0.0, np.sin(harmonic * angle))


def _angle(cycle: str, seconds: Floats) -> Floats:
    if cycle == "week":
        seconds = np.floor(seconds / DAY) * DAY
    turns = seconds / _CYCLES[cycle][0]
    return 2 * np.pi * (turns - np.floor(turns))


def _is_seen(cycle: str, seconds: Floats, weight: Floats) -> bool:
    """Tell whether the dates span about a whole cycle and vary within it.

    Local midnights, which summer time moves by an hour, do not count as varying.
    """
    if np.ptp(seconds) < 0.85 * _CYCLES[cycle][0]:
        return False
    return abs(np.average(np.exp(1j * _angle(cycle, seconds)), weights=weight)) < 0.99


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


def _fit_robust(values: Floats, weight: Floats) -> Scaling:
    """Scale a column that is not constant so that no small share of rows decides."""
    # Evenly spaced rows suffice, unless they would miss a rare kind of value.
    sample = values[:: (step := max(len(values) // SAMPLE, 1))]
    if step > 1 and np.count_nonzero(sample != np.median(sample)) >= 1000:
        values, weight = sample, weight[::step]
    warp = _fit_warp(values, weight)
    values = _warp(values, warp)
    center = float(quantile(values, weight, 0.5))
    # Rows at the median are left out, or a column of mostly zeros would have no scale.
    if not (moved := values != center).any():
        return Scaling(center, 1.0, warp)
    deviation, weight = np.abs(values[moved] - center), weight[moved]
    typical = min(quantile(deviation, weight, 0.75), runner_up(deviation))
    return Scaling(center, _capped_rms(deviation, weight, 3 * typical) or 1.0, warp)


def _capped_rms(deviation: Floats, weight: Floats, cap: float) -> float:
    if cap == 0:
        return 0.0
    ratio = np.minimum(deviation, cap) / cap
    return float(cap * np.sqrt(np.average(ratio**2, weights=weight)))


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


@dataclass(frozen=True)
class Whitening:
    """The linear map from p standardised columns to their c whitened copies.

    When columns are nearly collinear, the signal often lies in their small differences,
    which gradient descent finds slowly. A copy brings each one to unit variance.
    """

    columns: list[int]  # the positions of those columns in X
    mean: Floats  # (p,)
    projection: Floats  # (p, c)


def fit_whitening(z: Floats, weight: Floats, columns: list[int]) -> Whitening | None:
    """Find the copies of standardised columns, (n, p) with NaN where missing."""
    ordinary = np.abs(z) < _WILD
    # Only complete rows count, so leave out the patchiest columns until enough remain.
    by_gaps = np.argsort(-ordinary.sum(axis=0), kind="stable")
    n_complete = np.logical_and.accumulate(ordinary[:, by_gaps], axis=1).sum(axis=0)
    needed = np.maximum(len(z) / 2, _ROWS_PER_COLUMN * z.shape[1])
    used = np.sort(by_gaps[n_complete >= needed])
    if len(used) < 2:
        return None
    rows = ordinary[:, used].all(axis=1)
    z, weight = z[np.ix_(rows, used)], weight[rows] / weight[rows].sum()
    mean = weight @ z
    z -= mean
    # Correlations, or a column of mostly zeros would pass for a thin direction.
    sd = np.sqrt(np.maximum(weight @ z**2, _ZERO))
    z /= sd
    variance, directions = np.linalg.eigh((z.T * weight) @ z)
    small = np.flatnonzero((variance > _ZERO) & (variance < _SMALL))[-_MAX_COPIES:]
    if len(small) == 0:
        return None
    projection = directions[:, small] / np.outer(sd, np.sqrt(variance[small]))
    return Whitening([columns[j] for j in used], mean, np.ascontiguousarray(projection))


def whiten(z: Floats, whitening: Whitening) -> Floats:
    """Return the copies; one that leans on a missing value is 0."""
    projection = whitening.projection
    z = z - whitening.mean
    missing = np.isnan(z)
    z[missing] = 0.0
    copies = z @ projection
    if missing.any():
        copies[missing @ np.abs(projection) > 0.5] = 0.0
    return soft_clip(copies)

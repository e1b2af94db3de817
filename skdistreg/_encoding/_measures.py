"""Encode a column of numbers, dates or durations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._checks import Bools, Floats
from .._table._parsing import DAY, YEAR, MeasureKind
from .._table._quantiles import quantile
from ._layout import Group
from ._scaling import (
    Scaling,
    fit_moments,
    fit_robust,
    fit_two_values,
    soft_clip,
    standardise,
)

# This is part of the stored format: stored models' forecasts depend on it.
# name: (period in seconds, harmonics). Three harmonics tell all seven weekdays apart.
_CYCLES = {"day": (DAY, 2), "week": (7 * DAY, 3), "year": (YEAR, 2)}
_FAR = 10.0  # times the farthest that a training value lay from the median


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
    group: Group | None = None if condition else "continuous"
    if len(values) == 0:
        return MeasureColumn("empty", group, None, indicator, [])
    if (low := values.min()) == (high := values.max()):
        return MeasureColumn(kind, group, None, indicator, [])
    scaling: Scaling | None
    if not condition:
        scaling = fit_moments(values, weight)
    elif np.all((values == low) | (values == high)):
        group, scaling = "plain", fit_two_values(values, weight)
    else:
        group, scaling = "continuous", fit_robust(values, weight)
    cycles = [c for c in _CYCLES if kind == "date" and _is_seen(c, values, weight)]
    latest = float(high) if kind == "date" else None
    if hidden:
        group, scaling = None if condition else "continuous", None
    spec = MeasureColumn(kind, group, scaling, indicator, cycles, latest)
    if hidden or kind == "date":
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

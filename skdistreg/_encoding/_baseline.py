"""What a row's own columns say of its target before anything is learned.

An offset is subtracted from the target, and an exposure may divide it. The method
learns what remains, and the forecast is brought back afterwards.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from .._checks import Floats, Ints
from .._table import Dataset
from .._table._columns import (
    Parsed,
    count_rows,
    numbers_of,
    read_complete,
    read_exposure,
    with_numbers,
)
from .._table._observed import Observed
from .._table._reading import Table
from .._table._support import DeclaredSupport
from .._warning import warn_user
from ._exposure import Exposure

_NOTABLE_MASS = 0.01  # the share of the targets on a bound that makes it matter


@dataclass(frozen=True)
class Trend:
    """A linear function of c numeric columns, which models of format 2 subtract.

    A missing value is filled in from the row's other columns, as if all were jointly
    Gaussian with the inverse correlation matrix ``precision``. Clocks are among the
    ``columns`` for that purpose, even if their slopes are 0. ``needed`` lists those
    that matter much and were never missing.
    """

    columns: list[int]
    center: Floats  # (c,)
    scale: Floats  # (c,)
    precision: Floats  # (c, c)
    slopes: Floats  # (c, k), for standardised columns
    intercept: Floats  # (k,)
    needed: list[int]

    def at(self, parsed: Parsed) -> Floats:
        """Return the trend (n, k) of each row, from that row alone."""
        X = np.column_stack([numbers_of(parsed, j) for j in self.columns])
        X = (X - self.center) / self.scale
        for row in np.flatnonzero(np.isnan(X).any(1)):
            gaps = np.isnan(X[row])
            pull = self.precision[gaps] @ np.nan_to_num(X[row])
            X[row, gaps] = -np.linalg.solve(self.precision[np.ix_(gaps, gaps)], pull)
        return self.intercept + np.einsum("nc,ck->nk", X, self.slopes)

    def warn_of_gaps(self, parsed: Parsed, table: Table) -> None:
        """Warn of rows to forecast that lack a column which the trend rests on."""
        for j in self.needed:
            if n_missing := np.isnan(numbers_of(parsed, j)).sum():
                warn_user(
                    f"{table.title(j)} is missing in {n_missing:,} row(s), but the "
                    "forecast's level rests on it, and it never was in fit. Those "
                    "forecasts may be off and too narrow. Fill in the gaps."
                )


class Effects(NamedTuple):
    """Each row's target is ``shift + factor * z``, where the method learns z.

    ``shift`` is (n, k) or (n, 1), and the other two are (n, 1).
    """

    shift: Floats
    factor: Floats
    exposure: Floats

    def take(self, rows: Ints) -> "Effects":
        """Return the shifts, factors and exposures of the given rows."""
        return Effects(*(array[rows] for array in self))


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """An offset column or an exposure, and the support of the target itself.

    A bound of y moves with each row's shift, so the method is not told of it. If a
    notable share of the targets lies on it, the method learns those as lying
    ``overshoot`` beyond it, which clipping undoes. It then also sees the offset, held
    within ``offset_range``. Only models of format 2 have a ``trend``.
    """

    support: DeclaredSupport
    offset: int | None = None
    exposure: Exposure | None = None
    trend: Trend | None = None
    whole_shifts: bool = False
    overshoot: float = 0.0
    offset_range: list[float] = field(default_factory=lambda: [0.0, 0.0])

    @property
    def columns(self) -> list[int | None]:
        """The positions of the offset and of the exposure."""
        return [self.offset, self.exposure.column if self.exposure else None]

    def effects(self, parsed: Parsed, table: Table) -> Effects:
        """Read the rows' offsets and exposures."""
        ones = np.ones((count_rows(parsed), 1))
        if self.exposure:
            # A forecast keeps these, and must not follow later edits of the table.
            given = read_exposure(parsed, self.exposure.column, table)
            exposure = given[:, None].copy()
            return Effects(0 * ones, self.exposure.factor(exposure), exposure)
        shift = self.trend.at(parsed) if self.trend else 0 * ones
        if self.offset is not None:
            shift += read_complete(parsed, self.offset, table, "offset")[:, None]
        return Effects(shift, ones, ones)

    def shown(self, parsed: Parsed, *, usual_exposure: bool = False) -> Parsed:
        """Return the columns as the method is to see them."""
        if exposure := self.exposure:
            logs = exposure.shown(numbers_of(parsed, exposure.column))
            return with_numbers(parsed, exposure.column, logs * (not usual_exposure))
        if self.offset is None:
            return parsed
        low, high = self.offset_range
        held = numbers_of(parsed, self.offset).clip(low, high)
        return with_numbers(parsed, self.offset, held)

    @property
    def learned_support(self) -> DeclaredSupport:
        """The values that the part of the target which is learned can take."""
        own = self.support
        if self.exposure and not self.exposure.per_unit:
            return own
        lower, upper = (
            np.where((bound == 0) & bool(self.exposure), 0.0, side * np.inf)
            for bound, side in [(own.lower, -1), (own.upper, 1)]
        )
        return DeclaredSupport(
            own.flat, lower, upper, own.integer and self.whole_shifts
        )

    def remainder(self, observed: Observed, effects: Effects) -> Observed:
        """Return the rows with the part of their targets that is learned."""
        y = (observed.y - effects.shift) / effects.factor
        y += self.overshoot * self._side_of_moving_bound(observed.y)
        if self.learned_support.integer:
            y = np.rint(y)  # further rows may have fractional offsets
        ends = None if observed.ends is None else observed.ends - effects.shift
        if ends is not None:
            ends = np.where(ends[:, :1] == ends[:, 1:], y, ends)
        return replace(observed, y=y, ends=ends)

    def _side_of_moving_bound(self, y: Floats) -> Floats:
        """Return -1 or 1 for a target on a bound that the method is not told of."""
        own, learned = self.support, self.learned_support
        above = (y == own.upper) & np.isinf(learned.upper)
        return above.astype(np.float64) - ((y == own.lower) & np.isinf(learned.lower))

    @classmethod
    def fit(cls, dataset: Dataset, support: DeclaredSupport) -> Self:
        """Describe the offset or the exposure of a training set that has one."""
        rows, weight = dataset.rows, dataset.rows.merged.shares()
        observed, baseline = rows.observed, cls(support=support, offset=dataset.offset)
        if (column := dataset.exposure) is not None:
            values, y = numbers_of(rows.parsed, column), observed.y[:, 0]
            if y.min() >= 0:  # an amount or a count
                support = replace(support, lower=np.zeros(1))
            exposure = Exposure.fit(column, values[rows.merged.index], y, weight)
            baseline = cls(support=support, exposure=exposure)
        effects = baseline.effects(rows.parsed, rows.table).take(rows.merged.index)
        whole = not (baseline.exposure or (effects.shift % 1).any())
        baseline = replace(baseline, whole_shifts=whole)
        on_bound = baseline._side_of_moving_bound(observed.y).any(axis=1)
        if np.average(on_bound, weights=weight) < _NOTABLE_MASS:
            return baseline
        y = baseline.remainder(observed, effects).y
        deviations = np.abs(y - np.average(y, axis=0, weights=weight)).min(axis=1)
        overshoot = float(np.average(deviations, weights=weight)) / 2
        return replace(
            baseline,
            overshoot=overshoot // 1 + 1 if whole else overshoot,
            offset_range=[float(effects.shift.min()), float(effects.shift.max())],
        )

"""Terms that only some tables need: effects of recurring values, and random slopes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._checks import Floats, Ints
from ._clocks import calendar_day, walk_steps
from ._labels import Entries
from ._terms import Term


@dataclass(frozen=True)
class Recurring:
    """An effect for each of the rising ``values`` of a number, such as a subject's.

    An effect fades out within half of the least gap between two values. With
    ``is_calendar``, the values are the days of the year, and few have an effect.
    """

    column: int
    values: Floats
    is_calendar: bool

    @classmethod
    def fit(cls, column: int, numbers: Floats, is_calendar: bool) -> Self:
        """Take the values that a column has in the training rows."""
        keys = calendar_day(numbers) if is_calendar else numbers
        return cls(column, np.unique(keys[~np.isnan(keys)]), is_calendar)

    def terms(self) -> list[Term]:
        """Return the terms, in the order of the basis."""
        kind = "day" if self.is_calendar else "value"
        return [Term(self.column, kind, len(self.values))]  # type: ignore[arg-type]

    def match(self, numbers: Floats) -> tuple[Ints, Floats]:
        """Return the value that each row is near, or -1, and its share of that."""
        keys = calendar_day(numbers) if self.is_calendar else numbers
        values = self.values
        nearest = np.searchsorted(values[1:] / 2 + values[:-1] / 2, keys)
        with np.errstate(over="ignore"):
            apart = np.abs(keys - values[nearest]) / np.diff(values).min()
        share = np.fmax(1 - 2 * apart, 0.0)
        return np.where(share > 0, nearest, -1), share


@dataclass(frozen=True)
class Slopes:
    """A line in the number ``column`` for each level of the column ``by``.

    The line is the number less its ``mean``, over its ``sd``, and goes on for one range
    beyond the first and the last of the ``knots``. If the number tells the time, each
    level also ``drifts``, by a step between any two knots.
    """

    by: int
    column: int
    n_levels: int
    mean: float
    sd: float
    knots: Floats
    drifts: bool

    @property
    def width(self) -> int:
        """The number of coefficients that each level has."""
        return len(self.knots) if self.drifts else 1

    def terms(self) -> list[Term]:
        """Return the terms, in the order of the basis."""
        line = Term(self.by, "slope", self.n_levels)
        steps = Term(self.by, "drift", self.n_levels * (self.width - 1))
        return [line, steps] if self.drifts else [line]

    def basis(self, numbers: Floats) -> Floats:
        """Return the functions (width, n) that each level multiplies; 0 in a gap."""
        low, high = self.knots[[0, -1]]
        line = (numbers.clip(2 * low - high, 2 * high - low) - self.mean) / self.sd
        return np.nan_to_num([line, *walk_steps(numbers, self.knots)][: self.width])

    def entries(self, numbers: Floats, codes: Ints, share: Floats) -> Entries:
        """Return the basis of rows that have a ``share`` of the levels ``codes``."""
        rows = np.flatnonzero(codes >= 0)
        columns = codes[rows] + self.n_levels * np.arange(self.width)[:, None]
        values = self.basis(numbers[rows]) * share[rows]
        return Entries(np.tile(rows, self.width), columns.ravel(), values.ravel())

"""The basis of columns that tell the time: a drifting level and drifting cycles."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._checks import Floats, Ints
from .._table._parsing import DAY, YEAR
from ._numbers import usual_values
from ._terms import Term

Notation = Literal["date", "number", "yyyymm", "yyyymmdd"]

_HOUR = DAY / 24
_MAX_STEPS, _ROWS_PER_STEP = 64, 4  # of the level's random walk
_SLOW_STEPS = 8  # of the walk of each weekday and of each series
_YEAR_WAVES = 6
_RECENCY = 1.5  # the power by which knots crowd towards the last time


@dataclass(frozen=True)
class Clock:
    """A column of dates, or of numbers that rise with time.

    Attributes
    ----------
    column : int
    notation : str
        How the values spell the time.
    knots, slow_knots : ndarray
        The times between which the level takes its steps, and those between which
        each weekday and each series take theirs.
    hours, weekdays, seasons : bool
        Whether there is a daily, a weekly and a yearly cycle.
    series, n_series : int
        In a model of format 3, the position among the categories of the one that tells
        the series of a panel apart, and its number of levels.
    drifts : bool
        Whether the level takes any steps.
    """

    column: int
    notation: Notation
    knots: Floats
    slow_knots: Floats
    hours: bool
    weekdays: bool
    seasons: bool
    series: int = 0
    n_series: int = 0
    drifts: bool = True

    @property
    def series_knots(self) -> Floats:
        """The slow knots, or fewer of them if there are many series."""
        last = len(self.slow_knots) - 1
        places = np.linspace(0, last, min(last, 96 // max(self.n_series, 1)) + 1)
        return self.slow_knots[places.round().astype(np.intp)]

    def terms(self) -> list[Term]:
        """Return the terms, in the order of the basis."""
        j, n_slow = self.column, len(self.slow_knots) - 1
        terms = [
            Term(j, "walk", (len(self.knots) - 1) * self.drifts),
            Term(j, "level", 24 * self.hours),
            Term(j, "level", 7 * self.weekdays),
            Term(j, "walk", 7 * n_slow * self.weekdays),
            Term(j, "level", 2 * _YEAR_WAVES * self.seasons),
            Term(j, "walk", self.n_series * (len(self.series_knots) - 1)),
        ]
        return [term for term in terms if term.size]

    def lead(self, time: Floats) -> Floats:
        """Return how long after the last training row each time lies, in spans."""
        with np.errstate(over="ignore"):
            lead = (time - self.knots[-1]) / (self.knots[-1] - self.knots[0])
        return np.fmin(np.fmax(lead, 0.0), 100.0)

    def basis(self, time: Floats, series: Ints | None) -> list[Floats]:
        """Return blocks of basis functions (k, n), which are NaN in a gap."""
        blocks = [walk_steps(time, self.knots)] if self.drifts else []
        slow = walk_steps(time, self.slow_knots)
        if self.hours:
            blocks.append(_slots(time / _HOUR, 24))
        if self.weekdays:
            days = _slots(time / DAY, 7)
            blocks += [days, (days[:, None] * slow).reshape(-1, len(time))]
        if self.seasons:
            frequency = np.arange(1.0, _YEAR_WAVES + 1)[:, None]
            angle = 2 * np.pi * frequency * (time / YEAR % 1)
            blocks += [np.cos(angle) / frequency, np.sin(angle) / frequency]
        if series is not None:
            member = series == np.arange(self.n_series)[:, None]
            steps = walk_steps(time, self.series_knots)
            blocks.append((member[:, None] * steps).reshape(-1, len(time)))
        return blocks


def calendar_day(seconds: Floats) -> Floats:
    """Return a number for each date's month and day, whatever its year."""
    days = np.nan_to_num(seconds // DAY).clip(-1e9, 1e9).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    day = 31 * (months.astype(np.int64) % 12) + (days - months).astype(np.int64)
    return np.where(np.isnan(seconds), np.nan, day)


def thinned(knots: Floats, n_steps: int, power: float = 1.0) -> Floats:
    """Keep at most so many steps of some knots; a ``power`` shortens the last ones."""
    last = len(knots) - 1
    share = 1 - np.linspace(1.0, 0.0, min(n_steps, last) + 1) ** power
    return np.unique(knots[(share * last).round().astype(np.intp)])


def walk_steps(time: Floats, knots: Floats) -> Floats:
    """Return the steps of a random walk whose variance over all the knots is 1."""
    inside = time.clip(knots[0], knots[-1])
    rise = ((inside - knots[:-1, None]) / np.diff(knots)[:, None]).clip(0.0, 1.0)
    return (rise - 0.5) * np.sqrt(np.diff(knots) / (knots[-1] - knots[0]))[:, None]


def _slots(time: Floats, period: int) -> Floats:
    """Return indicators of whole units within a period, which fade into each other."""
    since = (time - np.arange(period)[:, None] + 1) % period - 1
    return (np.minimum(since, 0.999 - since) * 1000 + 1).clip(0.0, 1.0)


def read_time(values: Floats, notation: Notation) -> Floats:
    """Return the values on a scale on which time passes evenly."""
    if notation in ("date", "number"):
        return values
    months = values if notation == "yyyymm" else _carry(values, 31)
    return _carry(months, 12)


def _carry(values: Floats, size: int) -> Floats:
    """Turn the last two digits, which count from 1 to ``size``, into a fraction."""
    whole, digits = np.divmod(values, 100)
    return whole + (digits.clip(1, size + 1) - 1) / size


def tells_time(values: Floats, time_order: Ints) -> bool:
    """Tell whether a numeric column rises with time, bar a few slips."""
    ordered = values[np.argsort(time_order, kind="stable")]
    steps = np.sign(np.diff(ordered[~np.isnan(ordered)].clip(-1e300, 1e300)))
    rises, falls = np.sum(steps > 0), np.sum(steps < 0)
    return bool(rises >= 3 and falls <= rises // 20 and _ends_high(ordered))


def _ends_high(ordered: Floats) -> bool:
    """Tell whether the last third of the values lies above the first third."""
    first, _, last = np.array_split(ordered[~np.isnan(ordered)], 3)
    low, high = np.quantile(first, 0.9, method="lower"), np.sort(last)[len(last) // 10]
    return bool(low < high)


def find_notation(values: Floats) -> Notation:
    """Return how a numeric clock spells the time."""
    known = usual_values(values)
    notations: list[tuple[Notation, Floats]] = [("yyyymm", known)]
    if np.all((known % 100 >= 1) & (known % 100 <= 31)):
        notations.append(("yyyymmdd", known // 100))
    for notation, months in notations:
        year, month = np.divmod(months, 100)
        if np.all((year > 1800) & (year < 2200) & np.isin(month, np.arange(1, 13))):
            return notation
    return "number"


def fit_clock(
    column: int, time: Floats, notation: Notation, *, main: bool, ahead: bool
) -> Clock | None:
    """Describe a clock, unless it stands still.

    Only the ``main`` one drifts finely. If forecasts lie ``ahead``, the latest steps
    are the shortest.
    """
    usual = usual_values(time)
    distinct = np.unique(usual)
    if len(distinct) < 3:
        return None

    span, is_date = distinct[-1] - distinct[0], notation == "date"
    n_steps = min(_MAX_STEPS if main else _SLOW_STEPS, len(usual) // _ROWS_PER_STEP)
    step, power = np.median(np.diff(distinct)), _RECENCY if ahead else 1.0
    hours = is_date and span > 2 * DAY and np.ptp(distinct // _HOUR % 24) > 1
    weekdays = is_date and span > 14 * DAY and step < 6 * DAY
    return Clock(
        column,
        notation,
        thinned(distinct, max(n_steps, 2), power),
        thinned(distinct, min(_SLOW_STEPS, len(usual) // 30) * main, power),
        bool(hours),
        bool(weekdays),
        bool(is_date and span > 1.2 * YEAR and step < YEAR / 2),
    )

"""The basis of the numeric columns: lines, smooth curves and indicators of gaps."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._checks import Bools, Floats, Ints
from .._table._parsing import HUGE
from ._problem import SAMPLE, spaced_rows
from ._terms import Term

_OUTLIER_RATIO = 12.0  # an outlier is this many times as far out as the next value
_N_KNOTS = 17  # of the smoothed rank
_MAX_WAVES, _ALL_WAVES = 30, 180  # cosines in one curve, and in all curves together
_VAST_ROWS = 300_000  # beyond which curves are smaller, to save time
_DECAY = 2.0  # the prior sd of a cosine falls with this power of its frequency
# Cosines are level at both ends, and ring if a curve starts steeply, as growth does. So
# with so many rows, any curve gets a logarithm that starts this far below its range.
_ROWS_FOR_LOG, _NEAR_ORIGIN = 300, 0.04
_LONG_REACH = 8.0  # ranges for which the line goes on above a skewed column
_IMPUTED_COLUMNS = 100  # the most that gaps are filled in from


@dataclass(frozen=True)
class Numbers:
    """The d numeric columns of a table; arrays have shape (d,) unless noted.

    A value's position is 0 at ``low`` and 1 at ``high``, which are the ends of the
    training values without their outliers. Curves are flat outside the range, and so
    are lines beyond their ``overhang``. A `Continuation` adds the rest.

    Attributes
    ----------
    columns : ndarray
        The columns' positions in the table.
    low, high, sd : ndarray
        The range, and the standard deviation of the position.
    sign : ndarray
        The monotonic constraint.
    log_origin, log_sd : ndarray
        A column may also have a line in the logarithm of its position plus
        ``log_origin``. That is 0 for the other columns.
    n_waves : ndarray
        The size of the curve, which is made of ramps if the column is constrained.
    knots : ndarray of shape (number of curves, 17)
        The positions at which the smoothed rank takes evenly spaced values.
    is_skewed, has_gaps : ndarray
    has_outliers : ndarray of shape (2, d)
        Whether values far below and far above the range have an effect of their own.
    overhang : ndarray of shape (2, d)
        The ranges for which a line goes on below and above, as a constrained one must.
    imputer : ndarray of shape (columns with gaps, d + 1), or None
        Regressions that fill a gap from the row's other positions, less ``usual``. The
        last entry is the intercept.
    """

    columns: Ints
    low: Floats
    high: Floats
    sd: Floats
    sign: Ints
    log_origin: Floats
    log_sd: Floats
    n_waves: Ints
    knots: Floats
    is_skewed: Bools
    has_gaps: Bools
    has_outliers: Bools
    overhang: Floats
    imputer: Floats | None = None
    usual: Floats | None = None

    def terms(self) -> list[Term]:
        """Return the terms, in the order of the basis."""
        each = list(zip(self.columns.tolist(), self.sign.tolist(), strict=True))
        terms = [Term(j, "line", 1, sign) for j, sign in each]
        terms += [Term(each[i][0], "log", 1, each[i][1]) for i in self._logged]
        for i in self._curved:
            j, sign = each[i]
            terms += [Term(j, "ramp" if sign else "curve", int(self.n_waves[i]), sign)]
        terms += [Term(j, "gap") for j in self.columns[self.has_gaps]]
        outlying = self.columns[np.nonzero(self.has_outliers)[1]]
        return terms + [Term(j, "fixed") for j in outlying]

    @cached_property
    def _logged(self) -> Ints:
        return np.flatnonzero(self.log_origin)

    @cached_property
    def _curved(self) -> Ints:
        return np.flatnonzero(self.n_waves)

    @cached_property
    def reach(self) -> Floats:
        """The ranges (d, 1) for which a line goes on above; below it is one."""
        return np.where(self.is_skewed, _LONG_REACH, 1.0)[:, None]

    def positions(self, values: Floats) -> Floats:
        """Return the positions (d, n) of values (d, n); a gap stays NaN."""
        with np.errstate(over="ignore"):
            ratio = (values - self.low[:, None]) / (self.high - self.low)[:, None]
        return ratio.clip(-1e9, 1e9, out=ratio)

    def basis(self, positions: Floats) -> list[Floats]:
        """Return blocks of basis functions (k, n), which are NaN in a gap."""
        line = positions.clip(-1.0, 1 + self.reach)
        gaps = np.isnan(line[self.has_gaps])
        if self.imputer is not None and gaps.any():
            filled = self.imputer @ self._regressors(line)
            line[self.has_gaps] = np.where(
                gaps, filled.clip(-1.0, 2.0), line[self.has_gaps]
            )
        line = line.clip(-self.overhang[0, :, None], 1 + self.overhang[1, :, None])
        blocks = [line / self.sd[:, None]]
        if len(logged := self._logged):
            origin = self.log_origin[logged, None]
            logs = np.log(np.maximum(line[logged] + origin, origin / 4))
            blocks.append(logs / self.log_sd[logged, None])
        even = np.linspace(0.0, 1.0, _N_KNOTS)
        for i, knots in zip(self._curved, self.knots, strict=True):
            rank = np.interp(line[i], knots, even)
            blocks.append((_ramps if self.sign[i] else _waves)(rank, self.n_waves[i]))
        if self.has_gaps.any():
            blocks.append(gaps.astype(np.float64))
        if self.has_outliers.any():
            blocks.append(self.outlying(positions)[self.has_outliers])
        return blocks

    def trends(self, i: int, positions: Floats) -> Floats:
        """Return column i's line, and its logarithm or the line again, (2, n)."""
        line, origin = positions.clip(-1.0, 1 + self.reach[i]), self.log_origin[i]
        return np.array(
            [line, np.log(np.maximum(line + origin, origin / 4)) if origin else line]
        )

    def outlying(self, positions: Floats) -> Floats:
        """Return how far (2, d, n) values count as outliers below and above."""
        outwards = np.array([-1 - positions, positions - 1 - self.reach])
        return np.fmin(np.fmax(outwards, 0.0), 1.0) * self.has_outliers[..., None]

    def _regressors(self, line: Floats) -> Floats:
        """Return centred positions and ones; a gap or a constrained column is 0."""
        assert self.usual is not None
        centred = np.nan_to_num(line - self.usual[:, None]) * (self.sign == 0)[:, None]
        return np.vstack([centred, np.ones(line.shape[1])])

    def with_imputer(self, values: Floats) -> "Numbers":
        """Learn to fill gaps from the training values (d, n), by ridge regression."""
        line = self.positions(values).clip(-1.0, 1 + self.reach)
        known, rows = ~np.isnan(line), []
        usual = np.nansum(line, axis=1) / np.maximum(known.sum(axis=1), 1)
        regressors = replace(self, usual=usual)._regressors(line)
        for i in np.flatnonzero(self.has_gaps):
            X = regressors[:, known[i]] * (np.arange(len(regressors)) != i)[:, None]
            ridge = np.diag(np.r_[len(usual) * self.sd**2, 1e-9])
            rows.append(np.linalg.solve(X @ X.T + ridge, X @ line[i, known[i]]))
        return replace(self, imputer=np.array(rows), usual=usual)


def _waves(rank: Floats, size: int) -> Floats:
    """Return cosines of rising frequency and falling amplitude."""
    frequency = np.arange(1.0, size + 1)[:, None]
    if len(rank) < 100:
        waves = np.cos(np.pi * frequency * rank)
    else:  # Chebyshev's recurrence is several times as fast on many rows
        waves = np.empty((size, len(rank)))
        twice = 2 * np.cos(np.pi * rank, out=waves[0])
        for k in range(1, size):
            np.multiply(twice, waves[k - 1], out=waves[k])
            waves[k] -= waves[k - 2] if k > 1 else 1.0
    waves *= (2 / np.maximum(frequency, 2)) ** _DECAY
    return waves


def _ramps(rank: Floats, size: int) -> Floats:
    """Return smooth steps that rise one after the other, and overlap by half."""
    rise = ((rank * (size - 1) - np.arange(size)[:, None] + 1) / 2).clip(0.0, 1.0)
    return rise * rise * (3 - 2 * rise) * (2 / np.sqrt(size))


def usual_values(values: Floats) -> Floats:
    """Return the sorted values, without gaps and without absurdly distant ones."""
    values = np.sort(values[~np.isnan(values)].clip(-HUGE, HUGE))
    if len(values) == 0:
        return values
    distance = np.abs(values - values[len(values) // 2])
    outer = np.sort(distance[distance > 0])
    outer = outer[max(3 * len(outer) // 4, 4) :]
    edges = outer[:-1][outer[1:] / _OUTLIER_RATIO > outer[:-1]]
    return values[distance <= edges[0]] if len(edges) else values


def fit_numbers(
    values: dict[int, Floats],
    signs: Ints,
    without_curve: list[int],
    bent: list[int],
    recurring: list[int],
    n_rows: int,
) -> Numbers:
    """Describe the columns that have the given positions and values.

    The columns share a budget of cosines, but those known to be ``bent`` get enough.
    Where ``recurring`` values have effects of their own, a curve leaves those room.
    """
    budget = _ALL_WAVES if n_rows <= _VAST_ROWS else 2 * _ALL_WAVES // 3
    enough = min(int(np.sqrt(n_rows)) + 2, _MAX_WAVES)
    columns, described, knots = [], [], []
    for j, column in values.items():
        most = min(enough, budget // len(bent if j in bent else values))
        usual, has_gaps = usual_values(column), np.isnan(column).any()
        if len(usual) == 0 or (usual[0] == usual[-1] and not has_gaps):
            continue
        low, high = usual[0], usual[-1]
        if low == high:
            high = low + (abs(low) or 1.0)
        position = (usual - low) / (high - low)
        distinct = position[np.r_[True, np.diff(position) > 1e-12]]
        most = min(most, len(distinct) // 4) if j in recurring else most
        is_curved = j not in without_curve and len(distinct) > 2 and most > 1
        origin = _log_origin(position, low / (high - low)) if is_curved else 0.0
        if is_curved:
            knots.append(_rank_knots(distinct, position, origin))
        is_skewed = origin > 0
        if not is_skewed and is_curved and n_rows >= _ROWS_FOR_LOG and low >= 0:
            origin = _NEAR_ORIGIN
        outliers = np.nanmin(column) < low, np.nanmax(column) > high
        columns.append(j)
        described.append(
            (
                *(low, high, position.std() or 1.0),
                *(origin, np.log(position + origin).std() if origin else 1.0),
                min(most, len(distinct) - 1) * is_curved,
                has_gaps,
                *(outliers if signs[j] == 0 else (False, False)),
                is_skewed,
            )
        )
    table = np.array(described, dtype=np.float64).reshape(-1, 10).T.copy()
    index = np.array(columns, dtype=np.intp)
    numbers = Numbers(
        columns=index,
        low=table[0],
        high=table[1],
        sd=table[2],
        sign=signs[index],
        log_origin=table[3],
        log_sd=table[4],
        n_waves=table[5].astype(np.intp),
        knots=np.array(knots).reshape(-1, _N_KNOTS),
        has_gaps=table[6] > 0,
        has_outliers=table[7:9] > 0,
        is_skewed=table[9] > 0,
        overhang=np.zeros(0),
    )
    reaches = np.array([np.ones(len(index)), numbers.reach[:, 0]])
    numbers = replace(numbers, overhang=reaches * (numbers.sign != 0))
    if not numbers.has_gaps.any() or len(columns) > _IMPUTED_COLUMNS:
        return numbers
    rows = spaced_rows(n_rows, SAMPLE)
    return numbers.with_imputer(np.array([values[j][rows] for j in columns]))


def _log_origin(position: Floats, zero: float) -> float:
    """Return how far below a skewed column its logarithm starts, or 0 for no logarithm.

    The logarithm starts at the value 0, which lies ``zero`` ranges below the least
    value, if all values are positive and that is near.
    """
    moved = position[position > 0]
    median = moved[len(moved) // 2]
    if median > 0.25:
        return 0.0
    return max(zero if 0 < zero < median else moved[len(moved) // 10], 1e-12)


def _rank_knots(distinct: Floats, position: Floats, origin: float) -> Floats:
    """Return the knots of a scale halfway between the rank and the (log) value."""
    grid = distinct[np.linspace(0, len(distinct) - 1, 9).round().astype(np.intp)]
    ends = position.searchsorted(grid) + position.searchsorted(grid, "right")
    rank = (ends - ends[0]) / (ends[-1] - ends[0])
    even = np.linspace(0.0, 1.0, _N_KNOTS)
    if not origin:
        return np.interp(even, (rank + grid) / 2, grid)
    logs = np.log1p(grid / origin)
    return origin * np.expm1(np.interp(even, (rank + logs / logs[-1]) / 2, logs))

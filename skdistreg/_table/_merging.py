"""Merge identical rows, and put them in an order that depends on their values alone.

Whatever is computed afterwards is then the same, bit for bit, for shuffled rows and
for integer weights in place of repeated rows.

A merged row has the weight of all its copies. If such a row were always held out
whole, then in a table of few distinct rows the validation set would hold exactly the
outcomes that training never saw for the same features, and nothing would seem worth
learning. So a row that recurs by nature is cut into equal parts, which a split deals
out as it would the copies.

Other rows stay whole. Their whole-number weights may be survey weights or exposures,
and validating on a part of a row that is also trained on would reward memorising it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._checks import Bools, Floats, Ints
from ._columns import Parsed
from ._reading import Column, Labels

Hashes = NDArray[np.uint64]

_GRID_VALUES = 100  # a numeric column with more is taken to be continuous
CHUNK = 8192  # rows hashed or encoded at a time, to stay in the cache
_FEW_ROWS = 30  # a table of this many distinct rows, each repeated often, is complete
_OFTEN = 5
_MANY_ROWS = 100
_NEARLY_WHOLE = 0.02  # the mean distance from whole numbers at which weights only weigh
_COARSE = 0.2  # the chance that two rows have one target, if that takes few values
_TOTAL_PARTS = 5000  # to which a longer table is thinned, if its rows allow
_FEWEST_PARTS = 8  # of a row with at least as many copies


@dataclass(frozen=True)
class Merged:
    """The distinct rows in canonical order; all fields but the last have shape (n,)."""

    index: Ints  # of the first occurrence
    weight: Floats
    count: Floats  # how often the row was seen; see `count_duplicates`
    n_parts: Ints  # see `count_parts`
    place_of_row: Ints  # for each row before merging, the one it went into

    def shares(self) -> Floats:
        """Return weights of at most 1, whose sums neither overflow nor vanish."""
        return np.maximum(self.weight / self.weight.max(), 1e-100)


def merge_rows(
    X: Parsed,
    y: Floats,
    weight: Floats,
    groups: Ints | None,
    late: Bools | None,
    ends: Floats | None,
) -> Merged:
    """Sort rows by a 64-bit hash of X, then by y's value, and merge equal ones.

    Rows of different ``groups`` stay apart, and none is cut into parts. The rows
    that are ``late`` stay apart from the others. ``ends`` has any censored ranges.
    """
    hashes = _hash_columns(X, len(y)) if isinstance(X, list) else _hash_sparse(X)
    for labels in groups, late:
        if labels is not None:
            hashes = _mix(hashes) + _mix(labels.astype(np.uint64))
    order = np.argsort(hashes)
    hashes = hashes[order]
    repeats = np.r_[False, hashes[1:] == hashes[:-1]]
    if repeats.any():
        tied = repeats | np.roll(repeats, -1)
        rows = order[tied]
        # Sorting by weight last fixes the order in which weights are added up.
        order[tied] = rows[np.lexsort((weight[rows], *y[rows].T[::-1], hashes[tied]))]
        later = np.flatnonzero(repeats)
        repeats[later] = np.all(y[order[later]] == y[order[later - 1]], axis=1)
    starts = np.flatnonzero(~repeats)
    total = np.add.reduceat(weight[order], starts)
    copies = np.diff(starts, append=len(y)).astype(np.float64)
    count = count_duplicates(weight, total, copies)
    index = np.minimum.reduceat(order, starts)
    place_of_row = np.empty_like(order)
    place_of_row[order] = np.cumsum(~repeats) - 1
    cell = np.r_[0, np.cumsum(hashes[starts[1:]] != hashes[starts[:-1]])]
    n_cells = cell[-1] + 1
    if groups is not None:
        parts = np.ones_like(index)
    elif np.median(copies) >= _OFTEN and _would_recur(X, index, n_cells):
        # Weights may come from a survey, but rows that are really there so often recur.
        parts = thinned(copies)
    else:
        is_complete = isinstance(X, list) and _fits_grid(X, index, n_cells, 2)
        is_range = np.zeros(len(y), bool) if ends is None else ends[:, 0] < ends[:, 1]
        parts = count_parts(cell, y[index], total, count, is_complete, is_range[index])
    return Merged(index, total, count, parts, place_of_row)


def _would_recur(X: Parsed, index: Ints, n_cells: int) -> bool:
    """Tell whether new rows can be expected to have the features of known ones."""
    if len(index) <= _FEW_ROWS or not isinstance(X, list):
        return len(index) <= _FEW_ROWS
    fills_half = _fits_grid(X, index, 2 * n_cells, _GRID_VALUES)
    return fills_half or _labels_suffice(X, index, n_cells)


def _labels_suffice(columns: list[Column], index: Ints, n_cells: int) -> bool:
    """Tell whether categories alone tell the rows apart; numbers then describe them."""
    labels: list[Column] = [c[index] for c in columns if isinstance(c, Labels)]
    return len(np.unique(_hash_columns(labels, len(index)))) == n_cells


def _fits_grid(
    columns: list[Column], index: Ints, most_cells: int, most_values: int
) -> bool:
    """Tell whether the columns' values have few combinations, and each number few."""
    combinations = 1
    for column in columns:
        values = column.codes if isinstance(column, Labels) else column
        n_values = len(np.unique(values[index]))
        combinations *= n_values
        is_continuous = n_values > most_values and not isinstance(column, Labels)
        if combinations > most_cells or is_continuous:
            return False
    return True


def _hash_columns(columns: list[Column], n_rows: int) -> Hashes:
    hashes = np.zeros(n_rows, dtype=np.uint64)
    salts = _salts(len(columns))
    arrays = [c.codes if isinstance(c, Labels) else c for c in columns]
    for start in range(0, n_rows, CHUNK):
        rows = slice(start, start + CHUNK)
        for values, salt in zip(arrays, salts, strict=True):
            hashes[rows] += _mix(_bits(values[rows]) ^ salt)
    return hashes


def _hash_sparse(X: sparse.csr_array) -> Hashes:
    sums = np.zeros(X.nnz + 1, dtype=np.uint64)
    np.cumsum(_mix(_bits(X.data) ^ _salts(X.shape[1])[X.indices]), out=sums[1:])
    return np.diff(sums[X.indptr])


def _bits(values: NDArray[Any]) -> Hashes:
    """Return the bits of float64 values, with one spelling of zero and of NaN."""
    floats = np.add(values, 0.0, dtype=np.float64)
    floats[np.isnan(floats)] = np.inf  # which no accepted column holds
    return floats.view(np.uint64)


def _salts(n_columns: int) -> Hashes:
    return _mix(np.arange(1, n_columns + 1, dtype=np.uint64))


def _mix(bits: Hashes) -> Hashes:
    """Scramble in place, with the finaliser of SplitMix64."""
    bits ^= bits >> 30
    bits *= 0xBF58476D1CE4E5B9
    bits ^= bits >> 27
    bits *= 0x94D049BB133111EB
    bits ^= bits >> 31
    return bits


def count_duplicates(weight: Floats, total: Floats, n_rows: Floats) -> Floats:
    """Return how often each distinct row was seen.

    Weights count as duplicates to the extent that they are whole numbers. ``weight``
    has those of all rows, ``total`` their sums over each distinct row, and ``n_rows``
    the number of rows that went into it.
    """
    off_whole = np.abs(weight - np.maximum(np.rint(weight), 1)).mean()
    credence = max(1 - off_whole / _NEARLY_WHOLE, 0.0)
    return np.maximum(np.rint(credence * total + (1 - credence) * n_rows), 1.0)


def duplicates_share(count: Floats, n_parts: Ints) -> Floats:
    """Return the share of each distinct row's weight that belongs to its duplicates.

    That share stays when the row itself is left out. If most rows have duplicates and
    do not recur by nature, their counts are survey weights, and nothing stays.
    """
    multiple = count / count.min()
    are_duplicates = not np.any(multiple % 1) and np.mean(multiple == 1) >= 0.5
    return 1 - 1 / np.where(n_parts > 1, n_parts, multiple if are_duplicates else 1)


def count_parts(
    group: Ints,
    y: Floats,
    weight: Floats,
    count: Floats,
    is_complete: bool,
    is_range: Bools,
) -> Ints:
    """Return into how many parts each distinct row is cut.

    Parameters
    ----------
    group : ndarray of shape (n,)
        Equal for rows that have the same features.
    y : ndarray of shape (n, k)
    weight, count : ndarray of shape (n,)
        Each row's weight, and how often it was seen.
    is_complete : bool
        Whether the features are categories, and take every combination of their levels.
    is_range : ndarray of shape (n,)
        Whether the target is censored, which many rows can be at the same limit.
    """
    n, share = len(count), weight / weight.sum()
    if n > _TOTAL_PARTS and group[-1] == n - 1 and count.max() == 1:
        return np.ones(n, dtype=np.intp)
    other_outcomes = np.bincount(group)[group] > 1
    targets = y[:, 0] if y.shape[1] == 1 else y
    outcome = np.unique(targets, axis=0, return_inverse=True)[1].ravel()
    common_outcome = (np.bincount(outcome)[outcome] > 1) | is_range
    recurs = other_outcomes & common_outcome
    has_exceptions = _has_lone_exceptions(group, outcome, count)

    if count.max() == 1 and share @ recurs > 0.9 and np.ptp(weight) > 0:
        # No row is repeated although all could be: the weights are frequencies.
        count = np.ceil(share * max(_TOTAL_PARTS, _FEWEST_PARTS * n))
    elif n >= _MANY_ROWS:  # among so many rows, a true count is small somewhere
        count = np.floor(count / count.min())
    repeated = share * (count > 1)
    # In a survey, some rows share their features by chance.
    if repeated @ recurs > (0.1 if has_exceptions else 0.5) * repeated.sum():
        recurs = common_outcome
    is_lookup = is_complete and not other_outcomes.any()
    could_recur = common_outcome | (y == np.floor(y)).all(axis=1)
    is_tally = n <= _FEW_ROWS and share @ (other_outcomes & could_recur) > 0.5
    if (is_lookup or is_tally) and np.median(count) >= _OFTEN:
        recurs[:] = True
    # A row that outweighs the rest would otherwise decide its member's stopping alone.
    # Several such rows may be a few survey weights, unless their features recur.
    is_frequent = count >= 20 * np.quantile(count, 0.9, method="lower")
    recurs |= is_frequent & (share > np.where(other_outcomes, 0.1, 0.5))

    return thinned(np.where(recurs, count, 1.0))


def _has_lone_exceptions(group: Ints, outcome: Ints, count: Floats) -> bool:
    """Tell whether the features nearly fix a target of few values.

    Most features that occur with several outcomes then have one of them just once.
    """
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    rarest = np.minimum.reduceat(count, starts)[np.bincount(group) > 1]
    chances = np.bincount(outcome, count / count.sum())
    return bool(
        chances @ chances >= _COARSE and 3 * np.sum(rarest == 1) > 2 * len(rarest)
    )


def thinned(count: Floats) -> Ints:
    """Return a part for each copy of a row, or fewer if that would make too many."""
    fewer = np.round(count / count.sum() * max(_TOTAL_PARTS, 2 * len(count)))
    return np.minimum(count, np.maximum(fewer, _FEWEST_PARTS)).astype(np.intp)

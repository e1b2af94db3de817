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
from ._observed import Observed
from ._reading import Column, Labels

Hashes = NDArray[np.uint64]

_GRID_VALUES = 100  # a numeric column with more is taken to be continuous
_FEW_ROWS = 30  # a table of this many distinct rows, each repeated often, is complete
_OFTEN = 5
_MANY_ROWS = 100
_COARSE = 0.2  # the chance that two rows have one target, if that takes few values
_TOTAL_PARTS = 5000  # to which a longer table is thinned, if its rows allow
_FEWEST_PARTS = 8  # of a row with at least as many copies


@dataclass(frozen=True)
class Merged:
    """The distinct rows in canonical order; all fields but the last have shape (n,)."""

    index: Ints  # of the first occurrence
    weight: Floats
    count: Floats  # how often the row was seen, which whole weights say as copies do
    n_parts: Ints  # into how many equal parts the row is cut
    place_of_row: Ints  # for each row before merging, the one it went into

    def shares(self) -> Floats:
        """Return weights of at most 1, whose sums neither overflow nor vanish."""
        return np.maximum(self.weight / self.weight.max(), 1e-100)

    def duplicates(self) -> Floats:
        """Return the share of each row's weight that belongs to its duplicates.

        That share stays when the row itself is left out. If most rows have duplicates
        and do not recur by nature, their counts are survey weights, and nothing stays.
        """
        multiple = self.count / self.count.min()
        are_duplicates = not np.any(multiple % 1) and np.mean(multiple == 1) >= 0.5
        copies = multiple if are_duplicates else 1
        return 1 - 1 / np.where(self.n_parts > 1, self.n_parts, copies)


def merge_rows(X: Parsed, observed: Observed, late: Bools | None) -> Merged:
    """Sort rows by a 64-bit hash of X, then by their outcomes, and merge equal ones.

    Rows of different groups stay apart, and none is cut into parts. The rows that are
    ``late`` stay apart from the others.
    """
    y, weight = observed.outcomes(), observed.weight
    hashes = _hash_columns(X, len(y)) if isinstance(X, list) else _hash_sparse(X)
    for labels in observed.group, late:
        if labels is not None:
            hashes = _mix(hashes) + _mix(labels.astype(np.uint64))
    order = np.argsort(hashes)
    hashes = hashes[order]
    is_new_cell = np.r_[True, hashes[1:] != hashes[:-1]]  # rows of equal features
    tied = ~(is_new_cell & np.roll(is_new_cell, -1))
    rows = order[tied]
    # Sorting by weight last fixes the order in which weights are added up.
    order[tied] = rows[np.lexsort((weight[rows], *y[rows].T[::-1], hashes[tied]))]
    is_new, later = is_new_cell.copy(), np.flatnonzero(~is_new_cell)
    is_new[later] = np.any(y[order[later]] != y[order[later - 1]], axis=1)
    starts = np.flatnonzero(is_new)
    index = np.minimum.reduceat(order, starts)
    place_of_row = np.empty_like(order)
    place_of_row[order] = np.cumsum(is_new) - 1
    total = np.add.reduceat(weight[order], starts)
    copies = np.diff(starts, append=len(y)).astype(np.float64)
    are_whole = np.allclose(weight, np.maximum(np.rint(weight), 1))
    count = np.rint(total) if are_whole else copies
    cell = np.cumsum(is_new_cell[starts]) - 1
    if observed.group is not None or (is_new_cell.all() and count.max() == 1):
        cut = np.ones(len(index))
    elif np.median(copies) >= _OFTEN and _would_recur(X, index, cell[-1] + 1):
        cut = copies  # weights may come from a survey, but these rows are really there
    else:
        is_complete = _fits_grid(X, index, cell[-1] + 1, 2)
        cut = _recurring_counts(observed.take(index), cell, total, count, is_complete)
    # Each copy is a part, unless that would make too many.
    fewer = np.round(cut / cut.sum() * max(_TOTAL_PARTS, 2 * len(cut)))
    n_parts = np.minimum(cut, np.maximum(fewer, _FEWEST_PARTS)).astype(np.intp)
    return Merged(index, total, count, n_parts, place_of_row)


def _would_recur(X: Parsed, index: Ints, n_cells: int) -> bool:
    """Tell whether new rows can be expected to have the features of known ones.

    They can if the known ones are few, or fill half of their grid, or if categories
    alone tell them apart, so that their numbers only describe those.
    """
    if len(index) <= _FEW_ROWS or _fits_grid(X, index, 2 * n_cells, _GRID_VALUES):
        return True
    if not isinstance(X, list):
        return False
    labels: list[Column] = [c[index] for c in X if isinstance(c, Labels)]
    return len(np.unique(_hash_columns(labels, len(index)))) == n_cells


def _fits_grid(X: Parsed, index: Ints, most_cells: int, most_values: int) -> bool:
    """Tell whether dense columns' values have few combinations, and each number few."""
    combinations = 1
    for column in X if isinstance(X, list) else ():
        values = column.codes if isinstance(column, Labels) else column
        n_values = len(np.unique(values[index]))
        combinations *= n_values
        is_continuous = n_values > most_values and not isinstance(column, Labels)
        if combinations > most_cells or is_continuous:
            return False
    return isinstance(X, list)


def _recurring_counts(
    rows: Observed, cell: Ints, weight: Floats, count: Floats, is_complete: bool
) -> Floats:
    """Return the count of each distinct row that recurs by nature, and else 1.

    ``cell`` is equal for rows with the same features. ``is_complete`` says that those
    are categories, and take every combination of their levels.
    """
    y, n, share = rows.outcomes(), len(count), weight / weight.sum()
    other_outcomes = np.bincount(cell)[cell] > 1
    targets = y[:, 0] if y.shape[1] == 1 else y
    outcome = np.unique(targets, axis=0, return_inverse=True)[1].ravel()
    common_outcome = np.bincount(outcome)[outcome] > 1
    if rows.ends is not None:  # many rows can be censored at the same limit
        common_outcome |= rows.ends[:, 0] < rows.ends[:, 1]
    recurs = other_outcomes & common_outcome
    # If the features nearly fix a target of few values, then most cells that have
    # several outcomes have one of them just once.
    starts = np.flatnonzero(np.diff(cell, prepend=-1))
    is_lone = np.minimum.reduceat(count, starts)[np.bincount(cell) > 1] == 1
    chances = np.bincount(outcome, count / count.sum())
    is_coarse = chances @ chances >= _COARSE
    has_exceptions = is_coarse and 3 * is_lone.sum() > 2 * len(is_lone)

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
    return np.where(recurs, count, 1.0)


def _hash_columns(columns: list[Column], n_rows: int) -> Hashes:
    hashes = np.zeros(n_rows, dtype=np.uint64)
    for column, salt in zip(columns, _salts(len(columns)), strict=True):
        values = column.codes if isinstance(column, Labels) else column
        hashes += _mix(_bits(values) ^ salt)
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

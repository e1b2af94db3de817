"""Merge identical rows and put them in an order that depends on their values alone.

Whatever is computed afterwards is then the same, bit for bit, for shuffled rows and
for integer weights in place of repeated rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._checks import Floats
from ._duplicates import FEW_ROWS, OFTEN, count_duplicates, count_parts, thinned
from ._reading import Column, Labels

Hashes = NDArray[np.uint64]

_GRID_VALUES = 100  # a numeric column with more is taken to be continuous
_CHUNK = 8192  # rows hashed at a time, to stay in the cache


@dataclass(frozen=True)
class Merged:
    """The distinct rows in canonical order; all fields but the last have shape (n,)."""

    index: NDArray[np.intp]  # of the first occurrence
    weight: Floats
    count: Floats  # how often the row was seen; see `count_duplicates`
    n_parts: NDArray[np.intp]  # see `count_parts`
    place_of_row: NDArray[np.intp]  # for each row before merging, the one it went into

    def shares(self) -> Floats:
        """Return weights of at most 1, whose sums neither overflow nor vanish."""
        return np.maximum(self.weight / self.weight.max(), 1e-100)


def merge_rows(
    X: list[Column] | sparse.csr_array,
    y: Floats,
    weight: Floats,
    groups: NDArray[np.intp] | None = None,
    late: NDArray[np.bool_] | None = None,
    ends: Floats | None = None,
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
    elif np.median(copies) >= OFTEN and _would_recur(X, index, n_cells):
        # Weights may come from a survey, but rows that are really there so often recur.
        parts = thinned(copies)
    else:
        is_complete = isinstance(X, list) and _is_complete(X, index, n_cells)
        is_range = np.zeros(len(y), bool) if ends is None else ends[:, 0] < ends[:, 1]
        parts = count_parts(cell, y[index], total, count, is_complete, is_range[index])
    return Merged(index, total, count, parts, place_of_row)


def _would_recur(
    X: list[Column] | sparse.csr_array, index: NDArray[np.intp], n_cells: int
) -> bool:
    """Tell whether new rows can be expected to have the features of known ones."""
    return len(index) <= FEW_ROWS or (
        isinstance(X, list)
        and (_fills_grid(X, index, n_cells) or _labels_suffice(X, index, n_cells))
    )


def _is_complete(columns: list[Column], index: NDArray[np.intp], n_cells: int) -> bool:
    """Tell whether the rows hold every combination of categories and flags."""
    combinations = 1
    for column in columns:
        values = column.codes if isinstance(column, Labels) else column
        n_values = len(np.unique(values[index]))
        combinations *= n_values
        if combinations > n_cells or (n_values > 2 and not isinstance(column, Labels)):
            return False
    return True


def _labels_suffice(
    columns: list[Column], index: NDArray[np.intp], n_cells: int
) -> bool:
    """Tell whether categories alone tell the rows apart; numbers then describe them."""
    labels: list[Column] = [c[index] for c in columns if isinstance(c, Labels)]
    return len(np.unique(_hash_columns(labels, len(index)))) == n_cells


def _fills_grid(columns: list[Column], index: NDArray[np.intp], n_cells: int) -> bool:
    """Tell whether the rows hold half of all combinations of a few values a column."""
    combinations = 1
    for column in columns:
        labelled = isinstance(column, Labels)
        values = column.codes if isinstance(column, Labels) else column
        n_values = len(np.unique(values[index]))
        combinations *= n_values
        if combinations > 2 * n_cells or (n_values > _GRID_VALUES and not labelled):
            return False
    return True


def _hash_columns(columns: list[Column], n_rows: int) -> Hashes:
    hashes = np.zeros(n_rows, dtype=np.uint64)
    salts = _salts(len(columns))
    arrays = [c.codes if isinstance(c, Labels) else c for c in columns]
    for start in range(0, n_rows, _CHUNK):
        rows = slice(start, start + _CHUNK)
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

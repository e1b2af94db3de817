"""Expand a table into the basis functions of all terms."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._checks import Bools, Floats, Ints
from .._table._columns import Parsed, count_rows, numbers_of
from .._table._parsing import HUGE
from .._table._reading import Column, Labels
from ._clocks import Clock, read_time
from ._crossed import Recurring, Slopes
from ._labels import Category, Entries
from ._numbers import Numbers
from ._terms import EACH_COLUMN, NO_COLUMN, Roles, Term

# Levels and words join the dense block while it stays this small. Numbers, and columns
# of few levels, may make it twice as large.
MAX_JOINT = 256


class Basis(NamedTuple):
    """The basis functions of n rows, and what is unusual about those rows.

    The coefficients of ``dense`` have a joint posterior, and those of ``sparse`` are
    taken to be independent.
    """

    dense: Floats  # (n, p)
    sparse: sparse.csr_array | None  # (n, q)
    gaps: Bools  # (numbers, n)
    positions: Floats  # (numbers, n), see `Numbers.positions`
    new_levels: Floats  # (categories and recurring values, n), from 0 to 1
    leads: Floats  # (clocks, n), see `Clock.lead`


@dataclass(frozen=True, kw_only=True)
class Expansion:
    """The basis of a table.

    Attributes
    ----------
    n_features : int
    numbers, clocks, categories
        The columns of each kind. A clock is among the numbers too, for its line.
    means : ndarray
        The means of the basis functions of the numbers and clocks. They are
        subtracted, so that a gap stands for an average value.
    sparse_scale : ndarray or None
        For a wide sparse table, which has only lines, each column's largest size.
    n_groups : int
    is_joint : list of bool
        Whether each of the `pieces` is in the dense block.
    recurring, slopes
        The terms that the errors of an earlier fit asked for.
    """

    n_features: int
    numbers: Numbers
    clocks: list[Clock]
    categories: list[Category]
    means: Floats
    sparse_scale: Floats | None
    n_groups: int
    is_joint: list[bool]
    recurring: list[Recurring] = field(default_factory=list)
    slopes: list[Slopes] = field(default_factory=list)

    @property
    def groupings(self) -> list[Category | Recurring]:
        """The columns that have an effect for each level or value."""
        return [*self.categories, *self.recurring]

    def slopes_by(self, grouping: Category | Recurring) -> list[Slopes]:
        """Return the slopes that vary by the levels of a column."""
        return [slopes for slopes in self.slopes if slopes.by == grouping.column]

    def pieces(self) -> list[list[Term]]:
        """Return the terms of the numbers, of the groups and of each grouping."""
        smooth = self.numbers.terms() + [t for c in self.clocks for t in c.terms()]
        if self.sparse_scale is not None:
            smooth = [Term(EACH_COLUMN, "line", self.n_features)]
        groups = [Term(NO_COLUMN, "group", self.n_groups)] if self.n_groups else []
        own = [
            grouping.terms() + [t for s in self.slopes_by(grouping) for t in s.terms()]
            for grouping in self.groupings
        ]
        return [smooth, groups, *own]

    def bundles(self) -> list[Ints]:
        """Return the places (levels, k) of sparse effects that come with slopes."""
        found, start = [], sum(self.sizes[i] for i in (0, 1) if not self.is_joint[i])
        for i, grouping in enumerate(self.groupings, 2):
            if self.is_joint[i]:
                continue
            stop = start + self.sizes[i]
            if slopes := self.slopes_by(grouping):
                n_levels, width = slopes[0].n_levels, sum(s.width for s in slopes)
                firsts = np.r_[start, stop - n_levels * np.arange(width, 0, -1)]
                found.append(firsts + np.arange(n_levels)[:, None])
            start = stop
        return found

    @cached_property
    def sizes(self) -> list[int]:
        """The number of coefficients in each of the `pieces`."""
        return [sum(term.size for term in piece) for piece in self.pieces()]

    @cached_property
    def n_joint(self) -> int:
        """The width of the dense block, which begins with the intercept."""
        return 1 + int(np.dot(self.sizes, self.is_joint))

    @cached_property
    def roles(self) -> Roles:
        """The role of each coefficient, with those of the dense block first."""
        pieces = self.pieces()
        order = sorted(range(len(pieces)), key=lambda i: not self.is_joint[i])
        terms = [term for i in order for term in pieces[i]]
        return Roles.of([Term(NO_COLUMN, "fixed"), *terms])

    def expand(self, parsed: Parsed, group: Ints | None = None) -> Basis:
        """Return the basis of some rows; without ``group`` they are of new groups."""
        n, columns = count_rows(parsed), as_columns(parsed)
        values, levels = self.values(columns), self.levels(columns)
        smooth, positions, leads = self.smooth_basis(values, levels, n)
        smooth -= self.means[:, None]
        gaps = np.isnan(positions)
        if gaps.any() or self.clocks:
            smooth[np.isnan(smooth)] = 0.0
        pieces: list[Entries | None] = [None, None]
        if self.sparse_scale is not None:
            pieces[0] = _scaled_entries(parsed, self.sparse_scale)
        elif not self.is_joint[0]:
            rows, kept = np.nonzero(smooth.T)
            pieces[0] = Entries(rows, kept, smooth[kept, rows])
        if group is not None:
            pieces[1] = Entries(np.arange(n), group, np.ones(n))
        is_new: list[Floats | Bools] = []
        for grouping, (codes, share) in zip(self.groupings, levels, strict=True):
            if isinstance(grouping, Category):
                labels = labels_of(columns, grouping.column)
                parts = [grouping.entries(labels, codes)]
                is_new.append(grouping.is_new(labels, codes))
            else:
                rows = np.flatnonzero(share)
                parts = [Entries(rows, codes[rows], share[rows])]
                is_new.append(1 - share**2)
            start = sum(term.size for term in grouping.terms())
            for slopes in self.slopes_by(grouping):
                own = slopes.entries(values[slopes.column], codes, share)
                parts.append(own._replace(columns=start + own.columns))
                start += slopes.n_levels * slopes.width
            pieces.append(Entries(*map(np.concatenate, zip(*parts, strict=True))))
        dense, rest = self._assemble(pieces, n)
        if self.is_joint[0]:
            dense[1 : 1 + len(smooth)] = smooth
        new_levels = np.array(is_new, dtype=np.float64).reshape(-1, n)
        return Basis(dense.T, rest, gaps, positions, new_levels, leads)

    def values(self, columns: list[Column]) -> dict[int, Floats]:
        """Return the numbers by column, with the clocks on an even scale of time."""
        times = {
            c.column: read_time(clipped_numbers(columns, c.column), c.notation)
            for c in self.clocks
        }
        others = [j for j in self.numbers.columns.tolist() if j not in times]
        return times | {j: clipped_numbers(columns, j) for j in others}

    def levels(self, columns: list[Column]) -> list[tuple[Ints, Floats]]:
        """Return each grouping's level of every row, and the row's share of that."""
        codes = [c.codes(labels_of(columns, c.column)) for c in self.categories]
        matches = [r.match(clipped_numbers(columns, r.column)) for r in self.recurring]
        return [(own, np.ones(len(own))) for own in codes] + matches

    def without_sparse_labels(self, parsed: Parsed) -> Parsed:
        """Return a table with the same dense block, which is quicker to expand."""
        if not isinstance(parsed, list):
            return parsed
        blank, columns = Labels(np.full(count_rows(parsed), -1), []), list(parsed)
        for i, category in enumerate(self.categories):
            if not self.is_joint[2 + i]:
                columns[category.column] = blank
        return columns

    def smooth_basis(
        self, values: dict[int, Floats], levels: list[tuple[Ints, Floats]], n: int
    ) -> tuple[Floats, Floats, Floats]:
        """Return the basis of numbers and clocks, the positions and the leads."""
        numbers = [values[j] for j in self.numbers.columns.tolist()]
        positions = self.numbers.positions(np.array(numbers).reshape(-1, n))
        blocks = self.numbers.basis(positions)
        for clock in self.clocks:
            series = levels[clock.series][0] if clock.n_series else None
            blocks += clock.basis(values[clock.column], series)
        leads = np.array([c.lead(values[c.column]) for c in self.clocks])
        return np.concatenate(blocks), positions, leads.reshape(-1, n)

    def _assemble(
        self, pieces: list[Entries | None], n: int
    ) -> tuple[Floats, sparse.csr_array | None]:
        dense, rest = np.zeros((self.n_joint, n)), []
        dense[0], start = 1.0, {True: 1, False: 0}
        for piece, size, joint in zip(pieces, self.sizes, self.is_joint, strict=True):
            if piece is not None and joint:
                dense[start[joint] + piece.columns, piece.rows] = piece.values
            elif piece is not None:
                rest.append(piece._replace(columns=start[joint] + piece.columns))
            start[joint] += size
        if not start[False]:
            return dense, None
        if not rest:
            return dense, sparse.csr_array((n, start[False]))
        rows, columns, values = map(np.concatenate, zip(*rest, strict=True))
        return dense, sparse.csr_array((values, (rows, columns)), (n, start[False]))


def as_columns(parsed: Parsed) -> list[Column]:
    """Return the columns of a table, or none if it is sparse and wide."""
    if isinstance(parsed, list):
        return parsed
    return list(parsed.toarray().T) if parsed.shape[1] <= MAX_JOINT else []


def clipped_numbers(columns: list[Column], j: int) -> Floats:
    """Return a numeric column, within a range in which differences are finite."""
    return numbers_of(columns, j).clip(-HUGE, HUGE)


def labels_of(columns: list[Column], j: int) -> Labels:
    """Return a categorical column."""
    column = columns[j]
    assert isinstance(column, Labels)
    return column


def _scaled_entries(parsed: Parsed, scale: Floats) -> Entries:
    table = sparse.coo_array(parsed)
    with np.errstate(over="ignore"):
        values = np.nan_to_num(table.data / scale[table.col]).clip(-2.0, 2.0)
    return Entries(table.row, table.col, values)

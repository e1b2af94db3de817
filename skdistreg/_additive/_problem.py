"""The training set of an additive model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from .._checks import Floats, Ints
from .._table._columns import Parsed, numbers_of, take_rows
from .._table._parsing import Kind
from .._table._reading import Labels
from .._table._support import DeclaredSupport

N_FOLDS = 10
SAMPLE = 5000  # rows that tell the moments of the basis functions well enough


class Extra(NamedTuple):
    """A term of a ``column`` that only some tables get; slopes vary ``by`` another."""

    kind: Literal["curve", "value", "day", "slope"]
    column: int
    by: int = -1


@dataclass(frozen=True)
class Extras:
    """How the terms of a table differ from the usual ones.

    It has some further ``terms``. Its ``idle`` clocks have only their cycles, and
    unless it ``drifts`` the others have only a line besides, as do the numbers that
    follow the time.
    """

    terms: frozenset[Extra] = frozenset()
    idle: frozenset[int] = frozenset()
    drifts: bool = True

    def of_kind(self, *kinds: str) -> list[Extra]:
        """Return some of the further terms, in a fixed order."""
        return sorted(term for term in self.terms if term.kind in kinds)


@dataclass(frozen=True, kw_only=True)
class AdditiveProblem:
    """Distinct training rows, in an order that depends on their values alone.

    Attributes
    ----------
    parsed, kinds
        The table, and the kind of each column.
    y : ndarray of shape (n,)
        The targets, with a typical value for each censored one.
    weight : ndarray of shape (n,)
        Positive, in any unit. Weights are neither evidence nor precision.
    n_parts : ndarray of shape (n,)
        The number of independent observations that each row stands for.
    support : DeclaredSupport
    ends : ndarray of shape (n, 2), optional
        The closed range in which each target lies.
    entry : ndarray of shape (n,), optional
        A row was only seen because its target exceeded this value.
    group : ndarray of shape (n,), optional
        Each row's group, if forecasts are for new groups.
    offset, exposure : int, optional
        The column that is added to the target, or that its mean is proportional to.
    time_order : ndarray of shape (n,), optional
        Each row's rank in time, if forecasts are for later rows.
    monotonic : ndarray of shape (d,), optional
        For each column, the direction (-1 or 1) in which it moves the forecast, or 0.
    extras : Extras
    direction, origin : float
        The caller's target is ``origin + direction * y``.
    """

    parsed: Parsed
    kinds: list[Kind]
    y: Floats
    weight: Floats
    n_parts: Ints
    support: DeclaredSupport
    ends: Floats | None = None
    entry: Floats | None = None
    group: Ints | None = None
    offset: int | None = None
    exposure: int | None = None
    time_order: Ints | None = None
    monotonic: Ints | None = None
    extras: Extras = Extras()
    direction: float = 1.0
    origin: float = 0.0

    @cached_property
    def evidence(self) -> Floats:
        """The weights, scaled to add up to Kish's effective sample size."""
        share = np.maximum(self.weight / self.weight.max(), 1e-100)
        share /= share.sum()
        return share * max(1 / np.sum(share**2 / self.n_parts), 2.0)

    @cached_property
    def offsets(self) -> Floats:
        """Each row's offset, which is 0 without such a column."""
        return column_or(self.parsed, self.offset, len(self.y), 0.0)

    @cached_property
    def exposures(self) -> Floats:
        """Each row's exposure, which is 1 without such a column."""
        return column_or(self.parsed, self.exposure, len(self.y), 1.0)

    @property
    def is_monotonic(self) -> bool:
        """Whether any column has a monotonic constraint."""
        return self.monotonic is not None and bool(np.any(self.monotonic))

    @property
    def has_zeros(self) -> bool:
        """Whether a target is known to be no more than 0."""
        return bool((self.y if self.ends is None else self.ends[:, 1]).min() <= 0)

    @property
    def is_censored(self) -> bool:
        """Whether any target is censored or had a delayed entry."""
        return self.ends is not None or self.entry is not None

    @cached_property
    def nested_columns(self) -> dict[int, bool]:
        """The categories whose levels each lie within one group, by their positions.

        A new group has new levels of those. The value tells whether the levels are
        the groups themselves.
        """
        if self.group is None or not isinstance(self.parsed, list):
            return {}
        found, n_groups = {}, len(np.unique(self.group))
        for j, column in enumerate(self.parsed):
            if isinstance(column, Labels):
                n_levels = len(np.unique(column.codes))
                if np.unique([column.codes, self.group], axis=1).shape[1] == n_levels:
                    found[j] = n_levels == n_groups
        return found

    def measured_from(self, origin: float, direction: float) -> Self:
        """Return the problem of the exact targets' distance from a value."""
        if (origin, direction) == (0, 1):
            return self
        bounds = direction * (np.r_[self.support.lower, self.support.upper] - origin)
        return replace(
            self,
            y=direction * (self.y - origin) + 0.0,
            support=replace(
                self.support,
                lower=bounds.min(keepdims=True),
                upper=bounds.max(keepdims=True),
            ),
            monotonic=None
            if self.monotonic is None
            else int(direction) * self.monotonic,
            direction=direction,
            origin=origin,
        )

    def folds(self) -> Ints:
        """Return each row's fold, which is the same for all rows of a group."""
        if self.group is None:
            return np.arange(len(self.y)) % N_FOLDS
        _, first, code = np.unique(self.group, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[code] % N_FOLDS

    def take(self, rows: Ints) -> Self:
        """Return the problem on some of the rows."""
        names = "y", "weight", "n_parts", "ends", "entry", "group", "time_order"
        arrays = {k: a[rows] for k in names if (a := getattr(self, k)) is not None}
        return replace(self, parsed=take_rows(self.parsed, rows), **arrays)


def column_or(parsed: Parsed, column: int | None, n: int, default: float) -> Floats:
    """Return a numeric column, or n times the default if ``column`` is None."""
    return np.full(n, default) if column is None else numbers_of(parsed, column)


def spaced_rows(n: int, limit: int) -> Ints:
    """Return at most ``limit`` of n positions, at equal steps."""
    size = min(n, limit)
    return np.arange(size) * n // size

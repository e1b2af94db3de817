"""The typed dataset that a fit reads once, and that all its methods start from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._censoring import informative_rows
from .._checks import Bools, Floats, Ints
from .._warning import warn_user
from ._columns import (
    Parsed,
    find_column,
    find_order,
    kept_columns,
    numbers_of,
    parse_columns,
    read_monotonic,
    take_rows,
)
from ._exposure import exposed_rows, warn_of_outlying_exposure
from ._filling import fill_outputs
from ._folds import latest_rows
from ._merging import Merged, merge_rows
from ._observed import Given, Observed
from ._parsing import Kind, declared_categories, find_zone, infer_kind, parse_sparse
from ._reading import Column, Labels, Table, flatten_rows, read_table
from ._spelling import merge_spacings
from ._support import DeclaredSupport, declare_support, with_evident_bounds


@dataclass(frozen=True, kw_only=True)
class Declared:
    """What an estimator's parameters of the same names say about the data.

    ``late_share`` is the share of the rows to hold out if they are in time order, or
    None for the usual one. Only a backbone takes more than two axes, or unscaled
    numbers.
    """

    categorical_features: object = "from_dtype"
    target_bounds: object = None
    integer_target: object = False
    offset_column: object = None
    exposure_column: object = None
    monotonic_cst: object = None
    validation_split: str = "random"
    late_share: float | None = None
    has_backbone: bool = False
    scales_inputs: bool = True

    @property
    def in_time_order(self) -> bool:
        return self.validation_split == "last"


@dataclass(frozen=True)
class DistinctRows:
    """The rows that count, with identical ones merged.

    Attributes
    ----------
    parsed : Parsed
        The columns of the rows of positive weight and exposure, in the caller's order.
    given_index : ndarray
        The positions of those rows in the caller's table.
    merged : Merged
        Which of them are distinct.
    observed : Observed
        The targets of the distinct rows.
    late : ndarray of bool, or None
        Which distinct rows are the latest, if those are to be held out.
    """

    table: Table
    parsed: Parsed
    given_index: Ints
    merged: Merged
    observed: Observed
    late: Bools | None

    @classmethod
    def of(
        cls,
        table: Table,
        parsed: Parsed,
        observed: Observed,
        exposure: int | None,
        declared: Declared,
    ) -> Self:
        """Drop the rows without exposure, merge identical ones, and fill y's gaps."""
        if exposure is not None:
            rows = exposed_rows(parsed, observed, exposure, table)
            parsed, observed = take_rows(parsed, rows), observed.take(rows)
        group, late = observed.group, None
        if declared.in_time_order and declared.late_share != 0:
            late = latest_rows(len(observed.y), group, declared.late_share)
        merged = merge_rows(
            parsed, observed.outcomes(), observed.weight, group, late, observed.ends
        )
        late = None if late is None else late[merged.index]
        distinct = observed.take(merged.index)
        if distinct.missing is not None:
            y = fill_outputs(take_rows(parsed, merged.index), distinct)
            distinct = replace(distinct, y=y)
        return cls(table, parsed, observed.index, merged, distinct, late)


@dataclass(frozen=True)
class Dataset:
    """A training set whose values have been read and checked.

    ``offset`` and ``exposure`` are positions of columns. ``raw`` has the columns before
    parsing, unless the table is sparse. ``from_dtype`` says that the categorical
    columns were found, and not declared. ``zones`` has the time zones of columns of
    dates, and ``monotonic`` the direction in which each column must move the forecast.
    ``orders`` has the levels of the ordered categories, which are read as numbers.
    ``row_shape`` is that of a row of X, if it had several axes.
    """

    rows: DistinctRows
    kinds: list[Kind]
    support: DeclaredSupport
    offset: int | None
    exposure: int | None
    in_time_order: bool
    monotonic: Ints | None
    raw: list[Column] = field(default_factory=list)
    from_dtype: bool = False
    zones: dict[int, str] = field(default_factory=dict)
    orders: dict[int, list[str]] = field(default_factory=dict)
    row_shape: list[int] | None = None

    @property
    def constrained(self) -> list[int]:
        """The positions of the columns that have a monotonic constraint."""
        return [] if self.monotonic is None else np.flatnonzero(self.monotonic).tolist()

    def of_output(self, given: Given, declared: Declared) -> Self:
        """Return the dataset of one output, as that is ``given`` and declared."""
        rows, y = self.rows, given.targets(self.rows.table.shape[0])
        support = declare_support(y, declared.target_bounds, declared.integer_target)
        observed, parsed = Observed.of(given, y, support), rows.parsed
        if len(observed.index) < len(rows.given_index):
            parsed = take_rows(parsed, rows.given_index.searchsorted(observed.index))
        rows = DistinctRows.of(rows.table, parsed, observed, None, declared)
        return replace(self, rows=rows, support=support)

    @cached_property
    def evident_support(self) -> DeclaredSupport:
        """The support with the further bounds that the targets show.

        Exact targets show one wherever they pile up on an end. Censored ones, such as
        lifetimes, have a bound of 0 unless one of their ranges reaches below.
        """
        observed, support = self.rows.observed, self.support
        if observed.ends is not None:
            if observed.ends.min() < 0:
                return support
            return replace(support, lower=np.nan_to_num(support.lower, neginf=0.0))
        return with_evident_bounds(support, observed.y, self.rows.merged.count)


def _warn_of_events(y: Floats) -> None:
    """Warn of two outputs that look like times, and whether each ended in an event."""
    is_flag = np.isin(y, [0, 1]).all(axis=0) if y.shape[1] == 2 else np.zeros(1, bool)
    if is_flag.sum() == 1 and y.min() >= 0:
        warn_user(
            "y has a column of 0 and 1 beside a positive one, and both are forecast as "
            "outputs. If they are times and events, pass "
            "censored_target(time, np.where(event, time, np.inf)) as y."
        )


def _warn_of_hidden_spread(observed: Observed) -> None:
    """Warn of censored targets that show too few values to tell a distribution."""
    if observed.ends is None:
        return
    seen = informative_rows(observed.ends[:, 0], observed.ends[:, 1], observed.weight)
    if (n_values := len(np.unique(observed.y[seen]))) < 3:
        warn_user(
            f"Censoring leaves y with {n_values} distinct observed value(s), which "
            "cannot show how the targets spread. Forecasts are guesses, except for the "
            "chance of passing the censoring limits. Gather more uncensored targets."
        )


def read_dataset(given: Given, declared: Declared, owner: str) -> Dataset:
    """Read the arguments of ``fit``. Messages name the class ``owner``.

    Rows of weight zero are dropped and identical rows merged before any statistic is
    taken, so integer weights and repeated rows, in any order, give the same result.
    """
    shape = list(getattr(given.X, "shape", ()))
    row_shape = shape[1:] if declared.has_backbone and len(shape) > 2 else None
    table = read_table(flatten_rows(given.X, row_shape, "X"), owner)
    y = given.targets(table.shape[0])
    if len(y) < 2:
        raise ValueError(f"Found 1 sample, while {owner} needs at least 2.")
    support = declare_support(y, declared.target_bounds, declared.integer_target)
    categorical = declared_categories(declared.categorical_features, table)
    observed = Observed.of(given, y, support)
    _warn_of_events(observed.y)
    _warn_of_hidden_spread(observed)
    offset = find_column(declared.offset_column, table, "offset_column")
    exposure = find_column(declared.exposure_column, table, "exposure_column")
    if offset is not None and exposure is not None:
        raise ValueError(
            "Give offset_column or exposure_column, not both: a target cannot be "
            "proportional to its exposure and have an offset."
        )
    if offset is not None and observed.entry is not None:
        raise ValueError(
            "offset_column cannot be combined with targets that have an entry."
        )
    raw: list[Column] = []
    zones: dict[int, str] = {}
    orders: dict[int, list[str]] = {}
    kinds: list[Kind] = ["number"] * table.shape[1]
    if table.is_sparse:
        if categorical is not None and categorical.any():
            raise ValueError("categorical_features needs a dense X, got a sparse one.")
        parsed = parse_sparse(table.data[observed.index], table)
    else:
        raw = kept_columns(table, observed.index)
        for j, column in enumerate(raw):
            is_category = None if categorical is None else categorical[j]
            kinds[j] = infer_kind(column, is_category, table.title(j))
            if j in (offset, exposure) and kinds[j] != "number":
                role = "offset" if j == offset else "exposure"
                raise ValueError(
                    f"{table.title(j)} is the {role}, so it must hold numbers, but it "
                    f"was read as a {kinds[j]}. Convert it."
                )
            if kinds[j] == "date" and (zone := find_zone(column, table, j)):
                zones[j] = zone
            if kinds[j] == "category" and len(order := find_order(table, j)) > 2:
                kinds[j], orders[j] = "number", order
        parsed = [
            merge_spacings(column) if isinstance(column, Labels) else column
            for column in parse_columns(table, raw, kinds, zones, orders)
        ]
    monotonic = read_monotonic(declared.monotonic_cst, table, kinds, [offset, exposure])
    if monotonic is not None and observed.y.shape[1] > 1:
        raise ValueError("monotonic_cst needs a single output, but y has several.")
    rows = DistinctRows.of(table, parsed, observed, exposure, declared)
    if exposure is not None:
        _check_exposure(rows, exposure, support)
    return Dataset(
        rows,
        kinds,
        support,
        offset,
        exposure,
        declared.in_time_order,
        monotonic,
        raw,
        categorical is None,
        zones,
        orders,
        row_shape,
    )


def _check_exposure(rows: DistinctRows, column: int, support: DeclaredSupport) -> None:
    if support.lower.item() > 0 or support.upper.item() < 0:
        raise ValueError(
            "With exposure_column, target_bounds must allow 0, which is the target at "
            "no exposure."
        )
    exposure = numbers_of(rows.parsed, column)[rows.merged.index]
    warn_of_outlying_exposure(
        exposure, rows.observed.y[:, 0], rows.merged.shares(), rows.table.title(column)
    )

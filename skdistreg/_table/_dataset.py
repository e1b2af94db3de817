"""The typed dataset that a fit reads once, and that all its methods start from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._censoring import informative_rows
from .._checks import Bools, Floats, Ints
from .._warning import warn_user
from ._columns import Parsed, numbers_of, read_exposure, take_rows
from ._filling import fill_outputs
from ._folds import latest_rows
from ._merging import Merged, merge_rows
from ._observed import Given, Observed
from ._outliers import find_outliers
from ._parsing import Kind, find_zone, infer_kind, parse_labels, parse_sparse
from ._reading import Labels, Table, read_table
from ._schema import Declared, Schema, check_time_zones
from ._spelling import merge_spacings
from ._support import DeclaredSupport, declare_support, with_evident_bounds

_RATE_TOLERANCE = 0.1  # by which a few large exposures may lower the overall rate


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
            rows = _exposed_rows(parsed, observed, exposure, table)
            parsed, observed = take_rows(parsed, rows), observed.take(rows)
        late = None
        if declared.in_time_order and declared.late_share != 0:
            late = latest_rows(len(observed.y), observed.group, declared.late_share)
        merged = merge_rows(parsed, observed, late)
        late = None if late is None else late[merged.index]
        distinct = observed.take(merged.index)
        if distinct.missing is not None:
            y = fill_outputs(take_rows(parsed, merged.index), distinct)
            distinct = replace(distinct, y=y)
        return cls(table, parsed, observed.index, merged, distinct, late)


@dataclass(frozen=True)
class Dataset:
    """A training set whose values have been read and checked.

    ``offset`` and ``exposure`` are positions of columns. ``is_declared`` tells which
    columns the user called categorical, by name or by dtype.
    """

    rows: DistinctRows
    schema: Schema
    kinds: list[Kind]
    support: DeclaredSupport
    offset: int | None
    exposure: int | None
    in_time_order: bool
    is_declared: list[bool] = field(default_factory=list)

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
    X, row_shape = given.X, None
    if declared.has_backbone and len(shape := list(getattr(X, "shape", ()))) > 2:
        X, row_shape = np.asarray(X).reshape(shape[0], -1), shape[1:]
    table = read_table(X, owner)
    y = given.targets(table.shape[0])
    if len(y) < 2:
        raise ValueError(f"Found 1 sample, while {owner} needs at least 2.")
    support = declare_support(y, declared.target_bounds, declared.integer_target)
    categorical = declared.categories(table)
    observed = Observed.of(given, y, support)
    _warn_of_events(observed.y)
    _warn_of_hidden_spread(observed)
    offset, exposure = declared.offset_and_exposure(table)
    if offset is not None and exposure is not None:
        raise ValueError(
            "Give offset_column or exposure_column, not both: a target cannot be "
            "proportional to its exposure and have an offset."
        )
    if offset is not None and observed.entry is not None:
        raise ValueError(
            "offset_column cannot be combined with targets that have an entry."
        )
    raw = [] if table.is_sparse else table.columns(observed.index)
    kinds: list[Kind] = ["number"] * table.shape[1]
    zones, orders = {}, {}
    for j, column in enumerate(raw):
        is_category = None if categorical is None else categorical[j]
        kinds[j] = infer_kind(column, is_category, title := table.title(j))
        if j in (offset, exposure) and kinds[j] != "number":
            raise ValueError(
                f"{title} is the {'offset' if j == offset else 'exposure'}, so it must "
                f"hold numbers, but it was read as a {kinds[j]}. Convert it."
            )
        if kinds[j] == "date" and (zone := find_zone(column, table, j)):
            zones[j] = zone
        if kinds[j] == "category":
            ranked = parse_labels(table.ordered_levels(j), title)
            if len(order := [ranked.levels[c] for c in ranked.codes if c >= 0]) > 2:
                kinds[j], orders[j] = "number", order
    schema = Schema(
        n_features=int(table.shape[1]),
        feature_names=table.feature_names,
        sparse=table.is_sparse,
        column_labels=table.column_labels,
        row_shape=row_shape,
        from_dtype=categorical is None,
        zoned=check_time_zones(table, raw, kinds) or None,
        zones=zones,
        orders=orders,
        monotonic=declared.directions(table),
    )
    if table.is_sparse:
        if categorical is not None and categorical.any():
            raise ValueError("categorical_features needs a dense X, got a sparse one.")
        parsed = parse_sparse(table.data[observed.index], table)
    else:
        parsed = schema.parse(table, raw, kinds)
        parsed = [merge_spacings(c) if isinstance(c, Labels) else c for c in parsed]
    for j in schema.constrained:
        if (has_role := j in (offset, exposure)) or kinds[j] == "category":
            role = "the offset or the exposure" if has_role else "categorical"
            raise ValueError(
                f"monotonic_cst constrains {table.title(j)}, which is {role}."
            )
    if schema.monotonic and observed.y.shape[1] > 1:
        raise ValueError("monotonic_cst needs a single output, but y has several.")
    rows = DistinctRows.of(table, parsed, observed, exposure, declared)
    if exposure is not None:
        _check_exposure(rows, exposure, support)
    meant = [
        not schema.from_dtype or getattr(c, "holder", "") == "category" for c in raw
    ]
    in_order = declared.in_time_order
    return Dataset(rows, schema, kinds, support, offset, exposure, in_order, meant)


def _exposed_rows(
    parsed: Parsed, observed: Observed, column: int, table: Table
) -> Ints:
    """Return the rows that have any exposure. The others' targets must be 0."""
    exposure, title = read_exposure(parsed, column, table), table.title(column)
    if observed.y.shape[1] > 1 or observed.ends is not None:
        raise ValueError(
            f"{title} is the exposure, which needs a single target that is not "
            "censored."
        )
    if (wrong := (exposure == 0) & (observed.y[:, 0] != 0)).any():
        raise ValueError(
            f"{title} is the exposure, and is 0 in row {observed.index[wrong][0]}, "
            f"whose target is {observed.y[wrong][0, 0]:g}. Without exposure the target "
            "must be 0."
        )
    if not exposure.any():
        raise ValueError(f"{title} is the exposure, but is 0 in every row.")
    return np.flatnonzero(exposure)


def _check_exposure(rows: DistinctRows, column: int, support: DeclaredSupport) -> None:
    """Check the bounds, and warn if a few absurd exposures decide the overall rate."""
    if support.lower.item() > 0 or support.upper.item() < 0:
        raise ValueError(
            "With exposure_column, target_bounds must allow 0, which is the target at "
            "no exposure."
        )
    exposure = numbers_of(rows.parsed, column)[rows.merged.index]
    y, weight = np.abs(rows.observed.y[:, 0]), rows.merged.shares()
    outliers = find_outliers(exposure, np.ones(len(y)))
    others = np.delete(np.arange(len(y)), outliers)
    overall = weight @ y / (weight @ exposure)
    usual = weight[others] @ y[others] / (weight[others] @ exposure[others])
    if overall < (1 - _RATE_TOLERANCE) * usual:
        warn_user(
            f"{rows.table.title(column)} is the exposure and holds "
            f"{exposure[outliers[0]]:g}, while all but {len(outliers)} of its values "
            f"are at most {exposure[others].max():g}. That lowers the overall rate "
            f"from {usual:.3g} to {overall:.3g}, and every forecast with it. Correct "
            "or drop such rows if they are errors."
        )

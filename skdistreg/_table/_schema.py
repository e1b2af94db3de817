"""What the parameters and a first fit say of the columns, by which tables are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from .._checks import Bools
from .._warning import warn_user
from ._columns import find_column, numbers_of
from ._parsing import Kind, on_local_clock, parse, parse_labels, time_zones
from ._reading import (
    Column,
    Table,
    TableLike,
    are_records,
    from_records,
    read_table,
)
from ._spelling import match_levels

_NAMES_DIFFER = "The feature names should match those that were passed during fit.\n"
_ORDER_DIFFERS = "Feature names must be in the same order as they were in fit.\n"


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

    def offset_and_exposure(self, table: Table) -> list[int | None]:
        """Return the positions of those two columns."""
        names = "offset_column", "exposure_column"
        return [find_column(getattr(self, name), table, name) for name in names]

    def categories(self, table: Table) -> Bools | None:
        """Return ``categorical_features`` as a mask, or None for "from_dtype"."""
        spec, width = self.categorical_features, table.shape[1]
        if isinstance(spec, str) and spec == "from_dtype":
            return None
        chosen = np.asarray(np.asarray([] if spec is None else spec).tolist())
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biuU"):
            raise ValueError(
                'categorical_features must be "from_dtype", None, or a list of column '
                f"indices, column names or booleans, got {spec!r}."
            )
        if chosen.dtype.kind == "b":
            if len(chosen) != width:
                raise ValueError(
                    "categorical_features as a boolean mask must have shape "
                    f"({width},), got {chosen.shape}."
                )
            return chosen
        if chosen.dtype.kind == "U":
            if table.feature_names is None:
                raise ValueError(
                    "categorical_features holds names, but X has no feature names."
                )
            if unknown := sorted(set(chosen.tolist()) - set(table.feature_names)):
                raise ValueError(
                    f"categorical_features names {unknown}, which X lacks."
                )
            return np.isin(table.feature_names, chosen)
        if np.any((chosen < 0) | (chosen >= width)):
            raise ValueError(
                f"categorical_features as indices must be in [0, {width - 1}], "
                f"got {spec!r}."
            )
        return np.isin(np.arange(width), chosen)

    def directions(self, table: Table) -> list[int] | None:
        """Return each column's direction, -1, 0 or 1, or None if none has any."""
        if (spec := self.monotonic_cst) is None:
            return None
        width = table.shape[1]
        if isinstance(spec, Mapping):
            name = "Each key of monotonic_cst"
            signs = {find_column(key, table, name): v for key, v in spec.items()}
            spec = [signs.get(j, 0) for j in range(width)]
        given = np.asarray(spec, dtype=object)
        if given.shape != (width,) or not all(sign in (-1, 0, 1) for sign in given):
            raise ValueError(
                f"monotonic_cst must give -1, 0 or 1 for each of the {width} columns "
                f"of X, or be a dict of those by name, got {self.monotonic_cst!r}."
            )
        return [int(sign) for sign in given] if given.any() else None


@dataclass(frozen=True, kw_only=True)
class Schema:
    """What a first fit found in its table. Stored models hold these fields."""

    n_features: int
    feature_names: list[str] | None
    sparse: bool
    column_labels: list[str] | None = None  # a frame's names, if they were not text
    row_shape: list[int] | None = None  # if a row of X had several axes
    from_dtype: bool = False  # whether the categories were found, not declared
    zoned: list[bool | None] | None = None  # see `check_time_zones`
    zones: dict[int, str] = field(default_factory=dict)  # whose clocks dates follow
    orders: dict[int, list[str]] = field(default_factory=dict)  # levels read as ranks
    monotonic: list[int] | None = None  # each column's direction, if any has one

    @property
    def constrained(self) -> list[int]:
        """The positions of the columns that have a monotonic constraint."""
        return [j for j, sign in enumerate(self.monotonic or []) if sign]

    def table(self, X: TableLike, owner: str, name: str = "X") -> Table:
        """Check that X has the columns of fit, or pick them from a list of dicts."""
        if self.row_shape is not None:
            if list((array := np.asarray(X)).shape[1:]) != self.row_shape:
                raise ValueError(
                    f"Each row of {name} must have the shape {tuple(self.row_shape)}, "
                    f"as in fit, but {name} has the shape {array.shape}."
                )
            X = array.reshape(len(array), -1)
        if are_records(X) and (keys := self.feature_names or self.column_labels):
            return from_records(X, keys, name)
        try:
            table = read_table(X, owner, name)
            _check_names(table.feature_names, self.feature_names, owner)
            if table.shape[1] != self.n_features:
                raise ValueError(
                    f"X has {table.shape[1]} features, but {owner} is expecting "
                    f"{self.n_features} features as input."
                )
            table = replace(table, feature_names=self.feature_names)
            if self.column_labels is not None:
                _check_labels(table, self.column_labels)
        except ValueError as error:
            if name == "X":
                raise
            raise ValueError(f"Invalid {name}. {error}") from error
        return table

    def parse(
        self, table: Table, columns: list[Column], kinds: list[Kind]
    ) -> list[Column]:
        """Read each of a table's columns as its kind."""
        parsed: list[Column] = []
        for j, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
            if j in self.orders:
                labels = parse_labels(column, table.title(j))
                places = match_levels(labels.levels, self.orders[j])[labels.codes]
                parsed.append(np.where(places, places - 1.0, np.nan))
            else:
                parsed.append(parse(column, kind, table.title(j)))
            if j in self.zones:
                parsed[j] = on_local_clock(numbers_of(parsed, j), self.zones[j])
        return parsed


def check_time_zones(
    table: Table,
    columns: list[Column],
    kinds: list[Kind],
    fitted: list[bool | None] | None = None,
) -> list[bool | None]:
    """Return whether each column's dates have a time zone, and warn if that varies.

    ``fitted`` is the result for the training table. An entry is None for a column
    without dates, or with dates of both sorts.
    """
    zoned: list[bool | None] = [None] * len(columns)
    for j in [j for j, kind in enumerate(kinds) if kind == "date"]:
        found = {zone is not None for zone in time_zones(columns[j], table, j)}
        zoned[j] = next(iter(found)) if len(found) == 1 else None
        if len(found) == 2:
            cause = "times both with and without a time zone"
        elif fitted and {zoned[j], fitted[j]} == {True, False}:
            sorts = ("with", "without") if zoned[j] else ("without", "with")
            cause = "times {} a time zone, but held times {} one in fit".format(*sorts)
        else:
            continue
        seconds = np.asarray(parse(columns[j], "date", table.title(j)))
        first = np.datetime64(int(seconds[~np.isnan(seconds)][0]), "s")
        warn_user(
            f"{table.title(j)} holds {cause}. Times without a zone are taken as UTC, "
            f"and its first time is read as {first} UTC. "
            "Give all of them a zone, or none, for example with column.dt.tz_localize."
        )
    return zoned


def _check_names(given: list[str] | None, fitted: list[str] | None, owner: str) -> None:
    """Compare column names with those of fit, in scikit-learn's words."""
    if given == fitted:
        return
    if given is None or fitted is None:
        has, had = ("has", "without") if given else ("does not have valid", "with")
        warn_user(f"X {has} feature names, but {owner} was fitted {had} feature names")
        return
    differences = {
        "unseen at fit time": sorted(set(given) - set(fitted)),
        "seen at fit time, yet now missing": sorted(set(fitted) - set(given)),
    }
    listed = "".join(
        f"Feature names {kind}:\n" + "".join(f"- {name}\n" for name in names[:5])
        for kind, names in differences.items()
        if names
    )
    raise ValueError(_NAMES_DIFFER + (listed or _ORDER_DIFFERS))


def _check_labels(table: Table, fitted: list[str]) -> None:
    """Compare column names that are not text, which scikit-learn ignores."""
    labels = table.column_labels
    if labels is None or labels == fitted:
        return
    given, expected = next(
        (a, b) for a, b in zip(labels, fitted, strict=True) if a != b
    )
    difference = f"{table.name} has column {given} where fit had column {expected}"
    if sorted(labels) == sorted(fitted):
        raise ValueError(
            f"{_NAMES_DIFFER}{_ORDER_DIFFERS}{difference}. Select the columns of fit, "
            f"or pass {table.name}.to_numpy() if the positions are right."
        )
    # A frame that was made from an array has only these, which say nothing.
    positions = [str(j) for j in range(len(fitted))]
    if positions not in (labels, fitted):
        warn_user(
            f"{difference}. Columns are matched by position: select those of fit, or "
            f"pass {table.name}.to_numpy() if the positions are right."
        )

"""Read one column of a user's table, or add some, keeping the table's type."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._checks import Floats, Ints
from .._table import TableLike
from .._table._columns import find_column, with_numbers
from .._table._parsing import by_key, find_zone, parse
from .._table._reading import (
    Column,
    Labels,
    Table,
    are_records,
    from_records,
    read_table,
)
from .._table._spelling import match_levels


def frame_library(X: TableLike) -> str | None:
    """Return the name of the library whose frame X is, if it is one."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return str(frame.implementation.value) if isinstance(frame, nw.DataFrame) else None


@dataclass(frozen=True)
class ColumnType:
    """The dtype of a frame's column, in plain values.

    ``name`` is that of narwhals' class, "Number", or "Object" for any other type.
    """

    name: str = "Object"
    levels: list[Any] = field(default_factory=list)
    time_unit: Any = None
    time_zone: str | None = None

    def series(self, table: Table, j: int, library: Any) -> nw.Series:
        """Return column j of a table of objects, in this type whatever it holds."""
        new = partial(nw.new_series, "", backend=library)
        objects = table.data[:, j].tolist()
        # Whole numbers may be the estimator's categories, or too large for a float.
        types = {*map(type, objects)}
        is_whole = types in ({int}, {bool}) and np.array(objects).dtype.kind in "ib"
        if self.name == "Object" or (self.name == "Number" and is_whole):
            return new(objects)
        kinds = {"Number": "number", "Duration": "duration"}
        kind = "date" if self.name.startswith("Date") else kinds.get(self.name)
        column = parse(read_column(table, j), kind or "category", table.title(j))
        if isinstance(column, Labels):
            return self._labels(column, library)
        if kind == "number":
            return new(column.astype(np.float64))
        ticks = np.rint(column * 1e6)
        if kind == "duration":
            return new(ticks.astype("m8[us]")).cast(nw.Duration(self.time_unit))
        dates = new(ticks.astype("M8[us]"))
        if self.name == "Date":
            return dates.cast(nw.Date())
        dates = dates.cast(nw.Datetime(self.time_unit))
        if self.time_zone is None:
            return dates
        return dates.dt.replace_time_zone("UTC").dt.convert_time_zone(self.time_zone)

    def _labels(self, column: Labels, library: Any) -> nw.Series:
        """Return text, or the categories of fit with a gap for any other."""
        new, levels = partial(nw.new_series, "", backend=library), column.levels
        codes = column.codes
        if self.name != "String":
            levels = self.levels
            known = by_key(np.arange(len(levels)), levels, "")
            codes = level_positions(column, [known.levels[c] for c in known.codes])
        values = [None if code < 0 else levels[code] for code in codes]
        if self.name == "String":
            return new(values, nw.String())
        if library == "pandas":
            pandas = nw.Implementation.PANDAS.to_native_namespace()
            return new(pandas.Categorical(values, levels, self.name == "Enum"))
        if library == "polars" and self.name == "Enum":
            return new(values, nw.Enum(levels))
        return new(values).cast(nw.String()).cast(nw.Categorical())


def column_types(table: Table) -> list[ColumnType] | None:
    """Return the types of a frame's columns, if they have names."""
    if table.feature_names is None:
        return None
    types = []
    for j, dtype in enumerate(nw.from_native(table.data).schema.dtypes()):
        found, name = ColumnType(), type(dtype).__name__
        if dtype.is_numeric() or name == "Boolean":
            found = ColumnType("Number")
        elif name in ("Categorical", "Enum"):
            own = getattr(dtype, "categories", None)
            levels = list(own or cast(Labels, read_column(table, j)).levels)
            levels = [level for level in levels if level is not None]
            if {*map(type, levels)} <= {str, int, float, bool}:  # which can be stored
                found = ColumnType(name, levels)
        elif name in ("String", "Date", "Datetime", "Duration"):
            unit, zone = (getattr(dtype, k, None) for k in ("time_unit", "time_zone"))
            zone = zone and (find_zone(read_column(table, j), table, j) or zone)
            found = ColumnType(name, [], unit, zone)
        types.append(found)
    return types


def as_frame(
    records: TableLike, names: list[str], types: list[ColumnType] | None, library: Any
) -> TableLike:
    """Return a list of dicts as a library's frame, with columns of the given types."""
    table = from_records(records, names, "X")
    types = types or [ColumnType()] * len(names)
    columns = {n: types[j].series(table, j, library) for j, n in enumerate(names)}
    return nw.from_dict(columns).to_native()


def read_column(table: Table, j: int) -> Column:
    """Return one column, without reading the others."""
    by_position = getattr(table.data, "iloc", table.data)
    return Table(by_position[:, [j]], "X", None).columns()[0]


def with_constant_column(X: TableLike, j: int, value: float, owner: str) -> TableLike:
    """Return a copy of X in which column j holds one value."""
    table = read_table(X, owner).data
    values = np.full(table.shape[0], value)
    if sparse.issparse(table):
        return sparse.csr_array(with_numbers(sparse.csr_array(table), j, values))
    if isinstance(table, nw.DataFrame):
        return table.with_columns(nw.lit(value).alias(table.columns[j])).to_native()
    table = table.copy()
    if isinstance(table, np.ndarray):
        table[:, j] = value
    else:
        table.isetitem(j, values)
    return table


def read_levels(
    X: TableLike,
    column: object,
    parameter: str,
    owner: str,
    names: list[str] | None = None,
) -> Labels:
    """Return the column with this name or position, read as a category.

    ``names`` are those of the columns in fit, by which a list of dicts is read.
    """
    if names and are_records(X):
        table = from_records(X, names, "X")
    else:
        table = read_table(X, owner)
    j = find_column(column, table, parameter)
    assert j is not None
    labels = parse(read_column(table, j), "category", table.title(j))
    assert isinstance(labels, Labels)
    return labels


def level_positions(labels: Labels, known: Sequence[str | None]) -> Ints:
    """Return each row's position among the known levels, or -1 if it has none.

    Other spellings of a level match it as they do in an estimator's features.
    """
    return match_levels(labels.levels, known)[labels.codes] - 1


def append_columns(X: TableLike, values: Floats, stem: str, owner: str) -> TableLike:
    """Return X with the columns of ``values`` (n, k) added, under unused names."""
    table = read_table(X, owner).data
    if sparse.issparse(table):
        return sparse.hstack([table, sparse.csr_array(values)], format="csr")
    if isinstance(table, np.ndarray):
        is_numeric = table.dtype.kind in "biuf"
        return np.hstack([table if is_numeric else table.astype(object), values])
    while any(str(name).startswith(stem) for name in table.columns):
        stem += "_"
    added = {f"{stem}{j}": column for j, column in enumerate(values.T)}
    if not isinstance(table, nw.DataFrame):
        # pandas allows a mix of text and other names, which scikit-learn refuses.
        return table.rename(columns=str).assign(**added)
    backend = table.implementation
    series = [nw.new_series(name, v, backend=backend) for name, v in added.items()]
    return table.with_columns(*series).to_native()


def append_keys(records: Any, values: Floats, model: Any) -> Any:
    """Return a list of dicts with ``values`` (n, k) as a model's last k columns."""
    keys = model.feature_names_in_[-values.shape[1] :]
    added = (dict(zip(keys, row, strict=True)) for row in values)
    return [{**record, **new} for record, new in zip(records, added, strict=True)]

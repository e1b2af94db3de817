"""Read one column of a user's table, or add some, keeping the table's type."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._checks import Floats
from .._table import TableLike, _spelling
from .._table._columns import find_column, with_numbers
from .._table._parsing import parse
from .._table._reading import (
    Column,
    Labels,
    Table,
    are_records,
    from_records,
    read_table,
)
from ..distributions._internal import Ints


def frame_library(X: TableLike) -> str | None:
    """Return the name of the library whose frame X is, if it is one."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return str(frame.implementation.value) if isinstance(frame, nw.DataFrame) else None


def as_frame(X: TableLike, names: Sequence[str] | None, library: Any) -> TableLike:
    """Return a list of dicts as a library's frame, and any other table as it is."""
    if names is None or library is None or not are_records(X):
        return X
    columns = from_records(X, list(names), "X").T.tolist()
    return nw.from_dict(
        dict(zip(names, columns, strict=True)), backend=library
    ).to_native()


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
    is_listed = names and are_records(X)
    table = (
        Table(from_records(X, names, "X"), "X", names)
        if names and is_listed
        else read_table(X, owner)
    )
    j = find_column(column, table, parameter)
    assert j is not None
    labels = parse(read_column(table, j), "category", table.title(j))
    assert isinstance(labels, Labels)
    return labels


def match_levels(labels: Labels, known: Sequence[str | None]) -> Ints:
    """Return each row's position among the known levels, or -1 if it has none.

    Other spellings of a level match it as they do in an estimator's features.
    """
    return _spelling.match_levels(labels.levels, known)[labels.codes] - 1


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

"""Copies of a table's rows, in which one column runs over a grid of its own values."""

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._meta._columns import read_column
from .._table import TableLike
from .._table._parsing import infer_kind, parse
from .._table._reading import Labels, Table
from ..distributions._internal import Ints


def choose_grid(table: Table, j: int, n_points: int) -> tuple[NDArray, Ints]:
    """Return some values of column j, and for each a row that holds it.

    The values are floats, dates or text. If the column has gaps, one more row follows,
    which has a gap.
    """
    column, title = read_column(table, j), table.title(j)
    kind = infer_kind(column, None, title)
    parsed = parse(column, kind, title)
    if isinstance(parsed, Labels):
        numbers = np.where(parsed.codes < 0, np.nan, parsed.codes)
    else:
        numbers = np.asarray(parsed, dtype=np.float64)
    known, gaps = np.flatnonzero(~np.isnan(numbers)), np.flatnonzero(np.isnan(numbers))
    if not len(known):
        raise ValueError(f"{title} has only missing values.")
    values, first, counts = np.unique(
        numbers[known], return_index=True, return_counts=True
    )
    chosen = np.sort(np.argsort(-counts, kind="stable")[:n_points])
    if isinstance(parsed, Labels):
        values = np.array(parsed.levels, dtype=str)[values.astype(np.intp)]
    elif len(values) > n_points:  # evenly spaced, without the extremes
        low, high = np.quantile(numbers[known], [0.01, 0.99], method="nearest")
        chosen = np.unique(values.searchsorted(np.linspace(low, high, n_points)))
    if kind == "date":
        values = np.round(1e6 * values).astype("M8[us]")
    return values[chosen], np.r_[known[first[chosen]], gaps[:1]]


def with_values_from(table: Table, rows: Ints, j: int, donors: Ints) -> TableLike:
    """Return some rows, with column j taken from others so that it keeps its type."""
    data = table.data
    if isinstance(data, nw.DataFrame):
        return data[rows].with_columns(data[:, j][donors]).to_native()
    if isinstance(data, np.ndarray) or sparse.issparse(data):
        parts = [data[rows, :j], data[donors, j : j + 1], data[rows, j + 1 :]]
        return sparse.hstack(parts, "csr") if table.is_sparse else np.hstack(parts)
    frame = data.iloc[rows].reset_index(drop=True)
    frame.isetitem(j, data.iloc[donors, j].reset_index(drop=True))
    return frame

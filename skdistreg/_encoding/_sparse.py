"""Encode a sparse matrix without filling it: scaled, not centred, all plain."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csc_array, csr_array, hstack

from .._checks import Floats, Ints
from .._table._merging import Merged
from ._layout import Layout
from ._scaling import soft_clip

_SAMPLE = 2000  # entries of a column that its scale needs


@dataclass(frozen=True)
class SparseEncoding:
    """How the d columns of a sparse matrix are encoded."""

    layout: Layout
    scale: Floats  # (d,), 0 for a constant column
    indicators: NDArray[np.int64]  # the columns that get a flag for missing values
    kind: Literal["sparse"] = "sparse"


def fit_sparse(X: csr_array, merged: Merged) -> SparseEncoding:
    """Describe the encoding from the distinct rows. A constant column has scale 0."""
    by_column = X[merged.index].tocsc()
    n_rows, n_columns = by_column.shape
    missing = np.isnan(by_column.data)
    gaps = np.searchsorted(by_column.indptr, np.flatnonzero(missing), side="right") - 1
    n_missing = np.bincount(gaps, minlength=n_columns)
    by_column.data[missing] = 0.0
    by_column.eliminate_zeros()

    scale = _typical_sizes(by_column, merged.shares())
    n_stored = np.diff(by_column.indptr)
    for j in np.flatnonzero((n_stored > 0) & (n_stored + n_missing == n_rows)):
        values = by_column.data[by_column.indptr[j] : by_column.indptr[j + 1]]
        if values.min() == values.max():
            scale[j] = 0.0
    indicators = np.flatnonzero((n_missing > 0) & (n_missing < n_rows))
    n_plain = int(n_columns) + len(indicators)
    return SparseEncoding(Layout(0, n_plain, []), scale, indicators.astype(np.int64))


def encode_sparse(
    X: csr_array, encoding: SparseEncoding, index: Ints, dtype: DTypeLike
) -> csr_array:
    """Encode the rows ``index``: scaled values, then indicators of missing ones."""
    out = X[index]
    flags = out[:, encoding.indicators]
    flags.data = np.isnan(flags.data).astype(dtype)
    scale = np.where(encoding.scale > 0, encoding.scale, np.inf)
    with np.errstate(over="ignore"):
        out.data /= scale[out.indices]
    out.data[np.isnan(out.data)] = 0.0
    out.data = soft_clip(out.data).astype(dtype, copy=False)
    if flags.shape[1]:
        out = hstack([out, flags], format="csr")
    out.eliminate_zeros()
    return out


def _typical_sizes(by_column: csc_array, weight: Floats) -> Floats:
    """Return the weighted 70% quantile of the size of each column's entries.

    It is rounded down to an entry, so that an outlier is not picked from a few.
    """
    n_stored = np.diff(by_column.indptr)
    filled = np.flatnonzero(n_stored)
    step = -(-n_stored[filled] // _SAMPLE)
    n_taken = n_stored[filled] // step
    first = np.cumsum(n_taken) - n_taken
    column = np.repeat(np.arange(len(filled)), n_taken)
    rank = np.arange(len(column)) - first[column]
    entries = by_column.indptr[filled][column] + rank * step[column]

    size, weight = np.abs(by_column.data[entries]), weight[by_column.indices[entries]]
    order = np.lexsort((size, column))
    # Each column's shares add up to 1, so column i covers (i, i + 1].
    cumulative = np.cumsum((weight / np.bincount(column, weight)[column])[order])
    picked = np.searchsorted(cumulative, np.arange(len(filled)) + 0.7071) - 1
    scale = np.zeros(len(n_stored))
    scale[filled] = size[order[np.maximum(picked, first)]]
    return scale

"""Encode the columns of a table as one matrix, [continuous | plain | codes].

A sparse matrix is never filled: it is scaled, not centred, and all plain.
"""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csc_array, csr_array, hstack

from .._checks import Floats, Ints
from .._table._merging import Merged
from .._table._parsing import Kind
from .._table._reading import Column, Labels
from .._table._spelling import match_levels
from ._categories import CategoryColumn, fit_category
from ._measures import (
    MAX_COLUMNS,
    SAMPLE,
    MeasureColumn,
    Whitening,
    encode_measure,
    fit_measure,
    fit_whitening,
    soft_clip,
    standardise,
    whiten,
)
from ._rows import Layout

FittedColumn = CategoryColumn | MeasureColumn

_CHUNK = 8192  # rows encoded at a time, which bounds the memory
_SAMPLE = 2000  # entries of a column that its scale needs


@dataclass(frozen=True)
class LaterLevels:
    """The levels of a column that were first seen in a warm start.

    They get one more column of codes, after all other features. A network thus grows
    only at the ends of its weights, and can keep the fitted ones.
    """

    column: int
    levels: list[str]


@dataclass(frozen=True)
class DenseEncoding:
    """How the columns of a table are encoded; ``condition`` is `encode_dataset`'s."""

    layout: Layout
    condition: bool
    columns: list[FittedColumn]
    whitening: Whitening | None
    later: list[LaterLevels] = field(default_factory=list)
    kind: Literal["dense"] = "dense"

    def categories(
        self, columns: list[Column]
    ) -> Iterator[tuple[int, Labels, CategoryColumn]]:
        """Yield each categorical column's position, values and all its known levels."""
        later = {entry.column: entry.levels for entry in self.later}
        for j, (column, spec) in enumerate(zip(columns, self.columns, strict=True)):
            if isinstance(column, Labels) and isinstance(spec, CategoryColumn):
                if j in later:
                    spec = replace(spec, levels=[*spec.levels, *later[j]])
                yield j, column, spec

    @property
    def measures(self) -> dict[int, MeasureColumn]:
        """The columns of numbers, dates and durations, by position."""
        return {
            j: c for j, c in enumerate(self.columns) if isinstance(c, MeasureColumn)
        }

    def within(self, limits: Mapping[int, list[float] | None]) -> Self:
        """Return the encoding that holds some columns within other limits."""
        columns, measures = list(self.columns), self.measures
        for j in limits.keys() & measures.keys():
            columns[j] = replace(measures[j], limits=limits[j])
        return replace(self, columns=columns)

    def with_levels(self, new: dict[int, list[str]]) -> Self:
        """Return the encoding with codes for the ``new`` levels of some columns."""
        levels = {entry.column: entry.levels for entry in self.later}
        sizes = self.layout.cardinalities[: -len(levels) or None]
        levels |= {j: levels.get(j, []) + names for j, names in new.items()}
        sizes += [len(names) + 1 for names in levels.values()]
        later = [LaterLevels(j, names) for j, names in levels.items()]
        return replace(
            self, layout=replace(self.layout, cardinalities=sizes), later=later
        )


def fit_dense(
    columns: list[Column],
    kinds: list[Kind],
    merged: Merged,
    condition: bool,
    hidden: Container[int],
    constrained: Container[int],
    scales: bool,
) -> DenseEncoding:
    """Describe the encoding of parsed columns, from their distinct rows.

    ``hidden`` has the positions of the columns whose values are left out. The
    ``constrained`` ones lose their calendar cycles as well. Unless it ``scales``
    numbers, they are passed on as they are.
    """
    index, weight = merged.index, merged.shares()
    specs: list[FittedColumn] = []
    for j, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
        if kind == "category":
            assert isinstance(column, Labels)
            others = columns[:j] + columns[j + 1 :]
            specs.append(fit_category(column, others, merged, j in hidden))
        else:
            values = _floats(column, index)
            spec = fit_measure(values, kind, weight, condition, j in hidden)
            as_given = not scales and spec.kind == "number" and j not in hidden
            cycles = [] if j in constrained else spec.cycles
            specs.append(replace(spec, cycles=cycles, as_given=as_given))
    copies = None
    # A hidden column has no group if there is a ``condition``.
    continuous = [j for j, spec in enumerate(specs) if spec.group == "continuous"]
    if condition and 2 <= len(continuous) <= MAX_COLUMNS:
        sample = slice(None, None, -(-len(index) // SAMPLE))
        z = _standardised(columns, specs, continuous, index[sample])
        copies = fit_whitening(z, weight[sample], continuous)

    parts = [group for spec in specs for group in spec.groups()]
    n_copies = copies.projection.shape[1] if copies else 0
    categories = [spec for spec in specs if isinstance(spec, CategoryColumn)]
    layout = Layout(
        n_continuous=parts.count("continuous"),
        # A table of constants gives one column of zeros: a network needs an input.
        n_plain=parts.count("plain") + n_copies if parts else 1,
        cardinalities=[len(c.levels) + 1 for c in categories if c.group == "codes"],
    )
    return DenseEncoding(layout, condition, specs, copies)


def encode_dense(
    columns: list[Column], encoding: DenseEncoding, index: Ints, dtype: DTypeLike
) -> NDArray[np.floating]:
    """Encode the rows ``index`` of parsed columns."""
    specs, layout, copies = encoding.columns, encoding.layout, encoding.whitening
    by_level = {
        j: spec.encode_levels(column.levels)
        for j, (column, spec) in enumerate(zip(columns, specs, strict=True))
        if isinstance(column, Labels) and isinstance(spec, CategoryColumn)
    }
    first_code = layout.n_continuous + layout.n_plain
    out = np.zeros((len(index), first_code + len(layout.cardinalities)), dtype=dtype)
    for start in range(0, len(index), _CHUNK):
        rows, block = index[start : start + _CHUNK], out[start : start + _CHUNK]
        place = {"continuous": 0, "plain": layout.n_continuous, "codes": first_code}
        for j, (column, spec) in enumerate(zip(columns, specs, strict=True)):
            parts: Iterable[NDArray[np.generic]]
            if isinstance(spec, MeasureColumn):
                parts = encode_measure(_floats(column, rows), spec, encoding.condition)
            else:
                assert isinstance(column, Labels)
                codes = column.codes[rows]
                parts = [feature[codes] for feature in by_level[j]]
            for group, part in zip(spec.groups(), parts, strict=True):
                block[:, place[group]] = part
                place[group] += 1
        if copies:
            z = _standardised(columns, specs, copies.columns, rows)
            block[:, place["plain"] : first_code] = whiten(z, copies)
    for position, entry in enumerate(encoding.later, -len(encoding.later)):
        labels = columns[entry.column]
        assert isinstance(labels, Labels)
        by_code = match_levels(labels.levels, entry.levels)
        out[:, position] = by_code[labels.codes[index]]
    return out


def _floats(column: Column, rows: Ints) -> Floats:
    assert not isinstance(column, Labels)
    return np.add(column[rows], 0.0, dtype=np.float64)  # adding 0 turns -0 into 0


def _standardised(
    columns: list[Column], specs: list[FittedColumn], chosen: list[int], rows: Ints
) -> Floats:
    """Return columns before the soft clip, which would bend their linear relations."""
    scalings = {j: cast(MeasureColumn, specs[j]).scaling for j in chosen}
    z = [standardise(_floats(columns[j], rows), s) for j, s in scalings.items() if s]
    return np.array(z).T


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

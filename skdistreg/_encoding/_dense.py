"""Encode the columns of a table as one matrix, [continuous | plain | codes]."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._checks import Floats, Ints
from .._table._merging import CHUNK, Merged
from .._table._parsing import Kind
from .._table._reading import Column, Labels
from .._table._spelling import match_levels
from . import _whitening as whitening
from ._categories import CategoryColumn, fit_category
from ._layout import Layout
from ._measures import MeasureColumn, encode_measure, fit_measure
from ._scaling import standardise
from ._whitening import Whitening

FittedColumn = CategoryColumn | MeasureColumn
_LEARNABLE_ROWS = 5  # a level with fewer stays unknown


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

    def within(self, limits: Mapping[int, list[float] | None]) -> Self:
        """Return the encoding that holds some columns within other limits."""
        columns = [
            replace(spec, limits=limits[j])
            if j in limits and isinstance(spec, MeasureColumn)
            else spec
            for j, spec in enumerate(self.columns)
        ]
        return replace(self, columns=columns)

    def unscaled(self, hidden: Container[int]) -> Self:
        """Return the encoding that passes numbers on as they are."""
        columns = [
            replace(spec, as_given=True)
            if isinstance(spec, MeasureColumn)
            and spec.kind == "number"
            and j not in hidden
            else spec
            for j, spec in enumerate(self.columns)
        ]
        return replace(self, columns=columns)

    def with_all_levels(self, j: int) -> CategoryColumn:
        """Return a categorical column's description, with its later levels as well."""
        spec = self.columns[j]
        assert isinstance(spec, CategoryColumn)
        later = [name for e in self.later if e.column == j for name in e.levels]
        return replace(spec, levels=[*spec.levels, *later]) if later else spec


def fit_dense(
    columns: list[Column],
    kinds: list[Kind],
    merged: Merged,
    condition: bool,
    hidden: Container[int],
    constrained: Container[int],
) -> DenseEncoding:
    """Describe the encoding of parsed columns, from their distinct rows.

    ``hidden`` has the positions of the columns whose values are left out. The
    ``constrained`` ones lose their calendar cycles as well.
    """
    index, weight = merged.index, merged.shares()
    specs: list[FittedColumn] = []
    for j, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
        if kind == "category":
            assert isinstance(column, Labels)
            specs.append(
                fit_category(
                    column, columns[:j] + columns[j + 1 :], merged, j in hidden
                )
            )
        else:
            values = _floats(column, index)
            spec = fit_measure(values, kind, weight, condition, j in hidden)
            specs.append(replace(spec, cycles=[]) if j in constrained else spec)
    copies = None
    continuous = [
        j
        for j, spec in enumerate(specs)
        if spec.group == "continuous" and j not in hidden
    ]
    if condition and 2 <= len(continuous) <= whitening.MAX_COLUMNS:
        sample = slice(None, None, -(-len(index) // whitening.SAMPLE))
        z = _standardised(columns, specs, continuous, index[sample])
        copies = whitening.fit_whitening(z, weight[sample], continuous)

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
    columns: list[Column],
    encoding: DenseEncoding,
    index: Ints,
    dtype: DTypeLike,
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
    for start in range(0, len(index), CHUNK):
        rows, block = index[start : start + CHUNK], out[start : start + CHUNK]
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
            block[:, place["plain"] : first_code] = whitening.whiten(z, copies)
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
    columns: list[Column],
    specs: list[FittedColumn],
    chosen: list[int],
    rows: Ints,
) -> Floats:
    """Return columns before the soft clip, which would bend their linear relations."""
    z = []
    for j in chosen:
        spec = specs[j]
        assert isinstance(spec, MeasureColumn)
        assert spec.scaling is not None
        z.append(standardise(_floats(columns[j], rows), spec.scaling))
    return np.array(z).T


def unlearned_levels(
    columns: list[Column], encoding: DenseEncoding
) -> dict[int, list[str]]:
    """Return, by column, the unknown levels that have enough rows to be learned."""
    found = {}
    for j, (column, spec) in enumerate(zip(columns, encoding.columns, strict=True)):
        if not (isinstance(column, Labels) and isinstance(spec, CategoryColumn)):
            continue
        counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
        is_unknown = encoding.with_all_levels(j).look_up(column.levels)[:-1] == 0
        if len(new := np.flatnonzero(is_unknown & (counts >= _LEARNABLE_ROWS))):
            found[j] = [column.levels[code] for code in new]
    return found


def with_levels(encoding: DenseEncoding, new: dict[int, list[str]]) -> DenseEncoding:
    """Return the encoding with codes for the ``new`` levels of some columns."""
    levels = {entry.column: entry.levels for entry in encoding.later}
    n_own = len(encoding.layout.cardinalities) - len(levels)
    levels |= {j: levels.get(j, []) + names for j, names in new.items()}
    sizes = encoding.layout.cardinalities[:n_own]
    sizes += [len(names) + 1 for names in levels.values()]
    return replace(
        encoding,
        layout=replace(encoding.layout, cardinalities=sizes),
        later=[LaterLevels(j, names) for j, names in levels.items()],
    )

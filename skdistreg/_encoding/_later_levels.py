"""Levels that a fitted model first meets when it is trained further.

Each column's later levels get one more column of codes, after all other features. A
network thus grows only at the ends of its weights, and can keep the fitted ones.
"""

from dataclasses import replace

import numpy as np

from .._table._reading import Column, Labels
from ._categories import CategoryColumn
from ._dense import DenseEncoding, LaterLevels

_LEARNABLE_ROWS = 5  # a level with fewer stays unknown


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

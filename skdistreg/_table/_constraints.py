"""Read the monotonic constraints on a table's columns."""

from collections.abc import Mapping

import numpy as np

from ._columns import find_column
from ._observed import Ints
from ._parsing import Kind
from ._reading import Table


def read_monotonic(
    spec: object, table: Table, kinds: list[Kind], reserved: list[int | None]
) -> Ints | None:
    """Return each column's direction, -1, 0 or 1, or None if none has any.

    ``reserved`` has the positions of the offset and the exposure, if there are any.
    """
    if spec is None:
        return None
    width = table.shape[1]
    if isinstance(spec, Mapping):
        by_position = {
            find_column(k, table, "Each key of monotonic_cst"): v
            for k, v in spec.items()
        }
        given = np.array([by_position.get(j, 0) for j in range(width)], dtype=object)
    else:
        given = np.asarray(spec, dtype=object)
    if given.shape != (width,) or not all(value in (-1, 0, 1) for value in given):
        raise ValueError(
            f"monotonic_cst must give -1, 0 or 1 for each of the {width} columns of X, "
            f"or be a dict of those by name, got {spec!r}."
        )
    for j in np.flatnonzero(given).tolist():
        if kinds[j] == "category" or j in reserved:
            role = "the offset or the exposure" if j in reserved else "categorical"
            raise ValueError(
                f"monotonic_cst constrains {table.title(j)}, which is {role}."
            )
    return given.astype(np.intp) if given.any() else None

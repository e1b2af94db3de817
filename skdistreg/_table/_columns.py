"""A table whose values have been read: a list of columns, or a sparse matrix."""

from collections.abc import Mapping
from numbers import Integral
from typing import TypeAlias

import numpy as np
from scipy import sparse

from .._checks import Floats, Ints
from ._parsing import Kind, on_local_clock, parse
from ._reading import Column, Labels, Table
from ._spelling import match_levels

Parsed: TypeAlias = list[Column] | sparse.csr_array


def kept_columns(table: Table, kept: Ints) -> list[Column]:
    """Return the kept rows of each column, copying numbers only if rows are lost."""
    lost = len(kept) < table.shape[0]
    return [c[kept] if lost or isinstance(c, Labels) else c for c in table.columns()]


def find_order(table: Table, j: int) -> list[str]:
    """Return the spellings of an ordered categorical's levels, in their order."""
    levels = table.ordered_levels(j)
    labels = parse(Labels(np.arange(len(levels)), levels), "category", table.title(j))
    assert isinstance(labels, Labels)
    return [labels.levels[code] for code in labels.codes if code >= 0]


def parse_columns(
    table: Table,
    columns: list[Column],
    kinds: list[Kind],
    zones: Mapping[int, str],
    orders: Mapping[int, list[str]],
) -> list[Column]:
    """Read each column as its kind, and dates by the clocks of their ``zones``.

    A column with one of the ``orders`` gives its levels' places in that order.
    """
    parsed = [
        parse(column, "category" if j in orders else kinds[j], table.title(j))
        for j, column in enumerate(columns)
    ]
    for j, order in orders.items():
        labels = parsed[j]
        assert isinstance(labels, Labels)
        places = match_levels(labels.levels, order)[labels.codes]
        parsed[j] = np.where(places, places - 1.0, np.nan)
    for j, zone in zones.items():
        parsed[j] = on_local_clock(numbers_of(parsed, j), zone)
    return parsed


def count_rows(parsed: Parsed) -> int:
    """Return the number of rows."""
    if not isinstance(parsed, list):
        return int(parsed.shape[0])
    return len(parsed[0].codes if isinstance(parsed[0], Labels) else parsed[0])


def take_rows(parsed: Parsed, rows: Ints) -> Parsed:
    """Return the rows at these positions."""
    return [c[rows] for c in parsed] if isinstance(parsed, list) else parsed[rows]


def numbers_of(parsed: Parsed, j: int) -> Floats:
    """Return column j, which must not be categorical."""
    column = parsed[j] if isinstance(parsed, list) else parsed[:, [j]].toarray()[:, 0]
    return np.asarray(column, dtype=np.float64)


def with_numbers(parsed: Parsed, j: int, values: Floats) -> Parsed:
    """Return the table with other values in column j."""
    if isinstance(parsed, list):
        return [*parsed[:j], values, *parsed[j + 1 :]]
    parts = [parsed[:, :j], sparse.csr_array(values[:, None]), parsed[:, j + 1 :]]
    return sparse.csr_array(sparse.hstack(parts, format="csr"))


def find_column(spec: object, table: Table, parameter: str) -> int | None:
    """Return the position of the column that a parameter names, if it names one."""
    if spec is None:
        return None
    width, names = table.shape[1], table.feature_names
    if isinstance(spec, str):
        if names is None:
            raise ValueError(
                f"{parameter}={spec!r} is a name, but X has no feature names. Give the "
                "column's position or, in a Pipeline, call "
                'set_output(transform="pandas").'
            )
        if spec in names:
            return names.index(spec)
    position = None if isinstance(spec, bool) else spec
    if isinstance(position, Integral) and -width <= int(position) < width:
        return int(position) % width
    raise ValueError(
        f"{parameter} must be the name or the position of one of the {width} columns "
        f"of X, got {spec!r}."
    )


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

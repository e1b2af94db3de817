"""A table whose values have been read: a list of columns, or a sparse matrix."""

from numbers import Integral
from typing import TypeAlias

import numpy as np
from scipy import sparse

from .._checks import Floats, Ints
from ._reading import Column, Labels, Table

Parsed: TypeAlias = list[Column] | sparse.csr_array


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


def read_complete(parsed: Parsed, column: int, table: Table, role: str) -> Floats:
    """Return the numbers of a column whose ``role`` allows no missing value."""
    values = numbers_of(parsed, column)
    if np.isnan(values).any():
        raise ValueError(
            f"{table.title(column)} is the {role}, but has missing values. Fill them "
            "in or drop those rows."
        )
    return values


def read_exposure(parsed: Parsed, column: int, table: Table) -> Floats:
    """Return a column of exposures, which must be known and not negative."""
    exposure = read_complete(parsed, column, table, "exposure")
    if exposure.min() < 0:
        raise ValueError(
            f"{table.title(column)} is the exposure, but holds {exposure.min():g}. It "
            "must not be negative."
        )
    return exposure

"""Choose the terms that each column of a training set gets."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._checks import Floats
from .._table._columns import take_rows
from ._clocks import (
    MAX_SERIES,
    Clock,
    find_notation,
    fit_clock,
    read_time,
    tells_time,
)
from ._features import MAX_JOINT, Features, as_columns, clipped_numbers, labels_of
from ._labels import Category, fit_category
from ._numbers import fit_numbers
from ._problem import AdditiveProblem, spaced_rows

_MOST_NUMBERS = 500  # basis functions of numbers that the dense block may hold
_SAMPLE = 5000  # rows from which the basis functions' means are taken


def fit_features(problem: AdditiveProblem) -> Features:
    """Choose the basis functions of every column."""
    n, d, columns = len(problem.y), len(problem.kinds), as_columns(problem.parsed)
    signs = np.zeros(d, np.intp) if problem.monotonic is None else problem.monotonic
    used = [
        j for j in range(len(columns)) if j not in (problem.offset, problem.exposure)
    ]
    categories = [
        fit_category(j, labels_of(columns, j), problem.n_parts)
        for j in used
        if problem.kinds[j] == "category"
    ]
    values = {
        j: clipped_numbers(columns, j) for j in used if problem.kinds[j] != "category"
    }
    clocks = _fit_clocks(
        problem, {j: values[j] for j in values if not signs[j]}, categories
    )
    values |= {c.column: read_time(values[c.column], c.notation) for c in clocks}
    straight = list(values) if problem.is_linear else [c.column for c in clocks]
    features = Features(
        n_features=d,
        numbers=fit_numbers(values, signs, straight, n),
        clocks=clocks,
        categories=categories,
        means=np.zeros(0),
        sparse_scale=None if columns else _sparse_scale(problem),
        n_groups=0 if problem.group is None else int(problem.group.max()) + 1,
        is_joint=[],
    )
    sizes = features.sizes
    is_joint = [bool(columns) and sizes[0] <= _MOST_NUMBERS] + [False] * len(sizes[1:])
    width = sizes[0] * is_joint[0]
    for i in sorted(range(1, len(sizes)), key=sizes.__getitem__):
        width += sizes[i]
        is_joint[i] = width <= MAX_JOINT or (
            sizes[i] <= MAX_SERIES and width < 2 * MAX_JOINT
        )
    rows = spaced_rows(n, _SAMPLE)
    sample = as_columns(take_rows(columns, rows))
    codes = [c.codes(labels_of(sample, c.column)) for c in categories]
    smooth = features.smooth_basis(sample, codes, len(rows))[0]
    known, weight = ~np.isnan(smooth), problem.evidence[rows]
    means = np.where(known, smooth, 0.0) @ weight / np.maximum(known @ weight, 1e-300)
    return replace(features, means=means, is_joint=is_joint)


def _sparse_scale(problem: AdditiveProblem) -> Floats:
    table, scale = sparse.coo_array(problem.parsed), np.zeros(len(problem.kinds))
    np.fmax.at(scale, table.col, np.abs(table.data))
    scale[[j for j in (problem.offset, problem.exposure) if j is not None]] = 0.0
    return np.where(scale > 0, scale, np.inf)


def _fit_clocks(
    problem: AdditiveProblem, values: dict[int, Floats], categories: list[Category]
) -> list[Clock]:
    order = problem.time_order
    dates = [j for j in values if problem.kinds[j] == "date"]
    rising = [j for j in values if order is not None and tells_time(values[j], order)]
    # The main clock is a date that rises with time, or else the finest such column.
    ranked = sorted(
        {*dates, *rising},
        key=lambda j: (j not in rising, j not in dates, -len(np.unique(values[j])), j),
    )
    sizes = [len(c.levels) * (len(c.levels) <= MAX_SERIES) for c in categories]
    panel = (int(np.argmax(sizes)), max(sizes)) if sizes else (0, 0)
    clocks: list[Clock] = []
    for j in ranked:
        notation = "date" if j in dates else find_notation(values[j])
        time = read_time(values[j], notation)
        if clock := fit_clock(
            j, time, notation, panel, main=not clocks, ahead=j in rising
        ):
            still = replace(clock, slow_knots=clock.knots[:1], drifts=False)
            clocks.append(still if problem.is_linear else clock)
    return clocks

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
_FEW_LEVELS = 12  # which cost little in the dense block, or as series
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
    categories = [  # rows are left out by group, so such levels are new to all of them
        replace(c, new_share=1.0) if c.column in problem.nested_columns else c
        for c in categories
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
            sizes[i] <= _FEW_LEVELS and width < 2 * MAX_JOINT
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
    clocks: list[Clock] = []
    for j in ranked:
        notation = "date" if j in dates else find_notation(values[j])
        time = read_time(values[j], notation)
        panel = _find_panel(problem, time if j in rising else None, categories)
        if clock := fit_clock(
            j, time, notation, panel, main=not clocks, ahead=j in rising
        ):
            still = replace(clock, slow_knots=clock.knots[:1], drifts=False)
            clocks.append(still if problem.is_linear else clock)
    return clocks


def _find_panel(
    problem: AdditiveProblem, time: Floats | None, categories: list[Category]
) -> tuple[int, int]:
    """Return the position and the size of the category whose levels drift apart.

    It is the largest that has few levels or, if ``time`` orders the rows, whose levels
    are series: each has about one row for each time.
    """
    sizes = [0]
    for category in categories:
        size = len(category.levels)
        is_series = size <= _FEW_LEVELS
        if time is not None and _FEW_LEVELS < size <= MAX_SERIES:
            codes = labels_of(as_columns(problem.parsed), category.column).codes
            n_cells = len(np.unique(time + 1j * codes))
            is_series = 2 * n_cells > max(len(time), size * len(np.unique(time)))
        sizes.append(size * is_series)
    return max(int(np.argmax(sizes)) - 1, 0), max(sizes)

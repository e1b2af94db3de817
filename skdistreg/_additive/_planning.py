"""Choose the terms that each column of a training set gets."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from .._checks import Floats
from .._table._columns import take_rows
from ._clocks import Clock, find_notation, fit_clock, read_time, tells_time, thinned
from ._crossed import Recurring, Slopes
from ._features import MAX_JOINT, Expansion, as_columns, clipped_numbers, labels_of
from ._labels import FEW_LEVELS, fit_levels
from ._numbers import fit_numbers, usual_values
from ._problem import SAMPLE, AdditiveProblem, Extra, Extras, spaced_rows


def fit_features(problem: AdditiveProblem) -> Expansion:
    """Choose the basis functions of every column."""
    n, d, columns = len(problem.y), len(problem.kinds), as_columns(problem.parsed)
    signs = np.zeros(d, np.intp) if problem.monotonic is None else problem.monotonic
    used = [
        j for j in range(len(columns)) if j not in (problem.offset, problem.exposure)
    ]
    categories = [
        fit_levels(j, labels_of(columns, j), problem.n_parts)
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
    extras = problem.extras
    clocks = _fit_clocks(problem, {j: values[j] for j in values if not signs[j]})
    values |= {c.column: read_time(values[c.column], c.notation) for c in clocks}
    straight = [clock.column for clock in clocks]
    straight += [] if extras.drifts else trending_columns(problem)
    bent = [extra.column for extra in extras.of_kind("curve")]
    # A row number beside the date tells nothing more, and may run on at another pace.
    copies = [
        j
        for j in straight[1 : len(clocks)]
        if _agree(values[j], values[straight[0]]) > 0.999
    ]
    # Beside a lag, a line in time is spurious. But the lag's gaps are filled from it.
    if any(not np.isnan(values[j]).any() for j in lagged_columns(problem) if j in used):
        copies = straight[: len(clocks)]
    extras = replace(extras, idle=extras.idle | set(copies))
    lines = {j: values[j] for j in values if j not in extras.idle}
    recurring = [
        Recurring.fit(extra.column, values[extra.column], extra.kind == "day")
        for extra in extras.of_kind("value", "day")
    ]
    n_levels = {c.column: len(c.levels) for c in categories}
    n_levels |= {r.column: len(r.values) for r in recurring}
    features = Expansion(
        n_features=d,
        numbers=fit_numbers(
            lines, signs, straight, bent, [r.column for r in recurring], n
        ),
        clocks=[_as_needed(clock, extras) for clock in clocks],
        recurring=[r for r in recurring if len(r.values) > 1],
        slopes=[
            _fit_slopes(extra, n_levels[extra.by], values[extra.column], clocks)
            for extra in extras.of_kind("slope")
            if n_levels[extra.by] > 1
        ],
        categories=categories,
        means=np.zeros(0),
        sparse_scale=None if columns else _sparse_scale(problem),
        n_groups=0 if problem.group is None else int(problem.group.max()) + 1,
        is_joint=[],
    )
    sizes = features.sizes
    is_joint = [bool(columns) and sizes[0] <= 2 * MAX_JOINT] + [False] * len(sizes[1:])
    width = sizes[0] * is_joint[0]
    for i in sorted(range(1, len(sizes)), key=sizes.__getitem__):
        width += sizes[i]
        is_joint[i] = width <= MAX_JOINT or (
            sizes[i] <= FEW_LEVELS and width < 2 * MAX_JOINT
        )
    rows = spaced_rows(n, SAMPLE)
    sample = as_columns(take_rows(columns, rows))
    smooth = features.smooth_basis(features.values(sample), [], len(rows))[0]
    known, weight = ~np.isnan(smooth), problem.evidence[rows]
    means = np.where(known, smooth, 0.0) @ weight / np.maximum(known @ weight, 1e-300)
    return replace(features, means=means, is_joint=is_joint)


def _sparse_scale(problem: AdditiveProblem) -> Floats:
    table, scale = sparse.coo_array(problem.parsed), np.zeros(len(problem.kinds))
    np.fmax.at(scale, table.col, np.abs(table.data))
    scale[[j for j in (problem.offset, problem.exposure) if j is not None]] = 0.0
    return np.where(scale > 0, scale, np.inf)


def _fit_clocks(problem: AdditiveProblem, values: dict[int, Floats]) -> list[Clock]:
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
        if clock := fit_clock(j, time, notation, main=not clocks, ahead=j in rising):
            clocks.append(clock)
    return clocks


def trending_columns(problem: AdditiveProblem) -> list[int]:
    """Return the numbers that follow the time so closely that a curve is a drift."""
    columns, order = as_columns(problem.parsed), problem.time_order
    return [
        j
        for j in range(len(columns))
        if order is not None
        and problem.kinds[j] != "category"
        and _agree(
            rankdata(clipped_numbers(columns, j), nan_policy="omit"), rankdata(order)
        )
        > 0.8
    ]


def _agree(one: Floats, other: Floats) -> float:
    """Return the size of the correlation of two columns, where both have values."""
    pairs = np.array([one, other])[:, ~np.isnan(one + other)]
    if not (pairs.size and np.ptp(pairs, axis=1).all()):
        return 0.0
    return abs(
        float(np.corrcoef(pairs / np.abs(pairs).max(axis=1, keepdims=True))[0, 1])
    )


def lagged_columns(problem: AdditiveProblem) -> list[int]:
    """Return the numbers that carry the level in place of a drift, as lags do."""
    if problem.extras.drifts or (order := problem.time_order) is None:
        return []
    columns = as_columns(problem.parsed)
    return [
        j
        for j in trending_columns(problem)
        if problem.kinds[j] == "number"
        and not tells_time(clipped_numbers(columns, j), order)
    ]


def _as_needed(clock: Clock, extras: Extras) -> Clock:
    """Return a clock without its random walks, if those have been ruled out."""
    if extras.drifts and clock.column not in extras.idle:
        return clock
    return replace(clock, slow_knots=clock.knots[:1], drifts=False)


def _fit_slopes(
    extra: Extra, n_levels: int, values: Floats, clocks: list[Clock]
) -> Slopes:
    """Describe a line for each level, and a walk if the column tells the time."""
    usual = usual_values(values)
    knots, drifts = usual[[0, -1]], False
    for clock in (c for c in clocks if c.column == extra.column):
        steps = thinned(clock.slow_knots, len(usual) // (4 * n_levels))
        if drifts := len(steps) > 2:
            knots = steps
    mean, sd = float(usual.mean()), float(usual.std()) or 1.0
    return Slopes(extra.by, extra.column, n_levels, mean, sd, knots, drifts)

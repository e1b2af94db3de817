"""Changes to a table, or to what is said of it, that should not hurt a forecast.

Each takes a task and returns the pair of tasks before and after, or None if it does
not apply. The tables of ``SIZES`` come in pairs too, on both sides of a size at which
a method changes.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common.broad import Task

Pair = tuple[Task, Task] | None


def _declaring(task: Task, **params: Any) -> Task:
    return replace(task, params=task.params | params)


def _with_column(task: Task, values: Any, name: str = "added") -> Task:
    """Add a column, whose first values go to the training rows."""
    X, X_test = (
        table.assign(**{name: np.asarray(values)[start : start + len(table)]})
        for table, start in [(task.X, 0), (task.X_test, len(task.X))]
    )
    return replace(task, X=X, X_test=X_test)


def _size(task: Task) -> int:
    return len(task.y) + len(task.y_test)


def _random(task: Task) -> np.random.Generator:
    return np.random.default_rng([_size(task), 1])


def another_seed(task: Task) -> Pair:
    return task, _declaring(task, random_state=1)


def bounds(task: Task) -> Pair:
    y = np.r_[task.y, task.y_test]
    margin = 0.05 * np.ptp(y)
    limits = (0, None) if y.min() >= 0 else (y.min() - margin, y.max() + margin)
    if "target_bounds" in task.params:
        return None
    return task, _declaring(task, target_bounds=limits)


def whole_numbers(task: Task) -> Pair:
    if np.any(np.r_[task.y, task.y_test] % 1) or "integer_target" in task.params:
        return None
    return task, _declaring(task, integer_target=True)


def calibration(task: Task) -> Pair:
    return _declaring(task, calibrate=False), task


def row_number(task: Task) -> Pair:
    return task, _with_column(task, np.arange(_size(task)))


def useless_date(task: Task) -> Pair:
    if "validation_split" in task.params:
        return None
    dated = _with_column(task, pd.date_range("2020-01-01", periods=_size(task)))
    return task, _declaring(dated, validation_split="last")


def noise_column(task: Task) -> Pair:
    return task, _with_column(task, _random(task).normal(size=_size(task)))


def noise_category(task: Task) -> Pair:
    codes = _random(task).integers(20, size=_size(task))
    return task, _with_column(task, [f"level {code}" for code in codes])


def gap_beside_copy(task: Task) -> Pair:
    """Copy the number that tells the most, and then drop it from the test rows."""
    numbers = task.X.select_dtypes("number").drop(
        columns=task.params.get("exposure_column", []), errors="ignore"
    )
    numbers = numbers.loc[:, numbers.notna().all() & (numbers.nunique() > 2)]
    if numbers.empty:
        return None
    name = numbers.corrwith(pd.Series(task.y, numbers.index)).abs().idxmax()
    copied = _with_column(task, np.r_[task.X[name], task.X_test[name]])
    return copied, replace(copied, X_test=copied.X_test.assign(**{name: np.nan}))


def _mapped(task: Task, factor: float, shift: float) -> Pair:
    if task.params.keys() & {"target_bounds", "integer_target", "exposure_column"}:
        return None
    shift *= task.y.std()
    return task, replace(
        task, y=factor * task.y + shift, y_test=factor * task.y_test + shift
    )


def doubled_rows(task: Task) -> Pair:
    rows = np.repeat(np.arange(len(task.y)), 2)
    return task, replace(task, X=task.X.iloc[rows], y=task.y[rows])


def second_output(task: Task) -> Pair:
    if task.params.keys() & {"target_bounds", "integer_target", "exposure_column"}:
        return None
    y = np.c_[task.y, _random(task).normal(size=len(task.y))]
    return task, replace(task, given={"y": y})


CHANGES: dict[str, Callable[[Task], Pair]] = {
    "another seed": another_seed,
    "bounds": bounds,
    "whole numbers": whole_numbers,
    "calibration": calibration,
    "row number": row_number,
    "useless date": useless_date,
    "noise column": noise_column,
    "noise category": noise_category,
    "gap beside a copy": gap_beside_copy,
    "negated": partial(_mapped, factor=-1.0, shift=0.0),
    "shifted": partial(_mapped, factor=1.0, shift=-3.0),
    "rescaled": partial(_mapped, factor=np.pi / 1000, shift=0.0),
    "doubled rows": doubled_rows,
    "second output": second_output,
}


def _task(X: pd.DataFrame, y: np.ndarray, is_test: np.ndarray, **params: Any) -> Task:
    return Task(X[~is_test], y[~is_test], X[is_test], y[is_test], params)


def levels(size: int, n_rows: int) -> Task:
    """A category of so many levels, beside a number."""
    rng = np.random.default_rng(0)
    x, noise, place = rng.normal(size=(3, 2 * n_rows))
    codes = np.argsort(np.argsort(place)) % size
    y = x + rng.normal(size=1000)[codes] + 0.5 * noise
    X = pd.DataFrame({"x": x, "level": [f"level {code}" for code in codes]})
    return _task(X, y, np.arange(len(y)) >= n_rows)


def columns(size: int) -> Task:
    """A parabola and a line, beside useless numbers that make so many in all."""
    noise, *values = np.random.default_rng(0).normal(size=(1 + size, 1600))
    y = values[0] ** 2 + values[1] + 0.5 * noise
    return _task(pd.DataFrame(np.transpose(values)), y, np.arange(len(y)) >= 800)


def rows(size: int) -> Task:
    """So many training rows of a target with an interaction."""
    noise, *values = np.random.default_rng(0).normal(size=(size + 1000, 4)).T
    y = np.sin(2 * values[0]) * values[1] + values[2] + 0.3 * noise
    return _task(pd.DataFrame(np.transpose(values)), y, np.arange(len(y)) < 1000)


def series(size: int) -> Task:
    """A panel of 48 months, each series with its own slope and walk; 6 lie ahead."""
    shocks = np.random.default_rng(0).normal(size=(size, 110))
    month = np.arange(54)
    paths = 3 * shocks[:, :1] + 0.1 * shocks[:, 1:2] * month
    paths += 0.3 * shocks[:, 2:56].cumsum(1) + 0.5 * shocks[:, 56:]
    dates = pd.date_range("2020-01-01", periods=54, freq="MS").repeat(size)
    X = pd.DataFrame({"date": dates, "series": [f"s{i}" for i in range(size)] * 54})
    return _task(X, paths.T.ravel(), month.repeat(size) >= 48, validation_split="last")


#: Each table, and the size beyond which a method changes or once did.
SIZES: dict[str, tuple[Callable[[int], Task], int]] = {
    "16 levels": (partial(levels, n_rows=400), 16),
    "200 levels": (partial(levels, n_rows=1200), 200),
    "96 series": (series, 96),
    **{f"{size} columns": (columns, size) for size in (40, 90, 200, 256, 384, 512)},
    **{f"{size} rows": (rows, size) for size in (149, 299, 1024, 3000)},
}

"""Warn about columns that should tell the time of rows in time order, but mislead."""

import numpy as np

from .._additive._clocks import Clock, tells_time
from .._table import Dataset
from .._table._columns import Parsed, numbers_of
from .._table._reading import Table
from .._warning import warn_user


def warn_of_bad_dates(dataset: Dataset, clocks: list[Clock]) -> None:
    """Warn if no column of dates rises, or if one has dates far from all others."""
    table, parsed = dataset.rows.table, dataset.rows.parsed
    dates = {
        j: numbers_of(parsed, j)
        for j, kind in enumerate(dataset.kinds)
        if kind == "date"
    }
    if dates and not any(tells_time(c, np.arange(len(c))) for c in dates.values()):
        warn_user(
            f"{table.title(min(dates))} holds dates that do not rise from row "
            'to row, but validation_split="last" takes the last rows for the latest. '
            "If that column tells the time, sort the rows by it."
        )
    for clock in clocks:
        seconds = dates.get(clock.column, np.zeros(0))
        if len(
            stray := seconds[(seconds < clock.knots[0]) | (seconds > clock.knots[-1])]
        ):
            warn_user(
                f"{table.title(clock.column)} holds "
                f"{np.datetime64(int(stray[0]), 's')}, far from its other dates, "
                "which is left out of the trend. Correct it if it is a slip."
            )


def warn_of_restarts(table: Table, parsed: Parsed, clocks: list[Clock]) -> None:
    """Warn if a counter puts all rows to forecast early in the training span."""
    for clock in clocks:
        middle = clock.knots[0] / 2 + clock.knots[-1] / 2
        if clock.notation == "number" and np.all(
            numbers_of(parsed, clock.column) < middle
        ):
            warn_user(
                f"{table.title(clock.column)} told the time in fit, and by it these "
                "rows are earlier than most training rows, so they get the level of "
                "that time. If they are later, replace it by a date or a counter that "
                "does not restart."
            )

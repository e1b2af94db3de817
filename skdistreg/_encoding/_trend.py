"""The linear trend that models of format 2 subtract from a target in time order."""

from dataclasses import dataclass

import numpy as np

from .._checks import Floats
from .._table._columns import Parsed, numbers_of
from .._table._reading import Table
from .._warning import warn_user


@dataclass(frozen=True)
class Trend:
    """A linear function of c numeric columns.

    A missing value is filled in from the row's other columns, as if all were jointly
    Gaussian with the inverse correlation matrix ``precision``. Clocks are among the
    ``columns`` for that purpose, even if their slopes are 0. ``needed`` lists those
    that matter much and were never missing.
    """

    columns: list[int]
    center: Floats  # (c,)
    scale: Floats  # (c,)
    precision: Floats  # (c, c)
    slopes: Floats  # (c, k), for standardised columns
    intercept: Floats  # (k,)
    needed: list[int]

    def at(self, parsed: Parsed) -> Floats:
        """Return the trend (n, k) of each row, from that row alone."""
        X = np.column_stack([numbers_of(parsed, j) for j in self.columns])
        X = (X - self.center) / self.scale
        for row in np.flatnonzero(np.isnan(X).any(1)):
            gaps = np.isnan(X[row])
            pull = self.precision[gaps] @ np.nan_to_num(X[row])
            X[row, gaps] = -np.linalg.solve(self.precision[np.ix_(gaps, gaps)], pull)
        return self.intercept + np.einsum("nc,ck->nk", X, self.slopes)

    def warn_of_gaps(self, parsed: Parsed, table: Table) -> None:
        """Warn of rows to forecast that lack a column which the trend rests on."""
        for j in self.needed:
            if n_missing := np.isnan(numbers_of(parsed, j)).sum():
                warn_user(
                    f"{table.title(j)} is missing in {n_missing:,} row(s), but the "
                    "forecast's level rests on it, and it never was in fit. Those "
                    "forecasts may be off and too narrow. Fill in the gaps."
                )

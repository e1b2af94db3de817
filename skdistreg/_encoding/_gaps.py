"""Fill a gap in a number that training hardly ever lacked, from the row's others.

No method has learned what such a gap means. The columns' normal scores are taken to be
jointly Gaussian, which gives a gap a distribution. A row is then forecast at several
evenly spread fills, and the forecasts are mixed. Where the other numbers say nothing,
the fills span the column.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from .._additive._problem import spaced_rows
from .._checks import Bools, Floats, Ints
from .._table import Dataset
from .._table._columns import numbers_of, take_rows
from .._table._folds import FEWEST_ROWS_TO_SPLIT
from .._table._reading import Column
from ._measures import MAX_COLUMNS, SAMPLE

_N_FILLS = 8


@dataclass(frozen=True)
class GapFiller:
    """The joint distribution of d numeric ``columns``.

    Attributes
    ----------
    values, scores : ndarray of shape (d, 33)
        Some of each column's values, and their normal scores.
    precision : ndarray of shape (d, d)
        The inverse of the scores' covariance.
    is_filled, informs : ndarray of shape (d,)
        Whether a column's gaps are filled, and whether it helps to fill the others.
    fills : ndarray of shape (number of fills,)
        Evenly spread normal scores.
    """

    columns: list[int]
    values: Floats
    scores: Floats
    precision: Floats
    is_filled: Bools
    informs: Bools
    fills: Floats

    @classmethod
    def fit(cls, dataset: Dataset) -> Self | None:
        """Describe the distinct rows. No fill depends on a constrained column."""
        rows, roles, numbers = dataset.rows, (dataset.offset, dataset.exposure), {}
        for j, kind in enumerate(dataset.kinds):
            if kind in ("number", "duration") and j not in roles:
                x = numbers_of(rows.parsed, j)[rows.merged.index]
                if np.fmin.reduce(x) < np.fmax.reduce(x):
                    numbers[j] = x
        if not 0 < len(numbers) <= MAX_COLUMNS:
            return None
        n_gaps = np.array([np.isnan(x).sum() for x in numbers.values()])
        n = len(rows.merged.index)
        ends = [np.nanargmax(x) for x in numbers.values()]  # so that each has a value
        values, scores, seen = [], [], []
        for x in numbers.values():
            x = x[np.union1d(spaced_rows(n, SAMPLE), ends)]
            z = ndtri(rankdata(x, nan_policy="omit") / (np.sum(~np.isnan(x)) + 1))
            distinct, first = np.unique(x[~np.isnan(x)], return_index=True)
            own = z[~np.isnan(x)][first]
            even = np.linspace(own[0], own[-1], 33)
            kept = own.searchsorted(even).clip(max=len(own) - 1)
            values.append(distinct[kept])
            scores.append(own[kept])
            seen.append(np.nan_to_num(z))
        fills = ndtri((np.arange(_N_FILLS) + 0.5) / _N_FILLS)
        return cls(
            list(numbers),
            np.array(values),
            np.array(scores),
            _precision(np.array(seen)),
            n_gaps < min(FEWEST_ROWS_TO_SPLIT, n / FEWEST_ROWS_TO_SPLIT),
            ~np.isin(list(numbers), dataset.schema.constrained),
            fills / fills.std(),
        )

    def fill(self, table: list[Column]) -> tuple[Ints, list[list[Column]]]:
        """Return the rows that have such gaps, and those rows with each fill."""
        gaps = np.array([np.isnan(numbers_of(table, j)) for j in self.columns])
        if not len(rows := np.flatnonzero(gaps[self.is_filled].any(axis=0))):
            return rows, []
        table, gaps = list(take_rows(table, rows)), gaps[:, rows]
        knots = list(zip(self.columns, self.values, self.scores, strict=True))
        known = np.array([np.interp(numbers_of(table, j), x, z) for j, x, z in knots])
        drawn = np.zeros((len(self.fills), *known.shape))
        patterns, kind = np.unique(
            gaps | ~self.informs[:, None], axis=1, return_inverse=True
        )
        for i, unknown in enumerate(patterns.T):
            own = np.flatnonzero(kind == i)
            covariance = np.linalg.inv(self.precision[np.ix_(unknown, unknown)])
            pull = (
                self.precision[np.ix_(unknown, ~unknown)] @ known[np.ix_(~unknown, own)]
            )
            # Each further gap takes the fills in another order.
            turns = np.random.RandomState(0).permutation
            noise = np.array([turns(self.fills) for _ in covariance])
            spread = (np.linalg.cholesky(covariance) @ noise).T
            drawn[np.ix_(np.arange(len(drawn)), unknown, own)] = (
                spread[..., None] - covariance @ pull
            )
        tables = [list(table) for _ in drawn]
        for i in np.flatnonzero(self.is_filled & gaps.any(axis=1)).tolist():
            j, x, z = knots[i]
            for filled, own in zip(tables, drawn[:, i], strict=True):
                filled[j] = np.where(
                    gaps[i], np.interp(own, z, x), numbers_of(table, j)
                )
        return rows, tables


def _precision(scores: Floats) -> Floats:
    """Return the inverse covariance of scores (d, n), with the best ridge.

    Each column's regression on the others is judged by generalised cross-validation.
    """
    n = scores.shape[1]
    values, vectors = np.linalg.eigh(scores @ scores.T / n)
    values, ridges = values.clip(0.0), np.geomspace(1e-8, 10, 19)
    inverses = 1 / (values + ridges[:, None])
    diagonals = inverses @ vectors.T**2
    spare = np.maximum(1 - (inverses @ values) / n, 1 / n)
    errors = (inverses**2 * values) @ vectors.T**2 / (diagonals * spare[:, None]) ** 2
    best = np.argmin(np.log(errors + 1e-12).sum(axis=1) + np.where(spare > 0.2, 0, 1e9))
    return vectors * (inverses[best] * (1 + ridges[best])) @ vectors.T

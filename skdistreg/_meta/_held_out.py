"""Forecasts of the same held-out rows, from models of any kind."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import indexable

from .._calibration import MAX_HELD_OUT, HeldOutForecast
from .._checks import Bools, Ints
from .._table import Given
from .._table._folds import FEWEST_ROWS_TO_SPLIT
from ..distributions import Distribution
from ..distributions._internal import concatenate
from ._model_selection import count_rows, fit_folds, indexable_table, select_rows
from ._wrappers import predict_dist

_LARGEST_FOLD = 0.25  # of the rows


def forecast_rows(model: object, given: Given, rows: Ints) -> Distribution:
    """Return a fitted model's forecasts of the rows at these positions."""
    X = indexable_table(given.X, type(model).__name__)
    return predict_dist(model, select_rows(X, rows))


@dataclass(frozen=True)
class CrossFit:
    """Held-out forecasts for a model that gives none, from clones fitted on folds."""

    given: Given
    rows: Ints  # positions in a random order, which may repeat
    in_time_order: bool
    n_jobs: int | None

    def forecast(
        self, model: BaseEstimator, params: Mapping[str, object]
    ) -> Distribution | None:
        """Fit at most four clones with these arguments, unless rows are too few."""
        X, y = indexable(indexable_table(self.given.X, "the pool"), self.given.y)
        if min(count_rows(X), 2 * len(np.unique(self.rows))) < FEWEST_ROWS_TO_SPLIT:
            return None
        folds, trains = zip(*self._folds(count_rows(X)), strict=True)
        tests = [self.rows[fold] for fold in folds]
        splits = list(zip(trains, tests, strict=True))
        models = fit_folds(model, X, y, splits, dict(params), self.n_jobs)
        pairs = zip(models, tests, strict=True)
        return concatenate([forecast_rows(m, self.given, t) for m, t in pairs], folds)

    def _folds(self, n_rows: int) -> Iterator[tuple[Ints, Ints]]:
        """Yield positions among ``rows``, each with the rows to train on for them."""
        if self.in_time_order:
            yield np.arange(len(self.rows)), np.arange(self.rows.min())
            return
        group = self.given.group_codes(n_rows)
        group = np.arange(n_rows) if group is None else group
        first = np.unique(group[self.rows], return_index=True)[1]
        held = group[self.rows[np.sort(first)]]
        n_folds = math.ceil(np.isin(group, held).mean() / _LARGEST_FOLD)
        for groups in np.array_split(held, min(n_folds, len(held))):
            inside = np.isin(group, groups)
            yield np.flatnonzero(inside[self.rows]), np.flatnonzero(~inside)


def aligned(
    forecasts: Sequence[HeldOutForecast],
) -> tuple[list[HeldOutForecast], Bools]:
    """Bring p forecasts to the n rows of the longest, and tell which they know, (n, p).

    Where a model did not hold a row out, the forecast of its first row fills the place.
    """
    longest = max(forecasts, key=lambda forecast: len(forecast.dist))
    wanted, results, known = _appearances(longest.rows.index), [], []
    for forecast in forecasts:
        keys = _appearances(forecast.rows.index)
        order = np.argsort(keys)
        places = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
        known.append(keys[places] == wanted)
        results.append(replace(forecast.take(places * known[-1]), rows=longest.rows))
    return results, np.column_stack(known)


def _appearances(index: Ints) -> Ints:
    """Return numbers that tell each row's first, second and later appearances apart."""
    order = np.argsort(index, kind="stable")
    appearance = np.empty_like(order)
    appearance[order] = np.arange(len(index)) - index[order].searchsorted(index[order])
    return index * MAX_HELD_OUT + appearance

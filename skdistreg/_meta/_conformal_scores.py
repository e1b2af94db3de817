"""The conformity scores of a model's held-out rows, overall and by group."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._calibration import MAX_HELD_OUT
from .._checks import Floats, Ints
from .._table import Given, TableLike
from .._table._outliers import winsorise
from .._table._reading import Labels
from .._threads import one_thread
from .._warning import warn_user
from ..distributions import Distribution
from ..distributions._internal import (
    LEVEL_SLACK,
    Affine,
    Block,
    Coupled,
    Pool,
    Support,
    collect,
    conformal,
    count_outputs,
    fit_bound_mass,
    hull,
    mass_on,
    pieces,
    root_sum_squares,
    support_of,
)
from ._held_out import forecast_rows
from ._model_selection import RowSplit, select_rows
from ._wrappers import predict_dist

_MAX_ATOMS = 1024  # in a forecast
_MIN_FOLD_ATOMS = 128
_SPREAD_ROWS = 256  # that show the typical spread of a forecast


@dataclass(frozen=True)
class GroupScores:
    """The scores of the rows that share one level of ``group_column``."""

    level: str | None  # None is the missing level
    folds: list[int]  # the folds that hold out some of those rows
    scores: list[conformal.Scores]  # one for each of those folds

    @property
    def n_rows(self) -> int:
        """The number of rows that calibrate this group."""
        return sum(int(fold.ranks[-1]) for fold in self.scores)


@dataclass(frozen=True)
class OutputScores:
    """All that calibrates one output. ``balance`` is a last factor on the target."""

    overall: GroupScores
    groups: list[GroupScores]
    support: tuple[float, float, bool]
    unit: float
    n_outliers: int = 0
    balance: float = 1.0

    def most_coverage(self, group: GroupScores) -> float:
        """Return the highest coverage that one of the groups can guarantee."""
        return max(group.n_rows - 1 - 2 * self.n_outliers, 0) / (group.n_rows + 1)


def calibrate_outputs(
    outputs: list[OutputScores],
    groups: list[GroupScores],
    keeps_zeros: bool,
    evenly: bool,
    blocks: list[Block],
) -> Block:
    """Calibrate each output of the folds' forecasts by its group, and keep the ranks.

    A single forecast stands for those of all folds.
    """
    marginals = []
    for j, (output, group) in enumerate(zip(outputs, groups, strict=True)):
        own = [blocks[i % len(blocks)].marginal(j) for i in group.folds]
        block: Block = conformal.calibrate(
            own,
            group.scores,
            Support(*output.support),
            output.unit,
            keeps_zeros,
            evenly,
        )
        marginals.append(
            block if output.balance == 1 else Affine(block, output.balance)
        )
    if len(outputs) == 1:
        return marginals[0]
    return Coupled(marginals, Pool(blocks, np.ones(len(blocks))), blocks[0].support)


def count_rows_aside(model: object, X: TableLike, y: Floats) -> int:
    """Return how many of a prefit model's rows lay out the grid, and do not score."""
    n = len(y)
    if n >= 500:
        dist = _checked(predict_dist(model, select_rows(X, np.arange(16))), y)
        if support_of(dist).at_bound(y[..., None]).any():
            return min(n // 5, 500)
    return min(n // 20, 25)


def _checked(dist: Distribution, y: Floats) -> Distribution:
    if count_outputs(dist) != y.shape[1]:
        raise ValueError(
            f"y has {y.shape[1]} output(s), but the estimator forecasts "
            f"{count_outputs(dist)}."
        )
    return dist


class ScoreSheet:
    """Gathers one output's scores from the folds, which hold out no row twice."""

    def __init__(self, y: Floats) -> None:
        self.y = y  # (n,), NaN in the rows that do not count
        self.folds, self.cells = np.full((2, len(y)), -1)  # -1 until a row is scored
        # An error is measured from the forecast's median, in units of its spread.
        self.fractions, self.errors = np.zeros((2, len(y)))
        self.grids: list[conformal.QuantileGrid] = []
        self.supports: list[Support] = []

    def add(
        self,
        test: Ints,
        dist: Distribution,
        later: Distribution | None,
        grid: conformal.QuantileGrid,
        rng: np.random.Generator,
    ) -> None:
        """Score a fold's rows. ``later`` are a refitted model's forecasts of them."""
        seen = np.flatnonzero(~np.isnan(self.y[test]))
        for piece in (seen[i] for i in pieces(len(seen), len(conformal.LEVELS))):
            rows, points = test[piece], _grid_points(dist[piece], grid)
            theirs = points if later is None else _grid_points(later[piece], grid)
            scores = grid.score(points, theirs, self.y[rows], rng)
            self.cells[rows], self.fractions[rows] = scores
            self.errors[rows] = grid.standardise(points, self.y[rows])
            self.folds[rows] = len(self.grids)
        self.grids.append(grid)
        self.supports.append(support_of(dist if later is None else later))

    def ranked(self, levels: Labels | None) -> tuple[OutputScores, Floats]:
        """Return the scores in order, and the targets with the absurd ones moved."""
        rows, y = np.flatnonzero(self.folds >= 0), self.y.copy()
        used = ~np.isnan(y)
        support = _support_with(hull(self.supports), y[used])
        y[used] = seen = _winsorised(y[used])
        errors = self.errors[rows]
        is_outlier = (y[rows] != self.y[rows]) & (_winsorised(errors) != errors)
        if is_outlier.any():
            self._move(rows[is_outlier], rows[~is_outlier])
        groups = []
        if levels is not None:
            names, found = [*levels.levels, None], rows_by_code(levels.codes[rows])
            groups = [self._group(names[i], rows[own]) for i, own in found.items()]
        spread = root_sum_squares(seen - seen.mean()) / np.sqrt(len(seen))
        return OutputScores(
            self._group(None, rows),
            groups,
            (support.lower.item(), support.upper.item(), support.integer),
            float(spread or abs(seen[0]) or 1),
            int(is_outlier.sum()),
        ), y

    def _move(self, outliers: Ints, others: Ints) -> None:
        """Give rows whose target and error are both absurd the outermost other score.

        They keep their ranks, so only the very widest intervals change.
        """
        warn_user(
            f"y holds {self.y[outliers[0]]:g}, which lies absurdly far from its "
            "forecast and from the other targets. So that it does not distort every "
            "forecast, it counts as the largest of the other errors, and max_coverage_ "
            "is a little lower. Drop such rows if they are errors. If they are real, "
            "forecasts will understate the mean and the far tail."
        )
        rising = others[np.lexsort([self.fractions[others], self.cells[others]])]
        outermost = np.where(self.errors[outliers] > 0, rising[-1], rising[0])
        for values in self.cells, self.fractions, self.y:
            values[outliers] = values[outermost]

    def _group(self, level: str | None, rows: Ints) -> GroupScores:
        """Rank some rows within each fold, thinned to that fold's share of atoms."""
        n_kept = max(_MAX_ATOMS // len(self.grids), _MIN_FOLD_ATOMS)
        folds, scores = rows_by_code(self.folds[rows]), []
        for i, own in folds.items():
            arrays = self.cells[rows[own]], self.fractions[rows[own]], self.y[rows[own]]
            scores.append(conformal.rank_scores(self.grids[i], *arrays, n_kept=n_kept))
        return GroupScores(level, list(folds), scores)


@one_thread()
def score_folds(
    folds: Iterable[tuple[object, RowSplit]],
    final: object,
    given: Given,
    rng: np.random.Generator,
) -> list[ScoreSheet]:
    """Score each output, on the rows that each model did not see.

    A grid is laid out on the other rows, since held-out rows would be favoured by a
    score that they shaped. ``final`` forecasts new rows, or is None if the models do.
    """
    y = np.asarray(given.y)
    sheets = [ScoreSheet(column.copy()) for column in y.T]
    for model, (others, test) in folds:
        dist = _checked(forecast_rows(model, given, test), y)
        others = rng.permutation(others[~np.isnan(y[others]).all(1)])[:MAX_HELD_OUT]
        seen = forecast_rows(model, given, others) if len(others) else dist[:0]
        later = None if final is None else forecast_rows(final, given, test)
        for j, sheet in enumerate(sheets):
            grid = _fit_grid(seen.marginal(j), y[others, j])
            sheet.add(test, dist.marginal(j), later and later.marginal(j), grid, rng)
    return sheets


def _grid_points(dist: Distribution, grid: conformal.QuantileGrid) -> Floats:
    return collect(dist, grid.points, len(conformal.LEVELS))


def _fit_grid(dist: Distribution, y: Floats) -> conformal.QuantileGrid:
    if np.isnan(y).all():
        return conformal.QuantileGrid(0.0, [])
    dist, y = dist[~np.isnan(y)], y[~np.isnan(y)]
    support, corrections = support_of(dist), []
    for is_upper, bound in (False, support.lower.item()), (True, support.upper.item()):
        if np.any(y == bound):
            masses = collect(dist, partial(mass_on, bound=bound, is_upper=is_upper))
            corrections.append(fit_bound_mass(masses, y == bound, bound, is_upper))
    points = _grid_points(dist[:_SPREAD_ROWS], conformal.QuantileGrid(0.0, corrections))
    return conformal.QuantileGrid(float(conformal.spread(points).mean()), corrections)


def _winsorised(values: Floats) -> Floats:
    """Return values (n,) with the few absurd ones moved to the edge of the others."""
    return winsorise(values[:, None], np.ones(len(values)), None)[:, 0]


def rows_by_code(codes: NDArray[np.integer]) -> dict[int, Ints]:
    """Return the positions at which each code stands."""
    order = np.argsort(codes, kind="stable")
    found, starts = np.unique(codes[order], return_index=True)
    return dict(zip(found.tolist(), np.split(order, starts)[1:], strict=True))


def _support_with(support: Support, y: Floats) -> Support:
    """Refuse targets that no forecast can reach, and allow for rounded bounds."""
    lower, upper = support.lower.item(), support.upper.item()
    wider = Support(min(lower, y.min()), max(upper, y.max()), support.integer)
    slack = LEVEL_SLACK * np.abs(y).max()
    if y.min() < lower - slack or y.max() > upper + slack:
        raise ValueError(
            f"y lies outside the estimator's bounds, {lower:g} and {upper:g}."
        )
    if not wider.contains(y).all():
        raise ValueError("y must hold whole numbers, as the estimator's target does.")
    return wider

"""The conformity scores of a model's held-out rows, overall and by group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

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
# How many of the rows that do not calibrate are forecast, to lay out the scores' grid.
_SPREAD_ROWS = 256
_BOUND_ROWS = 2048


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
class ScoredFold:
    """The scores of all the rows that one model did not see."""

    grid: conformal.QuantileGrid
    rows: Ints
    cells: Ints
    fractions: Floats
    targets: Floats
    errors: Floats  # from the forecast's median, in units of its spread
    support: Support

    def ranked(self, n_folds: int, chosen: Ints | slice) -> conformal.Scores:
        """Return some of the scores in order, thinned to this fold's share of atoms."""
        arrays = self.cells[chosen], self.fractions[chosen], self.targets[chosen]
        n_kept = max(_MAX_ATOMS // n_folds, _MIN_FOLD_ATOMS)
        return conformal.rank_scores(self.grid, *arrays, n_kept=n_kept)


@dataclass(frozen=True)
class OutputScores:
    """All that calibrates one output. ``balance`` is a last factor on the target."""

    overall: GroupScores
    groups: list[GroupScores]
    support: tuple[float, float, bool]
    unit: float
    n_outliers: int = 0
    balance: float = 1.0

    @classmethod
    def of(
        cls, folds: list[ScoredFold], y: Floats, levels: Labels | None
    ) -> tuple[Self, Floats]:
        """Rank the folds' scores, given all targets (n,), or NaN where none counts.

        Return those targets too, with the absurd ones moved.
        """
        used, y = ~np.isnan(y), y.copy()
        support = _support_with(hull([fold.support for fold in folds]), y[used])
        y[used] = seen = winsorised(y[used])
        folds, n_outliers = winsorise_scores(folds, y)
        spread = root_sum_squares(seen - seen.mean()) / np.sqrt(len(seen))
        return cls(
            group_scores(folds, Labels(np.full(len(y), -1), []))[0],
            [] if levels is None else group_scores(folds, levels),
            (support.lower.item(), support.upper.item(), support.integer),
            float(spread or abs(seen[0]) or 1),
            n_outliers,
        ), y


def calibrate_outputs(
    blocks: list[Block],
    outputs: list[OutputScores],
    groups: list[GroupScores],
    keeps_zeros: bool,
    evenly: bool,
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


@one_thread()
def score_fold(
    model: object,
    final: object,
    given: Given,
    split: RowSplit,
    rng: np.random.Generator,
) -> list[ScoredFold]:
    """Score each output, on those of a split's held-out rows that have it.

    The grid is laid out on the other rows, since held-out rows would be favoured by a
    score that they shaped. ``final`` forecasts new rows, or is None if ``model`` does.
    """
    (others, test), y = split, np.asarray(given.y)
    dist = _checked(forecast_rows(model, given, test), y)
    others = rng.permutation(others)[:_BOUND_ROWS]
    seen = forecast_rows(model, given, others) if len(others) else dist[:0]
    later = dist if final is None else forecast_rows(final, given, test)
    folds = []
    for j, own in enumerate(y.T):
        has, rows = ~np.isnan(own[others]), np.flatnonzero(~np.isnan(own[test]))
        grid, parts = conformal.QuantileGrid(0.0, []), [(rows[:0], own[:0], own[:0])]
        if has.any():
            support = support_of(dist.marginal(j))
            grid = _fit_grid(seen[has].marginal(j), own[others[has]], support)
        for piece in (rows[i] for i in pieces(len(rows), len(conformal.LEVELS))):
            points = theirs = _grid_points(dist[piece].marginal(j), grid)
            if final is not None:
                theirs = _grid_points(later[piece].marginal(j), grid)
            targets = own[test[piece]]
            errors = grid.standardise(points, targets)
            parts.append((*grid.score(points, theirs, targets, rng), errors))
        cells, fractions, errors = map(np.concatenate, zip(*parts, strict=True))
        rows, support = test[rows], support_of(later.marginal(j))
        folds.append(
            ScoredFold(grid, rows, cells, fractions, own[rows], errors, support)
        )
    return folds


def _grid_points(dist: Distribution, grid: conformal.QuantileGrid) -> Floats:
    return collect(dist, grid.points, len(conformal.LEVELS))


def _fit_grid(
    dist: Distribution, y: Floats, support: Support
) -> conformal.QuantileGrid:
    corrections = []
    for is_upper, bound in (False, support.lower.item()), (True, support.upper.item()):
        if np.any(y == bound):
            masses = collect(dist, partial(mass_on, bound=bound, is_upper=is_upper))
            corrections.append(fit_bound_mass(masses, y == bound, bound, is_upper))
    points = _grid_points(dist[:_SPREAD_ROWS], conformal.QuantileGrid(0.0, corrections))
    return conformal.QuantileGrid(float(conformal.spread(points).mean()), corrections)


def winsorised(values: Floats) -> Floats:
    """Return values (n,) with the few absurd ones moved to the edge of the others."""
    return winsorise(values[:, None], np.ones(len(values)), None)[:, 0]


def winsorise_scores(
    folds: list[ScoredFold], winsorised_targets: Floats
) -> tuple[list[ScoredFold], int]:
    """Give an outlier the outermost score of the others, and count such rows.

    A row is an outlier if both its target and its error lie absurdly far from all
    others. It keeps its rank, so only the very widest intervals change.
    """
    rows, cells, fractions, targets, errors = (
        np.concatenate([getattr(fold, name) for fold in folds])
        for name in ("rows", "cells", "fractions", "targets", "errors")
    )
    outlying = (winsorised_targets[rows] != targets) & (winsorised(errors) != errors)
    if not outlying.any():
        return folds, 0
    warn_user(
        f"y holds {targets[outlying][0]:g}, which lies absurdly far from its forecast "
        "and from the other targets. So that it does not distort every forecast, it "
        "counts as the largest of the other errors, and max_coverage_ is a little "
        "lower. Drop such rows if they are errors. If they are real, forecasts will "
        "understate the mean and the far tail."
    )
    order = np.lexsort([fractions, cells])
    lowest, highest = order[~outlying[order]][[0, -1]]
    source = np.where(
        outlying, np.where(errors > 0, highest, lowest), np.arange(len(outlying))
    )
    parts = np.split(source, np.cumsum([len(fold.rows) for fold in folds])[:-1])
    return [
        replace(fold, cells=cells[own], fractions=fractions[own], targets=targets[own])
        for fold, own in zip(folds, parts, strict=True)
    ], int(outlying.sum())


def rows_by_code(codes: Ints) -> dict[int, Ints]:
    """Return the positions at which each code stands."""
    order = np.argsort(codes, kind="stable")
    found, starts = np.unique(codes[order], return_index=True)
    return dict(zip(found.tolist(), np.split(order, starts)[1:], strict=True))


def group_scores(folds: Sequence[ScoredFold], labels: Labels) -> list[GroupScores]:
    """Rank the scores within each level, given the levels of all rows."""
    codes, levels = labels.codes.astype(np.intp), [*labels.levels, None]
    places = [rows_by_code(codes[fold.rows]) for fold in folds]
    groups = []
    for code in sorted(set().union(*places)):
        present = [i for i, found in enumerate(places) if code in found]
        scores = [folds[i].ranked(len(folds), places[i][code]) for i in present]
        groups.append(GroupScores(levels[code], present, scores))
    return groups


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

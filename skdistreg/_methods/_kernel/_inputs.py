"""The views of encoded rows that a Gaussian process measures distances in."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from ..._checks import Floats
from ..._encoding import Features
from ..._encoding._layout import Layout
from ...distributions._internal import Ints

MAX_COLUMNS = 384  # beyond this, columns are added up at random
_RANK_LEVELS = np.linspace(0, 1, 65)
_RANK_RANGE = 3.4  # which gives ranks a standard deviation near 1
_MOST_RAMPS = 12  # for one column
_ALL_RAMPS = 256
_LEVEL_WIDTH = 24


@dataclass(frozen=True)
class Inputs:
    """Three views of n rows' d numbers, and their c columns of many categories.

    Attributes
    ----------
    values, ranks : Tensor of shape (n, d)
    ramps : Tensor of shape (n, r)
        Each rises between two neighbouring quantiles of a column. The squared distance
        between ramps grows like the absolute difference in rank, as in a forest.
    ramp_columns : Tensor of shape (r,)
        The column that each ramp belongs to.
    levels : Tensor of shape (n, c, width)
        A random direction for each category.
    """

    values: Tensor
    ranks: Tensor
    ramps: Tensor
    ramp_columns: Tensor
    levels: Tensor

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Tensor | Ints | slice) -> "Inputs":
        """Return some of the rows."""
        views = self.values[rows], self.ranks[rows], self.ramps[rows]
        return Inputs(*views, self.ramp_columns, self.levels[rows])


@dataclass(frozen=True)
class Narrowing:
    """Column j of a wide table is added to column ``bucket[j]``, times ``factor[j]``.

    Random sums keep the distances between rows about as they were. Unlike principal
    components, they treat new rows just as they treat the training rows.
    """

    bucket: NDArray[np.int16]
    factor: NDArray[np.float32]

    @classmethod
    def fit(cls, numbers: Features, rng: np.random.Generator) -> Self:
        """Keep the columns that are most often non-zero apart, and sum the others."""
        filled = np.asarray((numbers != 0).sum(axis=0)).ravel()
        rank = np.argsort(np.lexsort((rng.random(len(filled)), -filled)))
        half = MAX_COLUMNS // 2
        # In a dense table no column stands out, and all are summed alike.
        n_apart = min(half, int(np.sum(filled > 2 * np.median(filled))))
        shared = n_apart + (rank - n_apart) % (MAX_COLUMNS - n_apart)
        bucket = np.where(rank < n_apart, rank, shared)
        size = np.maximum(np.bincount(bucket, filled / numbers.shape[0]), 1) ** 0.5
        factor = rng.choice([-1, 1], len(bucket)) / size[bucket]
        return cls(bucket.astype(np.int16), factor.astype(np.float32))

    def __call__(self, numbers: Features) -> Features:
        n = len(self.bucket)
        parts = self.factor.astype(np.float64), self.bucket, np.arange(n + 1)
        return numbers @ sparse.csr_array(parts, shape=(n, MAX_COLUMNS))


@dataclass(frozen=True)
class Columns:
    """How encoded features become a dense table, and that table becomes `Inputs`.

    The first ``len(knots)`` columns are measurements, whose ``knots`` have these
    ``knot_ranks``. A ramp is its column times ``ramp_slopes``, clipped to the interval
    of width 1 from ``ramp_starts``. ``directions`` has a row for each category code.
    """

    narrowing: Narrowing | None
    center: Floats
    knots: list[Floats]
    knot_ranks: list[Floats]
    ramp_columns: Ints
    ramp_slopes: Floats
    ramp_starts: Floats
    ramp_heights: Floats
    directions: list[NDArray[np.int8]]

    @classmethod
    def fit(cls, features: Features, layout: Layout, rng: np.random.Generator) -> Self:
        """Describe the columns of some training rows."""
        n_numbers = layout.n_continuous + layout.n_plain
        narrowing, n_measures = None, layout.n_continuous
        if n_numbers > MAX_COLUMNS:
            narrowing, n_measures = Narrowing.fit(features[:, :n_numbers], rng), 0
        numbers = _numbers(features[:, :n_numbers], narrowing)
        center = numbers.mean(axis=0)
        numbers -= center
        ranked = [_rank_knots(column) for column in numbers.T[:n_measures]]
        n_ramps = int(np.clip(_ALL_RAMPS // numbers.shape[1], 1, _MOST_RAMPS))
        edges = [_ramp_edges(column, n_ramps) for column in numbers.T]
        counts = np.array([len(column) - 1 for column in edges])
        owner = np.repeat(np.arange(len(edges)), counts)
        slopes = 1 / np.concatenate([np.diff(column) for column in edges])
        signs = np.array([-1, 1], dtype=np.int8)
        return cls(
            narrowing=narrowing,
            center=center,
            knots=[knots for knots, _ in ranked],
            knot_ranks=[ranks for _, ranks in ranked],
            ramp_columns=owner,
            ramp_slopes=slopes,
            ramp_starts=slopes * np.concatenate([column[:-1] for column in edges]),
            ramp_heights=np.sqrt(np.where(owner < n_measures, 3, 1) / counts[owner]),
            directions=[
                rng.choice(signs, (n, _LEVEL_WIDTH)) for n in layout.cardinalities
            ],
        )

    def table(self, features: Features) -> Floats:
        """Return the centred numbers of encoded rows, followed by their codes."""
        n_numbers = features.shape[1] - len(self.directions)
        numbers = _numbers(features[:, :n_numbers], self.narrowing) - self.center
        if not self.directions:
            return numbers
        return np.hstack([numbers, features[:, n_numbers:]])

    def inputs(self, table: NDArray[np.floating]) -> Inputs:
        """Return the views of rows that `table` gave."""
        values = table[:, : len(self.center)].astype(np.float64)
        ranks = values.copy()
        for j, knots in enumerate(self.knots):
            inside = values[:, j].clip(knots[0], knots[-1])
            ranks[:, j] += np.interp(inside, knots, self.knot_ranks[j]) - inside
        ramps = values[:, self.ramp_columns] * self.ramp_slopes - self.ramp_starts
        ramps = (ramps.clip(0, 1) - 0.5) * self.ramp_heights
        levels = np.empty((len(table), len(self.directions), _LEVEL_WIDTH))
        for j, directions in enumerate(self.directions):
            codes = table[:, len(self.center) + j].astype(np.intp)
            levels[:, j] = directions[codes] / _LEVEL_WIDTH**0.5
        views = values, ranks, np.ascontiguousarray(ramps), self.ramp_columns.copy()
        return Inputs(*map(torch.from_numpy, (*views, levels)))


def _numbers(features: Features, narrowing: Narrowing | None) -> Floats:
    numbers = narrowing(features) if narrowing else features
    dense = numbers if isinstance(numbers, np.ndarray) else numbers.toarray()
    if dense.shape[1] == 0:  # a table of codes alone gets one column of zeros
        return np.zeros((len(dense), 1))
    return np.array(dense, dtype=np.float64, order="C")


def _rank_knots(column: Floats) -> tuple[Floats, Floats]:
    """Return distinct quantiles of a column, and the centred rank of each."""
    quantiles = np.quantile(column, _RANK_LEVELS, method="nearest")
    knots, tie = np.unique(quantiles.round(5), return_inverse=True)
    levels = np.bincount(tie, _RANK_LEVELS) / np.bincount(tie)
    return knots, _RANK_RANGE * (levels - 0.5)


def _ramp_edges(column: Floats, n_ramps: int) -> Floats:
    """Return a column's values, or some of its quantiles if it has more."""
    column = column.round(5)  # or a ramp could be steep enough to magnify rounding
    if len(values := np.unique(column)) <= n_ramps + 1:
        return values
    levels = np.linspace(0, 1, n_ramps + 1)
    return np.unique(np.quantile(column, levels, method="nearest"))

"""The views of encoded rows that a Gaussian process measures distances in."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._checks import Floats, Ints
from ..._encoding import Features
from .._library import Array


class Inputs(NamedTuple):
    """Three views of n rows' d numbers, and their c columns of many categories.

    Attributes
    ----------
    values, ranks : array of shape (n, d)
    ramps : array of shape (n, r)
        Each rises between two neighbouring quantiles of a column. The squared distance
        between ramps grows like the absolute difference in rank, as in a forest.
    levels : array of shape (n, c, width)
        A random direction for each category.
    """

    values: Array
    ranks: Array
    ramps: Array
    levels: Array

    def take(self, rows: Ints) -> "Inputs":
        """Return some of the rows; an index with two axes adds a batch axis."""
        return Inputs(*(view[rows] for view in self))


@dataclass(frozen=True)
class Narrowing:
    """Column j of a wide table is added to column ``bucket[j]``, times ``factor[j]``.

    Random sums keep the distances between rows about as they were. Unlike principal
    components, they treat new rows just as they treat the training rows.
    """

    bucket: NDArray[np.int16]
    factor: NDArray[np.float32]

    def __call__(self, numbers: Features) -> Features:
        starts = np.arange(len(self.bucket) + 1)
        return numbers @ sparse.csr_array(
            (self.factor, self.bucket, starts), dtype=float
        )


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

    def table(self, features: Features) -> Floats:
        """Return the centred numbers of encoded rows, followed by their codes."""
        n_numbers = features.shape[1] - len(self.directions)
        numbers = dense(features[:, :n_numbers], self.narrowing) - self.center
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
        ramps = values.take(self.ramp_columns, 1) * self.ramp_slopes - self.ramp_starts
        ramps = (ramps.clip(0, 1) - 0.5) * self.ramp_heights
        width = self.directions[0].shape[1] if self.directions else 0
        levels = np.empty((len(table), len(self.directions), width))
        for j, directions in enumerate(self.directions):
            codes = table[:, len(self.center) + j].astype(np.intp)
            levels[:, j] = directions[codes] / width**0.5
        return Inputs(values, ranks, ramps, levels)


def dense(features: Features, narrowing: Narrowing | None) -> Floats:
    """Return columns of numbers as a new array, with at least one column."""
    numbers = narrowing(features) if narrowing else features
    array = numbers if isinstance(numbers, np.ndarray) else numbers.toarray()
    if array.shape[1] == 0:
        return np.zeros((len(array), 1))
    return np.array(array, dtype=np.float64, order="C")

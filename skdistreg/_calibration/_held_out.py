"""Forecasts of rows that a model did not train on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._checks import Bools, Floats, Ints
from .._table._observed import Observed
from ..distributions import Distribution
from ..distributions._internal import Block, map_blocks

MAX_HELD_OUT = 3000


@dataclass(frozen=True, kw_only=True)
class TrainingTargets:
    """The targets ``y`` (N, k) that a model learned from, and their weights.

    ``are_sampled`` says that the held-out rows are a random sample of those rows.
    ``missing`` flags the targets that were not observed, and have been filled.
    """

    y: Floats
    weight: Floats
    are_sampled: bool
    in_time_order: bool = False
    has_exposure: bool = False
    is_monotonic: bool = False
    missing: Bools | None = None


@dataclass(frozen=True, kw_only=True)
class HeldOutForecast:
    """A model's forecasts of n rows, each made without that row's target.

    This is all that mixing, calibration and the diagnostics know of a model.

    Attributes
    ----------
    dist : Distribution
    rows : Observed
        The rows, in a random order. One that the table repeats may appear several
        times.
    training : TrainingTargets
    ensemble : Distribution or None
        If ``dist`` comes from single members, the whole ensemble's forecast of the same
        rows. Its other members have seen them, so only its totals mean anything.
    gain : float
        The ensemble's error on new rows, as a share of that of ``dist``.
    for_totals : HeldOutForecast or None
        Forecasts of more rows, seen or not, if these are too few to tell the totals.
    """

    dist: Distribution
    rows: Observed
    training: TrainingTargets
    ensemble: Distribution | None = None
    gain: float = 1.0
    for_totals: "HeldOutForecast | None" = None

    @property
    def shares(self) -> Floats:
        """The rows' weights, (n,), scaled to add up to 1."""
        weight = np.maximum(self.rows.weight / self.rows.weight.max(), 1e-100)
        return weight / weight.sum()

    @cached_property
    def n_effective(self) -> float:
        """The number of equally weighted, independent rows that would tell as much."""
        shares, group = self.shares, self.rows.group
        n_rows = float(1 / np.square(shares).sum())
        if group is None:
            return n_rows
        # Rows of one group repeat each other as far as they err on the same side.
        median = self.dist.median().reshape(self.rows.y.shape)
        sides = shares * np.sign(self.rows.y - median)[:, 0]
        together = np.square(
            np.bincount(np.unique(group, return_inverse=True)[1], sides)
        ).sum()
        return n_rows / max(float(together / (sides @ sides + 1e-300)), 1.0)

    @property
    def whole(self) -> Distribution:
        """The forecast of the rows by the whole model."""
        return self.dist if self.ensemble is None else self.ensemble

    def take(self, places: Ints) -> Self:
        """Return the forecasts of the given rows."""
        ensemble = None if self.ensemble is None else self.ensemble[places]
        dist, rows = self.dist[places], self.rows.take(places)
        return replace(self, dist=dist, rows=rows, ensemble=ensemble)

    def first(self, n_rows: int) -> Self:
        """Return the forecasts of at most ``n_rows`` of the rows."""
        return self if n_rows >= len(self.dist) else self.take(np.arange(n_rows))

    def of_output(self, j: int) -> Self:
        """Return the forecasts of one output."""
        if self.rows.y.shape[1] == 1:
            return self
        rows = replace(self.rows, y=self.rows.y[:, [j]], missing=None)
        training = replace(self.training, y=self.training.y[:, [j]], missing=None)
        return type(self)(dist=self.dist.marginal(j), rows=rows, training=training)

    def map(self, function: Callable[[Block], Block]) -> Self:
        """Pass every block of the forecasts through a function."""
        ensemble = (
            None if self.ensemble is None else map_blocks(self.ensemble, function)
        )
        dist = map_blocks(self.dist, function)
        more = self.for_totals and self.for_totals.map(function)
        return replace(self, dist=dist, ensemble=ensemble, for_totals=more)

    def ranges(self) -> Floats:
        """Return the range, (n, k, 2), in which each target lies."""
        rows = self.rows
        return np.stack([rows.y] * 2, -1) if rows.ends is None else rows.ends[:, None]

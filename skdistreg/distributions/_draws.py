"""The discrete distribution on weighted draws."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike

from .._checks import Floats
from ..losses import energy_score
from ._arrays import (
    Bools,
    Ints,
    accumulate,
    by_points,
    invert_weights,
    log_sum_exp,
    safe_log,
    search_rows,
    sort_rows,
    split_variance,
    take_rows,
    weighted_sum,
)
from ._block import Block
from ._density import PAPER, Smoothing, kernel_density, mixture_of
from ._support import REAL_LINE, Support


class Draws(Block):
    """Weighted atoms, whose ``logpdf`` is their kernel density.

    Parameters
    ----------
    values : array of shape (n, m) or (n, m, k)
        Latent draws, which ``support`` rounds and clips.
    weights : array of shape (n, m), optional
        Summing to 1 in each row; equal by default.
    members : int array of shape (m,), optional
        The ensemble member behind each draw; one member by default.
    support : Support
    smoothing : ``PAPER``, or an array from ``fit_smoothing``
    unit : float, or array that broadcasts to (n, k)
        The target's overall scale, from which bandwidths get their floor.
    """

    discrete = True

    def __init__(
        self,
        values: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        members: ArrayLike | None = None,
        support: Support = REAL_LINE,
        smoothing: Smoothing = PAPER,
        unit: ArrayLike = 1.0,
    ) -> None:
        latent = np.asarray(values, dtype=np.float64)
        columns = np.ascontiguousarray(np.atleast_3d(latent).swapaxes(1, 2))
        n, k, m = columns.shape
        super().__init__(n, k, vector=latent.ndim == 3)
        self.values = support.apply(columns)
        self.weights = np.broadcast_to(
            np.asarray(1 / m if weights is None else weights, dtype=np.float64), (n, m)
        )
        self.members = None if members is None else np.asarray(members)
        self.support, self.smoothing = support, smoothing
        self.unit = np.broadcast_to(np.asarray(unit, dtype=np.float64), (n, k))

    @classmethod
    def from_columns(
        cls, values: Floats, weights: Floats, members: Ints | None, vector: bool
    ) -> "Draws":
        """Build from values in the blocks' own layout, (n, k, m)."""
        draws = values.swapaxes(1, 2) if vector else values[:, 0]
        return cls(draws, weights, members=members)

    def select(self, rows: slice | Ints, output: int | None = None) -> "Draws":
        """Return some rows, of all outputs or of one."""
        columns = slice(None) if output is None else slice(output, output + 1)
        values = self.values[rows, columns].swapaxes(1, 2)
        return Draws(
            values if self.vector and output is None else values[..., 0],
            self.weights[rows],
            members=self.members,
            support=self.support if output is None else self.support.marginal(output),
            smoothing=self.smoothing,
            unit=self.unit[rows, columns],
        )

    @cached_property
    def ordered(self) -> tuple[Floats, Floats, Floats]:
        """Each output's sorted values, their weights and cumulative weights."""
        values, weights = sort_rows(self.values, self.weights)
        return values, weights, accumulate(weights)

    def marginal(self, j: int) -> "Draws":
        return self.select(slice(None), j)

    def atoms(self, joint: bool = False) -> "Draws":
        return self

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        return self.support.snap(y, tolerance)

    def mean(self) -> Floats:
        mean = weighted_sum(self.values, self.weights)
        return self.support.clip(mean[..., None])[..., 0]

    def variance_components(self) -> tuple[Floats, Floats]:
        return split_variance(self.values, self.weights, self.members)

    def quantile(self, levels: Floats) -> Floats:
        values, _, cumulative = self.ordered
        return take_rows(values, invert_weights(cumulative, levels))

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        values, _, cumulative = self.ordered
        count = search_rows(values, y, strict=strict)
        return take_rows(cumulative, np.maximum(count - 1, 0)) * (count > 0)

    def sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        levels = rng.random((self.n_rows, n_samples))
        index = search_rows(accumulate(self.weights), levels, strict=False)
        return take_rows(self.values, index[:, None])

    def crps(self, y: Floats) -> Floats:
        if self.n_outputs > 1:
            return self._energy_score(y)
        values, weights, cumulative = (array[:, 0] for array in self.ordered)
        errors = values - y
        slopes = (errors > 0) - (cumulative - 0.5 * weights)
        return 2 * weighted_sum(errors * slopes, weights)

    def _energy_score(self, y: Floats) -> Floats:
        errors = torch.from_numpy(self.values.swapaxes(1, 2) - y[:, None])
        importance = torch.from_numpy(self.weights * self.weights.shape[1])
        origin = torch.zeros_like(errors[:, 0])
        return energy_score(errors, origin, importance, fair=False).numpy()

    def logpdf(self, y: Floats) -> Floats:
        density = kernel_density(self, self.smoothing)
        log_shares = safe_log(mixture_of(self.smoothing))[:, None, None]
        return by_points(
            lambda points: log_sum_exp(density(points) + log_shares, axis=0),
            y,
            self.values.size,
        )

"""A mixture of forecasts of any kind."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Bools, Floats
from ._arrays import (
    LEVEL_SLACK,
    accumulate,
    invert_cdf,
    log_sum_exp,
    mixture_std,
    safe_log,
    search_rows,
    split_variance,
    take_rows,
    weighted_sum,
)
from ._atoms import Atoms, Integrand
from ._block import Block
from ._support import Support, hull


class Pool(Block):
    """The mixture of p blocks for the same rows.

    Parameters
    ----------
    blocks : sequence of Block
        Their members count as different members of the pool.
    weights : array of shape (p,) or (n, p)
        Non-negative, and normalised here.
    overlap : bool
        Whether the blocks' disagreement and their own model variances measure the same
        error, so that only the larger counts.
    """

    def __init__(
        self, blocks: Sequence[Block], weights: ArrayLike, overlap: bool = False
    ) -> None:
        if len({(block.n_rows, block.n_outputs) for block in blocks}) != 1:
            raise ValueError("Pooled forecasts must have the same rows and outputs.")
        super().__init__(blocks[0].n_rows, blocks[0].n_outputs, blocks[0].vector)
        shares = np.asarray(weights, dtype=np.float64)
        shares = shares / shares.sum(axis=-1, keepdims=True)
        shares = np.broadcast_to(shares, (self.n_rows, len(blocks)))
        used = np.flatnonzero(shares.any(axis=0)).tolist()
        self.blocks, self.weights = [blocks[i] for i in used], shares[:, used]
        self.overlap = overlap
        self.discrete = all(block.discrete for block in self.blocks)

    @cached_property
    def support(self) -> Support:  # type: ignore[override]
        return hull([block.support for block in self.blocks])

    def _each(self, function: Callable[[Block], Floats]) -> Floats:
        return np.stack([function(block) for block in self.blocks], axis=-1)

    def _average(self, function: Callable[[Block], Floats]) -> Floats:
        # Equal parts give exactly their value, such as a bound or a probability of 1.
        parts = self._each(function)
        average = weighted_sum(parts, self.weights)
        return np.clip(average, parts.min(axis=-1), parts.max(axis=-1))

    def _merge(self, parts: Sequence[Atoms]) -> Atoms:
        labels, first = [], 0
        for part in parts:
            own = 0 if part.members is None else part.members
            labels.append(np.full(part.values.shape[-1], first) + own)
            first = labels[-1].max() + 1
        values = np.concatenate([part.values for part in parts], axis=-1)
        weights = [part.weights * self.weights[:, [i]] for i, part in enumerate(parts)]
        return Atoms(values, np.hstack(weights), np.concatenate(labels))

    @cached_property
    def _merged(self) -> Atoms:
        """The pool itself, if it is discrete."""
        return self._merge([block.atoms() for block in self.blocks])

    def atoms(self, joint: bool = False) -> Atoms:
        if self.discrete:
            return self._merged
        return self._merge([block.atoms(joint) for block in self.blocks])

    def rule(self, cuts: Sequence[Floats] = (), spacing: float = 0.4) -> Atoms:
        if self.discrete:
            return self._merged
        # One part's steps fall between another's nodes, so they must be smaller.
        return self._merge([block.rule(cuts, spacing / 2) for block in self.blocks])

    def marginal(self, j: int) -> "Pool":
        return Pool(
            [block.marginal(j) for block in self.blocks], self.weights, self.overlap
        )

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        on_mass = np.zeros(y.shape, dtype=bool)
        for block in self.blocks:
            y, found = block.snap(y, tolerance)
            on_mass |= found
        return y, on_mass

    def mean(self) -> Floats:
        return self._average(lambda block: block.mean())

    def variance_components(self) -> tuple[Floats, Floats]:
        parts = self._average(lambda block: np.stack(block.variance_components(), 1))
        between = split_variance(self._means(), self.weights, None)[0]
        twice = np.minimum(parts[:, 1], between) if self.overlap else 0.0
        return parts[:, 0] + twice, parts[:, 1] + between - twice

    def _means(self) -> Floats:
        """Return the parts' means; one that has none has no finite variance either."""
        means = self._each(lambda block: block.mean())
        return np.where(np.isfinite(means), means, 0.0)

    def std(self) -> Floats:
        stds = self._each(lambda block: block.std())
        with np.errstate(over="ignore", invalid="ignore"):  # they need not exist
            return mixture_std(self._means(), stds, self.weights)

    def expect(self, function: Integrand) -> Floats:
        means = self._each(lambda block: block.expect(function))
        present = self.weights[:, None] > 0
        return weighted_sum(np.where(present, means, 0.0), self.weights)

    def excess(self, threshold: Floats, sign: float) -> Floats:
        return self._average(lambda block: block.excess(threshold, sign))

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        return self._average(lambda block: block.cdf(y, strict))

    def sf(self, y: Floats) -> Floats:
        return self._average(lambda block: block.sf(y))

    def logpdf(self, y: Floats) -> Floats:
        logs = self._each(lambda block: block.logpdf(y))
        return log_sum_exp(logs + safe_log(self.weights)[:, None])

    def quantile(self, levels: Floats) -> Floats:
        if self.discrete:
            return self._merged.quantile(levels)
        own = self._each(lambda block: block.quantile(levels))
        present = self.weights[:, None, None] > 0
        low = np.where(present, own, np.inf).min(axis=-1)
        high = np.where(present, own, -np.inf).max(axis=-1)
        edge = (levels <= 0) | (levels >= 1)
        ends = np.where(levels <= 0, low, high)
        low, high = np.where(edge, 0.0, low), np.where(edge, 0.0, high)
        target = levels * (1 - LEVEL_SLACK)
        for block in self.blocks:
            if block.discrete:
                low, high = self._between_atoms(block.atoms(), target, low, high)
        return np.where(edge, ends, invert_cdf(self.cdf, target, low, high))

    def _between_atoms(
        self, part: Atoms, target: Floats, low: Floats, high: Floats
    ) -> tuple[Floats, Floats]:
        """Narrow brackets until none of a part's atoms lies inside them."""
        atoms = part.ordered[0]
        first = search_rows(atoms, low, strict=False)
        stop = search_rows(atoms, high, strict=True)
        while (unsettled := first < stop).any():
            middle = (first + stop) // 2 * unsettled
            x = take_rows(atoms, middle)
            reached = self.cdf(x) >= target
            down, up = unsettled & reached, unsettled & ~reached
            high, stop = np.where(down, x, high), np.where(down, middle, stop)
            low, first = np.where(up, x, low), np.where(up, middle + 1, first)
        return low, high

    def sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        levels = rng.random((self.n_rows, n_samples))
        chosen = search_rows(accumulate(self.weights), levels, strict=False)[:, None]
        draws = np.empty((self.n_rows, self.n_outputs, n_samples))
        for i, block in enumerate(self.blocks):
            np.copyto(draws, block.sample(n_samples, rng), where=chosen == i)
        return draws

    def crps(self, y: Floats) -> Floats:
        if self.discrete:
            return self._merged.crps(y)
        # The score is the parts' mean score less their distances from one another.
        # Only those distances, which do not depend on y, come from quadrature.
        rules = [block.atoms(joint=self.n_outputs > 1) for block in self.blocks]
        origin = self.mean()
        if not np.isfinite(origin).all():  # any point will do
            origin = np.where(np.isfinite(origin), origin, y)
        apart = np.stack([rule.crps(origin) for rule in rules], axis=-1)
        gain = weighted_sum(apart, self.weights) - self._merge(rules).crps(origin)
        return self._average(lambda block: block.crps(y)) - gain

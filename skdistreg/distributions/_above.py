"""A forecast, given that the target exceeds a value."""

from functools import cached_property

import numpy as np

from .._checks import Bools, Floats, Ints
from ._arrays import TINY, invert_cdf, safe_log
from ._atoms import Atoms
from ._block import Block, at_least

_THIN = 1e-4  # in a thinner tail, levels lie too near 1 to find its quantiles by


class Above(Block):
    """The distribution of one output Y given Y > ``value``, which is (n, 1, 1).

    A value of -inf sets no condition. Where ``share``, which is P(Y > value), is 0,
    every target has the probability 0 and only the probabilities can be asked for.
    """

    def __init__(self, block: Block, value: Floats) -> None:
        super().__init__(block.n_rows, 1, block.vector)
        self.block, self.value = block, value
        self.discrete, self.support = block.discrete, block.support
        free = np.isinf(value)
        self.share = np.where(free, 1.0, block.sf(np.where(free, 0.0, value)))

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        return self.block.snap(y, tolerance)

    def _rescale(self, tail: Floats) -> Floats:
        return np.minimum(tail, self.share) / np.maximum(self.share, TINY)

    def sf(self, y: Floats) -> Floats:
        return self._rescale(self.block.sf(y))

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        tail = at_least(self.block, y) if strict else self.block.sf(y)
        # Without a condition, the block's own cdf is more accurate in the lower tail.
        own = self.block.cdf(y, strict) if (self.share == 1).any() else 0.0
        return np.where(self.share == 1, own, 1 - self._rescale(tail))

    def logpdf(self, y: Floats) -> Floats:
        on_mass = self.block.snap(y, np.zeros(()))[1]
        possible = np.where(on_mass, y > self.value, y >= self.value) & (self.share > 0)
        logs = self.block.logpdf(y) - safe_log(np.maximum(self.share[:, 0], TINY))
        return np.where(possible[:, 0], logs, -np.inf)

    @cached_property
    def _kept(self) -> Atoms:
        """The forecast itself, if it is discrete."""
        atoms = self.block.atoms()
        # Going by the block's own sf keeps its judgement of a point on the value.
        ordered = atoms.ordered[0]
        least = np.where(self.sf(ordered) < 1 - 1e-12, ordered, np.inf).min(axis=-1)
        weights = atoms.weights * (atoms.values[:, 0] >= least)
        values = np.maximum(atoms.values, least[..., None])
        return Atoms(values, weights / weights.sum(1, keepdims=True), atoms.members)

    def atoms(self, joint: bool = False) -> Atoms:
        return self._kept if self.discrete else super().atoms()

    def quantile(self, levels: Floats) -> Floats:
        if self.discrete:
            return self._kept.quantile(levels)
        own = np.minimum(1 - self.share * (1 - levels), 1 - 2.0**-53 * (levels < 1))
        values = self.block.quantile(own)
        if (thin := (self.share < _THIN) & (levels < 1)).any():
            values = np.where(thin, self._search(levels * thin), values)
        least = np.nextafter(self.value, np.inf)
        return np.maximum(values, np.ceil(least) if self.support.integer else least)

    def _search(self, levels: Floats) -> Floats:
        """Find quantiles from ``sf``, which is accurate however thin the tail."""
        low = np.broadcast_to(self.value, levels.shape)
        step = np.maximum(np.abs(low - self.block.quantile(np.array([0.5]))), 1e-9)
        while (short := self.cdf(low + step) < levels).any():
            step = np.where(short, 4 * step, step)
        roots = invert_cdf(self.cdf, levels, low, low + step)
        return self.snap(roots, 1e-9 * step)[0]


def conditioned(block: Block, values: Floats, rows: Ints) -> Block:
    """Return a block given that each target exceeds its value, (n, 1, 1)."""
    above = Above(block, values)
    if not above.share.all():
        i = above.share.argmin()
        raise ValueError(
            f"The forecast of row {rows[i]} gives no probability to targets above "
            f"{values[i].item():g}, so given_above has no meaning there. "
            "Select the rows where sf(value) is positive."
        )
    return above

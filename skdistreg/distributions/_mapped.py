"""A forecast seen through a monotone map of each output."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from .._checks import Floats
from ._arrays import Bools
from ._atoms import Atoms, Integrand
from ._block import Block, at_least


class Mapped(Block):
    """The distribution of g(Z), where ``block`` forecasts the latent Z.

    A subclass describes g: where it is ``rising``, what it makes of latent values, and
    where it cuts them. It adds the density, and whatever has a closed form.
    """

    rising: Bools = np.array(True)  # broadcasts to (n, k, 1)

    def __init__(self, block: Block) -> None:
        super().__init__(block.n_rows, block.n_outputs, block.vector)
        self.block, self.discrete = block, block.discrete

    @abstractmethod
    def _to_target(self, latent: Floats) -> Floats:
        """Apply g to latent values (n, k, j)."""

    @abstractmethod
    def _cut(self, y: Floats, strict: bool) -> Floats:
        """Return the latent value that parts the targets <= y, or < y, from the rest.

        It is infinite if all latent values lie on one side.
        """

    def _latent_atoms(self, joint: bool = False) -> Atoms:
        return self.block.atoms(joint)

    def _map_atoms(self, latent: Atoms) -> Atoms:
        return Atoms(self._to_target(latent.values), latent.weights, latent.members)

    @cached_property
    def _draws(self) -> Atoms:
        """The forecast itself, if it is discrete."""
        return self._map_atoms(self._latent_atoms())

    def atoms(self, joint: bool = False) -> Atoms:
        if self.discrete:
            return self._draws
        return self._map_atoms(self._latent_atoms(joint))

    def sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        return self._to_target(self.block.sample(n_samples, rng))

    def expect(self, function: Integrand) -> Floats:
        return self.block.expect(lambda latent: function(self._to_target(latent)))

    def quantile(self, levels: Floats) -> Floats:
        if self.rising.all():
            return self._to_target(self.block.quantile(levels))
        if self.discrete:  # a level on a step belongs to the lower target
            return self._draws.quantile(levels)
        latent_levels = np.where(self.rising, levels, 1 - levels)
        return self._to_target(self.block.quantile(latent_levels))

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        return self._tail(y, strict, above=False)

    def sf(self, y: Floats) -> Floats:
        return self._tail(y, False, above=True)

    def _tail(self, y: Floats, strict: bool, above: bool) -> Floats:
        """Return P(Y <= y), or P(Y < y) if strict; or if ``above``, the rest."""
        if self.discrete:
            return _tail_of(self._draws, y, strict, above)
        cut = self._cut(y, strict)
        share = ((cut > 0) == (self.rising != above)).astype(np.float64)
        finite = np.isfinite(cut)
        cut = np.where(finite, cut, 0.0)
        for rising in np.unique(self.rising):
            tail = _tail_of(self.block, cut, strict == rising, above == rising)
            share = np.where(finite & (self.rising == rising), tail, share)
        return share


def _tail_of(block: Block | Atoms, cut: Floats, strict: bool, above: bool) -> Floats:
    """Return the cdf at some points, or if ``above``, what it leaves of 1."""
    if not above:
        return block.cdf(cut, strict)
    return at_least(block, cut) if strict else block.sf(cut)

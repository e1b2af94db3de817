"""A forecast whose outputs have their own distributions, and borrowed ranks."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import qmc

from .._checks import Floats
from ._arrays import accumulate, invert_weights, take_rows
from ._atoms import Atoms
from ._block import Block, range_levels
from ._draws import Draws
from ._support import Support

_LEVELS = (np.arange(1024) + 0.5) / 1024  # of each output, among the joint atoms


@lru_cache(maxsize=4)
def _even_levels(k: int) -> Floats:
    """Return k orders of the levels, (k, m), that fill the cube evenly."""
    engine = qmc.Sobol if k < qmc.Sobol.MAXDIM else qmc.LatinHypercube
    return _LEVELS[engine(k, seed=0).random(len(_LEVELS)).T.argsort().argsort()]


class Coupled(Block):
    """The joint forecast with some ``marginals`` and the copula of a ``dependence``.

    That is a joint forecast of the same rows, or a root (k, k) of the correlations of a
    Gaussian copula. The joint density is the kernel density of the atoms.
    """

    def __init__(
        self, marginals: Sequence[Block], dependence: Block | Floats, support: Support
    ) -> None:
        super().__init__(marginals[0].n_rows, len(marginals), vector=True)
        self.marginals, self.dependence, self.support = marginals, dependence, support

    def _each(self, function: Callable[..., Floats], *points: Floats) -> Floats:
        """Stack the results for each marginal and its own ones of some points."""
        k = self.n_outputs
        results = [
            function(
                block,
                *(p[..., [j], :] if p.shape[-2:-1] == (k,) else p for p in points),
            )
            for j, block in enumerate(self.marginals)
        ]
        return np.concatenate(results, axis=1)

    def marginal(self, j: int) -> Block:
        return self.marginals[j]

    def quantile(self, levels: Floats) -> Floats:
        return self._each(lambda block, own: block.quantile(own), levels)

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        return self._each(lambda block, own: block.cdf(own, strict), y)

    def sf(self, y: Floats) -> Floats:
        return self._each(lambda block, own: block.sf(own), y)

    def excess(self, threshold: Floats, sign: float) -> Floats:
        return self._each(lambda block, own: block.excess(own, sign), threshold)

    def mean(self) -> Floats:
        return self._each(lambda block: block.mean())

    def std(self) -> Floats:
        return self._each(lambda block: block.std())

    def variance_components(self) -> tuple[Floats, Floats]:
        both = self._each(lambda block: np.stack(block.variance_components(), -1))
        return both[..., 0], both[..., 1]

    def logpdf(self, y: Floats) -> Floats:
        return self._draws.logpdf(y)

    def sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        shape = self.n_rows, self.n_outputs, n_samples
        if isinstance(self.dependence, Block):
            draws = self.dependence.sample(n_samples, rng)
            below, up_to = range_levels(self.dependence, draws, draws)
            levels = below + rng.random(shape) * (up_to - below)
        else:
            levels = ndtr(self.dependence @ rng.standard_normal(shape))
        return self.quantile(levels.clip(2.0**-53, 1 - 2.0**-53))

    def atoms(self, joint: bool = False) -> Draws:
        return self._draws

    @cached_property
    def _draws(self) -> Draws:
        """Each output's evenly spaced quantiles, in the order of the ranks."""
        even = _even_levels(self.n_outputs + 1)
        if isinstance(self.dependence, Block):
            atoms = self.dependence.atoms(joint=True)
            chosen = invert_weights(accumulate(atoms.weights), even[0])
            values = take_rows(atoms.values, chosen[:, None])
            # Each output breaks its ties in its own way, or they would rise together.
            order = np.lexsort([np.broadcast_to(even[1:], values.shape), values])
        else:
            order = np.argsort(self.dependence @ ndtri(even[1:]))
        values = take_rows(self.quantile(_LEVELS), order.argsort())
        weights = np.broadcast_to(1 / len(_LEVELS), (self.n_rows, len(_LEVELS)))
        return Draws.of(Atoms(values, weights), self)

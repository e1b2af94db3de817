"""Several outputs: joining them by a copula, selecting some, and adding them."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from .._checks import Floats, Ints
from ._arrays import accumulate, binary_unit, even_cube, invert_weights, take_rows
from ._atoms import Atoms
from ._block import Block, range_levels
from ._density import DEFAULT_SMOOTHING
from ._draws import Draws
from ._gaussian import GaussianMixture
from ._mapped import Affine
from ._pool import Pool
from ._support import Support

_N_JOINT_ATOMS = 1024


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
        even = even_cube(self.n_outputs + 1, _N_JOINT_ATOMS)
        if isinstance(self.dependence, Block):
            atoms = self.dependence.atoms(joint=True)
            chosen = invert_weights(accumulate(atoms.weights), even[0])
            values = take_rows(atoms.values, chosen[:, None])
            # Each output breaks its ties in its own way, or they would rise together.
            order = np.lexsort([np.broadcast_to(even[1:], values.shape), values])
        else:
            order = np.argsort(self.dependence @ ndtri(even[1:]))
        values = take_rows(self.quantile(np.sort(even[0])), order.argsort())
        return Draws.of(Atoms(values, 1 / _N_JOINT_ATOMS), self)


def select_outputs(block: Block, columns: Ints) -> Block:
    """Return the joint forecast of these outputs."""
    if len(columns) == 1:
        return block.marginal(columns.item())
    if len(columns) == block.n_outputs:
        return block
    return _gathered(block, lambda array: array[:, columns], np.ones((1, 1, 1)))


def sum_outputs(block: Block) -> Block:
    """Return the forecast of the sum of all outputs, as that of a 1-D target."""
    if block.n_outputs > 1:
        block = _gathered(block, lambda a: a.sum(1, keepdims=True), np.ones((1, 1, 1)))
    return block.marginal(0)


def _gathered(block: Block, gather: Callable[[Floats], Floats], slope: Floats) -> Block:
    """Return the forecast of ``gather(slope * Y)``, which picks or adds outputs.

    It is exact for draws, and for Gaussians that are neither rounded nor clipped. Any
    other forecast is represented by its joint atoms.
    """
    if isinstance(block, Pool):
        parts = [_gathered(part, gather, slope) for part in block.blocks]
        return Pool(parts, block.weights, block.overlap)
    if isinstance(block, Affine) and not (
        block.discrete or block.block.support.has_masses
    ):
        inner = _gathered(block.block, gather, slope * block.slope)
        return Affine(inner, shift=gather(slope * block.shift))
    if isinstance(block, GaussianMixture) and not block.support.has_masses:
        if block.factors is None:
            unit = binary_unit(slope * block.scales, axis=1)
            scales = (unit * np.sqrt(gather((slope * block.scales / unit) ** 2))).mT
        else:
            roots = gather(slope[..., None] * block.factors.swapaxes(1, 2))
            scales = np.asarray(np.linalg.qr(roots.transpose(0, 2, 3, 1), "r")).mT
        means = gather(slope * block.means).mT
        return GaussianMixture(block.weights, means, scales, members=block.members)
    scaled = Affine(block, slope)
    atoms, own = scaled.atoms(joint=True), scaled.support
    lower, upper = gather(np.hstack([own.lower, own.upper])[None])[0].T
    return Draws.of(
        Atoms(gather(atoms.values), atoms.weights, atoms.members),
        block,
        support=Support(lower, upper, own.integer),
        smoothing=getattr(block, "smoothing", DEFAULT_SMOOTHING),
    )

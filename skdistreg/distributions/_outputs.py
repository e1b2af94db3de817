"""The joint forecast of some of a row's outputs, and that of their sum."""

from collections.abc import Callable

import numpy as np

from .._checks import Floats, Ints
from ._arrays import binary_unit
from ._atoms import Atoms
from ._block import Block
from ._density import DEFAULT_SMOOTHING
from ._draws import Draws
from ._gaussian import GaussianMixture
from ._mapped import Affine
from ._pool import Pool
from ._support import Support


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

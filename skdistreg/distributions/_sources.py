"""Picklable functions that compute the block of some rows when it is needed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from .._checks import Floats, Ints
from ._above import Above
from ._block import Block
from ._density import DEFAULT_SMOOTHING
from ._draws import Draws
from ._gaussian import GaussianMixture
from ._mapped import Affine

BlockSource = Callable[[Ints], Block]


@dataclass(eq=False)
class Built:
    """Gives ``function`` the rows of some sources' blocks, and of some named arrays."""

    function: Callable[..., Block]
    sources: Sequence[BlockSource] = ()
    arrays: Mapping[str, Floats | Ints] = field(default_factory=dict)

    def __call__(self, rows: Ints) -> Block:
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        return self.function(*(source(rows) for source in self.sources), **arrays)


@dataclass(eq=False)
class Interleaved:
    """Rows from several sources; the rows of one call all come from the same one."""

    sources: Sequence[BlockSource]
    owners: Ints
    rows: Ints

    def __call__(self, rows: Ints) -> Block:
        return self.sources[self.owners[rows[0]]](self.rows[rows])


def given_draws(values: Floats, weights: Floats | None = None) -> Block:
    """Return the block of a user's draws, in which each row has its own unit."""
    centre = np.median(values, axis=1, keepdims=True)
    unit = np.median(np.abs(values - centre), axis=1)
    for fallback in (np.ptp(values, axis=1), np.abs(centre[:, 0]), 1.0):
        unit = np.where(unit > 0, unit, fallback)
    unit = unit.reshape(len(values), -1)
    return Draws(values, weights, smoothing=DEFAULT_SMOOTHING, unit=unit)


def given_normals(means: Floats, stds: Floats) -> Block:
    """Return the block of means and standard deviations, (n,) or (n, k)."""
    weights, means, stds = np.ones((len(means), 1)), means[:, None], stds[:, None]
    if stds.all():
        return GaussianMixture(weights, means, stds)
    # A row without spread is a point mass, which a factor of 0 gives.
    standard = GaussianMixture(weights, np.zeros_like(means), np.ones_like(stds))
    factor, shift = (array.reshape(len(means), -1, 1) for array in (stds, means))
    return Affine(standard, factor=factor, shift=shift)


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

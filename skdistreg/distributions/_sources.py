"""Picklable functions that compute the block of some rows when it is needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._checks import Floats
from ._above import Above
from ._affine import Affine
from ._arrays import Ints
from ._block import Block
from ._draws import Draws
from ._gaussian import GaussianMixture
from ._quantiles import Quantiles
from .density import DEFAULT_SMOOTHING

Source = Callable[[Ints], Block]


@dataclass(eq=False)
class Stored:
    """Draws that are held in memory."""

    values: Floats
    weights: Floats | None

    def __call__(self, rows: Ints) -> Block:
        values = self.values[rows]
        weights = None if self.weights is None else self.weights[rows]
        # Each row supplies its own unit, so that it depends on no other row.
        centre = np.median(values, axis=1, keepdims=True)
        unit = np.median(np.abs(values - centre), axis=1)
        for fallback in (np.ptp(values, axis=1), np.abs(centre[:, 0]), 1.0):
            unit = np.where(unit > 0, unit, fallback)
        unit = unit.reshape(len(rows), -1)
        return Draws(values, weights, smoothing=DEFAULT_SMOOTHING, unit=unit)


@dataclass(eq=False)
class StoredNormals:
    """Means and standard deviations, (n,) or (n, k), that are held in memory."""

    means: Floats
    stds: Floats

    def __call__(self, rows: Ints) -> Block:
        weights = np.ones((len(rows), 1))
        means, stds = self.means[rows, None], self.stds[rows, None]
        if stds.all():
            return GaussianMixture(weights, means, stds)
        # A row without spread is a point mass, which a factor of 0 gives.
        standard = GaussianMixture(weights, np.zeros_like(means), np.ones_like(stds))
        factor, shift = (array.reshape(len(rows), -1, 1) for array in (stds, means))
        return Affine(standard, factor=factor, shift=shift)


@dataclass(eq=False)
class StoredQuantiles:
    """Quantiles (n, q) at rising levels, that are held in memory."""

    values: Floats
    levels: Floats

    def __call__(self, rows: Ints) -> Block:
        return Quantiles(self.values[rows], self.levels)


@dataclass(eq=False)
class Rescaled:
    """Another source's blocks under arithmetic, given `Affine`'s arrays by name."""

    source: Source
    operands: dict[str, Floats]

    def __call__(self, rows: Ints) -> Block:
        operands = {name: array[rows] for name, array in self.operands.items()}
        return Affine(self.source(rows), **operands)


@dataclass(eq=False)
class Conditioned:
    """Another source's blocks, given that each target exceeds its value, (n, 1, 1)."""

    source: Source
    values: Floats

    def __call__(self, rows: Ints) -> Block:
        block = Above(self.source(rows), self.values[rows])
        if not block.share.all():
            row = rows[block.share.argmin()]
            raise ValueError(
                f"The forecast of row {row} gives no probability to targets above "
                f"{self.values[row].item():g}, so given_above has no meaning there. "
                "Select the rows where sf(value) is positive."
            )
        return block


@dataclass(eq=False)
class Selected:
    """Some rows of another source."""

    source: Source
    rows: Ints

    def __call__(self, rows: Ints) -> Block:
        return self.source(self.rows[rows])


@dataclass(eq=False)
class Mapped:
    """A function of another source's blocks."""

    source: Source
    function: Callable[[Block], Block]

    def __call__(self, rows: Ints) -> Block:
        return self.function(self.source(rows))


@dataclass(eq=False)
class Combined:
    """A function of several sources' blocks for the same rows."""

    sources: Sequence[Source]
    function: Callable[[list[Block]], Block]

    def __call__(self, rows: Ints) -> Block:
        return self.function([source(rows) for source in self.sources])


@dataclass(eq=False)
class Interleaved:
    """Rows from several sources; the rows of one call all come from the same one."""

    sources: Sequence[Source]
    owners: Ints
    rows: Ints

    def __call__(self, rows: Ints) -> Block:
        return self.sources[self.owners[rows[0]]](self.rows[rows])

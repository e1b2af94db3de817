"""From a table's encoded columns to a network's first layer."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._forecast import _passes
from ._layers import uniform
from ._library import TORCH


class FeatureEmbedding(nn.Module):
    """Add periodic features of numbers, look up categories, and gate the columns.

    Maps (M, B, n_continuous + n_plain + len(cardinalities)), with the columns in
    that order, to (M, B, out_features).

    Parameters
    ----------
    n_members : int
    n_continuous : int
        Standardised columns. Each is joined by ``n_frequencies`` cosines of learned
        frequency, phase and amplitude, which resolve steps and fine detail. They
        range from faint in the first member, which suits smooth relations, to bold
        in the last.
    n_plain : int, default=0
        Columns that get no cosines, such as indicators.
    cardinalities : sequence of int, default=()
        The number of levels in each column of codes, which are held as floats.
        Each level has a learned vector that starts at zero.
    n_frequencies : int, default=5
    gated : bool, default=True
        Whether the continuous and plain columns compete for a fixed total of learned
        scales, which silences useless ones.
    category_size : int, default=8
        The length of a level's vector.
    generator : torch.Generator, default=None

    Attributes
    ----------
    out_features : int

    Examples
    --------
    >>> import torch
    >>> from skdistreg.nn import FeatureEmbedding
    >>> FeatureEmbedding(5, 2, cardinalities=[30])(torch.ones(5, 32, 3)).shape
    torch.Size([5, 32, 20])
    """

    def __init__(
        self,
        n_members: int,
        n_continuous: int,
        n_plain: int = 0,
        cardinalities: Sequence[int] = (),
        *,
        n_frequencies: int = 5,
        gated: bool = True,
        category_size: int = 8,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.n_continuous, self.n_numbers = n_continuous, n_continuous + n_plain
        self.periodic = n_continuous * n_frequencies > 0
        self.gated = gated and self.n_numbers > 1
        self.out_features = (
            self.n_numbers
            + n_continuous * n_frequencies
            + len(cardinalities) * category_size
        )
        if self.gated:
            self.gate = _zeros(n_members, 1, self.n_numbers)
        if self.periodic:
            shape = (n_members, 1, n_frequencies, n_continuous)
            # One frequency from each equal stretch of a log scale, which runs from 0.4
            # to 40 radians per standard deviation.
            rungs = torch.arange(n_frequencies, dtype=torch.float32)[:, None] + 0.5
            rungs = (rungs + uniform(0.5, *shape, generator=generator)) / n_frequencies
            frequency = 0.4 * 100**rungs
            amplitude = 0.3 * frequency.clamp_min(1) ** -0.5
            self.frequency = nn.Parameter(frequency)
            self.phase = nn.Parameter(uniform(math.pi, *shape, generator=generator))
            self.amplitude = nn.Parameter(amplitude)
            places = (torch.arange(n_members, dtype=torch.float32) + 0.5) / n_members
            strength = 0.015 * 200**places  # from faint to bold
            self.strength: Tensor = nn.Buffer(strength.view(-1, 1, 1, 1))
        self.tables = nn.ParameterList(
            _zeros(n_members, size, category_size) for size in cardinalities
        )

    def forward(self, x: Tensor) -> Tensor:
        """Return the gated numbers, their cosines and the categories' vectors."""
        gate, waves = self.gate if self.gated else None, []
        if self.periodic:
            waves = [self.frequency, self.phase, self.amplitude, self.strength]
        return _passes.embed(TORCH, x, self.n_numbers, gate, waves, list(self.tables))


def _zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape, dtype=torch.float32))

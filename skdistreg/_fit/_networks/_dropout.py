"""Monte Carlo dropout (Gal and Ghahramani, 2016), for any network method.

Training draws a mask for every row. A forecast mixes a few masks that are stored with
the weights and shared by all rows, so that it is repeatable.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...nn import MemberMLP
from ...nn._network import Network
from .._training import Batch, MemberRandom, Objective

_FORECAST_MASKS = 20  # over all members. Stored forecasts rest on it.


def n_masks(n_members: int) -> int:
    """Return how many masks each member has for its forecasts."""
    return max(2, math.ceil(_FORECAST_MASKS / n_members))


class MemberDropout(nn.Module):
    """Silence some units of (M, B, width), and scale up the others.

    ``masks`` says which: the stored masks of that number, new ones for every row from
    those random numbers, or none at all.
    """

    stored: Tensor  # (M, masks, width)

    def __init__(
        self, rate: float, shape: tuple[int, int, int], generator: torch.Generator
    ) -> None:
        super().__init__()
        self.rate = rate
        self.masks: int | MemberRandom | None = None
        # Each unit is dropped from as near to its share of the stored masks as can be,
        # so that a few of them have nearly the mean of all.
        order, offset = torch.rand(2, *shape, dtype=torch.float32, generator=generator)
        levels = (order.argsort(dim=1) + offset[:, :1]) / shape[1]
        self.register_buffer("stored", (levels >= rate) / levels.new_tensor(1 - rate))

    def forward(self, x: Tensor) -> Tensor:
        if self.masks is None:
            return x
        if isinstance(self.masks, int):
            return x * self.stored[:, self.masks].unsqueeze(1)
        # Members that train jointly share one generator.
        levels = self.masks.uniform(x.numel() // len(self.masks.generators))
        return x * (levels.view(x.shape) >= self.rate) / (1 - self.rate)


def add_dropout(
    network: Network,
    rate: float,
    shape: tuple[int, int, int],
    generator: torch.Generator,
) -> None:
    """Put dropout between the trunk's layers and after it.

    ``shape`` holds the numbers of members, of their stored masks, and of the trunk's
    outputs. A user's backbone gets dropout only after it.
    """
    if isinstance(network.trunk, MemberMLP):
        layers = network.trunk.layers
        for depth in range(1, len(layers)):
            width = layers[depth].get_parameter("weight").shape[1]
            dropout = MemberDropout(rate, (*shape[:2], width), generator)
            layers[depth] = nn.Sequential(dropout, layers[depth])
    network.dropout = MemberDropout(rate, shape, generator)


@contextmanager
def masked(network: nn.Module, masks: int | MemberRandom) -> Iterator[None]:
    """Switch the network's dropout on for a while; see `MemberDropout`."""
    layers = [m for m in network.modules() if isinstance(m, MemberDropout)]
    for layer in layers:
        layer.masks = masks
    try:
        yield
    finally:
        for layer in layers:
            layer.masks = None


@dataclass(frozen=True)
class UnderDropout:
    """An objective whose network drops units at random, on held-out rows too."""

    objective: Objective

    def loss(self, network: nn.Module, batch: Batch, random: MemberRandom) -> Tensor:
        with masked(network, random):
            return self.objective.loss(network, batch, random)

    def validation_loss(
        self, network: nn.Module, batch: Batch, seen: Batch, random: MemberRandom
    ) -> Tensor:
        with masked(network, random):
            return self.objective.validation_loss(network, batch, seen, random)

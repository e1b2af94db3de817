"""A whole network as it trains, from encoded rows to the output of its head."""

from torch import Tensor, nn

from ..._forecast._passes import prior_shift
from ...nn import FeatureEmbedding, MemberMLP
from ...nn._library import TORCH
from .._training import MemberRandom


class Dropout(nn.Module):
    """Monte Carlo dropout (Gal and Ghahramani, 2016), with a mask for every row."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.random: MemberRandom | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.random is None:
            return x
        # Members that train jointly share one generator.
        levels = self.random.uniform(x.numel() // len(self.random.generators))
        return x * (levels.view(x.shape) >= self.rate) / (1 - self.rate)

    def before(self, layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return self(*inputs)


class NetworkModule(nn.Module):
    """An embedding, a trunk and a head, after which the weights are named.

    ``network(x)`` maps encoded rows (M, B, d) to whatever the head returns. Further
    arguments go to the head, so a sampling network is called as ``network(x, noise)``.
    Dropout lies between the trunk's layers and after it.

    With a ``share`` (M, 1, k), the last k inputs are a prior forecast, which
    `prior_shift` adds to the head's output number ``location``.
    """

    def __init__(
        self,
        embedding: FeatureEmbedding,
        trunk: nn.Module,
        head: nn.Module,
        dropout: float,
        share: nn.Parameter | None,
        location: int,
        trusted: bool,
    ) -> None:
        super().__init__()
        self.embedding, self.trunk, self.head = embedding, trunk, head
        self.dropout = Dropout(dropout)
        self.share, self.location, self.trusted = share, location, trusted
        if dropout and isinstance(trunk, MemberMLP):
            for layer in trunk.layers[1:]:
                layer.register_forward_pre_hook(self.dropout.before)

    def forward(self, x: Tensor, *head_inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        """Return the head's output for the rows ``x``."""
        output = self.head(self.dropout(self.trunk(self.embedding(x))), *head_inputs)
        if self.share is None:
            return output
        k = self.share.shape[-1]
        shift = prior_shift(TORCH, x[..., -k:], self.share, self.trusted)
        if isinstance(output, Tensor):
            return output + shift
        parts, own = list(output), output[self.location]
        shape = *own.shape[:2], *[1] * (own.ndim - 3), k
        parts[self.location] = own + shift.view(shape)
        return tuple(parts)

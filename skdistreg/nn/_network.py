"""A whole network, from encoded rows to the output of its head."""

import torch
from torch import Tensor, nn

from ._embedding import FeatureEmbedding

# How much faster than a bias the share moves. Stored forecasts depend on this.
_SHARE_PACE = 3.0
_USUAL_PRIOR = 3.0  # in standard units; what lies beyond is added in full


class Network(nn.Module):
    """An embedding, a trunk and a head, each with a member axis.

    ``network(x)`` maps encoded rows (M, B, d) to whatever the head returns. Further
    arguments go to the head, so a sampling network is called as ``network(x, noise)``.
    Stored weights are named after the three attributes. ``dropout`` lies between the
    trunk and the head, and does nothing unless it is replaced.
    """

    def __init__(
        self, embedding: FeatureEmbedding, trunk: nn.Module, head: nn.Module
    ) -> None:
        super().__init__()
        self.embedding, self.trunk, self.head = embedding, trunk, head
        self.dropout: nn.Module = nn.Identity()

    def forward(self, x: Tensor, *head_inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        """Return the head's output for the rows ``x``."""
        return self.head(self.dropout(self.trunk(self.embedding(x))), *head_inputs)


class ShiftedNetwork(Network):
    """A network that adds a learned share of a prior forecast to its own.

    The prior is the last k columns of the input. If it is ``trusted``, all of it is
    added, so all members move with it alike. Otherwise the share starts at 0, since a
    network undoes a poor prior only slowly. ``shape`` is (members, k), and ``location``
    says which of the head's outputs is moved, if it has several.
    """

    def __init__(
        self,
        embedding: FeatureEmbedding,
        trunk: nn.Module,
        head: nn.Module,
        shape: tuple[int, int],
        location: int,
        trusted: bool,
    ) -> None:
        super().__init__(embedding, trunk, head)
        self.share = nn.Parameter(
            torch.zeros(shape[0], 1, shape[1], dtype=torch.float32)
        )
        self.location, self.trusted = location, trusted

    def forward(self, x: Tensor, *head_inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        k = self.share.shape[-1]
        output = super().forward(x[..., :-k], *head_inputs)
        prior, withheld = (
            x[..., -k:],
            (1 - _SHARE_PACE * self.share) * (not self.trusted),
        )
        shift = prior - withheld * prior.clamp(-_USUAL_PRIOR, _USUAL_PRIOR)
        if isinstance(output, Tensor):
            return output + shift
        parts, own = list(output), output[self.location]
        parts[self.location] = own + shift.view(
            *own.shape[:2], *[1] * (own.ndim - 3), k
        )
        return tuple(parts)

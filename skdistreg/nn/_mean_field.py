"""A Gaussian distribution over another module's weights."""

import math
from typing import Any

import torch
from torch import Tensor, nn


class MeanField(nn.Module):
    """Make the weights of a module with a member axis independent Gaussians.

    The module's parameters become the means, for training by Bayes by Backprop
    (Blundell et al., 2015).

    Parameters
    ----------
    module : torch.nn.Module
        Its parameters all have a leading member axis. Frozen ones get no noise.
    prior_scale : float, default=0.1
        The standard deviation of the zero-mean prior.
    initial_scale : float, default=0.002
        That of the posterior before training.

    Attributes
    ----------
    n_weights : int
        The number of random weights in one member.

    Examples
    --------
    >>> import torch
    >>> from skdistreg.nn import MeanField, MemberLinear
    >>> layer = MeanField(MemberLinear(5, 3, 8))
    >>> layer(torch.zeros(5, 32, 3), torch.randn(5, layer.n_weights)).shape
    torch.Size([5, 32, 8])
    >>> layer.divergence().shape
    torch.Size([5])
    """

    def __init__(
        self,
        module: nn.Module,
        *,
        prior_scale: float = 0.1,
        initial_scale: float = 0.002,
    ) -> None:
        super().__init__()
        self.module, self.prior_scale = module, prior_scale
        means = self._flat_means().detach()
        self.n_weights = means.shape[1]
        self.log_scale = nn.Parameter(torch.full_like(means, math.log(initial_scale)))

    def _means(self) -> dict[str, nn.Parameter]:
        return {k: p for k, p in self.module.named_parameters() if p.requires_grad}

    def _flat_means(self) -> Tensor:
        return torch.cat([p.flatten(1) for p in self._means().values()], dim=1)

    def forward(self, x: Tensor, noise: Tensor) -> Any:
        """Run the module on ``x``, with standard normal ``noise`` (M, n_weights)."""
        means = self._means()
        sizes = [p.shape[1:].numel() for p in means.values()]
        shifts = (self.log_scale.exp() * noise).split(sizes, dim=1)
        weights = {
            name: mean + shift.view(mean.shape)
            for (name, mean), shift in zip(means.items(), shifts, strict=True)
        }
        return torch.func.functional_call(self.module, weights, x)

    def divergence(self) -> Tensor:
        """Return each member's Kullback-Leibler divergence from the prior, (M,)."""
        log_ratio = self.log_scale - math.log(self.prior_scale)
        squares = (2 * log_ratio).exp() + (self._flat_means() / self.prior_scale) ** 2
        return (0.5 * (squares - 1) - log_ratio).sum(1)

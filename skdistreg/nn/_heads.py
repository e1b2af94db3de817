"""Heads, which turn a trunk's features into a forecast."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._forecast import _passes
from ._layers import MemberLinear, MemberMLP, uniform
from ._library import TORCH


def _normal_quantiles(n: int) -> Tensor:
    return torch.special.ndtri((torch.arange(n, dtype=torch.float32) + 0.5) / n)


class SamplingHead(nn.Module):
    """Turn features and noise into weighted draws.

    The first layer is linear in the features plus linear in the noise, so that each
    row and each noise vector is multiplied once, and only their sums are formed for
    every pair.

    Parameters
    ----------
    n_members, in_features, noise_dim : int
    n_outputs : int, default=1
    layer_sizes : sequence of int, default=(32,)
        The hidden layers that see the noise; at least one.
    weighted : bool, default=True
        Whether draws get learned weights.
    n_heads : int, default=1
        Draws, H, per noise vector.
    n_head_layers : int, default=1
        Sets, L, of heads. Each set is a forecast of its own.
    location_scale : bool, default=False
        Whether the features also shift and scale the draws directly.
    activation, layer_norm, generator
        As for :class:`MemberMLP`.

    Examples
    --------
    >>> import torch
    >>> from skdistreg.nn import SamplingHead
    >>> head = SamplingHead(5, 16, 4, n_heads=8)
    >>> draws, weights = head(torch.zeros(5, 32, 16), torch.randn(5, 10, 4))
    >>> draws.shape, weights.shape
    (torch.Size([5, 32, 1, 10, 8, 1]), torch.Size([5, 32, 1, 10, 8]))
    """

    def __init__(
        self,
        n_members: int,
        in_features: int,
        noise_dim: int,
        *,
        n_outputs: int = 1,
        layer_sizes: Sequence[int] = (32,),
        weighted: bool = True,
        n_heads: int = 1,
        n_head_layers: int = 1,
        location_scale: bool = False,
        activation: str = "gelu",
        layer_norm: bool = True,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        if len(layer_sizes) == 0:
            raise ValueError("layer_sizes needs at least one layer for the noise.")
        width, k = layer_sizes[0], n_outputs
        self.features = MemberLinear(
            n_members, in_features, width + 2 * k * location_scale, generator=generator
        )
        # Without a direct scale, this is one layer over features and noise together.
        fan_in = noise_dim * 0.7 if location_scale else noise_dim + in_features
        self.noise = nn.Parameter(
            uniform(fan_in**-0.5, n_members, noise_dim, width, generator=generator)
        )
        self.hidden = MemberMLP(
            n_members,
            width,
            layer_sizes[1:],
            activation=activation,
            layer_norm=layer_norm,
            generator=generator,
        )
        self.shape = (n_head_layers, k + weighted, n_heads)
        self.out = MemberLinear(
            n_members, layer_sizes[-1], math.prod(self.shape), generator=generator
        )
        self.weighted, self.n_outputs = weighted, k
        with torch.no_grad():
            self.features.weight[..., width:] *= 0.1
            if k == 1:  # heads start on distinct parts of the distribution
                bias = self.out.bias.view(n_members, *self.shape)
                bias[:, :, 0] = _normal_quantiles(n_heads)

    def forward(self, features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor | None]:
        """Draw for every row with every noise vector.

        Parameters
        ----------
        features : Tensor of shape (M, B, in_features)
        noise : Tensor of shape (M, D, noise_dim)
            Standard normal, and shared by the rows.

        Returns
        -------
        draws : Tensor of shape (M, B, L, D, H, n_outputs)
        weights : Tensor of shape (M, B, L, D, H), or None if not weighted
            With a mean of 1 in each set. Several heads are normalised within each
            noise vector, which keeps the vectors independent; a single head is
            normalised across them.
        """
        return _passes.draw(
            TORCH,
            self.features(features),
            torch.bmm(noise, self.noise),
            [*self.hidden.layers, self.out],
            self.hidden.activation,
            self.hidden.layer_norm,
            self.shape,
            self.weighted,
        )


class MixtureHead(nn.Module):
    """Turn features into a Gaussian mixture, with the safeguards of Kelen et al.

    Logits stay within ±15, and scales above softplus(-15).

    Parameters
    ----------
    n_members, in_features, n_components : int
    n_outputs : int, default=1
    full_covariance : bool, default=True
        Whether several outputs get Cholesky factors rather than standard deviations.
    location_scale : bool, default=False
        Whether all components share a learned shift and scale besides their own.
    generator : torch.Generator, default=None

    Examples
    --------
    >>> import torch
    >>> from skdistreg.nn import MixtureHead
    >>> head = MixtureHead(5, 16, 10, n_outputs=2)
    >>> mixture = head(torch.zeros(5, 32, 16))
    >>> head.log_density(mixture, torch.zeros(5, 32, 2)).shape
    torch.Size([5, 32])
    """

    def __init__(
        self,
        n_members: int,
        in_features: int,
        n_components: int,
        *,
        n_outputs: int = 1,
        full_covariance: bool = True,
        location_scale: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        c, k = n_components, n_outputs
        self.parts = _passes.mixture_parts(c, k, full_covariance, location_scale)
        self.out = MemberLinear(
            n_members, in_features, sum(self.parts), generator=generator
        )
        if location_scale:
            with torch.no_grad():
                self.out.weight.mul_(0.1)
                self.out.bias[..., c : c + c * k] *= in_features**0.5

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each row's mixture of c components.

        Parameters
        ----------
        features : Tensor of shape (M, B, in_features)

        Returns
        -------
        log_weights : Tensor of shape (M, B, c)
        means : Tensor of shape (M, B, c, k)
        scales : Tensor of shape (M, B, c, k) or (M, B, c, k, k)
            Standard deviations, or lower Cholesky factors.
        """
        return _passes.mixture(TORCH, self.out(features), self.parts)

    @staticmethod
    def log_density(mixture: tuple[Tensor, Tensor, Tensor], y: Tensor) -> Tensor:
        """Return the log density (M, B) at ``y`` (M, B, k) of the head's output."""
        log_weights, means, scales = mixture
        errors = y.unsqueeze(-2) - means
        if scales.ndim > means.ndim:
            z = torch.linalg.solve_triangular(scales, errors[..., None], upper=False)
            z, scales = z.squeeze(-1), scales.diagonal(dim1=-2, dim2=-1)
        else:
            z = errors / scales
        terms = (0.5 * z.clamp(-1e6, 1e6).square() + scales.log()).sum(-1)
        constant = 0.5 * y.shape[-1] * math.log(2 * math.pi)
        return (log_weights - terms).logsumexp(-1) - constant


class _Root(torch.autograd.Function):
    """The square root by way of rsqrt, which is several times as fast on some CPUs."""

    @staticmethod
    def forward(ctx: Any, squares: Tensor) -> Tensor:
        inverse = squares.rsqrt()
        ctx.save_for_backward(inverse)
        return squares * inverse

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return (gradient * ctx.saved_tensors[0]).mul_(0.5)


class NeighborsHead(nn.Module):
    """Turn features into codes, whose distances say how alike two rows are.

    Parameters
    ----------
    n_members, in_features : int
    code_size : int, default=16
    generator : torch.Generator, default=None

    Examples
    --------
    >>> import torch
    >>> from skdistreg.nn import NeighborsHead
    >>> head = NeighborsHead(1, 16)
    >>> queries, candidates = head(torch.randn(1, 8, 16)), head(torch.randn(1, 99, 16))
    >>> head.distances(queries, candidates).neg().softmax(-1).shape
    torch.Size([1, 8, 99])
    """

    def __init__(
        self,
        n_members: int,
        in_features: int,
        code_size: int = 16,
        *,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.out = MemberLinear(n_members, in_features, code_size, generator=generator)
        self.log_scale = nn.Parameter(torch.zeros(n_members, 1, 1, dtype=torch.float32))

    def forward(self, features: Tensor) -> Tensor:
        """Return codes (M, B, code_size) for features (M, B, in_features)."""
        return _passes.codes(TORCH, self.out(features), self.log_scale)

    @staticmethod
    def distances(
        queries: Tensor, candidates: Tensor, limit: float = math.inf
    ) -> Tensor:
        """Return Euclidean distances (M, B, C), from 0.01 at equal codes to limit."""
        least = _passes.LEAST_SQUARE
        left = _passes.distance_factor(TORCH, queries, least)
        squares = torch.bmm(left, _passes.distance_factor(TORCH, candidates))
        return _Root.apply(TORCH.clip(squares, least, limit**2))

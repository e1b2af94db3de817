"""Gaussian mixtures trained by likelihood: mixture networks and deep ensembles."""

import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.special import log_ndtr

from ..._checks import Floats
from ..._encoding import Rows
from ..._forecast import Gaussians, Network, Weights
from ..._forecast._passes import mixture_parts
from ...nn import MeanField, MixtureHead
from .._training import Batch, MemberRandom
from ._method import Method

Mixture = tuple[Tensor, Tensor, Tensor]  # as MixtureHead returns it

_LOSS_CAP = 20.0  # nats per output, beyond which a row's loss grows logarithmically
_FINE_INTEGERS = 100.0  # at a larger target scale, whole numbers count as continuous
_OPEN = 1e4  # how far, in standardised units, a range with an open end reaches


@dataclass(frozen=True, kw_only=True, eq=False)
class Likelihood(Method):
    """A mixture of Gaussians from each member."""

    location_output = 1

    n_components: int = 1

    @property
    def full_covariance(self) -> bool:
        return True

    def head(self, n_members: int, width: int, generator: torch.Generator) -> nn.Module:
        return MixtureHead(
            n_members,
            width,
            self.n_components,
            n_outputs=self.n_outputs,
            full_covariance=self.full_covariance,
            location_scale=self.shortcuts,
            generator=generator,
        )

    def row_floats(self) -> int:
        return self.n_components * self.n_outputs ** (1 + self.full_covariance)

    def row_fields(self, rows: Rows) -> Floats | None:
        """Return how far below and above each standardised target its range reaches.

        Censored targets need that, and so do whole numbers on a logarithmic scale.
        """
        target = self.encoding.targets
        if rows.ends is None and not (target.integer and target.log_scale):
            return None
        ends = rows.y if rows.ends is None else rows.ends
        ends = target.from_units(ends + target.integer * np.array([-0.5, 0.5]))
        reach = np.abs(ends - target.from_units(rows.y))
        is_range = reach.any(axis=1, keepdims=True)
        return is_range * reach.clip(0.5 / _FINE_INTEGERS * target.integer, _OPEN)

    def loss(self, network: nn.Module, batch: Batch, random: MemberRandom) -> Tensor:
        return self._mean_loss(network(batch.x), batch, random)

    def _mean_loss(
        self, mixture: Mixture, batch: Batch, random: MemberRandom
    ) -> Tensor:
        nll = -self._log_likelihood(mixture, batch, random)
        # The paper clamps here, which would leave a far row without any gradient.
        excess = (nll - _LOSS_CAP * self.n_outputs).relu()
        nll = nll.clamp_max(_LOSS_CAP * self.n_outputs) + excess.log1p()
        return (nll * batch.weight).mean(1)

    def _log_likelihood(
        self, mixture: Mixture, batch: Batch, random: MemberRandom
    ) -> Tensor:
        """Return the log mass of whole numbers, bounds and ranges, else the density."""
        y, scale = batch.y, float(self.encoding.targets.scale.min())
        integer = self.encoding.targets.integer and scale < _FINE_INTEGERS
        if not (integer or self.bounded or batch.fields is not None):
            return MixtureHead.log_density(mixture, y)
        if self.n_outputs > 1:
            return MixtureHead.log_density(mixture, self._latent(y, random))
        lower, upper = self.limits(y)
        half = 0.5 / scale if integer else 0.0
        reach = y.new_full((1, 1, 2), half) if batch.fields is None else batch.fields
        below = torch.where(y <= lower, _OPEN, reach[..., :1])
        above = torch.where(y >= upper, _OPEN, reach[..., 1:])
        low, high = y - below, y + above
        log_weights, means, scales = mixture
        low, high = ((end - means[..., 0]) / scales[..., 0] for end in (low, high))
        mass = (log_weights + _log_normal_mass(low, high)).logsumexp(-1)
        if integer:
            return mass
        is_range = (below + above > 0)[..., 0]
        return torch.where(is_range, mass, MixtureHead.log_density(mixture, y))

    def _latent(self, y: Tensor, random: MemberRandom) -> Tensor:
        """Return a random point that rounds and clips to y.

        The mass of a box has no closed form, but a density fitted to such points
        gives the right masses.
        """
        lower, upper = self.limits(y)
        side = (y >= upper).to(y.dtype) - (y <= lower).to(y.dtype)
        if self.encoding.targets.integer:
            step = self.constant("step", 1 / self.encoding.targets.scale, y)
            y = y + step * (random.uniform(*y.shape[1:]) - 0.5)
        return y + side * random.normal(*y.shape[1:]).abs()

    def record(self, rows: Rows, streamed: Network | None, seed: int) -> Gaussians:
        sizes = self.n_components, self.n_outputs
        return Gaussians(
            parts=mixture_parts(*sizes, self.full_covariance, self.shortcuts)
        )


def _log_normal_mass(low: Tensor, high: Tensor) -> Tensor:
    """Return log(Φ(high) - Φ(low)), mirrored into the lower tail where it is exact."""
    flip = low + high > 0
    low, high = torch.where(flip, -high, low), torch.where(flip, -low, high)
    # Further out, float32 loses the slope of log Φ, which is a parabola there.
    near = high.clamp(-20, 20)
    top = log_ndtr(near)
    ratio = log_ndtr((low + (near - high).detach().relu()).clamp(-25, 20)) - top
    far = 0.5 * (high.clamp(-1e6, -20).square() - 400)
    return top - far + torch.log(-torch.expm1(ratio.clamp_max(-1e-6)))


@dataclass(frozen=True, kw_only=True, eq=False)
class MixtureNetwork(Likelihood):
    """A mixture from each member, whose weights may have a mean-field posterior."""

    bayesian: bool
    kl_weight: float
    weight_noise: float

    def network(self, n_members: int, seed: int = 0) -> nn.Module:
        network = super().network(n_members, seed)
        if not self.bayesian:
            return network
        return MeanField(network, initial_scale=self.weight_noise)

    def row_floats(self) -> int:
        return (self.n_variants if self.bayesian else 1) * super().row_floats()

    def loss(self, network: nn.Module, batch: Batch, random: MemberRandom) -> Tensor:
        if not self.bayesian:
            return super().loss(network, batch, random)
        network = cast(MeanField, network)
        if not network.training:
            noises = [random.normal(network.n_weights) for _ in range(4)]
            return self._mean_loss(_pooled(network, batch.x, noises), batch, random)
        mixture = network(batch.x, random.normal(network.n_weights))
        # KL / n is added to the sum of the batch's losses, not to their mean.
        share = self.kl_weight / (batch.n_rows * batch.x.shape[1])
        return self._mean_loss(mixture, batch, random) + share * network.divergence()

    def trained(
        self, weights: Weights, rows: Rows, streamed: Network | None, seed: int
    ) -> Network:
        network = super().trained(weights, rows, streamed, seed)
        samples = self.n_variants * self.bayesian
        return replace(network, weight_samples=samples, weight_seed=seed)


def _pooled(network: MeanField, x: Tensor, noises: list[Tensor]) -> Mixture:
    """Return the equal mixture over samples of the weights."""
    outputs = zip(*(network(x, noise) for noise in noises), strict=True)
    log_weights, means, scales = (torch.cat(parts, dim=2) for parts in outputs)
    return log_weights - math.log(len(noises)), means, scales


class SingleGaussian(Likelihood):
    """One Gaussian from each member."""

    @property
    def full_covariance(self) -> bool:
        return self.n_outputs <= 16

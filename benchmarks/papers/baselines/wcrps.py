"""The weighted network of Kelen et al. with one head, in their own layers and loss.

Their LayerNorm has a learned gain and bias, and their loss is the fair weighted CRPS.
That loss has no lower bound (docs/maths.rst), so skdistreg's estimator does not use it.
The recipes can, because they keep the checkpoint with the best held-out likelihood.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skdistreg import WeightedCRPSRegressor
from skdistreg._encoding import Rows
from skdistreg._fit._networks._sampling import WeightedSampling
from skdistreg._fit._training import Batch, MemberRandom, load_weights
from skdistreg._forecast import Members, Network, Sampler, Weights
from skdistreg.losses import crps
from skdistreg.nn import MemberLinear

WIDTH = 50


class Activation(nn.Module):
    """LayerNorm with each member's own gain and bias, and then GELU."""

    def __init__(self, n_members: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(n_members, 1, WIDTH))
        self.bias = nn.Parameter(torch.zeros(n_members, 1, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        # torch applies a gain much faster inside LayerNorm than beside it.
        members = zip(x, self.gain[:, 0], self.bias[:, 0], strict=True)
        normalised = [functional.layer_norm(z, (WIDTH,), *own) for z, *own in members]
        return functional.gelu(torch.stack(normalised))


class Layers(nn.Module):
    """A layer on the features, and one on its units together with the noise."""

    def __init__(
        self, n_members: int, width: int, noise_dim: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.first, self.second, self.out = (
            MemberLinear(n_members, *sizes, generator=generator)
            for sizes in [(width, WIDTH), (WIDTH + noise_dim, WIDTH), (WIDTH, 2)]
        )
        self.activations = nn.ModuleList(Activation(n_members) for _ in range(2))

    def forward(self, x: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return draws and weights in the shapes of a ``SamplingHead``."""
        units, weight = self.activations[0](self.first(x)), self.second.weight
        by_row = torch.baddbmm(self.second.bias, units, weight[:, :WIDTH])
        pairs = by_row.unsqueeze(2) + (noise @ weight[:, WIDTH:]).unsqueeze(1)
        draws, logits = self.out(self.activations[1](pairs)).unsqueeze(2).split(1, -1)
        return draws.unsqueeze(-1), logits.softmax(3) * noise.shape[1]


class PublishedSampler(Sampler):
    """The record that forecasts by running `Layers`. It cannot be stored."""

    @torch.no_grad()
    def members(
        self, weights: Weights, features: np.ndarray, shift: np.ndarray
    ) -> Members:
        x, noise = torch.tensor(features), torch.tensor(self.noise, dtype=torch.float32)
        layers = Layers(len(x), x.shape[2], noise.shape[2], torch.Generator())
        load_weights(layers, {k[5:]: w for k, w in weights.items() if k[:5] == "head."})
        blocks = [layers(rows, noise) for rows in x.split(32, dim=1)]
        draws, shares = (
            torch.cat(own, 1).flatten(2).numpy() for own in zip(*blocks, strict=True)
        )
        return Members.from_members_first(draws[..., None] + shift[:, :, None], shares)


class PublishedWeighted(WeightedSampling):
    def record(self, rows: Rows, streamed: Network | None, seed: int) -> Sampler:
        return PublishedSampler(**vars(super().record(rows, streamed, seed)))

    def head(self, n_members: int, width: int, generator: torch.Generator) -> nn.Module:
        return Layers(n_members, width, self.noise_dim, generator)

    def loss(self, network: nn.Module, batch: Batch, random: MemberRandom) -> Tensor:
        draws, weights = network(batch.x, random.normal(self.n_draws, self.noise_dim))
        scores = crps(draws.flatten(2), batch.y[..., 0], weights.flatten(2), fair=True)
        return (scores * batch.weight).mean(1)


class PublishedWeightedRegressor(WeightedCRPSRegressor):
    """For one output and one head. The head holds all layers, so give it no trunk."""

    _method = PublishedWeighted

"""BNN-LV: a Bayesian network with a latent input for every row.

The model is y = f(x, z; W) + ε, with Gaussian priors on the weights W and on each row's
z, and a small Gaussian ε. The network bends z into noise of any shape. W and the
training rows' z get independent Gaussian posteriors, by the α-divergence with α = 1:
a row's likelihood is averaged over the samples before its logarithm is taken. For W we
use the form of Li and Gal (2017), in which the prior enters as a KL divergence.

Depeweg, Hernández-Lobato, Doshi-Velez and Udluft (2018). Decomposition of Uncertainty
in Bayesian Deep Learning for Efficient and Risk-sensitive Learning.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from benchmarks.common.forecasts import GaussianMixture
from skdistreg._checks import Floats

WIDTHS = (50, 50)
TRAINING_SAMPLES = 20
FORECAST_SAMPLES = 300
BATCH_SIZE = 64
LEARNING_RATE = 0.01


class Posterior(nn.Module):
    """Independent Gaussians, under a standard normal prior."""

    def __init__(self, mean: Tensor, scale: float) -> None:
        super().__init__()
        self.mean = nn.Parameter(mean)
        self.log_scale = nn.Parameter(torch.full_like(mean, math.log(scale)))

    def sample(self, n_samples: int, generator: torch.Generator) -> Tensor:
        noise = torch.randn(n_samples, *self.mean.shape, generator=generator)
        return self.mean + self.log_scale.exp() * noise

    def divergence(self) -> Tensor:
        squares = (2 * self.log_scale).exp() + self.mean.square()
        return ((squares - 1) / 2 - self.log_scale).sum()


class LatentNetwork(nn.Module):
    def __init__(self, n_features: int, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator
        # A layer's last row holds its biases.
        shapes = zip([n_features + 1, *WIDTHS], [*WIDTHS, 1], strict=True)
        self.layers = nn.ModuleList(
            Posterior(torch.randn(n_in + 1, n_out, generator=generator), 0.01)
            for n_in, n_out in shapes
        )
        self.log_noise = nn.Parameter(torch.tensor(-1.0))

    def forward(self, x: Tensor, z: Tensor) -> Tensor:
        """Return f for rows x (n, d) and their latents (K, n), with K samples of W."""
        units = torch.cat([x.expand(len(z), -1, -1), z.unsqueeze(-1)], dim=-1)
        for depth, layer in enumerate(self.layers):
            weights = layer.sample(len(z), self.generator) / len(layer.mean) ** 0.5
            units = units.relu() if depth else units
            units = torch.baddbmm(weights[:, -1:], units, weights[:, :-1])
        return units.squeeze(-1)


def fit_bnn_lv(
    X: Floats, y: Floats, seed: int, n_steps: int = 4000
) -> Callable[[Floats], GaussianMixture]:
    """Train on standardised rows, and return the function that forecasts."""
    generator = torch.Generator().manual_seed(seed)
    x, target = torch.tensor(X).float(), torch.tensor(y).float()
    network = LatentNetwork(x.shape[1], generator)
    latents = Posterior(torch.zeros(len(y)), 1.0)
    parameters = [*network.parameters(), *latents.parameters()]
    optimizer = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_steps)
    for _ in range(n_steps):
        rows = torch.randint(len(y), (BATCH_SIZE,), generator=generator)
        noise = torch.randn(TRAINING_SAMPLES, BATCH_SIZE, generator=generator)
        z = latents.mean[rows] + latents.log_scale[rows].exp() * noise
        errors = (target[rows] - network(x[rows], z)) / network.log_noise.exp()
        # The logarithm of p(y | z, W) p(z) / q(z), up to a constant.
        log_ratios = (noise.square() - z.square() - errors.square()) / 2
        log_ratios = log_ratios + latents.log_scale[rows] - network.log_noise
        divergence = sum(layer.divergence() for layer in network.layers)
        optimizer.zero_grad()
        (divergence / len(y) - log_ratios.logsumexp(0).mean()).backward()
        optimizer.step()
        schedule.step()

    @torch.no_grad()
    def predict(X: Floats) -> GaussianMixture:
        levels = (torch.arange(FORECAST_SAMPLES) + 0.5) / FORECAST_SAMPLES
        z = torch.special.ndtri(levels)[:, None].expand(-1, len(X))
        means = network(torch.tensor(X).float(), z).T.double().numpy()
        return GaussianMixture(means, network.log_noise.exp().item())

    return predict

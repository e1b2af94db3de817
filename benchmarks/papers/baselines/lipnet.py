"""LipNet: a Lipschitz network whose outputs are the atoms of the forecast.

At random points between the training rows, the atoms are drawn towards the targets of
the nearest rows by the Wasserstein distance. The paper approximates the transport by
Sinkhorn's algorithm. We have one output, for which sorting gives it exactly.

The first and last layers are scaled to limit their slopes, and the convex potential
layers between them cannot increase a distance.

Bénézet, Cheng and Jaimungal (2025). Learning Conditional Distributions on Continuous
Spaces.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.common.forecasts import Atoms
from skdistreg._checks import Floats

N_QUERIES = 128  # in a step
N_POTENTIAL_LAYERS = 2
LEARNING_RATE = 0.01


class AtomNetwork(nn.Module):
    """No atom changes faster with the row than ``most_slope`` allows."""

    def __init__(
        self,
        sizes: tuple[int, int, int],
        most_slope: float,
        generator: torch.Generator,
    ) -> None:
        """``sizes`` holds the numbers of features, hidden units and atoms."""
        super().__init__()
        n_features, width, n_atoms = sizes
        shapes = [(width, n_features), *[(width, width)] * N_POTENTIAL_LAYERS]
        shapes.append((n_atoms, width))
        self.weights = nn.ParameterList(
            torch.randn(shape, generator=generator) / shape[1] ** 0.5
            for shape in shapes
        )
        self.biases = nn.ParameterList(
            torch.randn(shape[0], generator=generator) for shape in shapes
        )
        self.most_slope = most_slope
        directions = torch.ones(N_POTENTIAL_LAYERS, width)
        self.register_buffer("directions", directions)

    @torch.no_grad()
    def track_norms(self) -> None:
        """Take a step of the power iteration for each potential layer's norm."""
        for direction, weight in zip(self.directions, self.weights[1:-1], strict=True):
            direction.copy_(functional.normalize(weight @ direction @ weight, dim=0))

    def forward(self, x: Tensor) -> Tensor:
        first, *potentials, last = self.weights
        units = functional.elu(functional.linear(x, first, self.biases[0]))
        units = units * (self.most_slope / first.norm()).clamp_max(1)
        layers = potentials, self.biases[1:-1], self.directions
        for weight, bias, direction in zip(*layers, strict=True):
            slopes = functional.elu(functional.linear(units, weight, bias)) @ weight
            units = units - 2 * slopes / (weight @ direction).square().sum()
        last = last / last.norm(dim=1, keepdim=True).clamp_min(1)
        return functional.linear(units, last, self.biases[-1])


def transport_cost(atoms: Tensor, targets: Tensor) -> Tensor:
    """Return the Wasserstein distances (n,) of atoms (n, m) from targets (n, j m)."""
    blocks = targets.sort(dim=1).values.view(*atoms.shape, -1)
    return (atoms.sort(dim=1).values.unsqueeze(2) - blocks).abs().mean((1, 2))


def fit_lipnet(
    X: Floats, y: Floats, seed: int, n_atoms: int = 5, n_steps: int = 1000
) -> Callable[[Floats], Atoms]:
    """Train on standardised rows, and return the function that forecasts."""
    generator = torch.Generator().manual_seed(seed)
    x, target = torch.tensor(X).float(), torch.tensor(y).float()
    # About the square root of the rows, which is best for one feature and one output.
    n_neighbors = n_atoms * max(1, round(len(y) ** 0.5 / n_atoms))
    network = AtomNetwork((x.shape[1], 100, n_atoms), 20.0, generator)
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_steps)
    low, high = x.aminmax(dim=0)
    for _ in range(n_steps):
        shares = torch.rand(N_QUERIES, x.shape[1], generator=generator)
        queries = low.lerp(high, shares)
        nearest = torch.cdist(queries, x).topk(n_neighbors, largest=False).indices
        network.track_norms()
        optimizer.zero_grad()
        transport_cost(network(queries), target[nearest]).mean().backward()
        optimizer.step()
        schedule.step()

    @torch.no_grad()
    def predict(X: Floats) -> Atoms:
        return Atoms(network(torch.tensor(X).float()).numpy())

    return predict

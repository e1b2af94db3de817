"""A short run of Adam on a few small tensors, each held near its start by a prior."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

Tensors: TypeAlias = Mapping[str, Tensor]


@dataclass(frozen=True)
class Unknown:
    """A tensor to learn: its start, its learning rate and its prior's precision."""

    start: Tensor
    rate: float
    pull: float


def descend(
    unknowns: Mapping[str, Unknown],
    loss: Callable[[Tensors, int], Tensor],
    n_steps: int,
    n_rows: int,
    decays: tuple[float, float],
) -> Iterator[Tensors]:
    """Yield the tensors at the start and after each step, at a falling rate.

    ``loss(tensors, step)`` is a mean over rows, so the priors count ``1 / n_rows``.
    ``decays`` are Adam's. The tensors share one vector, which makes a step cheap.
    """
    listed = list(unknowns.values())
    sizes = [unknown.start.numel() for unknown in listed]
    start = torch.cat([unknown.start.flatten() for unknown in listed])
    settings = start.new_tensor([(u.rate, u.pull / n_rows) for u in listed])
    rate, pull = settings.repeat_interleave(torch.tensor(sizes), dim=0).T

    def named(vector: Tensor) -> Tensors:
        parts = zip(unknowns.items(), vector.split_with_sizes(sizes), strict=True)
        return {name: part.view(u.start.shape) for (name, u), part in parts}

    point, mean, square = start, torch.zeros_like(start), torch.zeros_like(start)
    yield named(point)
    for step in range(n_steps):
        with torch.enable_grad():
            leaf = point.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(loss(named(leaf), step), leaf)
        gradient = gradient.nan_to_num(0.0, 0.0, 0.0) + pull * (point - start)
        mean.lerp_(gradient, 1 - decays[0])
        square.lerp_(gradient.square(), 1 - decays[1])
        first, second = (1 - decay ** (step + 1) for decay in decays)
        direction = mean / first / ((square / second).sqrt() + 3e-5)
        point = point - min(1.0, 1.5 * (1 - step / n_steps) + 0.03) * rate * direction
        yield named(point)

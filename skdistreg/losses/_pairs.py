"""Sums over all pairs of points of a function of their squared distance."""

from collections.abc import Callable

import torch
from torch import Tensor

from ._rows import chunk_size

# Maps squared distances z >= 0, which it may overwrite, to f(z) and f'(z), both finite.
Profile = Callable[[Tensor], tuple[Tensor, Tensor]]

_MIN_STRIP = 32  # thinner matrix products are inefficient


def pair_sums(
    points: Tensor, weights: Tensor, profile: Profile, need_forces: bool
) -> tuple[Tensor, Tensor | None]:
    """Return each point's potential and, if needed, the force on it.

    For points x (..., m, k), weights w (..., m) and z_ij = |x_i - x_j|², these are
    Σ_j w_j f(z_ij), of shape (..., m), and Σ_j w_j f'(z_ij) (x_i - x_j), of shape
    (..., m, k). Strips of the upper triangle of z are all that is ever built.
    """
    shape = points.shape
    m, k = shape[-2:]
    centred, left, right = _distance_factors(points.reshape(-1, m, k))
    weights = weights.reshape(-1, 1, m)
    # Points run along the last axis, which keeps products with few coordinates fast.
    sources = torch.cat([centred * weights, weights], dim=1)
    potentials = weights.new_zeros(weights.shape)
    fields = torch.zeros_like(sources)

    step = max(_MIN_STRIP, chunk_size(points.device) // m)
    for start in range(0, m, step):
        stop = start + step
        squared = torch.bmm(left[..., start:stop].mT, right[..., start:])
        values, slopes = profile(squared.to(points.dtype).clamp_min_(0))
        _add_strip(potentials, weights, values, start, stop)
        if need_forces:
            _add_strip(fields, sources, slopes, start, stop)

    potentials = potentials.view(shape[:-1])
    if not need_forces:
        return potentials, None
    forces = (centred * fields[:, k:]).sub_(fields[:, :k])
    return potentials, forces.mT.reshape(shape)


def _add_strip(
    total: Tensor, sources: Tensor, strip: Tensor, start: int, stop: int
) -> None:
    """Add to ``total`` what a strip and its mirror image give to sources @ matrix."""
    total[..., start:] += torch.bmm(sources[..., start:stop], strip)
    if stop < total.shape[-1]:
        beyond = strip[..., stop - start :]
        total[..., start:stop] += torch.bmm(sources[..., stop:], beyond.mT)


def _distance_factors(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the centred points (n, k, m), and L and R for which z = LᵀR.

    |a|² + |b|² - 2 a·b cancels for close points, so the factors are centred and held in
    float64 wherever the device has it.
    """
    n, m, k = points.shape
    wide = points.dtype if points.device.type == "mps" else torch.float64
    left = points.new_ones((n, k + 2, m), dtype=wide)
    centred = left[:, :k].copy_(points.mT)
    centred -= centred.mean(-1, keepdim=True)
    # Shrinking by the rounding error's bound puts coincident points at z <= 0.
    norms = centred.square().sum(1).mul_(1 - 2 * (k + 2) * torch.finfo(wide).eps)
    left[:, k] = norms
    right = left * -2
    right[:, k] = 1
    right[:, k + 1] = norms
    return centred.to(points.dtype), left, right

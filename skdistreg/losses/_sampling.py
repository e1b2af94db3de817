"""The training losses of networks that turn noise into draws."""

import torch
from torch import Tensor

from ._crps import crps
from ._energy import energy_score
from ._rows import Needs, Scored, score_rows


def proper_score(
    draws: Tensor, y: Tensor, weights: Tensor | None, fair: bool
) -> Tensor:
    """Return the CRPS, or the energy score, of draws (..., m, k) at y (..., k)."""
    if draws.shape[-1] == 1:
        return crps(draws.squeeze(-1), y.squeeze(-1), weights, fair=fair)
    return energy_score(draws, y, weights, fair=fair)


def sampling_loss(draws: Tensor, y: Tensor, weights: Tensor | None) -> Tensor:
    """Score draws (..., D, H, k) and weights (..., D, H) from a ``SamplingHead``.

    D counts the noise vectors and H the heads. The fair weighted score of Kelen et al.
    is unbiased for independent weights. For weights that are normalised across draws it
    has no lower bound, because a light draw lowers it for ever by moving away. So equal
    weights get the fair score, one weighted head the plug-in score, and several heads a
    score without the pairs from the same noise vector. None of these is ever negative.
    """
    n_draws, n_heads, n_outputs = draws.shape[-3:]
    if weights is not None and n_draws == 2 and 1 < n_heads <= 16 and n_outputs == 1:
        errors = draws.squeeze(-1) - y.unsqueeze(-1)
        rows = errors.shape[:-2]
        return score_rows(_two_draws, (errors, weights), rows, n_heads**2)
    pooled = draws.flatten(-3, -2), y, None if weights is None else weights.flatten(-2)
    if weights is None or n_heads == 1:
        return proper_score(*pooled, fair=weights is None)
    # Leaving pairs from the same noise vector out of the spread term is unbiased.
    each = proper_score(draws, y.unsqueeze(-2), weights, fair=False).mean(-1)
    return (n_draws * proper_score(*pooled, fair=False) - each) / (n_draws - 1)


def _two_draws(needs: Needs, errors: Tensor, weights: Tensor) -> Scored:
    """Return the unbiased weighted CRPS for two noise vectors, without sorting.

    The errors and the weights, and so the two gradients, have the shape (..., 2, H).
    """
    shape, n_heads = errors.shape, errors.shape[-1]
    # With the rows last, every operation runs along one long axis.
    both = torch.stack([t.reshape(-1, 2 * n_heads).T for t in (errors, weights)])
    errors, weights = both.view(2, 2, n_heads, -1)
    (first, second), (left, right) = errors, weights
    # How far each draw lies from those of the other vector, and on which side.
    gaps = first.unsqueeze(1) - second
    pairs = torch.stack([gaps.sign(), gaps.abs()])
    others = torch.stack(
        [(pairs * right).sum(2), (pairs * left.unsqueeze(1)).sum(1)], 1
    )
    others[0, 1].neg_()
    gradients = torch.stack([errors.sign(), errors.abs()])
    gradients.sub_(others, alpha=1 / n_heads).div_(2 * n_heads)
    slopes = gradients[0].mul_(weights)
    loss = (slopes * errors).sum((0, 1)).view(shape[:-2])
    return loss, gradients.permute(0, 3, 1, 2).reshape(2, *shape).unbind()

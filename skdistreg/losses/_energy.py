"""The energy score: the CRPS of several outputs at once."""

import math
from functools import partial

import torch
from torch import Tensor

from ._pairs import pair_sums
from ._rows import Needs, Scored, align, pair_count, score_rows


def energy_score(
    samples: Tensor, y: Tensor, weights: Tensor | None = None, *, fair: bool = True
) -> Tensor:
    r"""Energy score of joint draws, in memory proportional to the draws.

    .. math::

        \frac{1}{m} \sum_i w_i \|x_i - y\|
        - \frac{1}{2P} \sum_{i,j} w_i w_j \|x_i - x_j\|

    with :math:`P = m (m - 1)` if ``fair`` and :math:`P = m^2` otherwise. Coincident
    points contribute a gradient of zero.

    Parameters
    ----------
    samples : Tensor of shape (..., m, k)
        Draws of k outputs from each row's forecast.
    y : Tensor of shape (..., k)
        Observed targets.
    weights : Tensor of shape (..., m), default=None
        Importance weights with a **mean** of about 1, used as given. Multiply
        probabilities by m.
    fair : bool, default=True
        Whether to use the unbiased form. See :func:`crps`, also for a caution about
        normalised weights.

    Returns
    -------
    Tensor of shape (...)
        The score of each row; lower is better.

    References
    ----------
    - T. Gneiting and A. E. Raftery, "Strictly proper scoring rules, prediction,
      and estimation", Journal of the American Statistical Association 102, 2007.
    - Kelen, Jung, Kersch and Benczúr, "Distribution-free data uncertainty for
      neural network regression", ICLR 2025.

    Examples
    --------
    >>> import torch
    >>> from skdistreg.losses import energy_score
    >>> samples = torch.tensor([[[0.0, 0.0], [3.0, 4.0]]])
    >>> energy_score(samples, torch.zeros(1, 2), fair=False)
    tensor([1.2500])
    """
    inputs = align(
        "weights", samples=(samples, "mk"), y=(y, "k"), weights=(weights, "m")
    )
    m, k = samples.shape[-2:]
    if weights is None:
        inputs.append(inputs[0].new_ones(m).expand(inputs[0].shape[:-1]))
    kernel = partial(_energy, per_draw=1 / m, per_pair=1 / pair_count(m, fair))
    # Many small matrix products need larger chunks to outweigh their fixed cost.
    return score_rows(kernel, inputs, inputs[1].shape[:-1], m * max(m // 4, k))


def _distance(squared: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distance and its inverse (twice the slope), which is 0 at 0."""
    inverse = torch.threshold(squared, 0.0, math.inf).rsqrt_()
    return squared.mul_(inverse), inverse


def _energy(
    needs: Needs,
    samples: Tensor,
    y: Tensor,
    weights: Tensor,
    *,
    per_draw: float,
    per_pair: float,
) -> Scored:
    errors = samples - y.unsqueeze(-2)
    misses, inverse = _distance(errors.square().sum(-1))
    spreads, forces = pair_sums(samples, weights, _distance, needs[0])
    misses *= per_draw
    loss = misses.sub(spreads, alpha=per_pair / 2).mul_(weights).sum(-1)

    grad_samples = grad_y = None
    if needs[0] or needs[1]:
        grad_samples = errors.mul_(inverse.mul_(weights).mul_(per_draw).unsqueeze(-1))
        grad_y = grad_samples.sum(-2).neg_() if needs[1] else None
        if forces is not None:
            grad_samples.addcmul_(forces, weights.unsqueeze(-1), value=-per_pair)
    return loss, (grad_samples, grad_y, misses.sub_(spreads, alpha=per_pair))

"""The continuous ranked probability score of draws, from at most one sort."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ._rows import Needs, Scored, align, pair_count, score_rows

_NUMPY_DEVICE = "cpu"  # the one whose memory NumPy can read


def crps(
    samples: Tensor, y: Tensor, weights: Tensor | None = None, *, fair: bool = True
) -> Tensor:
    r"""Continuous ranked probability score of draws, in O(m log m) time.

    .. math::

        \frac{1}{m} \sum_i w_i |x_i - y|
        - \frac{1}{2P} \sum_{i,j} w_i w_j |x_i - x_j|

    with :math:`P = m (m - 1)` if ``fair`` and :math:`P = m^2` otherwise.

    Parameters
    ----------
    samples : Tensor of shape (..., m)
        Draws from each row's forecast.
    y : Tensor of shape (...)
        Observed targets.
    weights : Tensor of shape (..., m), default=None
        Importance weights with a **mean** of about 1, used as given. Multiply
        probabilities by m; it is :func:`crps_sorted` that takes a sum of 1.
    fair : bool, default=True
        Whether to estimate the score of the distribution behind independent draws
        without bias. Otherwise the draws themselves are the forecast, which is right
        for a grid of quantiles; the fair score would flatter it.

    Returns
    -------
    Tensor of shape (...)
        The score of each row; lower is better.

    Notes
    -----
    With weights that are normalised across a row's draws, the fair form is unbounded
    below: a light draw lowers it by moving away. Train such weights with
    ``fair=False``.

    Tied draws get the gradients of consecutive ranks, so that training separates them.

    References
    ----------
    - T. Gneiting and A. E. Raftery, "Strictly proper scoring rules, prediction,
      and estimation", Journal of the American Statistical Association 102, 2007.
    - Kelen, Jung, Kersch and Benczúr, "Distribution-free data uncertainty for
      neural network regression", ICLR 2025.

    Examples
    --------
    >>> import torch
    >>> from skdistreg.losses import crps
    >>> crps(torch.tensor([[0.0, 1.0, 2.0, 5.0]]), torch.tensor([3.0]), fair=False)
    tensor([1.])
    """
    inputs = align("weights", samples=(samples, "m"), y=(y, ""), weights=(weights, "m"))
    m = samples.shape[-1]
    kernel = partial(
        _unweighted if weights is None else _weighted,
        per_draw=1 / m,
        per_pair=1 / pair_count(m, fair),
    )
    return score_rows(kernel, inputs, inputs[1].shape, m)


def crps_sorted(support: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    r"""CRPS of probabilities on an ascending support, in O(m) time.

    .. math::

        \sum_i w_i |x_i - y| - \frac{1}{2} \sum_{i,j} w_i w_j |x_i - x_j|

    Parameters
    ----------
    support : Tensor of shape (..., m)
        Values in ascending order, which is not checked. Rows can share them through
        batch axes of length 1, without a copy.
    y : Tensor of shape (...)
        Observed targets, inside or outside the support.
    weights : Tensor of shape (..., m)
        Probabilities with a **sum** of 1 in each row, used as given. Divide the
        weights of :func:`crps`, which have a mean of 1, by m.

    Returns
    -------
    Tensor of shape (...)
        The exact score of each row's discrete distribution; lower is better.

    References
    ----------
    - T. Gneiting and A. E. Raftery, "Strictly proper scoring rules, prediction,
      and estimation", Journal of the American Statistical Association 102, 2007.

    Examples
    --------
    >>> import torch
    >>> from skdistreg.losses import crps_sorted
    >>> weights = torch.tensor([[0.5, 0.5], [1.0, 0.0]])
    >>> crps_sorted(torch.tensor([0.0, 2.0]), torch.tensor([1.0, 3.0]), weights)
    tensor([0.5000, 3.0000])
    """
    weights, y, support = align(
        weights=(weights, "m"), y=(y, ""), support=(support, "m")
    )
    kernel = partial(_ascending, per_draw=1.0, per_pair=1.0)
    return score_rows(kernel, (support, y, weights), y.shape, support.shape[-1])


def _argsort(values: Tensor) -> Tensor:
    """Return the order of the last axis; on a CPU by NumPy's vectorised sort."""
    if values.device.type != _NUMPY_DEVICE or torch.compiler.is_compiling():
        return values.argsort(dim=-1)
    array = values.detach().numpy()
    if array.dtype != np.float32:
        return torch.from_numpy(array.argsort(axis=-1))
    # Sorting is much faster than arg-sorting, so sort 64-bit keys: above, the float's
    # bits as an integer of the same order; below, its index.
    bits = array.view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64, order="C")
    keys <<= 32
    keys |= np.arange(array.shape[-1])
    keys.sort(axis=-1)
    keys &= 0xFFFFFFFF
    return torch.from_numpy(keys)


def _unsort(values: Tensor | None, order: Tensor) -> Tensor | None:
    if values is None:
        return None
    return torch.empty_like(values).scatter_(-1, order, values)


def _unweighted(
    needs: Needs, samples: Tensor, y: Tensor, *, per_draw: float, per_pair: float
) -> Scored:
    m = samples.shape[-1]
    errors = samples - y.unsqueeze(-1)
    # The loss is linear in the errors; a draw's slope follows from its sign and rank.
    above_minus_below = torch.arange(m - 1, -m, -2, dtype=y.dtype, device=y.device)
    by_rank = above_minus_below.mul_(per_pair).expand_as(errors)
    slopes = torch.empty_like(errors).scatter_(-1, _argsort(samples), by_rank)
    signs = errors.sign()
    slopes.add_(signs, alpha=per_draw)
    grad_y = signs.sum(-1).mul_(-per_draw) if needs[1] else None
    return errors.mul_(slopes).sum(-1), (slopes, grad_y)


def _weighted(
    needs: Needs, samples: Tensor, y: Tensor, weights: Tensor, **factors: float
) -> Scored:
    order = _argsort(samples)
    loss, (grad_samples, grad_y, grad_weights) = _ascending(
        needs, samples.gather(-1, order), y, weights.gather(-1, order), **factors
    )
    return loss, (_unsort(grad_samples, order), grad_y, _unsort(grad_weights, order))


def _centred_cumsum(values: Tensor) -> Tensor:
    """Return half of (the sum up to and including each entry - the sum after it)."""
    sums = values.cumsum(-1)
    return sums.sub_(sums[..., -1:] * 0.5)


def _ascending(
    needs: Needs,
    values: Tensor,
    y: Tensor,
    weights: Tensor,
    *,
    per_draw: float,
    per_pair: float,
) -> Scored:
    errors = values - y.unsqueeze(-1)  # before any sum, or a large offset cancels
    moments = errors * weights
    mass = _centred_cumsum(weights)
    grad_values = grad_y = grad_weights = None
    if needs[2]:
        # Half the weighted distance from each value to all others, negated.
        pull = _centred_cumsum(moments).addcmul_(errors, mass, value=-1)
        terms = errors.abs().mul_(per_draw).add_(pull, alpha=per_pair)
        grad_weights = torch.add(terms, pull, alpha=per_pair, out=pull)
        if not (needs[0] or needs[1]):
            return terms.mul_(weights).sum(-1), (None, None, grad_weights)

    signs = errors.sign_()
    slopes = mass.sub_(weights, alpha=0.5).mul_(-2 * per_pair)
    slopes.add_(signs, alpha=per_draw)
    loss = moments.mul_(slopes).sum(-1)
    if needs[0]:
        grad_values = slopes.mul_(weights)
    if needs[1]:
        grad_y = signs.mul_(weights).sum(-1).mul_(-per_draw)
    return loss, (grad_values, grad_y, grad_weights)


def censored_crps(
    samples: Tensor,
    y: Tensor,
    weights: Tensor | None = None,
    *,
    lower: Tensor | None = None,
    upper: Tensor | None = None,
    fair: bool = True,
) -> Tensor:
    r"""CRPS of draws that are censored at the same limits as the target was.

    .. math::

        \int_{\text{lower}}^{\text{upper}} (F(t) - 1\{y \le t\})^2 \, dt

    The score is proper if the limits do not depend on the target, given the features.
    So **every row needs its limits**, also one whose target was seen exactly: the end
    of that patient's follow-up, say, and not the time of the event. Where they are not
    known, draw them from their distribution, as the estimators do.

    Parameters
    ----------
    samples : Tensor of shape (..., m)
        Draws from each row's forecast of the uncensored target.
    y : Tensor of shape (...)
        Observed targets. A censored one equals its limit.
    weights : Tensor of shape (..., m), default=None
        As for :func:`crps`.
    lower, upper : Tensor of shape (...), default=None
        The limits below and above which each target could not have been seen. They may
        be infinite.
    fair : bool, default=True
        As for :func:`crps`.

    Returns
    -------
    Tensor of shape (...)
        The score of each row; lower is better.

    References
    ----------
    - T. Gneiting and R. Ranjan, "Comparing density forecasts using threshold- and
      quantile-weighted scoring rules", Journal of Business and Economic Statistics 29,
      2011.
    - Jonkers, Van Wallendael, Duchateau and Van Hoecke, arXiv 2606.06393, 2026, who
      censor the forecast as the data were censored.

    Examples
    --------
    >>> import torch
    >>> from skdistreg.losses import censored_crps
    >>> draws, follow_up = torch.tensor([[1.0, 5.0, 9.0, 20.0]]), torch.tensor([3.0])
    >>> censored_crps(draws, follow_up, upper=follow_up, fair=False)
    tensor([0.1250])
    """
    align("lower", samples=(samples, "m"), y=(y, ""), lower=(lower, ""))
    align("upper", samples=(samples, "m"), y=(y, ""), upper=(upper, ""))
    if lower is not None:
        samples, y = samples.maximum(lower.unsqueeze(-1)), y.maximum(lower)
    if upper is not None:
        samples, y = samples.minimum(upper.unsqueeze(-1)), y.minimum(upper)
    return crps(samples, y, weights, fair=fair)

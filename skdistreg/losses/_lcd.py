"""The distance between the localised cumulative distributions of two point sets."""

import math
from functools import partial
from numbers import Real
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ._pairs import Profile, pair_sums
from ._rows import Needs, Scored, align, score_rows

_SERIES_LIMIT = 3.0  # E₁ is a power series below this and a continued fraction above


def lcd_distance(
    a: Tensor,
    b: Tensor,
    a_weights: Tensor | None = None,
    b_weights: Tensor | None = None,
    *,
    b_max: float,
    form: Literal["exact", "asymptotic", "tapered"],
) -> Tensor:
    r"""Squared distance between the localised cumulative distributions of point sets.

    Both sets are smoothed by Gaussian kernels of every width up to ``b_max``, and the
    squared difference is integrated. With all points :math:`x_i` stacked and signed
    weights :math:`s` (those of ``b`` negated), that is

    .. math::

        \frac{\pi^{d/2}}{8} \sum_{i,j} s_i s_j \, \varphi(\|x_i - x_j\|^2).

    Time is quadratic in the number of points and memory is linear.

    Parameters
    ----------
    a : Tensor of shape (..., L, d)
        The first set of points.
    b : Tensor of shape (..., M, d)
        The second set of points.
    a_weights : Tensor of shape (..., L), default=None
        Probabilities that sum to 1, used as given; equal by default.
    b_weights : Tensor of shape (..., M), default=None
        The same for ``b``.
    b_max : float
        The largest kernel width, in the units of the points.
    form : {"exact", "asymptotic", "tapered"}
        With :math:`r = 4 b_{max}^2` and :math:`c = r e^{-\gamma}`:

        - ``"exact"``: :math:`\varphi(z) = r (e^{-z/r} - 1) - z E_1(z/r)`, the slowest.
        - ``"asymptotic"``: :math:`\varphi(z) = z \ln(z/c) - z`, the limit of a large
          ``b_max``. It is unbounded below once distances pass ``b_max``.
        - ``"tapered"``: :math:`\varphi(z) = -z \ln(1 + c/z) - c \ln(1 + z/c)`, in which
          widths fade out around ``b_max``. It is never negative.

    Returns
    -------
    Tensor of shape (...)
        The squared distance.

    Notes
    -----
    The factor :math:`\pi^{d/2}` is 7e24 at d = 100, so divide by it before training on
    many dimensions. It overflows float32 beyond 150 dimensions and float64 beyond
    1,200, which are refused.

    References
    ----------
    - U. D. Hanebeck and V. Klumpp, "Localized cumulative distributions and a
      multivariate generalization of the Cramér-von Mises distance", 2008.
    - Winheim, Amirkhanian, Walker, Hanebeck and Huber, "Probabilistic regression via
      neural network ensembles".

    Examples
    --------
    >>> import torch
    >>> from skdistreg.losses import lcd_distance
    >>> lcd_distance(torch.zeros(1, 1), torch.ones(1, 1), b_max=10, form="exact")
    tensor(2.8428)
    """
    total = lcd_sum(a, b, a_weights, b_weights, b_max=b_max, form=form)
    d = a.shape[-1]
    if d > (1200 if total.dtype == torch.float64 else 150):
        raise ValueError(f"The distance in {d} dimensions overflows {total.dtype}.")
    return total * (math.pi ** (d / 2) / 8)


def lcd_sum(
    a: Tensor,
    b: Tensor,
    a_weights: Tensor | None,
    b_weights: Tensor | None,
    *,
    b_max: float,
    form: str,
) -> Tensor:
    """Return ``lcd_distance`` without its constant factor, in any dimension."""
    if not isinstance(form, str) or form not in _PROFILES:
        raise ValueError(f"form must be one of {list(_PROFILES)}, got {form!r}.")
    if not isinstance(b_max, Real) or not 0 < b_max < math.inf:
        raise ValueError(f"b_max must be a positive finite number, got {b_max!r}.")
    a, b, *given = align(
        "a_weights",
        "b_weights",
        a=(a, "Ld"),
        b=(b, "Md"),
        a_weights=(a_weights, "L"),
        b_weights=(b_weights, "M"),
    )
    a_weights = _equal_weights(a) if a_weights is None else given[0]
    b_weights = _equal_weights(b) if b_weights is None else given[-1]
    points = torch.cat([a, b], dim=-2)
    signed = torch.cat([a_weights, -b_weights], dim=-1)
    m, d = points.shape[-2:]
    profile = partial(_PROFILES[form], reach=4 * float(b_max) ** 2)
    kernel = partial(_signed_sum, profile=profile)
    return score_rows(kernel, (points, signed), points.shape[:-2], m * max(m, d))


def _equal_weights(points: Tensor) -> Tensor:
    return points.new_full(points.shape[:-1], 1 / points.shape[-2])


def _signed_sum(
    needs: Needs, points: Tensor, signed: Tensor, *, profile: Profile
) -> Scored:
    potentials, forces = pair_sums(points, signed, profile, needs[0])
    grad_points = None if forces is None else forces * (4 * signed.unsqueeze(-1))
    return (potentials * signed).sum(-1), (grad_points, 2 * potentials)


def _scaled(z: Tensor, unit: float) -> Tensor:
    """Return z / unit, raised so that its logarithm is finite."""
    return (z * (1 / unit)).clamp_min_(torch.finfo(z.dtype).eps ** 2)


def _asymptotic(z: Tensor, reach: float) -> tuple[Tensor, Tensor]:
    slopes = _scaled(z, reach * math.exp(-np.euler_gamma)).log_()
    return z.mul_(slopes - 1), slopes


def _tapered(z: Tensor, reach: float) -> tuple[Tensor, Tensor]:
    c = reach * math.exp(-np.euler_gamma)
    u = _scaled(z, c)
    slopes = u.reciprocal().log1p_().neg_()
    return z.mul_(slopes).sub_(u.log1p_(), alpha=c), slopes


def _exact(z: Tensor, reach: float) -> tuple[Tensor, Tensor]:
    u = _scaled(z, reach)
    slopes = _exponential_integral(u).neg_()
    return z.mul_(slopes).add_(u.neg_().expm1_(), alpha=reach), slopes


def _exponential_integral(u: Tensor) -> Tensor:
    """Return E₁(u) for u > 0, with an absolute error near the rounding error."""
    n_terms, depth = (27, 24) if u.dtype == torch.float64 else (16, 6)
    small = u.clamp_max(_SERIES_LIMIT)
    series = torch.zeros_like(u)
    for n in range(n_terms, 0, -1):
        series.add_((-1) ** (n + 1) / (n * math.factorial(n))).mul_(small)
    series.sub_(small.log_()).sub_(np.euler_gamma)

    large = u.clamp(_SERIES_LIMIT, 60.0)  # E₁(60) is 1e-28; denormal numbers are slow
    fraction = large + (2 * depth + 1)
    for n in range(depth, 0, -1):
        fraction = torch.add(large, fraction.reciprocal_(), alpha=-n * n)
        fraction += 2 * n - 1
    return torch.where(u < _SERIES_LIMIT, series, large.neg_().exp_().div_(fraction))


_PROFILES = {"exact": _exact, "asymptotic": _asymptotic, "tapered": _tapered}

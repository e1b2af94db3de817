"""PBP-MV: probabilistic backpropagation with matrix-variate Gaussian weights.

A matrix-variate Gaussian is W = P C Q, with orthogonal P and Q and independent
Gaussians in C. Here P and Q are each one Householder reflection, whose vector is
Gaussian too, so that all unknowns are independent and PBP applies: means and variances
are passed through the network, and after each row every Gaussian is set to the moments
of its posterior. The noise is Gaussian, and its precision has a Gamma posterior.

Unlike in PBP, the prior on the weights is not refined between the epochs.

Hernández-Lobato and Adams (2015). Probabilistic Backpropagation for Scalable Learning
of Bayesian Neural Networks.
Sun, Chen and Carin (2017). Learning Structured Weight Uncertainty in Bayesian Neural
Networks.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from benchmarks.common.forecasts import Gaussian
from skdistreg._checks import Floats

PRIOR_SHAPE = PRIOR_RATE = 6.0  # of the Gamma priors on both precisions

Moments = tuple[Tensor, Tensor]  # means and variances of independent variables


def linear(units: Moments, weights: Moments) -> Moments:
    """Return the moments of units (n, a) times weights (a, b)."""
    (mean, variance), (w_mean, w_variance) = units, weights
    spread = (mean.square() + variance) @ w_variance + variance @ w_mean.square()
    return mean @ w_mean, spread


def reflect(units: Moments, vector: Moments) -> Moments:
    """Return the moments of z - 2 v (v·z) / |v|², for z (n, a) and v (a,).

    The squared length of v counts as known, and v·z as independent of any one entry of
    v. Both hold more closely the longer v is.
    """
    (mean, variance), (v_mean, v_variance) = units, vector
    v_square = v_mean.square() + v_variance
    factor = 2 / v_square.sum()
    dot = (mean @ v_mean).unsqueeze(1)
    dot_variance = (variance @ v_square + mean.square() @ v_variance).unsqueeze(1)
    moved = v_square * dot_variance + v_variance * dot.square()
    return (
        mean - factor * (v_mean * dot + v_variance * mean),
        variance * (1 - 2 * factor * v_square) + factor.square() * moved,
    )


def rectify(units: Moments) -> Moments:
    """Return the moments of max(z, 0) for Gaussian z."""
    mean, variance = units
    scale = variance.sqrt()
    ratio = mean / scale
    above = torch.special.ndtr(ratio)
    edge = scale * (-0.5 * ratio.square()).exp() / math.sqrt(2 * math.pi)
    first = mean * above + edge
    return first, (variance * above + first * (mean - first)).clamp_min(1e-12)


class Network:
    """The means and variances of all unknowns, each in one flat tensor."""

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator) -> None:
        # Each layer has Q's vector, C and P's vector. Its last input is a constant.
        self.shapes = [
            shape
            for n_in, n_out in zip(sizes, [*sizes[1:], 1], strict=True)
            for shape in [(n_in + 1,), (n_in + 1, n_out), (n_out,)]
        ]
        means = [
            rng.normal(0, shape[0] ** -0.5 if len(shape) == 2 else 1, shape).ravel()
            for shape in self.shapes
        ]
        self.mean = torch.tensor(np.concatenate(means), requires_grad=True)
        variance = torch.full_like(self.mean, PRIOR_RATE / (PRIOR_SHAPE - 1))
        self.variance = variance.requires_grad_()

    def __call__(self, x: Tensor) -> Moments:
        """Return the moments of the output for the rows x (n, d), (n,) each."""
        sizes = [math.prod(shape) for shape in self.shapes]
        pieces = self.shapes, self.mean.split(sizes), self.variance.split(sizes)
        parts = [(m.view(s), v.view(s)) for s, m, v in zip(*pieces, strict=True)]
        mean, variance = x, torch.zeros_like(x)
        for start in range(0, len(parts), 3):
            before, weights, after = parts[start : start + 3]
            pad = torch.nn.functional.pad
            units = pad(mean, (0, 1), value=1.0), pad(variance, (0, 1))
            mean, variance = linear(reflect(units, before), weights)
            mean, variance = mean / len(before[0]) ** 0.5, variance / len(before[0])
            if start + 3 < len(parts):  # reflecting one output would only flip it
                mean, variance = rectify(reflect((mean, variance), after))
        return mean[:, 0], variance[:, 0]

    def absorb(self, log_evidence: Tensor) -> None:
        """Match the moments of the posterior, given one row's log evidence."""
        by_mean, by_variance = torch.autograd.grad(
            log_evidence, [self.mean, self.variance]
        )
        with torch.no_grad():
            shrinking = self.variance.square() * (by_mean.square() - 2 * by_variance)
            valid = shrinking < self.variance
            self.mean += self.variance * by_mean * valid
            self.variance -= shrinking * valid


def updated_gamma(
    shape: float, rate: float, error: float, variance: float
) -> tuple[float, float]:
    """Return the Gamma with the moments of the noise's precision after one row."""
    totals = [variance + rate / (shape + more - 1) for more in range(3)]
    z0, z1, z2 = (-(error**2 / total + math.log(total)) / 2 for total in totals)
    first = math.exp(z1 - z0) * shape / rate
    spread = math.exp(z2 - z1) * (shape + 1) / rate - first
    if spread <= 0 or first <= spread:  # no Gamma with a finite noise has them
        return shape, rate
    return first / spread, 1 / spread


def fit_pbp_mv(
    X: Floats,
    y: Floats,
    seed: int,
    widths: Sequence[int] = (50, 50),
    n_epochs: int = 40,
) -> Callable[[Floats], Gaussian]:
    """Train on standardised rows, and return the function that forecasts."""
    rng = np.random.default_rng(seed)
    network, x = Network([X.shape[1], *widths], rng), torch.tensor(X)
    shape, rate = PRIOR_SHAPE, PRIOR_RATE
    for _ in range(n_epochs):
        for row in rng.permutation(len(y)):
            mean, variance = network(x[row : row + 1])
            error, total = y[row] - mean, variance + rate / (shape - 1)
            network.absorb(-(error.square() / total + total.log()).sum() / 2)
            shape, rate = updated_gamma(shape, rate, error.item(), variance.item())

    @torch.no_grad()
    def predict(X: Floats) -> Gaussian:
        mean, variance = network(torch.tensor(X))
        return Gaussian(mean.numpy(), (variance + rate / (shape - 1)).sqrt().numpy())

    return predict

"""The kernel density of draws, and the fit of its smoothing to held-out rows.

A smoothing is either ``PAPER_SMOOTHING``, the adaptive estimator of Kelen et al.
(2025), or an array of mixture weights: one for each multiple in ``LADDER`` of the local
widths, and the last for a Cauchy distribution as wide as the forecast.
"""

from typing import Final, Literal

import numpy as np

from .._checks import Floats
from ._arrays import by_points, log_sum_exp, safe_log
from ._kernels import MAX_JOINT_OUTPUTS, JointKernels, Kernels, WeightedDraws

Smoothing = Literal["paper"] | Floats

PAPER_SMOOTHING: Final = "paper"
# Stored models depend on these constants: changing one changes their forecasts.
LADDER = np.array([1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0, 2.0, 4.0])
DEFAULT_SMOOTHING = np.array([0.01, 0.02, 0.05, 0.25, 0.62, 0.035, 0.01, 0.005])
_PAPER_MIXTURE = np.array([1 - 1e-6, 1e-6])
DEFAULT_SMOOTHING.setflags(write=False)

_PRIOR_ROWS = 5.0  # how many rows DEFAULT_SMOOTHING counts for in a fit


def log_density(draws: WeightedDraws, smoothing: Smoothing, y: Floats) -> Floats:
    """Return the joint log density, or log mass, (n, j) of draws at y (n, k, j)."""
    components = _components(draws, smoothing)
    shares = _PAPER_MIXTURE if isinstance(smoothing, str) else smoothing
    log_shares = safe_log(shares)[:, None, None]
    return by_points(
        lambda points: log_sum_exp(components(points) + log_shares, axis=0),
        y,
        draws.values.size,
    )


def _components(draws: WeightedDraws, smoothing: Smoothing) -> Kernels | JointKernels:
    """Return the components that a smoothing of this kind mixes."""
    paper = isinstance(smoothing, str)
    kind = Kernels if draws.n_outputs == 1 else JointKernels
    return kind(draws, np.ones(1) if paper else LADDER, paper)


def component_likelihoods(draws: WeightedDraws, y: Floats) -> Floats:
    """Return the relative likelihoods (n, components) of targets (n, k).

    They are all equal for a target that the draws' density says nothing about.
    """
    k, targets = draws.n_outputs, y[..., None]
    if k > MAX_JOINT_OUTPUTS or (k > 1 and draws.support.has_masses):
        return np.ones((draws.n_rows, len(DEFAULT_SMOOTHING)))
    logs = _components(draws, DEFAULT_SMOOTHING)(targets)[..., 0].T
    logs = np.where(draws.support.contains(targets).all(1), logs, 0.0)
    return np.exp(logs - logs.max(axis=1, keepdims=True))


def fit_smoothing(likelihoods: Floats, weight: Floats) -> Floats:
    """Return the most probable smoothing, by EM, given `component_likelihoods`."""
    likelihoods = likelihoods.T
    weight = weight / weight[weight > 0].mean()
    shares = DEFAULT_SMOOTHING
    for _ in range(500):
        counts = shares * (likelihoods @ (weight / (shares @ likelihoods)))
        counts += _PRIOR_ROWS * DEFAULT_SMOOTHING
        previous, shares = shares, counts / counts.sum()
        if np.abs(shares - previous).max() < 1e-6:
            break
    return shares

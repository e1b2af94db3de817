"""The kernel density of draws, and the fit of its smoothing to held-out rows.

A smoothing is either ``PAPER``, the adaptive estimator of Kelen et al. (2025), or an
array of mixture weights: one for each multiple in ``LADDER`` of the local widths,
and the last for a Cauchy distribution as wide as the forecast.
"""

from typing import TYPE_CHECKING, Final, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, check_sample_weight
from ._arrays import pieces
from ._kernels import MAX_JOINT_OUTPUTS, JointKernels, Kernels

if TYPE_CHECKING:
    from ._draws import Draws

Smoothing = Literal["paper"] | Floats

PAPER: Final = "paper"
LADDER = np.array([1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0, 2.0, 4.0])
DEFAULT = np.array([0.01, 0.02, 0.05, 0.25, 0.62, 0.035, 0.01, 0.005])
DEFAULT.setflags(write=False)

_PAPER_MIXTURE = np.array([1 - 1e-6, 1e-6])
_PRIOR_ROWS = 5.0  # how many rows DEFAULT counts for in a fit


def mixture_of(smoothing: Smoothing) -> Floats:
    """Return the weights of the components of ``kernel_density``."""
    return _PAPER_MIXTURE if isinstance(smoothing, str) else smoothing


def kernel_density(draws: "Draws", smoothing: Smoothing) -> Kernels | JointKernels:
    """Return the components that a smoothing of this kind mixes."""
    paper = isinstance(smoothing, str)
    kind = Kernels if draws.n_outputs == 1 else JointKernels
    return kind(draws, np.ones(1) if paper else LADDER, paper)


def fit_smoothing(
    draws: "Draws", y: ArrayLike, sample_weight: ArrayLike | None = None
) -> Floats:
    """Return the smoothing that best explains held-out targets, (n,) or (n, k).

    The result is ``DEFAULT`` where the draws have no joint density.
    """
    k = draws.n_outputs
    if k > MAX_JOINT_OUTPUTS or (k > 1 and draws.support.has_masses):
        return DEFAULT.copy()
    targets = np.asarray(y, dtype=np.float64).reshape(draws.n_rows, k, 1)
    weight = check_sample_weight(sample_weight, draws.n_rows)
    rows = np.flatnonzero((weight > 0) & draws.support.contains(targets).all((1, 2)))
    if not len(rows):
        return DEFAULT.copy()
    chunks = [rows[piece] for piece in pieces(len(rows), draws.values[0].size)]
    parts = [kernel_density(draws.select(c), DEFAULT)(targets[c]) for c in chunks]
    logs = np.hstack(parts)[..., 0]
    return _fit_mixture(np.exp(logs - logs.max(axis=0)), weight[rows])


def _fit_mixture(likelihoods: Floats, weight: Floats) -> Floats:
    """Maximise the posterior of mixture weights, given (components, rows), by EM."""
    weight = weight / weight.mean()
    shares = DEFAULT
    for _ in range(500):
        counts = shares * (likelihoods @ (weight / (shares @ likelihoods)))
        counts += _PRIOR_ROWS * DEFAULT
        previous, shares = shares, counts / counts.sum()
        if np.abs(shares - previous).max() < 1e-6:
            break
    return shares

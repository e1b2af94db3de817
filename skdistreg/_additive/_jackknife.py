"""Allow for the error of the learned prior variances, to first order.

The usual leave-one-out formula keeps variances that were learned from all the rows,
which flatters a model that has many variances and few rows. The marginal likelihood
without a row is the whole one over that row's predictive density, so one Newton step
tells how the variances, and with them the row's forecast, would change without it.
"""

from typing import NamedTuple

import numpy as np

from .._checks import Floats, Ints
from ._solver import Posterior

# The prior variances of the logarithms of a block's factor and of a pool's variance.
_BLOCK_VARIANCE, _POOL_VARIANCE = 2.0, 3.0


class LeftOut(NamedTuple):
    """The mean and the variance of each row's linear predictor without that row."""

    mean: Floats
    variance: Floats


class VarianceError:
    """The Laplace approximation for the log prior variances of the dense block.

    Parameters
    ----------
    posterior : Posterior
    prior, block : ndarray of shape (p,)
        Each coefficient's prior variance, and its block in rising order from 0.
    pool : ndarray of shape (p,)
        Each coefficient's pool.
    """

    def __init__(
        self, posterior: Posterior, prior: Floats, block: Ints, pool: Ints
    ) -> None:
        self.starts = np.flatnonzero(np.diff(block, prepend=-1))
        self.root = np.sqrt(prior)
        self.coef = posterior.coef[: len(prior)] / self.root
        self.covariance = posterior.covariance / self.root
        learned = np.eye(len(prior)) - self.covariance / self.root[:, None]
        information = self._by_block(self._by_block(learned**2).T) / 2
        pool, identity = pool[self.starts], np.eye(len(self.starts))
        spread = _BLOCK_VARIANCE * identity + _POOL_VARIANCE * (pool[:, None] == pool)
        self.error = np.linalg.solve(identity + spread @ information, spread)

    def _by_block(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts, axis=1)

    def added_root(self) -> Floats:
        """Return a root of Kass and Steffey's addition to the covariance."""
        values, vectors = np.linalg.eigh(self.error)
        slopes = self._by_block(self.covariance * self.coef)
        return (slopes @ (vectors * np.sqrt(values.clip(0.0)))).T

    def leave_out(
        self, X: Floats, response: Floats, noise: Floats, fixed: LeftOut
    ) -> LeftOut:
        """Correct the results ``fixed`` of rows whose noise has the given variances."""
        total, error = noise + fixed.variance, response - fixed.mean
        pull = X @ self.covariance * (total / noise)[:, None]
        coef = self.coef - pull * (error / total)[:, None]
        of_mean, of_variance = self._by_block(pull * coef), self._by_block(pull**2)
        return _step(fixed, error, total, of_mean, of_variance, of_mean @ self.error)


def leave_out_wide(
    pull: Floats,
    coef: Floats,
    learned: Floats,
    error: Floats,
    total: Floats,
    fixed: LeftOut,
) -> LeftOut:
    """Correct the results ``fixed`` for many coefficients with a variance each.

    ``pull`` (n, q) and ``coef`` are in units of the prior standard deviations, and
    ``learned`` is the share of each prior variance that the rows take away. ``error``
    and ``total`` are each left-out row's error and predictive variance.
    """
    of_mean = pull * (coef - pull * (error / total)[:, None])
    moved = of_mean / (1 / _BLOCK_VARIANCE + learned**2 / 2)
    return _step(fixed, error, total, of_mean, pull**2, moved)


def _step(
    fixed: LeftOut,
    error: Floats,
    total: Floats,
    of_mean: Floats,
    of_variance: Floats,
    moved: Floats,
) -> LeftOut:
    """Take the Newton step, given each row's derivatives by the log variances.

    ``moved`` is the derivative of the mean times the covariance of the log variances.
    """
    added = np.einsum("ij,ij->i", moved, of_mean).clip(0.0)
    surprise = np.minimum(error**2 / total, 9.0) - 1
    shift = added * error + np.einsum("ij,ij->i", moved, of_variance) * surprise / 2
    reach = 2 * np.sqrt(fixed.variance)  # beyond which a first order says nothing
    mean = fixed.mean - (shift / total).clip(-reach, reach)
    return LeftOut(mean, fixed.variance + np.minimum(added, fixed.variance))

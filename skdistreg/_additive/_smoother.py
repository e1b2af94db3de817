"""Fit a working response by penalised least squares, and learn the prior variances."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from .._checks import Floats, Ints
from ._design import Design
from ._dual import DualEquations, equations_of
from ._jackknife import LeftOut, VarianceError, leave_out_wide
from ._solver import Equations, Posterior
from ._terms import HEAVY_TAILED

LEAST_VARIANCE = 1e-9  # of the noise, relative to that of the response
# The degrees of freedom with which a block, and a step of a walk, is drawn to its pool.
_POOLING, _WALK_POOLING = 2.0, 1.0
_PRIOR_WEIGHT = 0.5  # of the exponential prior on a pool's standard deviation
_NOISE_WEIGHT = 1.0  # of the same prior for the noise, of mean 1
_INTERCEPT_VARIANCE, _FIXED_VARIANCE = 1e4, 10.0
_JACKKNIFE_ROWS = 5000  # on more rows, the error of the variances is negligible
_OFF = 1e-30  # the variance of a coefficient that a constraint holds at 0


class Smoother:
    """A linear model whose prior variances are learned by MacKay's updates.

    A coefficient's prior variance is that of its pool times a factor for its block.
    The factors have an inverse gamma prior, and the pools' standard deviations an
    exponential one of mean ``typical``. Each call of `fit` starts from the last.

    Parameters
    ----------
    design : Design
    evidence, n_parts : ndarray of shape (n,)
        Each row's weight, and the number of observations that share it.
    typical : float
        The size that the sum of a pool's terms may be expected to have.
    """

    posterior: Posterior
    equations: Equations
    response: Floats
    fitted: Floats
    fitted_variance: Floats
    left_out: LeftOut

    def __init__(
        self, design: Design, evidence: Floats, n_parts: Ints, typical: float = 1.0
    ) -> None:
        self.design, self.evidence, self.n_parts = design, evidence, n_parts
        roles = design.roles
        _, first, self._block = np.unique(
            roles.block, return_index=True, return_inverse=True
        )
        self._pool = np.unique(roles.pool[first], return_inverse=True)[1]
        is_term = roles.position[first] == 0
        self._typical = typical**2 / np.bincount(self._pool, is_term).clip(1.0)
        self._pooled, self._factor = 0.2 * self._typical, np.ones(len(first))
        is_step = np.isin(roles.kind[first], HEAVY_TAILED)
        self._pooling = np.where(is_step, _WALK_POOLING, _POOLING)
        self._is_fixed = roles.kind == "fixed"
        self.most_variance = np.full(len(roles.kind), np.inf)
        self._start: Floats | None = None
        # From a large noise, a faint signal among collinear columns is never found.
        self.noise = 1e-4

    def start_from(self, other: Self) -> None:
        """Take over the variances of a model with the same terms."""
        self._pooled, self._factor = other._pooled.copy(), other._factor.copy()
        self.noise = other.noise

    def prior(self) -> Floats:
        """Return each coefficient's prior variance."""
        variance = (self._pooled[self._pool] * self._factor)[self._block]
        variance[self._is_fixed] = _FIXED_VARIANCE
        variance[0] = _INTERCEPT_VARIANCE
        return np.minimum(variance, self.most_variance)

    def pooled(self) -> Floats:
        """Return the variance of each coefficient's pool."""
        return self._pooled[self._pool][self._block]

    def fit(
        self, response: Floats, precision: Floats, steps: int, noise: float | None
    ) -> None:
        """Update the variances, and then find the posterior and leave out each row.

        A row's noise has the variance ``noise`` over its ``precision``. The former is
        learned too if it is None.
        """
        self.response = response
        self.equations = equations_of(self.design, response, self.evidence * precision)
        self.noise = self.noise if noise is None else noise
        for _ in range(steps):
            if self._update(learn_noise=noise is None) < 0.02:
                break
        self.posterior = self._constrained(self.equations)
        self._leave_out()

    def _update(self, learn_noise: bool) -> float:
        """Take one step, and return the largest change in a log variance."""
        prior, pool = self.prior(), self._pool
        posterior = self.equations.solve(prior, self.noise, self._start)
        self._start = coef = posterior.coef
        freedom = np.maximum(1 - posterior.diagonal() / prior, 0.0)
        used = np.bincount(self._block, freedom)
        size = np.bincount(self._block, coef * coef / prior)
        self._factor *= (size + self._pooling / self._factor) / (used + self._pooling)
        pull = _PRIOR_WEIGHT * np.sqrt(self._pooled / self._typical)
        ratio = np.bincount(pool, size) + _PRIOR_WEIGHT
        ratio /= np.bincount(pool, used) + pull
        self._pooled = (self._pooled * ratio.clip(0.01, 100.0)).clip(1e-18, 1e4)
        change = np.abs(np.log(ratio)).max()
        if learn_noise:
            spare = max(self.evidence.sum() - freedom.sum(), 0.0)
            square = self.equations.residual_square(coef) + _NOISE_WEIGHT * self.noise
            pull = _NOISE_WEIGHT * np.sqrt(self.noise)
            noise = max(square / (spare + pull), LEAST_VARIANCE)
            change, self.noise = max(change, abs(np.log(noise / self.noise))), noise
        return float(change)

    def _constrained(self, equations: Equations) -> Posterior:
        """Solve, and hold at 0 the coefficients that come out with the wrong sign."""
        prior, sign = self.prior(), self.design.roles.sign
        while True:
            posterior = equations.solve(prior, self.noise, self._start)
            posterior.coef[prior == _OFF] = 0.0
            wrong = posterior.coef * sign
            if wrong.min() >= 0:
                return posterior
            prior[wrong <= wrong.min() / 3] = _OFF

    def _leave_out(self) -> None:
        design, posterior = self.design, self.posterior
        joint, other = np.split(posterior.coef, [design.n_joint])
        fitted, variance = np.empty((2, design.n_rows))
        for rows, X in design.blocks():
            fitted[rows], variance[rows] = X @ joint, posterior.variance(X, None)
        precision = self.equations.weight / self.noise
        if design.sparse is not None:
            fitted += design.sparse @ other
        variance = self.equations.fitted_variance(variance, self.noise)
        spare = np.maximum(1 - variance * precision / self.n_parts, 1e-12)
        self.fitted, self.fitted_variance = fitted, variance
        mean = self.response - (self.response - fitted) / spare
        if design.sparse is not None:  # whose iterative solution is not exact
            reach = np.ptp(fitted) + 1
            mean = mean.clip(fitted.min() - reach, fitted.max() + reach)
        self.left_out = LeftOut(mean, variance / spare)

    def allow_for_variances(self) -> None:
        """Add the error of the learned variances to the results of the last `fit`."""
        design, p = self.design, self.design.n_joint
        if isinstance(self.equations, DualEquations):
            self._allow_for_wide_variances(self.equations)
            return
        if design.n_rows > _JACKKNIFE_ROWS:
            return
        block, posterior = self._block[:p], self.posterior
        error = VarianceError(posterior, self.prior()[:p], block, self._pool[block])
        # The sparse block's uncertainty acts on the dense block as further noise.
        cavity = self.equations.row_cavities()
        noise = self.noise * self.n_parts / self.equations.weight + cavity
        mean, variance = self.left_out
        own = LeftOut(mean, np.maximum(variance - cavity, 0.0))
        X = design.dense(slice(None))
        mean, variance = error.leave_out(X, self.response, noise, own)
        self.left_out = LeftOut(mean, variance + cavity)
        root = np.asarray(
            np.linalg.qr(np.vstack([posterior.root, error.added_root()]), "r")
        )
        self.posterior = replace(posterior, root=root)

    def _allow_for_wide_variances(self, equations: DualEquations) -> None:
        prior, p, fixed = self.prior(), self.design.n_joint, self.left_out
        self.left_out = leave_out_wide(
            equations.pulls(prior, self.noise, self.posterior),
            self.posterior.coef[p:] / np.sqrt(prior[p:]),
            1 - self.posterior.variances / prior[p:],
            self.response - fixed.mean,
            self.noise / equations.weight + fixed.variance,
            fixed,
        )
        growth = self.left_out.variance.sum() / fixed.variance.sum()
        self.posterior = replace(
            self.posterior, factor=self.posterior.factor * float(growth)
        )

    def fold_posteriors(
        self, folds: Ints, whole: bool
    ) -> Iterator[tuple[Ints, Posterior]]:
        """Yield each fold's rows, and the posterior without them at fixed variances.

        Unless rows are left out ``whole``, the observations of a repeated one are dealt
        to the folds in turn. If only its own fold lost any, the estimates of two rows
        with the same features would tell their targets apart.
        """
        n_folds = folds.max() + 1
        n_holding = np.ones_like(folds) if whole else np.minimum(self.n_parts, n_folds)
        weight = self.equations.weight / n_holding
        for fold in range(n_folds):
            held = np.flatnonzero((fold - folds) % n_folds < n_holding)
            part = Equations.of(
                self.design.take(held), self.response[held], weight[held]
            )
            posterior = self._constrained(self.equations.without(held, part))
            yield np.flatnonzero(folds == fold), posterior

    def out_of_fold(self, folds: Ints, whole: bool) -> LeftOut:
        """Return each row's linear predictor without its fold."""
        mean, variance = np.empty((2, self.design.n_rows))
        for rows, posterior in self.fold_posteriors(folds, whole):
            part = self.design.take(rows)
            mean[rows] = part.times(posterior.coef)
            for run, X in part.blocks():
                rest = None if part.sparse is None else part.sparse[run]
                variance[rows[run]] = posterior.variance(X, rest)
        return LeftOut(mean, variance)

"""The dependence of several outputs, learned from their held-out normal scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import expit, log_expit, ndtr, ndtri
from sklearn.linear_model import LogisticRegression

from .._checks import FEW_OUTPUTS, Floats, Ints
from .._encoding import Encoding, Features
from .._table._support import DeclaredSupport
from ..distributions import Distribution
from ..distributions._internal import Block, Coupled, GaussianMixture, combine, lazy
from ._covariance import covariance, matrix_power


@dataclass(frozen=True)
class Copula:
    """One Gaussian copula, or a mixture of two if the dependence varies with the row.

    ``roots`` (1 or 2, k, k) are those of their correlations. The log odds of the second
    are ``gate[0]`` plus ``gate[1:]`` times the first features of the ``encoding``.
    """

    roots: Floats
    support: DeclaredSupport
    gate: Floats | None = None
    encoding: Encoding | None = None

    def fit(
        self, scores: Floats, weight: Floats, features: Features, encoding: Encoding
    ) -> Self:
        """Learn from the ranges (n, k, 2) in which the rows' normal scores lie."""
        weight = (weight / weight.max()).clip(1e-100)
        weight, layout = weight / weight.mean(), encoding.layout
        z = _placed(scores.clip(-4, 4), weight)
        if isinstance(features, np.ndarray) and len(z) >= 20 * z.shape[1] + 60:
            x = features[:, : layout.n_continuous + layout.n_plain].astype(np.float64)
            if x.size and z.shape[1] <= 3 * FEW_OUTPUTS and _varies(z, x, weight):
                roots, gate = _fit_mixture(z, x, weight)
                return replace(self, roots=roots, gate=gate, encoding=encoding)
        return replace(self, roots=_root(z, weight)[None])

    def join(
        self, dists: Sequence[Distribution], features: Features | None
    ) -> Distribution:
        """Return the joint forecast of some rows, given that of each output."""
        n, k = len(dists[0]), len(dists)
        if not n:
            return Distribution.from_draws(np.zeros((1, 1, k)))[:0]
        if self.gate is not None and features is not None:
            odds = self.gate[0] + np.vecdot(
                features[:, : len(self.gate) - 1], self.gate[1:]
            )
            dists = [*dists, lazy(partial(self._mixture, odds), n, 2 * k * k)]
        return combine(dists, self._couple, extra_row_size=1024 * k)

    def _mixture(self, odds: Floats, rows: Ints) -> Block:
        roots = np.broadcast_to(self.roots, (len(rows), *self.roots.shape))
        return GaussianMixture(
            expit(odds[rows, None] * [-1, 1]), 0 * roots[..., 0], roots
        )

    def _couple(self, blocks: list[Block]) -> Block:
        dependence = self.roots[0] if self.gate is None else blocks.pop()
        return Coupled(blocks, dependence, self.support.support)


def _placed(scores: Floats, weight: Floats) -> Floats:
    """Return a score (n, k) within each range.

    A tie or a missing target has a wide range. Gibbs sampling places its score, given
    the row's others, since a place at random would weaken the dependence.
    """
    rng, (low, high) = np.random.default_rng(0), ndtr(scores).T
    z, is_open = ndtri(low + rng.random(low.shape) * (high - low)), high - low > 0.05
    for _ in range(20 * is_open.any()):
        precision = np.linalg.inv(covariance(z.T, weight) + 1e-4 * np.eye(len(z)))
        for j, rows in enumerate(is_open):
            sd, ends = precision[j, j] ** -0.5, scores[rows, j].T
            mean = z[j, rows] - sd**2 * precision[j] @ z[:, rows]
            below, up_to = ndtr((ends - mean) / sd)
            levels = below + rng.random(len(mean)) * (up_to - below)
            z[j, rows] = (mean + sd * ndtri(levels)).clip(*ends)
    return z.T


def _root(z: Floats, weight: Floats) -> Floats:
    root = matrix_power(covariance(z, weight + 1e-9) + 1e-8 * np.eye(z.shape[1]), 0.5)
    return root / np.linalg.norm(root, axis=1, keepdims=True)


def _log_densities(z: Floats, roots: Floats) -> Floats:
    """Return each copula's log density, (c, n), up to a term that they share."""
    squares = np.square(np.linalg.solve(roots, z.T)).sum(axis=1)
    return -squares / 2 - np.linalg.slogdet(roots)[1][:, None]


def _log_joint(z: Floats, x: Floats, roots: Floats, gate: Floats) -> Floats:
    odds = gate[0] + x @ gate[1:]
    return _log_densities(z, roots) + log_expit([-odds, odds])


def _fit_mixture(z: Floats, x: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return two roots and their gate, by expectation maximisation.

    It starts from the sum of the features that tells most about the scores' products.
    """
    products = np.multiply(*(z[:, own] for own in np.triu_indices(z.shape[1], 1)))
    centred = x - weight @ x / weight.sum()
    slopes = np.linalg.svd(centred.T * weight @ products, full_matrices=False)[0][:, 0]
    second = expit(2 * centred @ slopes / ((centred @ slopes).std() + 1e-9))
    model = LogisticRegression(C=1.0, tol=1e-3, max_iter=1000, warm_start=True)
    for _ in range(15):
        shares = weight * [1 - second, second]
        roots = np.stack([_root(z, own) for own in shares])
        model.fit(np.r_[x, x], np.repeat([0, 1], len(x)), shares.ravel())
        gate = np.r_[model.intercept_, model.coef_[0]]
        second = expit(np.diff(_log_joint(z, x, roots, gate), axis=0)[0])
    return roots, gate


def _varies(z: Floats, x: Floats, weight: Floats) -> bool:
    """Tell whether two copulas clearly beat one, on rows that they have not seen."""
    gains = np.empty(len(z))
    for new in np.arange(len(z)) % 3 == np.arange(3)[:, None]:
        two = _log_joint(z[new], x[new], *_fit_mixture(z[~new], x[~new], weight[~new]))
        one = _log_densities(z[new], _root(z[~new], weight[~new])[None])
        gains[new] = weight[new] * (np.logaddexp(*two) - one[0])
    return bool(gains.sum() > 2 * np.linalg.norm(gains - gains.mean()))

"""Mixtures of Gaussians, optionally rounded and clipped."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from .._checks import Floats, Ints
from . import _normal as normal
from ._arrays import (
    LEVEL_SLACK,
    accumulate,
    binary_unit,
    by_points,
    even_cube,
    invert_weights,
    log_sum_exp,
    mixture_std,
    pieces,
    root_sum_squares,
    safe_log,
    search_rows,
    split_variance,
    take_rows,
    weighted_sum,
)
from ._atoms import Atoms, Integrand
from ._block import Block, Outline, normal_rule, outline_levels
from ._support import REAL_LINE, Support

QUADRATURE_NODES = 256  # about how many floats a row's table and rule take
# Stored models depend on these constants: changing one changes their forecasts.
_N_JOINT_ATOMS = 512
_LEAST_SCALE = 1e-280  # so that it can be divided by


class GaussianMixture(Block):
    """A mixture of c Gaussians in each row.

    Parameters
    ----------
    weights : array of shape (n, c)
        Summing to 1 in each row.
    means : array of shape (n, c) or (n, c, k)
    scales : array shaped like ``means``, or of shape (n, c, k, k)
        Standard deviations, or lower Cholesky factors of the covariances.
    members : int array of shape (c,), optional
        The ensemble member behind each component; one member by default.
    support : Support
    """

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        scales: ArrayLike,
        *,
        members: ArrayLike | None = None,
        support: Support = REAL_LINE,
    ) -> None:
        self.weights, centres, spreads = (
            np.asarray(array, dtype=np.float64) for array in (weights, means, scales)
        )
        self.factors = spreads if spreads.ndim == 4 else None
        if self.factors is not None:
            spreads = root_sum_squares(spreads)
        self.means, self.scales = (
            np.ascontiguousarray(np.atleast_3d(array).swapaxes(1, 2))
            for array in (centres, np.maximum(spreads, _LEAST_SCALE))
        )
        n, k, _ = self.means.shape
        super().__init__(n, k, vector=centres.ndim == 3)
        self.members = None if members is None else np.asarray(members)
        self.support = support

    def marginal(self, j: int) -> "GaussianMixture":
        return GaussianMixture(
            self.weights,
            self.means[:, j],
            self.scales[:, j],
            members=self.members,
            support=self.support.marginal(j),
        )

    def _moments(self) -> tuple[Floats, Floats, Floats]:
        bounds = self.support.lower, self.support.upper
        return normal.moments(self.means, self.scales, *bounds, self.support.integer)

    def mean(self) -> Floats:
        mean = weighted_sum(self._moments()[0], self.weights)
        return self.support.clip(mean[..., None])[..., 0]

    def variance_components(self) -> tuple[Floats, Floats]:
        means, variances, unit = self._moments()
        within, between = split_variance(means, self.weights, self.members)
        return within + weighted_sum(variances * unit * unit, self.weights), between

    def std(self) -> Floats:
        means, variances, unit = self._moments()
        stds = np.where(self.scales > _LEAST_SCALE, np.sqrt(variances) * unit, 0.0)
        return mixture_std(means, stds, self.weights)

    def excess(self, threshold: Floats, sign: float) -> Floats:
        if not self.support.integer:
            return self._excess(threshold, sign)
        # Between two whole numbers the excess is linear in the threshold.
        whole = np.floor(threshold)
        left, right = self._excess(whole, sign), self._excess(whole + 1, sign)
        return left + (threshold - whole)[..., 0] * (right - left)

    def _excess(self, threshold: Floats, sign: float) -> Floats:
        """Return the excess as the mean of normals that are clipped at 0."""
        support = self.support
        ends = [sign * (end - threshold) for end in (support.lower, support.upper)]
        lower, upper = np.maximum(np.sort(ends, axis=0), 0.0)
        centred = sign * (self.means - threshold)
        means = normal.moments(centred, self.scales, lower, upper, support.integer)[0]
        return np.maximum(weighted_sum(means, self.weights), 0.0)

    def expect(self, function: Integrand) -> Floats:
        _, k, c = self.means.shape
        if k > 1:
            return super().expect(function)
        # Users' functions have kinks and jumps, which need a finer rule than atoms.
        nodes, shares = normal_rule(min(max(2**14 // c, 256), 4096))
        means = []
        for i in range(c):
            latent = self.means[..., i, None] + self.scales[..., i, None] * nodes
            mean = function(self.support.apply(latent)) @ shares
            means.append(np.where(self.weights[:, i, None] > 0, mean, 0.0))
        return weighted_sum(np.stack(means, axis=-1), self.weights)

    def _scores(self, latent: Floats) -> Floats:
        """Standardise points (n, k, j) by every component: (n, k, j, c)."""
        return normal.standardise(
            latent[..., None], self.means[:, :, None], self.scales[:, :, None]
        )

    def _tail(self, latent: Floats, sign: float) -> Floats:
        """Return the latent probability below (sign 1) or above (sign -1) points."""
        total = by_points(
            lambda points: weighted_sum(
                ndtr(sign * self._scores(points)), self.weights
            ),
            latent,
            self.means.size,
        )
        return np.where(sign * latent == np.inf, 1.0, np.minimum(total, 1.0))

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        return self._tail(self.support.threshold(y, strict), 1.0)

    def sf(self, y: Floats) -> Floats:
        return self._tail(self.support.threshold(y), -1.0)

    @cached_property
    def _table(self) -> normal.MixtureTable:
        """The table of the latent cdf, with a row for each row and output."""
        _, k, c = self.means.shape
        means, scales = self.means.reshape(-1, c), self.scales.reshape(-1, c)
        return normal.MixtureTable(self.weights.repeat(k, axis=0), means, scales)

    def outline(self, spacing: float) -> Outline | None:
        if self.n_outputs > 1:
            return None
        table = self._table
        parts = np.arange(0, 1, 2.5 * spacing)
        knots = [table.knots + part * table.lengths for part in parts]
        knots.append(table.quantile(outline_levels(spacing), n_steps=0))
        return Outline(np.hstack(knots)[:, None], table.cdf)

    def quantile(self, levels: Floats) -> Floats:
        n, k, c = self.means.shape
        levels = np.broadcast_to(levels, (n, k, levels.shape[-1]))
        latent = np.where(levels < 0.5, -np.inf, np.inf)
        unsolved = (levels > 0) & (levels < 1)
        if c > 1 and levels.shape[-1] > 4:  # a few are quicker without the table
            # In the far tails, its error would be a large share of the level.
            inner = levels.clip(1e-4, 1 - 1e-4)
            keys = inner.reshape(n * k, -1) - self.support.integer * normal.TABLE_ERROR
            tabled = by_points(self._table.quantile, keys, n * k).reshape(levels.shape)
            latent = np.where(unsolved, tabled, latent)
            unsolved &= inner != levels
        if self.support.integer:  # a level on a step belongs to the lower value
            levels = levels * (1 - LEVEL_SLACK)
        wanted = np.nonzero(unsolved)
        for piece in pieces(len(wanted[0]), c):
            row, output, point = (index[piece] for index in wanted)
            latent[row, output, point] = normal.mixture_quantile(
                levels[row, output, point],
                self.weights[row],
                self.means[row, output],
                self.scales[row, output],
            )
        return self.support.apply(latent)

    def logpdf(self, y: Floats) -> Floats:
        if self.n_outputs > 1:
            self.support.check_joint_density()
        log_weights = safe_log(self.weights)[:, None]
        return by_points(
            lambda points: log_sum_exp(self._log_components(points) + log_weights),
            y,
            self.means.size,
        )

    def _log_components(self, y: Floats) -> Floats:
        """Return each component's log density or mass, (n, j, c), at y (n, k, j)."""
        if self.factors is None or self.n_outputs == 1:
            z, scales = self._scores(y), self.scales[:, :, None]
        else:
            errors = y[:, None] - self.means.mT[..., None]
            whitened = np.linalg.solve(self.factors, errors).transpose(0, 2, 3, 1)
            z = np.clip(whitened, -normal.MAX_SCORE, normal.MAX_SCORE)
            scales = np.abs(self.factors.diagonal(0, 2, 3)).mT[:, :, None]
        logs = -0.5 * z**2 - np.log(scales) - normal.LOG_ROOT_TAU
        support = self.support
        if support.has_masses:
            low, high = (self._scores(support.threshold(y, s)) for s in (True, False))
            on_mass = (support.at_bound(y) | support.integer)[..., None]
            logs = np.where(on_mass, normal.log_mass(low, high, scales), logs)
            logs = np.where(support.contains(y)[..., None], logs, -np.inf)
        return logs.sum(axis=1)

    def _place(self, component: Ints, noise: Floats) -> Floats:
        """Turn components (n, m) and standard normal noise (n, k, m) into draws."""
        if self.factors is None:
            offsets = take_rows(self.scales, component[:, None]) * noise
        else:
            offsets = np.empty(noise.shape)
            rows = np.arange(self.n_rows)[:, None]
            for piece in pieces(noise.shape[-1], self.factors[:, 0].size):
                factors = self.factors[rows, component[:, piece]]
                offsets[..., piece] = np.einsum(
                    "nmij,njm->nim", factors, noise[..., piece]
                )
        return self.support.apply(take_rows(self.means, component[:, None]) + offsets)

    def sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        levels = rng.random((self.n_rows, n_samples))
        component = search_rows(accumulate(self.weights), levels, strict=False)
        noise = rng.standard_normal((self.n_rows, self.n_outputs, n_samples))
        return self._place(component, noise)

    def atoms(self, joint: bool = False) -> Atoms:
        n, k, c = self.means.shape
        if not joint:  # every component gets a rule for the standard normal
            nodes, weights = normal_rule(min(max(4096 // (k * c), 48), 512))
            values = self.means[..., None] + self.scales[..., None] * nodes
            return Atoms(
                self.support.apply(values.reshape(n, k, -1)),
                (self.weights[..., None] * weights).reshape(n, -1),
                None if self.members is None else np.repeat(self.members, len(nodes)),
            )
        even = even_cube(k + 1, _N_JOINT_ATOMS)
        levels, noise = even[0], ndtri(even[1:])
        component = invert_weights(accumulate(self.weights), levels)
        values = self._place(component, np.broadcast_to(noise, (n, *noise.shape)))
        return Atoms(values, 1 / len(levels))

    def crps(self, y: Floats) -> Floats:
        if self.n_outputs > 1 or self.support.has_masses:
            return super().crps(y)
        weights, means, scales = self.weights, self.means[:, 0], self.scales[:, 0]
        score = np.vecdot(weights, normal.mean_absolute(means - y, scales))
        score -= np.vecdot(weights**2, scales) / np.sqrt(np.pi)
        unit = binary_unit(scales)
        variances = (scales / unit) ** 2
        for i in range(1, means.shape[1]):  # each pair of components once
            distances = normal.mean_absolute(
                means[:, :i] - means[:, i, None],
                np.maximum(
                    unit * np.sqrt(variances[:, :i] + variances[:, i, None]),
                    _LEAST_SCALE,
                ),
            )
            score -= weights[:, i] * np.vecdot(weights[:, :i], distances)
        return score

"""A fitted additive model, and its forecasts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._checks import Floats
from .._table._columns import Parsed, count_rows, take_rows
from .._table._support import DeclaredSupport
from ..distributions._internal import DEFAULT_SMOOTHING, Draws, ModelError
from ._beyond import Continuation
from ._design import chunks
from ._estimates import Estimates, add_to_column, with_data
from ._features import Basis, Expansion
from ._outcomes import Link, Response, ScaledErrors, log_exposure
from ._problem import column_or
from ._shapes import N_ATOMS
from ._sides import SideModel, summarise
from ._solver import Posterior

_MOST_ERROR = 1.5  # in standard units, under a link that is not the identity


@dataclass(frozen=True, kw_only=True)
class Unknowns:
    """The variances, in standard units, of what the coefficients cannot describe.

    Attributes
    ----------
    always : float
        That of a new group, and the mean error of the terms of monotonic columns.
    gap : ndarray
        For each numeric column, that of a gap if the training rows had none.
    level : ndarray
        For each category and each column of recurring values, that of a new level.
    drift : ndarray
        For each clock, that of the random walks over the span of the training rows.
    """

    always: float
    gap: Floats
    level: Floats
    drift: Floats


@dataclass(frozen=True, kw_only=True)
class Additive:
    """A penalised additive model of a target's location and spread."""

    features: Expansion
    scale: Link
    outcome: Response
    posterior: Posterior
    unknowns: Unknowns
    spread: SideModel | None
    hurdle: SideModel | None
    gap_weights: Floats
    support: DeclaredSupport
    offset: int | None
    exposure: int | None
    unit: float
    continuation: Continuation

    @property
    def link(self) -> str:
        """The name of the scale on which the terms add up."""
        return self.scale.formula

    @property
    def intercept(self) -> float:
        """The location of a row whose terms are all 0."""
        return self.scale.centre + self.scale.scale * float(self.posterior.coef[0])

    @property
    def clocks(self) -> list[int]:
        """The positions of the columns that tell the time."""
        return sorted(clock.column for clock in self.features.clocks)

    @property
    def row_floats(self) -> int:
        """About how many numbers the forecast of one row holds."""
        return 2 * N_ATOMS

    def accepting(self, levels: dict[int, list[str]]) -> Self:
        """Return the model for which these levels, by column, are no longer new."""
        categories = [
            replace(c, accepted=c.accepted + levels.get(c.column, []))
            for c in self.features.categories
        ]
        return replace(self, features=replace(self.features, categories=categories))

    def estimate(self, parsed: Parsed, posterior: Posterior | None = None) -> Estimates:
        """Return each row's estimates, by default from the model's own posterior."""
        n, posterior = count_rows(parsed), posterior or self.posterior
        runs = list(chunks(n, self.features.n_joint + len(self.features.means)))
        if len(runs) == 1:
            return self._estimate(parsed, posterior)
        parts = (take_rows(parsed, np.arange(run.start, run.stop)) for run in runs)
        return Estimates.join([self._estimate(part, posterior) for part in parts])

    def block(self, estimates: Estimates) -> Draws:
        """Return the forecasts, in the target's units and within its support."""
        with np.errstate(over="ignore"):
            values, weights = self.outcome.points(estimates, self.scale)
        return Draws(
            self.scale.to_target(values.clip(-1e307, 1e307)),
            weights,
            support=self.support.support,
            smoothing=DEFAULT_SMOOTHING,
            unit=self.unit,
            model_error=self.model_error(estimates),
        )

    def model_error(self, estimates: Estimates) -> ModelError:
        """Return the variance of the error in the forecasts' means."""
        error = np.hypot(estimates.model_sd, estimates.novel_sd)
        if not isinstance(self.outcome, ScaledErrors):
            return ModelError(error**2, of_mean=True)
        total = np.maximum(np.hypot(error, estimates.noise_sd), 5e-324)
        return ModelError((error / total) ** 2)

    @cached_property
    def _owners(self) -> sparse.csr_array:
        """The matrix that adds up the coefficients' effects for each column."""
        owner = self.features.roles.owner
        owned = np.flatnonzero(owner >= 0)
        shape = len(owner), self.features.n_features
        return sparse.csr_array((np.ones(len(owned)), (owned, owner[owned])), shape)

    @cached_property
    def _dense_owners(self) -> Floats:
        return self._owners[: self.features.n_joint].toarray()

    def by_column(
        self, dense: Floats, rest: sparse.csr_array | None
    ) -> Floats | sparse.csr_array:
        """Add up values for each row and coefficient, to those for each column."""
        if rest is None:
            return dense @ self._dense_owners
        other = rest @ self._owners[dense.shape[1] :]
        if self.features.sparse_scale is not None:
            return other
        return dense @ self._dense_owners + other.toarray()

    def _estimate(self, parsed: Parsed, posterior: Posterior) -> Estimates:
        basis, link = self.features.expand(parsed), self.scale
        (dense, rest), (n, p) = basis[:2], basis.dense.shape
        exposure = column_or(parsed, self.exposure, n, 1.0)
        standard = dense @ posterior.coef[:p]
        effects = None
        if rest is not None:
            standard += rest @ posterior.coef[p:]
            effects = with_data(rest, rest.data * posterior.coef[p:][rest.indices])
        terms = link.scale * self.by_column(dense * posterior.coef[:p], effects)
        beyond, far_variance = self.continuation.at(
            basis.positions, self.features.numbers
        )
        standard += beyond.sum(axis=0)
        location = link.centre + link.scale * standard
        known = column_or(parsed, self.offset, n, 0.0), self.offset
        if link.name == "log" and self.exposure is not None:
            known = log_exposure(exposure), self.exposure
        if known[1] is not None:
            location = location + known[0]
            terms = add_to_column(terms, known[0], known[1])

        usual, novel = link.scale * self._errors(
            basis, posterior, far_variance.sum(axis=0)
        )
        summaries = summarise(standard, exposure, self.gap_weights @ basis.gaps)
        noise, chance = np.zeros(n), np.ones(n)
        if self.spread:
            noise = link.scale * np.exp(self.spread.predict(dense, rest, summaries))
        if self.hurdle:
            chance = expit(self.hurdle.predict(dense, rest, summaries))
            # Beyond the training exposures, events are taken to be independent.
            logs = summaries[:, 1]
            growth = np.exp(logs - logs.clip(self.hurdle.low[1], self.hurdle.high[1]))
            chance = -np.expm1(growth * np.log1p(-chance.clip(max=1 - 1e-12)))
        with np.errstate(over="ignore"):
            steps = np.array(
                [-novel, 0 * novel, novel, -link.scale * beyond.sum(axis=0)]
            )
            typical = link.typical(location + steps, exposure).clip(-1e307, 1e307)
            low, centre, high, within = typical
        if self.features.roles.sign.any() and link.name != "identity":
            # Novelty may not depend on the value of a monotonic column.
            typical = np.full(n, self.intercept) + known[0]
            low, high = link.typical(typical + novel * np.c_[[-1, 1]], exposure)
        return Estimates(
            location=location,
            terms=terms,
            beyond=link.scale * beyond.T,
            centre=link.to_target(centre),
            centre_within=link.to_target(within),
            novelty=novel * exposure if link.name == "identity" else (high - low) / 2,
            noise_sd=noise,
            model_sd=usual,
            novel_sd=novel,
            chance=chance,
            exposure=exposure,
        )

    def _errors(
        self, basis: Basis, posterior: Posterior, far_variance: Floats
    ) -> Floats:
        """Return the sds of the location's ordinary error, and of that from novelty."""
        unknowns, (dense, rest) = self.unknowns, basis[:2]
        free = self.features.roles.sign == 0
        if not free.all():
            dense = dense * free[: dense.shape[1]]
            if rest is not None:
                rest = with_data(rest, rest.data * free[dense.shape[1] :][rest.indices])
        # As far as levels were new to left-out training rows, a new one is ordinary.
        shares = [c.new_share for c in self.features.categories]
        ordinary = np.pad(np.array(shares), (0, len(self.features.recurring)))
        usual = posterior.variance(dense, rest) + unknowns.always
        usual += (unknowns.level * ordinary) @ basis.new_levels
        novel = np.sqrt(
            (unknowns.level * (1 - ordinary)) @ basis.new_levels
            + unknowns.gap @ basis.gaps
            + far_variance
            + unknowns.drift @ basis.leads
        )
        most = np.inf if self.scale.name == "identity" else _MOST_ERROR
        return np.array([np.sqrt(usual), novel]).clip(max=most)

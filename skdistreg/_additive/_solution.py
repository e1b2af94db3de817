"""What the fit of one form of forecast leaves behind."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._checks import Floats
from .._table._columns import numbers_of
from ._design import Design
from ._estimates import Estimates
from ._features import Expansion
from ._jackknife import LeftOut
from ._outcomes import Link, Response, log_exposure
from ._planning import fit_features
from ._problem import SAMPLE, AdditiveProblem, spaced_rows
from ._sides import SideModel, summarise
from ._smoother import LEAST_VARIANCE, Smoother


class Task(NamedTuple):
    """A problem with its basis and its design matrix.

    A large one has a ``pilot``, which was fitted to a sample and saves most steps.
    """

    problem: AdditiveProblem
    features: Expansion
    design: Design
    pilot: "Solution | None" = None

    @classmethod
    def of(cls, problem: AdditiveProblem) -> "Task":
        """Choose the basis of a problem, and expand its rows."""
        features = fit_features(problem)
        return cls(problem, features, Design.of(features, problem))

    def sample(self, size: int) -> "Task":
        """Return a task of bounded size, whose targets reach as far as this one's."""
        problem = self.problem
        if len(problem.y) <= size:
            return self
        ends = [problem.y.argmin(), problem.y.argmax()]
        problem = problem.take(np.union1d(spaced_rows(len(problem.y), size), ends))
        return Task(problem, self.features, Design.of(self.features, problem))

    def smoother(self, typical: float = 1.0) -> Smoother:
        """Return a fresh model of the location."""
        problem = self.problem
        smoother = Smoother(self.design, problem.evidence, problem.n_parts, typical)
        # A column that names the groups takes their whole effect, for known groups.
        roles, nested = self.design.roles, problem.nested_columns
        is_named = np.isin(roles.owner, [j for j in nested if nested[j]])
        if np.any(is_named & (roles.kind == "level")):
            smoother.most_variance[roles.kind == "group"] = LEAST_VARIANCE
        if self.pilot:
            smoother.start_from(self.pilot.smoother)
        return smoother

    def pilot_location(self, link: Link) -> Floats:
        """Return each row's location by the pilot, in a link's standard units."""
        assert self.pilot
        own, coef = self.pilot.link, self.pilot.smoother.posterior.coef
        location = own.centre - link.centre + own.scale * self.design.times(coef)
        return location / (link.scale or 1.0)

    def held_out(self, smoother: Smoother) -> LeftOut:
        """Finish a fit, and return each location without its row or its group."""
        smoother.allow_for_variances()
        if self.problem.group is None:
            return smoother.left_out
        return smoother.out_of_fold(self.problem.folds(), whole=True)

    def blind_location(self, smoother: Smoother) -> Floats:
        """Return locations from which another model cannot read the rows' own targets.

        Fitting a row moves its location towards its target, and leaving it out alone
        moves it away. For a rare event, a model of the same columns could single either
        step out.
        """
        problem = self.problem
        if problem.group is not None:
            return smoother.out_of_fold(problem.folds(), whole=True).mean
        # Folds that follow the targets' order are the same in any units.
        order = np.lexsort((smoother.fitted.round(6), problem.y))
        return smoother.out_of_fold(
            problem.folds()[np.argsort(order)], whole=False
        ).mean

    def term_variances(self, smoother: Smoother) -> Floats:
        """Return the mean square of each numeric column's term, with its error."""
        design, columns = self.design, self.features.numbers.columns
        roles, posterior, p = design.roles, smoother.posterior, design.n_joint
        rows = spaced_rows(design.n_rows, SAMPLE)
        used = ~np.isin(roles.kind, ["gap", "fixed", "group"])
        coef, owner = posterior.coef * used, roles.owner
        dense, size = design.dense(rows), self.features.n_features + 1
        second = np.outer(coef[:p], coef[:p]) + posterior.covariance * used[:p]
        same = (owner[:p, None] == owner[:p]) & used[:p, None]
        centred = dense - dense.mean(axis=0)
        each = np.sum(second * same * (centred.T @ centred), axis=1) / len(rows)
        each = np.r_[each, (coef[p:] ** 2 + posterior.variances) * used[p:]]
        return np.bincount(owner + 1, each, size)[columns + 1].clip(0.0)

    def gap_weights(self, smoother: Smoother) -> Floats:
        """Return the variance that a gap adds in each numeric column that has gaps.

        Its unit is a tenth of the largest such variance.
        """
        has_gaps = self.features.numbers.has_gaps
        if not has_gaps.any():
            return np.zeros(len(has_gaps))
        variances = self.term_variances(smoother) * has_gaps
        return 10 * variances / max(variances.max(), 1e-300)

    def summaries(self, location: Floats, gap_weights: Floats) -> Floats:
        """Return the training rows' summaries, for the spread and the hurdle."""
        total, parsed = np.zeros(len(location)), self.problem.parsed
        for i in np.flatnonzero(gap_weights):
            column = numbers_of(parsed, self.features.numbers.columns[i])
            total += gap_weights[i] * np.isnan(column)
        return summarise(location, self.problem.exposures, total)


@dataclass(frozen=True, kw_only=True)
class Solution:
    """A fitted form of forecast, with its held-out results in standard units.

    ``log_likelihood`` is that of the held-out rows, for a transformed target.
    ``errors`` are their standardised errors, if the smoother's weights hide outliers.
    """

    link: Link
    outcome: Response
    smoother: Smoother
    spread: SideModel | None
    hurdle: SideModel | None = None
    gap_weights: Floats
    held_out: LeftOut
    noise_sd: Floats
    chance: Floats
    log_likelihood: Floats | None = None
    errors: Floats | None = None

    def estimates(self, problem: AdditiveProblem) -> Estimates:
        """Return the held-out estimates of the training rows, without their terms."""
        link, exposure, n = self.link, problem.exposures, len(problem.y)
        location = link.centre + link.scale * self.held_out.mean + problem.offsets
        if link.name == "log":
            location = location + log_exposure(exposure)
        centre = link.to_target(link.typical(location, exposure))
        return Estimates(
            location=location,
            terms=np.empty((n, 0)),
            beyond=np.empty((n, 0)),
            centre=centre,
            centre_within=centre,
            novelty=np.zeros(n),
            noise_sd=link.scale * self.noise_sd,
            model_sd=link.scale * np.sqrt(self.held_out.variance),
            novel_sd=np.zeros(n),
            chance=self.chance,
            exposure=exposure,
        )

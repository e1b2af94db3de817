"""Fit a transformed target by its likelihood, when only ranges of it are known.

A target on a bound counts as a latent value beyond that bound, as in Tobin's model.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.optimize import minimize, minimize_scalar

from .._checks import Floats, Ints
from ..distributions._internal import even_levels
from ._jackknife import LeftOut
from ._outcomes import Link, LinkName, ScaledErrors
from ._problem import AdditiveProblem
from ._shapes import SCORES, Law, blend_shape
from ._sides import Scoring, constant_base
from ._smoother import LEAST_VARIANCE, Smoother
from ._solution import Solution, Task
from ._transformed import (
    fit_link,
    least_positive,
    log_slope,
    spread_fitter,
    standardise,
)

_STEP = 1e-3  # of numerical derivatives, in standard deviations


@dataclass(frozen=True)
class Ranges:
    """What is known of each target in standard units, and the law of its error."""

    lower: Floats
    upper: Floats
    entry: Floats
    law: Law

    @classmethod
    def of(cls, problem: AdditiveProblem, link: Link, law: Law) -> Self:
        """Return the ranges of a problem's latent targets."""
        y, support = problem.y, problem.support
        lower, upper = (y, y) if problem.ends is None else problem.ends.T
        entry = np.full(len(y), -np.inf) if problem.entry is None else problem.entry
        half = 0.5 * support.integer
        lower = np.where(lower <= support.lower.item(), -np.inf, lower - half)
        upper = np.where(upper >= support.upper.item(), np.inf, upper + half)
        if link.name == "log":  # an event at 0 came before any other could be seen
            upper = np.maximum(upper, least_positive(y) / 2)
            lower = np.where(lower > 1e-300, lower, -np.inf)
        entry = np.floor(entry) + half if support.integer else entry
        ends = np.maximum(lower, np.minimum(entry, upper)), upper, entry
        low, high, start = (standardise(problem, link, end) for end in ends)
        return cls(low, high, start, law)

    def take(self, rows: Ints) -> Self:
        """Return the ranges of some rows."""
        return type(self)(
            self.lower[rows], self.upper[rows], self.entry[rows], self.law
        )

    def log_likelihood(self, mean: Floats, sd: Floats) -> Floats:
        """Return each row's log density or log probability, given its entry."""
        law, exact = self.law, self.lower == self.upper
        low, high = (
            ((end - mean) / sd).clip(-1e4, 1e4) for end in (self.lower, self.upper)
        )
        result = law.log_pdf(low) - np.log(sd)
        low, high = low[..., ~exact], high[..., ~exact]
        # The difference is taken in the nearer tail, where it is accurate.
        is_high = low + high > 0
        outer = np.where(is_high, law.log_sf(low), law.log_cdf(high))
        inner = np.where(is_high, law.log_sf(high), law.log_cdf(low))
        result[..., ~exact] = outer + np.log(
            -np.expm1(np.minimum(inner - outer, -1e-300))
        )
        if np.isfinite(self.entry).any():
            result -= law.log_sf(((self.entry - mean) / sd).clip(-1e4, 1e4))
        return result

    def working(self, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        """Return the response and the precision of a Newton step for the location."""
        below, at, above = self.log_likelihood(
            mean + _STEP * sd * np.c_[[-1, 0, 1]], sd
        )
        slope = (above - below) / (2 * _STEP)
        curvature = (2 * at - above - below) / _STEP**2
        curvature = np.maximum(curvature, np.abs(slope) / 3 + 1e-6)
        return mean + sd * slope / curvature, curvature / sd**2

    def scoring(self, left_out: LeftOut) -> Scoring:
        """Return the scoring of the log standard deviation of the noise."""

        def scoring(log_sd: Floats, rows: Ints) -> tuple[Floats, Floats]:
            noise = np.exp(2 * (log_sd + _STEP * np.c_[[-1, 1]]))
            sd = np.sqrt(noise + left_out.variance[rows])
            below, above = self.take(rows).log_likelihood(left_out.mean[rows], sd)
            score = ((above - below) / (2 * _STEP)).clip(-10.0, 10.0)
            information = (score @ score + 2) / (len(rows) + 1)
            return score, np.full(len(rows), information)

        return scoring

    def imputed_errors(self, mean: Floats, sd: Floats, shape: Floats) -> Floats:
        """Return standardised errors, with censored ones drawn from ``shape``."""
        low, high = ((end - mean) / sd for end in (self.lower, self.upper))
        start, stop = (
            special.ndtr(np.interp(end, shape, SCORES)) for end in (low, high)
        )
        rank = np.argsort(np.lexsort((high, low)))
        levels = start + (stop - start) * even_levels(len(mean))[rank]
        return np.interp(special.ndtri(levels), SCORES, shape).clip(low, high)


def _rescale(ranges: Ranges, smoother: Smoother, sd: Floats) -> tuple[float, float]:
    """Return the best shift of the location, and the best step of the log scale.

    Under heavy censoring the two are closely tied, and cannot take turns. The scale
    has an exponential prior, for ranges that would fit as well with any scale.
    """
    left_out, weight = smoother.left_out, smoother.evidence

    def loss(point: Floats) -> float:
        total = np.sqrt((sd * np.exp(point[1])) ** 2 + left_out.variance)
        fit = ranges.log_likelihood(left_out.mean + point[0] * sd, total)
        log_sd = np.log(sd[0]) + point[1]
        return float(-weight @ fit + point @ point / 2 + np.exp(log_sd) - log_sd)

    to_least = np.log(np.sqrt(LEAST_VARIANCE) / sd[0])
    limits = [(-10.0, 10.0), (np.clip(to_least, -1.5, 0.0), 1.5)]
    best = minimize(
        loss, np.zeros(2), bounds=limits, options={"ftol": 1e-6, "eps": 1e-5}
    )
    return float(best.x[0] * sd[0]), float(best.x[1])


def _fit_constant_spread(
    task: Task, smoother: Smoother, ranges: Ranges, link: Link, steps: int
) -> Floats:
    """Fit the location in place, and return the standard deviation of the noise."""
    weight, ones = smoother.evidence, np.ones(len(ranges.lower))
    if pilot := task.pilot:
        mean, steps = task.pilot_location(link), 0
        sd = ones * np.median(pilot.noise_sd) * (pilot.link.scale or 1)
        sd /= link.scale or 1
    else:
        typical = standardise(task.problem, link, task.problem.y)
        smoother.fit(np.where(np.isfinite(typical), typical, 0.0), ones, 8, None)
        mean, sd = smoother.fitted, ones * max(np.sqrt(smoother.noise), 1e-3)
    for _ in range(steps):
        shift, step = _rescale(ranges, smoother, sd)
        before, sd = smoother.fitted, sd * np.exp(step)
        smoother.fit(*ranges.working(before + shift, sd), 3, 1.0)
        mean = smoother.fitted
        if abs(step) + weight @ (np.abs(mean - before) / sd) / weight.sum() < 0.03:
            break
    smoother.fit(*ranges.working(mean, sd), 3, 1.0)
    return sd


def fit_censored(task: Task, name: LinkName, law: Law, rounds: int) -> Solution:
    """Fit by Newton's method; with no ``rounds`` of the spread, that is constant."""
    problem, smoother = task.problem, task.smoother()
    link, weight, n = fit_link(problem, name), problem.evidence, len(problem.y)
    if problem.has_zeros:
        link = replace(link, floor=least_positive(problem.y) / 2)
    ranges = Ranges.of(problem, link, law)
    sd = _fit_constant_spread(task, smoother, ranges, link, 25 if rounds else 10)
    spread = None
    gap_weights = task.gap_weights(smoother)
    for remaining in range(min(rounds, 2), 0, -1):
        summaries = task.summaries(task.blind_location(smoother), gap_weights)
        fitter = spread_fitter(task, link, summaries)
        base = constant_base(np.log(sd).mean())
        spread, log_sd = fitter.fit(ranges.scoring(smoother.left_out), base, 3)
        sd = np.exp(log_sd)
        if remaining > 1:
            for _ in range(1 if task.pilot else 2):
                smoother.fit(*ranges.working(smoother.fitted, sd), 3, 1.0)
    held_out = task.held_out(smoother)
    total, exact = np.sqrt(sd**2 + held_out.variance), ranges.lower == ranges.upper
    is_closed = np.isfinite(ranges.upper - ranges.lower)
    known = (problem.evidence @ is_closed + 1) / (problem.evidence.sum() + 1)
    # The location's error makes rare events likelier than they were, unless it moves.
    blind = task.blind_location(smoother) if rounds else smoother.fitted
    shift = minimize_scalar(
        lambda steps: -ranges.log_likelihood(blind + steps * total, total) @ weight,
        bounds=(-2.0, 2.0),
        options={"xatol": 0.02},
    ).x
    prior = shape = law.from_score(SCORES) + (1 - known) * shift
    for _ in range((1 + rounds) * (problem.entry is None)):  # towards self-consistency
        errors = ranges.imputed_errors(held_out.mean, total, shape)
        shape = blend_shape(prior, errors, weight, known)
    return Solution(
        link=link.with_ceiling(smoother.fitted),
        outcome=ScaledErrors("transformed", shape),
        smoother=smoother,
        spread=spread,
        gap_weights=gap_weights,
        held_out=held_out,
        noise_sd=sd,
        chance=np.ones(n),
        log_likelihood=ranges.log_likelihood(held_out.mean, total)
        + exact * log_slope(problem, link),
    )

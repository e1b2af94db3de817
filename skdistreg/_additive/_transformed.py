"""Fit the location, spread and shape of a target on a transformed scale."""

import numpy as np

from .._checks import Floats
from ._outcomes import Link, LinkName, ScaledErrors, apply_link
from ._problem import AdditiveProblem
from ._shapes import MASSES, blend_shape, fit_student
from ._sides import SideFitter, absolute_scoring, constant_base
from ._smoother import LEAST_VARIANCE
from ._solution import Solution, Task

_HEADROOM = 3.0  # times the largest target, where the inverse link turns straight
# Rows that the model does not fit yet look noisy, and must not be given up.
_LEAST_RATIO = 0.25
_FEW_ROWS = 20.0  # spare rows at which the weights count half


def rates(problem: AdditiveProblem, values: Floats) -> Floats:
    """Return values (n,) of the target less the offset, per unit of exposure."""
    return (values - problem.offsets) / problem.exposures


def least_positive(values: Floats) -> float:
    """Return the least value above 0, but not one that only means "beyond 0"."""
    return float(values[values > 1e-300].min(initial=1e308))


def fit_link(problem: AdditiveProblem, name: LinkName) -> Link:
    """Return a link in whose standard units the targets have mean 0 and variance 1."""
    rate, share = rates(problem, problem.y), problem.evidence / problem.evidence.sum()
    if name == "log":  # a censored target may have 0 as its typical value
        rate = np.maximum(rate, least_positive(rate))
    values = apply_link(name, rate)
    centre = values[0] + share @ (values - values[0])
    largest = np.abs(values - centre).max()
    scale = largest * np.sqrt(share @ ((values - centre) / (largest or 1.0)) ** 2)
    room = 100.0 if problem.is_censored else _HEADROOM
    top = values.max() + np.log(room) if name == "log" else values.max() * room**0.5
    return Link(
        name,
        float(centre),
        float(scale),
        float(min(top, 700.0) if name == "log" else top),
        origin=problem.origin,
        direction=problem.direction,
    )


def standardise(problem: AdditiveProblem, link: Link, values: Floats) -> Floats:
    """Return values (n,) of the target in a link's standard units."""
    linked = apply_link(link.name, rates(problem, values))
    return (linked - link.centre) / (link.scale or 1.0)


def log_slope(problem: AdditiveProblem, link: Link) -> Floats:
    """Return the log Jacobian, which makes densities under two links comparable."""
    power = {"identity": 0.0, "sqrt": 0.5, "log": 1.0}[link.name]
    size = np.abs(problem.y)
    size = np.maximum(size, least_positive(size) / 2)
    factor = 2.0 if link.name == "sqrt" else 1.0
    return -power * np.log(size) - np.log(factor * link.scale or 1.0)


def spread_fitter(task: Task, link: Link, summaries: Floats) -> SideFitter:
    """Return the fitter of a spread, in the summaries that keep the constraints."""
    problem, free = task.problem, not task.problem.is_monotonic
    usable = [free, link.name == "identity", True, free]
    rows = np.arange(len(problem.y))
    return SideFitter(problem, task.design, rows, summaries, usable)


def fit_transformed(task: Task, name: LinkName, rounds: int) -> Solution:
    """Fit exact targets, with weights from the spread and from a Student t.

    With no ``rounds`` of reweighting, the spread is constant.
    """
    problem, smoother = task.problem, task.smoother()
    link, weight, n = fit_link(problem, name), problem.evidence, len(problem.y)
    target = standardise(problem, link, problem.y)
    smoother.fit(target, np.ones(n), 15, None)
    sd, spread = np.full(n, np.sqrt(smoother.noise)), None
    gap_weights = task.gap_weights(smoother)
    for remaining in range(rounds, 0, -1):
        mean, variance = smoother.left_out
        errors = (target - mean) / np.sqrt(1 + variance / sd**2)
        typical = np.sqrt(np.pi / 2) * weight @ np.abs(errors) / weight.sum()
        summaries = task.summaries(mean, gap_weights)
        fitter = spread_fitter(task, link, summaries)
        base = constant_base(np.log(typical + np.sqrt(LEAST_VARIANCE)))
        spread, log_sd = fitter.fit(absolute_scoring(errors), base, 3)
        sd = np.exp(log_sd)
        if remaining == 1:
            break
        standard = (target - mean) / np.sqrt(sd**2 + variance)
        freedom, scale = fit_student(standard, weight)
        robust = (freedom + 1) / (freedom + (standard / scale) ** 2)
        # With few spare rows, weights would only pick the rows that happen to fit.
        spare = weight @ (sd**2 / (sd**2 + variance))
        precision = robust * np.maximum(np.median(sd) / sd, _LEAST_RATIO) ** 2
        precision **= spare / (spare + _FEW_ROWS)
        smoother.fit(target, precision, 10, None)
    held_out = task.held_out(smoother)
    total = np.sqrt(sd**2 + held_out.variance)
    standard = (target - held_out.mean) / total
    student = fit_student(standard, weight)
    # Left-out errors that share the errors of many coefficients are not independent.
    spare = weight.sum() * np.mean(sd**2 / (sd**2 + smoother.left_out.variance))
    shape = blend_shape(student.quantiles(max(spare, 1.0)), standard, weight, 1.0)
    if problem.exposure is not None and name == "identity":
        shape -= shape @ MASSES  # so that the mean does not depend on the spread
    return Solution(
        link=link.with_ceiling(smoother.fitted),
        outcome=ScaledErrors("transformed", shape),
        smoother=smoother,
        spread=spread,
        gap_weights=gap_weights,
        held_out=held_out,
        noise_sd=sd,
        chance=np.ones(n),
        errors=(target - smoother.left_out.mean)
        / np.sqrt(sd**2 + smoother.left_out.variance),
        log_likelihood=student.log_pdf(standard)
        - np.log(total)
        + log_slope(problem, link),
    )

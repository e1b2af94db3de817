"""Fit the mean of counts and amounts through a log link, so that totals balance."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special
from scipy.optimize import minimize_scalar

from .._checks import Floats
from ._jackknife import LeftOut
from ._outcomes import Amounts, Counts, Link, count_odds, error_factor
from ._problem import AdditiveProblem, spaced_rows
from ._shapes import SCORES, blend_shape
from ._sides import LOG_SIZE, SideFitter, absolute_scoring, constant_base, fit_hurdle
from ._smoother import LEAST_VARIANCE, Smoother
from ._solution import Solution, Task

_SAMPLE = 20_000  # rows from which the dispersion is taken
_PILE = 5  # rows on the least positive target that make it a floor


def _log_link(problem: AdditiveProblem) -> tuple[Link, Floats]:
    """Return a link centred on the overall rate, and each row's mean at that rate."""
    share, exposure = problem.evidence / problem.evidence.sum(), problem.exposures
    rate = share @ problem.y / (share @ exposure)
    top = np.log(np.max(problem.y / exposure)) + 1
    link = Link("log", float(np.log(rate)), 1.0, float(top))
    return replace(
        link, origin=problem.origin, direction=problem.direction
    ), rate * exposure


def _score(
    smoother: Smoother,
    ratio: Floats,
    location: Floats,
    precision: Callable[[Floats], Floats],
    noise: float | None,
) -> Floats:
    """Take a step of Fisher scoring for the log mean of ``ratio``, and return that."""
    response = location + ratio * np.exp(-location) - 1
    smoother.fit(response, precision(location), 4, noise)
    return location + (smoother.fitted - location).clip(-2.0, 1.5)


def _balance(problem: AdditiveProblem, smoother: Smoother, link: Link) -> float:
    """Return the factor that makes the fitted means add up to the targets."""
    share = problem.evidence / problem.evidence.sum()
    means = link.inverse(link.centre + smoother.fitted, np.ones(1)) * problem.exposures
    return float(
        share @ problem.y / (share @ (means * error_factor(smoother.fitted_variance)))
    )


def _fit_dispersion(
    problem: AdditiveProblem, base: Floats, left_out: LeftOut
) -> tuple[float, float]:
    """Return the likelier of a linear and a quadratic excess of variance."""
    rows = spaced_rows(len(base), _SAMPLE)
    y = problem.y[rows]
    weight = problem.evidence[rows]
    variance = left_out.variance[rows]
    mean = (
        base[rows]
        * np.exp(left_out.mean[rows].clip(-30.0, 30.0))
        * error_factor(variance)
    )

    def likelihood(linear: Floats | float, square: Floats | float) -> Floats:
        odds = count_odds(mean, variance, linear, square)
        size = mean / odds
        each = special.gammaln(size + y) - special.gammaln(size) + y * np.log(odds)
        return (each - (size + y) * np.log1p(odds)) @ weight

    largest = np.log(y.max() + 1)
    linear, square = (
        np.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 0.05}).x)
        for loss, bounds in [
            (lambda x: -likelihood(np.exp(x), 0.0), (-5.0, largest + 1)),
            (lambda x: -likelihood(0.0, np.exp(x)), (-5.0 - largest, 3.0)),
        ]
    )
    is_linear = likelihood(linear, 0.0) > likelihood(0.0, square) + 1
    return (float(linear), 0.0) if is_linear else (0.0, float(square))


def fit_counts(task: Task, rounds: int) -> Solution:
    """Fit a negative binomial regression."""
    problem, smoother, n = task.problem, task.smoother(LOG_SIZE), len(task.problem.y)
    link, base = _log_link(problem)
    linear, square = 0.0, 1.0

    def precision(location: Floats) -> Floats:
        mean = base * np.exp(location)
        return mean / (1 + linear + square * mean)

    ratio = problem.y / base
    location = np.log((problem.y + base / 10 + 0.5) / (1.1 * base + 0.5)) / 2
    if task.pilot and isinstance(known := task.pilot.outcome, Counts):
        location, linear, square = task.pilot_location(link), known.linear, known.square
    for step in range(2 if task.pilot else 4 + 2 * rounds):
        location = _score(smoother, ratio, location, precision, 1.0)
        if step % 2:
            linear, square = _fit_dispersion(problem, base, smoother.left_out)
    return Solution(
        link=link.with_ceiling(smoother.fitted),
        outcome=Counts("counts", linear, square, _balance(problem, smoother, link)),
        smoother=smoother,
        spread=None,
        gap_weights=np.zeros(len(task.features.numbers.columns)),
        held_out=task.held_out(smoother),
        noise_sd=np.zeros(n),
        chance=np.ones(n),
    )


def fit_amounts(task: Task, rounds: int) -> Solution:
    """Fit the mean as a Tweedie regression does, and then a hurdle and the sizes."""
    problem, smoother = task.problem, task.smoother(LOG_SIZE)
    if problem.is_monotonic and problem.y.min() < 0:
        return _fit_refunds_apart(task, rounds)
    y, weight, (link, base) = problem.y, problem.evidence, _log_link(problem)
    # A refund would draw its own mean towards 0 without end, so it only lowers the sum.
    has_zeros, ratio = bool(np.any(y == 0)), y.clip(0.0) / base
    ratio *= weight @ y / (weight @ y.clip(0.0))
    relative = problem.exposures / problem.exposures.mean()

    def precision(location: Floats) -> Floats:
        return relative * np.exp(location / 2) if has_zeros else np.sqrt(relative)

    def dispersion(location: Floats) -> float:
        """Return Pearson's estimate, in which a row counts as much as its mean."""
        rate = np.exp(location.clip(-30.0, 30.0))
        share = weight * precision(location) * np.sqrt(rate)
        squares = precision(location) * (ratio / rate - 1) ** 2
        return max(float(share @ squares / share.sum()), LEAST_VARIANCE)

    location = task.pilot_location(link) if task.pilot else np.zeros(len(y))
    noise = dispersion(location)
    for _ in range(2 if task.pilot else 4 + rounds):
        location = _score(smoother, ratio, location, precision, noise)
        left_out = location + (smoother.left_out.mean - smoother.fitted).clip(-2.0, 2.0)
        noise = dispersion(left_out)
    held_out, balance = task.held_out(smoother), _balance(problem, smoother, link)
    gap_weights = task.gap_weights(smoother)
    blind = task.blind_location(smoother) if problem.group is None else held_out.mean
    summaries = task.summaries(blind, gap_weights)
    hurdle, chance = None, np.ones(len(y))
    if has_zeros:
        hurdle, log_odds = fit_hurdle(problem, task.design, summaries, 2 + rounds)
        chance = special.expit(log_odds)
    mean = balance * base * np.exp(held_out.mean.clip(-30.0, 30.0))
    size = mean * error_factor(held_out.variance) / chance

    least = y[y > 0].min()
    floor = least if np.sum(y == least) >= _PILE and y.max() > least else 0.0
    rows, refunded = np.flatnonzero(y > floor), y < 0
    logs = np.log(np.maximum((y - floor) / np.maximum(size - floor, size / 10), 1e-4))
    share = weight[rows] / weight[rows].sum()
    errors = logs - share @ logs[rows]
    sd = np.sqrt(share @ errors[rows] ** 2 + 1 / len(rows) ** 2)
    noise = errors * sd / np.sqrt(sd**2 + held_out.variance)
    free = not problem.is_monotonic
    fitter = SideFitter(problem, task.design, rows, summaries, [free, True, True, free])
    scoring = absolute_scoring(np.hypot(noise, 1 / len(rows)))
    spread, log_sd = fitter.fit(scoring, constant_base(np.log(sd)), 1 + rounds)
    standard = (errors / np.sqrt(np.exp(2 * log_sd) + held_out.variance))[rows]
    shape = blend_shape(SCORES, standard, weight[rows], 1.0)
    # Measured against a tiny size, one refund would be huge in every other row.
    usual = np.median(size[y > 0])
    refunds = _in_equal_parts((y / np.maximum(size, usual))[refunded])
    refund_share = weight @ refunded / (weight @ (y != 0))
    floor_share = weight @ ((y == floor) & (y > 0)) / (weight @ (y > 0))
    return Solution(
        link=link.with_ceiling(smoother.fitted),
        outcome=Amounts(
            "amounts",
            shape,
            refunds,
            float(refund_share),
            float(floor),
            float(floor_share),
            balance,
        ),
        smoother=smoother,
        spread=spread,
        hurdle=hurdle,
        gap_weights=gap_weights,
        held_out=held_out,
        noise_sd=np.exp(log_sd),
        chance=chance,
    )


def _fit_refunds_apart(task: Task, rounds: int) -> Solution:
    """Fit refunds that do not grow with the mean, so that no quantile falls with it."""
    problem = task.problem
    y, share = problem.y, problem.evidence / problem.evidence.sum()
    others = replace(
        problem, y=y.clip(0.0), weight=problem.weight * np.where(y < 0, 1e-6, 1)
    )
    solution = fit_amounts(task._replace(problem=others), rounds)
    assert isinstance(solution.outcome, Amounts)
    outcome = replace(
        solution.outcome,
        refunds=_in_equal_parts(y[y < 0]),
        refund_share=float(share @ (y < 0)),
        refund_rate=float(share @ (y < 0) / (share @ problem.exposures)),
    )
    return replace(solution, outcome=outcome)


def _in_equal_parts(values: Floats) -> Floats:
    """Return the means of up to 20 equally large parts of some sorted values."""
    parts = np.array_split(np.sort(values), min(len(values), 20) or 1)
    return np.array([part.mean() for part in parts if len(part)])

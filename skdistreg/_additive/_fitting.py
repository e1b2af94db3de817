"""Fit an additive model, and estimate its training rows without their own targets."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from .._checks import Floats
from .._table._columns import numbers_of, take_rows
from ._choice import candidates, choose
from ._design import Design
from ._estimates import Estimates
from ._model import Additive, Unknowns
from ._planning import fit_features
from ._problem import AdditiveProblem, spaced_rows
from ._smoother import Smoother
from ._solution import Solution, Task

_CHOICE_ROWS = 10_000  # on which the form of the forecast is chosen
_MANY_ROWS, _PILOT_ROWS = 100_000, 30_000  # a larger table starts from a sample
_FEWEST_IN_TIME = 40  # rows with which to try forecasts of later ones
_FEWEST_DATES = 10  # that can each be left out
_MARGIN = 0.3  # the share of the CRPS by which plain lines must be better there


@dataclass(frozen=True)
class AdditiveFit:
    """A model, with honest estimates of its training rows."""

    model: Additive
    _task: Task
    _solution: Solution

    @property
    def nested_columns(self) -> list[int]:
        """The positions of the categories whose levels each lie within one group."""
        return list(self._task.problem.nested_columns)

    @property
    def left_out(self) -> Estimates:
        """Each row's estimates without its own target or its group's, and no terms."""
        return self._solution.estimates(self._task.problem)

    @property
    def out_of_fold(self) -> Estimates:
        """Each row's estimates without its fold, at the variances of the whole fit."""
        problem, parts, order = self._task.problem, [], []
        whole = problem.group is not None
        for rows, posterior in self._solution.smoother.fold_posteriors(
            problem.folds(), whole
        ):
            parts.append(
                self.model.estimate(take_rows(problem.parsed, rows), posterior)
            )
            order.append(rows)
        return Estimates.join(parts).take(np.argsort(np.concatenate(order)))


def fit_additive(problem: AdditiveProblem) -> AdditiveFit:
    """Fit the model; the same rows always give the same one."""
    return _fit(replace(problem, is_linear=_lines_win_ahead(problem)))


def _lines_win_ahead(problem: AdditiveProblem) -> bool:
    """Tell whether plain lines forecast the last two fifths of the rows clearly best.

    Left-out rows lie among the others, and cannot tell how a model goes on beyond them.
    A drifting level and a curve stop there, while a line in a lag follows the series.
    """
    has_numbers = not set(problem.kinds) <= {"date", "category"}
    if problem.time_order is None or problem.is_censored or not has_numbers:
        return False
    order, gain = np.argsort(problem.time_order, kind="stable")[-_CHOICE_ROWS:], 0.0
    if len(order) < _FEWEST_IN_TIME:
        return False
    for start, stop in pairwise(len(order) * np.array([3, 4, 5]) // 5):
        early, late = (
            problem.take(np.sort(order[:start])),
            problem.take(order[start:stop]),
        )
        for is_linear, sign in [(False, 1), (True, -1)]:
            model = _fit(replace(early, is_linear=is_linear)).model
            scores = model.block(model.estimate(late.parsed)).crps(late.y[:, None])
            gain += sign * np.log(scores @ late.evidence + 1e-300) / 2
    return bool(gain > _MARGIN)


def _fit(problem: AdditiveProblem) -> AdditiveFit:
    n = len(problem.y)
    if problem.group is not None:
        problem = replace(
            problem, group=np.unique(problem.group, return_inverse=True)[1]
        )
    if problem.entry is not None and not np.isfinite(problem.entry).any():
        problem = replace(problem, entry=None)
    features = fit_features(problem)
    if problem.group is None and problem.time_order is not None and features.clocks:
        # The rows of one date share its luck, which says nothing about later dates.
        times = numbers_of(problem.parsed, features.clocks[0].column)
        dates = np.unique(times, return_inverse=True)[1]
        if _FEWEST_DATES <= dates.max() < n / 2:
            problem = replace(problem, group=dates)
            features = fit_features(problem)
    task = Task(problem, features, Design.of(features, problem))
    fitters = candidates(problem)
    fit = (
        fitters[0]
        if len(fitters) == 1
        else choose(fitters, _sample(task, _CHOICE_ROWS))
    )
    if n > _MANY_ROWS:
        task = task._replace(pilot=fit(_sample(task, _PILOT_ROWS), rounds=1))
    solution = fit(task, rounds=2 if task.pilot else 3)
    deviation = np.abs(problem.y - np.median(problem.y))
    model = Additive(
        features=features,
        scale=solution.link,
        outcome=solution.outcome,
        posterior=solution.smoother.posterior,
        unknowns=_unknowns(task, solution.smoother),
        spread=solution.spread,
        hurdle=solution.hurdle,
        gap_weights=solution.gap_weights,
        support=problem.support,
        offset=problem.offset,
        exposure=problem.exposure,
        unit=float(np.sum(deviation / n)) or 1.0,
    )
    return AdditiveFit(model, task, solution)


def _sample(task: Task, size: int) -> Task:
    """Return a task of bounded size, whose targets reach as far as the whole task's."""
    problem = task.problem
    if len(problem.y) <= size:
        return task
    ends = [problem.y.argmin(), problem.y.argmax()]
    problem = problem.take(np.union1d(spaced_rows(len(problem.y), size), ends))
    return Task(problem, task.features, Design.of(task.features, problem))


def _unknowns(task: Task, smoother: Smoother) -> Unknowns:
    features, layout, prior = task.features, task.design.layout, smoother.prior()
    first, variances = layout.position == 0, task.term_variances(smoother)

    def total(values: Floats, kind: str, columns: list[int]) -> Floats:
        chosen = first & (layout.kind == kind)
        sums = np.bincount(
            layout.owner[chosen] + 1, values[chosen], features.n_features + 1
        )
        return sums[np.array(columns, dtype=np.intp) + 1].astype(np.float64)

    always = total(prior, "group", [-1])[0]
    if layout.sign.any():
        dense = task.design.dense(spaced_rows(task.design.n_rows, 2000))
        free = dense * (layout.sign[: dense.shape[1]] == 0)
        variance = smoother.posterior.variance
        always += max(np.mean(variance(dense, None) - variance(free, None)), 0.0)
    return Unknowns(
        always=float(always),
        gap=variances * ~features.numbers.has_gaps,
        # Lines that won on later rows have shown that they go on.
        excess=variances / features.numbers.sd**2 * (not task.problem.is_linear),
        level=total(prior, "level", [c.column for c in features.categories]),
        drift=total(smoother.pooled(), "walk", [c.column for c in features.clocks]),
    )

"""Fit an additive model, and estimate its training rows without their own targets."""

from dataclasses import dataclass, replace

import numpy as np

from .._checks import Floats
from .._table._columns import take_rows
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


@dataclass(frozen=True)
class AdditiveFit:
    """A model, with honest estimates of its training rows."""

    model: Additive
    _task: Task
    _solution: Solution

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
    n = len(problem.y)
    if problem.group is not None:
        problem = replace(
            problem, group=np.unique(problem.group, return_inverse=True)[1]
        )
    if problem.entry is not None and not np.isfinite(problem.entry).any():
        problem = replace(problem, entry=None)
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
        excess=variances / features.numbers.sd**2,
        level=total(prior, "level", [c.column for c in features.categories]),
        drift=total(smoother.pooled(), "walk", [c.column for c in features.clocks]),
    )

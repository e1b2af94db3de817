"""Fit an additive model, and estimate its training rows without their own targets."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from .._checks import Bools, Floats
from .._table._columns import numbers_of, take_rows
from ._beyond import Continuation, Course, Partial, follow
from ._choice import choose
from ._design import Design
from ._estimates import Estimates
from ._features import as_columns
from ._model import Additive, Unknowns
from ._planning import fit_features, lagged_columns, trending_columns
from ._problem import N_FOLDS, SAMPLE, AdditiveProblem, spaced_rows
from ._screening import with_missing_terms
from ._smoother import Smoother
from ._solution import Solution, Task

_CHOICE_ROWS = 10_000  # on which the form of the forecast is chosen
_MANY_ROWS, _PILOT_ROWS = 100_000, 30_000  # a larger table starts from a sample
_FEWEST_IN_TIME = 40  # rows with which to try forecasts of later ones
_MOST_FOLLOWED = 32  # terms whose course beyond the range is worth the time to study


@dataclass(frozen=True)
class AdditiveFit:
    """A model, with honest estimates of its training rows."""

    _within: Additive  # which only knows the range of the training rows
    _task: Task
    _solution: Solution

    @cached_property
    def model(self) -> Additive:
        """The model, whose terms go on beyond the training rows."""
        courses = _courses(self._within, self._task, self._solution, _MOST_FOLLOWED)
        return replace(
            self._within,
            posterior=self._within.posterior.packed(),
            continuation=Continuation.of([*courses.values()]),
        )

    @property
    def _idle(self) -> set[int]:
        """The clocks whose level shows neither trend nor drift."""
        if not self._within.clocks or len(self._task.problem.y) > _MANY_ROWS:
            return set()
        courses = _courses(self._within, self._task, self._solution, 0)
        return {j for j in self._within.clocks if j in courses and courses[j].is_idle}

    @property
    def follows_time(self) -> bool:
        """Whether rows in time order may have a level that moves.

        They have none if the table tells the time, and neither that nor a lag matters.
        """
        problem, features = self._task.problem, self._within.features
        if problem.time_order is None:
            return False
        used = [*features.numbers.columns, *(s.column for s in features.slopes)]
        return bool(
            not features.clocks
            or any(clock.column in used for clock in features.clocks)
            or any(recurring.is_calendar for recurring in features.recurring)
            or lagged_columns(problem)
        )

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
        smoother, whole = self._solution.smoother, problem.group is not None
        for rows, posterior in smoother.fold_posteriors(problem.folds(), whole):
            parsed = take_rows(problem.parsed, rows)
            parts.append(self.model.estimate(parsed, posterior))
            order.append(rows)
        return Estimates.join(parts).take(np.argsort(np.concatenate(order)))


def fit_additive(problem: AdditiveProblem) -> AdditiveFit:
    """Fit the model; the same rows always give the same one."""
    fit = _fit(problem)
    for _ in range(2):  # one term can hide another
        extras = with_missing_terms(fit._task, fit._solution)
        extras = replace(extras, idle=extras.idle | fit._idle)
        if extras == problem.extras:
            break
        fit = _fit(problem := replace(problem, extras=extras))
    steady = replace(problem, extras=replace(problem.extras, drifts=False))
    return _fit(steady) if _wins_ahead(steady, problem, fit) else fit


def _wins_ahead(
    steady: AdditiveProblem, drifting: AdditiveProblem, fit: AdditiveFit
) -> bool:
    """Tell whether the last two fifths of the rows are forecast better without a drift.

    Left-out rows lie among the others, and cannot tell how a model goes on beyond them.
    A drifting level stops there, while a lag that it has crowded out would follow on.
    """
    features, clocks = fit._within.features, set(fit._within.clocks)
    has_numbers = not set(features.numbers.columns) <= clocks
    drifts = any(clock.drifts for clock in features.clocks)
    if steady.time_order is None or steady.is_censored or not has_numbers:
        return False
    if not drifts and set(trending_columns(steady)) <= clocks:
        return False
    order, gain = np.argsort(steady.time_order, kind="stable")[-_CHOICE_ROWS:], 0.0
    if len(order) < _FEWEST_IN_TIME:
        return False
    for start, stop in pairwise(len(order) * np.array([3, 4, 5]) // 5):
        late = steady.take(order[start:stop])
        for problem, sign in (drifting, 1), (steady, -1):
            model = _fit(problem.take(np.sort(order[:start]))).model
            scores = model.block(model.estimate(late.parsed)).crps(late.y[:, None])
            gain += sign * np.log(scores @ late.evidence + 1e-300) / 2
    return bool(gain > 0.05)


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
        if N_FOLDS <= dates.max() < n / 2:
            problem = replace(problem, group=dates)
            features = fit_features(problem)
    task = Task(problem, features, Design.of(features, problem))
    form = choose(task.sample(_CHOICE_ROWS))
    task = form.task(task)
    if n > _MANY_ROWS:
        task = task._replace(pilot=form.fit(task.sample(_PILOT_ROWS), rounds=1))
    solution = form.fit(task, rounds=2 if task.pilot else 3)
    deviation = np.abs(problem.y - np.median(problem.y))
    model = Additive(
        features=task.features,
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
        continuation=Continuation.of([]),
    )
    return AdditiveFit(model, task, solution)


def _courses(
    model: Additive, task: Task, solution: Solution, n_followed: int
) -> dict[int, Course]:
    """Return, by column, how the term of each number goes on beyond its range.

    The clocks and so many of the largest terms are followed. The others go on straight.
    """
    features, smoother, roles = task.features, solution.smoother, task.design.roles
    numbers, rows = features.numbers, spaced_rows(len(task.problem.y), _MANY_ROWS)
    if not len(numbers.columns):
        return {}
    design = task.design.take(rows)

    def effects(kept: Bools) -> Floats:
        coef, p = smoother.posterior.coef * kept, design.n_joint
        total = np.concatenate(
            [model.by_column(X * coef[:p], None) for _, X in design.blocks()]
        )
        if design.sparse is not None:
            total += model.by_column(np.zeros((len(rows), p)), design.sparse * coef[p:])
        return total[:, numbers.columns].T

    terms = effects(np.isin(roles.kind, ["line", "log", "curve", "walk"]))
    residuals = (smoother.response - smoother.fitted)[rows]
    precision = smoother.equations.weight[rows] / smoother.noise
    values = features.values(as_columns(take_rows(task.problem.parsed, rows)))
    positions = numbers.positions(np.array([values[j] for j in numbers.columns]))
    of_group = model.unknowns.always * (task.problem.group is not None)
    of_value = np.full(features.n_features, of_group)
    for i, recurring in enumerate(features.recurring, len(features.categories)):
        if not recurring.is_calendar:
            of_value[recurring.column] += model.unknowns.level[i]
    courses, largest = {}, np.argsort(-terms.var(axis=1), kind="stable")[:n_followed]
    for i, j in enumerate(numbers.columns.tolist()):
        inside = (positions[i] >= 0) & (positions[i] <= 1)
        own = Partial(
            *(a[inside] for a in (positions[i], terms[i], residuals, precision))
        )
        if numbers.sign[i] or not (inside.any() and np.ptp(own.position) > 0):
            courses[j] = Course.straight(0.0)
        elif i not in largest and j not in model.clocks:
            centred = own.position - own.position.mean()
            courses[j] = Course.straight(centred @ own.term / (centred @ centred))
        else:
            courses[j] = follow(
                own,
                numbers,
                i,
                is_clock=j in model.clocks,
                of_value=float(of_value[j]),
            )
    for j in courses.keys() & lagged_columns(task.problem):  # tested on later rows
        courses[j] = courses[j]._replace(sd=0 * courses[j].sd)
    return courses


def _unknowns(task: Task, smoother: Smoother) -> Unknowns:
    features, roles, prior = task.features, task.design.roles, smoother.prior()
    first = roles.position == 0

    def total(values: Floats, kinds: list[str], columns: list[int]) -> Floats:
        chosen = first & np.isin(roles.kind, kinds)
        sums = np.bincount(
            roles.owner[chosen] + 1, values[chosen], features.n_features + 1
        )
        return sums[np.array(columns, dtype=np.intp) + 1].astype(np.float64)

    always = total(prior, ["group"], [-1])[0]
    if roles.sign.any():
        dense = task.design.dense(spaced_rows(task.design.n_rows, SAMPLE))
        free = dense * (roles.sign[: dense.shape[1]] == 0)
        variance = smoother.posterior.variance
        always += max(np.mean(variance(dense, None) - variance(free, None)), 0.0)
    drift = total(smoother.pooled(), ["walk"], [c.column for c in features.clocks])
    drift[:1] += prior[first & (roles.kind == "drift")].sum()
    categories = [category.column for category in features.categories]
    recurring = [values.column for values in features.recurring]
    return Unknowns(
        always=float(always),
        gap=task.term_variances(smoother) * ~features.numbers.has_gaps,
        level=np.r_[
            total(prior, ["level", "slope"], categories),
            total(prior, ["value", "slope"], recurring),
        ],
        drift=drift,
    )

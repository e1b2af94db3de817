"""Choose the link and the form of the forecast by the score of held-out rows."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from .._checks import Floats, Ints
from ..distributions._internal import sorted_crps
from ._censored import fit_censored
from ._log_mean import fit_amounts, fit_counts
from ._outcomes import Counts
from ._planning import lagged_columns
from ._problem import AdditiveProblem, spaced_rows
from ._shapes import EXTREME_VALUE, LARGEST_VALUE, LOGISTIC, NORMAL
from ._solution import Solution, Task
from ._transformed import fit_transformed, rates

Fitter = Callable[..., Solution]  # takes a `Task` and the keyword ``rounds``

_SCORED_ROWS = 1000  # on which forms and origins are compared
_MARGIN = 1.0  # standard errors by which a form is clearly better or worse
_PILE = 0.2  # the share of the targets on one value that sets it apart
_REFUND_SHARE = 0.25  # of the positive total; larger losses rule out a log link


class Form(NamedTuple):
    """A way to fit the targets' distance from an ``origin``, in a ``direction``.

    ``cost`` is in nats, for an origin that was fitted to the held-out rows.
    """

    fit: Fitter
    origin: float = 0.0
    direction: float = 1.0
    cost: float = 0.0

    def task(self, task: Task) -> Task:
        """Return a task in the terms of this form."""
        problem = task.problem.measured_from(self.origin, self.direction)
        if problem.is_monotonic and self.direction < 0:  # which turns the constraints
            return Task.of(problem)
        return task._replace(problem=problem)


def candidates(task: Task) -> list[Form]:
    """Return the forms of forecast that suit the targets, with the default first."""
    problem = task.problem
    y, support, rate = problem.y, problem.support, rates(problem, problem.y)
    plain = Form(partial(fit_transformed, name="identity"))
    if problem.is_censored:
        return [Form(fit) for fit in _censored_candidates(problem)]
    if rate.min() == rate.max():
        return [plain]
    if problem.exposure is not None:
        return [Form(fit) for fit in _log_mean_candidates(problem)] or [plain]

    if lagged_columns(problem):  # a line in a lag only follows on in the same units
        return [plain]

    on_bound = (y <= support.lower.item()) | (y >= support.upper.item())
    fit: Fitter = (
        partial(fit_censored, law=NORMAL) if on_bound.any() else fit_transformed
    )
    transformed, means = [Form(partial(fit, name="identity"))], []
    values, counts = np.unique(y, return_counts=True)
    anchor = _anchor(problem, values[counts.argmax()])
    if problem.offset is None:
        own = problem.measured_from(*anchor)
        means = [Form(fit, *anchor) for fit in _log_mean_candidates(own)]
        names = ["sqrt"] * bool(own.y.min() >= 0) + ["log"] * bool(own.y.min() > 0)
        transformed += [Form(partial(fit, name=name), *anchor) for name in names]
    if len(y) - counts.max() < min(10, len(y) / 2):
        # So few other targets cannot choose, and the CRPS would not mind losing them.
        if means and values[counts.argmax()] == anchor[0]:
            return means[-1:]
        if on_bound.any():
            return transformed[:1]
    if problem.offset is None and len(values) > 2 and (found := find_origin(task)):
        cost = np.log(problem.evidence.sum())
        transformed.append(Form(partial(fit, name="log"), *found, cost))
    is_piled = np.mean(y == anchor[0]) > _PILE
    return means + transformed if is_piled else transformed + means


def _anchor(problem: AdditiveProblem, mode: float) -> tuple[float, float]:
    """Return the value from which targets are measured, and their side of it.

    That is 0, unless the targets lie off it and pile up on one of their ends.
    """
    y = problem.y
    ends = y.min(), y.max()
    is_piled = mode in ends and 0 not in ends and np.mean(y == mode) > _PILE
    origin = float(mode) if is_piled else 0.0
    distance = (y - origin) / np.abs(y - origin).max()
    return origin, 1.0 if problem.evidence @ distance >= 0 else -1.0


def _log_mean_candidates(problem: AdditiveProblem) -> list[Fitter]:
    y = problem.y
    weighted = problem.evidence * (y / (np.abs(y).max() or 1.0))
    gains, losses = weighted[y > 0].sum(), -weighted[y < 0].sum()
    is_capped = problem.exposure is None and y.max() >= problem.support.upper.item()
    if is_capped or losses >= _REFUND_SHARE * gains:
        return []
    found: list[Fitter] = []
    if y.min() >= 0 and y.max() < 1e9 and np.all(y == np.floor(y)):
        found.append(fit_counts)
    is_small_count = bool(found) and y[y > 0].min() == 1 and y.max() < 10
    has_pile = np.sum(y == 0) > 1
    if not is_small_count and (has_pile or problem.exposure is not None):
        found.append(fit_amounts)
    return found


def _censored_candidates(problem: AdditiveProblem) -> list[Fitter]:
    y = problem.y
    laws = [NORMAL, LOGISTIC]
    plain: list[Fitter] = [partial(fit_censored, name="identity", law=w) for w in laws]
    is_bounded = problem.support.lower.item() >= 0
    reaches_below = y.min() < 0 or (problem.has_zeros and not is_bounded)
    if problem.offset is not None or reaches_below or y.max() < 1e-300:
        return plain
    laws = [EXTREME_VALUE, *laws, LARGEST_VALUE]
    found: list[Fitter] = [partial(fit_censored, name="log", law=law) for law in laws]
    if problem.has_zeros:  # which may be a mass that no logarithm reaches
        found += [partial(fit_censored, name="sqrt", law=NORMAL), plain[0]]
    elif not is_bounded or y.mean() > 3 * y.std():  # it may, or will not, go below 0
        found.append(plain[0])
    return found


def choose(task: Task) -> Form:
    """Return the form whose quick fit forecasts the held-out rows best.

    The likelihood chooses among the transformations whose CRPS is not clearly worse
    than another's. The winner then meets the counts and the amounts on the CRPS, which
    can compare masses with densities.
    """
    problem, forms = task.problem, candidates(task)
    if len(forms) == 1:
        return forms[0]
    left = range(len(forms))
    solutions = [form.fit(form.task(task), rounds=0) for form in forms]
    surprise = {
        i: forms[i].cost / problem.evidence.sum() - solution.log_likelihood
        for i, solution in enumerate(solutions)
        if solution.log_likelihood is not None
    }
    if problem.is_censored:
        return forms[_best(surprise, problem.evidence)]
    rows = spaced_rows(len(problem.y), _SCORED_ROWS)
    weight = problem.evidence[rows]
    crps = {i: _losses(solutions[i], problem, rows) for i in left}
    if surprise:
        least = crps[min(surprise, key=lambda i: (forms[i].cost, weight @ crps[i]))]
        sound = {
            i: s
            for i, s in surprise.items()
            if _excess(crps[i] - least, weight, -_MARGIN) <= 0
        }
        best = _best(sound or surprise, problem.evidence)
        crps = {i: crps[i] for i in left if i == best or i not in surprise}
    return forms[_best(crps, weight)]


def _best(losses: dict[int, Floats], weight: Floats) -> int:
    """Return the key of the first losses, unless others are clearly smaller."""
    losses = {i: own for i, own in losses.items() if not np.isnan(own).any()} or losses
    first = next(iter(losses.values()))
    return min(losses, key=lambda i: _excess(losses[i] - first, weight, _MARGIN))


def _excess(differences: Floats, weight: Floats, n_errors: float) -> float:
    """Return the mean of some differences plus so many of its standard errors."""
    differences = np.nan_to_num(differences, nan=1e100).clip(-1e100, 1e100)
    mean = differences @ weight / weight.sum()
    error = np.sqrt((differences - mean) ** 2 @ weight) / weight.sum()
    return float(mean + n_errors * error)


def _losses(solution: Solution, problem: AdditiveProblem, rows: Ints) -> Floats:
    """Return the held-out CRPS of some rows, in units of the largest target."""
    estimates, outcome = solution.estimates(problem).take(rows), solution.outcome
    link = solution.link
    if isinstance(outcome, Counts):
        values, weights = outcome.points(estimates, link, step=8)
        order = np.argsort(values, axis=1, kind="stable")
        values, weights = (np.take_along_axis(a, order, 1) for a in (values, weights))
    else:
        values, weights = outcome.points(estimates, link)
    rising = slice(None, None, int(link.direction))
    values = problem.support.support.apply(link.to_target(values)[:, None])[:, 0]
    errors = (values[:, rising] - problem.y[rows, None]) / np.abs(problem.y).max()
    weights = weights[:, rising]
    return sorted_crps(errors, weights, np.cumsum(weights, axis=1) - weights / 2)


def find_origin(task: Task) -> tuple[float, float] | None:
    """Return the best origin and direction for a logarithm, unless none beats y itself.

    The origin lies beyond an end of the targets, so it moves and turns with them. It is
    where the left-out errors are most likely under Laplace's law.
    """
    task = task.sample(_SCORED_ROWS)
    y, weight, smoother = task.problem.y, task.problem.evidence, task.smoother()
    share, span = weight / weight.sum(), np.ptp(y)
    if not 0 < span < np.inf:
        return None

    def surprise(values: Floats, steps: int = 2) -> float:
        values = values - share @ values
        scale = np.sqrt(share @ values**2) + 1e-300
        smoother.fit(values / scale, np.ones(len(y)), steps, None)
        errors = np.abs(values - scale * smoother.left_out.mean)
        return float(np.log(share @ errors + 1e-300))

    def of_logarithm(log_room: float, distance: Floats) -> float:
        logs = np.log(distance + np.exp(log_room))
        return surprise(logs) + float(share @ logs)

    distances = {1.0: (y - y.min()) / span, -1.0: (y.max() - y) / span}
    plain = surprise(distances[1.0], 6)
    tried = {side: of_logarithm(0.0, own) for side, own in distances.items()}
    direction = min(tried, key=tried.__getitem__)
    if (plain - tried[direction]) * weight.sum() < 1:
        return None
    # New targets may lie beyond the end by about as much as the last ones lie within.
    distance = distances[direction]
    least = max(np.unique(distance)[:4][-1], 1e-9)
    best = minimize_scalar(
        of_logarithm,
        bounds=(np.log(least), 2.0),
        args=(distance,),
        options={"xatol": 0.2},
    )
    end = y.min() if direction > 0 else y.max()
    origin = float(end - direction * span * np.exp(best.x))
    return None if origin == end else (origin, direction)

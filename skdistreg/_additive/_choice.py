"""Choose the link and the form of the forecast by the score of held-out rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._checks import Floats
from ..distributions._internal import sorted_crps
from ._censored import fit_censored
from ._log_mean import fit_amounts, fit_counts
from ._outcomes import Counts, LinkName
from ._problem import AdditiveProblem, spaced_rows
from ._shapes import EXTREME_VALUE, LARGEST_VALUE, LOGISTIC, NORMAL
from ._solution import Solution, Task
from ._transformed import fit_transformed, rates

Fitter = Callable[..., Solution]  # takes a `Task` and the keyword ``rounds``

_SCORED_ROWS = 1000
_MARGIN = 1.0  # standard errors by which a form must beat the first one
_VETO = 1.0  # standard errors by which a worse CRPS rules a transformation out
_REFUND_SHARE = 0.25  # of the positive total; larger losses rule out a log link


def candidates(problem: AdditiveProblem) -> list[Fitter]:
    """Return the forms of forecast that suit the targets, with the default first."""
    y, support = problem.y, problem.support
    rate = rates(problem, y)
    if problem.is_censored:
        return _censored_candidates(problem)
    if rate.min() == rate.max():
        return [partial(fit_transformed, name="identity")]
    means = [] if problem.offset is not None else _log_mean_candidates(problem)
    if problem.exposure is not None:
        return means or [partial(fit_transformed, name="identity")]
    names: list[LinkName] = ["identity"]
    if problem.is_linear:
        return [partial(fit_transformed, name="identity")]
    if problem.offset is None and y.min() >= 0:
        names += ["sqrt", "log"] if y.min() > 0 else ["sqrt"]
    on_bound = (y <= support.lower.item()) | (y >= support.upper.item())
    fit: Fitter = (
        partial(fit_censored, law=NORMAL) if on_bound.any() else fit_transformed
    )
    transformed: list[Fitter] = [partial(fit, name=name) for name in names]
    values, counts = np.unique(y, return_counts=True)
    if len(y) - counts.max() < min(10, len(y) / 2):
        # So few other targets cannot choose, and the CRPS would not mind losing them.
        if means and values[counts.argmax()] == 0:
            return means[-1:]
        if on_bound.any():
            return transformed[:1]
    if on_bound.any():
        transformed.append(_fit_clipped)
    return means + transformed if np.mean(y == 0) > 0.2 else transformed + means


def _fit_clipped(task: Task, rounds: int) -> Solution:
    """Fit targets on a bound as exact values, which suits a table without noise."""
    return replace(fit_transformed(task, "identity", rounds), log_likelihood=None)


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


def choose(fitters: list[Fitter], task: Task) -> Fitter:
    """Return the form whose quick fit forecasts the held-out rows best.

    The likelihood chooses among the transformations whose CRPS is not clearly worse
    than another's. The winner then meets the counts and the amounts on the CRPS, which
    can compare masses with densities.
    """
    problem, left = task.problem, list(range(len(fitters)))
    solutions = [fit(task, rounds=0) for fit in fitters]
    surprise = {
        i: -solution.log_likelihood
        for i, solution in enumerate(solutions)
        if solution.log_likelihood is not None
    }
    if problem.is_censored:
        return fitters[_best(surprise, problem.evidence)]
    rows = spaced_rows(len(problem.y), _SCORED_ROWS)
    weight = problem.evidence[rows]
    crps = {i: _losses(solutions[i], problem, rows) for i in left}
    if surprise:
        least = crps[min(surprise, key=lambda i: weight @ crps[i])]
        sound = {
            i: s
            for i, s in surprise.items()
            if _excess(crps[i] - least, weight, -_VETO) <= 0
        }
        best = _best(sound or surprise, problem.evidence)
        crps = {i: crps[i] for i in left if i == best or i not in surprise}
    return fitters[_best(crps, weight)]


def _best(losses: dict[int, Floats], weight: Floats) -> int:
    """Return the key of the first losses, unless others are clearly smaller."""
    first = next(iter(losses.values()))
    return min(losses, key=lambda i: _excess(losses[i] - first, weight, _MARGIN))


def _excess(differences: Floats, weight: Floats, n_errors: float) -> float:
    """Return the mean of some differences plus so many of its standard errors."""
    differences = np.nan_to_num(differences, nan=1e100).clip(-1e100, 1e100)
    mean = differences @ weight / weight.sum()
    error = np.sqrt((differences - mean) ** 2 @ weight) / weight.sum()
    return float(mean + n_errors * error)


def _losses(solution: Solution, problem: AdditiveProblem, rows: np.ndarray) -> Floats:
    """Return the held-out CRPS of some rows."""
    estimates, outcome = solution.estimates(problem).take(rows), solution.outcome
    if isinstance(outcome, Counts):
        values, weights = outcome.points(estimates, solution.link, step=8)
        order = np.argsort(values, axis=1, kind="stable")
        values, weights = (np.take_along_axis(a, order, 1) for a in (values, weights))
    else:
        values, weights = outcome.points(estimates, solution.link)
    errors = (
        problem.support.support.apply(values[:, None])[:, 0] - problem.y[rows, None]
    )
    levels = np.cumsum(weights, axis=1) - weights / 2
    return sorted_crps(errors / (np.abs(problem.y).max() or 1.0), weights, levels)

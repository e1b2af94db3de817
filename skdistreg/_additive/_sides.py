"""The lesser additive models beside the location's: the spread and the hurdle."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from .._checks import Floats, Ints
from ._design import Design
from ._problem import AdditiveProblem, spaced_rows
from ._smoother import Smoother

# Maps the linear predictor of the given rows to the score and the information.
Scoring = Callable[[Floats, Ints], tuple[Floats, Floats]]

_MAX_ROWS = 50_000
# The typical effect of a pool of terms on the log spread, and on a log mean or odds.
_SPREAD_SIZE, LOG_SIZE = 0.2, 0.5


@dataclass(frozen=True)
class SideModel:
    """A linear predictor in some of the location's basis, and in k summaries of a row.

    Attributes
    ----------
    coef : ndarray
        The coefficients of the basis, with 0 for those that are not used.
    slopes, low, high : ndarray of shape (k,)
        The summaries' coefficients, and the range to which each is clipped.
    limits : ndarray of shape (2,)
        The range to which the predictor is clipped.
    """

    coef: Floats
    slopes: Floats
    low: Floats
    high: Floats
    limits: Floats

    def predict(
        self, dense: Floats, rest: sparse.csr_array | None, summaries: Floats
    ) -> Floats:
        """Return the linear predictor of some rows."""
        total = dense @ self.coef[: dense.shape[1]]
        if rest is not None:
            total += rest @ self.coef[dense.shape[1] :]
        return self.finish(total, summaries)

    def finish(self, total: Floats, summaries: Floats) -> Floats:
        """Add the summaries' effects to the sum of the other terms."""
        total = total + summaries.clip(self.low, self.high) @ self.slopes
        return total.clip(*self.limits)


def summarise(location: Floats, exposure: Floats, gap_variance: Floats) -> Floats:
    """Return the summaries (n, 4) of rows; the location is in standard units."""
    logs = np.log(np.maximum(exposure, 1e-300))
    return np.stack(
        [location, logs, np.log1p(gap_variance), np.hypot(location, 1.0)], 1
    )


class SideFitter:
    """Fit a `SideModel` by Fisher scoring on some of the rows.

    ``usable`` tells which summaries may have an effect.
    """

    def __init__(
        self,
        problem: AdditiveProblem,
        design: Design,
        rows: Ints,
        summaries: Floats,
        usable: list[bool],
        typical: float = _SPREAD_SIZE,
    ) -> None:
        self.rows = rows = rows[spaced_rows(len(rows), _MAX_ROWS)]
        self.design, self.summaries = design, summaries
        self.kept = design.roles.for_sides(design.n_joint)
        own, weight = summaries[rows], problem.evidence[rows]
        self.low, self.high = own.min(axis=0), own.max(axis=0)
        self.mean = weight @ own / weight.sum()
        sd = np.sqrt(weight @ (own - self.mean) ** 2 / weight.sum())
        self.gain = np.array(usable) * (sd > 1e-9) / np.maximum(sd, 0.2)
        part = design if len(rows) == design.n_rows else design.take(rows)
        part = part.select(self.kept, (own - self.mean) * self.gain)
        self.smoother = Smoother(part, weight, problem.n_parts[rows], typical)
        # A left-out location depends slightly on its row's target. With a free slope, a
        # side could read the target from it where the location is nearly constant.
        self.smoother.most_variance[1 : 1 + len(usable)] = (2 * typical) ** 2
        self.current = np.zeros(len(rows))

    def fit(
        self, scoring: Scoring, base: Floats, rounds: int
    ) -> tuple[SideModel, Floats]:
        """Return the model, and every row's predictor without that row.

        The predictor of the fitted rows starts from ``base``: a constant, and then a
        slope for each summary.
        """
        smoother, k = self.smoother, len(self.gain)
        shift = base[0] + self.summaries[self.rows] @ base[1:]
        for _ in range(rounds):
            score, information = scoring(shift + self.current, self.rows)
            smoother.fit(self.current + score / information, information, 4, 1.0)
            self.current += (smoother.fitted - self.current).clip(-2.0, 2.0)
        fitted = smoother.posterior.coef
        coef, slopes = np.zeros(len(self.kept)), fitted[1 : k + 1] * self.gain
        coef[self.kept] = np.r_[
            fitted[0] + base[0] - slopes @ self.mean, fitted[k + 1 :]
        ]
        reached = shift + smoother.fitted
        limits = np.array([reached.min() - 0.3, reached.max() + 0.3])
        side = SideModel(coef, slopes + base[1:], self.low, self.high, limits)
        values = np.empty(self.design.n_rows)
        if len(self.rows) < len(values):
            values = side.finish(self.design.times(coef), self.summaries)
        values[self.rows] = (shift + smoother.left_out.mean).clip(*limits)
        return side, values


def absolute_scoring(errors: Floats) -> Scoring:
    """Return the scoring of the log standard deviation by absolute errors.

    It is that of a gamma regression, with a cap on the pull of any one row.
    """
    size = np.abs(errors) * np.sqrt(np.pi / 2)

    def scoring(log_sd: Floats, rows: Ints) -> tuple[Floats, Floats]:
        excess = np.minimum(size[rows] * np.exp(-log_sd), 6.0) - 1
        dispersion = (excess @ excess + 10 * (np.pi / 2 - 1)) / (len(rows) + 10)
        return excess / dispersion, np.full(len(rows), 1 / dispersion)

    return scoring


def constant_base(value: float) -> Floats:
    """Return the base of a side that starts from a constant."""
    return np.array([value, 0.0, 0.0, 0.0, 0.0])


def fit_hurdle(
    problem: AdditiveProblem, design: Design, summaries: Floats, rounds: int
) -> tuple[SideModel, Floats]:
    """Fit the log odds of a target other than 0, by logistic regression.

    Under a monotonic constraint, their slope in the log of the mean is held between 0
    and 1. The chance and the size of such a target then both rise with the mean.
    """
    happened, weight = problem.y != 0, problem.evidence
    odds = logit((weight @ happened + 0.1) / (weight.sum() + 0.2))

    def scoring(log_odds: Floats, rows: Ints) -> tuple[Floats, Floats]:
        chance = expit(log_odds).clip(1e-6, 1 - 1e-6)
        return happened[rows] - chance, chance * (1 - chance)

    # Most of a difference in the mean is usually one in frequency.
    slopes = np.array([0.7, 1.0, 0.0, 0.0])
    base = np.r_[odds - weight @ summaries @ slopes / weight.sum(), slopes]
    usable = [True, True, True, not problem.is_monotonic]
    rows = np.arange(design.n_rows)
    fitter = SideFitter(problem, design, rows, summaries, usable, LOG_SIZE)
    side, log_odds = fitter.fit(scoring, base, rounds)
    if problem.is_monotonic and not 0 <= side.slopes[0] <= 1:
        base[1], usable[0] = side.slopes[0].clip(0.0, 1.0), False
        fitter = SideFitter(problem, design, rows, summaries, usable, LOG_SIZE)
        side, log_odds = fitter.fit(scoring, base, rounds)
    # The chance must go on falling with the exposure, however small that is.
    low = np.where(np.arange(4) == 1, -np.inf, side.low)
    return replace(side, low=low, limits=np.array([-30.0, side.limits[1]])), log_odds

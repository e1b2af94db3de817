"""The shape of the standardised errors, as quantiles on a fixed grid of levels."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from .._checks import Floats

N_ATOMS = 200
_EVEN = np.linspace(-1.0, 1.0, 2 * N_ATOMS + 1)
_SCORES = 6.1 * (0.27 * _EVEN + 0.73 * _EVEN**5)
SCORES = _SCORES[1::2]  # the normal score of each atom
EDGES = np.r_[0.0, special.ndtr(_SCORES[2:-1:2]), 1.0]  # the levels between the atoms
MASSES = np.diff(EDGES)
_FREEDOMS = np.array([2.5, 4.0, 7.0, 15.0, 100.0])
_PRIOR_ROWS = 50.0  # how many errors a parametric shape counts for


class Law(NamedTuple):
    """A continuous distribution whose standard deviation is about 1."""

    log_pdf: Callable[[Floats], Floats]
    log_cdf: Callable[[Floats], Floats]
    log_sf: Callable[[Floats], Floats]
    from_score: Callable[[Floats], Floats]  # the quantile at a normal score


_L, _G = np.pi / np.sqrt(3), np.pi / np.sqrt(6)
NORMAL = Law(
    lambda z: -z * z / 2 - np.log(2 * np.pi) / 2,
    special.log_ndtr,
    lambda z: special.log_ndtr(-z),
    lambda score: score,
)
LOGISTIC = Law(
    lambda z: np.log(_L) + special.log_expit(_L * z) + special.log_expit(-_L * z),
    lambda z: special.log_expit(_L * z),
    lambda z: special.log_expit(-_L * z),
    lambda score: (special.log_ndtr(score) - special.log_ndtr(-score)) / _L,
)


def _hazard(z: Floats) -> Floats:
    """Return the cumulative hazard of the extreme value law, which cannot overflow."""
    logs = _G * z
    return np.exp(logs.clip(-700.0, 5.0)) * (1 + np.maximum(logs - 5.0, 0.0))


# The logarithm of a Weibull variable has this law.
EXTREME_VALUE = Law(
    lambda z: np.log(_G) + _G * z - _hazard(z),
    lambda z: np.log(-np.expm1(-_hazard(z))),
    lambda z: -_hazard(z),
    lambda score: np.log(-special.log_ndtr(-score)) / _G,
)


# Its mirror image gives a target the tail of a Pareto law.
LARGEST_VALUE = Law(
    lambda z: EXTREME_VALUE.log_pdf(-z),
    lambda z: EXTREME_VALUE.log_sf(-z),
    lambda z: EXTREME_VALUE.log_cdf(-z),
    lambda score: -EXTREME_VALUE.from_score(-score),
)


@cache
def _student(freedom: float) -> Floats:
    return -np.sign(SCORES) * special.stdtrit(freedom, special.ndtr(-np.abs(SCORES)))


class Student(NamedTuple):
    """A Student t distribution around 0."""

    freedom: float
    scale: float

    def log_pdf(self, errors: Floats) -> Floats:
        """Return the log density."""
        nu = self.freedom
        constant = special.betaln(nu / 2, 0.5) + np.log(self.scale * np.sqrt(nu))
        return -(nu + 1) / 2 * np.log1p((errors / self.scale) ** 2 / nu) - constant

    def quantiles(self, n_errors: float) -> Floats:
        """Return the quantiles of a new error, if so many gave the scale."""
        freedom = 1 / (1 / self.freedom + 1 / n_errors)
        return self.scale * _student(max(round(float(freedom), 1), 2.5))


def fit_student(errors: Floats, weight: Floats) -> Student:
    """Return a Student t for the errors.

    Its degrees of freedom are a posterior mean, under a prior that favours light tails.
    """
    freedom, squares, total = _FREEDOMS[:, None], errors**2 + 1e-12, weight.sum()
    variance = np.full_like(freedom, (weight @ np.sqrt(squares) / total) ** 2)
    for _ in range(5):
        pull = weight / (freedom + squares / variance)
        variance = (pull @ squares / pull.sum(axis=1))[:, None]
    nu = _FREEDOMS
    constant = special.gammaln((nu + 1) / 2) - special.gammaln(nu / 2)
    log_posterior = total * (constant - np.log(nu * variance[:, 0]) / 2) - 4 / nu
    log_posterior -= (nu + 1) / 2 * (np.log1p(squares / (freedom * variance)) @ weight)
    posterior = special.softmax(log_posterior)
    return Student(1 / (posterior @ (1 / nu)), np.sqrt(posterior @ variance[:, 0]))


def blend_shape(prior: Floats, errors: Floats, weight: Floats, share: float) -> Floats:
    """Move the quantiles ``prior`` towards those of the errors, as far as these reach.

    ``share`` is the part of the errors that was observed exactly.
    """
    order, total = np.argsort(errors), weight.sum()
    # A new error falls below the i-th of n with probability i / (n + 1).
    levels = (np.cumsum(weight[order]) - weight[order] / 2 + 0.5) / (total + 1)
    edge = min(1 / total, 0.25)
    scores = SCORES.clip(special.ndtri(edge), -special.ndtri(edge))
    # Averaging the quantiles at nearby scores smooths away the single errors.
    nearby = scores + np.linspace(-1.0, 1.0, 7)[:, None] * total ** (-1 / 3)
    seen = np.interp(special.ndtr(nearby), levels, errors[order])
    shift = (seen - np.interp(nearby, SCORES, prior)).mean(axis=0)
    return np.sort(prior + share * total / (total + _PRIOR_ROWS) * shift)

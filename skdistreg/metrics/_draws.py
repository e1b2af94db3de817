"""Proper scores of draws: the CRPS and its relatives."""

from functools import partial
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, check_fair, check_finite
from .._threads import one_thread
from ..distributions._internal import Atoms, energy_terms, marginal_crps, sorted_crps
from ._inputs import LEAST_MASS, average, check_targets, map_rows, observed_outputs


def crps_score(
    y_true: ArrayLike,
    samples: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    fair: bool = True,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean continuous ranked probability score of draws; lower is better.

    The score is E|X - y| - E|X - X'| / 2 for independent draws X and X'. It has the
    target's units, and is the absolute error if all draws are equal.

    Parameters
    ----------
    y_true : array-like of shape (n,) or (n, k)
        Observed targets. Several outputs are scored one by one and averaged;
        :func:`energy_score` scores them jointly.
    samples : array-like of shape (n, m) or (n, m, k)
        Draws from each row's forecast.
    weights : array-like of shape (n, m) or (m,), default=None
        Weights of the draws, normalised in each row.
    fair : bool, default=True
        Whether to divide the second term by 1 - Σw², so that few independent draws
        score as well as many. Otherwise the draws themselves are the forecast. Pass
        False for a grid of quantiles, which are not independent draws: the fair score
        flatters them, by about a share 1 / m of the CRPS.
    sample_weight : array-like of shape (n,), default=None
        Weights of the rows.

    Returns
    -------
    float
        The mean score.

    Examples
    --------
    >>> from skdistreg.metrics import crps_score
    >>> crps_score([3.0], [[0.0, 1.0, 2.0, 5.0]], fair=False)
    1.0
    """
    y = check_targets(y_true)
    scores = map_rows(partial(_crps, fair=fair), y, samples, weights)
    return average(scores, sample_weight, ~np.isnan(y))


def energy_score(
    y_true: ArrayLike,
    samples: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    fair: bool = True,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean energy score of joint draws; lower is better.

    This is the CRPS with Euclidean distances, so outputs count by their scale.

    Parameters
    ----------
    y_true : array-like of shape (n, k)
        Observed targets.
    samples : array-like of shape (n, m, k)
        Joint draws from each row's forecast.
    weights, fair, sample_weight
        As in :func:`crps_score`.

    Returns
    -------
    float
        The mean score.

    Examples
    --------
    >>> from skdistreg.metrics import energy_score
    >>> round(energy_score([[0, 0]], [[[0, 0], [3, 4]]], fair=False), 6)
    1.25
    """
    y = check_targets(y_true)
    score = partial(_crps if y.shape[1] == 1 else _energy, fair=fair)
    scores = map_rows(score, y, samples, weights).reshape(-1, 1)
    return average(scores, sample_weight, np.asarray(~np.isnan(y).all(axis=1))[:, None])


def variogram_score(
    y_true: ArrayLike,
    samples: ArrayLike,
    *,
    p: float = 0.5,
    weights: ArrayLike | None = None,
    fair: bool = True,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean variogram score of joint draws; lower is better.

    It adds ``(|y_i - y_j|^p - E|X_i - X_j|^p)^2`` over all ordered pairs of outputs. So
    it is far more sensitive to their dependence than :func:`energy_score`, and blind to
    an error that they all share. The outputs should have comparable units.

    Parameters
    ----------
    y_true : array-like of shape (n, k)
        Observed targets, of at least two outputs.
    samples : array-like of shape (n, m, k)
        Joint draws from each row's forecast.
    p : float, default=0.5
        The order of the variogram, above 0.
    weights, sample_weight
        As in :func:`crps_score`.
    fair : bool, default=True
        Whether to take out the variance that few independent draws add to each mean,
        so that they score as well as many. Otherwise the draws are the forecast.

    Returns
    -------
    float
        The mean score.

    References
    ----------
    - M. Scheuerer and T. M. Hamill, "Variogram-based proper scoring rules for
      probabilistic forecasts of multivariate quantities", Monthly Weather Review 143,
      2015.

    Examples
    --------
    >>> from skdistreg.metrics import variogram_score
    >>> variogram_score([[0, 1]], [[[0, 4], [9, 0]]], fair=False)
    4.5
    """
    if (order := check_finite(p, "p")).ndim or order <= 0:
        raise ValueError(f"p must be one number above 0, got {p!r}.")
    y = check_targets(y_true)
    score = partial(variogram, p=float(order), fair=fair)
    return average_pairs(map_rows(score, y, samples, weights), y, sample_weight)


def threshold_weighted_crps_score(
    y_true: ArrayLike,
    samples: ArrayLike,
    *,
    lower: float = -np.inf,
    upper: float = np.inf,
    weights: ArrayLike | None = None,
    fair: bool = True,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean CRPS over a range of thresholds, such as one tail; lower is better.

    The CRPS integrates the Brier score of the event y ≤ t over all t; this integrates
    from ``lower`` to ``upper``. Unlike scoring only the rows with extreme targets, it
    does not reward a forecast for exaggerating.

    Parameters
    ----------
    y_true, samples, weights, fair, sample_weight
        As in :func:`crps_score`.
    lower, upper : float, default=-inf, inf
        The range of thresholds that count.

    Returns
    -------
    float
        The mean score.

    Examples
    --------
    >>> from skdistreg.metrics import threshold_weighted_crps_score
    >>> threshold_weighted_crps_score([3], [[0, 1, 2, 5]], lower=2, fair=False)
    0.6875
    """
    if not (isinstance(lower, Real) and isinstance(upper, Real) and lower < upper):
        raise ValueError(
            f"lower and upper must be numbers with lower < upper, got {lower!r} and "
            f"{upper!r}."
        )

    def score(y: Floats, draws: Floats, weights: Floats) -> Floats:
        return _crps(y.clip(lower, upper), draws.clip(lower, upper), weights, fair=fair)

    y = check_targets(y_true)
    return average(map_rows(score, y, samples, weights), sample_weight, ~np.isnan(y))


def crps_skill_score(
    y_true: ArrayLike,
    samples: ArrayLike,
    *,
    y_train: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    fair: bool = True,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Share of the unconditional forecast's CRPS that is removed; higher is better.

    As for R², 1 is perfect and 0 is no better than ignoring the features. If the
    unconditional forecast is perfect, the skill is 1 for a perfect forecast and else 0.

    Parameters
    ----------
    y_true : array-like of shape (n,) or (n, k)
        Observed targets. With several outputs, their skills are averaged.
    y_train : array-like of shape (n_train,) or (n_train, k), default=None
        Targets whose empirical distribution is the unconditional forecast, scored with
        no fair correction. By default ``y_true``, weighted by ``sample_weight``.
    samples, weights, fair, sample_weight
        As in :func:`crps_score`.

    Returns
    -------
    float
        1 - CRPS / CRPS of the unconditional forecast.

    Examples
    --------
    >>> from skdistreg.metrics import crps_skill_score
    >>> crps_skill_score([0, 4], [[-1, 1], [3, 5]], fair=False)
    0.5
    """
    y = check_targets(y_true)
    pool = None if y_train is None else check_targets(y_train, "y_train")
    if pool is not None and pool.shape[1] != y.shape[1]:
        raise ValueError(
            f"y_train has {pool.shape[1]} outputs, but y_true has {y.shape[1]}."
        )

    scores = map_rows(partial(_crps, fair=fair), y, samples, weights)
    skills = [
        skill(scores[rows, j], y[rows, j], weight, None if pool is None else pool[:, j])
        for j, rows, weight in observed_outputs(y, sample_weight)
    ]
    return float(np.mean(skills))


@one_thread()
def skill(
    scores: Floats, y: Floats, weight: Floats, pool: Floats | None = None
) -> float:
    """Compare the CRPS of some rows with that of always forecasting ``pool``, or y."""
    values = y if pool is None else pool[~np.isnan(pool)]
    if not len(values):
        raise ValueError("y_train has only NaN for an output that is scored.")
    shares = weight if pool is None else np.ones(len(values))
    own, reference = np.average(
        [scores, marginal_crps(y, values, shares)], 1, weight
    ).tolist()
    return 1 - own / reference if reference > 0 else float(own == 0)


def _crps(y: Floats, draws: Floats, weights: Floats, *, fair: bool) -> Floats:
    draws -= y[..., None]
    n, _, m = draws.shape
    if len(weights) == 1 and np.ptp(weights) == 0:  # a plain sort is much faster
        draws.sort()
        weights, cumulative = weights.ravel(), np.arange(1, m + 1) / m
    else:
        atoms = Atoms(draws, np.broadcast_to(weights[:, 0], (n, m)))
        draws, weights, cumulative = atoms.ordered
    # The fair form spreads the draws' levels out to 0 and 1.
    levels = (cumulative - 0.5 * weights - 0.5) / _pair_mass(weights, fair)[..., None]
    return sorted_crps(draws, weights, levels + 0.5)


def _energy(y: Floats, draws: Floats, weights: Floats, *, fair: bool) -> Floats:
    weights = np.broadcast_to(weights, draws.shape)[:, 0]
    draws -= y[..., None]
    draws[np.isnan(y)] = 0.0  # an output that was not observed adds no distance
    miss, spread = energy_terms(draws, weights)
    return miss - spread / _pair_mass(weights, fair)


def variogram(
    y: Floats, draws: Floats, weights: Floats, *, p: float, fair: bool
) -> Floats:
    """Return the variogram score (n,) of each row's observed outputs."""
    n, k, _ = draws.shape
    if k < 2:
        raise ValueError("The variogram score needs at least 2 outputs, got 1.")
    pair_mass, total = _pair_mass(weights[:, 0], fair), np.zeros(n)
    for i in range(1, k):
        seen = np.abs(y[:, :i] - y[:, i, None]) ** p
        errors = np.abs(draws[:, :i] - draws[:, i, None]) ** p - seen[..., None]
        errors *= weights
        # The fair square leaves out each draw's product with itself.
        squares = errors.sum(axis=-1) ** 2 - fair * np.vecdot(errors, errors)
        total += np.where(np.isnan(seen), 0.0, squares).sum(axis=1)
    return 2 * total / pair_mass


def average_pairs(scores: Floats, y: Floats, sample_weight: ArrayLike | None) -> float:
    """Average scores (n,) over the rows of y that have a pair of observed outputs."""
    has_pair = np.sum(~np.isnan(y), axis=1, keepdims=True) > 1
    return average(scores[:, None], sample_weight, has_pair)


def _pair_mass(weights: Floats, fair: bool) -> Floats:
    """Return what divides a score's spread term: 1 - Σw² if it is fair, or else 1."""
    mass = np.asarray(1 - check_fair(fair) * np.vecdot(weights, weights))
    if mass.min() < LEAST_MASS:
        raise ValueError(
            "fair=True needs at least 2 draws per row, but all of a row's mass is on "
            "one. Pass fair=False."
        )
    return mass

"""Proper scores of draws: the CRPS and its relatives."""

from functools import partial
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, check_fair, check_sample_weight
from .._threads import one_thread
from ..distributions._internal import Atoms, energy_terms, marginal_crps, sorted_crps
from ._inputs import average, check_targets, map_rows

_MIN_PAIR_MASS = 1e-9  # dividing by less would magnify rounding errors into the score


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
    score = partial(_crps, fair=fair)
    return average(
        map_rows(score, check_targets(y_true), samples, weights), sample_weight
    )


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
    return average(map_rows(score, y, samples, weights), sample_weight)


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
    y_true : array-like of shape (n,) or (n, k)
        Observed targets.
    samples : array-like of shape (n, m) or (n, m, k)
        Draws from each row's forecast.
    lower, upper : float, default=-inf, inf
        The range of thresholds that count.
    weights, fair, sample_weight
        As in :func:`crps_score`.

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

    def score(y: Floats, draws: Floats, probabilities: Floats | None) -> Floats:
        y, draws = y.clip(lower, upper), draws.clip(lower, upper)
        return _crps(y, draws, probabilities, fair=fair)

    return average(
        map_rows(score, check_targets(y_true), samples, weights), sample_weight
    )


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
    samples : array-like of shape (n, m) or (n, m, k)
        Draws from each row's forecast.
    y_train : array-like of shape (n_train,) or (n_train, k), default=None
        Targets whose empirical distribution is the unconditional forecast, scored with
        no fair correction. By default ``y_true``, weighted by ``sample_weight``.
    weights, fair, sample_weight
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
    row_weight = check_sample_weight(sample_weight, len(y))
    pool = None if y_train is None else check_targets(y_train, "y_train")
    if pool is not None and pool.shape[1] != y.shape[1]:
        raise ValueError(
            f"y_train has {pool.shape[1]} outputs, but y_true has {y.shape[1]}."
        )

    scores = map_rows(partial(_crps, fair=fair), y, samples, weights)
    skills = []
    for j in range(y.shape[1]):
        own = average(scores[:, j], row_weight)
        values = None if pool is None else pool[:, j]
        skills.append(skill(own, y[:, j], row_weight, values))
    return float(np.mean(skills))


@one_thread()
def skill(own: float, y: Floats, weight: Floats, pool: Floats | None = None) -> float:
    """Compare a mean CRPS with that of forecasting ``pool``, or y itself, always."""
    y, weight = y[weight > 0], weight[weight > 0]
    pool, pool_weight = (y, weight) if pool is None else (pool, np.ones(len(pool)))
    reference = average(marginal_crps(y, pool, pool_weight), weight)
    return 1 - own / reference if reference > 0 else float(own == 0)


def _crps(
    y: Floats, draws: Floats, probabilities: Floats | None, *, fair: bool
) -> Floats:
    draws -= y[..., None]
    if probabilities is None:
        draws.sort()
        m = draws.shape[-1]
        weights, cumulative = np.full(m, 1 / m), np.arange(1, m + 1) / m
    else:
        draws, weights, cumulative = Atoms(draws, probabilities[:, 0]).ordered
    # The fair form spreads the draws' levels out to 0 and 1.
    levels = (cumulative - 0.5 * weights - 0.5) / _pair_mass(weights, fair)[..., None]
    return sorted_crps(draws, weights, levels + 0.5)


def _energy(
    y: Floats, draws: Floats, probabilities: Floats | None, *, fair: bool
) -> Floats:
    n, _, m = draws.shape
    weights = np.full((n, m), 1 / m) if probabilities is None else probabilities[:, 0]
    miss, spread = energy_terms(draws - y[..., None], weights)
    return miss - spread / _pair_mass(weights, fair)


def _pair_mass(weights: Floats, fair: bool) -> Floats:
    """Return what divides a score's spread term: 1 - Σw² if it is fair, or else 1."""
    mass = np.asarray(1 - check_fair(fair) * np.vecdot(weights, weights))
    if mass.min() < _MIN_PAIR_MASS:
        raise ValueError(
            "fair=True needs at least 2 draws per row, but all of a row's mass is on "
            "one. Pass fair=False."
        )
    return mass

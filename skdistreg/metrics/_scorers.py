"""Objects for scikit-learn's ``scoring=`` that judge the whole forecast."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from .._checks import Floats, check_finite, check_levels
from .._estimators._forecaster import mean_score
from .._meta._wrappers import predict_dist
from .._table._observed import check_row_order
from ..distributions import Distribution
from ..distributions._internal import Block, Draws, collect_at, map_blocks
from ._draws import average_pairs, skill, threshold_weighted_crps_score, variogram
from ._inputs import observed_outputs, targets_of
from ._quantiles import interval_score, pinball_score
from ._survival import concordance, negative_brier_score

Weight = ArrayLike | None
Score = Callable[..., float]  # of a forecast, its targets, their weights and options


def _pinball(
    dist: Distribution, y: ArrayLike, weight: Weight, quantiles: list[float]
) -> float:
    return -pinball_score(y, dist.quantile(quantiles), quantiles, sample_weight=weight)


def _interval(
    dist: Distribution, y: ArrayLike, weight: Weight, coverage: float
) -> float:
    return -interval_score(y, dist.interval(coverage), coverage, sample_weight=weight)


def _variogram(dist: Distribution, y: ArrayLike, weight: Weight) -> float:
    def score(block: Block, targets: Floats) -> Floats:
        atoms = block.atoms(joint=True)
        return variogram(
            targets, atoms.values, atoms.weights[:, None], p=0.5, fair=False
        )

    targets = targets_of(dist, y, "y")
    return -average_pairs(collect_at(dist, score, targets), targets, weight)


def _over_outputs(score: Score) -> Score:
    """Average a score of one output over all of them, each in the rows that count."""

    def mean(dist: Distribution, y: ArrayLike, weight: Weight, **ends: float) -> float:
        targets = targets_of(dist, y, "y")
        scores = [
            score(dist[rows].marginal(j), targets[rows, j], own, **ends)
            for j, rows, own in observed_outputs(targets, weight)
        ]
        return float(np.mean(scores))

    return mean


def _clipped_crps(
    dist: Distribution, y: Floats, weight: Floats, lower: float, upper: float
) -> float:
    def clip(block: Block) -> Draws:
        atoms = block.atoms()
        return Draws(atoms.values[:, 0].clip(lower, upper), atoms.weights)

    return _SCORES["crps"](map_blocks(dist, clip), y.clip(lower, upper), weight)


# Pickled searches hold these names and the options: add, but never rename.
_SCORES: dict[str, Score] = {
    "brier": negative_brier_score,
    "concordance": concordance,
    "crps": lambda dist, y, weight: -mean_score(dist, Distribution.crps, y, weight),
    "crps_skill": _over_outputs(lambda dist, y, weight: skill(dist.crps(y), y, weight)),
    "interval": _interval,
    "nll": lambda dist, y, weight: mean_score(dist, Distribution.logpdf, y, weight),
    "pinball": _pinball,
    "threshold_weighted_crps": _over_outputs(_clipped_crps),
    "variogram": _variogram,
}


class Scorer:
    """The type of this module's scorers, for which higher is always better.

    Use a ready one, such as ``crps_scorer``, or a ``make_*_scorer`` function.
    ``scorer(model, X, y, sample_weight=None)`` scores any model that
    :func:`skdistreg.predict_dist` accepts. Under metadata routing a scorer requests
    ``sample_weight``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import cross_val_score
    >>> from skdistreg import MDNRegressor
    >>> from skdistreg.metrics import crps_scorer
    >>> X, y = load_diabetes(return_X_y=True)
    >>> cross_val_score(MDNRegressor(max_iter=2), X, y, scoring=crps_scorer, cv=2) < 0
    array([ True,  True])
    """

    # Pickled searches hold these attributes.
    _name: str
    _options: dict[str, Any]
    _weight_request: bool | str | None

    def __init__(self) -> None:
        raise TypeError(
            "Use a ready scorer, such as crps_scorer, or a make_*_scorer function."
        )

    def __call__(
        self, estimator: Any, X: Any, y: ArrayLike, sample_weight: Weight = None
    ) -> float:
        """Return the mean score of the forecasts for X, given the targets y."""
        check_row_order(X, {"y": y, "sample_weight": sample_weight})
        dist = predict_dist(estimator, X)
        return _SCORES[self._name](dist, y, sample_weight, **self._options)

    def __repr__(self) -> str:
        options = ", ".join(f"{key}={value}" for key, value in self._options.items())
        name = f"{self._name}_scorer"
        return f"make_{name}({options})" if options else name

    def set_score_request(self, *, sample_weight: bool | str | None) -> "Scorer":
        """Return a copy that asks metadata routing for other weights, or for none.

        Parameters
        ----------
        sample_weight : bool, str or None
            True to take ``sample_weight``, False to ignore it, None to refuse it, or
            the name under which the scorer's own weights are passed.

        Returns
        -------
        Scorer
            A new scorer; the ready ones are shared, and so never change.
        """
        scorer = copy(self)
        scorer._weight_request = sample_weight
        scorer.get_metadata_routing()  # checks the request
        return scorer

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the scorer's request for ``sample_weight``."""
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Tell a search without metadata routing to pass its weights on."""
        return True


def _scorer(name: str, **options: Any) -> Scorer:
    scorer = object.__new__(Scorer)
    scorer._name, scorer._options, scorer._weight_request = name, options, True
    return scorer


#: Minus the mean CRPS, which for several outputs is the energy score.
crps_scorer = _scorer("crps")
#: Minus the mean negative log-likelihood.
nll_scorer = _scorer("nll")
#: The share of the CRPS of the scored targets' own distribution that is removed.
crps_skill_scorer = _scorer("crps_skill")
#: Harrell's concordance: how often the medians put two targets in the right order.
concordance_scorer = _scorer("concordance")
#: Minus the mean variogram score of order 0.5, which judges the outputs' dependence.
variogram_scorer = _scorer("variogram")


def make_brier_scorer(times: ArrayLike) -> Scorer:
    """Make a scorer of minus the Brier score of surviving beyond some times.

    The Brier score is the mean squared error of ``sf(time)``. Targets may be exact or
    censored on the right. Each row whose outcome is known is weighted by the inverse
    of its chance to stay uncensored that long, from a Kaplan-Meier curve of the scored
    rows; so censoring must not depend on X. A row with an entry counts at the times
    after it, with the forecast given that entry.

    Parameters
    ----------
    times : float or array-like of shape (t,)
        Values of the target, within the time for which the scored rows were followed.

    Returns
    -------
    Scorer
        Minus the mean score over the times, from -1 to 0.

    Examples
    --------
    >>> from skdistreg.metrics import make_brier_scorer
    >>> make_brier_scorer([365, 730])
    make_brier_scorer(times=[365.0, 730.0])
    """
    values = check_finite(times, "times")
    if values.ndim > 1 or not values.size:
        raise ValueError(f"times must be a number or a list of numbers, got {times!r}.")
    return _scorer("brier", times=values.reshape(-1).tolist())


def make_pinball_scorer(quantiles: ArrayLike) -> Scorer:
    """Make a scorer of minus the mean pinball loss of some quantiles.

    Parameters
    ----------
    quantiles : float or array-like of shape (q,)
        Levels strictly between 0 and 1.

    Returns
    -------
    Scorer
        Minus :func:`pinball_score` of the forecast's exact quantiles.

    Examples
    --------
    >>> from skdistreg.metrics import make_pinball_scorer
    >>> make_pinball_scorer(0.95)
    make_pinball_scorer(quantiles=[0.95])
    """
    levels = check_levels(quantiles, "quantiles").reshape(-1)
    if levels.min() == 0 or levels.max() == 1:
        raise ValueError(f"quantiles must be in the range (0, 1), got {quantiles!r}.")
    return _scorer("pinball", quantiles=levels.tolist())


def make_interval_scorer(coverage: float = 0.9) -> Scorer:
    """Make a scorer of minus the mean interval score of central intervals.

    Parameters
    ----------
    coverage : float, default=0.9
        The intervals' probability, in [0, 1).

    Returns
    -------
    Scorer
        Minus :func:`interval_score` of the forecast's exact intervals.

    Examples
    --------
    >>> from skdistreg.metrics import make_interval_scorer
    >>> make_interval_scorer(0.8)
    make_interval_scorer(coverage=0.8)
    """
    # Inside a search, an error would only show as a NaN score: raise it here.
    interval_score([0], [[0, 0]], coverage)
    return _scorer("interval", coverage=float(coverage))


def make_threshold_weighted_crps_scorer(
    *, lower: float = -np.inf, upper: float = np.inf
) -> Scorer:
    """Make a scorer of minus the mean CRPS over a range of thresholds.

    Parameters
    ----------
    lower, upper : float, default=-inf, inf
        The range that counts, as in :func:`threshold_weighted_crps_score`.

    Returns
    -------
    Scorer
        Exact for forecasts made of draws, and by a fixed quadrature for Gaussian
        mixtures. Several outputs are averaged.

    Examples
    --------
    >>> from skdistreg.metrics import make_threshold_weighted_crps_scorer
    >>> make_threshold_weighted_crps_scorer(lower=20)
    make_threshold_weighted_crps_scorer(lower=20.0, upper=inf)
    """
    # Inside a search, an error would only show as a NaN score: raise it here.
    threshold_weighted_crps_score([0], [[0, 0]], lower=lower, upper=upper)
    return _scorer("threshold_weighted_crps", lower=float(lower), upper=float(upper))

"""The prediction and scoring methods that follow from a forecast distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from .._censoring import is_censored
from .._checks import Floats, Seed, observed_weights, read_target64
from .._table import TableLike
from .._table._observed import check_row_order
from ..distributions import Distribution
from ..distributions._internal import count_outputs, output_shape
from ._foreign import read_object


def mean_score(
    dist: Distribution,
    score: Callable[[Distribution, Floats], Floats],
    y: ArrayLike,
    sample_weight: ArrayLike | None,
) -> float:
    """Average ``score(dist, y)`` over the rows that have a weight and a target."""
    # Only the likelihood has a meaning for a range.
    takes_ranges = is_censored(y) and score is Distribution.logpdf
    targets = np.asarray(y) if takes_ranges else read_target64(y, gaps=True)
    shape = (len(dist), *output_shape(dist))
    one_column = [shape[:1], (len(dist), 1)] if count_outputs(dist) == 1 else []
    if targets.shape not in [shape, *one_column]:
        raise ValueError(f"y must have shape {shape}, got {targets.shape}.")
    targets = targets.reshape(shape)
    gaps = np.zeros(shape, dtype=bool) if takes_ranges else np.isnan(targets)
    observed = ~gaps.reshape(len(dist), count_outputs(dist))
    weight = observed_weights(sample_weight, observed).max(axis=1)
    if not weight.all():
        used = weight > 0
        dist, targets, weight = dist[used], targets[used], weight[used]
    return float(np.average(score(dist, targets), weights=weight))


class ForecasterMixin(RegressorMixin, ABC):
    """Give a class that has ``predict_dist`` all the other methods of a forecaster.

    List it before ``BaseEstimator``, and write ``fit`` and ``predict_dist``. The class
    then works with this package's scorers, plots and meta-estimators.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.base import BaseEstimator
    >>> from skdistreg import ForecasterMixin
    >>> from skdistreg.distributions import Distribution
    >>> class Climate(ForecasterMixin, BaseEstimator):
    ...     def fit(self, X, y):
    ...         self.targets_ = np.asarray(y)
    ...         return self
    ...     def predict_dist(self, X):
    ...         return Distribution.from_draws(np.tile(self.targets_, (len(X), 1)))
    >>> Climate().fit([[0], [1], [2]], [3, 5, 10]).predict_quantiles([[7]], 0.5)
    array([5.])
    """

    @abstractmethod
    def predict_dist(self, X: TableLike) -> Distribution:
        """Return the forecast distribution of each row of X."""

    def _forecast(self, X: TableLike) -> Distribution:
        return read_object(self, X, "predict_dist")  # which converts those of SciPy

    @overload
    def predict(self, X: TableLike, return_std: Literal[False] = False) -> Floats: ...

    @overload
    def predict(
        self, X: TableLike, return_std: Literal[True]
    ) -> tuple[Floats, Floats]: ...

    def predict(
        self, X: TableLike, return_std: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        """Predict the mean.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The rows to forecast.
        return_std : bool, default=False
            Whether to return the standard deviation too.

        Returns
        -------
        mean : ndarray of shape (n,) or (n, k)
            The mean of each row's distribution.
        std : ndarray of shape (n,) or (n, k)
            Its standard deviation, noise included. Only if ``return_std`` is True.
        """
        dist = self._forecast(X)
        return (dist.mean(), dist.std()) if return_std else dist.mean()

    def predict_quantiles(self, X: TableLike, quantiles: ArrayLike) -> Floats:
        """Predict quantiles, which never cross.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The rows to forecast.
        quantiles : float or array-like of shape (q,)
            Levels in [0, 1], in any order.

        Returns
        -------
        ndarray of shape (n, q) or (n, q, k)
            Quantiles in the order of the levels. A scalar level gives no q axis.
        """
        return self._forecast(X).quantile(quantiles)

    def predict_interval(
        self, X: TableLike, coverage: ArrayLike = 0.9, *, shortest: bool = False
    ) -> Floats:
        """Predict intervals.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The rows to forecast.
        coverage : float or array-like of shape (c,), default=0.9
            The probability inside an interval, ends included, in [0, 1].
        shortest : bool, default=False
            Whether to return the shortest such interval, instead of the central one.

        Returns
        -------
        ndarray of shape (n, 2) or (n, 2, k)
            Lower and upper ends. A list of coverages gives (n, c, 2) or (n, c, 2, k).
        """
        return self._forecast(X).interval(coverage, shortest=shortest)

    def sample(
        self, X: TableLike, n_samples: int = 100, random_state: Seed = None
    ) -> Floats:
        """Draw possible targets, independently for each row.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The rows to forecast.
        n_samples : int, default=100
            Draws per row.
        random_state : int, RandomState, Generator or None, default=None
            None gives new draws on every call.

        Returns
        -------
        ndarray of shape (n, n_samples) or (n, n_samples, k)
            Equally weighted draws.
        """
        return self._forecast(X).sample(n_samples, random_state)

    def score(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R² of the means; higher is better.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The rows to forecast.
        y : array-like of shape (n,) or (n, k)
            The observed targets. In a 2-D y, NaN leaves that output of that row out.
        sample_weight : array-like of shape (n,), default=None
            Weights of the rows.

        Returns
        -------
        float
            It judges the means alone; :meth:`score_crps` judges the whole forecast.
        """
        check_row_order(X, {"y": y, "sample_weight": sample_weight})
        targets = read_target64(y, gaps=True)
        if not np.isnan(targets).any():
            return super().score(X, targets, sample_weight)
        means = self.predict(X).reshape(targets.shape)
        weights = observed_weights(sample_weight, ~np.isnan(targets))
        scores = [
            r2_score(np.nan_to_num(own), mean, sample_weight=weight)
            for own, mean, weight in zip(targets.T, means.T, weights.T, strict=True)
            if weight.any()
        ]
        return float(np.mean(scores))

    def score_nll(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean negative log-likelihood; lower is better.

        The likelihood is a probability at a bound of the target, for an integer target
        and for a censored one, and a density elsewhere.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The rows to forecast.
        y : array-like of shape (n,) or (n, k)
            The observed targets. In a 2-D y, NaN leaves that output of that row out.
        sample_weight : array-like of shape (n,), default=None
            Weights of the rows.

        Returns
        -------
        float
            In nats. Infinite only if a target lies outside the declared support.
        """
        check_row_order(X, {"y": y, "sample_weight": sample_weight})
        return -mean_score(self._forecast(X), Distribution.logpdf, y, sample_weight)

    def score_crps(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean CRPS, or energy score for several outputs; lower is better.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The rows to forecast.
        y : array-like of shape (n,) or (n, k)
            The observed targets. In a 2-D y, NaN leaves that output of that row out.
        sample_weight : array-like of shape (n,), default=None
            Weights of the rows.

        Returns
        -------
        float
            In the target's units.
        """
        check_row_order(X, {"y": y, "sample_weight": sample_weight})
        return mean_score(self._forecast(X), Distribution.crps, y, sample_weight)

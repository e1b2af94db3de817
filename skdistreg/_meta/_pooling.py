"""What the estimators that mix the forecasts of several others share."""

from abc import abstractmethod
from collections.abc import Callable
from operator import methodcaller
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._calibration import Calibration, Copula, Diagnostics, HeldOutForecast, Mixture
from .._checks import Floats
from .._encoding import Queries
from .._estimators._base import MethodRegressor
from .._estimators._diagnosed import DiagnosedEstimator
from .._estimators._forecaster import ForecasterMixin
from .._estimators._source import Source
from .._forecast._retired import Sharpening
from .._storage._format import PickleMixin, input_attributes, replace_fitted
from .._table import TableLike
from .._table._support import DeclaredSupport
from .._threads import one_thread
from .._warning import each_warning_once
from ..distributions import Distribution
from ..distributions._internal import (
    collect,
    combine,
    count_outputs,
    map_blocks,
    on_threads,
)
from ._pool_fitting import FittedPool, PoolPlan, confined
from ._wrappers import predict_dist


class Pooling(ForecasterMixin, PickleMixin, DiagnosedEstimator):
    """An estimator whose forecast is a calibrated mixture of ``estimators_``."""

    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    _stored_records: ClassVar[dict[str, object]] = {
        "_rule": Mixture,
        "_copula": Copula,
        "_support": DeclaredSupport,
        "_calibration": Calibration | Sharpening,
        "_diagnostics": Diagnostics,
    }
    n_jobs: int | None
    estimators_: list[BaseEstimator]
    _names: list[str]
    _rule: Mixture
    # These are the values for models that were stored without them.
    _support: DeclaredSupport | None = None
    _calibration: Calibration | Sharpening = Calibration()
    _encoders: list[int] | None = None  # see `FittedPool`
    _copula: Copula | None = None

    @abstractmethod
    def _plan(self, source: Source) -> PoolPlan:
        """Return the unfitted parts, and how to fit them."""

    def __skdistreg_prepare__(self, source: Source) -> None:
        """Do nothing, since a pool prepares its parts when it fits them."""

    def __skdistreg_fit__(
        self, source: Source, finish: bool = True
    ) -> HeldOutForecast | None:
        """Fit, and return the forecasts of the held-out rows; see `FitsFromSource`."""
        return self._fit_plan(self._plan, source, finish)

    @one_thread()
    def _fit_plan(
        self,
        make_plan: Callable[[Source], PoolPlan],
        source: Source,
        finish: bool = True,
    ) -> HeldOutForecast | None:
        with each_warning_once():
            plan = make_plan(source := self._limited(source))
            pool = self._fit_pool(plan, source, finish)
            diagnostics = Diagnostics.of(pool.held if finish else None, source.owner)
        self._commit(pool, plan.support, diagnostics)
        return pool.held

    def _limited(self, source: Source) -> Source:
        """Return the source with the time that the fit may take."""
        return source

    def _fit_pool(self, plan: PoolPlan, source: Source, finish: bool) -> FittedPool:
        return plan.fit(source, finish)

    def _commit(
        self,
        pool: FittedPool,
        support: DeclaredSupport | None,
        diagnostics: Diagnostics,
    ) -> None:
        fitted = {
            **input_attributes(next(iter(pool.parts.values()))),
            "estimators_": list(pool.parts.values()),
            "weights_": pool.mixture.mean,
            "_names": list(pool.parts),
            "_encoders": pool.encoders,
            "_rule": pool.mixture,
            "_copula": pool.copula,
            "_support": support,
            "_calibration": pool.calibration,
            "_diagnostics": diagnostics,
        }
        replace_fitted(self, fitted)

    @property
    def named_estimators_(self) -> Bunch:
        """The fitted estimators, by name."""
        return Bunch(**dict(zip(self._names, self.estimators_, strict=True)))

    @each_warning_once()
    def _forecasts(self, X: TableLike) -> list[Distribution]:
        """Return each part's forecast. Parts that encode X alike do that once."""
        check_is_fitted(self)
        encoded: dict[int, Queries] = {}
        dists = []
        for i, part in enumerate(self.estimators_):
            if not isinstance(part, MethodRegressor):
                dists.append(predict_dist(part, X))
                continue
            encoder = self._encoders[i] if self._encoders else i
            if encoder not in encoded:
                encoded[encoder] = part._fitted_model().queries(X, type(self).__name__)
            dists.append(part._distribution(encoded[encoder]))
        return [confined(dist, self._support) for dist in dists]

    @each_warning_once()
    def predict_dist(self, X: TableLike) -> Distribution:
        """Predict each row's whole distribution.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, n_features)
            The rows to forecast.

        Returns
        -------
        Distribution
            Of length n. It is evaluated when asked, a chunk of rows at a time.
        """
        dists = self._forecasts(X)
        if copula := self._copula:
            encoding, owner = copula.encoding, type(self).__name__
            features = encoding.queries(X, owner).features if encoding else None
            mixed = copula.join(dists, features)
        else:
            mixed = combine(dists, self._rule.mix) if len(dists[0]) else dists[0]
        if not len(mixed):
            return mixed
        return on_threads(map_blocks(mixed, self._calibration.apply), self.n_jobs)

    def predict_weights(self, X: TableLike) -> Floats:
        """Return each estimator's share of each row's mixture, before calibration.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, n_features)
            The rows to forecast.

        Returns
        -------
        ndarray of shape (n, n_estimators)
            Rows sum to 1.
        """
        dists = self._forecasts(X)
        k = count_outputs(dists[0])
        spreads = np.stack([collect(d, methodcaller("std"), k) for d in dists], axis=1)
        spreads /= spreads.max(1, keepdims=True) + 1e-320
        return self._rule.row_weights(spreads**2)

"""What the estimators that mix the forecasts of several others share."""

from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._calibration import Calibration, Copula, Diagnostics, Mixture
from .._checks import Floats
from .._encoding import Queries
from .._estimators._base import BaseRegressor
from .._estimators._method import MethodRegressor
from .._forecast._retired import Sharpening
from .._storage._format import input_attributes
from .._table import TableLike
from .._table._support import DeclaredSupport
from .._warning import each_warning_once
from ..distributions import Distribution
from ..distributions._internal import (
    collect,
    combine,
    count_outputs,
    finite_std,
    map_blocks,
    on_threads,
)
from ._pool_fitting import FittedPool, confined
from ._wrappers import predict_dist


class Pooling(BaseRegressor[FittedPool]):
    """An estimator whose forecast is a calibrated mixture of ``estimators_``."""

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

    def _attributes_of(self, pool: FittedPool) -> dict[str, object]:
        return {
            **input_attributes(next(iter(pool.parts.values()))),
            "estimators_": list(pool.parts.values()),
            "weights_": pool.mixture.mean,
            "_names": list(pool.parts),
            "_encoders": pool.encoders,
            "_rule": pool.mixture,
            "_copula": pool.copula,
            "_support": pool.support,
            "_calibration": pool.calibration,
        }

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
    def _distribution_of(self, X: TableLike) -> Distribution:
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
        spreads = np.stack([collect(d, finite_std, k) for d in dists], axis=1)
        spreads /= spreads.max(1, keepdims=True) + 1e-320
        return self._rule.row_weights(spreads**2)

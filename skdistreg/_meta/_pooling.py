"""Fit several estimators on one table, and mix their forecasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from .._calibration import HeldOutForecast
from .._censoring import is_censored
from .._checks import Floats
from .._encoding import TableLike
from .._encoding.targets import DeclaredSupport
from .._encoding.wild import tame
from .._estimators._base import MethodRegressor
from .._estimators._forecaster import ForecasterMixin
from .._estimators._request import FitRequest, HoldsOutRows, latest_rows
from .._persistence._format import PickleMixin, input_attributes, replace_fitted
from .._warning import each_warning_once
from ..distributions import Distribution
from ..distributions._internal import combine, confine, map_blocks, on_threads
from ._held_out import CrossFit, forecast_rows, like, sample_rows, shared_rows
from ._model_selection import count_rows
from ._pool_weights import PoolRule, fit_pool_rule
from ._wrappers import predict_dist, settings_in, unwrap


@dataclass(frozen=True)
class Part:
    """An unfitted estimator of a pool, and the arguments of its ``fit`` after y."""

    estimator: BaseEstimator
    params: Mapping[str, object] = field(default_factory=dict)

    def fit(self, request: FitRequest) -> tuple[BaseEstimator, HeldOutForecast | None]:
        """Return the fitted estimator, and the held-out forecasts that it gave."""
        estimator, train = self.estimator, request.train
        shared = {"sample_weight": None, "groups": None}
        if isinstance(estimator, HoldsOutRows) and self.params.keys() <= shared.keys():
            train = replace(train, **shared | self.params)  # type: ignore[operator, arg-type]
            return estimator, estimator.__skdistreg_fit__(replace(request, train=train))
        is_ours = settings_in([estimator], "validation_split")
        if is_censored(train.y) and not (is_ours or hasattr(estimator, "predict_dist")):
            raise ValueError(
                f"The pool's {type(estimator).__name__} cannot learn from censored "
                "targets. Pool only skdistreg's estimators for those."
            )
        estimator.fit(train.X, train.y, **self.params)
        unwrap(estimator)  # which refuses a model of points
        return estimator, None


@dataclass(frozen=True, kw_only=True)
class PoolPlan:
    """The named parts of a pool, and how to fit them.

    ``weights`` are fixed ones, if any. ``support`` is what the forecasts are confined
    to, and ``in_time_order`` says that the latest rows are the ones to hold out. Parts
    whose fitted weight is below ``least_weight`` are dropped.
    """

    parts: Mapping[str, Part]
    n_jobs: int | None
    weights: Floats | None = None
    support: DeclaredSupport | None = None
    in_time_order: bool = False
    least_weight: float = 0.0
    verbose: bool = False


class Pooling(ForecasterMixin, PickleMixin):
    """What the estimators that mix the forecasts of ``estimators_`` share."""

    # Under metadata routing, groups go to a splitter alone unless they are requested.
    __metadata_request__fit = {"groups": False}  # noqa: RUF012
    _stored_records: ClassVar[dict[str, type]] = {
        "_rule": PoolRule,
        "_support": DeclaredSupport,
    }
    n_jobs: int | None
    estimators_: list[BaseEstimator]
    _names: list[str]
    _rule: PoolRule

    @each_warning_once()
    def _fit_pool(self, plan: PoolPlan, request: FitRequest) -> HeldOutForecast | None:
        """Fit the parts and their weights. Return the pool's held-out forecasts."""
        jobs = (delayed(part.fit)(request) for part in plan.parts.values())
        results = Parallel(plan.n_jobs, return_as="generator")(jobs)
        shown = tqdm(
            results, total=len(plan.parts), unit="model", disable=not plan.verbose
        )
        models, free = zip(*shown, strict=True)
        fitted = dict(zip(plan.parts, models, strict=True))
        rule, forecast = PoolRule.equal(len(fitted)), None
        targets = request.train.y, request.validation and request.validation.y
        if plan.weights is not None:
            rule = PoolRule.fixed(plan.weights)
        elif not any(map(is_censored, targets)) and (
            held := _held_out(plan, request, models, free)
        ):
            y = tame(held[0].y, np.ones(len(held[0].y)), None)
            kept, rule = fit_pool_rule(
                [replace(h, dist=_confined(h.dist, plan.support), y=y) for h in held],
                least_weight=plan.least_weight,
                keeps_means=bool(settings_in(models, "exposure_column")),
                keeps_spread="last" in settings_in(models, "validation_split"),
            )
            fitted = {k: v for i, (k, v) in enumerate(fitted.items()) if i in kept}
            dists = [_confined(held[i].dist, plan.support) for i in kept]
            forecast = replace(held[0], dist=combine(dists, rule.mix), y=y)
        self._commit(fitted, rule, plan.support)
        return forecast

    def _commit(
        self,
        parts: Mapping[str, BaseEstimator],
        rule: PoolRule,
        support: DeclaredSupport | None,
    ) -> None:
        fitted = input_attributes(next(iter(parts.values())))
        fitted |= {"estimators_": list(parts.values()), "_names": list(parts)}
        fitted |= {"weights_": rule.mean, "_rule": rule, "_support": support}
        replace_fitted(self, fitted)

    @property
    def named_estimators_(self) -> Bunch:
        """The fitted estimators, by name."""
        return Bunch(**dict(zip(self._names, self.estimators_, strict=True)))

    @each_warning_once()
    def _forecasts(self, X: TableLike) -> list[Distribution]:
        check_is_fitted(self)
        support = getattr(self, "_support", None)  # pools of format 1 have none
        return [_confined(predict_dist(part, X), support) for part in self.estimators_]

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
        return on_threads(combine(self._forecasts(X), self._rule.mix), self.n_jobs)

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
        spreads = np.stack([d.std().reshape(len(d), -1) for d in self._forecasts(X)], 1)
        spreads /= spreads.max(1, keepdims=True) + 1e-320
        return self._rule.row_weights(spreads**2)


def _confined(dist: Distribution, support: DeclaredSupport | None) -> Distribution:
    if support is None:
        return dist
    return map_blocks(dist, partial(confine, support=support.support))


def _held_out(
    plan: PoolPlan,
    request: FitRequest,
    fitted: Sequence[BaseEstimator],
    free: Sequence[HeldOutForecast | None],
) -> list[HeldOutForecast]:
    """Return every part's forecasts of the same held-out rows, if there are any.

    Those are the user's validation rows, or else the rows that the parts hold out
    anyway. Parts that gave no ``free`` forecasts are fitted again without those rows.
    """
    if (given := request.validation) is not None:
        given.targets(count_rows(given.X))
        rows = sample_rows(given, 0)
        return [forecast_rows(model, given, rows) for model in fitted]

    if any(
        forecast is None
        and isinstance(model, MethodRegressor)
        and getattr(model, "early_stopping", True)
        for model, forecast in zip(fitted, free, strict=True)
    ):
        return []  # it found too few distinct rows to hold any out
    train, seed = request.train, request.fold_seed or 0
    shared = shared_rows([f for f in free if f is not None]) if any(free) else []
    if shared:
        rows = np.unique(shared[0].index)
        rows = np.random.RandomState(seed).permutation(rows)
    elif plan.in_time_order:
        late = latest_rows(train)
        rows = np.zeros(0, np.intp) if late is None else np.flatnonzero(late)
    else:
        rows = sample_rows(train, seed)
    if not len(rows):
        return []
    cross_fit = CrossFit(train, rows, plan.in_time_order, plan.n_jobs)
    forecasts, remaining = [], iter(shared)
    for part, own in zip(plan.parts.values(), free, strict=True):
        if own is not None:
            forecasts.append(next(remaining))
        elif crossed := cross_fit.forecast(part.estimator, part.params):
            forecasts.append(like(crossed, shared[0]) if shared else crossed)
        else:
            return []
    return forecasts

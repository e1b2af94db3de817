"""A plain regressor that predicts one statistic of a forecast."""

from collections.abc import Callable
from operator import methodcaller
from typing import Self

from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, process_routing
from sklearn.utils.validation import check_is_fitted

from .._checks import Floats, check_levels
from .._storage._format import PickleMixin, input_attributes, replace_fitted
from .._table import TableLike
from ..distributions import Distribution
from ._model_selection import fit_arguments, fit_router
from ._wrappers import predict_dist, unwrap


class StatisticRegressor(
    MetaEstimatorMixin, RegressorMixin, PickleMixin, BaseEstimator
):
    """Predict a quantile, or another statistic of a forecast, with ``predict``.

    It is for tools that call nothing else, such as ``sklearn.inspection`` and shap.

    Parameters
    ----------
    estimator : estimator
        Anything that :func:`predict_dist` accepts once it is fitted. It is cloned. To
        use a fitted model, pass it in a ``FrozenEstimator``; ``fit`` then leaves it as
        it is.
    statistic : {"mean", "median", "std"}, float or list of float, default="median"
        What to predict. Numbers are the levels of quantiles, in [0, 1]. It can be
        changed after fitting.

    Attributes
    ----------
    estimator_ : estimator
        The fitted forecaster.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Defined when X has string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import BayesianRidge
    >>> from skdistreg import StatisticRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> upper = StatisticRegressor(BayesianRidge(), statistic=0.9).fit(X, y)
    >>> upper.predict(X[:2]).round()
    array([273., 141.])
    """

    __metadata_request__fit = {"sample_weight": UNUSED}  # noqa: RUF012
    estimator_: BaseEstimator

    def __init__(
        self, estimator: BaseEstimator, *, statistic: str | ArrayLike = "median"
    ) -> None:
        self.estimator = estimator
        self.statistic = statistic

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Fit the estimator.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, n_features)
            A table that the estimator takes.
        y : array-like of shape (n,) or (n, k)
            The targets.
        sample_weight : array-like of shape (n,), default=None
            Weights of the rows, for the estimator. A Pipeline's last step gets them.
        **params : dict
            Passed to the estimator's ``fit``. Under metadata routing, the estimator
            must request them, and the weights too.

        Returns
        -------
        self
            If fitting fails, an earlier fit stays in place.
        """
        self._summary()  # which checks the statistic
        params |= fit_arguments(self.estimator, sample_weight, None, unasked=True)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params)["estimator"]["fit"]
        estimator = clone(self.estimator)
        estimator.fit(X, y, **params)
        unwrap(estimator)  # which refuses a model of points
        replace_fitted(self, {"estimator_": estimator} | input_attributes(estimator))
        return self

    def predict(self, X: TableLike) -> Floats:
        """Predict the statistic.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, n_features)
            The rows to forecast.

        Returns
        -------
        ndarray of shape (n,), or (n, q) for a list of levels
            A 2-D target adds a last axis of k outputs.
        """
        check_is_fitted(self)
        return self._summary()(predict_dist(self.estimator_, X))

    def _summary(self) -> Callable[[Distribution], Floats]:
        if not isinstance(self.statistic, str):
            return methodcaller("quantile", check_levels(self.statistic, "statistic"))
        if self.statistic not in ("mean", "median", "std"):
            raise ValueError(
                "statistic must be 'mean', 'median', 'std', a level in [0, 1] or a "
                f"list of levels, got {self.statistic!r}."
            )
        return methodcaller(self.statistic)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of ``fit``'s metadata to the estimator."""
        return fit_router(self, {"estimator": self.estimator})

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.target_tags.multi_output = inner.target_tags.multi_output
        tags.non_deterministic = inner.non_deterministic
        tags.regressor_tags.poor_score = str(self.statistic) not in ("mean", "median")
        return tags

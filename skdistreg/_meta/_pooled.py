"""A mixture of several estimators' forecasts."""

from collections.abc import Mapping
from copy import copy
from dataclasses import KW_ONLY, dataclass, fields
from itertools import product
from typing import TYPE_CHECKING, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter

from .._calibration import Mixture
from .._checks import Seed, check_sample_weight
from .._estimators._base import Outcome
from .._estimators._crps import WeightedCRPSRegressor
from .._estimators._declare import choice
from .._estimators._neighbors import NeighborsCRPSRegressor
from .._estimators._parameters import Bounds, check_n_jobs, draw_seed
from .._estimators._source import Source
from .._table import Declared, Given, TableLike
from .._table._observed import Observed
from .._table._support import DeclaredSupport, declare_support
from .._warning import each_warning_once
from ._model_selection import count_rows
from ._pool_fitting import FittedPool, PoolPlan
from ._pool_parts import pass_on, route_metadata, router_of
from ._pooling import Pooling
from ._wrappers import declared_by

if TYPE_CHECKING:
    import torch


@dataclass(repr=False, eq=False)
class PooledRegressor(Pooling):
    """Forecast a mixture of several estimators' distributions.

    By default it mixes a network, which is best on smooth relations, with learned
    neighbours, which are best where forests are.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Anything that :func:`predict_dist` accepts once it is fitted. The parameters
        are reachable as ``name__param``. None is ``[("network",
        WeightedCRPSRegressor()), ("neighbors", NeighborsCRPSRegressor())]``. ``fit``
        always starts from fresh clones.
    weights : "auto" or array-like of shape (n_estimators,), default="auto"
        "auto" minimises the CRPS on the rows that the estimators hold out anyway, or
        on ``X_val``. Those weights may favour, row by row, the sharper forecast.
        The mixture is then calibrated on the same rows, and the estimators are not.
        Numbers give just that mixture, of estimators that calibrate themselves. An
        estimator that holds nothing out, such as a Pipeline or another library's model,
        is fitted up to four more times on folds to find its weight, unless there is an
        ``X_val``. Pipelines get ``sample_weight`` and ``groups``, at their last step,
        but not ``X_val``.
    categorical_features, target_bounds, integer_target, device : default=None
        Unless None, these replace the parameters of the same name in all estimators.
        Bounds and whole numbers refer to the pool's y, and hold for every estimator.
    offset_column, exposure_column, validation_split : default=None
        These are passed on likewise. Every estimator must have the first two.
    n_jobs : int, default=None
        The number of joblib workers to spread the estimators over.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the held-out rows, and the estimators that have no seed of their own.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted clones.
    named_estimators_ : Bunch
        The same, by name.
    weights_ : ndarray of shape (n_estimators,)
        The weights, averaged over the held-out rows. See also :meth:`predict_weights`.
    diagnostics_ : Bunch
        As in :class:`DistributionalRegressor`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Defined when X has string column names.

    References
    ----------
    Stone (1961). The Opinion Pool. Annals of Mathematical Statistics 32(4).

    Gneiting and Ranjan (2013). Combining Predictive Distributions. Electronic Journal
    of Statistics 7.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import PooledRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = PooledRegressor(random_state=0)
    >>> model = model.set_params(network__max_iter=5, neighbors__max_iter=5).fit(X, y)
    >>> model.weights_.shape
    (2,)
    """

    __module__ = "skdistreg"

    estimators: list[tuple[str, BaseEstimator]] | None = None
    _: KW_ONLY
    weights: ArrayLike | str = "auto"
    categorical_features: ArrayLike | str | None = None
    target_bounds: Bounds | None = None
    integer_target: bool | None = None
    offset_column: str | int | None = None
    exposure_column: str | int | None = None
    validation_split: str | None = None
    device: "str | torch.device | None" = None
    n_jobs: int | None = None
    random_state: Seed = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        parts = [get_tags(part) for part in self._listed().values()]
        tags.input_tags.allow_nan = all(part.input_tags.allow_nan for part in parts)
        tags.input_tags.sparse = all(part.input_tags.sparse for part in parts)
        return tags

    def _listed(self) -> dict[str, BaseEstimator]:
        """Return the estimators by name; none if the list is malformed."""
        if self.estimators is None:
            network, neighbors = WeightedCRPSRegressor(), NeighborsCRPSRegressor()
            return {"network": network, "neighbors": neighbors}
        try:
            parts = dict(self.estimators)
        except (TypeError, ValueError):
            return {}
        valid = all(
            isinstance(name, str) and isinstance(part, BaseEstimator)
            for name, part in parts.items()
        )
        return parts if valid and len(parts) == len(self.estimators) else {}

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the parameters; if ``deep``, those of the listed estimators too."""
        params = super().get_params(deep=False)
        if deep:
            for name, part in self._listed().items():
                params[name] = part
                params |= {f"{name}__{k}": v for k, v in part.get_params().items()}
        return params

    def set_params(self, **params: BaseEstimator) -> Self:
        """Set parameters, also of an estimator (``name__param``) or a whole one."""
        if "estimators" in params:
            self.estimators = params.pop("estimators")
        parts = self._listed()
        if any(key.partition("__")[0] in parts for key in params):
            self.estimators = [(k, params.pop(k, part)) for k, part in parts.items()]
        return super().set_params(**params)

    def _clones(self, seed: int) -> dict[str, BaseEstimator]:
        parts, own = self._listed(), self.get_params(deep=False)
        if not parts or any("__" in name or name in own for name in parts):
            raise ValueError(
                "estimators must be a list of (name, estimator) pairs, with distinct "
                f"names that hold no '__' and name no parameter: {self.estimators}."
            )
        clones = {name: clone(part) for name, part in parts.items()}
        if self.validation_split is not None:
            choice("random", "last").test(self.validation_split, "validation_split")
        for i, (name, part) in enumerate(clones.items()):
            pass_on(own, name, part, (seed + i) % 2**32)
        return clones

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: TableLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Fit the estimators, then the weights.

        Parameters
        ----------
        X, y, sample_weight, groups, X_val, y_val, sample_weight_val
            As for :meth:`WeightedCRPSRegressor.fit`.
        **params : dict
            With metadata routing, whatever else the estimators have requested.

        Returns
        -------
        self
        """
        train, owner = Given(X, y, sample_weight, groups), type(self).__name__
        source = Source.of(
            train, X_val, y_val, sample_weight_val, owner, self._fold_seed()
        )
        self.__skdistreg_fit__(source, metadata=params)
        return self

    @each_warning_once()
    def _fit_raw(
        self, source: Source, finish: bool, metadata: Mapping[str, object] | None = None
    ) -> Outcome[FittedPool]:
        clones = self._clones(draw_seed(self.random_state))
        plan = PoolPlan(
            fixed=self._given_mixture(len(clones)),
            parts=route_metadata(self, clones, source.train, metadata or {}),
            declared=self.__skdistreg_declared__(),
            n_jobs=check_n_jobs(self.n_jobs),
            support=self._declared_support(source.train),
        )
        return plan.fit(source, finish)

    def __skdistreg_declared__(self) -> Declared:
        """Return what the pool says about the data, or else what a part says."""
        said = [self, *filter(None, map(declared_by, self._listed().values()))]
        values = {}
        for speaker, entry in product(reversed(said), fields(Declared)):
            value = getattr(speaker, entry.name, None)
            is_default = type(value) is type(entry.default) and value == entry.default
            if value is not None and (speaker is self or not is_default):
                values[entry.name] = value
        return Declared(**values)

    def _declared_support(self, given: Given) -> DeclaredSupport | None:
        """Return the support that the parameters declare, if the targets lie in it."""
        if self.target_bounds is None and not self.integer_target:
            return None
        y = given.targets(count_rows(given.X))
        support = declare_support(y, self.target_bounds, self.integer_target or False)
        Observed.of(given, y, support)
        return support

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of ``fit``'s metadata to the estimators that request any.

        The others get ``sample_weight`` and ``groups``, as they do without routing.
        """
        return router_of(self, self._listed())

    @each_warning_once()
    def partial_fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train every estimator for one epoch on a chunk of rows.

        No rows are held out, so "auto" weights stay as ``fit`` left them, or equal, and
        the mixture is not calibrated.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`WeightedCRPSRegressor.partial_fit`.

        Returns
        -------
        self
        """
        if hasattr(self, "estimators_"):
            parts, mixture, encoders = self._continued(), self._rule, self._encoders
        else:
            parts = self._clones(draw_seed(self.random_state))
            mixture, encoders = Mixture.equal(len(parts)), None
        mixture = self._given_mixture(len(parts)) or mixture
        support = self._declared_support(Given(X, y, sample_weight))
        for name, part in parts.items():
            if not hasattr(part, "partial_fit"):
                raise ValueError(f"{name!r} cannot be trained by partial_fit.")
            part.partial_fit(X, y, sample_weight=sample_weight)
        encoders = encoders or list(range(len(parts)))
        self._commit(Outcome(FittedPool(parts, encoders, mixture, support)))
        return self

    def _continued(self) -> dict[str, BaseEstimator]:
        """Return copies of the fitted estimators, with today's parameters."""
        listed, parts = self._clones(0), self.named_estimators_
        kinds = [[(k, type(v)) for k, v in d.items()] for d in (listed, parts)]
        if kinds[0] != kinds[1]:
            raise ValueError(
                "Training cannot carry on, because estimators changed. Call fit to "
                "start afresh."
            )
        for name, part in parts.items():
            params = listed[name].get_params(deep=False)
            params.pop("random_state", None)  # the fitted one's seed stays
            listed[name] = copy(part).set_params(**params)
        return listed

    def _given_mixture(self, n_parts: int) -> Mixture | None:
        if isinstance(self.weights, str):
            if self.weights != "auto":
                raise ValueError(
                    f"weights must be 'auto' or numbers, got {self.weights!r}."
                )
            return None
        weights = check_sample_weight(self.weights, n_parts, "weights")
        return Mixture.fixed(weights / weights.sum())

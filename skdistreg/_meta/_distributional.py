"""The estimator to pick: a pool whose parts follow from the table."""

from dataclasses import dataclass, fields
from typing import ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._encoding import Encoded
from .._estimators._additive import AdditiveRegressor
from .._estimators._base import MethodRegressor
from .._estimators._crps import WeightedCRPSRegressor
from .._estimators._declare import checked_parameters, public
from .._estimators._diagnosed import DIAGNOSTICS_DOC
from .._estimators._kernel import KernelCRPSRegressor
from .._estimators._mixture import MDNRegressor
from .._estimators._neighbors import NeighborsCRPSRegressor
from .._estimators._parameters import MonotonicParameters, draw_seed
from .._estimators._source import Source
from .._table import Given, TableLike
from ._pool_fitting import Part, PoolPlan
from ._pooling import Pooling

_KINDS: dict[str, type[MethodRegressor]] = {
    "additive": AdditiveRegressor,
    "network": WeightedCRPSRegressor,
    "neighbors": NeighborsCRPSRegressor,
    "kernel": KernelCRPSRegressor,
    "mixture": MDNRegressor,
}
# The numbers of distinct rows between which each part is worth its time.
_ROWS = {
    "additive": (0, float("inf")),
    "network": (30, float("inf")),
    "neighbors": (150, 300_000),
    "kernel": (0, 60_000),
}
_PREFERENCE = 1.0  # the rows' worth of evidence that the additive model starts with
_LEAST_WEIGHT = 0.03  # a lighter part is dropped, which makes forecasts faster


@public
@dataclass(kw_only=True, repr=False, eq=False)
class DistributionalRegressor(Pooling, MonotonicParameters):
    """Forecast the whole distribution of a target, with nothing to tune.

    **Start here.** Pass your table as it is, with text, dates and gaps. ``predict``
    gives each row's mean, ``predict_interval`` and ``predict_quantiles`` say how sure
    that is, and ``predict_dist`` answers any other question, such as the chance of
    passing a limit. The parameters only describe your data and your machine.

    It fits up to three models: a neural network, learned nearest neighbours and
    Gaussian processes. It then mixes and calibrates their forecasts by how well they
    did on rows that they had not seen. Which ones it fits depends on the table, and may
    change between releases. Two of them **keep training rows**, so treat a fitted model
    as you would the data. :class:`WeightedCRPSRegressor` keeps none, and is faster.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Gneiting and Ranjan (2013). Combining Predictive Distributions. Electronic Journal
    of Statistics 7.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import DistributionalRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = DistributionalRegressor(random_state=0).fit(X[:60], y[:60])
    >>> model.predict_interval(X[60:63], coverage=0.9).shape
    (3, 2)
    >>> chance_above_200 = model.predict_dist(X[60:63]).sf(200)
    """

    _attributes_doc: ClassVar[str] = f"""\
{DIAGNOSTICS_DOC}
estimators_ : list of estimators
    The fitted parts that proved useful.
named_estimators_ : Bunch
    The same, by name.
weights_ : ndarray of shape (n_estimators,)
    Their average shares of a forecast.
n_features_in_ : int
    The number of columns in X.
feature_names_in_ : ndarray of shape (n_features,)
    Defined when X has string column names."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags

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
    ) -> Self:
        """Fit the model. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, n_features)
            Numbers, booleans, text, categories, dates and durations, any missing.
        y : array-like of shape (n,) or (n, k)
            The targets, or a :func:`censored_target`. Several are forecast jointly.
        sample_weight : array-like of shape (n,), default=None
            Weights of the rows. A whole number acts as that many copies.
        groups : array-like of shape (n,), default=None
            A label for each row, such as its patient or site, if forecasts are meant
            for new groups.
        X_val, y_val, sample_weight_val : array-like, default=None
            Rows of your own choice on which to stop, weigh and calibrate.

        Returns
        -------
        self
        """
        train, seed = Given(X, y, sample_weight, groups), draw_seed(self.random_state)
        validation = X_val, y_val, sample_weight_val
        self.__skdistreg_fit__(Source.of(train, *validation, type(self).__name__, seed))
        return self

    def _plan(self, source: Source) -> PoolPlan:
        checked_parameters(self)
        declared, seed = self.__skdistreg_declared__(), draw_seed(self.random_state)
        names = _choose_parts(source.encoded(declared, condition=True, adapts=True))
        shared = self.get_params()
        metadata = {k: getattr(source.train, k) for k in ("sample_weight", "groups")}
        parts = {}
        for i, name in enumerate(names, start=-("additive" in names)):
            known = {entry.name for entry in fields(_KINDS[name])}
            own = {key: value for key, value in shared.items() if key in known}
            own["random_state"] = (seed + i) % 2**32
            part = _KINDS[name]().set_params(**own)
            parts[name] = Part(part, metadata, _PREFERENCE * (name == "additive"))
        return PoolPlan(
            parts=parts,
            declared=declared,
            n_jobs=self.n_jobs if len(parts) > 1 else None,
            least_weight=_LEAST_WEIGHT,
            verbose=bool(self.verbose),
        )


def _choose_parts(encoded: Encoded) -> list[str]:
    """Return the names of the parts that suit the table and its targets."""
    n_rows, encoding = len(encoded.rows.y), encoded.encoding
    names = [name for name, (low, high) in _ROWS.items() if low <= n_rows <= high]
    if censoring := encoded.censored_sides():
        names += ["mixture"] * ("network" in names)
        names = [name for name in names if censoring <= _KINDS[name]._censoring]
    if encoding.monotonic:
        names = [
            name for name in names if issubclass(_KINDS[name], MonotonicParameters)
        ]
    if encoding.n_outputs > 1:
        return [name for name in names if name not in ("additive", "kernel")] or [
            "network"
        ]
    return names

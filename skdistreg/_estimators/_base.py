"""The one path by which every estimator is fitted, be it a pool or a single method."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from .._calibration import Calibration, Diagnostics, HeldOutForecast
from .._encoding import Encoded
from .._storage._format import PickleMixin, replace_fitted
from .._table import Given, TableLike
from .._threads import one_thread
from .._warning import warn_user
from ..distributions import Distribution
from ._declare import checked_parameters
from ._diagnosed import DiagnosedEstimator
from ._forecaster import ForecasterMixin
from ._parameters import draw_seed
from ._source import Source

Raw = TypeVar("Raw")  # a frozen dataclass with a field `calibration`


@dataclass(frozen=True)
class Outcome(Generic[Raw]):
    """A raw model, its forecasts of held-out rows, and further fitted attributes.

    ``calibrate`` learns the model's calibration from those forecasts, if it needs one.
    """

    model: Raw
    held: HeldOutForecast | None = None
    attributes: Mapping[str, object] = field(default_factory=dict)
    calibrate: Callable[[HeldOutForecast], Calibration] | None = None


class BaseRegressor(ForecasterMixin, PickleMixin, DiagnosedEstimator, Generic[Raw]):
    """Fit a raw model, then calibrate it, check it, and swap it in.

    The raw model of a pool is a mixture of parts, each of which takes this path too.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    _stored_records: ClassVar[dict[str, object]] = {"_diagnostics": Diagnostics}

    @abstractmethod
    def _fit_raw(self, source: Source, finish: bool) -> Outcome[Raw]:
        """Fit the raw model, without changing the estimator."""

    @abstractmethod
    def _attributes_of(self, model: Raw) -> dict[str, object]:
        """Return the attributes by which the estimator holds and describes a model."""

    @abstractmethod
    def _distribution_of(self, X: TableLike) -> Distribution:
        """Do the work of ``predict_dist``."""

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
            The targets. Most estimators take a :func:`censored_target`. Several are
            forecast jointly, and NaN then marks one that was not observed.
        sample_weight : array-like of shape (n,), default=None
            Weights of the rows. A whole number acts as that many copies.
        groups : array-like of shape (n,), default=None
            A label for each row, such as its patient or site. Rows of one group are
            held out together, so that forecasts have the right spread for new groups.
        X_val, y_val, sample_weight_val : array-like, default=None
            The rows on which to stop, weigh and calibrate, in place of a share of X.

        Returns
        -------
        self
        """
        train, owner = Given(X, y, sample_weight, groups), type(self).__name__
        validation = X_val, y_val, sample_weight_val
        self.__skdistreg_fit__(Source.of(train, *validation, owner, self._fold_seed()))
        return self

    def __skdistreg_prepare__(self, source: Source) -> Encoded | None:
        """Read and encode what the fit will need, before it moves to a worker.

        Return the encoded rows, if the estimator has a single encoding.
        """
        return None

    @one_thread()
    def __skdistreg_fit__(
        self, source: Source, finish: bool = True, **metadata: object
    ) -> HeldOutForecast | None:
        """Fit, and return the forecasts of the held-out rows if there are any.

        A part of a pool does not ``finish``, since the pool calibrates the mixture.
        """
        checked_parameters(self)
        outcome = self._fit_raw(source, finish, **metadata)
        model: Any = outcome.model
        if (max_time := getattr(self, "max_time", None)) and source.allowance.overruns:
            warn_user(
                f"{source.owner} was cut short by max_time={max_time:g}. The model is "
                "finished and calibrated, and may be more accurate if it is given more "
                "time.",
                ConvergenceWarning,
            )
        if (held := outcome.held) and outcome.calibrate:
            model = replace(model, calibration=outcome.calibrate(held))
            held = held.map(model.calibration.apply)
        diagnostics = Diagnostics.of(held if finish else None, source.owner)
        self._commit(replace(outcome, model=model), diagnostics)
        return held

    def _commit(self, outcome: Outcome[Raw], checks: Diagnostics | None = None) -> None:
        fitted = self._attributes_of(outcome.model) | dict(outcome.attributes)
        replace_fitted(self, fitted | {"_diagnostics": checks or Diagnostics()})

    def _fold_seed(self) -> int:
        return draw_seed(self.random_state)

    def _encode(self, source: Source) -> Encoded:
        return source.encoded(self.__skdistreg_declared__())

    def _limited(self, source: Source, seconds: float | None = None) -> Source:
        """Start the clock, and leave out the rows that there is no time for."""
        in_time_order = self.__skdistreg_declared__().in_time_order
        seconds = seconds or getattr(self, "max_time", None)
        return source.within(seconds, self._encode, in_time_order)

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
        return self._distribution_of(X)

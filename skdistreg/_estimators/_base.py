"""The scikit-learn contract, written once for every estimator of a single method."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, Self, TypeVar

from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._calibration import Calibration, Diagnostics, HeldOutForecast
from .._censoring import Side
from .._encoding import Encoded, Encoding, Queries
from .._model import Model
from .._storage._format import PickleMixin, State, replace_fitted
from .._table import Given, TableLike
from .._threads import one_thread
from .._warning import each_warning_once, warn_user
from ..distributions import Distribution
from ..distributions._internal import on_threads
from ._declare import checked_parameters
from ._diagnosed import DIAGNOSTICS_DOC, DiagnosedEstimator
from ._forecaster import ForecasterMixin
from ._parameters import CommonParameters, check_n_jobs, draw_seed
from ._source import Source

FittedModel = TypeVar("FittedModel", bound=Model)


@dataclass(frozen=True)
class Outcome(Generic[FittedModel]):
    """A raw model, its forecasts of held-out rows, and the estimator's attributes."""

    model: FittedModel
    held: HeldOutForecast | None
    attributes: dict[str, object]


class MethodRegressor(
    ForecasterMixin,
    PickleMixin,
    CommonParameters,
    DiagnosedEstimator,
    Generic[FittedModel],
):
    """An estimator whose forecasts come from one `Model`.

    A subclass gives ``_fit_method``, and says how its model is read from storage.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    _censoring: ClassVar[frozenset[Side]] = frozenset()  # the kinds that it can learn
    _stored_records: ClassVar[dict[str, object]] = {"_diagnostics": Diagnostics}

    _attributes_doc: ClassVar[str] = f"""\
{DIAGNOSTICS_DOC}
n_features_in_, n_outputs_ : int
    The numbers of columns in X and y.
feature_names_in_ : ndarray of shape (n_features,)
    Defined when X has string column names.
is_categorical_ : ndarray of shape (n_features,)
    Which columns were read as categories.
device_ : str
    Where the model was trained."""

    _model: FittedModel

    @abstractmethod
    def _fit_method(
        self, encoded: Encoded, source: Source, earlier: Outcome[FittedModel] | None
    ) -> Outcome[FittedModel]:
        """Fit a raw model, without changing the estimator.

        An ``earlier`` outcome is that of a validation fit, which has settled on the
        latest rows how to fit. All rows can then be trained on, and none is forecast.
        """

    @abstractmethod
    def _model_from_state(self, state: Mapping[str, object]) -> FittedModel:
        """Undo the model's ``to_state``. The parameters have been restored."""

    def _calibration(self, held: HeldOutForecast, encoded: Encoded) -> Calibration:
        """Return the calibration of a raw model with these held-out forecasts."""
        return (
            Calibration.fit(held)
            if getattr(self, "calibrate", False)
            else Calibration()
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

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
            The targets. Some estimators take a :func:`censored_target`. In a 2-D y,
            NaN marks an output that was not observed.
        sample_weight : array-like of shape (n,), default=None
            Weights of the rows. A whole number acts as that many copies.
        groups : array-like of shape (n,), default=None
            A label for each row, such as its patient or site. Rows of one group are
            held out together, so that forecasts have the right spread for new groups.
        X_val, y_val, sample_weight_val : array-like, default=None
            The rows for early stopping and calibration, in place of a share of X.

        Returns
        -------
        self
        """
        train, owner = Given(X, y, sample_weight, groups), type(self).__name__
        validation = X_val, y_val, sample_weight_val
        self.__skdistreg_fit__(Source.of(train, *validation, owner, self._fold_seed()))
        return self

    @one_thread()
    def __skdistreg_prepare__(self, source: Source) -> Encoded:
        """Read, encode and split the rows, unless another estimator has done so."""
        checked_parameters(self)
        self._check_censoring(encoded := self._encode(source))
        if encoded.validation is None and encoded.late is None:
            source.folds(encoded.rows)
        return encoded

    @one_thread()
    def __skdistreg_fit__(
        self, source: Source, finish: bool = True
    ) -> HeldOutForecast | None:
        """Fit, and return the forecasts of the held-out rows; see `FitsFromSource`."""
        checked_parameters(self)
        max_time = getattr(self, "max_time", None)
        declared = self.__skdistreg_declared__()
        with each_warning_once():
            source = source.within(max_time, self._encode, declared.in_time_order)
            encoded = self.__skdistreg_prepare__(source)
        outcome = self._fit_raw(encoded, source)
        if max_time and source.allowance.overruns:
            warn_of_time_limit(source.owner, max_time)
        at_random = not encoded.in_time_order and encoded.validation is None
        model = replace(outcome.model, validated_at_random=at_random)
        held = outcome.held
        if held and (finish or model.encoding.n_outputs > 1):
            model = replace(model, calibration=self._calibration(held, encoded))
            held = held.map(model.calibration.apply)
        diagnostics = Diagnostics.of(held if finish else None, source.owner)
        self._commit(model, outcome.attributes | {"_diagnostics": diagnostics})
        return held

    def _fit_raw(self, encoded: Encoded, source: Source) -> Outcome[FittedModel]:
        if encoded.late is None:
            return self._fit_method(encoded, source, None)
        half = source.allowance.within(source.allowance.seconds_left() / 2)
        validated = self._fit_method(
            encoded.split_by_time(), source.allowing(half), None
        )
        return replace(
            self._fit_method(encoded, source, validated), held=validated.held
        )

    def _commit(self, model: FittedModel, attributes: Mapping[str, object]) -> None:
        described = describe_inputs(model.encoding)
        replace_fitted(self, {**described, **attributes, "_model": model})

    def _fold_seed(self) -> int:
        return draw_seed(self.random_state)

    def _encode(self, source: Source) -> Encoded:
        return source.encoded(
            self.__skdistreg_declared__(), condition=True, adapts=True
        )

    def _check_censoring(self, encoded: Encoded) -> None:
        if refused := sorted(encoded.censored_sides() - self._censoring):
            kind, able = f"{refused[0]}-censored targets", "MDNRegressor"
            if refused[0] == "entry":
                kind, able = "targets with a delayed entry", "AdditiveRegressor"
            raise ValueError(
                f"{type(self).__name__} cannot learn from {kind}. Use "
                f"DistributionalRegressor or {able}."
            )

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
        model = self._fitted_model()
        return self._distribution(model.queries(X, type(self).__name__))

    def _distribution(self, queries: Queries) -> Distribution:
        dist = self._fitted_model().distribution(queries)
        return on_threads(dist, check_n_jobs(self.n_jobs))

    def _fitted_model(self) -> FittedModel:
        check_is_fitted(self)
        return self._model

    def _stored_attributes(self) -> State:
        state = super()._stored_attributes()
        return state | ({"_model": self._model.to_state()} if "_model" in state else {})

    def _restore_attributes(self, state: State) -> None:
        super()._restore_attributes(state)
        if "_model" in state:
            self._model = self._model_from_state(state["_model"])


def warn_of_time_limit(owner: str, max_time: float) -> None:
    """Say that a fit did less than it would have done with more time."""
    warn_user(
        f"{owner} was cut short by max_time={max_time:g}. The model is finished and "
        "calibrated, and may be more accurate if it is given more time.",
        ConvergenceWarning,
    )


def check_one_output(estimator: object, encoding: Encoding, source: Source) -> None:
    """Refuse several outputs, and warn of a column of one as scikit-learn asks."""
    name = type(estimator).__name__
    if encoding.n_outputs > 1:
        raise ValueError(
            f"{name} forecasts a single output, but y has {encoding.n_outputs}. Use "
            "WeightedCRPSRegressor for joint forecasts."
        )
    if not encoding.targets.flat and source.owner == name:  # and not a pool around it
        warn_user(
            "A column-vector y was passed when a 1d array was expected. Forecasts "
            "keep an axis of length 1 for it; pass y.ravel() to drop that.",
            DataConversionWarning,
        )


def describe_inputs(encoding: Encoding) -> dict[str, object]:
    """Return the fitted attributes that describe the columns of X and y."""
    names = encoding.feature_names_in
    described: dict[str, object] = {} if names is None else {"feature_names_in_": names}
    return described | {
        "n_features_in_": encoding.n_features,
        "n_outputs_": encoding.n_outputs,
        "is_categorical_": encoding.is_categorical,
    }

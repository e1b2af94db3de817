"""What every estimator of a single method shares."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar, TypeVar

from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from .._calibration import Calibration, HeldOutForecast
from .._censoring import Side
from .._encoding import Encoded, Encoding, Queries
from .._model import Model
from .._storage._format import State
from .._table import TableLike
from .._threads import one_thread
from .._warning import each_warning_once, warn_user
from ..distributions import Distribution
from ..distributions._internal import on_threads
from ._base import BaseRegressor, Outcome
from ._declare import checked_parameters
from ._diagnosed import DIAGNOSTICS_DOC
from ._parameters import CommonParameters, check_n_jobs
from ._source import Source

FittedModel = TypeVar("FittedModel", bound=Model)


class MethodRegressor(BaseRegressor[FittedModel], CommonParameters):
    """An estimator whose forecasts come from one `Model`.

    A subclass gives ``_fit_method``, and says how its model is read from storage.
    """

    _censoring: ClassVar[frozenset[Side]] = frozenset()  # the kinds that it can learn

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
        calibrates = getattr(self, "calibrate", False)
        return Calibration.fit(held) if calibrates else Calibration()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @one_thread()
    def __skdistreg_prepare__(self, source: Source) -> Encoded:
        """Read, encode and split the rows, unless another estimator has done so."""
        checked_parameters(self)
        self._check_censoring(encoded := self._encode(source))
        if encoded.validation is None and encoded.late is None:
            source.folds(encoded.rows)
        return encoded

    def _fit_raw(self, source: Source, finish: bool) -> Outcome[FittedModel]:
        with each_warning_once():  # before the training, which can take long
            source = self._limited(source)
            encoded = self.__skdistreg_prepare__(source)
        if encoded.late is None:
            outcome = self._fit_method(encoded, source, None)
        else:
            half = source.allowance.within(source.allowance.seconds_left() / 2)
            timed = replace(source, allowance=half)
            early = self._fit_method(encoded.split_by_time(), timed, None)
            outcome = replace(self._fit_method(encoded, source, early), held=early.held)
        at_random = not encoded.in_time_order and encoded.validation is None
        model = replace(outcome.model, validated_at_random=at_random)
        # A pool calibrates the mixture of one output, but leaves several to its parts.
        is_due = finish or model.encoding.n_outputs > 1
        calibrate = partial(self._calibration, encoded=encoded) if is_due else None
        return replace(outcome, model=model, calibrate=calibrate)

    def _attributes_of(self, model: FittedModel) -> dict[str, object]:
        encoding, names = model.encoding, model.encoding.feature_names_in
        return ({} if names is None else {"feature_names_in_": names}) | {
            "n_features_in_": encoding.n_features,
            "n_outputs_": encoding.n_outputs,
            "is_categorical_": encoding.is_categorical,
            "_model": model,
        }

    def _check_censoring(self, encoded: Encoded) -> None:
        if refused := sorted(encoded.censored_sides() - self._censoring):
            kind, able = f"{refused[0]}-censored targets", "MDNRegressor"
            if refused[0] == "entry":
                kind, able = "targets with a delayed entry", "AdditiveRegressor"
            raise ValueError(
                f"{type(self).__name__} cannot learn from {kind}. Use "
                f"DistributionalRegressor or {able}."
            )

    def _distribution_of(self, X: TableLike) -> Distribution:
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

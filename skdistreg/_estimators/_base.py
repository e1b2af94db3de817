"""The scikit-learn contract, written once for every estimator of a single method."""

from abc import abstractmethod
from dataclasses import fields, replace
from typing import ClassVar, Generic, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._calibration import HeldOutForecast
from .._censoring import Side
from .._encoding import Declared, Encoding, Given, Rows, TableLike, fit_encoding
from .._encoding.fitting import read_training
from .._encoding.time_plan import choose_time_plan
from .._model import Fitted, Model
from .._persistence._format import PickleMixin, State, replace_fitted
from .._warning import each_warning_once, without_warnings
from ..distributions import Distribution
from ..distributions._internal import on_threads
from ._declare import checked_parameters
from ._forecaster import ForecasterMixin
from ._parameters import MethodParameters, check_n_jobs
from ._request import FitRequest, Outcome, latest_rows


class MethodRegressor(
    ForecasterMixin, PickleMixin, MethodParameters, BaseEstimator, Generic[Fitted]
):
    """An estimator whose forecasts come from one `Model`.

    A subclass gives ``_fit_method``, and says how its predictor is read from storage.
    """

    # Under metadata routing, groups go to a splitter alone unless they are requested.
    __metadata_request__fit = {"groups": False}  # noqa: RUF012
    _censoring: ClassVar[frozenset[Side]] = frozenset()  # the kinds that it can learn

    _attributes_doc: ClassVar[str] = """\
n_features_in_, n_outputs_ : int
    The numbers of columns in X and y.
feature_names_in_ : ndarray of shape (n_features,)
    Defined when X has string column names.
is_categorical_ : ndarray of shape (n_features,)
    Which columns were read as categories.
device_ : str
    Where the model was trained."""

    _model: Model[Fitted]

    @abstractmethod
    def _fit_method(
        self, request: FitRequest, rehearsal: Outcome[Fitted] | None
    ) -> Outcome[Fitted]:
        """Fit and calibrate a model, without changing the estimator.

        If there is a ``rehearsal``, it has settled on the latest rows how to fit, and
        its calibration will be used. All rows can then be trained on.
        """

    @abstractmethod
    def _predictor_from_state(self, state: object, encoding: Encoding) -> Fitted:
        """Undo the predictor's ``to_state``. The parameters have been restored."""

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
            The targets. Some estimators take a :func:`censored_target`.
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
        train = Given(X, y, sample_weight, groups)
        self.__skdistreg_fit__(FitRequest.of(train, X_val, y_val, sample_weight_val))
        return self

    @each_warning_once()
    def __skdistreg_fit__(self, request: FitRequest) -> HeldOutForecast | None:
        """Fit, as `HoldsOutRows` describes."""
        checked_parameters(self)
        self._check_censoring(request)
        rehearsal, train, judged = None, request.train, request.validation
        at_random = self.validation_split == "random"
        if not at_random:
            training = read_training(train, self._declared(), type(self).__name__)
            rows = training.observed.index[training.exposed_rows()]
            if (late := latest_rows(train, self._held_out_share(), rows)) is not None:
                request = replace(request, plan=choose_time_plan(training, late))
                if judged is None:
                    with without_warnings():
                        rehearsal = self._fit_method(request.holding_out(late), None)
        outcome = self._fit_method(request, rehearsal)
        calibrated = rehearsal or outcome
        calibration = calibrated.model.calibration
        if rehearsal and request.plan and self.calibrate:
            caution = request.plan.caution
            calibration = calibration.for_the_future(caution, rehearsal.rows.y)
        model = replace(
            outcome.model,
            calibration=calibration,
            validated_at_random=at_random and judged is None,
        )
        forecast = calibrated.forecast_in_callers_units(judged or train)
        among_rows = forecast if self.calibrate and judged is None else None
        model = model.with_rate(train.X, outcome.rows, among_rows)
        self._commit(replace(outcome, model=model))
        return forecast

    def _commit(self, outcome: Outcome[Fitted]) -> None:
        fitted = describe_inputs(outcome.model.encoding) | outcome.attributes
        replace_fitted(self, fitted | {"_model": outcome.model})

    def _held_out_share(self) -> float | None:
        """Return the share of the rows that the user wants held out, if any."""
        return None

    def _check_censoring(self, request: FitRequest) -> None:
        found = request.censored_sides(self._declared())
        if refused := sorted(found - self._censoring):
            raise ValueError(
                f"{type(self).__name__} cannot learn from {refused[0]}-censored "
                "targets. Use DistributionalRegressor or MDNRegressor."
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
        dist = self._fitted_model().distribution(X, type(self).__name__, self.device)
        return on_threads(dist, check_n_jobs(self.n_jobs))

    def _fitted_model(self) -> Model[Fitted]:
        check_is_fitted(self)
        return self._model

    def _declared(self) -> Declared:
        return Declared(**{f.name: getattr(self, f.name) for f in fields(Declared)})

    def _fit_encoding(
        self, request: FitRequest, *, condition: bool
    ) -> tuple[Encoding, Rows]:
        """Learn the encoding of the training rows, and encode them."""
        return fit_encoding(
            request.train,
            self._declared(),
            condition=condition,
            owner=type(self).__name__,
            find_bounds=self.calibrate and not request.streaming,
            plan=request.plan,
        )

    def _validation_rows(self, request: FitRequest, encoding: Encoding) -> Rows | None:
        if request.validation is None:
            return None
        rows = encoding.rows(request.validation, type(self).__name__)
        return encoding.restandardise(rows)

    def _stored_attributes(self) -> State:
        state = super()._stored_attributes()
        return state | ({"_model": self._model.to_state()} if "_model" in state else {})

    def _restore_attributes(self, state: State) -> None:
        super()._restore_attributes(state)
        if "_model" in state:
            self._model = Model.from_state(state["_model"], self._predictor_from_state)


def describe_inputs(encoding: Encoding) -> dict[str, object]:
    """Return the fitted attributes that describe the columns of X and y."""
    names = encoding.feature_names_in
    described: dict[str, object] = {} if names is None else {"feature_names_in_": names}
    return described | {
        "n_features_in_": encoding.n_features_in,
        "n_outputs_": encoding.n_outputs,
        "is_categorical_": encoding.is_categorical,
    }

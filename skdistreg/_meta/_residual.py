"""A distribution around any regressor of points."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from .._calibration import Diagnostics, HeldOutForecast
from .._checks import (
    Floats,
    Ints,
    Seed,
    check_finite,
    check_sample_weight,
    read_target64,
)
from .._encoding._input_warnings import having_appended
from .._estimators._base import BaseRegressor
from .._estimators._crps import WeightedCRPSRegressor
from .._estimators._diagnosed import DiagnosedEstimator
from .._estimators._forecaster import ForecasterMixin
from .._estimators._parameters import draw_seed
from .._estimators._source import Source
from .._storage._format import PickleMixin, replace_fitted
from .._table import Declared, Given, TableLike, read_dataset
from .._table._columns import find_column, numbers_of
from .._table._outliers import winsorise
from .._table._parsing import parse
from .._table._quantiles import quantile
from .._table._reading import Table, are_records, is_empty, read_table
from .._warning import each_warning_once
from ..distributions import Distribution
from ..distributions._internal import output_shape
from ._columns import (
    ColumnType,
    append_columns,
    append_keys,
    as_frame,
    column_types,
    frame_library,
    read_column,
    with_constant_column,
)
from ._conformal import ConformalRegressor
from ._model_selection import (
    CV,
    RowSplit,
    fit_arguments,
    indexable_table,
    list_splits,
    select_rows,
)
from ._wrappers import declared_by, predict_dist, unwrap

_NAME = "ResidualRegressor"
# Stored models depend on this constant: their forecasters know the columns by it.
_COLUMN_STEM = "prediction_"
_MOST_ON_AN_END = 0.03  # the share of the targets on their least or largest value


class ResidualRegressor(
    MetaEstimatorMixin, ForecasterMixin, PickleMixin, DiagnosedEstimator
):
    """Put a distribution around any regressor of points, such as a tuned booster.

    The estimator predicts each training row from folds that leave it out. A forecaster
    learns the distribution of those errors, given the row and its prediction. A new
    row's forecast is that distribution, moved to the prediction of the estimator fitted
    on all rows. So the spread and the shape vary by row, and a bias is corrected.

    Parameters
    ----------
    estimator : estimator
        Any regressor. It is cloned, and fitted once for each split and once on all
        rows. A ``FrozenEstimator`` stays as it is, and must not have seen the rows.
    forecaster : estimator, default=None
        Anything that :func:`predict_dist` accepts once it is fitted. It gets X with
        the prediction as a last column. If it has ``target_bounds``,
        ``integer_target``, ``exposure_column`` or ``offset_column`` set, it forecasts y
        itself from those columns. The prediction is then its offset too, unless it has
        one or an exposure, or the targets pile up on an end. With an exposure, the
        prediction is that at the median exposure, so the mean stays proportional.
        Targets that pile up on an end count as bounded there. None is
        ``WeightedCRPSRegressor()``.
    cv : int, splitter or iterable of (train, test), default=5
        An int gives that many shuffled folds, which keep ``groups`` and duplicate rows
        together. The forecaster learns from the rows that some split tests, so pass a
        ``TimeSeriesSplit`` for rows in time order.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the folds and the default forecaster. None is the same as 0.

    Attributes
    ----------
    estimator_ : estimator
        The regressor, fitted on all rows.
    forecaster_ : estimator
        The fitted forecaster.
    diagnostics_ : Bunch
        As in :class:`DistributionalRegressor`, on the rows that the forecaster held
        out.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Defined when X has string column names.

    References
    ----------
    Wolpert (1992). Stacked Generalization. Neural Networks 5(2).

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skdistreg import MDNRegressor, ResidualRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = ResidualRegressor(Ridge(), forecaster=MDNRegressor(max_iter=2))
    >>> model.fit(X, y).predict_interval(X[:3], coverage=0.9).shape
    (3, 2)
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    _stored_records: ClassVar[dict[str, object]] = {
        "_diagnostics": Diagnostics,
        "_types": list[ColumnType],
    }
    estimator_: BaseEstimator
    forecaster_: BaseEstimator
    _of_residuals: bool  # whether the forecaster's target is y less the prediction
    _is_offset: bool  # whether a second copy of the prediction is its offset
    _usual_exposure: tuple[int, float] | None  # its column, and the value to predict at
    _library: str | None = None  # whose kind of frame the estimator was fitted on
    _types: list[ColumnType] | None = None  # of that frame's columns
    _n_outputs: int = -1  # which models of format 2 leave to the predictions

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        forecaster: BaseEstimator | None = None,
        cv: CV = 5,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.forecaster = forecaster
        self.cv = cv
        self.random_state = random_state

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the estimator on the folds and on all rows, then the forecaster.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, n_features)
            A table that both models take.
        y : array-like of shape (n,) or (n, k)
            The targets.
        sample_weight : array-like of shape (n,), default=None
            Weights of the rows, for both models. A Pipeline's last step gets them.
        groups : array-like of shape (n,), default=None
            Labels of rows that ``cv`` must keep together. Either model gets them too,
            if its ``fit`` takes them.

        Returns
        -------
        self
            If fitting fails, an earlier fit stays in place.
        """
        table, targets = read_table(X, _NAME), read_target64(y, gaps=True)
        X = indexable_table(X, _NAME) if hasattr(X, "columns") else table.data
        X, targets, groups = indexable(X, targets, groups)
        seed = 0 if self.random_state is None else draw_seed(self.random_state)
        with each_warning_once():
            Given(X, y, sample_weight, groups).check_order()
            state = self._fit(table, Given(X, targets, sample_weight, groups), seed)
        replace_fitted(self, state)
        return self

    def _fit(self, table: Table, given: Given, seed: int) -> dict[str, object]:
        """Return the fitted attributes."""
        gaps = np.isnan(np.asarray(given.y))
        forecaster, given, units = _read(self._forecaster(seed), given)
        X, targets = given.X, np.asarray(given.y)
        is_whole = ~np.isnan(targets).reshape(len(targets), -1).any(axis=1)
        weight = check_sample_weight(given.sample_weight, len(targets))
        of_residuals = not _describes_target(forecaster)
        is_offset = not of_residuals and _may_shift(forecaster, targets)
        n_added = 2 if is_offset else targets[0].size
        forecaster = _for_wider_table(forecaster, table, n_added)
        usual = _usual_exposure(forecaster, table, weight)
        asked = with_constant_column(X, *usual, _NAME) if usual else X
        sums, counts = np.zeros(targets.shape), np.zeros(len(targets))
        for split in self._split(given, units, seed):
            train, test = (rows[is_whole[rows]] for rows in split)
            fold = _fitted(self.estimator, _select(given, train))
            predicted = _predict(fold, select_rows(asked, test), targets[test].shape)
            np.add.at(sums, test, predicted.reshape(targets[test].shape))
            np.add.at(counts, test, 1)
        rows = np.flatnonzero(counts)
        points = (sums[rows].T / counts[rows]).T
        points = _without_rounding_noise(points, targets[rows], weight[rows])

        columns = points.reshape(len(rows), -1)
        if is_offset:
            forecaster.set_params(offset_column=table.shape[1] + 1)
            columns = np.tile(columns, 2)
        shift, tested = points * of_residuals, _select(given, rows)
        features = append_columns(tested.X, columns, _COLUMN_STEM, _NAME)
        left = np.where(gaps[rows], np.nan, targets[rows] - shift)
        tested, held = replace(tested, X=features, y=left), None
        if isinstance(forecaster, BaseRegressor):
            taken = fit_arguments(forecaster, tested.sample_weight, tested.groups)
            tested = Given(features, left, **taken)
            held = forecaster.__skdistreg_fit__(Source(tested, None, _NAME, seed))
        else:
            with having_appended(table.shape[1], n_added):  # it may forecast some rows
                forecaster = _fitted(forecaster, tested)
            unwrap(forecaster)  # which refuses a model of points
        whole = given if is_whole.all() else _select(given, np.flatnonzero(is_whole))
        estimator = _fitted(self.estimator, whole)
        held = held and _moved(held, shift, targets[rows], weight[rows])
        names = table.feature_names
        return {
            "estimator_": estimator,
            "forecaster_": forecaster,
            "n_features_in_": table.shape[1],
            **({"feature_names_in_": np.array(names, dtype=object)} if names else {}),
            "_of_residuals": of_residuals,
            "_usual_exposure": usual,
            "_is_offset": is_offset,
            "_library": frame_library(X),
            "_types": column_types(table),
            "_n_outputs": targets[0].size,
            "_diagnostics": Diagnostics.of(held, None),
        }

    def _forecaster(self, seed: int = 0) -> BaseEstimator:
        if self.forecaster is None:
            return WeightedCRPSRegressor(random_state=seed)
        return self.forecaster

    def __skdistreg_declared__(self) -> Declared | None:
        """Return what the forecaster is told about the data."""
        return declared_by(self._forecaster())

    def _split(self, given: Given, units: Ints | None, seed: int) -> list[RowSplit]:
        cv: object = self.cv
        groups = given.groups
        if isinstance(cv, Integral):
            has_enough = units is not None and len(np.unique(units)) >= int(cv)
            groups = units if groups is None and has_enough else groups
            kind = KFold if groups is None else GroupKFold
            cv = kind(int(cv), shuffle=True, random_state=seed)
        return list_splits(cv, given.X, given.y, groups)

    def predict_dist(self, X: TableLike) -> Distribution:
        """Predict each row's whole distribution.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, n_features)
            The rows to forecast.

        Returns
        -------
        Distribution
            Of length n.
        """
        check_is_fitted(self)
        if is_empty(X):
            return predict_dist(self.forecaster_, X)
        names, records = list(getattr(self, "feature_names_in_", [])), X
        if is_listed := bool(names and self._library and are_records(X)):
            X = as_frame(X, names, self._types, self._library)
        usual = self._usual_exposure
        asked = with_constant_column(X, *usual, _NAME) if usual else X
        shape = read_table(X, _NAME).shape[0], self._n_outputs
        points = _predict(self.estimator_, asked, shape)
        columns = np.tile(points, 2) if self._is_offset else points
        if is_listed and isinstance(self.forecaster_, BaseRegressor):
            # It can tell a new level from a gap, which the frame's categories cannot.
            features = append_keys(records, columns, self.forecaster_)
        else:
            features = append_columns(X, columns, _COLUMN_STEM, _NAME)
        with having_appended(self.n_features_in_, columns.shape[1]):
            dist = predict_dist(self.forecaster_, features)
        if not self._of_residuals:
            return dist
        return dist + points.reshape(len(dist), *output_shape(dist))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        parts = [get_tags(part) for part in (self.estimator, self._forecaster())]
        tags.input_tags.allow_nan = all(part.input_tags.allow_nan for part in parts)
        tags.input_tags.sparse = all(part.input_tags.sparse for part in parts)
        tags.target_tags.multi_output = all(p.target_tags.multi_output for p in parts)
        return tags


def _read(
    forecaster: BaseEstimator, given: Given
) -> tuple[BaseEstimator, Given, Ints | None]:
    """Give both models the safeguards of our own estimators, if the forecaster has one.

    Return the forecaster with the bounds on which the targets pile up, the rows with
    outlying targets winsorised and missing outputs filled, and labels that are equal
    for duplicate rows.
    """
    declared, is_ours = declared_by(forecaster), isinstance(forecaster, BaseRegressor)
    if declared is None and not is_ours:
        return forecaster, given, None
    declared = declared or Declared()
    # A wrapper may accept tables that our estimators do not, so only y is read for it.
    X = given.X if is_ours else np.arange(len(np.asarray(given.y)))[:, None]
    known = Declared(
        target_bounds=declared.target_bounds, integer_target=declared.integer_target
    )
    dataset = read_dataset(
        replace(given, X=X), known if _passes_y_on(forecaster) else Declared(), _NAME
    )
    rows, y = dataset.rows, np.array(given.y)
    merged, support = rows.merged, dataset.evident_support
    if declared.exposure_column is None and declared.offset_column is None:
        clipped = winsorise(rows.observed.y, merged.count, "y")
        y[rows.given_index] = clipped[merged.place_of_row].reshape(-1, *y.shape[1:])
        if declared.target_bounds is None and support.support.bounded:
            bounds = support.lower.item(), support.upper.item()
            if name := _passes_y_on(forecaster):
                forecaster = clone(forecaster).set_params(**{name: bounds})
    # A row that recurs by nature is split between the folds, as new rows would be.
    units = np.arange(len(y))
    whole = merged.n_parts[merged.place_of_row] == 1
    units[rows.given_index[whole]] = rows.observed.index[merged.place_of_row[whole]]
    return forecaster, replace(given, y=y), None if len({*units}) == len(y) else units


def _passes_y_on(model: BaseEstimator) -> str | None:
    """Return the name of ``target_bounds`` in a model that leaves y as it is."""
    if isinstance(model, BaseRegressor):
        return "target_bounds"
    if isinstance(model, Pipeline):
        name, inner = model.steps[-1]
    elif isinstance(model, ConformalRegressor):
        name, inner = "estimator", model.estimator
    else:
        return None
    return (found := _passes_y_on(inner)) and f"{name}__{found}"


def _select(given: Given, rows: Ints) -> Given:
    """Return the rows at these positions."""
    y, groups = np.asarray(given.y), given.groups
    weight = None if given.sample_weight is None else given.weights(len(y))[rows]
    groups = None if groups is None else np.asarray(groups)[rows]
    return Given(select_rows(given.X, rows), y[rows], weight, groups)


def _fitted(model: BaseEstimator, given: Given) -> BaseEstimator:
    """Return a clone that is fitted with the weights and groups that it takes."""
    model, weight = clone(model), given.sample_weight
    weight = None if weight is None else given.weights(len(np.asarray(given.y)))
    model.fit(given.X, given.y, **fit_arguments(model, weight, given.groups))
    return model


def _moved(
    held: HeldOutForecast, shift: Floats, y: Floats, weight: Floats
) -> HeldOutForecast:
    """Return the forecaster's held-out forecasts as forecasts of y itself."""
    y, index = y.reshape(len(y), -1), held.rows.index
    return replace(
        held,
        dist=held.dist + shift[index],
        rows=replace(held.rows, y=y[index]),
        training=replace(held.training, y=y, weight=weight, missing=None),
    )


def _for_wider_table(
    forecaster: BaseEstimator, table: Table, n_added: int
) -> BaseEstimator:
    """Return a clone whose positions and masks mean the same once columns are added."""
    params, changed = forecaster.get_params(deep=False), dict[str, object]()
    for name in "offset_column", "exposure_column":
        own, inner = params.get(name), getattr(declared_by(forecaster), name, None)
        if isinstance(own, Integral):
            changed[name] = find_column(own, table, name)
        elif own is None and inner is not None:
            raise ValueError(
                f"{_NAME} cannot follow {name} into a {type(forecaster).__name__}. "
                f"Set it on the forecaster itself, and put any Pipeline around {_NAME}."
            )
    mask = np.asarray(params.get("categorical_features"))
    if mask.dtype == bool and mask.shape == table.shape[1:]:
        changed["categorical_features"] = np.pad(mask, (0, n_added))
    signs = params.get("monotonic_cst")
    if isinstance(signs, Mapping):  # a position from the end counts from the prediction
        end = table.shape[1] + 1
        keys = [end + k if isinstance(k, Integral) and k < 0 else k for k in signs]
        changed["monotonic_cst"] = dict(zip(keys, signs.values(), strict=True))
    elif np.shape(signs) == (table.shape[1] + 1,):
        changed["monotonic_cst"] = np.pad(signs, (0, n_added - 1))
    return clone(forecaster).set_params(**changed)


def _may_shift(forecaster: BaseEstimator, y: Floats) -> bool:
    """Tell whether a forecaster of y itself can take the prediction as its offset.

    Its forecast then follows the prediction however far that moves. But a mass on a
    bound, such as that of no claim, stays where it is, and is better learned there.
    """
    params = forecaster.get_params(deep=False)
    if "offset_column" not in params or y[0].size > 1:
        return False
    if params["offset_column"] is not None or params.get("exposure_column") is not None:
        return False
    n_on_an_end = max(np.sum(y == y.min()), np.sum(y == y.max()))
    return bool(n_on_an_end <= 1 + _MOST_ON_AN_END * len(y))


def _usual_exposure(
    forecaster: BaseEstimator, table: Table, weight: Floats
) -> tuple[int, float] | None:
    """Return the position and the median of the forecaster's exposure, if any."""
    named = getattr(forecaster, "exposure_column", None)
    if (j := find_column(named, table, "exposure_column")) is None:
        return None
    column = parse(read_column(table, j), "number", table.title(j))
    exposure = numbers_of([column], 0)
    shares = weight * (exposure > 0) + 1e-300
    return j, float(quantile(np.nan_to_num(exposure), shares, 0.5))


def _predict(estimator: BaseEstimator, X: TableLike, shape: tuple[int, ...]) -> Floats:
    """Return a regressor's predictions, (n, k), for targets of this shape."""
    name = f"The prediction of {type(estimator).__name__}"
    points = check_finite(estimator.predict(X), name).reshape(shape[0], -1)
    if (k := math.prod(shape[1:])) not in (-1, points.shape[1]):
        raise ValueError(
            f"{name} has {points.shape[1]} numbers for each row, but y has {k}. "
            f"{_NAME} needs a regressor of points, so choose a loss such as the RMSE."
        )
    return points


def _without_rounding_noise(points: Floats, y: Floats, weight: Floats) -> Floats:
    """Round predictions to about a millionth of each output's typical error.

    A regressor's last bits differ between copies of a row, and between a weight and
    that many copies. The forecaster would no longer see that such rows are the same.
    """
    columns = points.reshape(len(y), -1).copy()
    for column, target in zip(columns.T, y.reshape(len(y), -1).T, strict=True):
        errors = np.abs(target - column)
        if (shares := weight * (errors > 0)).any():
            typical = np.quantile(errors, 0.5, weights=shares, method="inverted_cdf")
            step = np.ldexp(1.0, np.frexp(typical)[1] - 20)
            column[:] = np.rint(column / step) * step
    return columns.reshape(points.shape)


def _describes_target(forecaster: BaseEstimator) -> bool:
    """Tell whether a forecaster, or one inside it, is told what values y takes."""
    declared = declared_by(forecaster) or Declared()
    given = declared.target_bounds, declared.exposure_column, declared.offset_column
    return bool(declared.integer_target) or any(value is not None for value in given)

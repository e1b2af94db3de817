"""Conformal calibration of any forecaster's distribution."""

import operator
from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._calibration import Diagnostics, HeldOutForecast, TrainingTargets
from .._checks import Floats, Ints, Seed, check_generator, read_target64
from .._estimators._diagnosed import DiagnosedEstimator
from .._estimators._forecaster import ForecasterMixin
from .._storage._format import PickleMixin, input_attributes, replace_fitted
from .._table import Declared, Given, TableLike
from .._table._observed import Observed, check_row_order
from .._table._reading import Labels, is_empty
from .._table._spelling import merge_spacings
from .._table._support import declare_support
from .._warning import warn_user
from ..distributions import Distribution
from ..distributions._internal import LEVEL_SLACK, combine, concatenate
from ._columns import level_positions, read_levels
from ._conformal_scores import (
    GroupScores,
    OutputScores,
    calibrate_outputs,
    count_rows_aside,
    rows_by_code,
    score_folds,
)
from ._held_out import forecast_rows
from ._model_selection import (
    CV,
    RowSplit,
    calibration_splits,
    fit_arguments,
    fit_folds,
    fit_router,
    indexable_table,
    rows_in_use,
)
from ._wrappers import declared_by, predict_dist

_NAME = "ConformalRegressor"
_DIAGNOSED_ROWS = 1000


class ConformalRegressor(
    MetaEstimatorMixin, ForecasterMixin, PickleMixin, DiagnosedEstimator
):
    """Calibrate a forecaster on held-out rows, for intervals with a guarantee.

    The errors on n held-out rows, each measured against that row's own forecast,
    are carried over to the forecast of a new row. The result is a distribution of
    draws that keeps the forecast's adaptive shape, bounds and whole
    numbers, and that can be much wider than it.

    If the held-out rows and a new row are exchangeable (say, drawn independently from
    one population), then after a single split or with a prefit estimator the new
    target lies in ``predict_interval(X, coverage)`` with probability at least
    ``coverage``, however poor the estimator. That holds on average over rows and
    calibration sets, for any ``coverage`` up to (n - 1) / (n + 1). Asking for more
    gives the widest interval that the n rows support, and a warning.

    Each of several outputs is calibrated on the rows that have it, and has the
    guarantee on its own. Their draws keep the estimator's ranks.

    Parameters
    ----------
    estimator : estimator
        Any forecaster that :func:`predict_dist` accepts.
    cv : float, int, "prefit", splitter or iterable of (train, test), default=0.25
        Which rows calibrate.

        - A float holds out that share at random, and trains on the rest.
        - ``"prefit"`` takes the estimator as it is; it must not have seen the rows
          given to ``fit``. So does a ``FrozenEstimator``, whatever ``cv`` is, and
          that survives cloning. One row in 20, and at most 25, is set aside to
          measure the typical spread of a forecast. Of 500 rows or more with targets
          on a bound, it is one in 5, and at most 500, to correct its probability.
        - An int K trains K models on shuffled folds and calibrates on every row
          (CV+). Coverage is close to the level in practice, but the worst case is
          1 - 2 (1 - coverage) - sqrt(8 / n).
        - A splitter may hold out no row twice. One split acts as a float does.

        If the estimator has ``validation_split="last"``, a float holds out the last
        rows, and an int means ``TimeSeriesSplit``. Then, and with that splitter, the
        estimator is fitted once more on all rows to forecast. There is no guarantee.
    group_column : str or int, default=None
        The name or position of a column of X. Each of its levels is calibrated on its
        own rows, so the guarantee holds within every level. The column stays a feature
        of the estimator. A level without calibration rows is calibrated on all rows,
        with a warning.
    n_jobs : int, default=None
        Folds to fit in parallel.
    random_state : int, RandomState, Generator or None, default=None
        Draws the split and breaks ties. The estimator has its own.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted estimator of each split.
    n_calibration_ : int
        The number n of rows that calibrate, or the least among several outputs.
    max_coverage_ : float
        The highest coverage that they can guarantee, (n - 1) / (n + 1). With
        ``group_column``, it is that of the smallest group. Each outlier, which
        ``fit`` warns of, takes 2 / (n + 1) off it.
    diagnostics_ : Bunch
        As in :class:`DistributionalRegressor`, on up to 1,000 calibration rows.
    n_features_in_ : int
        Defined if the estimator has it.
    feature_names_in_ : ndarray of shape (n_features,)
        Defined if the estimator has it.

    References
    ----------
    Chernozhukov, Wüthrich and Zhu (2021). Distributional Conformal Prediction. PNAS
    118(48).

    Barber, Candès, Ramdas and Tibshirani (2021). Predictive Inference with the
    Jackknife+. Annals of Statistics 49(1).

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import ConformalRegressor, MDNRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = ConformalRegressor(MDNRegressor(max_iter=2), random_state=0).fit(X, y)
    >>> model.n_calibration_
    111
    >>> model.predict_interval(X[:3], coverage=0.9).shape
    (3, 2)
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    _stored_records: ClassVar[dict[str, object]] = {
        "_outputs": list[OutputScores],
        "_diagnostics": Diagnostics,
    }
    estimators_: list[BaseEstimator]
    n_calibration_: int
    max_coverage_: float
    _outputs: list[OutputScores]
    # These are the values for models that were stored without them.
    _refitted: BaseEstimator | None = None  # see `_refit`
    _keeps_zeros: bool = False
    _counts_evenly: bool = False  # see `conformal.calibrate`
    _group_column: int | str | None = None

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        cv: float | Literal["prefit"] | CV = 0.25,
        group_column: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.group_column = group_column
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Fit the estimator, unless it is prefit, and calibrate it.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Whatever the estimator takes.
        y : array-like of shape (n_rows,) or (n_rows, k)
            The targets. In a 2-D y, NaN marks an output that was not observed.
        groups : array-like of shape (n_rows,), default=None
            Labels of rows that a split must keep together. The estimator gets them too,
            if its ``fit`` takes them.
        **params : dict
            Arguments of the estimator's ``fit``, such as ``sample_weight``. They
            shape its training only: the guarantee needs every calibration row to
            count once. Rows of weight zero do not calibrate.

        Returns
        -------
        self
            If fitting fails, an earlier fit stays in place.
        """
        check_row_order(X, {"y": y, "groups": groups, **params})
        targets = _check_target(y)
        X, targets, groups = indexable(indexable_table(X, _NAME), targets, groups)
        rng = check_generator(self.random_state)
        columns = np.array(targets).reshape(len(targets), -1)
        used = rows_in_use(self.estimator, params, len(targets))
        used = used & ~np.isnan(columns).all(axis=1)
        column = self.group_column
        levels = None
        if column is not None:
            levels = merge_spacings(read_levels(X, column, "group_column", _NAME))
        is_prefit = isinstance(self.cv, str) and self.cv == "prefit"
        if is_prefit or isinstance(self.estimator, FrozenEstimator):
            if idle := sorted(k for k, value in params.items() if value is not None):
                raise ValueError(
                    f"A prefit estimator is not fitted again, so {idle} "
                    "would have no effect."
                )
            rows = rng.permutation(np.flatnonzero(used))
            aside = count_rows_aside(self.estimator, X, columns[used])
            refitted = None
            models, splits = [deepcopy(self.estimator)], [(rows[:aside], rows[aside:])]
        else:
            in_time_order = self._declared().in_time_order
            splits = calibration_splits(
                self.cv, in_time_order, X, targets, groups, used, rng
            )
            # An estimator that gets the groups must be able to hold one out.
            codes = Given(X, targets, groups=groups).group_codes(len(targets))
            if codes is not None and all(len({*codes[own]}) > 1 for own, _ in splits):
                params |= fit_arguments(self.estimator, None, groups)
            models = fit_folds(self.estimator, X, targets, splits, params, self.n_jobs)
            refitted = self._refit(X, targets, splits, params)

        columns[~used] = np.nan
        given, outputs = Given(X, columns), []
        sheets = score_folds(zip(models, splits, strict=True), refitted, given, rng)
        for j, sheet in enumerate(sheets):
            if sheet.folds.max() < 0:
                raise ValueError(
                    f"cv holds out no row in which output {j} is observed."
                )
            output, columns[:, j] = sheet.ranked(levels)
            outputs.append(output)
        fitted = input_attributes(models[0]) | {
            "estimators_": models,
            "_refitted": refitted,
            "n_calibration_": min(output.overall.n_rows for output in outputs),
            "max_coverage_": min(
                output.most_coverage(group)
                for output in outputs
                for group in output.groups or [output.overall]
            ),
            "_keeps_zeros": self._declared().exposure_column is not None,
            "_counts_evenly": True,
            "_outputs": outputs,
            "_group_column": column,
        }
        other = copy(self)  # this estimator changes only once all has gone well
        replace_fitted(other, fitted)
        tests = [test for _, test in splits]
        held = other._held_out(given, tests, levels)
        fitted["_diagnostics"] = Diagnostics.of(held, _NAME)
        if refitted is not None:
            fitted["_outputs"] = other._balanced(given, np.concatenate(tests))
        replace_fitted(self, fitted)
        return self

    def _held_out(
        self, given: Given, tests: list[Ints], levels: Labels | None
    ) -> HeldOutForecast:
        """Forecast some calibration rows, each by the model that did not see it."""
        tests, dists = [test[: _DIAGNOSED_ROWS // len(tests) + 1] for test in tests], []
        for model, rows in zip(self.estimators_, tests, strict=True):
            own = [forecast_rows(model, given, rows)]
            dists.append(self._calibrate_by_level(own, levels and levels[rows]))
        rows, y = np.concatenate(tests), np.asarray(given.y)
        seen = Observed.of(given, y, declare_support(y, None, False))
        places = np.split(np.arange(len(rows)), np.cumsum([*map(len, tests)])[:-1])
        return HeldOutForecast(
            dist=concatenate(dists, places),
            rows=seen.take(seen.index.searchsorted(rows)),
            training=TrainingTargets(y=seen.y, weight=seen.weight, are_sampled=True),
        )

    def _balanced(self, given: Given, rows: Ints) -> list[OutputScores]:
        """Make the refitted model's amounts add up to those of the held-out rows.

        An early split has seen few claims, and its errors do not cancel: if it is 50%
        too low its scores double the forecasts, and if 50% too high they take off 33%.
        """
        outputs, y, means = list(self._outputs), np.asarray(given.y), None
        for j, output in enumerate(outputs):
            if output.support == (0, np.inf, False) and np.nanmin(y[:, j]) == 0:
                if means is None:
                    means = forecast_rows(self, given, rows).mean()
                seen = ~np.isnan(y[rows, j])
                if total := means.reshape(len(rows), -1)[seen, j].sum():
                    balance = float(np.nansum(y[rows, j]) / total)
                    outputs[j] = replace(output, balance=balance)
        return outputs

    def _declared(self) -> Declared:
        return declared_by(self.estimator) or Declared()

    def _refit(
        self, X: TableLike, y: Floats, splits: list[RowSplit], params: dict[str, object]
    ) -> BaseEstimator | None:
        """Return the estimator fitted on all rows, if the splits look forward in time.

        Their own models have not seen the latest rows, so they are out of date.
        """
        look_forward = all(train.max() < test.min() for train, test in splits)
        if not look_forward or not (len(splits) > 1 or self._declared().in_time_order):
            return None
        rows = np.arange(len(y))
        return fit_folds(self.estimator, X, y, [(rows, rows)], params, None)[0]

    def predict_dist(self, X: TableLike) -> Distribution:
        """Return the calibrated forecast distribution of each row.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to forecast.

        Returns
        -------
        Distribution
            A draw for each calibration row, all counted as one ensemble member. Its
            quantiles and intervals are rounded outwards, to a neighbouring draw.
        """
        check_is_fitted(self)
        models = self.estimators_ if self._refitted is None else [self._refitted]
        dists = [predict_dist(model, X) for model in models]
        if not len(dists[0]):
            return dists[0] if len(self._outputs) > 1 else dists[0].marginal(0)
        return self._calibrate_by_level(dists, self._read_groups(X))

    def _read_groups(self, X: TableLike) -> Labels | None:
        if (column := self._group_column) is None or is_empty(X):
            return None
        names = list(getattr(self, "feature_names_in_", []))
        return read_levels(X, column, "group_column", _NAME, names)

    def _calibrate_by_level(
        self, dists: list[Distribution], labels: Labels | None
    ) -> Distribution:
        """Calibrate the folds' forecasts, or one for all, by each row's level."""
        overall = [output.overall for output in self._outputs]
        if labels is None:
            return self._calibrate(dists, overall)
        parts, places = [], []
        for rows, groups in self._scores_by_level(labels):
            if any(map(operator.is_, groups, overall)):
                level = [*labels.levels, None][labels.codes[rows[0]]]
                warn_user(
                    f"Column {self._group_column!r} holds levels that no calibration "
                    f"row has, such as {level!r}, in {len(rows)} rows. They are "
                    "calibrated on all groups together, so their coverage is not "
                    "guaranteed. Merge rare levels, or calibrate on more rows."
                )
            parts.append(self._calibrate([dist[rows] for dist in dists], groups))
            places.append(rows)
        return concatenate(parts, places)

    def _scores_by_level(
        self, labels: Labels
    ) -> Iterator[tuple[Ints, list[GroupScores]]]:
        """Yield the rows of each level, and each output's scores of it or of all."""
        tables = [{g.level: g for g in output.groups} for output in self._outputs]
        known = list({level: None for table in tables for level in table})
        for i, rows in rows_by_code(level_positions(labels, known)).items():
            found = [table.get(known[i]) if i >= 0 else None for table in tables]
            pairs = zip(found, self._outputs, strict=True)
            yield rows, [group or output.overall for group, output in pairs]

    def _calibrate(
        self, dists: list[Distribution], groups: list[GroupScores]
    ) -> Distribution:
        settings = self._outputs, groups, self._keeps_zeros, self._counts_evenly
        size = sum(len(fold.ranks) for group in groups for fold in group.scores)
        calibrate = partial(calibrate_outputs, *settings)
        return combine(dists, calibrate, extra_row_size=3 * size)

    def predict_quantiles(self, X: TableLike, quantiles: ArrayLike) -> Floats:
        """Predict quantiles that err outwards from the median.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to forecast.
        quantiles : float or array-like of shape (q,)
            Levels in [0, 1]. Those within 1 / (n + 1) of 0 or 1 give a warning.

        Returns
        -------
        ndarray of shape (n_rows, q), or (n_rows,) for a scalar level
        """
        values = super().predict_quantiles(X, quantiles)
        self._warn_if_beyond(X, np.abs(2 * np.asarray(quantiles, float) - 1).max())
        return values

    def predict_interval(
        self, X: TableLike, coverage: ArrayLike = 0.9, *, shortest: bool = False
    ) -> Floats:
        """Predict central intervals with guaranteed coverage.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to forecast.
        coverage : float or array-like of shape (c,), default=0.9
            In [0, 1]. More than the calibration rows can guarantee gives a warning.
        shortest : bool, default=False
            Whether to return the shortest intervals of the calibrated distribution
            instead. They have **no guarantee**, as the calibration rows place them.

        Returns
        -------
        ndarray of shape (n_rows, 2), or (n_rows, c, 2) for a list of coverages
            Lower and upper ends, both included.
        """
        intervals = super().predict_interval(X, coverage, shortest=shortest)
        self._warn_if_beyond(X, np.asarray(coverage, float).max())
        return intervals

    def _warn_if_beyond(self, X: TableLike, coverage: float) -> None:
        if coverage <= self.max_coverage_ + LEVEL_SLACK:
            return
        used = [[output.overall for output in self._outputs]]
        if (labels := self._read_groups(X)) is not None:
            used += [groups for _, groups in self._scores_by_level(labels)]
        pairs = (pair for own in used for pair in zip(self._outputs, own, strict=True))
        output, group = min(pairs, key=lambda pair: OutputScores.most_coverage(*pair))
        most = output.most_coverage(group)
        whose = "" if group is output.overall else f" of the group {group.level!r}"
        n, first = group.n_rows, 1 + output.n_outliers
        if coverage > most + LEVEL_SLACK:
            warn_user(
                f"{n} calibration rows{whose} guarantee a coverage of at most "
                f"{most:.6g}, and levels from {first}/{n + 1} to {n + 1 - first}/"
                f"{n + 1}. The outermost values that they support are returned "
                "instead; calibrate on more rows to go further."
            )

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of ``fit``'s metadata to the estimator."""
        return fit_router(self, {"estimator": self.estimator})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):  # a prefit one need not
            inner = get_tags(self.estimator)
            tags.input_tags = inner.input_tags
            tags.target_tags.multi_output = inner.target_tags.multi_output
        return tags


def _check_target(y: ArrayLike) -> Floats:
    targets = read_target64(y, gaps=True)
    if not targets.size:
        raise ValueError("y has 0 samples.")
    if targets.ndim == 2 and (targets.shape[1] > 1 or np.isnan(targets).any()):
        return targets
    return column_or_1d(targets, warn=True)

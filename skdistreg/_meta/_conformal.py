"""Conformal calibration of any forecaster's distribution."""

from collections.abc import Sequence
from copy import copy, deepcopy
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._calibration import Diagnostics, HeldOutForecast, TrainingTargets
from .._checks import Floats, Seed, check_generator, read_target64
from .._estimators._diagnosed import DiagnosedEstimator
from .._estimators._forecaster import ForecasterMixin
from .._persistence._format import PickleMixin, input_attributes, replace_fitted
from .._table import Declared, Given, TableLike
from .._table._observed import Observed, check_row_order
from .._table._reading import Labels
from .._table._spelling import merge_spacings
from .._warning import warn_user
from ..distributions import Distribution
from ..distributions._internal import (
    LEVEL_SLACK,
    Bools,
    Support,
    combine,
    concatenate,
    conformal,
    hull,
    root_sum_squares,
)
from ._columns import match_levels, read_levels
from ._conformal_scores import (
    GroupScores,
    ScoredFold,
    check_support,
    count_rows_aside,
    group_scores,
    one_output,
    rows_by_code,
    score_fold,
    winsorise_scores,
    winsorised,
)
from ._conformal_splits import calibration_splits, groups_for
from ._held_out import forecast_rows
from ._model_selection import (
    CV,
    Split,
    fit_folds,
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

    Parameters
    ----------
    estimator : estimator
        Any forecaster of one output that :func:`predict_dist` accepts.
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
        The number n of rows that calibrate.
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
        "_scores": list[conformal.Scores],
        "_support": tuple[float, float, bool],
        "_groups": list[GroupScores],
        "_diagnostics": Diagnostics,
    }
    estimators_: list[BaseEstimator]
    n_calibration_: int
    max_coverage_: float
    _scores: list[conformal.Scores]  # of each fold, whatever the group
    _support: tuple[float, float, bool]
    _unit: float
    # These are the values for models that were stored without them.
    _refitted: BaseEstimator | None = None  # see `_refit`
    _n_outliers: int = 0
    _keeps_zeros: bool = False
    _counts_evenly: bool = False  # see `conformal.calibrate`
    _balance: float = 1.0  # see `_balancing_factor`
    _group_column: int | str | None = None
    _groups: Sequence[GroupScores] = ()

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
        y : array-like of shape (n_rows,)
            The targets.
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
        used = rows_in_use(self.estimator, params, len(targets))
        column = self.group_column
        levels = None
        if column is not None:
            levels = merge_spacings(read_levels(X, column, "group_column", _NAME))
        if isinstance(self.estimator, FrozenEstimator) or _is_prefit(self.cv):
            if idle := sorted(k for k, value in params.items() if value is not None):
                raise ValueError(
                    f"A prefit estimator is not fitted again, so {idle} "
                    "would have no effect."
                )
            rows = rng.permutation(len(targets))
            aside = count_rows_aside(self.estimator, X, targets)
            refitted = None
            models, splits = [deepcopy(self.estimator)], [(rows[:aside], rows[aside:])]
        else:
            in_time_order = self._declared().in_time_order
            splits = calibration_splits(
                self.cv, in_time_order, X, targets, groups, used, rng
            )
            params |= groups_for(self.estimator, groups, splits)
            models = fit_folds(self.estimator, X, targets, splits, params, self.n_jobs)
            refitted = self._refit(X, targets, splits, params)

        given = Given(X, targets)
        folds = [
            score_fold(model, refitted, given, (train[used[train]], test), rng)
            for model, (train, test) in zip(models, splits, strict=True)
        ]
        support = check_support(hull([fold.support for fold in folds]), targets[used])
        winsorised_targets = targets.copy()
        winsorised_targets[used] = seen = winsorised(targets[used])
        folds, n_outliers = winsorise_scores(folds, winsorised_targets)
        by_level = [] if levels is None else group_scores(folds, levels)
        n = sum(len(fold.rows) for fold in folds)
        fewest = min((group.n_rows for group in by_level), default=n)
        spread = root_sum_squares(seen - seen.mean()) / np.sqrt(len(seen))
        fitted = {
            "estimators_": models,
            "_refitted": refitted,
            "n_calibration_": n,
            "max_coverage_": _most_coverage(fewest, n_outliers),
            "_n_outliers": n_outliers,
            "_keeps_zeros": self._declared().exposure_column is not None,
            "_counts_evenly": True,
            "_balance": 1.0,
            "_scores": [fold.ranked(len(folds), slice(None)) for fold in folds],
            "_support": (support.lower.item(), support.upper.item(), support.integer),
            "_unit": float(spread or abs(seen[0]) or 1),
            "_group_column": column,
            "_groups": by_level,
        }
        other = copy(self)  # this estimator changes only once all has gone well
        replace_fitted(other, fitted | input_attributes(models[0]))
        given = Given(X, winsorised_targets)
        held = other._held_out(given, folds, levels, used)
        is_amount = fitted["_support"] == (0, np.inf, False)
        if refitted is not None and is_amount and seen.min() == 0:
            fitted["_balance"] = other._balancing_factor(given, folds)
        fitted["_diagnostics"] = Diagnostics.of(held, _NAME)
        replace_fitted(self, fitted | input_attributes(models[0]))
        return self

    def _held_out(
        self, given: Given, folds: list[ScoredFold], levels: Labels | None, used: Bools
    ) -> HeldOutForecast:
        """Forecast some calibration rows, each by the model that did not see it."""
        tests = [fold.rows[: _DIAGNOSED_ROWS // len(folds) + 1] for fold in folds]
        dists = []
        for model, rows in zip(self.estimators_, tests, strict=True):
            own = [one_output(forecast_rows(model, given, rows))] * len(folds)
            dists.append(self._calibrate_by_level(own, levels and levels[rows]))
        rows, y = np.concatenate(tests), np.asarray(given.y)[:, None]
        places = np.split(np.arange(len(rows)), np.cumsum([*map(len, tests)])[:-1])
        return HeldOutForecast(
            dist=concatenate(dists, places),
            rows=Observed(rows, y[rows], np.ones(len(rows)), None, None),
            training=TrainingTargets(
                y=y[used], weight=np.ones(used.sum()), are_sampled=True
            ),
        )

    def _balancing_factor(self, given: Given, folds: list[ScoredFold]) -> float:
        """Return what makes the refitted model's amounts add up to the held-out ones.

        An early split has seen few claims, and its errors do not cancel: if it is 50%
        too low its scores double the forecasts, and if 50% too high they take off 33%.
        """
        rows = np.concatenate([fold.rows for fold in folds])
        mean = forecast_rows(self, given, rows).mean().mean()
        return float(np.asarray(given.y)[rows].mean() / mean) if mean else 1.0

    def _declared(self) -> Declared:
        return declared_by(self.estimator) or Declared()

    def _refit(
        self, X: TableLike, y: Floats, splits: list[Split], params: dict[str, object]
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
        dists = [one_output(predict_dist(model, X)) for model in models]
        dists *= len(self.estimators_) // len(models)
        if not len(dists[0]):
            return dists[0]
        dist = self._calibrate_by_level(dists, self._read_groups(X))
        return dist if self._balance == 1 else dist * self._balance

    def _read_groups(self, X: TableLike) -> Labels | None:
        if (column := self._group_column) is None:
            return None
        names = list(getattr(self, "feature_names_in_", []))
        return read_levels(X, column, "group_column", _NAME, names)

    def _calibrate_by_level(
        self, dists: list[Distribution], labels: Labels | None
    ) -> Distribution:
        """Calibrate each fold's forecasts, by the scores of each row's level if any."""
        if labels is None:
            return self._calibrate(dists, self._scores)
        places = rows_by_code(match_levels(labels, [g.level for g in self._groups]))
        parts = []
        for i, rows in places.items():
            if i >= 0:
                group = self._groups[i]
                own = [dists[fold][rows] for fold in group.folds]
                parts.append(self._calibrate(own, group.scores))
                continue
            level = [*labels.levels, None][labels.codes[rows[0]]]
            warn_user(
                f"Column {self._group_column!r} holds levels that no calibration row "
                f"has, such as {level!r}, in {len(rows)} rows. They are calibrated on "
                "all groups together, so their coverage is not guaranteed. Merge rare "
                "levels, or calibrate on more rows."
            )
            parts.append(self._calibrate([dist[rows] for dist in dists], self._scores))
        return concatenate(parts, list(places.values()))

    def _calibrate(
        self, dists: list[Distribution], scores: list[conformal.Scores]
    ) -> Distribution:
        support = Support(*self._support)
        return combine(
            dists,
            partial(
                conformal.calibrate,
                scores=scores,
                support=support,
                unit=self._unit,
                keeps_zeros=self._keeps_zeros,
                evenly=self._counts_evenly,
            ),
            extra_row_size=3 * sum(len(fold.ranks) for fold in scores),
        )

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
        n, whose = self.n_calibration_, ""
        if (labels := self._read_groups(X)) is not None:
            found = np.unique(match_levels(labels, [g.level for g in self._groups]))
            for group in (self._groups[i] for i in found[found >= 0]):
                if group.n_rows < n:
                    n, whose = group.n_rows, f" of the group {group.level!r}"
        most, first = _most_coverage(n, self._n_outliers), 1 + self._n_outliers
        if coverage > most + LEVEL_SLACK:
            warn_user(
                f"{n} calibration rows{whose} guarantee a coverage of at most "
                f"{most:.6g}, and levels from {first}/{n + 1} to {n + 1 - first}/"
                f"{n + 1}. The outermost values that they support are returned "
                "instead; calibrate on more rows to go further."
            )

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of ``fit``'s metadata to the estimator."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):  # a prefit one need not
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _most_coverage(n_rows: int, n_outliers: int) -> float:
    return max(n_rows - 1 - 2 * n_outliers, 0) / (n_rows + 1)


def _is_prefit(cv: object) -> bool:
    return isinstance(cv, str) and cv == "prefit"


def _check_target(y: ArrayLike) -> Floats:
    targets = read_target64(y)
    if targets.ndim == 2 and targets.shape[1] > 1:
        raise ValueError(
            f"ConformalRegressor calibrates one output, but y has {targets.shape[1]}. "
            "Fit one for each column of y."
        )
    if not targets.size:
        raise ValueError("y has 0 samples.")
    return column_or_1d(targets, warn=True)

"""Split the rows, fit a model on each split, and forecast the rows held out."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    check_cv,
    cross_validate,
)
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)
from sklearn.utils.validation import has_fit_parameter

from .._checks import Bools, Floats, Ints, check_sample_weight, read_array
from .._table import Declared, Given, TableLike
from .._table._observed import check_row_order
from .._table._reading import read_table
from .._threads import callers_threads
from .._warning import each_warning_once, run_in_workers
from ..distributions import Distribution
from ..distributions._internal import concatenate
from ._wrappers import declared_by, predict_dist

RowSplit = tuple[Ints, Ints]  # the positions of training rows and of held-out rows


class Splitter(Protocol):
    """One of scikit-learn's cross-validators."""

    split: Callable[..., Iterable[RowSplit]]


CV: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]


def count_rows(X: Any) -> int:
    """Return the length of a table, sparse or not."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def indexable_table(X: TableLike, owner: str) -> TableLike:
    """Return X in a form that `select_rows` takes, leaving its content to the model."""
    if isinstance(X, Mapping) or hasattr(X, "collect"):
        read_table(X, owner)  # which says how to make a table of a dict or a query
    if hasattr(X, "__arrow_c_array__") and hasattr(X, "schema"):  # a RecordBatch
        X = read_table(X, owner).data.to_native()
    return indexable(X)[0]


def select_rows(X: Any, rows: Ints) -> Any:
    """Select rows by position from the result of ``indexable``, keeping its type."""
    return _safe_indexing(X, rows)


def list_splits(
    cv: object, X: TableLike, y: ArrayLike, groups: ArrayLike | None
) -> list[RowSplit]:
    """Return the training and held-out row numbers of each split."""
    rows = np.arange(count_rows(X))
    Given(X, y, groups=groups).group_codes(len(rows))  # which refuses missing labels
    splits = [
        (_row_numbers(rows, train), _row_numbers(rows, test))
        for train, test in check_cv(cv).split(X, y, groups)
    ]
    if any(np.isin(test, train).any() for train, test in splits):
        raise ValueError("cv must not train on the rows that it holds out.")
    splits = [(train, test) for train, test in splits if len(test)]
    if not splits:
        raise ValueError("cv gave no split that holds out a row.")
    return splits


def calibration_splits(
    cv: float | str | CV,
    in_time_order: bool,
    X: TableLike,
    y: Floats,
    groups: ArrayLike | None,
    used: Bools,
    rng: np.random.Generator,
) -> list[RowSplit]:
    """Return the splits of a conformal model, which hold out only ``used`` rows."""
    if len(y) == 1:
        raise ValueError("Cannot split 1 sample to both train and calibrate.")
    seed, looks_ahead = int(rng.integers(2**31)), in_time_order and groups is None
    if looks_ahead and isinstance(cv, Integral) and int(cv) >= 2:
        cv = TimeSeriesSplit(int(cv))
    elif looks_ahead and isinstance(cv, Real) and 0 < float(cv) < 1:
        cv = [np.split(np.arange(len(y)), [-math.ceil(float(cv) * len(y))])]
    elif isinstance(cv, Integral) and int(cv) >= 2:
        kind = KFold if groups is None else GroupKFold
        cv = kind(int(cv), shuffle=True, random_state=seed)
    elif isinstance(cv, Real) and 0 < float(cv) < 1:
        kind = ShuffleSplit if groups is None else GroupShuffleSplit
        cv = kind(1, test_size=float(cv), random_state=seed)
    elif cv is None or isinstance(cv, Real | str):
        raise ValueError(
            "cv must be a share between 0 and 1, at least 2 folds, 'prefit', a "
            f"splitter or a list of splits, got {cv!r}."
        )
    splits = list_splits(cv, X, y, groups)
    if in_time_order:
        splits = [(np.sort(train), test) for train, test in splits]
    splits = [(train, test[used[test]]) for train, test in splits]
    splits = [split for split in splits if len(split[1])]
    if not splits:
        raise ValueError("cv holds out no row whose weight is not zero.")
    if np.bincount(np.concatenate([test for _, test in splits])).max() > 1:
        raise ValueError("cv must not hold out a row more than once.")
    return splits


def _row_numbers(rows: Ints, chosen: ArrayLike) -> Ints:
    index = np.atleast_1d(chosen)
    try:
        return rows[index] if index.size else rows[:0]
    except IndexError as error:
        raise ValueError(
            f"cv must give positions among the {len(rows)} rows of X: {error}"
        ) from error


def fit_folds(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    splits: list[RowSplit],
    params: dict[str, object],
    n_jobs: int | None,
) -> list[BaseEstimator]:
    """Fit a clone on each split's training rows, with those rows of ``params``."""
    jobs = (partial(_fit_fold, model, X, y, split, params) for split in splits)
    with each_warning_once():
        return list(run_in_workers(jobs, n_jobs))


@callers_threads()
def _fit_fold(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    split: RowSplit,
    params: dict[str, object],
) -> BaseEstimator:
    results = cross_validate(
        model,
        X,
        y,
        cv=[split],
        scoring=lambda *_: 0.0,
        n_jobs=1,
        params=params,
        return_estimator=True,
        error_score="raise",
    )
    return results["estimator"][0]


def fit_router(owner: object, parts: Mapping[str, BaseEstimator]) -> MetadataRouter:
    """Return the routing of a meta-estimator's ``fit`` to that of its parts."""
    router = MetadataRouter(owner=type(owner).__name__).add_self_request(owner)
    mapping = MethodMapping().add(caller="fit", callee="fit")
    return router.add(method_mapping=mapping, **parts)


def fit_arguments(
    model: BaseEstimator,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    *,
    unasked: bool = False,
) -> dict[str, Any]:
    """Return those of the weights and groups that a model's ``fit`` takes, by name.

    They go to the last step of a Pipeline, and a search gets the groups if its splitter
    uses them. Under metadata routing, unless they are to come ``unasked``, the model
    must have requested the groups, and must not have declined the weights.
    """
    prefix, is_routed = "", get_config()["enable_metadata_routing"]
    while isinstance(model, Pipeline | TransformedTargetRegressor) and not is_routed:
        if isinstance(model, Pipeline):
            step, model = model.steps[-1]
            prefix += f"{step}__"
        else:
            model = model.regressor
    if is_routed and not unasked:
        routing = get_routing_for_object(model)
        own = routing.fit.requests if isinstance(routing, MetadataRequest) else {}
        sample_weight = None if own.get("sample_weight") is False else sample_weight
        takes_groups = routing.consumes("fit", ["groups"])
    else:
        splitter = get_routing_for_object(getattr(model, "cv", None))
        takes_groups = has_fit_parameter(model, "groups")
        takes_groups = takes_groups or splitter.consumes("split", ["groups"])
    given = {"sample_weight": sample_weight, "groups": groups if takes_groups else None}
    return {prefix + name: value for name, value in given.items() if value is not None}


def rows_in_use(model: object, params: Mapping[str, Any], n_rows: int) -> Bools:
    """Tell which rows have weight, under whatever name it reaches the model's fit."""
    routing = get_config()["enable_metadata_routing"]
    aliases = _weight_aliases(get_routing_for_object(model)) if routing else set()
    used = np.ones(n_rows, dtype=bool)
    for name, value in params.items():
        if name in aliases or name.rpartition("__")[2] == "sample_weight":
            used &= check_sample_weight(value, n_rows, name) > 0
    return used


def _weight_aliases(routing: MetadataRequest | MetadataRouter) -> set[object]:
    if isinstance(routing, MetadataRequest):
        return {routing.fit.requests.get("sample_weight")}
    return set().union(*(_weight_aliases(route.router) for _, route in routing))


def cross_val_predict_dist(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    *,
    cv: CV | None = None,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    params: dict[str, object] | None = None,
) -> Distribution:
    """Forecast every row with a model that was fitted without it.

    Parameters
    ----------
    model : estimator
        Anything that :func:`predict_dist` accepts once it is fitted. It is cloned.
    X : array-like of shape (n, n_features)
        An array, a sparse matrix, or a pandas or polars frame.
    y : array-like of shape (n,) or (n, k)
        The targets.
    cv : int, splitter or iterable of (train, test), default=None
        As in scikit-learn, with 5 unshuffled folds by default. Every row must be in
        exactly one test set, and not in that split's training set.
    groups : array-like of shape (n,), default=None
        Group labels for the splitter. For the model's ``fit`` to get them too, as it
        should if it is to forecast new groups, add them to ``params``. With metadata
        routing, either place serves both.
    n_jobs : int, default=None
        Folds to fit in parallel.
    params : dict, default=None
        Arguments of ``fit``, such as ``sample_weight``. Those with one entry per row
        are split with the rows.

    Returns
    -------
    Distribution
        The n forecasts in the order of X. It keeps the fitted folds in memory.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import MDNRegressor, cross_val_predict_dist
    >>> X, y = load_diabetes(return_X_y=True)
    >>> dist = cross_val_predict_dist(MDNRegressor(max_iter=2), X, y, cv=2)
    >>> dist.crps(y).shape
    (442,)
    """
    arguments = model, X, y, cv, groups, n_jobs, params
    return concatenate(*_forecast_folds(*arguments, is_partition=True))


def backtest_dist(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    *,
    cv: CV,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    params: dict[str, object] | None = None,
) -> tuple[Distribution, Ints]:
    """Forecast the test rows of each split with a model fitted on its training rows.

    Unlike :func:`cross_val_predict_dist`, it takes splits that test only some of the
    rows, as ``TimeSeriesSplit`` does, or that test a row several times.

    Parameters
    ----------
    model, X, y, groups, n_jobs, params
        As in :func:`cross_val_predict_dist`.
    cv : int, splitter or iterable of (train, test)
        The splits. None of them may train on a row that it tests. If the model has
        ``validation_split="last"``, an int means ``TimeSeriesSplit``.

    Returns
    -------
    dist : Distribution
        One forecast for each test row of each split, split after split. It keeps the
        fitted models in memory.
    rows : ndarray of shape (len(dist),)
        The position in X of the row that each forecast is for.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import BayesianRidge
    >>> from sklearn.model_selection import TimeSeriesSplit
    >>> from skdistreg import backtest_dist
    >>> X, y = load_diabetes(return_X_y=True)
    >>> dist, rows = backtest_dist(BayesianRidge(), X, y, cv=TimeSeriesSplit(3))
    >>> rows[[0, -1]], dist.crps(y[rows]).shape
    (array([112, 441]), (330,))
    """
    if isinstance(cv, Integral) and (declared_by(model) or Declared()).in_time_order:
        cv = TimeSeriesSplit(int(cv))
    dists, tests = _forecast_folds(model, X, y, cv, groups, n_jobs, params)
    rows = np.concatenate(tests)
    places = np.split(np.arange(len(rows)), np.cumsum([*map(len, tests)])[:-1])
    return concatenate(dists, places), rows


def _forecast_folds(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    cv: CV | None,
    groups: ArrayLike | None,
    n_jobs: int | None,
    params: dict[str, object] | None,
    is_partition: bool = False,
) -> tuple[list[Distribution], list[Ints]]:
    """Return the forecasts of each split's test rows, and those rows."""
    params = dict(params or {})
    if get_config()["enable_metadata_routing"]:
        groups = cast(ArrayLike, params.pop("groups", groups))
        params |= fit_arguments(model, None, groups)
    check_row_order(X, {"y": y, "groups": groups} | params)
    read_array(y, "y")  # another library's model might use masked values
    X, y, groups = indexable(indexable_table(X, type(model).__name__), y, groups)
    splits = list_splits(cv, X, y, groups)
    tests = [test for _, test in splits]
    counts = np.bincount(np.concatenate(tests), minlength=count_rows(X))
    if is_partition and np.any(counts != 1):
        raise ValueError(
            "cv must be a partition, with every row in exactly one test set, but "
            f"{np.sum(counts == 0)} rows are in none and {np.sum(counts > 1)} are in "
            "several. Use a splitter such as KFold, or backtest_dist."
        )
    pairs = zip(fit_folds(model, X, y, splits, params, n_jobs), tests, strict=True)
    return [predict_dist(fitted, select_rows(X, test)) for fitted, test in pairs], tests

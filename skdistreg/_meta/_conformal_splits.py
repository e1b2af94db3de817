"""Choose the rows on which a conformal model trains, and those that calibrate it."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

from .._checks import Bools, Floats
from .._table import TableLike
from ._model_selection import CV, RowSplit, groups_keyword, list_splits


def calibration_splits(
    cv: float | str | CV,
    in_time_order: bool,
    X: TableLike,
    y: Floats,
    groups: ArrayLike | None,
    used: Bools,
    rng: np.random.Generator,
) -> list[RowSplit]:
    """Return the splits that ``cv`` stands for; only the ``used`` rows are held out."""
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


def groups_for(
    model: BaseEstimator, groups: ArrayLike | None, splits: list[RowSplit]
) -> dict[str, object]:
    """Return the argument that gives a model the groups, if it can hold one out."""
    if groups is None or (keyword := groups_keyword(model)) is None:
        return {}
    labels = np.asarray(groups)
    several = all(np.any(labels[train] != labels[train[:1]]) for train, _ in splits)
    return {keyword: groups} if several else {}

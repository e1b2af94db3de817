"""The forecasts of other libraries' models, found by their methods alone."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._checks import check_finite
from .._table import TableLike
from ..distributions import Distribution
from ..distributions._internal import Family, lazy, parametric_block

Reader = Callable[[Any, TableLike], Distribution]

# Each quantile stands for the levels nearest to its own, so that asking the result for
# a multiple of 0.005 gives the model's own answer.
_CUTS = np.r_[0, np.arange(0.5, 200) / 200, 1]
_LEVELS = ((_CUTS[:-1] + _CUTS[1:]) / 2).round(5)


def find_reader(model: object) -> Reader | None:
    """Return the function that gets a model's forecasts, if the model has any."""
    if hasattr(model, "predict_dist"):
        return partial(read_object, method="predict_dist")
    if hasattr(model, "pred_dist"):
        return partial(read_object, method="pred_dist")
    predict = getattr(model, "predict", None)
    arguments = inspect.signature(predict).parameters if callable(predict) else ()
    if "quantiles" in arguments:
        return _read_quantiles
    return _read_normal if "return_std" in arguments else None


def read_object(model: object, X: TableLike, method: str) -> Distribution:
    """Read a Distribution, a frozen one of scipy.stats, or NGBoost's wrapper of one."""
    result = getattr(model, method)(X)
    if isinstance(result, Distribution):
        return result
    for frozen in (result, getattr(result, "dist", None)):
        if isinstance(getattr(frozen, "dist", None), Family):
            return _from_scipy(frozen, f"{type(model).__name__}'s parameters")
    raise ValueError(
        f"{type(model).__name__}.{method} must return a skdistreg Distribution, or a "
        f"frozen scipy.stats distribution of one output, got {type(result).__name__}. "
        "Wrap the model with ForecasterMixin."
    )


def _from_scipy(frozen: Any, name: str) -> Distribution:
    given = [check_finite(p, name) for p in (*frozen.args, *frozen.kwds.values())]
    arrays = np.broadcast_arrays(*given)
    if not arrays or arrays[0].ndim != 1:
        raise ValueError(f"{name} must hold one value for each row.")
    if np.isnan(frozen.support()).any():
        raise ValueError(f"{name} are not valid for its {frozen.dist.name} family.")
    args, named = arrays[: len(frozen.args)], arrays[len(frozen.args) :]
    kwds = dict(zip(frozen.kwds, named, strict=True))
    source = partial(parametric_block, frozen.dist, args, kwds)
    return lazy(source, len(arrays[0]), row_size=512)


def _read_quantiles(model: Any, X: TableLike) -> Distribution:
    # A forest's forecast is a set of training targets, so it is read as draws.
    values = np.asarray(model.predict(X, quantiles=_LEVELS.tolist()))
    if values.shape[1:] != _LEVELS.shape:
        raise ValueError(
            f"{type(model).__name__}.predict(X, quantiles=) must return one column for "
            f"each of {len(_LEVELS)} levels, for one output, got shape {values.shape}. "
            "Wrap the model with ForecasterMixin."
        )
    return Distribution.from_draws(np.sort(values), np.diff(_CUTS))


def _read_normal(model: Any, X: TableLike) -> Distribution:
    result = model.predict(X, return_std=True)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ValueError(
            f"{type(model).__name__}.predict(X, return_std=True) must return a pair, "
            f"the means and the standard deviations, got {type(result).__name__}."
        )
    return Distribution.from_normal(*result)

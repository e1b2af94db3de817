"""The forecasts of other libraries' models, found by their methods alone."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import WhiteKernel

from .._checks import check_finite
from .._table import TableLike
from .._warning import warn_user
from ..distributions import Distribution
from ..distributions._internal import (
    BackTransformed,
    Family,
    Parametric,
    lazy,
    map_blocks,
)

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
    result, owner = getattr(model, method)(X), type(model).__name__
    if isinstance(result, Distribution):
        return result
    for frozen in (result, getattr(result, "dist", None)):
        if isinstance(getattr(frozen, "dist", None), Family):
            return _from_scipy(frozen, owner)
    kind = type(result).__name__
    # scipy.stats' new Normal, and NGBoost's LogitNormal, wrap no frozen distribution.
    if kind in ("Normal", "LogitNormal") and hasattr(result, "sigma"):
        normal = _from_scipy(stats.norm(result.mu, result.sigma), owner)
        expit = partial(BackTransformed, inverse=special.expit, forward=special.logit)
        return normal if kind == "Normal" else map_blocks(normal, expit)
    if hasattr(result, "icdf") and hasattr(result, "ccdf"):
        raise ValueError(
            f"{owner}.{method} returned one of scipy.stats' new random "
            f"variables, {kind}, of which only Normal can be read. Return the frozen "
            "distribution of that family, such as stats.gamma(a), or pass its icdf to "
            "Distribution.from_quantiles."
        )
    raise ValueError(
        f"{owner}.{method} must return a skdistreg Distribution, or a "
        f"frozen scipy.stats distribution of one output, got {kind}. "
        "Wrap the model with ForecasterMixin."
    )


def _from_scipy(frozen: Any, owner: str) -> Distribution:
    name = f"{owner}'s parameters"
    given = [check_finite(p, name) for p in (*frozen.args, *frozen.kwds.values())]
    arrays = np.broadcast_arrays(*given)
    if not arrays or arrays[0].ndim != 1:
        raise ValueError(f"{name} must hold one value for each row.")
    args, named = arrays[: len(frozen.args)], arrays[len(frozen.args) :]
    kwds = dict(zip(frozen.kwds, named, strict=True))
    if isinstance(frozen.dist, type(stats.norm)):
        normal = dict(zip(("loc", "scale"), args, strict=False)) | kwds
        if np.all(normal.get("scale", 1) >= 0):
            return _normal(normal.get("loc", 0), normal.get("scale", 1), owner)
    with np.errstate(invalid="ignore"):
        if np.isnan(frozen.support()).any():
            raise ValueError(
                f"{name} are not valid for its {frozen.dist.name} family. A scale, for "
                "example, must be above 0."
            )
    source = partial(Parametric, frozen.dist, args, kwds)
    return lazy(source, len(arrays[0]), row_size=512)


def _normal(mean: ArrayLike, std: ArrayLike, owner: str) -> Distribution:
    dist = Distribution.from_normal(mean, std)
    if not np.any(std):
        warn_user(
            f"All standard deviations of {owner} are 0, so its forecasts are single "
            "points. Put ResidualRegressor around it to get a distribution."
        )
    return dist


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
    if isinstance(model, GaussianProcessRegressor) and not any(
        isinstance(kernel, WhiteKernel)
        for kernel in [model.kernel, *model.get_params().values()]
    ):
        warn_user(
            "The standard deviation of GaussianProcessRegressor leaves out the noise "
            "alpha, so its forecasts are too narrow. Add a WhiteKernel to its kernel."
        )
    return _normal(result[0], result[1], type(model).__name__)

"""scikit-learn regressors that predict whole conditional distributions."""

import importlib
import typing

from . import distributions, metrics
from ._censoring import censored_target
from ._estimators._additive import AdditiveRegressor
from ._estimators._crps import CRPSRegressor, WeightedCRPSRegressor
from ._estimators._dense import DENSERegressor
from ._estimators._forecaster import ForecasterMixin
from ._estimators._kernel import KernelCRPSRegressor
from ._estimators._mixture import DeepEnsembleRegressor, MDNRegressor
from ._estimators._neighbors import NeighborsCRPSRegressor
from ._meta._conformal import ConformalRegressor
from ._meta._distributional import DistributionalRegressor
from ._meta._model_selection import backtest_dist, cross_val_predict_dist
from ._meta._pooled import PooledRegressor
from ._meta._residual import ResidualRegressor
from ._meta._statistic import StatisticRegressor
from ._meta._wrappers import predict_dist
from ._storage._file import load, save
from ._torch import require_torch as _require_torch
from ._version import __version__

if typing.TYPE_CHECKING:
    from . import datasets, losses, nn, plots

__all__ = [
    "AdditiveRegressor",
    "CRPSRegressor",
    "ConformalRegressor",
    "DENSERegressor",
    "DeepEnsembleRegressor",
    "DistributionalRegressor",
    "ForecasterMixin",
    "KernelCRPSRegressor",
    "MDNRegressor",
    "NeighborsCRPSRegressor",
    "PooledRegressor",
    "ResidualRegressor",
    "StatisticRegressor",
    "WeightedCRPSRegressor",
    "__version__",
    "backtest_dist",
    "censored_target",
    "cross_val_predict_dist",
    "datasets",
    "distributions",
    "load",
    "losses",
    "metrics",
    "nn",
    "plots",
    "predict_dist",
    "save",
]

# Pickles name the public path.
ConformalRegressor.__module__ = ResidualRegressor.__module__ = __name__
StatisticRegressor.__module__ = __name__


def __getattr__(name: str) -> object:
    """Import, when they are first used, the modules that a forecast does not need."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in ("losses", "nn"):
        _require_torch(f"skdistreg.{name}")
    return importlib.import_module(f".{name}", __name__)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

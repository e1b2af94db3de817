"""scikit-learn regressors that predict whole conditional distributions."""

from . import datasets, distributions, losses, metrics, nn, plots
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
from ._persistence._file import load, save
from ._version import __version__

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

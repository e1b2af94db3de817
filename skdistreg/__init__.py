"""scikit-learn regressors that predict whole conditional distributions."""

from ._conformal import ConformalRegressor
from ._model_selection import cross_val_predict_dist
from ._wrappers import predict_dist

__all__ = ["ConformalRegressor", "cross_val_predict_dist", "predict_dist"]

ConformalRegressor.__module__ = __name__  # pickles name the public path

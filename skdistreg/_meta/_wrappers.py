"""Forecasts from inside scikit-learn's meta-estimators."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._estimators._foreign import Reader, find_reader
from .._table import Declared, TableLike
from .._warning import warn_user
from ..distributions import Distribution
from ..distributions._internal import BackTransformed, apply_map, map_blocks


@dataclass(frozen=True)
class Unwrapped:
    """A forecaster, and the transformers around it from the outside inwards."""

    estimator: BaseEstimator
    read: Reader  # takes the estimator and X, and returns the forecast
    feature_steps: list[BaseEstimator]
    target_steps: list[BaseEstimator]


def unwrap(model: Any) -> Unwrapped:
    """Take a fitted nesting of meta-estimators apart."""
    feature_steps: list[BaseEstimator] = []
    target_steps: list[BaseEstimator] = []
    while True:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif read := find_reader(model):
            return Unwrapped(model, read, feature_steps, target_steps)
        elif isinstance(model, Pipeline):
            check_is_fitted(model)
            *steps, model = (step for _, step in model.steps)
            # This leaves out "passthrough", None and samplers, which act in fit only.
            feature_steps += [step for step in steps if hasattr(step, "transform")]
        elif isinstance(model, TransformedTargetRegressor):
            check_is_fitted(model)
            target_steps.append(model.transformer_)
            model = model.regressor_
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif hasattr(model, "refit") and hasattr(model, "estimator"):
            check_is_fitted(model)
            raise ValueError(
                f"This {type(model).__name__} kept no best_estimator_ to forecast "
                "with. Fit it with refit=True, or with the name of a score."
            )
        else:
            raise ValueError(
                f"{type(model).__name__} does not predict a distribution: it has no "
                "predict_dist, pred_dist, predict(return_std=) or predict(quantiles=). "
                "Put ResidualRegressor around it, or wrap it with ForecasterMixin."
            )


def declared_by(model: object) -> Declared | None:
    """Return what a model, wrapped or not, is told about the data; None if not ours."""
    if own := getattr(model, "__skdistreg_declared__", None):
        return own()
    if isinstance(model, Pipeline):
        return declared_by(model.steps[-1][1])
    names = "best_estimator_", "regressor", "estimator"
    inner = next((m for n in names if (m := getattr(model, n, None)) is not None), None)
    return None if inner is None else declared_by(inner)


def predict_dist(model: object, X: TableLike) -> Distribution:
    """Return the forecast distributions of an estimator, wrapped or not.

    Parameters
    ----------
    model : fitted estimator
        Any model with ``predict_dist``, NGBoost's ``pred_dist``, quantile-forest's
        ``predict(X, quantiles=)`` or scikit-learn's ``predict(X, return_std=True)``,
        tried in that order. It may be inside any nesting of ``Pipeline``,
        ``TransformedTargetRegressor``, fitted searches and ``FrozenEstimator``.
        A transform of the target must be monotone, and map each output on its own.
    X : array-like of shape (n, n_features)
        The rows to forecast, as ``model.predict`` takes them.

    Returns
    -------
    Distribution
        The n forecasts. Everything, the density too, is in the original units.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skdistreg import MDNRegressor, predict_dist
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), MDNRegressor(max_iter=2)).fit(X, y)
    >>> predict_dist(model, X[:3]).interval(0.9).shape
    (3, 2)
    """
    parts = unwrap(model)
    for step in parts.feature_steps:
        X = step.transform(X)
    dist = parts.read(parts.estimator, X)
    for step in reversed(parts.target_steps):
        if len(dist) and _mixes_outputs(step, dist[:1]):
            raise ValueError(
                f"The target's {type(step).__name__} mixes the outputs, so the "
                "forecast cannot be brought back to their units. Use a transform that "
                "maps each column of y on its own."
            )
        _warn_if_columns_lose_their_meaning(parts.estimator, step)
        maps = {"inverse": step.inverse_transform, "forward": step.transform}
        dist = map_blocks(dist, partial(BackTransformed, **maps))
    return dist


def _warn_if_columns_lose_their_meaning(
    model: BaseEstimator, step: BaseEstimator
) -> None:
    """Warn if an exposure or an offset refers to a target that ``step`` transformed."""
    declared = declared_by(model) or Declared()
    if declared.exposure_column is not None:
        images = apply_map(
            step.inverse_transform, np.array([[[0.0, 1.0, 2.0]]])
        ).ravel()
        if not np.allclose(images, images[1] * np.arange(3), atol=0):
            warn_user(
                "exposure_column makes the mean of the transformed target proportional "
                "to the exposure, so the forecasts of y itself are not. Drop the "
                "transform; the estimator chooses a scale for a skewed target itself."
            )
    # An offset can be given in the units of a known function, such as the logarithm.
    if declared.offset_column is not None and not hasattr(step, "func"):
        warn_user(
            "offset_column is subtracted from the target after "
            f"{type(step).__name__} has changed its units. Drop the transform."
        )


def _mixes_outputs(step: BaseEstimator, row: Distribution) -> bool:
    """Tell whether moving some outputs of a forecast moves the others' images."""
    width = getattr(step, "n_features_in_", None)
    if width == 1:
        return False
    centre = row.median().reshape(-1, 1)
    k = len(centre)
    if width not in (None, k):
        return True
    # Any two output numbers differ in a bit, so each moves without the other.
    bits = (np.arange(k)[:, None] >> np.arange(k.bit_length())) % 2
    moved = np.hstack([bits, 1 - bits])
    probes = np.hstack([centre, centre + 0.01 * (1 + abs(centre)) * moved])
    images = apply_map(step.inverse_transform, probes[None])[0]
    with np.errstate(invalid="ignore"):
        change = abs(images[:, 1:] - images[:, :1])
        rounding = 1e-4 * change.max(axis=1, keepdims=True) + 1e-12 * abs(images[:, :1])
    return bool((change > rounding)[moved == 0].any())

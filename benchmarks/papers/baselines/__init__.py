"""The methods that the two papers compare with, and that skdistreg does not offer."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.preprocessing import StandardScaler

from benchmarks.common.problems import Problem, Table
from benchmarks.papers.baselines.bnn_lv import fit_bnn_lv
from benchmarks.papers.baselines.pbp_mv import fit_pbp_mv


class Standardised:
    """Give a baseline standardised numbers, and its forecast the target's units.

    ``fit`` takes (X, y, seed) and returns the function that forecasts.
    """

    def __init__(self, fit: Callable[..., Any], problem: Problem) -> None:
        self._fit, self._problem = fit, problem

    def fit(self) -> "Standardised":
        X, y = self._problem.X, self._problem.y
        self._scaler, self._units = StandardScaler().fit(X), (y.mean(), y.std())
        target = (y - y.mean()) / y.std()
        self._predict = self._fit(
            self._scaler.transform(X), target, self._problem.split
        )
        return self

    def predict_dist(self, X: Table) -> Any:
        return self._predict(self._scaler.transform(X)).rescale(*self._units)


# Those that Kelen et al. score on the UCI benchmark. DISCO is among the recipes.
BASELINES = {
    "paper_BNN_LV": partial(Standardised, fit_bnn_lv),
    "paper_PBP_MV": partial(Standardised, fit_pbp_mv),
}

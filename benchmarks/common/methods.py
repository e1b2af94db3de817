"""skdistreg's own methods, as the benchmark runs them.

An entry of ``CONFIGURATIONS`` names a "class" in ``skdistreg``, and may give its
"params". Every estimator also gets the split as its seed, the data set's declared
target parameters, and the CPU as its device.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import skdistreg
from benchmarks.common.problems import Problem

CONFIGURATIONS: dict[str, dict[str, Any]] = {
    "weighted": {"class": "WeightedCRPSRegressor"},
    "crps": {"class": "CRPSRegressor"},
    "mdn": {"class": "MDNRegressor"},
    "deep_ensemble": {"class": "DeepEnsembleRegressor"},
    "dense": {"class": "DENSERegressor"},
    "neighbors": {"class": "NeighborsCRPSRegressor"},
    "kernel": {"class": "KernelCRPSRegressor"},
    "additive": {"class": "AdditiveRegressor"},
    "pooled": {"class": "PooledRegressor"},
    "distributional": {"class": "DistributionalRegressor"},
}
ESTIMATORS = {name: entry["class"] for name, entry in CONFIGURATIONS.items()}

# The default WeightedCRPSRegressor with one ingredient taken out.
ABLATIONS: dict[str, dict[str, Any]] = {
    "without_soap": {"solver": "adam"},
    "without_embedding": {"embed_features": False},
    "without_conditioning": {"condition_features": False},
    "without_shortcuts": {"shortcuts": False},
    "without_averaging": {"average_weights": False},
    "without_calibration": {"calibrate": False},
    "without_members": {"n_members": 1},
}
for name, params in ABLATIONS.items():
    CONFIGURATIONS[name] = {"class": "WeightedCRPSRegressor", "params": params}


class Configured:
    """An estimator set up for one problem; ``fit`` returns the fitted estimator."""

    def __init__(self, configuration: dict[str, Any], problem: Problem) -> None:
        estimator = getattr(skdistreg, configuration["class"])()
        shared = {"random_state": problem.split, **problem.target_params}
        if "device" in estimator.get_params():
            shared["device"] = "cpu"
        params = configuration.get("params", {})
        self._estimator = estimator.set_params(**shared | params)
        self._problem = problem

    def fit(self) -> Any:
        return self._estimator.fit(self._problem.X, self._problem.y)


METHODS: dict[str, Callable[[Problem], Configured]] = {
    name: partial(Configured, entry) for name, entry in CONFIGURATIONS.items()
}

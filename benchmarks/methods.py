"""skdistreg's own methods, as the benchmark runs them.

An entry of ``CONFIGURATIONS`` has these keys, of which only the first is required:

class
    The name of an estimator in ``skdistreg``.
params
    Its parameters, or a function from the ``Problem`` to them.
validate_on_tail
    Whether the last 20% of the training rows are passed as ``X_val`` and ``y_val``.

Every estimator also gets the split as its seed, the data set's declared target
parameters, and the CPU as its device.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import skdistreg
from benchmarks.problems import Problem, take

CONFIGURATIONS: dict[str, dict[str, Any]] = {
    "weighted": {"class": "WeightedCRPSRegressor"},
    "crps": {"class": "CRPSRegressor"},
    "mdn": {"class": "MDNRegressor"},
    "deep_ensemble": {"class": "DeepEnsembleRegressor"},
    "dense": {"class": "DENSERegressor"},
    "neighbors": {"class": "NeighborsCRPSRegressor"},
    "pooled": {"class": "PooledRegressor"},
}


class Configured:
    """An estimator set up for one problem; ``fit`` returns the fitted estimator."""

    def __init__(self, configuration: dict[str, Any], problem: Problem) -> None:
        estimator = getattr(skdistreg, configuration["class"])()
        shared = {"random_state": problem.split, **problem.target_params}
        if "device" in estimator.get_params():
            shared["device"] = "cpu"
        params = configuration.get("params", {})
        params = params(problem) if callable(params) else params
        self._estimator = estimator.set_params(**shared | params)
        self._validate_on_tail = configuration.get("validate_on_tail", False)
        self._problem = problem

    def fit(self) -> Any:
        X, y = self._problem.X, self._problem.y
        if not self._validate_on_tail:
            return self._estimator.fit(X, y)
        cut = round(0.8 * len(y))
        head, tail = slice(cut), slice(cut, None)
        return self._estimator.fit(
            take(X, head), y[head], X_val=take(X, tail), y_val=y[tail]
        )


METHODS: dict[str, Callable[[Problem], Configured]] = {
    name: partial(Configured, entry) for name, entry in CONFIGURATIONS.items()
}

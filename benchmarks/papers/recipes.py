"""The networks of Kelen et al. (ICLR 2025) in their published settings.

They are skdistreg's estimators with its additions switched off, trained as the authors'
scripts train them (their Appendix C.5). docs/papers.rst lists what still differs.
"""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.common.problems import Problem, Table, take
from benchmarks.papers.baselines.disco import DiscoRegressor
from benchmarks.papers.baselines.wcrps import PublishedWeightedRegressor
from skdistreg import (
    CRPSRegressor,
    DeepEnsembleRegressor,
    MDNRegressor,
    WeightedCRPSRegressor,
)
from skdistreg._checks import Floats

SMALL_SETS = ["boston", "concrete", "energy", "yacht"]
MAX_EPOCHS = 1000
PATIENCE = 50  # epochs
FORECAST_DRAWS = 1000  # over all members and heads

PLAIN = {
    "n_members": 1,
    "hidden_layer_sizes": (50, 50),
    "shortcuts": False,
    "embed_features": False,
    "condition_features": False,
    "solver": "adam",
    "learning_rate": 1e-3,
    "learning_rate_schedule": "constant",
    "average_weights": False,
    "calibrate": False,
    "device": "cpu",
}
RELU = {"activation": "relu", "layer_norm": False}
FIVE = {"n_members": 5}
# The authors' script starts the posterior as wide as the prior, and then ignores that.
BAYESIAN = {"bayesian": True, "kl_weight": 0.0, "weight_noise": 0.1}


def sampler(n_draws: int = 100, **counts: int) -> dict[str, Any]:
    """Return a sampling network's settings, given its members, heads and layers."""
    return counts | {
        "hidden_layer_sizes": (50,),
        "sampler_layer_sizes": (50,),
        "noise_dim": 100,
        "n_draws": n_draws,
        "n_predict_draws": max(2, FORECAST_DRAWS // math.prod(counts.values())),
    }


ONE_HEAD = {"n_heads": 1, "hidden_layer_sizes": ()}
HEADS = {"n_heads": 20}
LAYERED = HEADS | {"n_head_layers": 10}
SETTINGS: dict[str, tuple[type, dict[str, Any]]] = {
    "CRPS": (CRPSRegressor, sampler()),
    "WCRPS": (PublishedWeightedRegressor, sampler() | ONE_HEAD),
    "WCRPS_mh": (WeightedCRPSRegressor, sampler(20, **HEADS)),
    "WCRPS_lmh": (WeightedCRPSRegressor, sampler(**LAYERED)),
    "WCRPS_e": (PublishedWeightedRegressor, sampler(**FIVE) | ONE_HEAD),
    "WCRPS_e_mh": (WeightedCRPSRegressor, sampler(**HEADS, **FIVE)),
    "WCRPS_e_lmh": (WeightedCRPSRegressor, sampler(**LAYERED, **FIVE)),
    "Ensembles": (DeepEnsembleRegressor, RELU | FIVE),
    "Ensembles_gelu": (DeepEnsembleRegressor, FIVE),
    "MDN": (MDNRegressor, {"n_components": 100}),
    "MDN_relu": (MDNRegressor, RELU | {"n_components": 100}),
    "MDN_bnn": (MDNRegressor, BAYESIAN | RELU | {"n_components": 100}),
    "MDN_bnn_gelu": (MDNRegressor, BAYESIAN | {"n_components": 100}),
    "SHR": (MDNRegressor, RELU | {"n_components": 1}),
    "BNN": (MDNRegressor, BAYESIAN | RELU | {"n_components": 1}),
    "Dropout": (
        DeepEnsembleRegressor,
        RELU | {"hidden_layer_sizes": (50,), "dropout": 0.01},
    ),
    **{
        f"DISCO_{gamma:g}": (DiscoRegressor, sampler(2) | {"gamma": gamma})
        for gamma in (0.0, 0.25, 0.5)
    },
    **{
        f"WCRPS_{n}_draws": (PublishedWeightedRegressor, sampler(n) | ONE_HEAD)
        for n in (2, 5, 20)
    },
}


def train_to_best_nll(
    model: Any, X: Table, y: Floats, X_val: Table, y_val: Floats
) -> Any:
    """Train epoch by epoch, and return the model as it was at its best held-out NLL.

    A better NLL resets the patience, and so does a better CRPS if that is the loss.
    """
    follows_crps = type(model) is CRPSRegressor or isinstance(
        model, WeightedCRPSRegressor
    )
    best, least_nll, least_crps, last_gain = model, np.inf, np.inf, 0
    for epoch in range(1, MAX_EPOCHS + 1):
        model.partial_fit(X, y)
        forecast = model.predict_dist(X_val)
        nll = -forecast.logpdf(y_val).mean()
        crps = forecast.crps(y_val).mean() if follows_crps else np.inf
        if nll < least_nll:
            best, least_nll, last_gain = copy.deepcopy(model), nll, epoch
        if crps < least_crps:
            least_crps, last_gain = crps, epoch
        if epoch - last_gain >= PATIENCE:
            break
    return best


class Recipe:
    """A published network, which validates on the last fifth of the training rows."""

    def __init__(self, kind: type, settings: dict[str, Any], problem: Problem) -> None:
        n_with_test_rows = len(problem.y) / 0.9
        self.problem = problem
        self.model = kind(
            **PLAIN | settings | problem.target_params,
            batch_size=max(int(n_with_test_rows**0.5) - 5, 1),
            weight_decay=1e-4 if problem.dataset in SMALL_SETS else 1e-6,
            random_state=problem.split,
        )

    def fit(self) -> Any:
        X, y = self.problem.X, self.problem.y
        cut = int(0.8 * len(y))
        head, tail = slice(cut), slice(cut, None)
        return train_to_best_nll(
            self.model, take(X, head), y[head], take(X, tail), y[tail]
        )


# The prefix keeps "paper_MDN" and "mdn" apart where file names ignore case.
RECIPES: dict[str, Callable[[Problem], Recipe]] = {
    f"paper_{name}": partial(Recipe, *entry) for name, entry in SETTINGS.items()
}

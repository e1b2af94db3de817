"""Bring the stored kernel of formats 2 and 3 to format 4."""

from typing import Any

import numpy as np
from scipy.special import expit

State = dict[str, Any]


def from_format_3(kind: type, state: State) -> State:
    """Convert the attributes of any estimator; one without a kernel is left alone."""
    predictor = state.get("_model", {}).get("predictor", {})
    if not (old := predictor.get("ensemble")):
        return state
    owner = old["columns"]["ramp_columns"]
    ensemble = old | {
        "processes": [_process(process, owner) for process in old["processes"]],
        "cells": [_cell(**cell) for cell in old["cells"]],
        "n_neighbors": 24,
    }
    predictor = predictor | {"ensemble": ensemble}
    return state | {"_model": state["_model"] | {"predictor": predictor}}


def _cell(solutions: list[State], **rest: object) -> State:
    names = "coefficients", "left_out"
    return rest | {name: np.stack([own[name] for own in solutions]) for name in names}


def _process(process: State, ramp_columns: np.ndarray) -> State:
    """Turn the unknowns of tuning into the weights that they stood for."""
    old = process["weights"]
    logs = old["term_scale"] + old["column_scale"] + old["scale"]
    scale = np.exp(np.minimum(logs, 7.0)) / logs.shape[1] ** 0.5
    d, levels = len(old["column_trend"]), old.get("level_amplitude", [])
    slopes = old.get("amplitude_slope", np.zeros((d, len(scale))))
    weights = {
        "scale": scale,
        "rank_share": expit(old["rank_share"]),
        "amplitude": np.insert(old["amplitude"], 2, levels)[None],
        "amplitude_slope": np.insert(slopes, np.full(len(levels), 2), 0.0, axis=1),
        "noise": old["noise"][None],
        "noise_slope": old.get("noise_slope", np.zeros(d))[:, None],
        "trend": np.exp(old["trend"] + old["column_trend"])[None] / d**0.5,
    }
    shapes = ["matern", "exponential", *["gaussian"] * len(levels)]
    if "rotation" in old:
        weights["rotation"] = old["rotation"]
    if "additive" in old:
        heights = np.exp(old["additive"] + old["column_additive"]) / d**0.5
        weights["additive"] = heights[None, ramp_columns]
        weights["ramp_scale"] = scale[2:, ramp_columns]
        shapes.append("exponential")
    return process | {"weights": weights, "shapes": shapes}

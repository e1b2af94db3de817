"""Bring the attributes of a stored estimator from format 3 to format 4."""

import math
import re
from typing import Any

import numpy as np
from scipy.special import expit

State = dict[str, Any]  # the attributes of an estimator or a record, as they are stored

_FIXED = """n_members hidden_layer_sizes activation layer_norm shortcuts embed_features
    condition_features dropout backbone noise_dim sampler_layer_sizes n_heads
    n_head_layers n_components bayesian weight_noise"""


def from_format_3(kind: type, state: State) -> State:
    """Tag the records that may be of several kinds, and turn old rules into data."""
    state = dict(state)
    if "_model" in state:
        model = state["_model"] = dict(state["_model"])
        key = "guided" if "guided" in model else "encoding"
        model[key] = _encoding(model[key])
        if rate := model.get("rate"):
            model["rate"] = rate | {
                "kind": "blend" if "own_share" in rate else "linear"
            }
    if calibration := state.get("_calibration"):
        tag = "sharpening" if "strength" in calibration else "levels"
        state["_calibration"] = calibration | {"kind": tag}
    if "_scores" in state:  # a conformal model had one output, and no record for it
        scores = state.pop("_scores")
        overall = {"level": None, "folds": [*range(len(scores))], "scores": scores}
        names = "groups", "support", "unit", "n_outliers"
        own = {name: state.pop(f"_{name}") for name in names if f"_{name}" in state}
        state["_outputs"] = [{"overall": overall, "groups": []} | own]
    return _kernel(_network(state))


def _encoding(encoding: State) -> State:
    """Return the encoding with its inputs tagged, and its rules spelled as data."""
    inputs = dict(encoding["features"])
    inputs["kind"] = "dense" if "columns" in inputs else "sparse"
    if "columns" in inputs:
        inputs["columns"] = [_column(dict(column)) for column in inputs["columns"]]
    if guide := encoding.get("guide"):
        models = [_additive(model) for model in guide["models"]]
        guide = guide | {"models": models, "shows_novelty": True}
    return encoding | {"features": inputs, "guide": guide}


def _column(column: State) -> State:
    if column.pop("holds", False):  # later values counted as the latest
        column["limits"] = [-np.inf, column["latest"] or 0.0]
    return column


def _additive(model: State) -> State:
    """Let the lines go on by themselves, with an error from half way to their end."""
    features, unknowns = model["features"], dict(model["unknowns"])
    numbers = features["numbers"]
    reach = np.where(numbers["is_skewed"], 8.0, 1.0)
    reaches = np.array([np.ones_like(reach), reach])
    distances = np.array([0.0, 0.5, 4.0, 30.5, 34.0])
    excess = (distances - reaches.T[..., None] / 2).clip(0.0, 30.0)
    size = np.sqrt(unknowns.pop("excess")) * (numbers["sign"] == 0)
    return model | {
        "features": features | {"numbers": numbers | {"overhang": reaches}},
        "unknowns": unknowns,
        "continuation": {
            "distances": distances,
            "slopes": np.zeros((len(reach), 2)),
            "mean": 0 * excess,
            "sd": size[:, None, None] * excess,
        },
    }


def _network(state: State) -> State:
    """Convert the attributes of any estimator; one without a network is left alone."""
    if "_progress" not in state:
        return state
    model = state["_model"]
    method = {"dropout": 0.0} | model["predictor"]["method"]
    weights, masks = {}, []
    for stored, array in model["predictor"]["weights"].items():
        # Bayesian weights and dropout wrapped the modules, and so lengthened the names.
        name = re.sub(r"(layers\.\d+)\.1\.", r"\1.", stored.removeprefix("module."))
        if name.endswith(".stored"):
            masks.append(array)
        else:
            weights[name] = array
    n_samples = math.ceil(20 / method["n_members"]) if method.get("bayesian") else 0
    network = {
        "weights": weights,
        "head": _head(method, weights, len(model["encoding"]["targets"]["center"])),
        "activation": method["activation"],
        "layer_norm": method["layer_norm"],
        "residual": method["shortcuts"],
        "precision": "float32" if method.get("tile") else "float64",
        "trusts_prior": method.get("trusts_prior", False),
        "masks": masks,
        "weight_samples": n_samples,
        "weight_seed": method.get("weight_seed", 0),
        "has_backbone": method["backbone"],
    }
    fixed = {name: method[name] for name in _FIXED.split() if name in method}
    return state | {
        "_model": model | {"predictor": network},
        "hidden_layer_sizes_": method["hidden_layer_sizes"],
        "_progress": state["_progress"] | {"fixed": fixed},
    }


def _head(method: State, weights: State, k: int) -> State:
    """Return the record of the head of a network that has k outputs."""
    if "memory" in method:
        memory = dict(method["memory"])
        precision = "float32" if memory.pop("scans", False) else "float64"
        return memory | {"kind": "lookup", "precision": precision}
    if "lcd_form" in method:
        smooths = method.get("calibrate", True) or method["n_members"] == 1
        return {"kind": "points", "smooths": smooths and k == 1}
    width = weights["head.out.bias"].shape[-1]
    if "noise" in method:
        n_sets, n_heads = method["n_head_layers"], method["n_heads"]
        is_plain = n_heads == 1 or not method["shortcuts"]
        return {
            "kind": "sampler",
            "noise": method["noise"],
            "shape": [n_sets, width // (n_sets * n_heads), n_heads],
            "weighted": width > n_sets * n_heads * k,
            "activation": method["activation"],
            "layer_norm": method["layer_norm"] and is_plain,
        }
    c = method.get("n_components", 1)
    shared = k if method["shortcuts"] and c > 1 else 0
    below = width - c - 2 * c * k - 2 * shared
    return {"kind": "gaussians", "parts": [c, c * k, c * k, below, shared, shared]}


def _kernel(state: State) -> State:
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

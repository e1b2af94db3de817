"""Bring the stored networks of format 3 to format 4."""

import math
import re
from typing import Any

_FIXED = """n_members hidden_layer_sizes activation layer_norm shortcuts embed_features
    condition_features dropout backbone noise_dim sampler_layer_sizes n_heads
    n_head_layers n_components bayesian weight_noise"""


def from_format_3(kind: type, state: dict[str, Any]) -> dict[str, Any]:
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


def _head(method: dict[str, Any], weights: dict[str, Any], k: int) -> dict[str, Any]:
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

"""Bring a stored encoding of format 3, and its additive models, to format 4."""

from typing import Any

import numpy as np

Plain = dict[str, Any]


def from_format_3(encoding: Plain) -> Plain:
    """Return the encoding with its inputs tagged, and its rules spelled as data."""
    inputs = dict(encoding["features"])
    inputs["kind"] = "dense" if "columns" in inputs else "sparse"
    if "columns" in inputs:
        inputs["columns"] = [_column(dict(column)) for column in inputs["columns"]]
    if guide := encoding.get("guide"):
        models = [_additive(model) for model in guide["models"]]
        guide = guide | {"models": models, "shows_novelty": True}
    return encoding | {"features": inputs, "guide": guide}


def _column(column: Plain) -> Plain:
    if column.pop("holds", False):  # later values counted as the latest
        column["limits"] = [-np.inf, column["latest"] or 0.0]
    return column


def _additive(model: Plain) -> Plain:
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

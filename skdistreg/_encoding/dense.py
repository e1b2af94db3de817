"""Encode the columns of a table as one matrix, [continuous | plain | codes]."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from skdistreg._checks import Floats
from skdistreg._encoding import whitening
from skdistreg._encoding.columns import (
    encode,
    fit_category,
    fit_measure,
    groups,
    look_up,
)
from skdistreg._encoding.merging import Merged
from skdistreg._encoding.reading import Column, Labels
from skdistreg._encoding.scaling import Spec, standardise

_CHUNK = 8192  # rows encoded at a time, to stay in the cache


def fit_dense(
    columns: list[Column], kinds: list[str], merged: Merged, condition: bool
) -> Spec:
    """Describe the encoding of parsed columns, from their distinct rows."""
    index, weight = merged.index, merged.shares()
    specs = [
        fit_category(column.codes[index], column.levels, merged.count)
        if isinstance(column, Labels)
        else fit_measure(_floats(column, index), kind, weight, condition)
        for column, kind in zip(columns, kinds, strict=True)
    ]
    copies = None
    continuous = [j for j, spec in enumerate(specs) if spec["group"] == "continuous"]
    if condition and 2 <= len(continuous) <= whitening.MAX_COLUMNS:
        sample = slice(None, None, -(-len(index) // whitening.SAMPLE))
        z = _standardised(columns, specs, continuous, index[sample])
        copies = whitening.fit_whitening(z, weight[sample], continuous)

    parts = [group for spec in specs for group in groups(spec)]
    n_copies = copies["projection"].shape[1] if copies else 0
    layout = {
        "n_continuous": parts.count("continuous"),
        # A table of constants gives one column of zeros: a network needs an input.
        "n_plain": parts.count("plain") + n_copies if parts else 1,
        "cardinalities": [len(s["levels"]) + 1 for s in specs if s["group"] == "codes"],
    }
    return {
        "layout": layout,
        "condition": condition,
        "columns": specs,
        "whitening": copies,
    }


def encode_dense(
    columns: list[Column], state: Spec, index: NDArray[np.intp], dtype: DTypeLike
) -> NDArray[Any]:
    """Encode the rows ``index`` of parsed columns."""
    specs, layout, copies = state["columns"], state["layout"], state["whitening"]
    arrays = [
        look_up(column, spec) if isinstance(column, Labels) else column
        for column, spec in zip(columns, specs, strict=True)
    ]
    first_code = layout["n_continuous"] + layout["n_plain"]
    out = np.zeros((len(index), first_code + len(layout["cardinalities"])), dtype=dtype)
    for start in range(0, len(index), _CHUNK):
        rows, block = index[start : start + _CHUNK], out[start : start + _CHUNK]
        place = {"continuous": 0, "plain": layout["n_continuous"], "codes": first_code}
        for array, spec in zip(arrays, specs, strict=True):
            parts = encode(_floats(array, rows), spec, state["condition"])
            for group, part in zip(groups(spec), parts, strict=True):
                block[:, place[group]] = part
                place[group] += 1
        if copies:
            z = _standardised(arrays, specs, copies["columns"], rows)
            block[:, place["plain"] : first_code] = whitening.whiten(z, copies)
    return out


def _floats(column: Any, rows: NDArray[np.intp]) -> Floats:
    return np.add(column[rows], 0.0, dtype=np.float64)  # adding 0 turns -0 into 0


def _standardised(
    columns: list[Any], specs: list[Spec], chosen: list[int], rows: NDArray[np.intp]
) -> Floats:
    """Return columns before the soft clip, which would bend their linear relations."""
    z = [standardise(_floats(columns[j], rows), specs[j]["scaling"]) for j in chosen]
    return np.array(z).T

"""The training rows that a neighbours forecast rests on."""

from typing import Any

import numpy as np
from scipy import sparse

from .._checks import Floats
from .._encoding import Rows
from ._method import Plain

MAX_ATOMS = 1024
_BLURRED = 0.35  # the part of an atom's probability that blurring spreads


def choose_candidates(rows: Rows, earlier: Plain, limit: int, seed: int) -> Plain:
    """Return at most ``limit`` of these and the earlier rows, sorted by target.

    Each row draws a random ticket, divided by its weight, and the lowest stay. So
    heavy rows are sure to, and a stream of chunks gives a fair sample of all rows.
    ``number`` is the place in ``rows``, or -1.
    """
    offset = earlier.get("n_seen", 0)
    n = len(rows.weight)
    tickets = np.random.RandomState(seed).random_sample(n)
    table = {
        "y": rows.y,
        "weight": rows.weight,
        "index": rows.index + offset,
        "number": np.arange(n),
        "ticket": tickets / np.maximum(rows.weight, 1e-305),
        "twins": _twins(rows.weight),
    }
    features = rows.features
    if earlier:
        old = earlier | {"number": np.full(len(earlier["y"]), -1)}
        table = {name: np.concatenate([old[name], a]) for name, a in table.items()}
        stack = sparse.vstack if sparse.issparse(features) else np.vstack
        features = stack([features_of(earlier), features])
    order = np.argsort(table["ticket"], kind="stable")
    if len(order) > limit:  # a light row that stays also stands for those that go
        table["weight"] = np.maximum(table["weight"], 1 / table["ticket"][order[limit]])
    kept = order[:limit]
    kept = kept[np.argsort(table["y"][kept, 0], kind="stable")]
    table = {name: array[kept] for name, array in table.items()}
    starts = _group_starts(table["y"][:, 0])
    return table | {
        "features": _plain(features[kept]),
        "starts": starts,
        "n_seen": offset + rows.n_given,
    }


def _twins(weight: Floats) -> Floats:
    """Return the weight of each row's copies, besides the row itself.

    Only whole weights count copies. Any other would show a row its own target.
    """
    unit = weight.min()
    counts = unit.is_integer() and not np.any(weight % unit)
    return (weight - unit) * counts


def features_of(candidates: Plain) -> Any:
    """Return the candidates' encoded features, dense or CSR."""
    stored = candidates["features"]
    if isinstance(stored, dict):
        parts = stored["data"], stored["indices"], stored["indptr"]
        return sparse.csr_array(parts, shape=tuple(stored["shape"]))
    return stored


def atoms_of(candidates: Plain) -> Floats:
    """Return the rising values that a forecast of one output can take."""
    y, starts = candidates["y"][:, 0], candidates["starts"]
    return y[(starts + np.append(starts[1:], len(y)) - 1) // 2]


def blur_matrix(candidates: Plain, bounds: tuple[float, float]) -> Floats:
    """Return the share of each atom's probability, a row each, that every atom gets.

    A forecast that rests on a few rows has gaps between their targets, and ends too
    soon. So part of it spreads to targets within about ``candidates["blur"]`` mean
    absolute deviations. The mass on a bound stays as it is.
    """
    atoms = atoms_of(candidates)
    mass = np.add.reduceat(candidates["weight"], candidates["starts"])
    mass = np.maximum(mass / mass.sum(), 1e-100)
    width = candidates["blur"] * (mass @ np.abs(atoms - mass @ atoms)) + 1e-300
    inside = ~np.isin(atoms, bounds)
    gaps = np.minimum(np.abs(atoms[:, None] - atoms), 300 * width)
    kernel = np.exp(gaps / -width) * np.outer(inside, inside * mass)
    np.fill_diagonal(kernel, mass)
    kernel *= _BLURRED / kernel.sum(1, keepdims=True)
    return kernel + (1 - _BLURRED) * np.eye(len(atoms))


def _plain(features: Any) -> Any:
    if not sparse.issparse(features):
        return features
    parts = {name: getattr(features, name) for name in ("data", "indices", "indptr")}
    return parts | {"shape": [int(size) for size in features.shape]}


def _group_starts(y: Floats) -> Any:
    """Cut sorted targets into runs that each become one atom of a forecast.

    Up to MAX_ATOMS distinct values each have their own. Beyond that, runs are equal
    steps in a blend of rank and value, so that sparse tails stay resolved.
    """
    starts = np.flatnonzero(np.diff(y, prepend=-np.inf))
    if len(starts) <= MAX_ATOMS:
        return starts
    place = 0.75 * starts / len(y) + 0.25 * (y[starts] - y[0]) / (y[-1] - y[0])
    cell = np.floor(place * (MAX_ATOMS - 64) + 0.5 + 1e-9)
    new = np.diff(cell, prepend=-1) > 0
    # The 31 most frequent values, bounds among them, are never merged with others.
    sizes = np.diff(starts, append=len(y))
    frequent = np.argsort(-sizes, kind="stable")[:31]
    frequent = frequent[sizes[frequent] > 1]
    new[frequent] = new[np.minimum(frequent + 1, len(starts) - 1)] = True
    return starts[new]

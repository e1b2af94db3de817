"""The few operations of a network that NumPy and torch spell differently."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from scipy.special import ndtr

Array: TypeAlias = Any  # an ndarray or a tensor, with a leading member axis
Layer = Callable[[Array], Array]

# The polynomial p for which x (1 + tanh(x p(x²))) / 2 is within 3e-6 of the GELU.
_GELU = 1.11911256e-6, -3.05815135e-5, -1.24859189e-4, 0.0364687874, 0.797828137


@dataclass(frozen=True, kw_only=True)
class Library:
    """The array library ``xp``, and its form of each operation.

    ``split(x, sizes, axis)`` cuts an axis into pieces. ``look_up(table, codes)`` takes
    each member's rows of a table. ``unit_triangle(below, k)`` fills the last axis into
    matrices that have ones on the diagonal. ``normalise`` and ``log_softmax`` act on
    the last axis.
    """

    xp: ModuleType
    linear: Callable[[Array, Array, Array], Array]
    split: Callable[[Array, Sequence[int], int], Sequence[Array]]
    look_up: Callable[[Array, Array], Array]
    unit_triangle: Callable[[Array, int], Array]
    clip: Callable[[Array, float, float], Array]
    activations: Mapping[str, Layer]
    normalise: Layer
    softplus: Layer
    log_softmax: Layer


def _linear(x: Array, weight: Array, bias: Array) -> Array:
    """Apply a layer so that a row's result does not depend on the other rows.

    A float32 product rounds each row by its place. So the sums are in float64, unless
    each row has a matrix of its own.
    """
    if x.ndim == 4:
        out = x @ weight[:, None]
        out += bias[:, None]
        return out
    out = np.matmul(x, weight, dtype=np.float64).astype(x.dtype, copy=False)
    out += bias
    return out


def _gelu(x: Array) -> Array:
    """Apply the GELU, which in float32 is ten times as fast by way of tanh."""
    if x.dtype == np.float64:
        return x * ndtr(x)
    square = x * x
    out = square * _GELU[0]
    for coefficient in _GELU[1:-1]:
        out += coefficient
        out *= square
    out += _GELU[-1]
    out *= x
    np.tanh(out, out=out)
    out += 1
    out *= x
    out *= 0.5
    return out


def _normalise(x: Array) -> Array:
    x = x - np.einsum("...i->...", x)[..., None] / x.shape[-1]
    x *= 1 / np.sqrt(np.einsum("...i,...i", x, x)[..., None] / x.shape[-1] + 1e-5)
    return x


def _log_softmax(x: Array) -> Array:
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def _unit_triangle(below: Array, k: int) -> Array:
    unit = np.tile(np.eye(k, dtype=below.dtype), (*below.shape[:-1], 1, 1))
    unit[..., *np.tril_indices(k, -1)] = below
    return unit


NUMPY = Library(
    xp=np,
    linear=_linear,
    split=lambda x, sizes, axis: np.split(x, list(accumulate(sizes[:-1])), axis),
    look_up=lambda table, codes: table[
        np.arange(len(table))[:, None], codes.astype(np.intp)
    ],
    unit_triangle=_unit_triangle,
    clip=np.clip,
    activations={
        "gelu": _gelu,
        "relu": lambda x: np.maximum(x, 0),
        "silu": lambda x: x / (1 + np.exp(-x)),
    },
    normalise=_normalise,
    softplus=lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    log_softmax=_log_softmax,
)

"""The records that turn a trunk's features into draws, Gaussians or points."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats
from . import _passes
from ._library import NUMPY, Array, Layer
from ._members import Members

Weights = dict[str, NDArray]  # by name, each with a leading member axis


def linear(weights: Weights, name: str) -> Layer:
    """Return the linear layer of that name."""
    weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return partial(NUMPY.linear, weight=weight, bias=bias)  # type: ignore[call-arg]


def layers(weights: Weights, name: str) -> list[Layer]:
    """Return the linear layers of a ``MemberMLP`` of that name."""
    depth = sum(key.startswith(f"{name}.layers.") for key in weights) // 2
    return [linear(weights, f"{name}.layers.{i}") for i in range(depth)]


@dataclass(frozen=True, kw_only=True)
class Sampler:
    """A ``SamplingHead``, whose ``noise`` (M, D, size) all rows share.

    Like every head, it forecasts from a network's weights, from the trunk's features
    (M, n, width), and from a ``shift`` (M, n, k) of the standardised target.
    """

    kind: Literal["sampler"] = "sampler"
    noise: Floats
    shape: list[int]
    weighted: bool
    activation: str
    layer_norm: bool

    def members(self, weights: Weights, features: Array, shift: Array) -> Members:
        by_row = linear(weights, "head.features")(features)
        by_noise = self.noise.astype(features.dtype) @ weights["head.noise"]
        stack = [*layers(weights, "head.hidden"), linear(weights, "head.out")]
        options = self.activation, self.layer_norm, self.shape, self.weighted
        step = max(2**16 // by_noise.size, 1)  # rows whose units stay in the cache
        blocks = [
            _passes.draw(NUMPY, by_row[:, i : i + step], by_noise, stack, *options)
            for i in range(0, by_row.shape[1], step)
        ]
        parts = list(zip(*blocks, strict=True))
        draws = np.hstack(parts[0])
        shares = np.hstack(parts[1]) if self.weighted else None
        values = draws.reshape(*draws.shape[:2], -1, draws.shape[-1])
        if shares is not None:
            if shares.shape[-1] > 1:
                # Half of the noise vectors must hold exactly half of the weight, or
                # rounding picks the draws from which a joint density takes its widths.
                shares = shares.astype(np.float64)
                shares /= np.einsum("...h->...", shares)[..., None]
            shares = shares.reshape(values.shape[:3])
        return Members.from_members_first(values + shift[:, :, None], shares)


@dataclass(frozen=True, kw_only=True)
class Gaussians:
    """A ``MixtureHead``, with the sizes of the ``parts`` of its output."""

    kind: Literal["gaussians"] = "gaussians"
    parts: list[int]

    def members(self, weights: Weights, features: Array, shift: Array) -> Members:
        out = linear(weights, "head.out")(features).astype(np.float64)
        log_shares, means, scales = _passes.mixture(NUMPY, out, self.parts)
        means = means + shift[:, :, None]
        return Members.from_members_first(means, np.exp(log_shares), scales)


@dataclass(frozen=True, kw_only=True)
class Points:
    """A linear layer that gives equally weighted points.

    If it ``smooths``, each member has a single point of one output, which becomes a
    Gaussian as wide as the other members' points lie.
    """

    kind: Literal["points"] = "points"
    smooths: bool = False

    def members(self, weights: Weights, features: Array, shift: Array) -> Members:
        out = linear(weights, "head")(features).astype(np.float64)
        points = out.reshape(*out.shape[:2], -1, shift.shape[-1]) + shift[:, :, None]
        members = Members.from_members_first(points)
        return _smoothed(members.values[:, :, 0, 0]) if self.smooths else members


def _smoothed(points: Floats) -> Members:
    """Give each point (n, M) a narrow Gaussian, and a faint wide one for the tails."""
    n_members = points.shape[1]
    rank = min(n_members - 1, math.ceil(math.sqrt(n_members) * 0.75))
    near = np.sort(np.abs(points[:, None] - points[..., None]))[..., rank]
    mean, spread = points.mean(1, keepdims=True), points.std(1, keepdims=True)
    scales = np.stack(np.broadcast_arrays(0.5 * near + 0.01 * spread, 2 * spread), -1)
    scales += 1e-4 if n_members > 1 else 0.5
    # The points have the right spread already, so they make room for the kernels.
    added = np.square(scales[..., 0]).mean(1, keepdims=True)
    points = mean + (points - mean) * spread / np.sqrt(spread**2 + added)
    shares = np.tile([0.99, 0.01], (*points.shape, 1))
    return Members(points[..., None, None].repeat(2, 2), shares, scales[..., None])

"""A Gaussian process, and what its parameters mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._checks import Floats
from ...distributions._internal import Curve
from .._library import NUMPY, Array, Library
from ._covariance import Embedded, Shape
from ._inputs import Inputs


def embed(
    library: Library,
    weights: Mapping[str, Array],
    shapes: Sequence[Shape],
    inputs: Inputs,
) -> Embedded:
    """Return rows as the process with these parameters sees them.

    Weights and inputs may share a leading axis of processes. The terms are a smooth and
    a rough one, one for each of the first few columns of categories, and perhaps one on
    the ramps. The weights are matrices, which `Process` lists.
    """
    xp, (values, ranks, ramps, levels) = library.xp, inputs
    points, gap, d = [], ranks - values, values.shape[-1]
    bent = values + ramps @ weights["bend"] if "bend" in weights else values
    for t in range(2):
        x = bent + weights["rank_share"][..., t : t + 1, :] * gap
        x = x * weights["scale"][..., t : t + 1, :d]
        points.append(x + x @ weights["rotation"] if "rotation" in weights else x)
    trend = [xp.ones_like(values[..., :1]), values * weights["trend"]]
    if "ramp_scale" in weights:
        points.append(ramps * weights["ramp_scale"])
        trend.append(ramps * weights["additive"])
    if levels.shape[-2]:
        for t, x in enumerate(points):
            scaled = levels * weights["scale"][..., t : t + 1, d:, None]
            points[t] = xp.concat([x, scaled.reshape(*x.shape[:-1], -1)], axis=-1)
        # At a distance of about 11, each category has an effect of its own.
        points[2:2] = [8 * levels[..., j, :] for j in range(len(shapes) - len(points))]
    ranks = ranks.clip(-2, 2)
    amplitudes = weights["amplitude"] + library.clip(
        ranks @ weights["amplitude_slope"], -4, 4
    )
    noise = weights["noise"] + library.clip(ranks @ weights["noise_slope"], -8, 8)
    noise = xp.exp(noise[..., 0]) + 1e-7
    return Embedded(
        shapes, points, xp.exp(amplitudes), xp.concat(trend, axis=-1), noise
    )


@dataclass(frozen=True, eq=False)
class Process:
    """A tuned process on d numbers, their r ramps and c columns of categories.

    Attributes
    ----------
    weights : dict of ndarray
        ``scale`` (2 or 3, d + c) has each term's inverse lengths, and ``rank_share``
        (2, d) how far it goes from values to ranks. A ``rotation`` (d, d) is optional,
        and so is a ``bend`` (r, d), by which the ramps add to the values.
        ``amplitude`` (1, terms) and ``noise`` (1, 1) are logarithms, to which
        ``amplitude_slope`` and ``noise_slope`` add a linear function of the ranks.
        ``trend`` (1, d) has the prior deviations of the slopes. With a term on the
        ramps, ``ramp_scale`` and ``additive`` (1, r) are their ``scale`` and ``trend``.
    shapes : list of str
        The correlation of each term.
    dtype : "float32" or "float64"
        What is exact enough for its correlations.
    warp : Curve or None
        The map from the standardised target to the scale that it models. Only models of
        formats 2 and 3 have one.
    """

    weights: dict[str, Floats]
    shapes: list[Shape]
    dtype: str = "float64"
    warp: Curve | None = None

    def embed(self, inputs: Inputs) -> Embedded:
        """Return rows as this process sees them."""
        rows = embed(NUMPY, self.weights, self.shapes, inputs)
        if self.dtype == "float64":
            return rows
        # On this grid squared distances are exact. Otherwise their last digit would
        # depend on the batch, and now and then decide how they round to float32.
        return replace(rows, points=[np.rint(x * 2**20) / 2**20 for x in rows.points])

    def positions(self, inputs: Inputs) -> Floats:
        """Return the rows' ranks, each scaled by how much its column matters."""
        scales, d = self.weights["scale"], inputs.ranks.shape[1]
        squares = np.exp(2 * self.weights["amplitude"][0, [0, 1, -1][: len(scales)]])
        scale = np.sqrt(squares @ scales**2)
        levels = (inputs.levels * scale[d:, None]).reshape(len(inputs.ranks), -1)
        return np.hstack([inputs.ranks * scale[:d], levels])

    def unwarped(self, values: Floats) -> Floats:
        """Return values of this process on the scale of the standardised target."""
        return self.warp.inverse(values) if self.warp else values

    def stretch(self, mean: Floats, variance: Floats) -> Floats:
        """Return the factor that takes variances to that scale, near its ``mean``."""
        if not self.warp:
            return np.ones_like(mean)
        sd = np.sqrt(variance)
        low, high = self.warp.inverse(self.warp(mean) + np.stack([-sd, sd]))
        return np.square((high - low) / (2 * sd)) + 1e-12

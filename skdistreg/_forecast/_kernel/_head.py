"""A small network that turns the processes' posterior for a row into a distribution.

The distribution has two parts. One is a smooth shape around the processes' mean. The
other is the targets of the row's neighbours, which give it several modes or masses on
recurring values. The network sets the shape and all the probabilities.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..._checks import Floats, Ints
from .._library import NUMPY, Array, Library
from ._ensemble import LocalPosterior
from ._inputs import Inputs

KNOTS = ndtri((np.arange(32) + 0.5) / 32)  # a Gaussian's, which the network bends
QUANTILES = ndtri((np.arange(128) + 0.5) / 128)  # at which a forecast interpolates them


class HeadFeatures(NamedTuple):
    """What the network reads of each row; all arrays start with the rows' axes."""

    scale: Array  # the standard deviation that the processes expect
    novelty: Array  # how far the row is from the known ones, on a logarithmic scale
    row: Array  # (..., features)
    columns: Array  # (..., d)
    pairs: Array  # (..., k, features), of the row and each neighbour
    log_precision: Array  # (..., k)


def _log(values: Floats) -> Floats:
    return np.log(values + 0.05)


def raw_features(
    posterior: LocalPosterior, inputs: Inputs, unit: float, target_knots: Floats
) -> HeadFeatures:
    """Describe rows by ratios that mean the same everywhere in a table.

    ``unit`` multiplies the processes' standard deviation. ``target_knots`` are evenly
    spaced quantiles of the training targets.
    """
    e, k = posterior, posterior.targets.shape[1]
    scale = unit * np.sqrt(e.variance + e.noise + e.disagreement**2)
    offsets = (e.targets - e.mean[:, None]) / scale[:, None]
    rank, sizes = np.arange(k), np.abs(offsets)
    broad = e.precision / (rank + 3)
    narrow = np.maximum(e.influence, 0) + 1e-4 * broad
    broad, narrow = (w / w.sum(1, keepdims=True) for w in (broad, narrow))
    local, apart = np.vecdot(offsets, narrow), e.separation / e.noise[:, None]
    row = [
        e.mean,
        np.interp(e.mean, target_knots, np.linspace(0, 3, len(target_knots))),
        np.log(scale),
        _log(e.disagreement / scale),
        _log(e.variance / e.noise),
        _log(apart[:, 0]),
        np.asinh(local),
        np.asinh(np.vecdot(offsets, broad)),
        _log(np.vecdot(sizes, narrow)),
        _log(np.vecdot(sizes, broad)),
        _log(np.vecdot(np.abs(offsets - local[:, None]), narrow)),
    ]
    gaps = np.abs(offsets[:, :, None] - offsets[:, None])
    pairs = [
        np.log((apart + 1) / (apart[:, :1] + 1)),
        5 * e.influence,
        np.broadcast_to(np.log1p(rank), offsets.shape),
        _log(sizes),
        np.minimum(sizes, 6),
        _log(apart),
        _log((gaps == 0) @ np.full(k, 1 / k)),
        _log((np.exp(-2 * gaps.clip(0, 20)) @ narrow[..., None])[..., 0]),
    ]
    n_columns = inputs.values.shape[1]  # of which the network sees none, if over 64
    return HeadFeatures(
        scale=scale,
        novelty=np.log1p(np.stack([e.variance / e.noise, apart[:, 0]], 1)),
        row=np.stack(row, 1),
        columns=inputs.values[:, : n_columns * (n_columns <= 64)].clip(-3, 3),
        pairs=np.stack(pairs, 2),
        log_precision=np.log(e.precision),
    )


@dataclass(frozen=True)
class FeatureScaling:
    """The sizes of the features among the training rows; see `raw_features`."""

    unit: float
    target_knots: Floats
    row: Floats  # (2, features), the means and standard deviations
    pairs: Floats
    familiar: Floats  # the two measures of novelty that few training rows exceed

    def standardised(self, raw: HeadFeatures) -> HeadFeatures:
        """Return standardised features, with only the novelty beyond the usual."""
        novelty = (raw.novelty - self.familiar).max(1, initial=0)
        return raw._replace(
            # That errors were small on familiar rows says little about a novel one.
            scale=raw.scale * min(self.unit, 1.0) ** np.expm1(-novelty),
            novelty=novelty,
            row=((raw.row - self.row[0]) / self.row[1]).clip(-3, 3),
            pairs=((raw.pairs - self.pairs[0]) / self.pairs[1]).clip(-5, 5),
        )


def run_heads(
    library: Library, weights: Mapping[str, Array], features: HeadFeatures
) -> tuple[Array, Array]:
    """Apply each head to its rows; the features begin with the axes (heads or 1, n).

    Return the knots of the smooth part (heads, n, knots) in units of the scale, and the
    probabilities (heads, n, k + 1) of the neighbours and, last, of that part. Far from
    the training rows, both fade to the processes' own Gaussian.
    """
    xp = library.xp
    hidden = features.row @ weights["row"] + features.columns @ weights["columns"]
    hidden = xp.tanh(hidden + weights["hidden_bias"])
    outputs = hidden @ weights["output"] + features.row @ weights["shortcut"]
    novelty = features.novelty[..., None]
    outputs = (0.5 * outputs + weights["bias"]) * xp.exp(-novelty)
    shift, form, gate = library.split(outputs, [1, 3, 1], -1)

    # The form is the width, the skew and the tails.
    bends = np.stack([np.ones_like(KNOTS), KNOTS / 2, np.abs(KNOTS) / 2 - 0.4])
    steps = np.triu(np.diff(KNOTS, prepend=KNOTS[0])[:, None] * np.ones_like(KNOTS))
    steps -= steps[:, 15:17].mean(1, keepdims=True)  # sums them from the median on
    bends, steps = (xp.asarray(a, dtype=hidden.dtype) for a in (bends, steps))
    logs = weights["shape"] + form @ bends
    knots = xp.exp(library.clip(logs, -np.inf, 6)) @ steps + shift / 2

    # Products are twice as fast with the pairs along the last axis.
    (n_heads, n, _), (k, width) = hidden.shape, features.pairs.shape[2:]
    pairs = features.pairs.reshape(-1, n * k, width).mT
    context = (hidden @ weights["context"] + weights["pair_bias"]).mT[..., None]
    paired = (weights["pair"].mT @ pairs).reshape(n_heads, -1, n, k) + context
    paired = library.activations["relu"](paired).reshape(n_heads, -1, n * k)
    scores = weights["score"].mT @ paired + weights["pair_shortcut"].mT @ pairs
    scores = scores.reshape(-1, n, k) + features.log_precision
    scores = xp.concat([scores, 4 + 3 * novelty - 2 * gate], axis=-1)
    return knots, xp.exp(library.log_softmax(scores))


@dataclass(frozen=True, eq=False)
class Head:
    """The trained heads. ``owner`` names the one that never saw each known row."""

    scaling: FeatureScaling
    weights: dict[str, Floats]
    owner: Ints

    def forecast(
        self, posterior: LocalPosterior, inputs: Inputs, own: Ints, widening: Floats
    ) -> tuple[Floats, Floats]:
        """Return the smooth part's quantiles, and the probabilities of all draws.

        Those are of the k neighbours and then of the quantiles. A new row gets the
        average of the heads, and a known row (see `Ensemble.posterior`) its owner.
        ``widening`` (n,) is a factor on the spread of the smooth part.
        """
        raw = raw_features(
            posterior, inputs, self.scaling.unit, self.scaling.target_knots
        )
        features = self.scaling.standardised(raw)
        outputs = run_heads(
            NUMPY, self.weights, HeadFeatures(*(a[None] for a in features))
        )
        heads = np.arange(len(outputs[0]))[:, None]
        votes = np.where(own < 0, 1 / len(heads), heads == self.owner[own])
        knots, shares = (np.einsum("hn,hnm->nm", votes, a) for a in outputs)
        piece = np.searchsorted(KNOTS[1:-1], QUANTILES)
        along = (QUANTILES - KNOTS[piece]) / np.diff(KNOTS)[piece]
        quantiles = knots.take(piece, 1) + along * np.diff(knots).take(piece, 1)
        center = quantiles.mean(1, keepdims=True)
        quantiles = center + widening[:, None] * (quantiles - center)
        quantiles = posterior.mean[:, None] + features.scale[:, None] * quantiles
        smooth = np.repeat(shares[:, -1:] / len(QUANTILES), len(QUANTILES), axis=1)
        return quantiles, np.hstack([shares[:, :-1], smooth])

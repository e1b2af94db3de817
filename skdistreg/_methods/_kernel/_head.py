"""A small network that turns the processes' posterior for a row into a distribution.

The distribution has two parts. One is a smooth shape around the processes' mean. The
other is the targets of the row's neighbours, which give it several modes or masses on
recurring values. The network sets the shape and all the probabilities, and is trained
by the CRPS of the training rows, each left out of its own posterior.

Stored forecasts depend on everything in this module.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor
from torch.nn.functional import pad

from ..._checks import Floats
from ...distributions._internal import Ints
from ._descent import Tensors
from ._ensemble import LocalPosterior
from ._inputs import Inputs

N_HEADS = 4  # each is trained without its own share of the rows
N_KNOTS = 32  # quantiles of the smooth part while training
N_QUANTILES = 128  # and in a forecast
MOST_COLUMNS = 64  # the network sees no column of a wider table

# Leaving a row out moves its features a little away from its target. One that varies
# by no more than that must not be magnified, or the network would read the target from
# it.
_LEAST_SPREAD = 0.3

_KNOTS = ndtri((np.arange(N_KNOTS) + 0.5) / N_KNOTS)
_QUANTILES = ndtri((np.arange(N_QUANTILES) + 0.5) / N_QUANTILES)
_PIECES = np.searchsorted(_KNOTS[1:-1], _QUANTILES)
_ALONG = (_QUANTILES - _KNOTS[_PIECES]) / np.diff(_KNOTS)[_PIECES]


class HeadFeatures(NamedTuple):
    """What the network reads of each row; all tensors start with the rows' axes."""

    mean: Tensor
    scale: Tensor  # the standard deviation that the processes expect
    novelty: Tensor  # how far the row is from the known ones, on a logarithmic scale
    row: Tensor  # (..., features)
    columns: Tensor  # (..., d)
    pairs: Tensor  # (..., k, features), of the row and each neighbour
    targets: Tensor  # (..., k), of the neighbours
    log_precision: Tensor  # (..., k)

    def take(self, rows: Tensor | Ints) -> "HeadFeatures":
        """Return some rows; an index with two axes gives each head its own."""
        return HeadFeatures(*(tensor[rows] for tensor in self))


def _log(values: Tensor) -> Tensor:
    return (values + 0.05).log()


def raw_features(
    posterior: LocalPosterior, inputs: Inputs, unit: float, target_knots: Floats
) -> HeadFeatures:
    """Describe rows by ratios that mean the same everywhere in a table.

    ``unit`` multiplies the processes' standard deviation. ``target_knots`` are evenly
    spaced quantiles of the training targets.
    """
    e, k = posterior, posterior.targets.shape[1]
    scale = unit * (e.variance + e.noise + e.disagreement.square()).sqrt()
    offsets = (e.targets - e.mean[:, None]) / scale[:, None]
    rank = torch.arange(k, dtype=scale.dtype)
    broad = e.precision / (rank + 3)
    narrow = e.influence.clamp_min(0) + 1e-4 * broad
    broad, narrow = (w / w.sum(1, keepdim=True) for w in (broad, narrow))
    local = (offsets * narrow).sum(1, keepdim=True)
    levels = np.linspace(0, 1, len(target_knots))
    apart = e.separation / e.noise[:, None]
    row = [
        e.mean,
        3 * torch.from_numpy(np.interp(e.mean.numpy(), target_knots, levels)),
        scale.log(),
        _log(e.disagreement / scale),
        _log(e.variance / e.noise),
        _log(apart[:, 0]),
        local[:, 0].asinh(),
        (offsets * broad).sum(1).asinh(),
        _log((offsets.abs() * narrow).sum(1)),
        _log((offsets.abs() * broad).sum(1)),
        _log(((offsets - local).abs() * narrow).sum(1)),
    ]
    gaps = (offsets[:, :, None] - offsets[:, None]).abs_()
    pairs = [
        ((apart + 1) / (apart[:, :1] + 1)).log(),
        5 * e.influence,
        rank.log1p().expand_as(offsets),
        _log(offsets.abs()),
        offsets.abs().clamp_max(6),
        _log(apart),
        _log((gaps == 0).sum(2).to(scale.dtype) / k),
        _log((gaps.clamp_max_(20).mul_(-2).exp_() @ narrow[..., None])[..., 0]),
    ]
    n_columns = inputs.values.shape[1]
    return HeadFeatures(
        mean=e.mean,
        scale=scale,
        novelty=torch.stack([e.variance / e.noise, apart[:, 0]], 1).log1p(),
        row=torch.stack(row, 1),
        columns=inputs.values[:, : n_columns * (n_columns <= MOST_COLUMNS)].clamp(
            -3, 3
        ),
        pairs=torch.stack(pairs, 2),
        targets=e.targets,
        log_precision=e.precision.log(),
    )


@dataclass(frozen=True)
class FeatureScaling:
    """The sizes of the features among the training rows; see `raw_features`."""

    unit: float
    target_knots: Floats
    row: Floats  # (2, features), the means and standard deviations
    pairs: Floats
    familiar: Floats  # the two measures of novelty that few training rows exceed

    @classmethod
    def fit(
        cls, posterior: LocalPosterior, inputs: Inputs, targets: Floats, weight: Floats
    ) -> Self:
        """Measure the features of training rows, whose own targets were left out."""
        knots = np.quantile(targets, np.linspace(0, 1, 33))
        knots += 1e-6 * np.arange(len(knots))  # so that they rise strictly
        variance = (
            posterior.variance + posterior.noise + posterior.disagreement.square()
        )
        errors = np.abs(targets - posterior.mean.numpy()) / variance.sqrt().numpy()
        size = np.average(np.minimum(errors, 10), weights=weight)
        unit = float(max(size * np.sqrt(np.pi / 2), 1e-3))
        features = raw_features(posterior, inputs, unit, knots)
        row, pairs = (
            np.stack([a.mean(0), np.hypot(a.std(0), _LEAST_SPREAD)])
            for a in (features.row.numpy(), features.pairs.flatten(0, 1).numpy())
        )
        return cls(unit, knots, row, pairs, np.quantile(features.novelty, 0.99, axis=0))

    def features(self, posterior: LocalPosterior, inputs: Inputs) -> HeadFeatures:
        """Return standardised features, with only the novelty beyond the usual."""
        raw = raw_features(posterior, inputs, self.unit, self.target_knots)
        row, pairs = torch.tensor(self.row), torch.tensor(self.pairs)
        novelty = (raw.novelty - torch.tensor(self.familiar)).amax(1).clamp_min(0)
        return raw._replace(
            # That errors were small on familiar rows says little about a novel one.
            scale=raw.scale * min(self.unit, 1.0) ** torch.expm1(-novelty),
            novelty=novelty,
            row=((raw.row - row[0]) / row[1]).clamp(-3, 3),
            pairs=((raw.pairs - pairs[0]) / pairs[1]).clamp(-5, 5),
        )


def run_heads(weights: Tensors, features: HeadFeatures) -> tuple[Tensor, Tensor]:
    """Apply each head to its rows; the features begin with the axes (heads, n).

    Return the knots of the smooth part (heads, n, N_KNOTS) in units of the scale,
    and the probabilities (heads, n, k + 1) of the neighbours and, last, of that part.
    Far from the training rows, both fade to the processes' own Gaussian.
    """
    hidden = features.row @ weights["row"] + features.columns @ weights["columns"]
    hidden = (hidden + weights["hidden_bias"]).tanh()
    outputs = hidden @ weights["output"] + features.row @ weights["shortcut"]
    novelty = features.novelty[..., None]
    outputs = (0.5 * outputs + weights["bias"]) * torch.exp(-novelty)
    shift, width, skew, tails, gate = outputs.split(1, -1)

    normal = features.mean.new_tensor(_KNOTS)
    logs = weights["shape"] + width + (skew * normal + tails * (normal.abs() - 0.8)) / 2
    knots = (normal.diff(prepend=normal[:1]) * logs.clamp_max(6).exp()).cumsum(-1)
    middle = knots[..., N_KNOTS // 2 - 1 : N_KNOTS // 2 + 1].mean(-1, keepdim=True)

    pairs, shape = features.pairs.flatten(1, 2), features.targets.shape
    context = hidden @ weights["context"] + weights["pair_bias"]
    paired = ((pairs @ weights["pair"]).view(*shape, -1) + context[:, :, None]).relu()
    scores = paired.flatten(1, 2) @ weights["score"] + pairs @ weights["pair_shortcut"]
    scores = scores.view(shape) + features.log_precision + (2 * gate - 4 - 3 * novelty)
    return knots - middle + shift / 2, pad(scores, (0, 1)).softmax(-1)


@dataclass(frozen=True, eq=False)
class Head:
    """The trained heads. ``owner`` names the one that never saw each known row."""

    scaling: FeatureScaling
    weights: dict[str, Floats]
    owner: Ints

    @cached_property
    def _tensors(self) -> Tensors:
        return {name: torch.tensor(array) for name, array in self.weights.items()}

    def forecast(
        self, posterior: LocalPosterior, inputs: Inputs, own: Ints, widening: Floats
    ) -> tuple[Floats, Floats]:
        """Return the smooth part's quantiles, and the probabilities of all draws.

        Those are of the k neighbours and then of the quantiles. A new row gets the
        average of the heads, and a known row (see `Ensemble.posterior`) its owner.
        ``widening`` (n,) is a factor on the spread of the smooth part.
        """
        features = self.scaling.features(posterior, inputs)
        shared = HeadFeatures(*(a.expand(N_HEADS, *a.shape) for a in features))
        is_owner = np.arange(N_HEADS)[:, None] == self.owner[own]
        votes = np.where(own < 0, 1 / N_HEADS, is_owner)
        knots, shares = (
            np.einsum("hn,hnm->nm", votes, tensor.numpy())
            for tensor in run_heads(self._tensors, shared)
        )
        quantiles = knots[:, _PIECES] + _ALONG * np.diff(knots)[:, _PIECES]
        center = quantiles.mean(1, keepdims=True)
        quantiles = center + widening[:, None] * (quantiles - center)
        quantiles = (
            features.mean.numpy()[:, None] + features.scale.numpy()[:, None] * quantiles
        )
        smooth = np.repeat(shares[:, -1:] / N_QUANTILES, N_QUANTILES, axis=1)
        return quantiles, np.hstack([shares[:, :-1], smooth])

"""The record of a trained ensemble of networks."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from .._checks import Ints
from .._encoding import Encoding, Features
from .._records import to_plain
from ..distributions._internal import chunk_rows
from . import _passes
from ._heads import Gaussians, Points, Sampler, Weights, layers, linear
from ._library import NUMPY, Array, Layer
from ._lookup import Lookup
from ._members import Members

Head = Sampler | Gaussians | Points | Lookup


class Trunk(Protocol):
    """A user's module in place of the hidden layers, which alone needs torch."""

    def fixed_names(self, weights: Weights) -> list[str]:
        """Return the names of its weights that are not trained."""

    def trained(self, weights: Weights) -> list:
        """Return each member's ordinary copy of the module."""

    def __call__(self, weights: Weights, x: Array) -> Array:
        """Return each member's features (M, n, width)."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Network:
    """The `Predictor` of every network method: an embedding, a trunk and a head.

    Attributes
    ----------
    weights : dict
        By their names in the modules of `skdistreg.nn`, under "embedding", "trunk" and
        "head". With a "share", the last k features are a prior forecast. A "log_scale"
        holds the spread of the trained weights, flattened in their order.
    masks : list of ndarray of shape (M, n_masks, width)
        Dropout's factors on the output of each hidden layer, or of the ``backbone``.
    weight_samples, weight_seed : int
        How many samples of Bayesian weights each member mixes, and their seed.
    """

    encoding: Encoding
    weights: Weights
    head: Head
    activation: str
    layer_norm: bool
    residual: bool
    precision: Literal["float32", "float64"]
    trusts_prior: bool = False
    masks: list[NDArray[np.floating]] = field(default_factory=list)
    weight_samples: int = 0
    weight_seed: int = 0
    has_backbone: bool = False
    backbone: Trunk | None = None

    def __getstate__(self) -> dict[str, object]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    def to_state(self) -> object:
        """Return all but the encoding and the backbone, which the estimator has."""
        return to_plain(self, without=["encoding", "backbone"])

    @property
    def n_members(self) -> int:
        return len(next(iter(self.weights.values())))

    @property
    def gives_gaussians(self) -> bool:
        return self._example.scales is not None

    @cached_property
    def forecast_floats(self) -> int:
        values, scales = self._example.values, self._example.scales
        return (values if scales is None else scales).size

    @cached_property
    def working_floats(self) -> int:
        biases = [w for name, w in self.weights.items() if name.endswith(".bias")]
        width = max(self._n_features, *(bias.shape[-1] for bias in biases))
        return self.n_members * width + self.forecast_floats

    @property
    def _n_features(self) -> int:
        layout = self.encoding.layout
        n_priors = self.encoding.n_outputs * ("share" in self.weights)
        return (
            layout.n_continuous + layout.n_plain + len(layout.cardinalities) + n_priors
        )

    @cached_property
    def _example(self) -> Members:
        return self.members(np.zeros((1, self._n_features)))

    def members(self, features: Features, places: Ints | None = None) -> Members:
        """Forecast encoded rows, as `Predictor.members` describes."""
        forecasts = []
        for variant, head in self._variants:
            if isinstance(head, Lookup):
                codes = self.codes(features, variant)
                forecasts.append(head.members(codes, places, self.encoding.targets))
                continue
            with np.errstate(all="ignore"):  # what is not finite is refused later
                forecasts.append(head.members(variant, *self._run(features, variant)))
        return Members.of_variants(forecasts) if len(forecasts) > 1 else forecasts[0]

    def codes(self, features: Features, variant: Weights | None = None) -> Array:
        """Return the codes (M, n, size) of a `Lookup`, by default without dropout."""
        weights = variant or self._cast(self.weights)
        out, step = linear(weights, "head.out"), chunk_rows(self._n_features)
        # Rounded as the candidates' features were, identical rows get one code.
        chunks = (
            features[start : start + step].astype(np.float32)
            for start in range(0, features.shape[0], step)
        )
        with np.errstate(all="ignore"):
            parts = [out(self._run(chunk, weights)[0]) for chunk in chunks]
        return _passes.codes(NUMPY, np.hstack(parts), weights["head.log_scale"])

    def _run(self, features: Features, weights: Weights) -> tuple[Array, Array]:
        """Return the trunk's features, and the shift that is due to a prior."""
        dense = features if isinstance(features, np.ndarray) else features.toarray()
        shape, k = (self.n_members, *dense.shape), self.encoding.n_outputs
        x = np.broadcast_to(np.ascontiguousarray(dense, self.precision), shape)
        shift = np.zeros((1, 1, k), self.precision)
        if "share" in weights:
            share = weights["share"]
            shift = _passes.prior_shift(NUMPY, x[..., -k:], share, self.trusts_prior)
        layout, parts = self.encoding.layout, ("frequency", "phase", "amplitude")
        waves = [f"embedding.{part}" for part in (*parts, "strength")]
        x = _passes.embed(
            NUMPY,
            x,
            layout.n_continuous + layout.n_plain,
            weights.get("embedding.gate"),
            [weights[name] for name in waves if name in weights],
            [
                weights[f"embedding.tables.{j}"]
                for j in range(len(layout.cardinalities))
            ],
        )
        masks = [weights[name] for name in weights if name.startswith("mask.")]
        if self.backbone:
            x = self.backbone(weights, x)
        else:
            stack = layers(weights, "trunk")
            for depth, mask in enumerate(masks[:-1], 1):
                stack[depth] = _after_mask(stack[depth], mask)
            options = self.activation, self.layer_norm, self.residual
            x = _passes.hidden(NUMPY, x, stack, *options)
        return x * masks[-1] if masks else x, shift

    @cached_property
    def _variants(self) -> list[tuple[Weights, Head]]:
        """The weights and the head for each sample of weights and each dropout mask."""
        variants = [self._cast(sample) for sample in self._samples()]
        if self.masks:
            variants = [
                sample | {f"mask.{j}": m[:, [i]] for j, m in enumerate(self.masks)}
                for sample in variants
                for i in range(self.masks[0].shape[1])
            ]
        if not (self.masks and isinstance(head := self.head, Lookup)):
            return [(variant, self.head) for variant in variants]
        # The candidates get the queries' mask, so that equal rows get equal codes.
        known = head.candidates.matrix()
        return [(v, replace(head, codes=self.codes(known, v))) for v in variants]

    def _samples(self) -> Iterator[Weights]:
        if not self.weight_samples:
            yield self.weights
            return
        fixed = {"log_scale", "embedding.strength"}
        fixed.update(self.backbone.fixed_names(self.weights) if self.backbone else ())
        means = {name: w for name, w in self.weights.items() if name not in fixed}
        ends = np.cumsum([mean[0].size for mean in means.values()])
        scale = np.exp(self.weights["log_scale"], dtype=np.float64)
        # RandomState's stream never changes, so the seed stands for the samples.
        random = np.random.RandomState(self.weight_seed)
        for _ in range(self.weight_samples):
            noise = np.split(scale * random.standard_normal(scale.shape), ends[:-1], 1)
            yield self.weights | {
                name: mean + own.reshape(mean.shape)
                for (name, mean), own in zip(means.items(), noise, strict=True)
            }

    def _cast(self, weights: Weights) -> Weights:
        return {
            name: np.array(
                w, self.precision if w.dtype.kind == "f" else None, order="C"
            )
            for name, w in weights.items()
        }


def _after_mask(layer: Layer, mask: Array) -> Layer:
    return lambda x: layer(x * mask)

"""Networks that turn noise into draws, trained by the CRPS (Kelen et al., 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import MAX_COMPONENTS, MAX_DRAWS, Floats
from .._encoding import Rows
from .._training import Batch, MemberRandom
from ..losses import crps, energy_score
from ..nn import SamplingHead
from ._base import NetworkRegressor
from ._docstrings import public
from ._method import Members, Method, Plain
from ._parameters import Auto, Check, auto_or, count, sizes


def proper_score(
    draws: Tensor, y: Tensor, weights: Tensor | None, fair: bool
) -> Tensor:
    """Return the CRPS, or the energy score, of draws (..., m, k) at y (..., k)."""
    if draws.shape[-1] == 1:
        return crps(draws.squeeze(-1), y.squeeze(-1), weights, fair=fair)
    return energy_score(draws, y, weights, fair=fair)


def sampling_loss(draws: Tensor, y: Tensor, weights: Tensor | None) -> Tensor:
    """Score draws (..., D, H, k) and weights (..., D, H) from a ``SamplingHead``.

    The paper's fair weighted score is unbiased for independent weights. For weights
    normalised across draws it has no lower bound: a light draw lowers it for ever by
    moving away. None of the three forms here is ever negative.
    """
    n_draws, n_heads, n_outputs = draws.shape[-3:]
    if weights is not None and n_draws == 2 and 1 < n_heads <= 16 and n_outputs == 1:
        return _two_draw_loss(draws.squeeze(-1) - y.unsqueeze(-1), weights)
    pooled = draws.flatten(-3, -2), y, None if weights is None else weights.flatten(-2)
    if weights is None or n_heads == 1:
        return proper_score(*pooled, fair=weights is None)
    # Leaving pairs from the same noise vector out of the spread term is unbiased.
    each = proper_score(draws, y.unsqueeze(-2), weights, fair=False).mean(-1)
    return (n_draws * proper_score(*pooled, fair=False) - each) / (n_draws - 1)


def _two_draw_loss(errors: Tensor, weights: Tensor) -> Tensor:
    """Return the last of those forms directly, which for so few pairs beats sorting."""
    n_heads = errors.shape[-1]
    # With the rows last, every operation runs along one long axis.
    rows = errors.shape[:-2]
    errors, weights = (
        t.reshape(-1, 2 * n_heads).T.contiguous() for t in (errors, weights)
    )
    (first, second), (left, right) = errors.chunk(2), weights.chunk(2)
    spread = (((first.unsqueeze(1) - second).abs() * right).sum(1) * left).sum(0)
    score = torch.sub((errors.abs() * weights).sum(0), spread, alpha=1 / n_heads)
    return score.view(rows) / (2 * n_heads)


def _even_noise(n_draws: int, noise_dim: int, seed: int) -> Floats:
    """Return standard normal vectors that are spread more evenly than random ones."""
    engine = torch.quasirandom.SobolEngine(noise_dim, scramble=True, seed=seed)
    levels = engine.draw(n_draws, dtype=torch.float64).clamp(1e-4, 1 - 1e-4)
    return torch.special.ndtri(levels).numpy().copy()


class Sampling(Method):
    """Equally weighted draws."""

    weighted = False
    automatic: tuple[str, ...] = (
        "n_draws",
        "noise_dim",
        "sampler_layer_sizes",
        "n_predict_draws",
    )

    @classmethod
    def resolve(cls, spec: Plain, n_outputs: int) -> Plain:
        single = n_outputs == 1
        n_heads = spec.get("n_heads", 1) or 8
        # Heads can share out the modes of one output; otherwise depth must shape them.
        shallow = single and n_heads > 1
        n_layers = spec.get("n_head_layers", 1)
        pooled = n_heads * n_layers * spec["n_members"]
        automatic = {
            "n_heads": n_heads,
            "n_head_layers": n_layers,
            "n_draws": max(2, (16 if single and cls.weighted else 32) // n_heads),
            "noise_dim": 4 if shallow else min(n_outputs, 32),
            "sampler_layer_sizes": [32 if n_outputs < 5 else 64] * (2 - shallow),
            "n_predict_draws": max(8, 2 ** (1000 // pooled).bit_length() // 2),
        }
        return {name: spec.get(name) or value for name, value in automatic.items()}

    def head(self, n_members: int, width: int, generator: torch.Generator) -> nn.Module:
        spec = self.spec
        head = SamplingHead(
            n_members,
            width,
            spec["noise_dim"],
            n_outputs=self.n_outputs,
            layer_sizes=spec["sampler_layer_sizes"],
            weighted=self.weighted,
            n_heads=spec["n_heads"],
            n_head_layers=spec["n_head_layers"],
            location_scale=spec["shortcuts"],
            activation=spec["activation"],
            # It lets a lone head jump between modes; several do without its cost.
            layer_norm=spec["layer_norm"]
            and (spec["n_heads"] == 1 or not spec["shortcuts"]),
            generator=generator,
        )
        if self.bounded and (spec["n_heads"] == 1 or self.n_outputs > 1):
            # Clipped draws get no gradient, and these heads start close together, so
            # they start well inside the bounds.
            lower, upper = self.bounds
            margin = np.minimum((upper - lower) / 2, 1.0)
            start = np.clip(0.0, lower + margin, upper - margin)[:, None]
            bias = head.out.bias.data.view(n_members, *head.shape)
            bias[:, :, : self.n_outputs] += bias.new_tensor(start)
        return head

    def _draw(self, network: Any, x: Tensor, noise: Tensor) -> tuple[Tensor, Any]:
        return network.head(network.trunk(network.embedding(x)), noise)

    def _draw_floats(self) -> int:
        return self.spec["n_heads"] * self.spec["n_head_layers"] * self.n_outputs

    def step_floats(self, batch_size: int) -> int:
        widest = max(self._draw_floats(), *self.spec["sampler_layer_sizes"])
        return batch_size * self.spec["n_draws"] * widest

    def row_floats(self) -> int:
        return self.spec["n_predict_draws"] * self._draw_floats()

    def loss(self, network: Any, batch: Batch, random: MemberRandom) -> Tensor:
        n_draws, noise_dim = self.spec["n_draws"], self.spec["noise_dim"]
        if network.training or self.n_outputs == 1:
            noise = random.normal(max(n_draws, 2 if network.training else 8), noise_dim)
        else:  # a few random vectors would hide the energy score's small differences
            even = _even_noise(max(n_draws, 16), noise_dim, 0)
            noise = self.constant("noise", even, batch.x).expand(len(batch.x), -1, -1)
        draws, weights = self._draw(network, batch.x, noise)
        scores = sampling_loss(self.censor(draws), batch.y.unsqueeze(2), weights)
        return (scores * batch.weight.unsqueeze(2)).mean((1, 2))

    def extras(self, model: Any, rows: Rows, earlier: Plain, seed: int) -> Plain:
        """Draw one evenly spread bank of noise, which every row will share."""
        shape = [self.spec[k] for k in ("n_members", "n_predict_draws", "noise_dim")]
        return {
            "noise": _even_noise(shape[0] * shape[1], shape[2], seed).reshape(shape)
        }

    def forecast(self, network: Any, x: Tensor, extras: Plain) -> Members:
        draws, weights = self._draw(network, x, torch.tensor(extras["noise"]))
        draws = draws.flatten(2, 4)
        weights = torch.ones_like(draws[..., 0]) if weights is None else weights
        return Members.from_tensors(draws, weights.flatten(2) / draws.shape[2])


class WeightedSampling(Sampling):
    """Weighted draws from one or more heads."""

    weighted = True
    automatic = (*Sampling.automatic, "n_heads")


@dataclass(kw_only=True, repr=False, eq=False)
class _SamplingRegressor(NetworkRegressor):
    n_draws: int | Auto = "auto"
    noise_dim: int | Auto = "auto"
    sampler_layer_sizes: Sequence[int] | Auto = "auto"
    n_predict_draws: int | Auto = "auto"

    _architecture: ClassVar[dict[str, Check]] = {
        "noise_dim": auto_or(count(high=10_000)),
        "sampler_layer_sizes": auto_or(sizes(1)),
    }
    _training: ClassVar[dict[str, Check]] = {
        "n_draws": auto_or(count(2, MAX_DRAWS)),
        "n_predict_draws": auto_or(count(2, MAX_DRAWS // 10)),
    }


@public
@dataclass(kw_only=True, repr=False, eq=False)
class CRPSRegressor(_SamplingRegressor):
    """Forecast equally weighted draws from a network that is fed noise.

    Training minimises the fair CRPS of the draws, or their energy score when there
    are several outputs. This is Figure 1a of Kelen et al. (2025).

    Parameters
    ----------
    n_draws : int or "auto", default="auto"
        Noise vectors per row in training. "auto" is 32.
    noise_dim : int or "auto", default="auto"
        The length of a noise vector. "auto" is one per output, up to 32.
    sampler_layer_sizes : sequence of int or "auto", default="auto"
        The layers after the noise enters. "auto" is (32, 32) for up to four outputs and
        (64, 64) for more.
    n_predict_draws : int or "auto", default="auto"
        Noise vectors per member in a forecast. "auto" gives 500 to 1,000 draws in all,
        from at least 8 vectors.
    {parameters}

    Attributes
    ----------
    n_draws_, noise_dim_, sampler_layer_sizes_, n_predict_draws_
        The values in use.
    {attributes}

    See Also
    --------
    WeightedCRPSRegressor : Draws with learned weights.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import CRPSRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = CRPSRegressor(max_iter=5, random_state=0).fit(X, y)
    >>> model.sample(X[:3], n_samples=50).shape
    (3, 50)
    """

    _method = Sampling


@public
@dataclass(kw_only=True, repr=False, eq=False)
class WeightedCRPSRegressor(_SamplingRegressor):
    """Forecast weighted draws from a network that is fed noise.

    Each noise vector gives a draw and a weight from each of several heads, and
    training minimises their CRPS, or their energy score when there are several
    outputs. These are Figures 1b to 1d of Kelen et al. (2025).

    Parameters
    ----------
    n_heads : int or "auto", default="auto"
        Weighted draws per noise vector. "auto" is 8.
    n_head_layers : int, default=1
        Sets of heads. Each set has a loss of its own, and a forecast pools them.
    n_draws : int or "auto", default="auto"
        Noise vectors per row in training. "auto" gives 16 draws over the heads of one
        set, or 32 for several outputs.
    noise_dim, sampler_layer_sizes, n_predict_draws : default="auto"
        As for :class:`CRPSRegressor`, but several heads on one output get 4 noise
        inputs and one layer of 32 units.
    {parameters}

    Attributes
    ----------
    n_heads_, n_draws_, noise_dim_, sampler_layer_sizes_, n_predict_draws_
        The values in use.
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import WeightedCRPSRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = WeightedCRPSRegressor(max_iter=5, random_state=0).fit(X, y)
    >>> model.predict_quantiles(X[:3], [0.05, 0.5, 0.95]).shape
    (3, 3)
    """

    n_heads: int | Auto = "auto"
    n_head_layers: int = 1

    _method = WeightedSampling
    _architecture: ClassVar[dict[str, Check]] = _SamplingRegressor._architecture | {
        "n_heads": auto_or(count(high=MAX_COMPONENTS)),
        "n_head_layers": count(high=1000),
    }

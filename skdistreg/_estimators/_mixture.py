"""Gaussian mixtures trained by likelihood: mixture networks and deep ensembles."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.special import log_ndtr

from .._checks import MAX_COMPONENTS
from .._encoding import Rows
from .._training import Batch, MemberRandom
from ..nn import MeanField, MixtureHead
from ._base import NetworkRegressor
from ._docstrings import public
from ._method import Members, Method, Plain
from ._parameters import Check, count, flag, number

Mixture = tuple[Tensor, Tensor, Tensor]  # as MixtureHead returns it

_LOSS_CAP = 20.0  # nats per output, beyond which a row's loss grows logarithmically
_FINE_INTEGERS = 100.0  # at a larger target scale, whole numbers count as continuous
_WEIGHT_SAMPLES = 20  # of a Bayesian network in a forecast, over all members


class Gaussians(Method):
    """A mixture of Gaussians from each member."""

    @property
    def n_components(self) -> int:
        return self.spec["n_components"]

    @property
    def full_covariance(self) -> bool:
        return True

    def head(self, n_members: int, width: int, generator: torch.Generator) -> nn.Module:
        return MixtureHead(
            n_members,
            width,
            self.n_components,
            n_outputs=self.n_outputs,
            full_covariance=self.full_covariance,
            location_scale=self.spec["shortcuts"],
            generator=generator,
        )

    def row_floats(self) -> int:
        return self.n_components * self.n_outputs ** (1 + self.full_covariance)

    def loss(self, network: Any, batch: Batch, random: MemberRandom) -> Tensor:
        return self._mean_loss(network(batch.x), batch, random)

    def _mean_loss(
        self, mixture: Mixture, batch: Batch, random: MemberRandom
    ) -> Tensor:
        nll = -self._log_likelihood(mixture, batch.y, random)
        # The paper clamps here, which would leave a far row without any gradient.
        excess = (nll - _LOSS_CAP * self.n_outputs).relu()
        nll = nll.clamp_max(_LOSS_CAP * self.n_outputs) + excess.log1p()
        return (nll * batch.weight).mean(1)

    def _log_likelihood(
        self, mixture: Mixture, y: Tensor, random: MemberRandom
    ) -> Tensor:
        """Return the log mass at whole numbers and bounds, else the log density."""
        scale = float(self.encoding.y_scale.min())
        integer = self.encoding.integer and scale < _FINE_INTEGERS
        if not (integer or self.bounded):
            return MixtureHead.log_density(mixture, y)
        if self.n_outputs > 1:
            return MixtureHead.log_density(mixture, self._latent(y, random))
        lower, upper = self.limits(y)
        half = 0.5 / scale if integer else 0.0
        low = torch.where(y <= lower, y - 1e4, y - half)
        high = torch.where(y >= upper, y + 1e4, y + half)
        log_weights, means, scales = mixture
        low, high = ((end - means[..., 0]) / scales[..., 0] for end in (low, high))
        mass = (log_weights + _log_normal_mass(low, high)).logsumexp(-1)
        if integer:
            return mass
        on_bound = ((y <= lower) | (y >= upper))[..., 0]
        return torch.where(on_bound, mass, MixtureHead.log_density(mixture, y))

    def _latent(self, y: Tensor, random: MemberRandom) -> Tensor:
        """Return a random point that rounds and clips to y.

        The mass of a box has no closed form, but a density fitted to such points
        gives the right masses.
        """
        lower, upper = self.limits(y)
        side = (y >= upper).to(y.dtype) - (y <= lower).to(y.dtype)
        if self.encoding.integer:
            step = self.constant("step", 1 / self.encoding.y_scale, y)
            y = y + step * (random.uniform(*y.shape[1:]) - 0.5)
        return y + side * random.normal(*y.shape[1:]).abs()

    def forecast(self, network: Any, x: Tensor, extras: Plain) -> Members:
        return _members(network(x))


def _members(mixture: Mixture) -> Members:
    log_weights, means, scales = mixture
    return Members.from_tensors(means, log_weights.exp(), scales)


def _log_normal_mass(low: Tensor, high: Tensor) -> Tensor:
    """Return log(Φ(high) - Φ(low)), mirrored into the lower tail where it is exact."""
    flip = low + high > 0
    low, high = torch.where(flip, -high, low), torch.where(flip, -low, high)
    # Further out, float32 loses the slope of log Φ, which is a parabola there.
    near = high.clamp(-20, 20)
    top = log_ndtr(near)
    ratio = log_ndtr((low + (near - high).detach().relu()).clamp(-25, 20)) - top
    far = 0.5 * (high.clamp(-1e6, -20).square() - 400)
    return top - far + torch.log(-torch.expm1(ratio.clamp_max(-1e-6)))


class MixtureNetwork(Gaussians):
    """The same, optionally with a mean-field posterior over the weights."""

    @property
    def n_samples(self) -> int:
        """The number of weight samples per member in a forecast."""
        bayesian = self.spec["bayesian"]
        return math.ceil(_WEIGHT_SAMPLES / self.spec["n_members"]) if bayesian else 1

    def network(
        self, n_members: int, generator: torch.Generator, backbone: nn.Module | None
    ) -> nn.Module:
        network = super().network(n_members, generator, backbone)
        if not self.spec["bayesian"]:
            return network
        return MeanField(network, initial_scale=self.spec["weight_noise"])

    def row_floats(self) -> int:
        return self.n_samples * super().row_floats()

    def loss(self, network: Any, batch: Batch, random: MemberRandom) -> Tensor:
        if not self.spec["bayesian"]:
            return super().loss(network, batch, random)
        if not network.training:
            noises = [random.normal(network.n_weights) for _ in range(4)]
            return self._mean_loss(_pooled(network, batch.x, noises), batch, random)
        mixture = network(batch.x, random.normal(network.n_weights))
        # KL / n is added to the sum of the batch's losses, not to their mean.
        share = self.spec["kl_weight"] / (batch.n_rows * batch.x.shape[1])
        return self._mean_loss(mixture, batch, random) + share * network.divergence()

    def extras(self, model: Any, rows: Rows, earlier: Plain, seed: int) -> Plain:
        return {"seed": seed}

    def forecast(self, network: Any, x: Tensor, extras: Plain) -> Members:
        if not self.spec["bayesian"]:
            return super().forecast(network, x, extras)
        # RandomState's stream never changes, so the seed stands for the samples.
        shape = self.n_samples, len(x), network.n_weights
        noises = np.random.RandomState(extras["seed"]).standard_normal(shape)
        pooled = _members(_pooled(network, x, list(torch.from_numpy(noises))))
        # Each sample of the weights counts as a member.
        c = self.n_components
        members = pooled.map(lambda a: a.reshape(len(a), -1, c, *a.shape[3:]))
        return replace(members, weights=members.weights * self.n_samples)


def _pooled(network: MeanField, x: Tensor, noises: list[Tensor]) -> Mixture:
    """Return the equal mixture over samples of the weights."""
    outputs = zip(*(network(x, noise) for noise in noises), strict=True)
    log_weights, means, scales = (torch.cat(parts, dim=2) for parts in outputs)
    return log_weights - math.log(len(noises)), means, scales


class SingleGaussian(Gaussians):
    """One Gaussian from each member."""

    @property
    def n_components(self) -> int:
        return 1

    @property
    def full_covariance(self) -> bool:
        return self.n_outputs <= 16


@public
@dataclass(kw_only=True, repr=False, eq=False)
class MDNRegressor(NetworkRegressor):
    """Forecast a mixture of Gaussians, trained by maximum likelihood.

    This is the mixture density network of Bishop (1994), with the safeguards of
    Kelen et al. (2025, Appendix C.2). Its density, distribution function and CRPS
    are exact. Several outputs get full covariances.

    Parameters
    ----------
    n_components : int, default=10
        Gaussians per member.
    bayesian : bool, default=False
        Whether the weights get a mean-field Gaussian posterior, under a N(0, 0.1²)
        prior. A forecast then mixes about 20 samples of the weights.
    kl_weight : float, default=1.0
        If ``bayesian``, the factor on the divergence from the prior. The batch size
        gives Bayes' rule, and 0 leaves only the noise on the weights.
    weight_noise : float, default=0.002
        If ``bayesian``, the posterior's standard deviation before training. A larger
        one regularises more, and needs more epochs.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import MDNRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = MDNRegressor(max_iter=5, random_state=0).fit(X, y)
    >>> model.predict_dist(X[:3]).pdf(y[:3]).shape
    (3,)
    """

    n_components: int = 10
    bayesian: bool = False
    kl_weight: float = 1.0
    weight_noise: float = 0.002

    _method = MixtureNetwork
    _architecture: ClassVar[dict[str, Check]] = {
        "n_components": count(high=MAX_COMPONENTS),
        "bayesian": flag,
        "weight_noise": number(),
    }
    _training: ClassVar[dict[str, Check]] = {"kl_weight": number(zero=True)}


@public
@dataclass(kw_only=True, repr=False, eq=False)
class DeepEnsembleRegressor(NetworkRegressor):
    """Forecast the mixture of one Gaussian from each of several networks.

    This is the deep ensemble of Lakshminarayanan et al. (2017), without adversarial
    training. Up to 16 outputs get full covariances, and more get diagonal ones.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import DeepEnsembleRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = DeepEnsembleRegressor(max_iter=5, random_state=0).fit(X, y)
    >>> aleatoric, epistemic = model.predict_dist(X[:3]).variance_components()
    >>> epistemic.shape
    (3,)
    """

    _method = SingleGaussian

"""One call of a network's ``fit``: choose the target's scale, and train."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import torch
from torch import nn

from .._calibration import Change
from .._checks import Floats
from .._encoding import Encoded, Encoding, Rows
from .._fit._networks import Method, Networks
from .._fit._networks._networks import build_network
from .._fit._training import (
    Data,
    History,
    Job,
    OptimizerState,
    Options,
    Settings,
    Split,
    Weights,
    weights_of,
)
from .._model import HeldOut, MemberModel, Prior
from ._source import Source

NetworkModel = MemberModel[Networks]

_TRIAL_SHARE = 1 / 8  # of the epochs, for which each scale of the target is tried
_TRIAL_ROWS = 1000
_LOG_SCALE_COST = 0.01  # the share of the CRPS that a logarithmic scale may cost


@dataclass(frozen=True)
class Progress:
    """Where training stands, so that a warm start or a stream can carry on."""

    seed: int
    fold_seed: int
    n_calls: int = 0
    optimizer: OptimizerState | None = None  # kept only while rows are streamed


@dataclass(frozen=True, kw_only=True)
class Fitting:
    """A method and its rows. ``start`` is the model to carry on from, if any."""

    method: Method
    kind: type[Networks]
    encoded: Encoded
    source: Source
    options: Options
    progress: Progress
    backbone: nn.Module | None
    device: torch.device
    start: NetworkModel | None
    streaming: bool
    calibrate: bool
    stop_share: float = 1.0  # of the epochs, after which training ends in any case

    @property
    def _n_sets(self) -> int:
        """The number of members, counting those that train jointly as one."""
        return 1 if self.method.trains_jointly else self.method.n_members

    @cached_property
    def split(self) -> Split:
        """The rows on which each member trains and validates."""
        rows, validation = self.encoded.rows, self.encoded.validation
        data = self._data(rows.in_parts())
        n = len(data.weight)
        if validation is None and (n_held_out := self.options.n_held_out(n)):
            train, held = self.source.folds(rows).of_members(self._n_sets, n_held_out)
            return Split(data, train, data, held)
        other = self._data(validation) if validation else data
        train, held = (
            np.tile(np.arange(size), (self._n_sets, 1))
            for size in (n, len(other.weight) * bool(validation))
        )
        return Split(data, train, other, held)

    @cached_property
    def prior(self) -> Prior | None:
        """How the networks build on the additive model, if they do."""
        if self.start:
            return self.start.prior
        return Prior.fit(self.encoded, self.method.location_output is not None)

    def _as_learned(self, rows: Rows) -> Rows:
        target = self.method.encoding.targets
        return self.prior.training_rows(rows, target) if self.prior else rows

    def _data(self, rows: Rows) -> Data:
        rows = self._as_learned(rows)
        fields = self.method.row_fields(rows)
        return Data(rows.features, rows.targets, rows.weight, fields)

    @cached_property
    def settings(self) -> Settings:
        n_rows = self.split.train.shape[1]
        settings = self.options.settings(self.method.budget(), n_rows, self.streaming)
        last = int(np.ceil(self.stop_share * settings.n_epochs))
        return replace(settings, last_epoch=last)

    def train(self, time_share: float = 1.0) -> tuple[NetworkModel, History]:
        """Return the model, trained in at most a share of the time that is left."""
        progress, prior = self.progress, self.prior
        method = replace(
            self.method,
            has_prior=bool(prior and prior.is_input),
            trusts_prior=bool(prior and prior.is_needed),
        )
        earlier = self.start.predictor if self.start else None
        sequence = np.random.SeedSequence([progress.seed, progress.n_calls])
        forecast_seed, *seeds = sequence.generate_state(self._n_sets + 1).tolist()
        settings = self.settings  # which refuses a step too large, before any is built
        if earlier and earlier.encoding.layout == method.encoding.layout:
            weights = earlier.weights
        else:
            generator = torch.Generator().manual_seed(progress.seed)
            network = method.network(method.n_members, generator, self.backbone)
            weights = weights_of(network)
            if earlier:
                _carry_over(earlier.weights, weights, np.random.default_rng(seeds))
        job = Job(
            partial(build_network, method, self.backbone),
            method.objective,
            weights,
            self.split,
            replace(settings, allowance=settings.allowance.for_training(time_share)),
            seeds,
            self.device,
            foreign_layers=method.backbone,
            resume=progress.optimizer if self.streaming else None,
        )
        weights, history = job.run(self.options.n_jobs)
        if history.ran_out_of_time:
            settings.allowance.overruns.append(type(method).__name__)
        outputs = Networks(method, weights, self.backbone).outputs
        streamed = earlier.method if earlier and self.streaming else None
        rows = self._as_learned(self.encoded.rows)
        method = method.after_training(outputs, rows, streamed, forecast_seed)
        predictor = self.kind(method, weights, self.backbone)
        return MemberModel.of(predictor, self.encoded, prior, self.calibrate), history

    def repeat(self, validated: NetworkModel, best_share: float) -> NetworkModel:
        """Train on all rows, with the scale and length that suited the latest ones."""
        fitting, encoding = replace(self, stop_share=best_share), self.method.encoding
        if validated.encoding.targets.log_scale and not self.start:
            encoding = encoding.on_log_scale(self.encoded.rows) or encoding
        return replace(fitting._encoded_by(encoding).train()[0], rate=validated.rate)

    def on_best_scale(self) -> Self:
        """Return the fitting on a logarithmic scale, if that suits the target.

        That scale gives small targets the attention that the CRPS denies them. Both
        are tried briefly, and the plain one stays if held-out rows clearly prefer it.
        """
        if self.start or not (self.calibrate and self.split.validates):
            return self
        if (encoding := self.method.encoding.on_log_scale(self.encoded.rows)) is None:
            return self
        logarithmic = self._encoded_by(encoding)
        if self.encoded.censored_sides():  # no score compares the scales
            return logarithmic
        n_epochs = int(np.ceil(_TRIAL_SHARE * self.settings.n_epochs))
        (before, weight), (after, _) = (f._try(n_epochs) for f in (self, logarithmic))
        change = Change.between(before, after, weight)
        return self if change.harms(_LOG_SCALE_COST) else logarithmic

    def _encoded_by(self, encoding: Encoding) -> Self:
        method = replace(self.method, encoding=encoding)
        return replace(self, method=method, encoded=self.encoded.on_scale_of(encoding))

    def _try(self, n_epochs: int) -> tuple[Floats, Floats]:
        """Train briefly, and return the held-out rows' scores and weights."""
        silent = replace(self.options.allowance, report=None)
        options = replace(
            self.options, max_iter=n_epochs, verbose=False, allowance=silent
        )
        model, _ = replace(self, options=options).train(_TRIAL_SHARE)
        held = self.held_out().first(_TRIAL_ROWS)
        return held.scores(model), held.rows.weight

    def held_out(self) -> HeldOut:
        """Return the rows that the members did not train on."""
        if self.encoded.validation is None:
            return HeldOut.of_folds(self.encoded, self.split.held_out)
        return HeldOut.of_validation(self.encoded)


def _carry_over(fitted: Weights, larger: Weights, rng: np.random.Generator) -> None:
    """Copy fitted weights into those of a network that has room for later levels.

    The vectors of those levels start at random, and not at the 0 of an unknown level.
    Otherwise their rows would teach the network what to forecast for unknown levels.
    """
    for name, array in larger.items():
        if name.startswith("embedding.tables"):
            array[:, 1:] = rng.standard_normal(array[:, 1:].shape)
        if name in fitted:
            array[tuple(map(slice, fitted[name].shape))] = fitted[name]

"""One training of a network, from encoded rows to a raw model. It needs torch."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from .._encoding import Encoded, Rows
from .._fit import Progress
from .._fit._networks import Method
from .._fit._training import (
    Data,
    History,
    Job,
    Options,
    Settings,
    Split,
    plain_torch,
    weights_of,
)
from .._forecast import Network, Weights
from .._model import HeldOut, MemberModel, Prior
from ._source import Source


@dataclass(frozen=True, kw_only=True)
class Fitting:
    """A method and its rows. ``start`` is the model to carry on from, if any."""

    method: Method
    encoded: Encoded
    source: Source
    options: Options
    progress: Progress
    device: torch.device
    start: MemberModel[Network] | None
    streaming: bool
    calibrate: bool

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
        return self.options.settings(self.method, n_rows, self.streaming)

    @plain_torch(gradients=False)
    def train(self, share: float = 1.0) -> tuple[MemberModel[Network], History]:
        """Return the raw model, after at most a ``share`` of the epochs."""
        progress, prior = self.progress, self.prior
        rows, target = self.encoded.rows, self.method.encoding.targets
        method = replace(
            self.method,
            has_prior=bool(prior and prior.is_input),
            trusts_prior=bool(prior and prior.is_needed),
            first_share=prior.first_share(rows, target) if prior else 0.0,
        )
        earlier = self.start.predictor if self.start else None
        sequence = np.random.SeedSequence([progress.seed, progress.n_calls])
        forecast_seed, *seeds = sequence.generate_state(self._n_sets + 1).tolist()
        settings = replace(  # which refuses a step too large, before any is built
            self.settings,
            last_epoch=math.ceil(share * self.settings.n_epochs),
            is_recordable=method.backbone is None,
            allowance=self.settings.allowance.for_training(),
        )
        if earlier and earlier.encoding.layout == method.encoding.layout:
            weights = earlier.weights
        else:
            weights = weights_of(method.network(method.n_members, progress.seed))
            if earlier:
                _carry_over(earlier.weights, weights, np.random.default_rng(seeds))
        job = Job(
            method.network,
            method.objective,
            weights,
            self.split,
            settings,
            seeds,
            self.device,
            foreign_layers=method.backbone is not None,
            resume=progress.optimizer if self.streaming else None,
        )
        weights, history = job.run(self.options.n_jobs)
        if history.ran_out_of_time:
            settings.allowance.overruns.append(type(method).__name__)
        streamed = earlier if self.streaming else None
        network = method.trained(
            weights, self._as_learned(rows), streamed, forecast_seed
        )
        return MemberModel.of(network, self.encoded, prior, self.calibrate), history

    def on_log_scale(self) -> Self:
        """Return the fitting on a logarithmic scale, if the target has a long tail.

        That scale gives small targets the attention that the CRPS denies them.
        """
        if (encoding := self.encoded.encoding.on_log_scale(self.encoded.rows)) is None:
            return self
        method = replace(self.method, encoding=encoding)
        return replace(self, method=method, encoded=self.encoded.on_scale_of(encoding))

    def held_out(self) -> HeldOut:
        """Return the rows that the members did not train on."""
        if self.encoded.validation is None:
            return HeldOut.of_folds(self.encoded, self.split.held_out)
        return HeldOut.of_validation(self.encoded)

    def describe(self, history: History) -> dict[str, object]:
        """Return the fitted attributes that describe the training."""
        validation, n_rows = history.validation_loss, len(self.split.data.weight)
        return {
            "n_iter_": history.epochs[-1],
            "curve_epochs_": np.array(history.epochs),
            "loss_curve_": np.array(history.loss),
            "validation_loss_curve_": np.array(validation) if validation else None,
            "max_iter_": self.settings.n_epochs,
            "batch_size_": self.settings.batch_size,
            "n_iter_no_change_": self.settings.patience,
            "validation_fraction_": (n_rows - self.split.train.shape[1]) / n_rows,
            "scale_inputs_": self.encoded.encoding.scales_inputs,
            "device_": str(self.device),
        }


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

"""What all network estimators share: training, warm starts and streams."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from .._calibration import MAX_HELD_OUT
from .._checks import Floats
from .._encoding import Encoded, Encoding, encode_further
from .._fit import Progress
from .._forecast import Network
from .._model import HeldOut, MemberModel
from .._records import from_plain
from .._table import Declared, Given, TableLike
from .._threads import one_thread
from .._torch import is_module, require_torch
from ._base import Outcome
from ._declare import checked_parameters, declarations, fill_fields
from ._method import MethodRegressor
from ._parameters import NetworkParameters, draw_seed
from ._source import Source

if TYPE_CHECKING:
    from torch import nn

    from .._fit._networks import Method
    from ._network_training import Fitting

NetworkModel = MemberModel[Network]


class NetworkRegressor(MethodRegressor[NetworkModel], NetworkParameters):
    """Encode, train and forecast. Only training and a backbone import torch."""

    #: The subclass's `Method`, or its name in ``_fit/_networks/``.
    _method: ClassVar["str | type[Method]"]
    _stored_records: ClassVar[dict[str, object]] = {
        **MethodRegressor._stored_records,
        "_progress": Progress,
    }
    _attributes_doc: ClassVar[str] = f"""\
{MethodRegressor._attributes_doc}
n_iter_ : int
    The epochs run by the last call of ``fit``, or by all calls of ``partial_fit``.
curve_epochs_ : ndarray of shape (n_checks,)
    The epochs after which losses were recorded; all of them if ``max_iter`` or
    ``n_iter_no_change`` is given.
loss_curve_ : ndarray of shape (n_checks, n_members)
    Training losses, on the standardised target. Jointly trained members share one
    column. A member that has stopped keeps its last losses.
validation_loss_curve_ : ndarray of shape (n_checks, n_members), or None
    Held-out losses, if any rows were held out.
hidden_layer_sizes_ : list of int
    The layers in use.
max_iter_, batch_size_, n_iter_no_change_ : int
    The values in use. The last is None without early stopping.
validation_fraction_ : float
    The share of the rows that each member held out.
scale_inputs_ : bool
    Whether numbers were standardised.
backbones_ : list of torch.nn.Module
    Trained copies of the ``backbone``, one for each member, if there is one."""

    _progress: Progress

    def __sklearn_clone__(self) -> Self:
        if self.backbone is None or not is_module(self.backbone):
            return super().__sklearn_clone__()
        from .._fit._networks._backbone import copy_module

        bare = copy(self).set_params(backbone=None).__sklearn_clone__()
        return bare.set_params(backbone=copy_module(self.backbone))

    @one_thread()
    def partial_fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch on a chunk of rows, at a constant learning rate.

        The first chunk fixes the encoding: the columns' kinds and scales, the known
        categories and the target's scale. Make it a fair sample. No rows are held
        out, so there is no early stopping or calibration.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        self
        """
        checked_parameters(self)
        given, owner = Given(X, y, sample_weight), type(self).__name__
        source = Source(given, None, owner, self._fold_seed())
        self._check_censoring(encoded := self._encode(source, streaming=True))
        self._commit(self._fit_method(encoded, source, None, streaming=True))
        return self

    def _fitted_model(self) -> NetworkModel:
        model = super()._fitted_model()
        module = getattr(model.predictor.backbone, "module", None)
        if module is self.backbone:
            return model
        return replace(model, predictor=self._with_backbone(model.predictor))

    def _with_backbone(self, network: Network) -> Network:
        """Return the network that runs the code of the current ``backbone``."""
        if network.has_backbone != (self.backbone is not None):
            raise ValueError("backbone was changed after the fit, so fit again.")
        if self.backbone is None:
            return network
        from .._fit._networks._backbone import Backbone

        return replace(network, backbone=Backbone(self.backbone, network.encoding))

    def _model_from_state(self, state: Mapping[str, object]) -> NetworkModel:
        def read(plain: object, encoding: Encoding) -> Network:
            network = from_plain(Network, plain, encoding=encoding)
            fits = network.has_backbone == (self.backbone is not None)
            return self._with_backbone(network) if fits else network

        return MemberModel.from_state(state, read)

    def __skdistreg_declared__(self) -> Declared:
        declared, fraction = super().__skdistreg_declared__(), self.validation_fraction
        if isinstance(fraction, str) or not declared.in_time_order:
            return declared
        return replace(declared, late_share=fraction)

    def _continued(self, streaming: bool = False) -> NetworkModel | None:
        """Return the fitted model, if training is to carry on from it."""
        return vars(self).get("_model") if streaming or self.warm_start else None

    def _fold_seed(self) -> int:
        return self._progress.fold_seed if self._continued() else super()._fold_seed()

    def _encode(self, source: Source, streaming: bool = False) -> Encoded:
        require_torch(f"Fitting {source.owner}")
        declared = Declared() if streaming else self.__skdistreg_declared__()
        if (model := self._continued(streaming)) is None:
            if streaming:
                declared = replace(
                    self.__skdistreg_declared__(), validation_split="random"
                )
            condition = bool(self.condition_features) and self.backbone is None
            adapts = bool(self.calibrate) and not streaming
            if self.backbone is not None:
                scales = self._scales_inputs(self.backbone, source.train.X)
                declared = replace(declared, has_backbone=True, scales_inputs=scales)
            return source.encoded(declared, condition=condition, adapts=adapts)
        if source.validation:
            declared = replace(declared, late_share=0.0)
        grows = not streaming and self.backbone is None
        encoded = encode_further(
            model.encoding, source.train, declared, source.owner, grows
        )
        return replace(encoded, validation=source.validation_rows(encoded.encoding))

    def _scales_inputs(self, backbone: "nn.Module", X: TableLike) -> bool:
        if not isinstance(self.scale_inputs, str):
            return bool(self.scale_inputs)
        is_frozen = not all(weight.requires_grad for weight in backbone.parameters())
        return not (is_frozen or len(getattr(X, "shape", ())) > 2)

    @property
    def backbones_(self) -> list["nn.Module"]:
        """Trained copies of the ``backbone`` on the CPU, one for each member."""
        if self.backbone is None:
            raise AttributeError("backbones_ needs a backbone.")
        network = self._fitted_model().predictor
        assert network.backbone
        return network.backbone.trained(network.weights)

    def _fit_method(
        self,
        encoded: Encoded,
        source: Source,
        earlier: Outcome[NetworkModel] | None,
        streaming: bool = False,
    ) -> Outcome[NetworkModel]:
        fitting, chosen = self._fitting(encoded, source, earlier, streaming)
        progress, encoded = fitting.progress, fitting.encoded
        if earlier:  # all rows train, for as long as suited the latest ones
            share = _best_share(earlier.attributes) if self.early_stopping else 1.0
            model = replace(fitting.train(share)[0], rate=earlier.model.rate)
            model = self._tuned_like(model, earlier.model)
            return Outcome(model, None, {**earlier.attributes, "_progress": progress})
        (model, history), forecast = fitting.train(), None
        if fitting.split.validates:
            held = fitting.held_out()
            n_rows = round(max(source.allowance.effort, 0.1) * MAX_HELD_OUT)
            model = self._tuned(model, held.first(n_rows))
            model, forecast = held.forecast(model)
            jointly = fitting.method.trains_jointly
            if jointly and self.calibrate and not encoded.validation:
                order = source.folds(encoded.rows).order
                everyone = HeldOut.of_folds(encoded, order[None])
                forecast = replace(forecast, for_totals=everyone.forecast(model)[1])
        fitted = fitting.describe(history) | {f"{k}_": v for k, v in chosen.items()}
        if streaming and fitting.start:
            fitted |= self._extended_curves(history.loss)
        progress = replace(progress, optimizer=history.resume if streaming else None)
        return Outcome(model, forecast, fitted | {"_progress": progress})

    def _fitting(
        self,
        encoded: Encoded,
        source: Source,
        earlier: Outcome[NetworkModel] | None,
        streaming: bool,
    ) -> tuple["Fitting", dict[str, object]]:
        """Return the plan of a training, and the method's values for "auto"."""
        from .._fit import _networks, _training
        from ._network_training import Fitting

        values, start = checked_parameters(self), self._continued(streaming)
        values["allowance"], effort = source.allowance, source.allowance.effort
        if streaming or earlier:
            values["early_stopping"] = False
        kind = self._method
        kind = getattr(_networks, kind) if isinstance(kind, str) else kind
        chosen = kind.resolve(values, encoded.encoding.n_outputs)
        sizes = values["hidden_layer_sizes"]
        automatic = kind.trunk_sizes(len(encoded.rows.weight), effort)
        chosen["hidden_layer_sizes"] = automatic if sizes is None else sizes
        if start or earlier:  # "auto" keeps the sizes that the weights have
            before = earlier.attributes["_progress"] if earlier else self._progress
            sized = cast(Progress, before).fixed
            chosen |= {k: sized[k] for k in chosen if k in sized and values[k] is None}
        values |= chosen
        names = [k for k, own in declarations(type(self)).items() if own.fixes_weights]
        fixed = {name: values[name] for name in names}
        progress = Progress(draw_seed(self.random_state), source.fold_seed, fixed)
        if start:
            self._check_unchanged(fixed, encoded.encoding, source.train.X)
            progress = self._progress
        elif self._resumes(source, encoded, fixed):
            progress, start = self._progress, self._model
            encoded = encoded.on_scale_of(start.encoding)
            further = effort - progress.effort
            values["allowance"] = replace(source.allowance, effort=further)
        values |= {"encoding": encoded.encoding, "backbone": self.backbone}
        fitting = Fitting(
            method=fill_fields(kind, values),
            encoded=encoded,
            source=source,
            options=fill_fields(_training.Options, values),
            progress=replace(progress, n_calls=progress.n_calls + 1, effort=effort),
            device=_training.resolve_device(self.device),
            start=start,
            streaming=streaming,
            calibrate=self.calibrate,
        )
        if earlier:
            rescales = bool(earlier.model.encoding.targets.log_scale)
        else:
            rescales = self.calibrate and fitting.split.validates
        return fitting.on_log_scale() if rescales and not start else fitting, chosen

    def _resumes(
        self, source: Source, encoded: Encoded, fixed: Mapping[str, object]
    ) -> bool:
        """Tell whether to go on from a fit of the same rows at a lower effort.

        Rows in time order rule that out, since that fit ended on its held-out rows.
        """
        progress = vars(self).get("_progress")
        if not (source.allowance.resumes and progress) or encoded.in_time_order:
            return False
        return progress.fixed == fixed and progress.effort < source.allowance.effort

    def _tuned(self, model: NetworkModel, held: HeldOut) -> NetworkModel:
        """Return the model after any tuning on held-out rows."""
        return model

    def _tuned_like(self, model: NetworkModel, other: NetworkModel) -> NetworkModel:
        """Return the model with the choices that `_tuned` made for another."""
        return model

    def _check_unchanged(
        self, fixed: Mapping[str, object], encoding: Encoding, X: TableLike
    ) -> None:
        changed = [k for k, value in fixed.items() if value != self._progress.fixed[k]]
        changed += encoding.changed_by(self.__skdistreg_declared__(), X)
        if changed:
            raise ValueError(
                f"Training cannot carry on, because {', '.join(changed)} changed. "
                "Call fit with warm_start=False to start afresh."
            )

    def _extended_curves(self, loss: list[Floats]) -> dict[str, object]:
        before = vars(self)
        n_iter = before["n_iter_"] + 1
        return {
            "n_iter_": n_iter,
            "curve_epochs_": np.append(before["curve_epochs_"], n_iter),
            "loss_curve_": np.vstack([before["loss_curve_"], loss]),
        }


def _best_share(fitted: Mapping[str, object]) -> float:
    """Return the share of the epochs after which the held-out loss was least."""
    losses, epochs = (
        np.asarray(fitted[name]) for name in ("validation_loss_curve_", "curve_epochs_")
    )
    best = epochs[np.argmin(losses, axis=0)]
    return float(np.median(best) / np.asarray(fitted["max_iter_"]))

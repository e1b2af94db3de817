"""What all network estimators share: training, warm starts and streams."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from .._calibration import Diagnostics
from .._checks import MAX_DRAWS, MAX_ELEMENTS
from .._encoding import Encoded, encode_further
from .._fit._networks import Method, Networks
from .._fit._networks._backbone import copy_module
from .._fit._training import (
    History,
    Options,
    Settings,
    Split,
    check_abilities,
    plain_torch,
    resolve_device,
)
from .._model import HeldOut, MemberModel
from .._table import Declared, Given, TableLike
from .._threads import one_thread
from ._base import MethodRegressor, Outcome
from ._declare import checked_parameters, declarations, fill_fields
from ._fitting import Fitting, NetworkModel, Progress
from ._parameters import NetworkParameters, draw_seed
from ._source import Source


class NetworkRegressor(MethodRegressor[NetworkModel], NetworkParameters):
    """Encode, train and forecast. A subclass names its `Method`."""

    _method: ClassVar[type[Method]]
    _predictor: ClassVar[type[Networks]] = Networks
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
        if not isinstance(self.backbone, torch.nn.Module):
            return super().__sklearn_clone__()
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
        outcome = self._fit_method(encoded, source, None, streaming=True)
        self._commit(
            outcome.model, outcome.attributes | {"_diagnostics": Diagnostics()}
        )
        return self

    def _fitted_model(self) -> NetworkModel:
        model = super()._fitted_model()
        if model.predictor.backbone is self.backbone:
            return model
        return replace(
            model, predictor=replace(model.predictor, backbone=self.backbone)
        )

    def _model_from_state(self, state: Mapping[str, object]) -> NetworkModel:
        read = partial(self._predictor.from_state, self._method, self.backbone)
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

    def _scales_inputs(self, backbone: torch.nn.Module, X: TableLike) -> bool:
        if not isinstance(self.scale_inputs, str):
            return bool(self.scale_inputs)
        is_frozen = not all(weight.requires_grad for weight in backbone.parameters())
        return not (is_frozen or len(getattr(X, "shape", ())) > 2)

    @property
    def backbones_(self) -> list[torch.nn.Module]:
        """Trained copies of the ``backbone`` on the CPU, one for each member."""
        if self.backbone is None:
            raise AttributeError("backbones_ needs a backbone.")
        return self._fitted_model().predictor.trained_backbones()

    @plain_torch(gradients=False)
    def _fit_method(
        self,
        encoded: Encoded,
        source: Source,
        earlier: Outcome[NetworkModel] | None,
        streaming: bool = False,
    ) -> Outcome[NetworkModel]:
        values, start = checked_parameters(self), self._continued(streaming)
        options = fill_fields(Options, values | {"allowance": source.allowance})
        if streaming or earlier:
            options = replace(options, early_stopping=False)
        device, encoding = resolve_device(self.device), encoded.encoding
        chosen = self._method.resolve(values, encoding.n_outputs)
        if start:  # "auto" keeps the sizes that the weights have
            fixed = [k for k in chosen if declarations(type(self))[k].fixes_weights]
            chosen |= {
                k: getattr(start.predictor.method, k)
                for k in fixed
                if values[k] is None
            }
        method = fill_fields(self._method, values | chosen | {"encoding": encoding})
        if start:
            self._check_unchanged(method, start.predictor.method, source.train.X)
        _check_forecast_size(method)
        check_abilities(device, options.needs() | method.needs(encoded.rows))

        progress = Progress(draw_seed(self.random_state), source.fold_seed)
        progress = self._progress if start else progress
        progress = replace(progress, n_calls=progress.n_calls + 1)
        fitting = Fitting(
            method=method,
            kind=self._predictor,
            encoded=encoded,
            source=source,
            options=options,
            progress=progress,
            backbone=self.backbone,
            device=device,
            start=start,
            streaming=streaming,
            calibrate=self.calibrate,
        )
        if earlier:
            share = _best_share(earlier.attributes) if self.early_stopping else 1.0
            model = self._tuned_like(
                fitting.repeat(earlier.model, share), earlier.model
            )
            return Outcome(model, None, earlier.attributes | {"_progress": progress})
        fitting = fitting.on_best_scale()
        (model, history), forecast = fitting.train(), None
        if fitting.split.validates:
            model = self._tuned(model, held := fitting.held_out())
            model, forecast = held.forecast(model)
            if method.trains_jointly and self.calibrate and not encoded.validation:
                everyone = HeldOut.of_folds(
                    encoded, source.folds(encoded.rows).order[None]
                )
                forecast = replace(forecast, for_totals=everyone.forecast(model)[1])

        fitted = _describe(fitting.split, fitting.settings, history)
        if streaming and start:
            fitted |= self._extended_curves(history)
        fitted |= {f"{name}_": value for name, value in chosen.items()}
        progress = replace(progress, optimizer=history.resume if streaming else None)
        fitted["scale_inputs_"] = encoding.scales_inputs
        fitted |= {"device_": str(device), "_progress": progress}
        return Outcome(model, forecast, fitted)

    def _tuned(self, model: NetworkModel, held: HeldOut) -> NetworkModel:
        """Return the model after any tuning on held-out rows."""
        return model

    def _tuned_like(self, model: NetworkModel, other: NetworkModel) -> NetworkModel:
        """Return the model with the choices that `_tuned` made for another."""
        return model

    def _check_unchanged(self, method: Method, earlier: Method, X: TableLike) -> None:
        changed = [
            name
            for name, declared in declarations(type(self)).items()
            if declared.fixes_weights
            and getattr(method, name) != getattr(earlier, name)
        ]
        if not method.encoding.declares(self.target_bounds, self.integer_target):
            changed.append("target_bounds or integer_target")
        if not method.encoding.declares_categories(self.categorical_features, X):
            changed.append("categorical_features")
        columns = self.offset_column, self.exposure_column
        if not method.encoding.declares_columns(*columns, X):
            changed.append("offset_column or exposure_column")
        if not method.encoding.declares_monotonic(
            getattr(self, "monotonic_cst", None), X
        ):
            changed.append("monotonic_cst")
        if changed:
            raise ValueError(
                f"Training cannot carry on, because {', '.join(changed)} changed. "
                "Call fit with warm_start=False to start afresh."
            )

    def _extended_curves(self, history: History) -> dict[str, object]:
        before = vars(self)
        n_iter = before["n_iter_"] + 1
        return {
            "n_iter_": n_iter,
            "curve_epochs_": np.append(before["curve_epochs_"], n_iter),
            "loss_curve_": np.vstack([before["loss_curve_"], history.loss]),
        }


def _check_forecast_size(method: Method) -> None:
    size = method.forecast_floats
    limit = min(4 * MAX_DRAWS * method.n_outputs, MAX_ELEMENTS // 4)
    if size > limit:
        raise ValueError(
            f"The forecast of one row would hold {size:,} numbers, above the limit of "
            f"{limit:,}. Lower the number of members, draws, heads or components."
        )


def _best_share(fitted: Mapping[str, object]) -> float:
    """Return the share of the epochs after which the held-out loss was least."""
    losses, epochs = (
        np.asarray(fitted[name]) for name in ("validation_loss_curve_", "curve_epochs_")
    )
    best = epochs[np.argmin(losses, axis=0)]
    return float(np.median(best) / np.asarray(fitted["max_iter_"]))


def _describe(split: Split, settings: Settings, history: History) -> dict[str, object]:
    """Return the fitted attributes that describe the training."""
    validation, n_rows = history.validation_loss, len(split.data.weight)
    return {
        "n_iter_": history.epochs[-1],
        "curve_epochs_": np.array(history.epochs),
        "loss_curve_": np.array(history.loss),
        "validation_loss_curve_": np.array(validation) if validation else None,
        "max_iter_": settings.n_epochs,
        "batch_size_": settings.batch_size,
        "n_iter_no_change_": settings.patience,
        "validation_fraction_": (n_rows - split.train.shape[1]) / n_rows,
    }

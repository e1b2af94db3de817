"""Epochs and early stopping."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..._checks import Floats
from .._progress import OptimizerState
from ._data import Index, Split
from ._trainer import Objective, Settings, Trainer


@dataclass(frozen=True)
class History:
    """The losses at each check, and the final state of the members that trained last.

    A member that has stopped keeps its last losses.
    """

    epochs: list[int]
    loss: list[Floats]
    validation_loss: list[Floats]
    resume: OptimizerState
    ran_out_of_time: bool = False


class _Best:
    """Each member's best weights so far, and whether it has run out of patience."""

    def __init__(self, trainer: Trainer, patience: int) -> None:
        self.tensors = trainer.tensors()
        self.kept = [tensor.detach().clone() for tensor in self.tensors]
        self.most = patience
        self.least = min(trainer.settings.least_patience or patience, patience)
        self.loss = np.full(len(trainer.seeds), np.inf)
        self.epoch = np.zeros(len(trainer.seeds), dtype=int)

    def update(self, members: Index, loss: Floats, epoch: int) -> None:
        """Note the held-out losses of the ``members`` that are in the network."""
        places = np.flatnonzero(loss < self.loss[members])
        better = members[places]
        self.loss[better], self.epoch[better] = loss[places], epoch
        for kept, tensor in zip(self.kept, self.tensors, strict=True):
            # Members that train jointly count as one.
            weights = tensor.detach().unflatten(0, (len(members), -1))
            kept.unflatten(0, (len(self.loss), -1))[better] = weights[places]

    def is_patient(self, training_loss: Floats, epoch: int) -> NDArray[np.bool_]:
        """Tell which of all the members should train on.

        One that fits its own rows better than it ever fitted the held-out ones has
        begun to learn their noise, so it waits only half as long as it took to reach
        its best. Any other is held back by the learning rate, which is still falling.
        """
        brief = np.clip(self.epoch / 2, self.least, self.most)
        patience = np.where(training_loss < self.loss, brief, self.most)
        return epoch - self.epoch < patience

    def restore(self) -> None:
        """Put all members back into the network, with their best weights."""
        for kept, tensor in zip(self.kept, self.tensors, strict=True):
            tensor.data = kept


def train(
    network: nn.Module,
    objective: Objective,
    split: Split,
    settings: Settings,
    seeds: Sequence[int],
    device: torch.device,
    resume: OptimizerState | None = None,
) -> History:
    """Train ``network`` in place, and leave the weights to predict with in it.

    What a member learns depends on its own seed and rows alone, so members can be
    spread over workers. ``resume`` is that of an earlier run's history.
    """
    trainer = Trainer(network, objective, split, settings, seeds, device)
    if resume and resume.solver == settings.solver:
        trainer.count = resume.count
        for tensor, array in zip(trainer.state(), resume.arrays, strict=True):
            tensor.copy_(torch.tensor(array))
    best = None
    if split.validates and settings.patience is not None:
        best = _Best(trainer, settings.patience)
    members = np.arange(len(seeds))  # those that have not stopped
    loss, validation_loss = np.zeros((2, len(seeds)))
    epochs, curve, validation_curve, losses = [], [], [], []
    hidden, allowance, is_late = not settings.verbose, settings.allowance, False
    last_epoch = settings.last_epoch or settings.n_epochs
    with (
        tqdm(total=last_epoch, unit="epoch", disable=hidden) as bar,
        ExitStack() as end,
    ):
        end.callback(trainer.replay.release)
        for epoch in range(1, last_epoch + 1):
            losses.append(trainer.epoch())
            bar.update()
            if allowance.report:
                allowance.report(epoch / last_epoch)
            is_late = not allowance.share_left()
            # Noisy data are at their best early, so checks start out frequent.
            every = min(settings.check_every, 1 + epoch // 4)
            if len(losses) < every and epoch < last_epoch and not is_late:
                continue
            epochs.append(epoch)
            loss[members] = _checked(torch.stack(losses).mean(0), epoch)
            curve.append(loss.copy())
            losses.clear()
            shown = {"loss": loss.mean()}
            if split.validates:
                with trainer.averaged():
                    validation_loss[members] = _checked(trainer.validate(), epoch)
                    if best:
                        best.update(members, validation_loss[members], epoch)
                validation_curve.append(validation_loss.copy())
                shown["validation"] = validation_loss.mean()
            bar.set_postfix(shown, refresh=False)
            if is_late:
                break
            if best and not (patient := best.is_patient(loss, epoch)[members]).all():
                if not patient.any():
                    break
                trainer.keep(np.flatnonzero(patient).tolist())
                members = members[patient]

    arrays = [tensor.cpu().numpy().copy() for tensor in trainer.state()]
    state = OptimizerState(settings.solver, trainer.count, arrays)
    trainer.weights.values.copy_(trainer.average)
    if best:
        best.restore()
    _checked(
        torch.cat([p.detach().flatten() for p in network.parameters()]), epochs[-1]
    )
    return History(epochs, curve, validation_curve, state, is_late)


def _checked(values: Tensor, epoch: int) -> Floats:
    array = values.cpu().numpy().astype(np.float64)
    if not np.isfinite(array).all():
        raise ValueError(
            f"Training diverged: the loss or the weights were not finite in epoch "
            f"{epoch}. Lower learning_rate."
        )
    return array

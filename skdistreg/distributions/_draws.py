"""The discrete distribution on weighted draws."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats
from ._atoms import Atoms
from ._block import Block
from ._density import DEFAULT_SMOOTHING, PAPER_SMOOTHING, SmoothedAtoms, Smoothing
from ._support import REAL_LINE, Support


class ModelError(NamedTuple):
    """The variance of the error in a model's means that its members do not show.

    ``share`` (n,) gives it as a share of the variance or, if ``of_mean``, of the mean's
    square.
    """

    share: Floats
    of_mean: bool = False


class Draws(SmoothedAtoms, Block):
    """Weighted atoms, whose ``logpdf`` is their kernel density.

    Parameters
    ----------
    values : array of shape (n, m) or (n, m, k)
        Latent draws, which ``support`` rounds and clips.
    weights : array of shape (n, m), optional
        Summing to 1 in each row; equal by default.
    members : int array of shape (m,), optional
        The ensemble member behind each draw; one member by default.
    support : Support
    smoothing : ``PAPER_SMOOTHING``, or an array from ``fit_smoothing``
    unit : float, or array that broadcasts to (n, k)
        The target's overall scale, from which bandwidths get their floor.
    model_error : ModelError, optional
    """

    discrete = True

    def __init__(
        self,
        values: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        members: ArrayLike | None = None,
        support: Support = REAL_LINE,
        smoothing: Smoothing = PAPER_SMOOTHING,
        unit: ArrayLike = 1.0,
        model_error: ModelError | None = None,
    ) -> None:
        latent = np.asarray(values, dtype=np.float64)
        columns = np.ascontiguousarray(np.atleast_3d(latent).swapaxes(1, 2))
        n, k, m = columns.shape
        shares = 1 / m if weights is None else weights
        Block.__init__(self, n, k, vector=latent.ndim == 3)
        Atoms.__init__(self, support.apply(columns), shares, members)
        self.support, self.smoothing = support, smoothing
        self.model_error = model_error
        self.unit = np.broadcast_to(np.asarray(unit, dtype=np.float64), (n, k))

    @classmethod
    def of(
        cls,
        atoms: Atoms,
        like: Block,
        *,
        support: Support | None = None,
        smoothing: Smoothing = DEFAULT_SMOOTHING,
        unit: ArrayLike | None = None,
    ) -> Self:
        """Make a forecast of atoms, with the output axis and support of another."""
        return cls(
            atoms.values.mT if like.vector else atoms.values[:, 0],
            atoms.weights,
            members=atoms.members,
            support=support or like.support,
            smoothing=smoothing,
            unit=typical_size(atoms) if unit is None else unit,
        )

    def marginal(self, j: int) -> Block:
        if self.n_outputs == 1:
            return super().marginal(j)
        return Draws(
            self.values[:, j],
            self.weights,
            members=self.members,
            support=self.support.marginal(j),
            smoothing=self.smoothing,
            unit=self.unit[:, [j]],
            model_error=self.model_error,
        )

    def atoms(self, joint: bool = False) -> "Draws":
        return self

    def mean(self) -> Floats:
        return self.support.clip(super().mean()[..., None])[..., 0]

    def variance_components(self) -> tuple[Floats, Floats]:
        noise, model = super().variance_components()
        if (error := self.model_error) is None:
            return noise, model
        whole = self.mean() ** 2 if error.of_mean else noise
        unshown = np.minimum(error.share[:, None] * whole, noise)
        return noise - unshown, model + unshown


def typical_size(atoms: Atoms) -> Floats:
    """Return a positive scale (n, k) for the floor of a kernel density's widths."""
    mean = atoms.mean()
    size = np.vecdot(np.abs(atoms.values - mean[..., None]), atoms.weights[:, None])
    return np.where(size > 0, size, np.where(mean != 0, np.abs(mean), 1.0))

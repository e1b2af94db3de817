"""The discrete distribution on weighted draws."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats
from ._arrays import Bools, Ints
from ._atoms import Atoms
from ._block import Block
from ._support import REAL_LINE, Support
from .density import PAPER_SMOOTHING, Smoothing, log_density


class ModelError(NamedTuple):
    """The variance of the error in a model's means that its members do not show.

    ``share`` (n,) gives it as a share of the variance or, if ``of_mean``, of the mean's
    square.
    """

    share: Floats
    of_mean: bool = False


class Draws(Atoms, Block):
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
    model_error: ModelError | None = None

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
        shares = np.asarray(1 / m if weights is None else weights, dtype=np.float64)
        Block.__init__(self, n, k, vector=latent.ndim == 3)
        Atoms.__init__(
            self,
            support.apply(columns),
            np.broadcast_to(shares, (n, m)),
            None if members is None else np.asarray(members),
        )
        self.support, self.smoothing = support, smoothing
        self.model_error = model_error
        self.unit = np.broadcast_to(np.asarray(unit, dtype=np.float64), (n, k))

    def select(self, rows: slice | Ints, output: int | None = None) -> "Draws":
        """Return some rows, of all outputs or of one."""
        columns = slice(None) if output is None else slice(output, output + 1)
        values, error = self.values[rows, columns].swapaxes(1, 2), self.model_error
        return Draws(
            values if self.vector and output is None else values[..., 0],
            self.weights[rows],
            members=self.members,
            support=self.support if output is None else self.support.marginal(output),
            smoothing=self.smoothing,
            unit=self.unit[rows, columns],
            model_error=error and error._replace(share=error.share[rows]),
        )

    def with_weights(self, weights: Floats) -> "Draws":
        """Return the same draws with other probabilities, (n, m)."""
        values = self.values.swapaxes(1, 2)
        return Draws(
            values if self.vector else values[..., 0],
            weights,
            members=self.members,
            support=self.support,
            smoothing=self.smoothing,
            unit=self.unit,
            model_error=self.model_error,
        )

    def marginal(self, j: int) -> "Draws":
        return self.select(slice(None), j)

    def atoms(self, joint: bool = False) -> "Draws":
        return self

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        return self.support.snap(y, tolerance)

    def mean(self) -> Floats:
        return self.support.clip(super().mean()[..., None])[..., 0]

    def variance_components(self) -> tuple[Floats, Floats]:
        noise, model = super().variance_components()
        if (error := self.model_error) is None:
            return noise, model
        whole = self.mean() ** 2 if error.of_mean else noise
        unshown = np.minimum(error.share[:, None] * whole, noise)
        return noise - unshown, model + unshown

    def logpdf(self, y: Floats) -> Floats:
        return log_density(self, self.smoothing, y)

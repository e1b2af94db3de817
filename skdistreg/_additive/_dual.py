"""Solve a table of few rows and very many numeric columns exactly, row against row.

Belief propagation takes the sparse block's columns to be nearly unrelated, which those
of a spectrum are not.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from .._checks import Floats, Ints
from ._design import Design
from ._solver import Equations, Posterior, entry_rows, inverse_root

_FULL_ROW = 50  # entries in a row of the sparse block, from which it counts as dense
_MOST_WORK, _MOST_FLOATS = 3e9, 2e7  # for one solution


def equations_of(design: Design, response: Floats, weight: Floats) -> Equations:
    """Return the normal equations, in the form that suits the design matrix."""
    plain = Equations.of(design, response, weight)
    rest = design.sparse
    n = design.n_rows
    if rest is None or rest.nnz < _FULL_ROW * n:
        return plain
    if n * rest.shape[1] > min(_MOST_WORK / n, _MOST_FLOATS):
        return plain
    dense = design.dense(slice(None))
    return DualEquations(
        **vars(plain), dense=dense, wide=rest.toarray(), response=response
    )


@dataclass(kw_only=True)
class DualEquations(Equations):
    """Normal equations that keep their rows, and integrate the sparse block out."""

    dense: Floats
    wide: Floats
    response: Floats
    _variance: Floats = field(default_factory=lambda: np.zeros(0))

    def without(self, rows: Ints, part: Equations) -> Self:
        """Return the equations with the weights of ``part`` taken from some rows."""
        return replace(self, weight=super().without(rows, part).weight)

    def solve(self, prior: Floats, noise: float, start: Floats | None) -> Posterior:
        """Return the posterior, given each coefficient's prior variance."""
        p, n, scale = len(self.gram), len(self.weight), np.sqrt(self.weight / noise)
        sd = np.sqrt(prior[p:])
        wide = self.wide * sd * scale[:, None]
        whiten = inverse_root(wide @ wide.T, np.ones(n))
        dense, wide = whiten @ (self.dense * scale[:, None]), whiten @ wide
        response = whiten @ (self.response * scale)
        root = inverse_root(dense.T @ dense, 1 / prior[:p])
        joint = root.T @ (root @ (response @ dense))
        other = sd * ((response - dense @ joint) @ wide)
        explained = root @ dense.T
        learned = _squares(wide) - _squares(explained @ wide)
        variances = prior[p:] * np.maximum(1 - learned, 1e-15)
        posterior = Posterior(np.r_[joint, other], root, variances)

        spare = (_squares(whiten) - _squares(explained @ whiten)).clip(1e-12, 1.0)
        self._variance = (1 - spare) / np.maximum(scale**2, 1e-300)
        # The stored variances ignore correlations, so they are scaled to be right on
        # average for the rows that were left out.
        assert self.rest is not None
        own = self.rest.data**2 * variances[self.rest.indices]
        of_dense = _squares(root @ self.dense.T)
        rough = np.bincount(entry_rows(self.rest), own, n) + of_dense
        factor = self.weight @ (self._variance / spare) / (self.weight @ rough)
        self.cavity = own * factor
        return replace(posterior, factor=float(factor))

    def fitted_variance(self, of_dense: Floats, noise: float) -> Floats:
        """Return the variance of each row's linear predictor."""
        return self._variance

    def pulls(self, prior: Floats, noise: float, posterior: Posterior) -> Floats:
        """Return the covariance (n, q) of each left-out row with each wide coefficient.

        The coefficients are in units of their prior standard deviations.
        """
        p, n, scale = len(self.gram), len(self.weight), np.sqrt(self.weight / noise)
        wide = self.wide * np.sqrt(prior[p:]) * scale[:, None]
        whiten = inverse_root(wide @ wide.T, np.ones(n))
        explained = posterior.root @ (whiten @ (self.dense * scale[:, None])).T @ whiten
        inverse = whiten.T @ whiten - explained.T @ explained
        return inverse @ wide / (inverse.diagonal().clip(1e-12) * scale)[:, None]


def _squares(matrix: Floats) -> Floats:
    return np.einsum("ij,ij->j", matrix, matrix)

"""The posterior of a linear model with a Gaussian prior and weighted Gaussian noise.

The dense block is solved by Cholesky's method. The means of the sparse block come from
conjugate gradients on its Schur complement. Its variances come from Gaussian belief
propagation, which is exact for a single category and close for crossed ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._checks import Floats
from ..distributions._internal import Ints
from ._design import Design

_JITTER = 1e-14  # the least penalty, relative to the diagonal of the Gram matrix


@dataclass(frozen=True)
class Posterior:
    """The distribution of the coefficients.

    Attributes
    ----------
    coef : ndarray of shape (p + q,)
    root : ndarray of shape (p, p)
        The covariance of the dense block is ``root.T @ root``.
    variances : ndarray of shape (q,)
        The variances of the sparse block.
    factor : float
        It corrects the variance of a row for correlations that are not stored.
    """

    coef: Floats
    root: Floats
    variances: Floats
    factor: float = 1.0

    @cached_property
    def covariance(self) -> Floats:
        """The covariance of the dense block."""
        return self.root.T @ self.root

    def diagonal(self) -> Floats:
        """Return the variance of every coefficient."""
        return np.concatenate(
            [np.einsum("ij,ij->j", self.root, self.root), self.variances]
        )

    def variance(self, dense: Floats, rest: sparse.csr_array | None) -> Floats:
        """Return the variance of the linear predictor of new rows."""
        whitened = dense @ self.root.T
        joint = np.einsum("ij,ij->i", whitened, whitened)
        if rest is not None:
            joint += rest.power(2) @ self.variances
        return self.factor * joint


@dataclass
class Equations:
    """The normal equations of a weighted least-squares problem.

    X is the dense block, S the sparse one, W the weights and z the response. After
    `solve`, ``cavity`` holds for each entry of S its square times the variance that
    its coefficient would have without that row.
    """

    gram: Floats  # X'WX
    mixed: Floats  # S'WX
    right: Floats  # X'Wz, and then S'Wz
    square: float  # z'Wz
    weight: Floats
    rest: sparse.csr_array | None  # S
    cavity: Floats | None = None

    @classmethod
    def of(cls, design: Design, response: Floats, weight: Floats) -> Self:
        """Sum the equations over the rows of a design matrix."""
        p, rest, weighted = design.n_joint, design.sparse, weight * response
        gram, right = np.zeros((p, p)), np.zeros(p)
        mixed = np.zeros((0 if rest is None else rest.shape[1], p))
        for rows, X in design.blocks():
            root = np.sqrt(weight[rows])[:, None]
            scaled = X * root
            gram += scaled.T @ scaled
            right += weighted[rows] @ X
            if rest is not None:
                part = rest[rows]
                used, columns = np.unique(part.indices, return_inverse=True)
                shape = len(X), len(used)
                part = sparse.csr_array((part.data, columns, part.indptr), shape)
                mixed[used] += part.T @ (scaled * root)
        if rest is not None:
            right = np.concatenate([right, rest.T @ weighted])
        return cls(gram, mixed, right, float(weighted @ response), weight, rest)

    def without(self, rows: Ints, part: "Equations") -> Self:
        """Return the equations less ``part``, which was summed over the given rows."""
        weight = self.weight.copy()
        weight[rows] = np.maximum(weight[rows] - part.weight, 0.0)
        return replace(
            self,
            gram=self.gram - part.gram + np.diag(_JITTER * self.gram.diagonal()),
            mixed=self.mixed - part.mixed,
            right=self.right - part.right,
            square=self.square - part.square,
            weight=weight,
        )

    def residual_square(self, coef: Floats) -> float:
        """Return the weighted sum of the squared residuals."""
        joint, other = coef[: len(self.gram)], coef[len(self.gram) :]
        total = self.square - 2 * coef @ self.right + joint @ self.gram @ joint
        if self.rest is not None:
            total += 2 * other @ self.mixed @ joint
            total += self.weight @ (self.rest @ other) ** 2
        return max(float(total), 0.0)

    def solve(self, prior: Floats, noise: float, start: Floats | None) -> Posterior:
        """Return the posterior, given each coefficient's prior variance.

        A row's noise has the variance ``noise`` over its weight.
        """
        p, penalty = len(self.gram), noise / prior
        root = inverse_root(self.gram, penalty[:p])
        if self.rest is None:
            coef = root.T @ (root @ self.right)
            return Posterior(coef, np.sqrt(noise) * root, np.zeros(0))
        other = self._sparse_means(
            self.rest, root, penalty[p:], start, 1e-4 * min(noise, 0.1)
        )
        joint = root.T @ (root @ (self.right[:p] - other @ self.mixed))
        variances = self._propagate(self.rest, prior[p:], noise)
        # The sparse block's uncertainty acts on the dense block as further noise.
        kept = self.weight / (1 + self.row_cavities() * self.weight / noise)
        root = inverse_root(self.gram * kept.sum() / self.weight.sum(), penalty[:p])
        return Posterior(np.r_[joint, other], np.sqrt(noise) * root, variances)

    def fitted_variance(self, of_dense: Floats, noise: float) -> Floats:
        """Return the variance of each row's predictor, given the dense block's."""
        if self.rest is None:
            return of_dense
        cavity, precision = self.row_cavities(), self.weight / noise
        shrink = 1 / (1 + cavity * precision)
        return shrink * (cavity + np.minimum(of_dense * shrink, 0.9 / precision))

    def row_cavities(self) -> Floats:
        """Return the variance that the sparse block adds to each left-out row."""
        if self.rest is None or self.cavity is None:
            return np.zeros(len(self.weight))
        return np.bincount(entry_rows(self.rest), self.cavity, len(self.weight)).astype(
            np.float64
        )

    def _sparse_means(
        self,
        S: sparse.csr_array,
        root: Floats,
        penalty: Floats,
        start: Floats | None,
        tolerance: float,
    ) -> Floats:
        p, q, transposed = len(root), len(penalty), S.T
        squares = S.data**2 * self.weight[entry_rows(S)]
        diagonal = np.bincount(S.indices, squares, q)
        penalty = penalty + _JITTER * diagonal

        def through_dense(vector: Floats) -> Floats:
            return self.mixed @ (root.T @ (root @ vector))

        def schur(vector: Floats) -> Floats:
            own = transposed @ (self.weight * (S @ vector)) + penalty * vector
            return own - through_dense(vector @ self.mixed)

        right = self.right[p:] - through_dense(self.right[:p])
        first = np.zeros(q) if start is None else start[p:]
        return _conjugate_gradients(schur, diagonal + penalty, right, first, tolerance)

    def _propagate(self, S: sparse.csr_array, prior: Floats, noise: float) -> Floats:
        rows, columns, squares = entry_rows(S), S.indices, S.data**2
        precision = self.weight[rows] / noise
        cavity = np.zeros(S.nnz) if self.cavity is None else self.cavity
        for _ in range(3):
            others = np.bincount(rows, cavity, S.shape[0])[rows] - cavity
            message = squares * precision / (1 + precision * others.clip(0.0))
            total = np.bincount(columns, message, len(prior))
            cavity = squares / (
                1 / prior[columns] + (total[columns] - message).clip(0.0)
            )
        self.cavity = cavity
        return 1 / (1 / prior + total)


def _conjugate_gradients(
    times: Callable[[Floats], Floats],
    diagonal: Floats,
    right: Floats,
    start: Floats,
    tolerance: float,
) -> Floats:
    """Solve a positive definite system, with Jacobi's preconditioner."""
    solution, residual = start.copy(), right - times(start)
    direction = residual / diagonal
    size, enough = residual @ direction, tolerance**2 * (right @ (right / diagonal))
    for _ in range(100):
        if not size > enough:
            break
        image = times(direction)
        if not (curvature := direction @ image) > 0:
            break
        solution += size / curvature * direction
        residual -= size / curvature * image
        scaled, before = residual / diagonal, size
        size = residual @ scaled
        direction = scaled + size / before * direction
    return solution


def entry_rows(matrix: sparse.csr_array) -> Ints:
    """Return the row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def inverse_root(gram: Floats, penalty: Floats) -> Floats:
    """Return the inverse of the lower Cholesky factor of a penalised Gram matrix."""
    diagonal = np.abs(gram.diagonal())
    for jitter in (_JITTER, 1e-11, 1e-8, 1e-4, 1.0):
        matrix = gram.copy()
        matrix.flat[:: len(gram) + 1] = diagonal + np.maximum(
            penalty, jitter * diagonal
        )
        factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if not failed:
            break
    root: Floats = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return root

"""The posterior of a linear model with a Gaussian prior and weighted Gaussian noise.

The dense block is solved by Cholesky's method. The means of the sparse block come from
conjugate gradients on its Schur complement. Its variances come from Gaussian belief
propagation, which is exact for a single category, with or without random slopes, and
close for crossed ones.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from .._checks import Floats, Ints
from ._design import Bundle, Design

_JITTER = 1e-14  # the least penalty, relative to the diagonal of the Gram matrix


@dataclass(frozen=True)
class Posterior:
    """The distribution of the coefficients.

    Attributes
    ----------
    coef : ndarray of shape (p + q,)
    root : ndarray of shape (p, p)
        The covariance of the dense block is ``root.T @ root``. Once `packed`, this is
        the upper triangle alone, row by row.
    variances : ndarray of shape (q,)
        The variances of the sparse block.
    factor : float
        It corrects the variance of a row for correlations that are not stored.
    bundled, covariances : list of ndarray
        The ``members`` (levels, k) of each `Bundle`, and their covariances.
    """

    coef: Floats
    root: NDArray[np.floating]
    variances: Floats
    factor: float = 1.0
    bundled: list[Ints] = field(default_factory=list)
    covariances: list[Floats] = field(default_factory=list)

    def packed(self) -> Self:
        """Return the posterior for forecasts, whose root is most of a stored model."""
        triangle = np.asarray(np.linalg.qr(self.root, "r"), np.float32)
        return replace(self, root=triangle[np.triu_indices(len(triangle))])

    @cached_property
    def _square_root(self) -> Floats:
        if self.root.ndim == 2:
            return np.asarray(self.root, np.float64)
        square = np.zeros((len(self.coef) - len(self.variances),) * 2)
        square[np.triu_indices(len(square))] = self.root
        return square

    @cached_property
    def _between_members(self) -> sparse.csr_array:
        """The covariances of different sparse coefficients of one level."""
        total = sparse.csr_array((len(self.variances),) * 2)
        for members, covariance in zip(self.bundled, self.covariances, strict=True):
            values = covariance * (1 - np.eye(members.shape[1]))
            places = np.broadcast_arrays(members[:, :, None], members[:, None])
            entries = values.ravel(), tuple(own.ravel() for own in places)
            total += sparse.csr_array(entries, total.shape)
        return total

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
        whitened = dense @ self._square_root.T
        joint = np.einsum("ij,ij->i", whitened, whitened)
        if rest is not None:
            joint += rest.power(2) @ self.variances
            if self.bundled:
                joint += (rest @ self._between_members * rest).sum(axis=1)
        return self.factor * joint


@dataclass
class Equations:
    """The normal equations of a weighted least-squares problem.

    X is the dense block, S the sparse one, W the weights and z the response. After
    `solve`, ``cavity`` holds for each entry of S its square times the variance that
    its coefficient would have without that row. For the entries of the ``bundles`` that
    is 0, and ``bundle_cavities`` holds the variance that each adds to each row.
    """

    gram: Floats  # X'WX
    mixed: Floats  # S'WX
    right: Floats  # X'Wz, and then S'Wz
    square: float  # z'Wz
    weight: Floats
    rest: sparse.csr_array | None  # S
    bundles: list[Bundle]
    cavity: Floats | None = None
    bundle_cavities: list[Floats] = field(default_factory=list)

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
        return cls(
            gram, mixed, right, float(weighted @ response), weight, rest, design.bundles
        )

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
        variances, covariances = self._propagate(self.rest, prior[p:], noise)
        inverses = [covariance / noise for covariance in covariances]
        tolerance = 1e-4 * min(noise, 0.1)
        other = self._sparse_means(
            self.rest, root, penalty[p:], inverses, start, tolerance
        )
        joint = root.T @ (root @ (self.right[:p] - other @ self.mixed))
        # The sparse block's uncertainty acts on the dense block as further noise.
        kept = self.weight / (1 + self.row_cavities() * self.weight / noise)
        root = inverse_root(self.gram * kept.sum() / self.weight.sum(), penalty[:p])
        coef, bundled = np.r_[joint, other], [b.members for b in self.bundles]
        return Posterior(
            coef, np.sqrt(noise) * root, variances, 1.0, bundled, covariances
        )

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
        single = np.bincount(entry_rows(self.rest), self.cavity, len(self.weight))
        return sum(self.bundle_cavities, single.astype(np.float64))

    def _sparse_means(
        self,
        S: sparse.csr_array,
        root: Floats,
        penalty: Floats,
        inverses: list[Floats],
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

        def nearly_inverse(vector: Floats) -> Floats:
            result = vector / (diagonal + penalty)
            for (members, _, _), inverse in zip(self.bundles, inverses, strict=True):
                result[members] = np.vecdot(inverse, vector[members][:, None])
            return result

        right = self.right[p:] - through_dense(self.right[:p])
        first = np.zeros(q) if start is None else start[p:]
        A, M = (LinearOperator((q, q), f, dtype=float) for f in (schur, nearly_inverse))
        solution: Floats = cg(A, right, first, rtol=tolerance, maxiter=100, M=M)[0]
        return solution

    def _propagate(
        self, S: sparse.csr_array, prior: Floats, noise: float
    ) -> tuple[Floats, list[Floats]]:
        """Return the sparse block's variances, and the covariances of its bundles."""
        is_single = np.ones(len(prior), dtype=bool)
        for bundle in self.bundles:
            is_single[bundle.members] = False
        rows = entry_rows(S)
        columns = S.indices
        squares = S.data**2 * is_single[S.indices]
        of_row = self.weight / noise
        precision = of_row[rows]
        total: np.ndarray = np.zeros(len(prior))
        cavity = self.cavity = np.zeros(S.nnz) if self.cavity is None else self.cavity
        self.bundle_cavities = list(self.bundle_cavities) or [
            0 * of_row for _ in self.bundles
        ]
        has_singles = bool(squares.any())
        for _ in range(3 if has_singles or len(self.bundles) > 1 else 1):
            if has_singles:
                others = self.row_cavities()[rows] - cavity
                message = squares * precision / (1 + precision * others.clip(0.0))
                total = np.bincount(columns, message, len(prior))
                self.cavity = cavity = squares / (
                    1 / prior[columns] + (total[columns] - message).clip(0.0)
                )
            covariances = []
            for i, bundle in enumerate(self.bundles):
                others = (self.row_cavities() - self.bundle_cavities[i]).clip(0.0)
                own = _solve_levels(bundle, prior, of_row / (1 + of_row * others))
                covariances.append(own[0])
                self.bundle_cavities[i] = own[1]
        variances = 1 / (1 / prior + total)
        for bundle, covariance in zip(self.bundles, covariances, strict=True):
            variances[bundle.members] = covariance.diagonal(0, 1, 2)
        return variances, covariances


def _solve_levels(
    bundle: Bundle, prior: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """Return each level's covariance, and its variance in each row without that row."""
    members, codes, basis = bundle
    (n_levels, k), n = members.shape, len(codes)
    by_level = sparse.csc_array((precision, codes, np.arange(n + 1)), (n_levels, n))
    information = np.stack([by_level @ (basis * basis[:, [j]]) for j in range(k)], 1)
    information *= 1 + _JITTER * np.eye(k)
    covariance = np.linalg.inv(information + np.eye(k) / prior[members][:, None])
    variance = sum(
        np.vecdot(covariance[codes, j], basis) * basis[:, j] for j in range(k)
    )
    return covariance, variance / np.maximum(1 - precision * variance, 1e-12)


def entry_rows(matrix: sparse.csr_array) -> Ints:
    """Return the row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def inverse_root(gram: Floats, penalty: Floats) -> Floats:
    """Return the inverse of the lower Cholesky factor of a penalised Gram matrix."""
    diagonal = np.abs(gram.diagonal())
    for jitter in (_JITTER, 1e-11, 1e-8, 1e-4, 1.0):
        matrix = gram.copy()
        np.fill_diagonal(matrix, diagonal + np.maximum(penalty, jitter * diagonal))
        factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if not failed:
            break
    root: Floats = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return root

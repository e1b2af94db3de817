"""The design matrix of the training rows, which is built in chunks if it is large."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from .._checks import Bools, Floats, Ints
from .._table._columns import Parsed, take_rows
from ._estimates import stack
from ._features import Basis, Expansion
from ._problem import AdditiveProblem
from ._terms import Roles

_CHUNK_FLOATS = 1_000_000
_KEPT_FLOATS = 25_000_000  # a larger dense block is built again for each pass


def chunks(n_rows: int, width: int) -> Iterator[slice]:
    """Cut the rows of a matrix into runs of bounded size."""
    step = max(_CHUNK_FLOATS // width, 64)
    return (slice(i, min(i + step, n_rows)) for i in range(0, n_rows, step))


class Bundle(NamedTuple):
    """Coefficients of the sparse block that come in sets, one for each level.

    ``members`` (levels, k) says where they are. Row i has the functions ``basis[i]``
    of the level ``codes[i]``.
    """

    members: Ints
    codes: Ints
    basis: Floats


@dataclass(frozen=True)
class Design:
    """A dense block (n, p), whose first column is 1, and a sparse one (n, q).

    ``dense`` returns the dense block's rows in a slice or at given positions.
    ``bundled`` has the ``members`` of the `bundles`.
    """

    n_rows: int
    n_joint: int
    dense: Callable[[slice | Ints], Floats]
    sparse: sparse.csr_array | None
    roles: Roles
    bundled: Sequence[Ints] = ()

    @cached_property
    def bundles(self) -> list[Bundle]:
        """The sets of sparse coefficients whose posterior is joint."""
        found = []
        for members in self.bundled:
            assert self.sparse is not None
            own, k = self.sparse[:, members.ravel()].tocoo(), members.shape[1]
            codes, basis = np.zeros(self.n_rows, np.intp), np.zeros((self.n_rows, k))
            codes[own.row], basis[own.row, own.col % k] = own.col // k, own.data
            found.append(Bundle(members, codes, basis))
        return found

    @classmethod
    def of(cls, features: Expansion, problem: AdditiveProblem) -> Self:
        """Return the design matrix of a problem's rows."""
        n, p, group = len(problem.y), features.n_joint, problem.group
        index = np.arange(n)

        joint_only = features.without_sparse_labels(problem.parsed)

        def expand(parsed: Parsed, rows: slice | Ints) -> Basis:
            part = take_rows(parsed, index[rows])
            return features.expand(part, None if group is None else group[rows])

        def rebuild(rows: slice | Ints) -> Floats:
            return expand(joint_only, rows).dense

        kept = np.empty((n, p)) if n * p <= _KEPT_FLOATS else None
        has_sparse, parts = len(features.roles.block) > p, []
        for rows in chunks(n, p + len(features.means)):
            if kept is not None or has_sparse:
                dense, part = expand(problem.parsed, rows)[:2]
                parts.append(part)
            if kept is not None:
                kept[rows] = dense
        return cls(
            n,
            p,
            rebuild if kept is None else kept.__getitem__,
            stack(parts) if has_sparse else None,
            features.roles,
            features.bundles(),
        )

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Yield runs of rows, with their part of the dense block."""
        return ((rows, self.dense(rows)) for rows in chunks(self.n_rows, self.n_joint))

    def take(self, rows: Ints) -> Self:
        """Return some of the rows."""
        part = None if self.sparse is None else self.sparse[rows]
        return replace(
            self, n_rows=len(rows), dense=lambda i: self.dense(rows[i]), sparse=part
        )

    def select(self, kept: Bools, extra: Floats) -> Self:
        """Return some columns, with ``extra`` ones (n, k) after the intercept."""
        joint, rest = np.split(kept, [self.n_joint])
        dense = np.concatenate([X[:, joint] for _, X in self.blocks()])
        dense = np.concatenate([dense[:, :1], extra, dense[:, 1:]], axis=1)
        part = self.sparse[:, rest] if self.sparse is not None and rest.any() else None
        roles = self.roles.select(kept, extra.shape[1])
        return type(self)(self.n_rows, dense.shape[1], dense.__getitem__, part, roles)

    def times(self, coef: Floats) -> Floats:
        """Return the matrix times a vector of coefficients."""
        total = np.concatenate([X @ coef[: self.n_joint] for _, X in self.blocks()])
        return (
            total if self.sparse is None else total + self.sparse @ coef[self.n_joint :]
        )

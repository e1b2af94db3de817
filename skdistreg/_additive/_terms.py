"""The terms of an additive model: blocks of coefficients with a Gaussian prior."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from .._checks import Bools, Floats, Ints

TermKind = Literal[
    "fixed",
    "line",
    "log",
    "curve",
    "ramp",
    "gap",
    "level",
    "word",
    "walk",
    "group",
    "value",
    "day",
    "slope",
    "drift",
]
HEAVY_TAILED = ["walk", "day"]  # each coefficient of these has a variance of its own
NO_COLUMN = -1  # the owner of the intercept and of the groups' effects
EACH_COLUMN = -2  # the owner of a term that has one coefficient for each column
_SIDE_WAVES = 2  # the cosines of a curve that the spread and the hurdle may use


class Term(NamedTuple):
    """Some neighbouring coefficients that belong to one column of the table.

    Coefficients with a ``sign`` are constrained to have it.
    """

    column: int
    kind: TermKind
    size: int = 1
    sign: int = 0


@dataclass(frozen=True)
class Roles:
    """The role of each coefficient; all attributes have shape (n_coefficients,).

    The coefficients of a ``block`` share a prior variance, and the variances of the
    blocks in a ``pool`` are drawn towards a common one. Terms of one kind form a pool.
    A random walk is a pool with a block for each step, so its steps have heavy tails.
    """

    owner: Ints
    kind: np.ndarray
    block: Ints
    pool: Ints
    sign: Floats
    position: Ints  # within the term

    @classmethod
    def of(cls, terms: list[Term]) -> Self:
        """Lay out terms in the given order."""
        columns, kinds, sizes, signs = map(np.array, zip(*terms, strict=True))
        term = np.repeat(np.arange(len(terms)), sizes)
        position = np.arange(len(term)) - (np.cumsum(sizes) - sizes)[term]
        kind = kinds[term]
        is_walk = np.isin(kind, HEAVY_TAILED)
        pool = np.unique(kinds, return_inverse=True)[1][term]
        return cls(
            np.where(columns[term] == EACH_COLUMN, position, columns[term]),
            kind,
            np.cumsum((position == 0) | is_walk) - 1,
            np.where(is_walk, len(terms) + term, pool),
            signs[term].astype(np.float64),
            position,
        )

    def for_sides(self, n_joint: int) -> Bools:
        """Tell which coefficients the models of the spread and the hurdle have too."""
        is_joint = np.arange(len(self.kind)) < n_joint
        simple = np.isin(self.kind, ["log", "gap"]) | (self.kind == "line") & is_joint
        smooth = (self.kind == "curve") & (self.position < _SIDE_WAVES)
        kept = (simple | smooth | (self.kind == "level")) & (self.sign == 0)
        kept[0] = True
        return kept

    def select(self, kept: Bools, n_extra: int) -> Self:
        """Return some coefficients, with a pool of more lines after the intercept."""
        fresh = np.arange(1, n_extra + 1)

        def joined(values: np.ndarray, extra: object) -> np.ndarray:
            values = values[kept]
            return np.concatenate([values[:1], np.full(n_extra, extra), values[1:]])

        return type(self)(
            joined(self.owner, NO_COLUMN),
            joined(self.kind, "line"),
            joined(self.block, self.block.max() + fresh),
            joined(self.pool, self.pool.max() + 1),
            joined(self.sign, 0.0),
            joined(self.position, 0),
        )

"""A family of scipy.stats, with other parameters in each row."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import stats

from .._checks import Bools, Floats, Ints
from ._atoms import Atoms
from ._block import Block, with_exact_masses
from ._support import Support

Family: TypeAlias = stats.rv_continuous | stats.rv_discrete


def parametric_block(
    family: Family, args: Sequence[Floats], kwds: Mapping[str, Floats], rows: Ints
) -> Block:
    """Return the block of some rows, given parameters of shape (n,)."""
    args = [array[rows, None] for array in args]
    kwds = {name: array[rows, None] for name, array in kwds.items()}
    return Parametric(family, args, kwds, len(rows))


class Parametric(Block):
    """The distributions ``family(*args, **kwds)``, for parameters of shape (n, 1)."""

    def __init__(
        self,
        family: Family,
        args: Sequence[Floats],
        kwds: Mapping[str, Floats],
        n_rows: int,
    ) -> None:
        super().__init__(n_rows, 1, vector=False)
        self.family, self.args, self.kwds = family, args, kwds
        self.integer = isinstance(family, stats.rv_discrete)

    def _call(self, method: str, *points: Floats) -> Floats:
        """Call one of the family's methods, on points (n, 1, j) if it takes any."""
        flat = (np.broadcast_to(p, (self.n_rows, 1, p.shape[-1]))[:, 0] for p in points)
        return np.asarray(getattr(self.family, method)(*flat, *self.args, **self.kwds))

    @cached_property
    def _ends(self) -> Floats:
        """Each row's least and greatest value, (2, n, 1)."""
        return np.broadcast_to(self._call("support"), (2, self.n_rows, 1))

    @cached_property
    def support(self) -> Support:  # type: ignore[override]
        return Support.shared_by(np.moveaxis(self._ends, 0, -1), self.integer)

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        return Support(integer=self.integer).snap(y, tolerance)

    def quantile(self, levels: Floats) -> Floats:
        return np.maximum(self._call("ppf", levels), self._ends[0])[:, None]

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        points = np.ceil(y) - 1 if strict and self.integer else y
        return self._call("cdf", points)[:, None]

    def sf(self, y: Floats) -> Floats:
        return self._call("sf", y)[:, None]

    def logpdf(self, y: Floats) -> Floats:
        return self._call("logpmf" if self.integer else "logpdf", y)

    def atoms(self, joint: bool = False) -> Atoms:
        rule = super().atoms()
        return with_exact_masses(self, rule.values) if self.integer else rule

    def mean(self) -> Floats:
        return self._call("mean")

    def variance_components(self) -> tuple[Floats, Floats]:
        return self._call("var"), np.zeros((self.n_rows, 1))

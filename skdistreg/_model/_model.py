"""What every fitted model does: encode a table, forecast it, and calibrate."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from .._calibration import Calibration, Mixture
from .._checks import Ints
from .._encoding import Encoding, Queries
from .._table import TableLike
from .._threads import one_thread
from .._warning import warn_user
from ..distributions import Distribution
from ..distributions._internal import Block, combine, concatenate, lazy


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """All that a forecast depends on. It is replaced as a whole, and never changed.

    A model that was ``validated_at_random`` warns, once, of rows from a later time.
    """

    calibration: Calibration = field(default_factory=Calibration)
    validated_at_random: bool = False
    _warned_of: set[str] = field(default_factory=set)

    @property
    @abstractmethod
    def encoding(self) -> Encoding:
        """How the tables and targets that it was fitted on became arrays."""

    @property
    @abstractmethod
    def row_floats(self) -> int:
        """About how many numbers it takes to compute the forecast of one row."""

    @abstractmethod
    def raw_block(self, queries: Queries) -> Block:
        """Return the forecast of some rows, in the caller's units, uncalibrated."""

    @abstractmethod
    def to_state(self) -> dict[str, object]:
        """Return the model as plain values and arrays, for storing."""

    @one_thread()
    def queries(self, X: TableLike, owner: str) -> Queries:
        """Encode a table to forecast; messages name the class ``owner``."""
        queries = self.encoding.queries(X, owner)
        if queries.later_dates and self.validated_at_random and not self._warned_of:
            self._warned_of.add(queries.later_dates)
            warn_user(
                f"{queries.later_dates} lies beyond the training dates in most rows, "
                "but the model was validated on random rows, so its forecasts of later "
                "ones may be off and too narrow. Sort the training rows by time, and "
                'fit with validation_split="last".'
            )
        return queries

    def distribution(self, queries: Queries) -> Distribution:
        """Return the lazy forecast."""
        if not len(queries):
            return Distribution.from_draws(np.zeros((1, 1, *self._target_shape)))[:0]
        source = partial(self._block, queries)
        dist = lazy(source, len(queries), self.row_floats)
        if queries.filled is None or not queries.fills:
            return dist
        fills = [self.distribution(own) for own in queries.fills]
        mixed = combine(fills, Mixture.equal(len(fills)).mix)
        others = np.setdiff1d(np.arange(len(queries)), queries.filled)
        return concatenate([dist[others], mixed], [others, queries.filled])

    @property
    def _target_shape(self) -> tuple[int, ...]:
        return () if self.encoding.targets.flat else (self.encoding.n_outputs,)

    def _block(self, queries: Queries, rows: Ints) -> Block:
        return self.calibration.apply(self.raw_block(queries.take(rows)))

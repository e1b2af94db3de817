"""The additive model as a forecaster of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from .._additive import Additive, Estimates
from .._calibration import HeldOutForecast
from .._checks import Ints
from .._encoding import Encoded, Encoding, Queries
from .._records import from_plain, to_plain
from ..distributions._internal import Block, lazy
from ._held_out import HeldOut
from ._model import Model


@dataclass(frozen=True, eq=False, kw_only=True)
class AdditiveModel(Model):
    """The model whose forecast is that of its encoding's guide."""

    guided: Encoding

    @property
    def encoding(self) -> Encoding:
        return self.guided

    @property
    def additive(self) -> Additive:
        assert self.guided.guide
        return self.guided.guide.models[0]

    @property
    def row_floats(self) -> int:
        return self.additive.row_floats

    def raw_block(self, queries: Queries) -> Block:
        return self._block_of(queries.estimates[0], slice(None))

    def _block_of(self, estimates: Estimates, rows: Ints | slice) -> Block:
        block = self.additive.block(estimates.take(rows))
        block.vector = not self.encoding.targets.flat
        return block

    def forecast_held_out(self, held: HeldOut, encoded: Encoded) -> HeldOutForecast:
        """Return the forecasts of some rows, each without its own target."""
        estimates = held.rows.queries.estimates[0]
        if encoded.left_out is not None:
            estimates = encoded.left_out.take(held.rows.place)
        n_rows = len(held.rows.weight)
        return HeldOutForecast(
            dist=lazy(partial(self._block_of, estimates), n_rows, self.row_floats),
            rows=replace(held.rows.observed, weight=held.rows.weight),
            training=held.training,
        )

    def to_state(self) -> dict[str, object]:
        state = to_plain(self, without=["_warned_of"])
        assert isinstance(state, dict)
        return state

    @classmethod
    def from_state(cls, state: Mapping[str, object]) -> Self:
        """Undo `to_state`."""
        return from_plain(cls, state)

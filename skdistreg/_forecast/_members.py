"""What every method gives: each member's forecast of encoded rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from .._checks import Floats, Ints
from .._encoding import Encoding, Features
from .._encoding._targets import TargetEncoding
from ..distributions._internal import chunk_rows


@dataclass(frozen=True)
class Members:
    """The forecasts of n rows by each of M members, for the standardised target.

    ``values`` is (n, M, m, k), and ``weights`` (n, M, m) sum to 1 for each member.
    They are draws, or with ``scales`` (n, M, m, k[, k]) the means of Gaussians. If they
    are not ``standardised``, they are training targets in their own units.
    ``model_share`` (n, M, 1) is the part of a member's variance that it knows to be
    the error of its own mean.
    """

    values: Floats
    weights: Floats
    scales: Floats | None = None
    standardised: bool = True
    model_share: Floats | None = None

    @classmethod
    def from_members_first(
        cls, values: Floats, weights: Floats | None = None, scales: Floats | None = None
    ) -> Self:
        """Build from arrays of any precision whose first axes are members and rows.

        The weights are equal by default, and are scaled to sum to 1.
        """

        def rows_first(array: Floats) -> Floats:
            return np.array(array.swapaxes(0, 1), np.float64, order="C")

        shares = rows_first(np.ones(values.shape[:3]) if weights is None else weights)
        shares /= shares.sum(2, keepdims=True)
        widths = None if scales is None else rows_first(scales)
        return cls(rows_first(values), shares, widths)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the forecasts of consecutive rows."""
        return cls._joined(parts, np.concatenate)

    @classmethod
    def of_variants(cls, variants: Sequence[Self]) -> Self:
        """Join forecasts of the same rows by variants of the same members.

        Each variant counts as a member, and those of one member stay together.
        """

        def side_by_side(arrays: list[Floats]) -> Floats:
            stacked = np.stack(arrays, axis=2)
            return stacked.reshape(len(stacked), -1, *stacked.shape[3:])

        return cls._joined(variants, side_by_side)

    @classmethod
    def _joined(
        cls, parts: Sequence[Self], join: Callable[[list[Floats]], Floats]
    ) -> Self:
        joined = {
            k: join([vars(part)[k] for part in parts]) for k in parts[0]._arrays()
        }
        return replace(parts[0], **joined)  # type: ignore[arg-type]

    def _arrays(self) -> dict[str, Floats]:
        return {k: a for k, a in vars(self).items() if isinstance(a, np.ndarray)}

    def map(self, function: Callable[[Floats], Floats]) -> Self:
        """Apply a function to each of the arrays."""
        changed = {name: function(array) for name, array in self._arrays().items()}
        return replace(self, **changed)  # type: ignore[arg-type]

    def take(self, rows: Ints | slice) -> Self:
        """Return the forecasts of some rows."""
        return self.map(lambda array: array[rows])

    def on_scale_of_training(self, target: TargetEncoding) -> Self:
        """Return the same forecasts with standardised values."""
        if self.standardised:
            return self
        return replace(self, values=target.from_units(self.values), standardised=True)

    def clipped(self, target: TargetEncoding) -> Self:
        """Return standardised values that are moved into the target's bounds."""
        members = self.on_scale_of_training(target)
        if not target.support.bounded:
            return members
        return replace(members, values=members.values.clip(*target.standardised_bounds))

    def deviation(self) -> Floats:
        """Return about the mean absolute deviation, (n, k), of the pooled members."""
        distances = np.abs(self.values - self.means().mean(1)[:, None, None])
        if (scales := self.scales) is not None:
            stds = scales if scales.ndim == 4 else np.linalg.norm(scales, axis=-1)
            distances = np.hypot(distances, np.sqrt(2 / np.pi) * stds)
        return replace(self, values=distances).means().mean(1)

    def widened(self, factor: Floats) -> Self:
        """Stretch each row's pooled members about their mean, by a factor (n, k)."""
        mean, factor = self.means().mean(1)[:, None, None], factor[:, None, None]
        if (scales := self.scales) is not None:
            scales = scales * (factor if scales.ndim == 4 else factor[..., None])
        values = self.values + (factor - 1) * (self.values - mean)
        return replace(self, values=values, scales=scales)

    def regrouped(self, n_members: int) -> Self:
        """Deal the same draws, in their order, to another number of members."""
        n, before = self.weights.shape[:2]
        members = self.map(lambda a: a.reshape(n, n_members, -1, *a.shape[3:]))
        return replace(members, weights=members.weights * (n_members / before))

    def of(self, member: Ints) -> Self:
        """Keep one member for each row."""
        index = np.arange(len(member))[:, None], member[:, None]
        return self.map(lambda array: array[index])

    def pooled(self) -> tuple[Floats, Floats, Ints]:
        """Return all values (n, M m, k), their probabilities, and each one's member."""
        n, n_members, m, k = self.values.shape
        weights = self.weights.reshape(n, -1) / n_members
        return (
            self.values.reshape(n, -1, k),
            weights,
            np.repeat(np.arange(n_members), m),
        )

    def means(self) -> Floats:
        """Return each member's mean, (n, M, k)."""
        return np.einsum("njmk,njm->njk", self.values, self.weights)


class Predictor(Protocol):
    """A fitted method, with or without a network, before any calibration.

    It never changes, can be pickled and shared by threads, and treats each row alone.
    """

    @property
    def encoding(self) -> Encoding:
        """How the tables and targets that it was fitted on became arrays."""

    @property
    def n_members(self) -> int:
        """The number of members that were fitted."""

    @property
    def forecast_floats(self) -> int:
        """About how many numbers the forecast of one row holds."""

    @property
    def working_floats(self) -> int:
        """About how many numbers it takes to compute the forecast of one row."""

    def members(self, features: Features, places: Ints | None = None) -> Members:
        """Forecast encoded rows, in float64.

        If they are training rows, ``places`` says which. A method that remembers its
        training targets must then leave each row's own out of its forecast.
        """

    def to_state(self) -> object:
        """Return all but the encoding as plain values and arrays, for storing."""


def row_chunks(predictor: Predictor, n_rows: int) -> Iterator[slice]:
    """Cut rows so that their dense features, layers and forecasts stay small."""
    step = chunk_rows(predictor.working_floats)
    return (slice(start, start + step) for start in range(0, n_rows, step))

"""Forecast the rows that a method's members held out.

Each member of an ensemble holds out other rows, so no row shows how wrong the whole
ensemble is. Its error is estimated as a share, the gain, of a single member's.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np

from .._calibration import MAX_HELD_OUT, HeldOutForecast, TrainingTargets
from .._checks import Floats, Ints
from .._encoding import Encoded, Queries, Rows
from .._encoding._exposure import RateBlend
from .._forecast import Members, row_chunks
from ..distributions._internal import QUADRATURE_NODES, Block, lazy
from ._finish import Finish
from ._members import MemberModel

_MAX_FLOATS = 2**23  # in the forecasts of all held-out rows


@dataclass(frozen=True)
class HeldOut:
    """Encoded rows that a predictor can forecast without having seen their targets.

    ``places`` are their positions among the distinct training rows, or None for rows
    that were set apart. ``owner`` is the one member that held out each, or None if all
    members did.
    """

    rows: Rows
    training: TrainingTargets
    places: Ints | None = None
    owner: Ints | None = None

    @classmethod
    def of_validation(cls, encoded: Encoded) -> Self:
        """Take as many of the validation rows as calibration needs."""
        assert encoded.validation is not None
        rows = encoded.validation.in_parts()
        order = np.random.RandomState(0).permutation(len(rows.weight))[:MAX_HELD_OUT]
        return cls(rows.take(order), _training_targets(encoded, are_sampled=False))

    @classmethod
    def of_folds(cls, encoded: Encoded, folds: Ints) -> Self:
        """Take as many of the training rows, cut into parts, as calibration needs.

        Member j held out the rows ``folds[j]``. With a single fold all members did, as
        they do in a method whose forecasts leave each training row out.
        """
        rows = encoded.rows.in_parts()
        owners = np.broadcast_to(np.arange(len(folds))[:, None], folds.shape)
        # With groups the folds take turns, so that the first rows come from all.
        order: Literal["C", "F"] = "C" if rows.group is None else "F"
        places, owner = folds.ravel(order), owners.ravel(order)
        kept = np.sort(np.unique(places, return_index=True)[1])[:MAX_HELD_OUT]
        places, by = places[kept], owner[kept] if len(folds) > 1 else None
        training = _training_targets(encoded, are_sampled=True)
        return cls(rows.take(places), training, rows.place[places], by)

    def first(self, n_rows: int) -> Self:
        """Return at most ``n_rows`` of the rows."""
        kept = np.arange(len(self.rows.weight))[:n_rows]
        places, owner = (a if a is None else a[kept] for a in (self.places, self.owner))
        return replace(self, rows=self.rows.take(kept), places=places, owner=owner)

    def members(self, model: MemberModel, queries: Queries) -> tuple[Members, Floats]:
        """Return forecasts by members that never saw the row, and all members' means.

        The means (n, M, k) are standardised, and within the bounds.
        """
        parts, means, target = [], [], model.encoding.targets
        for chunk in row_chunks(model.predictor, len(queries)):
            rows = np.arange(len(queries))[chunk]
            places = None if self.places is None else self.places[rows]
            members = model.members(queries.take(rows), places)
            if self.owner is not None:
                # A member appears once for each of its masks or samples of weights.
                members = members.regrouped(model.predictor.n_members)
                means.append(members.clipped(target).means())
                members = members.of(self.owner[rows])
            parts.append(members)
        return Members.concatenate(parts), np.concatenate(means or [np.zeros(0)])

    def scores(self, model: MemberModel) -> Floats:
        """Return each row's CRPS for the part of its target that the method learned."""
        members, _ = self.members(model, self.rows.queries)
        return Finish().apply(members, model.encoding.targets).crps(self.rows.y)

    def forecast(self, model: MemberModel) -> tuple[MemberModel, HeldOutForecast]:
        """Return the model with its rate, if any, and its raw forecasts of the rows."""
        held = self.first(max(_MAX_FLOATS // model.predictor.forecast_floats, 1))
        queries, n_rows = held.rows.queries, len(held.rows.weight)
        (members, means), gain = held.members(model, queries), 1.0
        ensemble, rate = None, None
        if queries.at_usual_exposure is not None:
            rate = model.own_rate(held.members(model, queries.at_usual_exposure)[0])
            if model.rate and queries.effects and not model.encoding.monotonic:
                own = queries.effects.exposure * rate
                additive = model.additive_mean(queries)
                arrays = own[:, 0], additive[:, 0], held.rows.observed.y[:, 0]
                model = replace(model, rate=RateBlend.fit(*arrays, held.rows.weight))
        if held.owner is not None and held.places is not None:
            whole = partial(_ensemble_block, model, queries, held.places)
            ensemble = lazy(whole, n_rows, model.row_floats)
            if members.standardised and held.rows.ends is None:
                spread = members.clipped(model.encoding.targets).deviation()
                gain, widening = held._ensemble_effect(means, spread)
                members = members.widened(np.full((n_rows, 1), widening))
        source = partial(_held_out_block, model, members, queries, rate)
        nodes = 0 if members.scales is None else QUADRATURE_NODES
        return model, HeldOutForecast(
            dist=lazy(source, n_rows, members.values[0].size + nodes + 100),
            rows=replace(held.rows.observed, weight=held.rows.weight),
            training=self.training,
            ensemble=ensemble,
            gain=gain,
        )

    def _ensemble_effect(self, means: Floats, spread: Floats) -> tuple[float, float]:
        """Return the gain, and the factor that makes a member as wide as the ensemble.

        Both are widths relative to their own errors. What the ensemble gains turns up
        as disagreement between its members, which widens it.

        Members that trained on a row disagree less on it than on a new row, and also
        err less. So their disagreement is set against a blend of the two errors. The
        more overconfident they are, the more of the seen rows they have memorised,
        and the less those count. The blend is empirical.
        """
        assert self.owner is not None
        n, n_members, k = means.shape
        own = np.arange(n_members) == self.owner[:, None]
        errors = means - self.rows.targets[:, None]
        on_unseen, on_seen = errors[own][:, None], errors[~own].reshape(n, -1, k)
        weight = self.rows.weight / self.rows.weight.max()

        def size(deviations: Floats) -> float:
            rows = np.abs(deviations).reshape(n, -1).mean(axis=1)
            return float(np.average(rows, weights=weight)) + 1e-12

        unseen = seen = size(on_unseen)
        if n_members == 2:  # one member has nobody to disagree with
            disagreement = size(on_seen - on_unseen) / 2
        else:
            seen, disagreement = size(on_seen), size(on_seen - on_seen.mean(1)[:, None])
            disagreement *= (n_members - 1) / (n_members * (n_members - 2)) ** 0.5
        overconfidence = np.clip(unseen / size(spread), 0.1, 10)
        blend = np.clip(0.35 + 0.55 * np.log(overconfidence), 0.1, 1.0)
        share = min((disagreement / seen) ** 2 * (seen / unseen) ** blend, 0.5)
        widening = np.sqrt((1 + share * overconfidence**2) / (1 - share))
        return float(np.sqrt(1 - share)), float(widening)


def _training_targets(encoded: Encoded, are_sampled: bool) -> TrainingTargets:
    rows = encoded.rows
    return TrainingTargets(
        y=rows.observed.y,
        weight=rows.weight / rows.weight.max(),
        are_sampled=are_sampled,
        in_time_order=encoded.in_time_order,
        has_exposure=rows.queries.at_usual_exposure is not None,
        is_monotonic=bool(encoded.encoding.monotonic),
        missing=rows.observed.missing,
    )


def _ensemble_block(
    model: MemberModel, queries: Queries, places: Ints, rows: Ints
) -> Block:
    return model.raw_block(queries.take(rows), places[rows])


def _held_out_block(
    model: MemberModel,
    members: Members,
    queries: Queries,
    rate: Floats | None,
    rows: Ints,
) -> Block:
    own_rate = None if rate is None else rate[rows]
    return model.restore(members.take(rows), queries.take(rows), own_rate)

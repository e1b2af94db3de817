"""Let the guide lead a method's forecasts of rows unlike the training rows."""

from dataclasses import replace

import numpy as np

from .._checks import Floats
from .._encoding import Encoding, Queries
from .._forecast import Members
from ._prior import FARTHEST


def follow_guide(
    members: Members, queries: Queries, encoding: Encoding, knows_novelty: bool
) -> Members:
    """Move and widen the forecasts of a new level, a later date or a far value.

    They gain the guide's variance for that. If the method ``knows_novelty``, it has
    widened such rows by itself, and that counts.
    """
    if queries.novelty is None or queries.centre is None or not encoding.guide:
        return members
    is_novel = (queries.novelty > 0) | (queries.centre != queries.centre_within)
    if not len(novel := np.flatnonzero(is_novel.any(axis=1))):
        return members
    target, given = encoding.targets, members.take(novel)
    # A width that followed the centre would follow the constrained columns too.
    centre = target.center if encoding.monotonic else queries.centre[novel]
    with np.errstate(invalid="ignore"):
        steps = [
            target.from_units(centre + side * queries.novelty[novel])
            - target.from_units(centre)
            for side in (-1, 1)
        ]
    extra = np.nan_to_num(np.abs(steps).min(axis=0), nan=FARTHEST).clip(0, FARTHEST)
    some = given.on_scale_of_training(target)
    ratio = np.sqrt(2 / np.pi) * extra / (some.deviation() + 1e-9)
    shift = _shift(some, queries.take(novel), encoding)
    some = some.widened(np.maximum(ratio, 1) if knows_novelty else np.hypot(ratio, 1))
    values = some.values + shift[:, None, None]
    if not members.standardised:
        values = target.to_units(values)
        if encoding.guide.leads:
            # Remembered values may recur. They stay on a bound, or for a slight change.
            is_slight = (np.abs(shift) < 0.1 * some.deviation()) & (ratio < 1)
            stays = (given.values == target.lower) | (given.values == target.upper)
            values = np.where(stays | is_slight[:, None, None], given.values, values)
    result = members.map(np.array)
    result.values[novel] = values
    if result.scales is not None:
        result.scales[novel] = some.scales
    return result


def _shift(members: Members, queries: Queries, encoding: Encoding) -> Floats:
    """Return how far (n, k) standardised forecasts move.

    They rise as the guide does beyond the numbers' ranges. If numbers name subjects, a
    method has learned those by heart, and has nothing to say of a new one. Forecasts
    then go towards the guide's mean, by the share of its variance that is due to
    novelty.
    """
    guide, target = encoding.guide, encoding.targets
    assert guide
    assert queries.centre is not None
    assert queries.centre_within is not None
    centre, within = (
        target.from_units(own).clip(-FARTHEST, FARTHEST)
        for own in (queries.centre, queries.centre_within)
    )
    rise = (centre - within) * ~target.constant
    has_subjects = any(model.features.recurring for model in guide.models)
    if not (guide.leads and has_subjects) or encoding.monotonic or encoding.baseline:
        return rise
    shares, means = np.zeros((2, *rise.shape))
    for j, (model, own) in enumerate(zip(guide.models, queries.estimates, strict=True)):
        block = model.block(own)
        ordinary = model.block(replace(own, novel_sd=0 * own.novel_sd))
        spreads = [_deviation(b.values, b.weights) for b in (ordinary, block)]
        shares[:, j] = np.maximum(1 - (spreads[0] / (spreads[1] + 1e-300)) ** 2, 0.0)
        values = target.from_units(block.values.mT)[..., j].clip(-FARTHEST, FARTHEST)
        means[:, j] = np.vecdot(values, block.weights)
    own_means = (
        replace(members, values=members.values + rise[:, None, None])
        .clipped(target)
        .means()
        .mean(1)
    )
    return rise + shares * (means - own_means) * ~target.constant


def _deviation(values: Floats, weights: Floats) -> Floats:
    """Return the mean absolute deviations (n,) of draws (n, 1, m)."""
    return np.vecdot(
        np.abs(values[:, 0] - np.vecdot(values[:, 0], weights)[:, None]), weights
    )

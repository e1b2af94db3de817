"""Change the mean of a forecast of amounts or counts, as more exposure would."""

import numpy as np

from .._checks import Floats
from ._arrays import TINY
from ._atoms import Atoms
from ._block import Block
from ._density import DEFAULT_SMOOTHING
from ._draws import Draws, typical_size
from ._mapped import Affine, confine
from ._support import Support


def with_mean(block: Block, mean: Floats) -> Block:
    """Return a forecast of one output, changed to have the ``mean`` (n, 1)."""
    if block.support.lower.item() < 0:
        shift = mean - block.mean()
        if block.discrete:  # only the events move, so that a mass at 0 stays there
            atoms = block.atoms()
            values = atoms.values[:, 0]
            is_barren = np.vecdot(atoms.weights, values != 0) < 1e-3
            moves = (values != 0) | is_barren[:, None]
            values = values + moves * shift / np.vecdot(atoms.weights, moves)[:, None]
            moved = Atoms(values[:, None], atoms.weights, atoms.members)
            return Draws.of(moved, block, unit=typical_size(atoms))
        return confine(Affine(block, shift=shift[..., None]), block.support)
    unit = typical_size(block.atoms())
    return scale_events(block, np.ones_like(mean), mean, block.support, unit)


def scale_events(
    block: Block, factor: Floats, mean: Floats, support: Support, unit: Floats
) -> Draws:
    """Return the forecast of ``factor`` times a target, changed to have ``mean``.

    The target is single and never negative, and the arrays are (n, 1). Say that the
    mean must grow f-fold. Events then come f times as often, so the chance p of none
    becomes p to the power f. The positive values are stretched to give the mean, and
    for whole numbers each is shared between the two around it. ``unit`` is the target's
    overall scale.
    """
    atoms = block.atoms()
    values, weights = atoms.values[:, 0] * factor, atoms.weights
    least = float(support.integer)  # of the positive values
    positive = values > least / 2
    chance = block.sf((least / 2 / factor)[..., None])[..., 0]
    # A row with no positive draw gets its events at the usual size.
    barren = ~(np.vecdot(weights, positive) > TINY)[:, None]
    values = np.where(barren, least or unit, np.maximum(values, least))
    weights = weights * (positive | barren)
    weights /= weights.sum(1, keepdims=True)
    chance = np.where(barren, 1e-12, chance.clip(1e-12, 1.0))
    size = np.vecdot(weights, values)[:, None]

    growth = mean / (chance * size)
    with np.errstate(divide="ignore", invalid="ignore"):
        new_chance = np.where(mean > 0, -np.expm1(growth * np.log1p(-chance)), 0.0)
    if support.integer:  # with less exposure, each event is kept with that chance
        none_kept = np.vecdot(weights, np.maximum(1 - growth, 0.0) ** values)[:, None]
        new_chance = np.where(growth < 1, chance * (1 - none_kept), new_chance)
        new_chance = np.minimum(new_chance, mean)
    new_size = np.maximum(mean / np.maximum(new_chance, TINY), least)
    anchor = least * (new_size < size)  # a count of 1 cannot shrink
    values = anchor + (values - anchor) * (
        (new_size - anchor) / np.maximum(size - anchor, TINY)
    )

    members = np.zeros(values.shape[1], np.intp)
    members = members if atoms.members is None else atoms.members
    if support.integer:
        values, upward = np.divmod(values, 1.0)
        values, members = np.hstack([values, values + 1]), np.tile(members, 2)
        weights = np.hstack([weights * (1 - upward), weights * upward])
    labels = np.unique(members)
    zeros = np.zeros((len(values), len(labels)))
    scaled = Atoms(
        np.hstack([values, zeros])[:, None],
        np.hstack([weights * new_chance, zeros + (1 - new_chance) / len(labels)]),
        np.r_[members, labels],
    )
    smoothing = getattr(block, "smoothing", DEFAULT_SMOOTHING)
    return Draws.of(scaled, block, support=support, smoothing=smoothing, unit=unit)

"""The values that a forecast's target can take, however the forecast was composed."""

from collections.abc import Sequence

import numpy as np

from ._block import Block
from ._pool import Pool
from ._support import REAL_LINE, Support
from ._transformed import Transformed

_FAR = 1e30


def support_of(block: Block) -> Support:
    """Return the support of a forecast of one row and one output."""
    if isinstance(block, Pool):
        return hull([support_of(part) for part in block.blocks])
    if not isinstance(block, Transformed):
        return getattr(block, "support", REAL_LINE)
    latent = support_of(block.block)
    bounds = [latent.lower, latent.upper][:: 1 if block.rising.item() else -1]
    ends = []
    for bound, far in zip(bounds, (-_FAR, _FAR), strict=True):
        with np.errstate(all="ignore"):
            end = block.inverse(bound.copy()) if np.isfinite(bound).all() else np.nan
        end = np.asarray(end).item()
        ends.append(end if np.isfinite(end) else _domain_edge(block, far))
    return Support(ends[0], ends[1])


def hull(supports: Sequence[Support]) -> Support:
    """Return the smallest support that holds all of some supports of one output."""
    return Support(
        min(support.lower.item() for support in supports),
        max(support.upper.item() for support in supports),
        all(support.integer for support in supports),
    )


def _domain_edge(block: Transformed, far: float) -> float:
    """Return the last target towards ``far`` that can be transformed, if it ends."""

    def exists(y: float) -> bool:
        return not np.isnan(block._to_latent(np.full((1, 1, 1), y))).any()

    if exists(far):
        return far * np.inf
    inside, outside = _to_ordinal(block.middle.item()), _to_ordinal(far)
    while abs(outside - inside) > 1:
        middle = (inside + outside) // 2
        if exists(_from_ordinal(middle)):
            inside = middle
        else:
            outside = middle
    return _from_ordinal(inside)


def _to_ordinal(value: float) -> int:
    """Number the floats in order, so that bisection ends on one in 64 steps."""
    return int(np.sign(value)) * int(np.float64(abs(value)).view(np.int64))


def _from_ordinal(ordinal: int) -> float:
    return float(np.copysign(np.int64(abs(ordinal)).view(np.float64), ordinal))

"""Encode a column of labels: which levels are told apart, and how they are matched."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats, Ints
from .._table._merging import Merged
from .._table._reading import Column, Labels
from .._table._spelling import match_levels
from ._layout import Group
from ._text import TextEncoding, fit_text

MAX_ONE_HOT = 16
MAX_LEVELS = 10_000
# More levels, with fewer rows each, are learned better as shrunken effects than
# vectors.
_MANY_LEVELS, _ROWS_A_LEVEL = 200, 50


@dataclass(frozen=True)
class CategoryColumn:
    """A column of labels.

    Attributes
    ----------
    levels : list of str or None
        The levels that are told apart. None is the missing level.
    group : "plain", "codes" or None
        Whether they become an indicator each, one column of codes, or nothing.
    matches_spellings : bool
        Whether another spelling of a level counts as that level.
    unknown_share : float
        The share of new rows that can be expected to hold none of the levels.
    text : TextEncoding or None
        The further features of a column whose values seldom repeat.
    """

    kind: Literal["category"]
    levels: list[str | None]
    group: Group | None
    matches_spellings: bool = False
    unknown_share: float = 1.0
    text: TextEncoding | None = None

    def groups(self) -> list[Group]:
        """Return the group of each feature that `encode_levels` gives."""
        n_features = 1 if self.group == "codes" else len(self.levels)
        own = [self.group] * n_features if self.group else []
        return own + (self.text.groups() if self.text else [])

    def look_up(self, levels: list[str]) -> Ints:
        """Return the codes of these levels and, last, of a missing value."""
        return match_levels(levels, self.levels, self.matches_spellings)

    def encode_levels(self, levels: list[str]) -> list[NDArray[np.generic]]:
        """Return each feature's values for these levels and, last, a missing value."""
        features: list[NDArray[np.generic]] = []
        if self.group == "codes":
            features = [self.look_up(levels)]
        elif self.group == "plain":
            codes = self.look_up(levels)
            features = [codes == code for code in range(1, len(self.levels) + 1)]
        return features + (self.text.encode(levels) if self.text else [])


def fit_category(
    column: Labels, others: list[Column], merged: Merged, hidden: bool
) -> CategoryColumn:
    """Choose the levels to tell apart; ``others`` are the table's other columns.

    The levels of a ``hidden`` column give no features, but its words still do.
    """
    names = [None, *column.levels]
    seen = _count(column, merged, merged.count)
    kept = np.flatnonzero(seen)
    one_hot = len(kept) <= MAX_ONE_HOT
    if len(kept) == 1:
        kept = kept[:0]
    elif not one_hot:
        commonest = np.argsort(-seen, kind="stable")[:MAX_LEVELS]
        kept = np.sort(commonest[seen[commonest] > 1])
    # A new row is known about as often as a training row would be if it were left out.
    repeats = _repeats(column, merged)
    known = repeats[kept][repeats[kept] > 1].sum() / repeats.sum()
    is_text = not one_hot and seldom_repeats(column, merged)
    text = fit_text(column, others, merged.index) if is_text else None
    group: Group = "plain" if one_hot or len(kept) == 0 else "codes"
    return CategoryColumn(
        kind="category",
        levels=[names[i] for i in kept],
        group=None if hidden else group,
        matches_spellings=True,
        unknown_share=float(1 - known),
        text=text,
    )


def is_many_valued(column: Labels, merged: Merged) -> bool:
    """Tell whether a column has a great many levels, or many that seldom repeat."""
    n_levels = len(column.levels)
    return n_levels > max(_MANY_LEVELS, len(merged.index) / _ROWS_A_LEVEL) or (
        n_levels > MAX_ONE_HOT and seldom_repeats(column, merged)
    )


def seldom_repeats(column: Labels, merged: Merged) -> bool:
    """Tell whether at least half of the values that are present occur only once.

    Among many levels the commonest is left out, as it may be a filler such as "0".
    """
    repeats = _repeats(column, merged)[1:]
    if np.count_nonzero(repeats == 1) > MAX_ONE_HOT:
        repeats[repeats.argmax()] = 0
    return bool(2 * np.count_nonzero(repeats == 1) >= repeats.sum() > 0)


def _repeats(column: Labels, merged: Merged) -> Floats:
    """Return how often each level occurs, the missing one first.

    Among many levels, copies of a row count once: a weight of 2 does not make an
    identifier recur in new rows.
    """
    few = len(column.levels) < MAX_ONE_HOT
    return _count(column, merged, merged.count if few else np.ones(len(merged.index)))


def _count(column: Labels, merged: Merged, weight: Floats) -> Floats:
    codes = column.codes[merged.index]
    return np.bincount(codes + 1, weight, len(column.levels) + 1).astype(np.float64)

"""The basis of columns of labels: an indicator for each level and for each word."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._checks import Bools, Floats, Ints
from .._table._reading import Labels
from .._table._spelling import match_levels, plain_spelling, words_in
from ._terms import Term

FEW_LEVELS = 16  # a column with more may be text
_MAX_WORDS = 50_000


class Entries(NamedTuple):
    """The entries of a sparse matrix that are not 0."""

    rows: Ints
    columns: Ints
    values: Floats


@dataclass(frozen=True)
class Category:
    """A column of labels.

    Attributes
    ----------
    column : int
    levels : list of str or None
        The levels that have an effect. None is the missing level.
    words : list of str
        The words that have an effect.
    new_share : float
        The share of training rows whose level is new once they are left out.
    accepted : list of str
        Levels that have no effect, but are not new: another method has learned them.
    """

    column: int
    levels: list[str | None]
    words: list[str]
    new_share: float
    accepted: list[str] = field(default_factory=list)

    def terms(self) -> list[Term]:
        """Return the terms, in the order of the basis."""
        levels = Term(self.column, "level", len(self.levels))
        words = Term(self.column, "word", len(self.words))
        return [term for term in (levels, words) if term.size]

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _spellings(self) -> dict[str, int]:
        alike: dict[str, int] = {}
        for code, level in enumerate(self.levels):
            spelling = plain_spelling(level)
            alike[spelling] = -1 if spelling in alike else code
        return alike

    @cached_property
    def _word_codes(self) -> dict[str, int]:
        return {word: code for code, word in enumerate(self.words, len(self.levels))}

    def codes(self, labels: Labels) -> Ints:
        """Return each row's level, which may be spelled otherwise; -1 is a new one."""
        names = [*labels.levels, None]
        codes = np.array([self._codes.get(name, -1) for name in names])
        used = np.zeros(len(names), dtype=bool)
        used[labels.codes] = bool(self.levels)
        for i in np.flatnonzero(used & (codes < 0)):
            codes[i] = self._spellings.get(plain_spelling(names[i]), -1)
        return codes[labels.codes]

    def is_new(self, labels: Labels, codes: Ints) -> Bools:
        """Tell which rows, given their `codes`, hold a level that is new to all."""
        if not self.accepted:
            return codes < 0
        is_unknown = match_levels(labels.levels, self.accepted) == 0
        return (codes < 0) & is_unknown[labels.codes]

    def entries(self, labels: Labels, codes: Ints) -> Entries:
        """Return the indicators of the rows' levels and words."""
        rows = np.flatnonzero(codes >= 0)
        columns = codes[rows]
        if self.words:
            known = self._word_codes
            held = [
                sorted(known[w] for w in words_in(plain_spelling(level)) if w in known)
                for level in labels.levels
            ]
            held.append([])
            each = [held[code] for code in labels.codes.tolist()]
            rows = np.r_[rows, np.repeat(np.arange(len(each)), list(map(len, each)))]
            words = np.array([word for row in each for word in row], dtype=np.intp)
            columns = np.r_[columns, words]
        return Entries(rows, columns, np.ones(len(rows)))


def fit_levels(column: int, labels: Labels, n_parts: Ints) -> Category:
    """Choose the levels and the words that get an effect."""
    names = [None, *labels.levels]
    counts = np.bincount(labels.codes + 1, n_parts, len(names))
    seen = np.flatnonzero(counts)
    # Unless some level recurs, the levels' effects cannot be told from the noise.
    has_effects = len(seen) > 1 and counts.max() > 1
    words: list[str] = []
    if len(seen) > FEW_LEVELS:
        held = Counter(w for i in seen for w in words_in((names[i] or "").casefold()))
        shared = sorted((-n, w) for w, n in held.items() if 2 < n < len(seen) - 1)
        words = [word for _, word in shared[:_MAX_WORDS]]
    levels = [names[i] for i in seen] if has_effects else []
    return Category(column, levels, words, float(np.sum(counts == 1) / counts.sum()))

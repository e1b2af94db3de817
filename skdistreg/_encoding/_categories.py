"""Encode a column of labels: which levels are told apart, and how they are matched.

A value that occurs once, such as a product's name or an address, cannot be learned as a
level. But values that begin alike or share a word tend to belong to similar rows. So
such text is described by its rank in alphabetical order and by its common words.

The features of a meaningless text would let a model memorise rows. The target is never
used to detect one. Instead, we ask whether rows that are next to each other in
alphabetical order are alike in another column. If not, the rank is left out and the
words are given a small size, so a random identifier has no features at all.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from .._checks import Floats, Ints
from .._table._merging import Merged
from .._table._parsing import measure_text
from .._table._reading import Column, Labels
from .._table._spelling import match_levels, plain_spelling, words_in
from ._rows import Group

MAX_ONE_HOT = 16
MAX_LEVELS = 10_000
# More levels, with fewer rows each, are learned better as shrunken effects than
# vectors.
_MANY_LEVELS, _ROWS_A_LEVEL = 200, 50

Item = TypeVar("Item")

MAX_LANDMARKS = 1024
MAX_WORDS = 32
_SAMPLE = 10_000  # values from which the landmarks and the words are chosen
_MIN_WORD_COUNT = 5
_MIN_WORD_SHARE = 0.01
_DOUBTFUL_WORD_SIZE = 0.125  # exact in float16
_MIN_EVIDENCE = 4.5  # standard errors by which neighbours must be alike

# These two are part of the stored format: stored models' forecasts depend on them.
_KEY_LENGTH = 64  # characters that decide a value's rank
_WHOLE_NUMBER = re.compile(r"(?<![0-9.,])0*([0-9]{1,30})")


@dataclass(frozen=True)
class TextEncoding:
    """The rank of a text, and an indicator for each of some words.

    Attributes
    ----------
    landmarks : list of str
        The sort keys of some training values, in ascending order, among which a value
        is ranked. It is empty if the rank is left out.
    words : list of str
    word_size : float
        The value of an indicator whose word is present.
    """

    landmarks: list[str]
    words: list[str]
    word_size: float

    def groups(self) -> list[Group]:
        """Return the group of each feature that `encode` gives."""
        rank: list[Group] = ["continuous"] if self.landmarks else []
        return rank + ["plain"] * len(self.words)

    def encode(self, levels: list[str]) -> list[NDArray[np.generic]]:
        """Return each feature's values for these levels and, last, a missing value."""
        if not self.groups():
            return []
        texts = [*map(plain_spelling, levels), ""]
        holds = np.zeros((len(self.words), len(texts)), dtype=np.float16)
        number = {word: j for j, word in enumerate(self.words)}
        for i, text in enumerate(texts if number else ()):
            for word in number.keys() & words_in(text):
                holds[number[word], i] = self.word_size
        rank = [np.array([self._rank(t) for t in texts])] if self.landmarks else []
        return [*rank, *holds]

    def _rank(self, text: str) -> float:
        """Return the rank with mean 0 and variance 1; a blank text gets 0."""
        if not text:
            return 0.0
        key = _sort_key(text)
        ends = bisect_left(self.landmarks, key) + bisect_right(self.landmarks, key)
        return 3**0.5 * (ends / len(self.landmarks) - 1)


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
    text = _fit_text(column, others, merged.index) if is_text else None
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


def _fit_text(column: Labels, others: list[Column], index: Ints) -> TextEncoding:
    """Describe a column of text from its values and the table's other columns.

    ``index`` gives the distinct rows, in their canonical order.
    """
    codes, first = np.unique(column.codes[index], return_index=True)
    sample = evenly_spaced(np.flatnonzero(codes >= 0).tolist(), _SAMPLE)
    texts = [plain_spelling(column.levels[code]) for code in codes[sample]]
    keys = [_sort_key(text) for text in texts]
    rows = index[first[sample]][sorted(range(len(keys)), key=keys.__getitem__)]
    # Bare digits may be a measurement, whose order must not be lost.
    is_ordered = (
        not others
        or (all(text.isdecimal() for text in texts) and not is_serial(column.levels))
        or any(_neighbours_are_alike(other, rows) for other in others)
    )
    if not is_ordered:
        return TextEncoding([], _common_words(texts), _DOUBTFUL_WORD_SIZE)
    landmarks = evenly_spaced(sorted(keys), MAX_LANDMARKS)
    return TextEncoding(landmarks, _common_words(texts), 1.0)


def is_serial(levels: list[str]) -> bool:
    """Tell whether strings of digits are padded with zeros, or nearly consecutive."""
    if any(len(level) > 1 and level.startswith("0") for level in levels):
        return True
    numbers = np.array([measure_text(level, "number") for level in levels], dtype=float)
    return bool(np.ptp(numbers) < 2 * len(levels))


def evenly_spaced(items: Sequence[Item], limit: int) -> list[Item]:
    """Return at most ``limit`` of the items, taken at equal steps."""
    size = min(len(items), limit)
    return [items[(2 * i + 1) * len(items) // (2 * size)] for i in range(size)]


def _neighbours_are_alike(column: Column, rows: Ints) -> bool:
    """Tell whether successive rows are more alike in a column than chance allows.

    The test is the serial correlation of the values' ranks.
    """
    values = (column.codes if isinstance(column, Labels) else column)[rows]
    ranks = rankdata(values[~np.isnan(values)])
    ranks -= (len(ranks) + 1) / 2
    products = ranks[1:] * ranks[:-1]
    # Scaled by their own size, a few rare values that happen to meet prove nothing.
    return bool(products.sum() > _MIN_EVIDENCE * np.sqrt(products @ products))


def _common_words(texts: list[str]) -> list[str]:
    counts = Counter(word for text in texts for word in words_in(text))
    # A word that nearly all values hold says as little as one that nearly none does.
    rarer = {word: min(count, len(texts) - count) for word, count in counts.items()}
    needed = max(_MIN_WORD_COUNT, _MIN_WORD_SHARE * len(texts))
    common = sorted((-count, word) for word, count in rarer.items() if count >= needed)
    return [word for _, word in common[:MAX_WORDS]]


def _sort_key(text: str) -> str:
    """Put each whole number's length before it, so that "a9" sorts before "a10"."""
    start = text[: 2 * _KEY_LENGTH]
    return _WHOLE_NUMBER.sub(lambda m: f"{len(m[1]):02}{m[1]}", start)[:_KEY_LENGTH]

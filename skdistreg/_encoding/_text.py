"""Features for text that seldom repeats, such as product names, addresses or codes.

A value that occurs once cannot be learned as a level. But values that begin alike or
share a word tend to belong to similar rows. So a value is described by its rank in
alphabetical order and by the common words that it holds.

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
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from .._checks import Ints
from .._table._parsing import measure_text
from .._table._reading import Column, Labels
from .._table._spelling import plain_spelling, words_in
from ._layout import Group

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


def fit_text(column: Labels, others: list[Column], index: Ints) -> TextEncoding:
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

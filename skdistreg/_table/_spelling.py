"""The one rule by which two spellings of a category's level are the same level.

It is part of the stored format: stored models' forecasts depend on it.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from .._checks import Ints
from ._parsing import TRUTH_VALUES, by_key, measure_text
from ._reading import Labels

_NUMERAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d{1,2})?", re.ASCII)
_WORD = re.compile(r"[^\W_]{1,30}")
_LETTERS_OF_CODE = re.compile(r"[^\W\d_]{1,30}(?=\d+(?![^\W_]))")  # "ab" in "ab123"
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def plain_spelling(level: str | None) -> str:
    """Return what is left of a level without its case, spacing and notation.

    A number is spelled by its value: exactly if it is whole, since identifiers differ
    in their last digit, and otherwise as a float32. Truth values are 1 and 0, an ISO
    date is its moment, and a missing or blank level is the empty string.
    """
    text = " ".join(unicodedata.normalize("NFKC", level or "").split())
    folded = text.casefold()
    if _NUMERAL.fullmatch(folded) and abs(float(folded)) < _FLOAT32_MAX:
        number = Decimal(folded)
        whole = number == number.to_integral_value()
        return str(int(number)) if whole else repr(float(np.float32(float(folded))))
    if folded in TRUTH_VALUES:
        return str(int(TRUTH_VALUES[folded]))
    if (seconds := measure_text(text, "date")) is not None and math.isfinite(seconds):
        return f"@{seconds:.3f}"
    return "" if folded == "nan" else folded


def match_levels(
    levels: Sequence[str], known: Sequence[str | None], by_spelling: bool = True
) -> Ints:
    """Return the codes of some levels and, last, that of a missing value.

    The ``known`` levels are numbered from 1, and 0 is any other. An unknown level takes
    the code of a known one, if just one has its `plain_spelling`.
    """
    given = [*levels, None]
    exact = {level: code for code, level in enumerate(known, start=1)}
    codes = np.array([exact.get(level, 0) for level in given])
    unknown = np.flatnonzero(codes == 0)
    if by_spelling and known and len(unknown):
        alike: dict[str, int] = {}
        for level, code in exact.items():
            spelling = plain_spelling(level)
            alike[spelling] = 0 if spelling in alike else code
        codes[unknown] = [alike.get(plain_spelling(given[i]), 0) for i in unknown]
    return codes


def merge_spacings(labels: Labels) -> Labels:
    """Return a training column without the stray spaces in its levels.

    A level keeps them if `match_levels` could not find its clean spelling again.
    """
    clean = [" ".join(level.split()) for level in labels.levels]
    if clean == labels.levels:
        return labels
    found = match_levels(labels.levels, [*dict.fromkeys(clean), None])
    names = [
        new if f else old
        for new, old, f in zip(clean, labels.levels, found[:-1], strict=True)
    ]
    return by_key(labels.codes, names, "")


def words_in(text: str) -> set[str]:
    """Return the words of a plain spelling, and the letters that begin a code."""
    letters = _LETTERS_OF_CODE.match(text)
    return {*_WORD.findall(text), *([letters[0]] if letters else [])}

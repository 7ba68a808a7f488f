"""The spellings and values that mean a level, for formats that lack Python's `lower`.

ONNX gets regular expressions: it cannot trim text, and its lower case needs a locale.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from oddsmith.design.columns import Category
from oddsmith.errors import ExportError
from oddsmith.io.spelling import OUTER_SPACES, fold

_LAST_CAPITAL = 0x1E921
_RUN = 127  # Levels in one expression, whose memory a runtime limits.
_DOTTED_I = "İ"  # The one capital whose lower case is two characters.


@cache
def _lower_cases() -> Mapping[str, str]:
    """Each character that folding changes. The two small sigmas have one capital, so are one."""
    letters = map(chr, range(_LAST_CAPITAL + 1))
    return {letter: letter.lower() for letter in letters if letter.lower() != letter} | {"ς": "σ"}


def text_keys(category: Category) -> list[list[str]]:
    """Each level, folded, and then its synonyms."""
    keys = [fold(level).replace("ς", "σ") for level in category.levels]
    if len(set(keys)) < len(keys):
        raise ExportError(
            f"`{category.name}` has levels that differ only in the form of a sigma, which an "
            "export cannot tell apart. Give them one spelling, and fit again."
        )
    others = category.synonyms
    return [[key, *(word for word in others if others[word] == at)] for at, key in enumerate(keys)]


def foreign_capitals(keys: Iterable[Iterable[str]]) -> list[tuple[str, str]]:
    """The characters outside ASCII that could fold into one of the keys, with what they fold to."""
    letters = set("".join(map("".join, keys)))
    return [(c, low) for c, low in _lower_cases().items() if low[0] in letters and not c.isascii()]


def value_keys(category: Category) -> Sequence[Sequence[float]]:
    """The values of each level. A fraction also has the one that a float32 column gives it."""
    if category.source == "boolean":
        return [[float(level == "True")] for level in category.levels]
    values = [float(level) for level in category.levels]
    taken, keys = set(values), []
    for value in values:
        narrow = np.float32(value)
        alias = value % 1 and str(narrow) == str(value) and float(narrow) not in taken
        keys.append([value, float(narrow)] if alias else [value])
    return keys


def level_patterns(category: Category) -> Iterator[tuple[str, int]]:
    """Expressions with amounts. Those that a text matches sum to levels − its level's position.

    Each stands for one bit, so a run of levels takes about log₂ of its length.
    """
    patterns = ["|".join(map(_any_case, keys)) for keys in text_keys(category)][::-1]
    for first in range(0, len(patterns), _RUN):
        run = patterns[first : first + _RUN]
        if first:
            yield _one_of(run), first
        for bit in range(len(run).bit_length()):
            yield _one_of(p for number, p in enumerate(run, 1) if number >> bit & 1), 2**bit


def missing_pattern(markers: Iterable[str]) -> str:
    return _one_of(map(_escaped, markers))


def _one_of(patterns: Iterable[str]) -> str:
    spaces = f"[{_escaped(OUTER_SPACES)}]*"
    return f"{spaces}(?:{'|'.join(patterns)}){spaces}"


def _any_case(key: str) -> str:
    def letters(text: str) -> str:
        cases = (letter + _capitals().get(letter, "") for letter in text)
        return "".join(f"[{_escaped(c)}]" if len(c) > 1 else _escaped(c) for c in cases)

    dotted = f"(?:{letters(_DOTTED_I.lower())}|{_escaped(_DOTTED_I)})"
    return dotted.join(map(letters, key.split(_DOTTED_I.lower())))


def _escaped(text: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else f"\\x{{{ord(c):x}}}" for c in text)


@cache
def _capitals() -> Mapping[str, str]:
    capitals: dict[str, str] = defaultdict(str)
    for capital, lower in _lower_cases().items():
        capitals[lower] += capital
    return capitals

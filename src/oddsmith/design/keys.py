"""Keys: whole numbers that are named like one, and seldom repeat."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oddsmith.typedefs import Indices

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_KEY_WORDS = {"id", "ids", "uid", "uuid", "guid", "rowid", "identifier"}
_ROW_NUMBER = re.compile(r"index|row ?(names?|n[or]|num|number|index)?")
_HINT = re.compile("id|key|index|row", re.IGNORECASE)  # Far quicker than splitting the words.
_SAMPLED = 4096
_ODD = np.uint64(0x9E3779B97F4A7C15)


def is_named_like_key(name: str) -> bool:
    """By whole words, so `PassengerId` is and `paid` is not."""
    if not _HINT.search(name):
        return False
    words = [word.lower() for word in _WORD.findall(name)]
    is_row_number = _ROW_NUMBER.fullmatch(" ".join(words))
    return bool(_KEY_WORDS.intersection(words) or words[-1:] == ["key"] or is_row_number)


@dataclass(frozen=True)
class Repeats:
    """The rows of each value, among those with the least hashes. That sample is the same however
    the rows are cut into parts."""

    hashes: NDArray[np.uint64]
    rows: Indices
    are_whole: bool

    @classmethod
    def of(cls, values: NDArray[np.number]) -> Self:
        """From numbers that have no gap."""
        are_whole = values.dtype.kind != "f" or bool((values == np.floor(values)).all())
        bits = values[: len(values) * are_whole].astype(np.float64).view(np.uint64)
        hashes = (bits ^ (bits >> np.uint64(32))) * _ODD
        hashes = (hashes ^ (hashes >> np.uint64(29))) * _ODD
        if len(hashes) > 4 * _SAMPLED:  # Sorting them all would take most of the time.
            least = hashes[hashes < np.uint64(2**64 // len(hashes) * 4 * _SAMPLED)]
            hashes = least if len(np.unique(least)) >= _SAMPLED else hashes
        distinct, rows = np.unique(hashes, return_counts=True)
        return cls(distinct[:_SAMPLED], rows[:_SAMPLED], are_whole)

    def __add__(self, other: Self) -> "Repeats":
        distinct, places = np.unique(np.r_[self.hashes, other.hashes], return_inverse=True)
        rows = np.bincount(places, np.r_[self.rows, other.rows]).astype(np.intp)
        return Repeats(distinct[:_SAMPLED], rows[:_SAMPLED], self.are_whole and other.are_whole)

"""A table's raw columns: what is learnt of each, and their values once they are cleaned."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oddsmith.io.spelling import TRUTH_PAIRS, DateOrder, fold, truth_of
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.typedefs import Floats, Mask

Written: TypeAlias = Literal["plain", "formatted", "percent", "compact"]  # $1,200, 5%, 20240302
Values: TypeAlias = NDArray[Any]  # One number, truth value or level code a row.


@dataclass(frozen=True)
class Number:
    """A numeric column. A date is the number of days since 1970-01-01, in UTC."""

    name: str
    fill: float  # The mean, which is imputed. An array's columns impute nothing, and have NaN.
    low: float
    high: float
    n_missing: int = 0  # In the training rows.
    source: Literal["number", "text", "date"] = "number"  # "text": a frame held it as text.
    date_order: DateOrder | None = None  # How 01/02/2024 was read, if such dates were seen.
    written: Written = "plain"


@dataclass(frozen=True)
class Category:
    """A column of levels, the base first. Text is matched by `fold`, and numbers by value."""

    name: str
    levels: tuple[str, ...]  # For a boolean, "False" and "True".
    shares: tuple[float, ...]  # They are imputed for a missing value or an unseen level.
    n_missing: int = 0
    source: Literal["text", "number", "boolean"] = "text"
    respelled: int = 0  # The training rows whose spelling was not their level's commonest.

    @cached_property
    def positions(self) -> Mapping[str, int]:
        """Each level's position, by its folded spelling."""
        return {fold(level): position for position, level in enumerate(self.levels)}

    @cached_property
    def synonyms(self) -> Mapping[str, int]:
        """For levels such as no and yes, the other words for them. A 1 could be the code of no."""
        pairs = [pair for pair in TRUTH_PAIRS if pair[0].isalpha()]
        if self.source != "boolean" and tuple(sorted(self.positions)) not in pairs:
            return {}
        own = {truth_of(level): position for level, position in self.positions.items()}
        words = (word for pair in pairs for word in pair if word not in self.positions)
        return {word: own[truth_of(word)] for word in words if truth_of(word) in own}

    def indicator(self, level: int, codes: Values) -> Floats:
        by_code = np.zeros(len(self.levels) + 1)
        by_code[level], by_code[-1] = 1, self.shares[level]
        return by_code.take(codes)


Feature: TypeAlias = Number | Category


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: Literal["identifier", "key", "unnamed", "empty", "one level"]


@dataclass(frozen=True)
class NumberedColumns:
    """An array's columns x0, x1, ... There may be millions, so each is made only on demand."""

    ranges: Bounds

    def __len__(self) -> int:
        return len(self.ranges.low)

    def __iter__(self) -> Iterator[Number]:
        pairs = zip(self.ranges.low.tolist(), self.ranges.high.tolist(), strict=True)
        return (Number(f"x{index}", np.nan, *pair) for index, pair in enumerate(pairs))


@dataclass(slots=True)
class Cleaned:
    """Imputed numbers, or level codes in which the number of levels stands for their average."""

    values: Values
    missing: Mask | None = None
    unseen: Mask | None = None
    as_given: bool = False  # The values are the table's own.
    alias: str = ""  # A spelling such as "yes", which was taken for a boolean.


def union(masks: Sequence[Mask | None], n_rows: int) -> Mask:
    out = np.zeros(n_rows, bool)
    for mask in masks:
        if mask is not None:
            out |= mask
    return out

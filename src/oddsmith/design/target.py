"""A table's target: labels of any type, with missing values, and with spellings to be merged."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith.design.decide import is_slip
from oddsmith.design.describe import lookalike_notes
from oddsmith.design.labels import check_classes, check_weighted, find_classes, recoded
from oddsmith.design.levels import commonest_spellings
from oddsmith.design.profile import refuse_infinity
from oddsmith.errors import DataError, listed
from oddsmith.io.columns import Column, Numbers, Words, as_words
from oddsmith.io.notation import parse_numbers
from oddsmith.io.order import Order, merged_order
from oddsmith.io.spelling import OUTER_SPACES, fold
from oddsmith.io.table import Table
from oddsmith.io.text import among, trimmed
from oddsmith.notices import warn
from oddsmith.typedefs import Codes, Floats, Indices, Labels, Mask

_MOST_SPELLINGS = 100_000


@dataclass(frozen=True)
class Target:
    """Each row's position among the labels as they are spelled, or −1 for a missing value."""

    labels: Labels
    codes: Indices
    order: Order = ()  # What the column's type declares.

    @classmethod
    def of(cls, column: Column, table: Table, name: str) -> Self:
        if isinstance(column, Words):
            markers = [m for m in table.notation.weak_markers if m not in table.marker_labels]
            column = column.without(among(trimmed(column.spellings), markers))
        if isinstance(column, Words) and table.notation.untyped and not table.text_labels:
            column = _numbers_in_file(column, table, name)
        if isinstance(column, Numbers) and column.source != "date":
            return cls(*_numeric(column, table, name))
        words = as_words(column)
        if len(words.spellings) > _MOST_SPELLINGS:
            check_classes(np.flatnonzero(words.counts()).astype(object))
        labels = (
            np.array(words.spellings.to_list(), object) if words.labels is None else words.labels
        )
        return cls(labels, words.codes, tuple(labels.tolist()) if words.source == "ordered" else ())

    def take(self, rows: Indices) -> Self:
        return replace(self, codes=self.codes.take(rows))

    def counts(self, weight: Floats | None = None) -> Floats:
        if weight is None and len(self.labels) == 2:
            second = np.count_nonzero(self.codes)
            return np.array([len(self.codes) - second, second], np.float64)
        return np.bincount(self.codes, weight, len(self.labels)).astype(np.float64)

    def codes_in(self, classes: Labels, weight: Floats | None) -> Codes:
        """Each row's position among the classes. A row of weight 0 may hold any label."""
        return recoded(classes, self.labels, self.codes, self.counts(weight) > 0)


class StrayLabelError(DataError):
    """A slip among numeric labels, unless other parts of the data show that it is a class."""


@dataclass(frozen=True)
class Strays:
    """How many rows of a text file's target are no numbers, how many are, and the first stray."""

    rows: int
    numbers: int
    first: str

    @classmethod
    def of(cls, target: Target, table: Table) -> Self:
        stray = ~are_numbers(target.labels.tolist(), table.notation.decimal)
        known = np.flatnonzero(target.codes >= 0)
        rows = known[stray[target.codes[known]]]
        first = [f"{table.place(row)} has `{target.labels[target.codes[row]]}`" for row in rows[:1]]
        return cls(len(rows), len(known) - len(rows), "".join(first))

    def __add__(self, other: Self) -> "Strays":
        first = self.first or other.first
        return Strays(self.rows + other.rows, self.numbers + other.numbers, first)

    def refuse_slip(self, name: str) -> None:
        if is_slip(self.rows, self.numbers):
            raise StrayLabelError(
                f"The target `{name}` holds numbers, but {self.first}. Correct it, or leave the "
                "cell empty."
            )


def are_numbers(labels: Sequence[object], decimal: str) -> Mask:
    return ~np.isnan(parse_numbers(pl.Series([*map(str, labels)], dtype=pl.String), decimal))


def _numbers_in_file(words: Words, table: Table, name: str) -> Column:
    """Labels that are all numbers are numbers, whatever spaces or markers made them text."""
    if words.source != "text":
        return words
    values, rows = parse_numbers(words.spellings, table.notation.decimal), words.counts()
    stray = np.isnan(values) & (rows > 0)
    if not stray.any():
        return Numbers(words.by_row(values, np.nan, np.float64))
    if rows[~stray].any():
        Strays.of(Target(words.spellings.to_numpy(), words.codes), table).refuse_slip(name)
    return words


def _numeric(column: Numbers, table: Table, name: str) -> tuple[Labels, Indices]:
    missing = column.missing
    if not np.isfinite(column.total):
        refuse_infinity(column, table, name)
    labels, known = find_classes(column.values if missing is None else column.values[~missing])
    whole = column.source == "whole" or (table.notation.untyped and not (labels % 1).any())
    if whole and labels.dtype.kind == "f":
        labels = labels.astype(np.int64)
    if missing is None:
        return labels, known
    codes = np.full(len(missing), -1, np.int16)
    codes[~missing] = known
    return labels, codes


@dataclass(frozen=True)
class LabelWeights:
    """The total weight of each label as it is spelled."""

    weights: Counter[Any]
    dtype: np.dtype[Any]
    rows: int
    fractional: bool = False
    order: Order = ()

    @classmethod
    def of(cls, target: Target, weight: Floats | None) -> Self:
        totals = target.counts(weight)
        used = totals > 0 if weight is None else target.counts() > 0
        pairs = zip(target.labels[used].tolist(), totals[used].tolist(), strict=True)
        weights: Counter[Any] = Counter()
        for label, total in pairs:
            weights[label] += total
        fractional = weight is not None and bool((weight != np.floor(weight)).any())
        return cls(weights, target.labels.dtype, len(target.codes), fractional, target.order)

    def __add__(self, other: Self) -> "LabelWeights":
        weights = self.weights.copy()
        weights.update(other.weights)
        dtypes = [part.dtype for part in (self, other) if part.weights] or [self.dtype]
        if len(weights) > _MOST_SPELLINGS:
            check_classes(np.array(list(weights), object))
        fractional = self.fractional or other.fractional
        rows, order = self.rows + other.rows, merged_order(self.order, other.order)
        return LabelWeights(weights, np.result_type(*dtypes), rows, fractional, order)

    @property
    def mixed(self) -> bool:
        """Whether some labels came as text, and others did not."""
        return len({isinstance(label, str) for label in self.weights}) > 1

    def classes(self) -> Labels:
        """The sorted classes that have weight. Spellings are merged."""
        labels = [label for label, weight in self.weights.items() if weight > 0]
        unused = [label for label, weight in self.weights.items() if weight == 0]
        if all(isinstance(label, str) for label in self.weights):
            shown = commonest_spellings({label: self.weights[label] for label in labels})
            others = [text for text in labels if text.strip(OUTER_SPACES) != shown[fold(text)]]
            if others:
                merged = dict.fromkeys(shown[fold(text)] for text in others)
                warn(f"In the target, read {listed(others)} as {listed(merged)}.")
            labels, unused = list(shown.values()), [x for x in unused if fold(x) not in shown]
            for note in lookalike_notes(labels, "the target"):
                warn(note)
        check_weighted(len(labels), unused)
        return find_classes(np.fromiter(labels, self.dtype, len(labels)))[0]

"""Profiles: all that deciding on a column needs. They add over chunks, and stay bounded in size."""

from collections import Counter
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Self

import numpy as np
import polars as pl

from oddsmith import limits
from oddsmith.design.arrays import LARGEST_VALUE
from oddsmith.design.keys import Repeats
from oddsmith.errors import DataError
from oddsmith.io.columns import Column, Numbers, Words, any_of, as_words
from oddsmith.io.notation import (
    COMPACT_DATES,
    compact_dates,
    could_be_numeric,
    parse_dates,
    parse_numbers,
)
from oddsmith.io.order import merged_order
from oddsmith.io.table import LONG, Place, Table
from oddsmith.typedefs import Floats, Mask

_MOST_SPELLINGS = 2 * limits.MOST_LEVELS


@dataclass(frozen=True)
class MissingCells:
    rows: int = 0
    cases: float = 0.0  # A row of weight 3 is three cases.
    pattern: int = 0  # The same for columns that are missing in the same rows.
    first: Place | None = None

    @classmethod
    def of(cls, missing: Mask | None, table: Table, weight: Floats | None) -> "MissingCells":
        if missing is None:
            return _NONE_MISSING
        rows = int(np.count_nonzero(missing))
        cases = rows if weight is None else float(np.maximum(weight[missing], 1).sum())
        pattern = int.from_bytes(blake2b(np.packbits(missing).tobytes(), digest_size=8).digest())
        return cls(rows, cases, pattern, table.place(int(missing.argmax())))

    def __add__(self, other: Self) -> "MissingCells":
        pattern = self.pattern * 3 + other.pattern  # Unequal factors keep chunks apart.
        rows, cases = self.rows + other.rows, self.cases + other.cases
        return MissingCells(rows, cases, pattern % 2**64, self.first or other.first)


_NONE_MISSING = MissingCells()


@dataclass(slots=True)
class NumberStats:
    """A column taken as numbers, or as dates: the rows that can be, and the strays that cannot."""

    rows: int = 0
    weight: float = 0.0
    total: float = 0.0
    low: float = np.inf
    high: float = -np.inf
    missing: MissingCells = _NONE_MISSING
    strays: int = 0
    first_stray: tuple[str, Place] | None = None

    def __add__(self, other: Self) -> "NumberStats":
        return NumberStats(
            self.rows + other.rows,
            self.weight + other.weight,
            self.total + other.total,
            min(self.low, other.low),
            max(self.high, other.high),
            self.missing + other.missing,
            self.strays + other.strays,
            self.first_stray or other.first_stray,
        )


@dataclass(frozen=True)
class Tally:
    """The rows and weight of each spelling. Of very many, one in `step` is kept, by its hash."""

    rows: Counter[str] = field(default_factory=Counter)
    weights: dict[str, float] = field(default_factory=dict)
    step: int = 1

    @classmethod
    def of(cls, spellings: pl.Series, rows: Floats, weights: Floats, step: int = 1) -> Self:
        kept = rows > 0
        if step > 1 or np.count_nonzero(kept) > _MOST_SPELLINGS:
            hashes = spellings.hash(0).to_numpy()
            while (kept := kept & (hashes & (step - 1) == 0)).sum() > _MOST_SPELLINGS // 10:
                step *= 2
        if np.count_nonzero(kept) < len(kept):
            spellings, rows, weights = spellings.filter(kept), rows[kept], weights[kept]
        names = spellings.to_list()
        counts = Counter(dict(zip(names, rows.tolist(), strict=True)))
        return cls(counts, dict(zip(names, weights.tolist(), strict=True)), step)

    def __add__(self, other: Self) -> "Tally":
        rows = self.rows + other.rows
        weights = [self.weights.get(name, 0) + other.weights.get(name, 0) for name in rows]
        spellings, step = pl.Series(list(rows), dtype=pl.String), max(self.step, other.step)
        return Tally.of(spellings, np.array(list(rows.values())), np.array(weights), step)


_NO_TALLY = Tally()


@dataclass(slots=True)
class ColumnProfile:
    """A column under each reading that it allows: "number", "compact", "dmy", "mdy", or levels."""

    source: str  # As in `Numbers` and `Words`. Empty while the column has had no value.
    readings: dict[str, NumberStats]
    missing: MissingCells
    tally: Tally = field(default_factory=lambda: _NO_TALLY)
    order: tuple[str, ...] = ()  # The levels of an ordered category.
    by_value: bool = False  # The levels are numbers or booleans, not text.
    mixed: bool = False  # Some chunks came as numbers, so the tally lacks their spellings.
    repeats: Repeats | None = None  # Of numbers that may be keys.
    declared: tuple[str, ...] = ()  # Levels that are to be kept even if no row holds them.

    def with_declared(self, column: Column) -> Self:
        if isinstance(column, Numbers) or column.source not in ("category", "ordered", "boolean"):
            return self
        return replace(self, declared=tuple(column.spellings))

    def __add__(self, other: Self) -> "ColumnProfile":
        readings = {
            way: self._reading(way) + other._reading(way) for way in self.readings | other.readings
        }
        return ColumnProfile(
            "text" if other.source == "text" else self.source or other.source,
            readings,
            self.missing + other.missing,
            self.tally + other.tally,
            merged_order(self.order, other.order),
            self.by_value or other.by_value,
            self.mixed or other.mixed or {self.source, other.source} == {"number", "text"},
            self.repeats + other.repeats
            if self.repeats and other.repeats
            else self.repeats or other.repeats,
            merged_order(self.declared, other.declared),
        )

    def _reading(self, way: str) -> NumberStats:
        """A chunk without dates has no such reading: its values are strays, as they are numbers."""
        if way in self.readings or "number" not in self.readings:
            return self.readings.get(way, NumberStats(missing=self.missing))
        number = self.readings["number"]
        strays = number.rows + number.strays
        return NumberStats(missing=number.missing, strays=strays, first_stray=number.first_stray)


def profile_column(
    table: Table, name: str, weight: Floats | None, *, categorical: bool, as_text: bool, key: bool
) -> ColumnProfile:
    """Profile rows of positive weight."""
    column = table.column(name, as_text=categorical or as_text)
    if isinstance(column, Numbers) and not categorical:
        reading = _reading(column, table, name, weight)
        source = "date" if column.source == "date" else "number"
        ways = {"number": reading}
        if source == "number" and not table.is_array and _spans_dates(reading):
            days = Numbers(compact_dates(column.values))
            if (compact := _reading(days, table, name, weight)).rows == reading.rows:
                ways["compact"] = compact
        known = slice(None) if column.missing is None else ~column.missing
        repeats = Repeats.of(column.values[known]) if key and source == "number" else None
        return ColumnProfile(source if reading.rows else "", ways, reading.missing, repeats=repeats)
    words = as_words(column)
    rows = words.counts()
    tally = Tally.of(words.spellings, rows, rows if weight is None else words.counts(weight))
    missing = MissingCells.of(words.codes < 0 if rows.sum() < table.n_rows else None, table, weight)
    readings = {}
    if words.source == "text" and not categorical:
        readings = _text_readings(words, rows, table, weight)
    order = tuple(words.spellings.to_list()) if words.source == "ordered" else ()
    by_value = words.labels is not None and words.labels.dtype.kind in "biuf"
    return ColumnProfile(
        words.source if tally.rows else "", readings, missing, tally, order, by_value
    )


def _spans_dates(reading: NumberStats) -> bool:
    return COMPACT_DATES[0] <= reading.low <= reading.high <= COMPACT_DATES[1]


def _text_readings(
    words: Words, rows: Floats, table: Table, weight: Floats | None
) -> dict[str, NumberStats]:
    marked = table.notation.marks_missing(words.spellings)
    missing = MissingCells()
    if rows[~marked].sum() < table.n_rows:
        missing = MissingCells.of(words.by_row(marked, True, bool), table, weight)
    ways = {"number": np.full(len(rows), np.nan)}
    if could_be_numeric(words.spellings, table.notation.decimal):
        ways["number"] = parse_numbers(words.spellings, table.notation.decimal)
        if (ways["number"] >= COMPACT_DATES[0]).any():
            ways["compact"] = compact_dates(ways["number"])
        ways.update((parse_dates(words.spellings) or {}).items())
    weights = rows if weight is None else words.counts(weight)
    readings = {}
    for way, values in ways.items():
        good = (np.abs(values) < LARGEST_VALUE) & ~marked & (rows > 0)
        stray, first_stray = ~good & ~marked & (rows > 0), None
        if stray.any():
            row = first_row(words, stray)
            first_stray = words.spellings[int(words.codes[row])], table.place(row)
        readings[way] = NumberStats(
            int(rows[good].sum()),
            float(weights[good].sum()),
            float((values[good] * weights[good]).sum()),
            float(values[good].min(initial=np.inf)),
            float(values[good].max(initial=-np.inf)),
            missing,
            int(rows[stray].sum()),
            first_stray,
        )
    return readings


def first_row(words: Words, chosen: Mask) -> int:
    """The first row that holds one of the chosen spellings."""
    early = words.take(np.arange(min(len(words.codes), 1000))).by_row(chosen, False, bool)
    return int((early if early.any() else words.by_row(chosen, False, bool)).argmax())


def _reading(column: Numbers, table: Table, name: str, weight: Floats | None) -> NumberStats:
    missing = MissingCells.of(column.missing, table, weight)
    known = column
    if column.missing is not None:
        known = Numbers(column.values[~column.missing])
        weight = None if weight is None else weight[~column.missing]
    values = known.values
    if not len(values):
        return NumberStats(missing=missing)
    if len(values) < LONG:  # Those calls cost less, but would copy a strided column.
        low, high = float(values[values.argmin()]), float(values[values.argmax()])
    else:
        low, high = float(values.min()), float(values.max())
    if max(high, -low) >= LARGEST_VALUE:
        refuse_infinity(column, table, name)
    if weight is None:
        return NumberStats(len(values), len(values), known.total, low, high, missing)
    total = float(np.einsum("i,i->", values, weight))
    return NumberStats(len(values), float(weight.sum()), total, low, high, missing)


def refuse_infinity(column: Numbers, table: Table, name: str) -> None:
    if (huge := any_of(np.abs(column.values, dtype=np.float64) >= LARGEST_VALUE)) is not None:
        row = int(huge.argmax())
        raise DataError(
            f"`{name}` holds {column.values[row]:g} at {table.place(row)}, which is too large to "
            "compute with. Correct it, or make it a gap."
        )

"""A file's header: the row of names, any captions below it, and its repeats further down."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from typing import Self

import numpy as np
import polars as pl

from oddsmith.errors import DataError, counted
from oddsmith.io.files.grid import NUMBER, Record, numeric_columns
from oddsmith.io.files.reading_options import ReadOptions, setting
from oddsmith.io.notation import WEAK_MARKERS
from oddsmith.io.spelling import fold
from oddsmith.io.style import FileStyle
from oddsmith.notices import warn

_DEEPEST_HEADER = 50  # Rows.
_MOST_CAPTIONS = 2  # Rows.
_JUDGED = 100  # Columns.
_REMEMBERED = 20  # Cells.
_MANY = 20  # Values.
_QUANTITY = re.compile(rf"(?:[<>]=?|[≤≥])? ?{NUMBER.pattern}|[-+]?(?i:inf)")
_AROUND = '\ufeff" \t'  # What a file that was appended to another brings along.


@dataclass(frozen=True)
class Header:
    titles: list[str] | None  # None if the file has no header.
    captions: tuple[list[str], ...]  # Further rows, such as a survey's questions, or units.
    end: int  # Its last line, or 0.
    is_distinct: bool  # No case could be spelled like it.

    @classmethod
    def of(
        cls, records: Sequence[Record], name: str, options: ReadOptions
    ) -> tuple[Self, list[Record]]:
        """The header, and the records below it."""
        if (at := _position(records, name, options)) < 0:
            return cls(None, (), 0, False), list(records)
        (end, titles), body = records[at], list(records[at + 1 :])
        key = _key(titles)
        captions: list[list[str]] = []
        section = list(takewhile(lambda record: _key(record[1]) != key, body))
        while options.header_line is None and len(captions) < _MOST_CAPTIONS and section:
            if not _is_caption(section, options, is_first=not captions):
                break
            (end, cells), section = body.pop(0), section[1:]
            captions.append(cells)
            warn(
                f"Skipped line {end} of {name} as a further row of the header: "
                f"`{next(filter(None, cells))[:60]}`. If it is a case, set "
                f"{setting('header_line')} to {records[at][0]}."
            )
        known = {_key(cells) for cells in (titles, *captions)}
        cases = [record for record in body if _key(record[1]) not in known]
        is_distinct = _is_distinct(titles, cases, len(body), options)
        return cls(titles, tuple(captions), end, is_distinct), cases if is_distinct else body

    def names(self, width: int, name: str, options: ReadOptions) -> list[str]:
        if self.titles is None:
            return [f"x{position}" for position in _positions(width, name, options)]
        padded = self.titles + [""] * (width - len(self.titles))
        return [" ".join(cell.splitlines()) or f"Unnamed: {at}" for at, cell in enumerate(padded)]

    def style(self, names: Sequence[str]) -> FileStyle:
        captions = [cell for cells in self.captions for cell in cells[:_REMEMBERED] if cell]
        width = len(names) if self.titles is None else 0
        return FileStyle(tuple(names[:_REMEMBERED]), tuple(captions), width)

    def repeats(
        self, frame: pl.DataFrame, name: str, locate: Callable[[int], str]
    ) -> pl.Series | None:
        """Which rows repeat the header, as where files were joined end to end, if any do."""
        if not self.is_distinct or self.titles is None:
            return None
        named = [at for at, title in enumerate(self.titles[: frame.width]) if title]
        texts = [at for at in named if frame.dtypes[at] == pl.String]
        numbers = {at: self.titles[at] for at in {*named} - {*texts}}
        if not all(map(NUMBER.fullmatch, numbers.values())):
            return None  # The usual case: a column held nothing but numbers.
        rows = [
            [cell.strip(_AROUND).lower() for cell in row] for row in (self.titles, *self.captions)
        ]
        suspects, cells = pl.int_range(frame.height, eager=True), {""}.union(*rows)
        for at in named:
            column = frame.to_series(at).gather(suspects)
            if at in numbers:
                title = pl.Series([numbers[at]]).cast(pl.Float64, strict=False)
                is_like = column.cast(pl.Float64) == title
            else:
                column = column.str.strip_chars(_AROUND).fill_null("").str.to_lowercase()
                is_like = column.is_in(list(cells))
            if (suspects := suspects.filter(is_like)).is_empty():
                return None
        known = [[row[at] if at < len(row) else "" for at in texts] for row in rows]
        found = np.zeros(frame.height, bool)
        for row, raw in zip(suspects, frame[suspects].iter_rows(), strict=True):
            values = [(raw[at] or "").strip(_AROUND).lower() for at in texts]
            found[row] = values in known and any([*values, *numbers.values()])
            if not found[row] and sorted(values) == sorted(known[0]):
                raise DataError(
                    f"The header is repeated on {locate(row)}, with the columns in another order. "
                    "Keep such files apart, and read them with a pattern such as `parts/*.csv`."
                )
        if not found.any():
            return None
        warn(f"Skipped the rows of {name} that repeat its header.")
        return pl.Series(found)


def _key(cells: list[str]) -> str:
    return "\n".join(cells).lower()


def _position(records: Sequence[Record], name: str, options: ReadOptions) -> int:
    """Among the records, below any title; −1 if there is no header."""
    if not records:
        raise DataError(f"{name} is empty. Check the export that wrote it.")
    if options.header_line is not None:
        lines = [0] + [line for line, _ in records]
        if options.header_line not in lines:
            raise DataError(
                f"Line {options.header_line} of {name} is blank, or too far down to be the "
                f"header. Check {setting('header_line')}."
            )
        return lines.index(options.header_line) - 1
    rows = [cells for _, cells in records[:_DEEPEST_HEADER]]
    if options.usual:
        known = set(map(fold, options.usual.header))
        shared = [len(known.intersection(map(fold, cells))) for cells in rows]
        if max(shared) > len(known) / 2 or (options.usual.headless_width and max(shared)):
            return shared.index(max(shared))
        if options.usual.headless_width:
            return -1
    numeric = numeric_columns(records[len(records) // 2 :], options)
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = sorted(sum(map(bool, cells)) for _, cells in records)[len(records) // 2]
    header = next((at for at, count in enumerate(filled) if count > usual / 2), 0)
    for below in range(header + 1, len(rows)):
        spaced = records[below][0] > records[below - 1][0] + 1
        if _is_wordy(rows[below], numeric, options):
            extra_names = len(set(rows[below]) - {""}) - len(set(rows[header]) - {""})
            header = below if extra_names > 0 or (extra_names == 0 and spaced) else header
        elif filled[below] >= usual and filled[header] >= usual:
            break
    if _is_case(records[header:], options):
        line, cells = records[header]
        example = [*_cells_in(cells, numeric), *filter(None, cells)][0]
        raise DataError(
            f"Line {line} of {name} holds data, such as `{example[:60]}`, where the column names "
            f"should be. Add a header, or set {setting('header_line')}: 0 names them x0, x1, ..., "
            f"and {line} takes this line for the names."
        )
    return header


def _is_case(records: Sequence[Record], options: ReadOptions) -> bool:
    """Whether the first record is like those below it."""
    first = records[0][1]
    others = [record for record in records if record[1] != first]
    columns, numbers = [], []
    for cell, below in zip(first, _columns(others, options), strict=False):
        if not below or _is_gap(cell, options):
            continue
        columns.append((cell, below, is_numeric := _are_numbers(below)))
        if is_numeric and NUMBER.fullmatch(cell):
            numbers.append(cell)
        elif is_numeric and _shape(cell) not in map(_shape, below):
            return False  # A word above numbers.
    values = [float(cell) for cell in numbers if re.fullmatch(r"-?\d+\.?\d*", cell)]
    steps = set(np.diff(values).tolist())
    if len(values) >= 10 and values in (sorted(values), sorted(values, reverse=True)):
        is_series = len(set(values)) > len(values) / 2  # Wavelengths, or the like.
    elif any("." in cell for cell in numbers):
        return True
    else:  # Years, or the positions that pandas writes.
        is_series = steps == {1} or (len(values) > 2 and len(steps) == 1 and min(steps) > 0)
    if len(records) > 2 and first == records[1][1] == records[2][1]:  # The rows are sorted.
        return True
    if columns and _names_classes(*columns[-1][:2]):
        return False
    votes = 0
    for cell, below, is_numeric in columns:
        if is_numeric:
            votes += -1 if not _is_near(cell, below) else 0 if is_series else 1
        elif _shape(cell) in map(_shape, below):
            votes += 1
        elif len(below) <= below.total() / 4:
            votes -= 1
    return votes > 0


def _names_classes(cell: str, below: Counter[str]) -> bool:
    """A new word above a few common values, as a target has. It outweighs names that look like
    their columns' values, such as `A` above grades, or 1990 above incomes."""
    is_common = 1 < len(below) <= below.total() / 10 and min(below.values()) > 1
    return is_common and _shape(cell) not in map(_shape, below) and not NUMBER.fullmatch(cell)


def _are_numbers(values: Counter[str]) -> bool:
    return sum(n for text, n in values.items() if NUMBER.fullmatch(text)) > values.total() / 2


def _is_near(number: str, others: Counter[str]) -> bool:
    """Whether a number is at most ten times as large as the others, unlike a year or a code."""
    digits = [len(re.split("[.,]", text.lstrip("+-"))[0]) for text in (number, *others)]
    return digits[0] <= 1 + max(digits[1:])


def _shape(cell: str) -> str:
    """What dates and codes have in common with their neighbours."""
    return re.sub(r"\d+", "#", cell)


def _is_caption(body: Sequence[Record], options: ReadOptions, *, is_first: bool) -> bool:
    """Whether the first record is unlike the rest in every column, and beyond chance."""
    first = body[0][1]
    if options.usual and (known := set(options.usual.captions)):
        filled = [cell for cell in first[:_REMEMBERED] if cell]
        if sum(cell in known for cell in filled) > len(filled) / 2:
            return True
    elif options.usual and not any(_cells_in(first, numeric_columns(body[1:], options))):
        return False  # The training file had no such row, and a row to score may well be new.
    chance, telling = 1.0, 0
    for cell, below in zip(first, _columns(body[1:], options), strict=False):
        if _is_gap(cell, options) or not below:
            continue
        if cell in below or _QUANTITY.fullmatch(cell) or _shape(cell) in map(_shape, below):
            return False
        words = [rows for text, rows in below.items() if not NUMBER.fullmatch(text)]
        novelty = (words.count(1) + 1) / (below.total() + 1)  # Good and Turing's estimate.
        if cell.endswith("?") or len(cell) > 3 * max(map(len, below)):
            novelty /= 10
        chance, telling = chance * novelty, telling + (novelty < 0.2)
    return telling > 1 and chance < 1e-3 if is_first else chance < 0.02


def _is_distinct(
    titles: list[str], cases: Sequence[Record], n_rows: int, options: ReadOptions
) -> bool:
    """Columns `smoker` and `sick` may well hold a row `smoker,sick`."""
    if sum(map(bool, titles)) < 2:
        return False
    named = [pair for pair in zip(titles, _columns(cases, options), strict=False) if pair[0]]
    absent = [(title, below) for title, below in named if _is_foreign(title, below)]
    if 4 * len(cases) > 3 * n_rows:
        return bool(absent)
    is_log = sum(len(below) > 1 for _, below in absent) == len(named) > 0  # Added to row by row.
    return is_log or any(_are_numbers(below) for _, below in absent)


def _is_foreign(title: str, below: Counter[str]) -> bool:
    """Among a few scores, one that has not come yet may come further down."""
    if NUMBER.fullmatch(title) and 0 < len(below) <= _MANY and _is_near(title, below):
        return False
    return fold(title) not in map(fold, below)


def _positions(width: int, name: str, options: ReadOptions) -> Sequence[int]:
    """Where the columns of a file with no header stood in the training file."""
    usual = options.usual
    if usual is None or usual.headless_width in (0, width):
        return range(width)
    if usual.target is not None and width == usual.headless_width - 1:
        if usual.target < width:
            warn(
                f"{name} has no header, and one column fewer than the training file. It was taken "
                f"to lack the target, `x{usual.target}`."
            )
        return [at for at in range(width + 1) if at != usual.target]
    if options.header_line is None:
        raise DataError(
            f"{name} has {counted(width, 'column')}, and the training file had "
            f"{usual.headless_width} and no header. Give the same columns, with or without the "
            "target, or add a header with the model's names, such as x0."
        )
    return range(width)


def _columns(records: Sequence[Record], options: ReadOptions) -> Iterator[Counter[str]]:
    """The values of the first columns, with the rows of each."""
    gaps = {"", *options.na, *WEAK_MARKERS}
    columns = zip_longest(*(cells[:_JUDGED] for _, cells in records), fillvalue="")
    return (Counter(cell for cell in column if cell not in gaps) for column in columns)


def _is_gap(cell: str, options: ReadOptions) -> bool:
    return not cell or cell in options.na or cell in WEAK_MARKERS


def _cells_in(cells: list[str], columns: Sequence[int]) -> list[str]:
    return [cells[at] for at in columns if at < len(cells) and cells[at]]


def _is_wordy(cells: list[str], numeric: Sequence[int], options: ReadOptions) -> bool:
    """Whether a row has words, and no numbers, where the rows below have numbers."""
    known = [cell for cell in _cells_in(cells, numeric) if not _is_gap(cell, options)]
    return len(known) > len(numeric) / 2 and not any(map(NUMBER.fullmatch, known))

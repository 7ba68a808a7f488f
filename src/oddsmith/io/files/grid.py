"""Where the table stands among a file's rows: its columns, its blank rows and its end."""

import re
from collections.abc import Sequence
from itertools import zip_longest

import polars as pl

from oddsmith.io.files.reading_options import ReadOptions
from oddsmith.notices import warn

Record = tuple[int, list[str]]  # A line number, and the cells of a row that is not blank.

NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def numeric_columns(records: Sequence[Record], options: ReadOptions) -> list[int]:
    """The columns in which most of these rows' values are plain numbers."""
    columns = zip_longest(*(cells for _, cells in records[-30:]), fillvalue="")
    known = ([cell for cell in column if cell and cell not in options.na] for column in columns)
    return [
        position
        for position, cells in enumerate(known)
        if sum(map(bool, map(NUMBER.fullmatch, cells))) > len(cells) / 2
    ]


def filled_rows(frame: pl.DataFrame) -> pl.Series | None:
    """Which rows are not blank, unless all are."""
    if not frame.width or any(s.dtype != pl.String and not s.has_nulls() for s in frame):
        return None
    texts = pl.col(pl.String).str.strip_chars().fill_null("") != ""
    filled = frame.select(pl.any_horizontal(texts, pl.exclude(pl.String).is_not_null()))
    return None if filled.to_series().all() else filled.to_series()


def ends_in_total(frame: pl.DataFrame, name: str) -> bool:
    """Whether the last row is a spreadsheet's total, which is no case."""
    for series in frame if frame.height > 2 else ():
        cell = series[-1]
        if isinstance(cell, str) and _TOTAL.fullmatch(cell.strip()) and (series == cell).sum() == 1:
            warn(f"Left out the last row of {name}, which is marked `{cell.strip()}`.")
            return True
    return False


def named_columns(names: Sequence[str], frame: pl.DataFrame) -> list[int]:
    """The positions of all columns but those with no name and no values."""
    return [
        position
        for position, (name, series) in enumerate(zip(names, frame, strict=True))
        if name != f"Unnamed: {position}"
        or (series.drop_nulls().cast(pl.String).str.strip_chars() != "").any()
    ]

"""Reading a sheet of a workbook."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from oddsmith.errors import DataError, listed, require, suggestion
from oddsmith.io.files import grid
from oddsmith.io.files.content import Content
from oddsmith.io.files.extent import check_extent
from oddsmith.io.files.header import Header
from oddsmith.io.files.marks import telling_rows, with_mark
from oddsmith.io.files.reading_options import ReadOptions, setting
from oddsmith.io.table import Table
from oddsmith.notices import warn

_SAMPLE_ROWS = 200

logging.getLogger("fastexcel").addHandler(logging.NullHandler())  # It logs each empty column.


def read_workbook(content: Content, name: str, options: ReadOptions) -> Table:
    fastexcel = require("fastexcel", "excel")
    check_extent(content, name)
    try:
        book = fastexcel.read_excel(content)
        sheet = _sheet(book, name, options.sheet)
        return _read_sheet(partial(_cells, book, sheet), f"sheet `{sheet}` of {name}", options)
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise DataError(
            f"{name} cannot be read as a workbook ({cause}). If it has a password, save it without."
        ) from error


def _sheet(book: Any, name: str, wanted: str | int | None) -> str:
    names: list[str] = book.sheet_names
    if not names:
        raise DataError(f"{name} has no sheets. Save it again.")
    if wanted is not None:
        numbered = {str(number): sheet for number, sheet in enumerate(names, 1)}
        if found := (numbered | {sheet: sheet for sheet in names}).get(str(wanted)):
            return found
        raise DataError(f"{name} has no sheet `{wanted}`. {suggestion(wanted, names)}")
    if len(names) == 1:
        return names[0]
    sheets = [book.load_sheet(sheet, header_row=None, dtypes="string") for sheet in names]
    sizes = {s.name: s.total_height * s.width for s in sheets if s.visible == "visible" and s.width}
    largest = max(sizes, key=sizes.__getitem__, default=names[0])
    if len(sizes) > 1:
        warn(
            f"{name} has the sheets {listed(sizes)}. Read the largest, `{largest}`; "
            f"{setting('sheet')} picks another."
        )
    return str(largest)


def _cells(book: Any, sheet: str, skip: int, **options: object) -> pl.DataFrame:
    loaded = book.load_sheet(
        sheet, header_row=None, skip_rows=skip, schema_sample_rows=None, **options
    )
    return pl.DataFrame(loaded) if loaded.width else pl.DataFrame()


def _read_sheet(cells: Callable[..., pl.DataFrame], name: str, options: ReadOptions) -> Table:
    head = cells(0, n_rows=(options.header_line or 0) + _SAMPLE_ROWS, dtypes="string")
    rows = ([(cell or "").strip() for cell in row] for row in head.iter_rows())
    records = [(line, row) for line, row in enumerate(rows, 1) if any(row)]
    header, body = Header.of(records, name, options)
    skip, names = header.end, header.names(head.width, name, options)
    frame = cells(skip) if body else head.clear()
    if frame.height and pl.String in frame.dtypes:
        frame = _with_all_digits(frame, cells(skip, dtypes="float"))
    lines = pl.int_range(skip + 1, skip + 1 + frame.height, eager=True)
    if (filled := grid.filled_rows(frame)) is not None:
        frame, lines = frame.filter(filled), lines.filter(filled)
    if (repeats := header.repeats(frame, name, partial(_locate, lines, name))) is not None:
        frame, lines = frame.filter(~repeats), lines.filter(~repeats)
    if grid.ends_in_total(frame, name):
        frame = frame.head(-1)
    positions = grid.named_columns(names, frame)
    columns = [whole_if_exact(frame.to_series(position)) for position in positions]
    locate = partial(_locate, lines, name)
    notation = replace(options.notation(untyped=True), style=header.style(names))
    return Table(
        [names[position] for position in positions],
        frame.height,
        columns.__getitem__,
        with_mark(notation, telling_rows(frame), "", locate),
        locate,
    )


def _with_all_digits(frame: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """In a column that also holds text, fastexcel rounds numbers as it turns them into text."""
    return frame.with_columns(
        exact.cast(pl.String)
        .zip_with((text.cast(pl.Float64, strict=False) != exact).fill_null(False), text)
        .alias(text.name)
        for text, exact in zip(frame, numbers, strict=True)
        if text.dtype == pl.String
    )


def whole_if_exact(series: pl.Series) -> pl.Series:
    """A workbook stores 12 as 12.0."""
    if series.dtype == pl.Float64 and ((series % 1 == 0) & (series.abs() < 2**53)).all():
        return series.cast(pl.Int64)
    return series


def _locate(lines: pl.Series, name: str, row: int) -> str:
    return f"row {lines[row]:,} of {name}"

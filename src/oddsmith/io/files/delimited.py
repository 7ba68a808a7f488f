"""Reading a text file of a known dialect.

Polars reads a clean file at once. What it refuses is first rewritten by Python's csv module, which
is slower, but more forgiving and exact about the line of a fault.
"""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from oddsmith.errors import DataError, counted
from oddsmith.io.files import grid
from oddsmith.io.files.content import Content, lines_of, opened
from oddsmith.io.files.dialect import CsvDialect, ragged, records_in
from oddsmith.io.files.grid import Record
from oddsmith.io.files.marks import telling_rows, with_mark
from oddsmith.io.notation import Notation
from oddsmith.io.table import Table
from oddsmith.notices import warn


@dataclass(frozen=True)
class Body:
    """Rows of fields that Polars can parse, after `skip` lines."""

    content: Content
    separator: str
    width: int
    skip: int = 0

    def read(
        self, numeric: tuple[int, ...] = (), only: int | None = None, *, whole: bool = False
    ) -> pl.DataFrame:
        number = pl.Int64() if whole else pl.Float64()
        schema = {str(at): pl.String() for at in range(self.width)}
        # Polars 1.34 can only scan for one column of a file whose name looks like a pattern.
        read = pl.read_csv if only is None else pl.scan_csv
        rows = read(
            self.content,
            has_header=False,
            separator=self.separator,
            skip_lines=self.skip,
            schema=schema | {str(at): number for at in numeric if at < self.width},
            raise_if_empty=False,
            glob=False,
        )
        return rows if isinstance(rows, pl.DataFrame) else rows.select(str(only)).collect()


def read_delimited(content: Content, dialect: CsvDialect) -> Table:
    body = Body(content, dialect.separator, len(dialect.names), dialect.first_line - 1)
    frame = _parse(body, dialect) if dialect.plain else None
    # Polars 1.34 does not skip a header that nothing follows, and takes it for the one row.
    if frame is None or frame.height == 1 or _has_short_rows(frame, body, dialect):
        body = Body(_rewritten(content, dialect), ",", body.width)
        frame = _parse(body, dialect)
    if frame is None:
        raise DataError(f"{dialect.name} cannot be read as a table. Export it again, as CSV.")
    filled = grid.filled_rows(frame)
    frame = frame if filled is None else frame.filter(filled)
    if filled is not None and body.width == 1 and (kept := filled.arg_true()).len():
        _warn_of_blanks(kept[-1] + 1 - frame.height, dialect.name)
    locate, notation = partial(_locate_row, content, dialect), dialect.notation
    if (repeats := dialect.header.repeats(frame, dialect.name, locate)) is not None:
        frame, locate = frame.filter(~repeats), partial(_among, locate, (~repeats).arg_true())
        filled = ~repeats if filled is None else filled.scatter(filled.arg_true(), ~repeats)
    if not notation.decimal_known:
        notation = with_mark(notation, telling_rows(frame), dialect.separator, locate)
    frame = _with_numbers(frame, dialect.numeric, notation)
    if dialect.ends_file and grid.ends_in_total(frame, dialect.name):
        frame = frame.head(-1)
    positions = list(dialect.columns or grid.named_columns(dialect.names, frame))
    columns = [frame.to_series(position) for position in positions]
    texts = {at: series for at, series in enumerate(columns) if series.dtype == pl.String}
    return Table(
        [dialect.names[position] for position in positions],
        frame.height,
        columns.__getitem__,
        notation,
        locate,
        partial(_as_typed, body, filled, frame.height, positions, texts),
    )


def _among(locate: Callable[[int], str], kept: pl.Series, row: int) -> str:
    return locate(kept[row])


def _parse(body: Body, dialect: CsvDialect) -> pl.DataFrame | None:
    """The numeric columns as floats if all are plain, and else as text. None if rows are faulty."""
    notation = dialect.notation
    if notation.decimal == ".":
        try:
            whole = not notation.decimal_known  # A first mark far down must not pass unseen.
            return body.read(dialect.numeric, whole=whole).cast({pl.Int64: pl.Float64})
        except pl.exceptions.PolarsError:
            pass  # Most often a missing-value marker among the numbers.
    try:
        return body.read()
    except pl.exceptions.PolarsError:
        return None


def _warn_of_blanks(count: int, name: str) -> None:
    """In a file of one column, a missing value and a blank line look the same."""
    if count:
        warn(f"Skipped {counted(count, 'blank line')} of {name}. To mark a gap, write NA there.")


def _with_numbers(text: pl.DataFrame, numeric: tuple[int, ...], notation: Notation) -> pl.DataFrame:
    """Convert the columns that hold only plain numbers and missing values. A marker becomes NaN."""
    dtypes = text.dtypes
    if not (names := [str(at) for at in numeric if at < len(dtypes) and dtypes[at] == pl.String]):
        return text
    cell = pl.col(names).str.strip_chars()
    plain = cell if notation.decimal == "." else cell.str.replace_many([".", ","], ["_", "."])
    marked = cell.is_in(list(notation.missing_markers))
    numbers = text.select(
        pl.when(marked).then(np.nan).otherwise(plain.cast(pl.Float64, strict=False)).name.keep()
    )

    def is_complete(series: pl.Series) -> bool:
        if series.null_count() == text[series.name].null_count():
            return True
        return bool((text[series.name].filter(series.is_null()).str.strip_chars() == "").all())

    return text.with_columns(series for series in numbers if is_complete(series))


def _has_short_rows(frame: pl.DataFrame, body: Body, dialect: CsvDialect) -> bool:
    """Polars pads a short row with nulls, so where the last column has any, count separators."""
    named = [at for at, name in enumerate(dialect.names) if name != f"Unnamed: {at}"]
    last, filled = frame.to_series(named[-1]), None
    if last.has_nulls() and (filled := grid.filled_rows(frame)) is not None:
        last = last.filter(filled)
    if not last.has_nulls():
        return False
    texts = (series for series in frame if series.dtype == pl.String)
    quoted = sum(int(s.str.count_matches(body.separator, literal=True).sum()) for s in texts)
    with opened(body.content) as stream:
        for _ in range(body.skip):
            stream.readline()
        pieces = iter(partial(stream.read, 1 << 20), b"")
        mark = ord(body.separator)
        found = sum(np.count_nonzero(np.frombuffer(piece, np.uint8) == mark) for piece in pieces)
    return bool(found - quoted not in {rows * (body.width - 1) for rows in (len(last), len(frame))})


def _records(content: Content, dialect: CsvDialect) -> Iterator[Record]:
    lines = lines_of(content, dialect.name)
    rest, first = islice(lines, dialect.first_line - 1, None), dialect.first_line
    return records_in(
        rest, dialect.separator, dialect.name, strict=True, first_line=first + dialect.lines_before
    )


def _rewritten(content: Content, dialect: CsvDialect) -> bytes:
    """The rows as plain CSV. Lines of one field below the last row are a footnote."""
    width = len(dialect.names)
    least = max(at + 1 for at, name in enumerate(dialect.names) if name != f"Unnamed: {at}")
    out, notes = io.StringIO(), []
    writer = csv.writer(out)
    for line, cells in _records(content, dialect):
        if len(cells) == 1 < least and out.tell():
            notes.append((line, cells[0]))
        elif notes:
            raise ragged(notes[0][0], 1, least, dialect.name)
        elif len(cells) < least or any(cells[width:]):
            raise ragged(line, len(cells), least, dialect.name)
        else:
            writer.writerow(cells[:width] + [""] * (width - len(cells)))
    if notes and not dialect.ends_file:
        raise ragged(notes[0][0], 1, least, dialect.name)
    if notes:
        line, text = notes[0]
        warn(f"Left out the end of {dialect.name}, which is no row: line {line:,}, `{text[:60]}`.")
    return out.getvalue().encode()


def _locate_row(content: Content, dialect: CsvDialect, row: int) -> str:
    for line, _ in islice(_records(content, dialect), row, None):
        return f"line {line:,} of {dialect.name}"
    return f"row {row + 1:,} of {dialect.name}"


def _as_typed(
    body: Body,
    filled: pl.Series | None,
    n_rows: int,
    positions: list[int],
    texts: dict[int, pl.Series],
    at: int,
) -> pl.Series:
    if at in texts:
        return texts[at]
    text = body.read(only=positions[at]).to_series()
    return (text if filled is None else text.filter(filled)).head(n_rows)

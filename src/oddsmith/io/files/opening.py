"""One file: its format is told by its first bytes, never by its name."""

import codecs
import io
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Self, cast, get_args

import polars as pl

from oddsmith.errors import DataError
from oddsmith.io.files import compression
from oddsmith.io.files.arrow import arrow_frames, arrow_size, has_odd_zone
from oddsmith.io.files.content import Content, encoding_of, head_of, opened, text_of
from oddsmith.io.files.delimited import read_delimited
from oddsmith.io.files.dialect import CsvDialect, sniff
from oddsmith.io.files.excel import read_workbook
from oddsmith.io.files.formats import Compression, Format, Statistical, damaged, format_of
from oddsmith.io.files.frames import Frames
from oddsmith.io.files.json_lines import json_frames
from oddsmith.io.files.listing import Keys
from oddsmith.io.files.parquet_order import dictionary_orders, in_order
from oddsmith.io.files.reading_options import ReadOptions
from oddsmith.io.files.statistical import PROGRAMS, StatisticalFile
from oddsmith.io.memory import caps_address_space
from oddsmith.io.order import Order
from oddsmith.io.scratch import Copy
from oddsmith.io.table import LONG, Table, adjacent_columns

_PIECE = 1 << 22
_BYTES_PER_CELL = 20  # As it is read, and again in the design.
_BYTES_PER_OBJECT = 32  # pyreadstat makes one for each cell.
_MOST_LAYERS = 2  # Of compression, as in a zip archive of a gzipped file.
_MOST_DECIMAL_DIGITS = 38  # That Polars holds.


@dataclass(frozen=True)
class File:
    name: str  # For a message.
    content: Content
    stamp: tuple[int, ...] = ()  # Of a file that others could write to.
    copy: Copy | None = None  # The owner of a temporary `content`.
    encoding: str | None = None  # That of the text before it was made `plain`.
    path: Path | None = None  # Where the user has it, perhaps compressed.
    keys: Keys = field(default_factory=dict)  # The columns that its folders' names hold.

    @classmethod
    def at(cls, path: str, name: str, room: int) -> Self:
        """A pipe can be read only once, so it is held in memory, or on disk past `room` bytes."""
        place = Path(path).expanduser().absolute()
        if path != "-" and place.is_file():
            return cls(name, place, _stamp(place), path=place)
        with nullcontext(sys.stdin.buffer) if path == "-" else place.open("rb") as pipe:
            return cls.holding(iter(partial(pipe.read, _PIECE), b""), name, room)

    @classmethod
    def holding(cls, pieces: Iterator[bytes], name: str, room: float) -> Self:
        held = io.BytesIO()
        for piece in pieces:
            if held.write(piece) and held.tell() > room:
                copy = Copy(chain([held.getvalue()], pieces))
                return cls(name, copy.path, copy=copy)
        return cls(name, held.getvalue())

    @cached_property
    def format(self) -> Format:
        """The reader that it needs. Polars lacks some of Parquet's types, which Arrow has."""
        found = format_of(self._head, self.name)
        if found == "zip" and compression.is_workbook(self.content, self.name):
            return "workbook"
        if found == "parquet" and (has_odd_zone(self.content) or self._has_long_decimals):
            return "arrow"
        return found

    @cached_property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    @cached_property
    def parquet_shape(self) -> tuple[pl.Schema, int]:
        with self.scan() as query:
            return query.collect_schema(), query.select(pl.len()).collect().item()

    def footprint(self, options: ReadOptions) -> tuple[float, int]:
        """Roughly the bytes that a fit in memory takes, and the columns, of an `unpacked` file."""
        if self.format == "parquet":
            schema, n_rows = self.parquet_shape
            return self.size + _BYTES_PER_CELL * n_rows * len(schema), len(schema)
        if self.format == "arrow":
            size, cells, width = arrow_size(self.content, self.name, self.size)
            return size + _BYTES_PER_CELL * cells, width
        if self.format in PROGRAMS:
            cells, width = self._statistical(options).cells(self.size)
            return (_BYTES_PER_CELL + _BYTES_PER_OBJECT) * cells, width
        if self.format == "workbook" or not self.size:
            return self.size, 1
        text = self._head
        lines = max(text.count(b"}" if self.format == "json" else b"\n"), 1)
        cells = lines + max(text.count(mark) for mark in (b",", b";", b"\t", b"|"))
        return self.size / len(text) * (len(text) + _BYTES_PER_CELL * cells), cells // lines

    def unpacked(self, room: float) -> Self:
        """Without its compression: in memory, or on disk past `room` bytes."""
        file, layers, most = self, 0, compression.most_unpacked(self.size)
        while file.format in get_args(Compression):
            if (layers := layers + 1) > _MOST_LAYERS:
                raise DataError(f"{self.name} is compressed many times over. Unpack it first.")
            kind = cast(Compression, file.format)
            with self.unchanged():
                pieces = compression.unpacked(file.content, self.name, kind, most)
                file = replace(
                    self.holding(pieces, self.name, room), path=self.path, keys=self.keys
                )
        return file

    def plain(self, options: ReadOptions, *, on_disk: bool = False) -> Self:
        """An `unpacked` file, in UTF-8 if it is text."""
        if self.format not in ("text", "json"):
            return self
        usual = options.usual.encoding if options.usual else None
        encoding = options.encoding or encoding_of(self.content, self.name, usual)
        if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
            return self
        room = 0 if on_disk else math.inf
        with text_of(self.content, self.name, encoding) as text:
            file = self.holding(iter(lambda: text.read(_PIECE).encode(), b""), self.name, room)
        return replace(file, encoding=encoding, keys=self.keys)

    def dialect(self, options: ReadOptions) -> CsvDialect:
        """Of a `plain` text file."""
        return sniff(self.content, self.name, replace(options, encoding=self.encoding))

    def table(self, options: ReadOptions) -> Table:
        """The whole of a `plain` file."""
        if self.format == "parquet":
            frame = pl.read_parquet(self.content, glob=False, hive_partitioning=False)
            return self.parquet_table(frame, options)
        if self.format == "workbook":
            return read_workbook(self.content, self.name, options)
        if self.format == "text":
            return read_delimited(self.content, self.dialect(options))
        return self.frames(options).whole(options.notation(untyped=False))

    def frames(self, options: ReadOptions, rows: Callable[[int], int] | None = None) -> Frames:
        """Of a `plain` file that is read in order. `rows` gives a frame's length for its width."""
        if self.format == "json":
            return Frames(self.name, json_frames(self.content, self.name, options.na))
        if self.format == "arrow":
            return Frames(self.name, arrow_frames(self.content, self.name, rows))
        return self._statistical(options).frames(rows)

    def parquet_table(self, frame: pl.DataFrame, options: ReadOptions) -> Table:
        """From some of the file's rows."""
        if pl.Categorical in frame.dtypes:
            frame = frame.with_columns(in_order(frame[n], o) for n, o in self._orders.items())
        return Table(frame.columns, frame.height, frame.to_series, options.notation(untyped=False))

    @contextmanager
    def scan(self) -> Iterator[pl.LazyFrame]:
        """Polars maps the whole of a path, but reads a URI in pieces if it has no escapes."""
        with opened(self.content) as file:
            source: Content | str = self.content
            if isinstance(source, Path) and caps_address_space():
                source = f"file:///proc/self/fd/{file.fileno()}"
            yield pl.scan_parquet(source, glob=False, hive_partitioning=False)

    def read(self, start: int, stop: int) -> bytes:
        with self.unchanged(), opened(self.content) as stream:
            stream.seek(start)
            return stream.read(stop - start)

    def check(self) -> None:
        if self.stamp and isinstance(self.content, Path) and self.stamp != _stamp(self.content):
            raise DataError(
                f"{self.name} changed while it was being read. Run again when nothing is writing "
                "to it, or use a copy."
            )

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around a read. If the file has changed, that is the cause of any other failure."""
        try:
            with explained(self.name):
                yield
        finally:
            self.check()

    @cached_property
    def _orders(self) -> Mapping[str, Order]:
        return dictionary_orders(self.content, self.parquet_shape[0], self.name)

    @property
    def _head(self) -> bytes:
        """Not cached: a pattern may match thousands of files."""
        return head_of(self.content)

    @property
    def _has_long_decimals(self) -> bool:
        try:
            dtypes = self.parquet_shape[0].dtypes()
        except pl.exceptions.PanicException as error:  # Polars 1 cannot even name the type.
            if "Decimal256" in str(error):
                return True
            raise
        return any(getattr(dtype, "precision", 0) > _MOST_DECIMAL_DIGITS for dtype in dtypes)

    def _statistical(self, options: ReadOptions) -> StatisticalFile:
        kind = cast(Statistical, self.format)
        return StatisticalFile(self.content, self.name, kind, options, self.path)


def packed(table: Table) -> Table:
    """The table with its floats in one matrix, which is often the design itself."""
    if table.size < LONG or table.notation.value_labels:
        return table
    columns = [table.series(position) for position in range(len(table.names))]
    floats = [at for at, s in enumerate(columns) if s.dtype == pl.Float64 and not s.has_nulls()]
    if len(floats) < 2:
        return table
    vectors = pl.DataFrame([columns[at] for at in floats]).to_numpy(order="fortran").T
    for position, vector in zip(floats, vectors, strict=True):
        columns[position] = vector
    return replace(
        table, series=columns.__getitem__, matrix=partial(adjacent_columns, vectors, floats)
    )


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ino


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn a failure to read into a message."""
    try:
        yield
    except FileNotFoundError as error:
        raise DataError(f"There is no file {name}. Check the path.") from error
    except OSError as error:
        raise DataError(f"Cannot read {name}: {error.strerror or error}.") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise damaged(name, "Parquet", error) from error

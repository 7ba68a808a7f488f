"""One file: its format is told by its first bytes, never by its name."""

import codecs
import gzip
import io
import math
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Literal, Self

import polars as pl

from oddsmith import limits
from oddsmith.errors import DataError
from oddsmith.io.files.content import Content, encoding_of, head_of, opened, text_of
from oddsmith.io.files.delimited import read_delimited
from oddsmith.io.files.dialect import CsvDialect, sniff
from oddsmith.io.files.excel import read_workbook
from oddsmith.io.files.parquet_order import dictionary_orders, in_order
from oddsmith.io.files.reading_options import ReadOptions
from oddsmith.io.memory import caps_address_space
from oddsmith.io.order import Order
from oddsmith.io.scratch import Copy
from oddsmith.io.table import LONG, Table, adjacent_columns

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PIECE = 1 << 22
_BYTES_PER_CELL = 20  # As it is read, and again in the design.
_TIGHTEST_PACKING = 100


@dataclass(frozen=True)
class File:
    name: str  # For a message.
    content: Content
    stamp: tuple[int, ...] = ()  # Of a file that others could write to.
    copy: Copy | None = None  # The owner of a temporary `content`.
    encoding: str | None = None  # That of the text before it was made `plain`.

    @classmethod
    def at(cls, path: str, name: str, room: int) -> Self:
        """A pipe can be read only once, so it is held in memory, or on disk past `room` bytes."""
        place = Path(path).expanduser().absolute()
        if path != "-" and place.is_file():
            return cls(name, place, _stamp(place))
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
    def format(self) -> Literal["gzip", "parquet", "workbook", "text"]:
        if self._head.startswith(_GZIP):
            return "gzip"
        if self._head.startswith(_PARQUET):
            return "parquet"
        return "workbook" if self._head.startswith(_WORKBOOKS) else "text"

    @cached_property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    @cached_property
    def parquet_shape(self) -> tuple[pl.Schema, int]:
        with self.scan() as query:
            return query.collect_schema(), query.select(pl.len()).collect().item()

    @cached_property
    def footprint(self) -> tuple[float, int]:
        """Roughly the bytes that a fit in memory takes, and the columns."""
        if self.format == "parquet":
            schema, n_rows = self.parquet_shape
            return self.size + _BYTES_PER_CELL * n_rows * len(schema), len(schema)
        if self.format == "workbook" or not self.size:
            return self.size, 1
        text, used = self._head, len(self._head)
        if self.format == "gzip":
            text = zlib.decompressobj(wbits=31).decompress(text)
        lines = max(text.count(b"\n"), 1)
        cells = lines + max(text.count(mark) for mark in (b",", b";", b"\t", b"|"))
        return self.size / used * (len(text) + _BYTES_PER_CELL * cells), cells // lines

    def plain(self, options: ReadOptions, *, on_disk: bool = False) -> Self:
        """The file unpacked and, if it is text, in UTF-8."""
        file, room = self, 0 if on_disk else math.inf
        if file.format == "gzip":
            most = max(limits.MOST_UNPACKED_BYTES, on_disk * _TIGHTEST_PACKING * self.size)
            file = self.holding(self._unpacked(most), self.name, room)
        if file.format in ("parquet", "workbook"):
            return file
        usual = options.usual.encoding if options.usual else None
        encoding = options.encoding or encoding_of(file.content, self.name, usual)
        if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
            return file
        with text_of(file.content, self.name, encoding) as text:
            file = self.holding(iter(lambda: text.read(_PIECE).encode(), b""), self.name, room)
        return replace(file, encoding=encoding)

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
        return read_delimited(self.content, self.dialect(options))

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

    def _unpacked(self, most: int) -> Iterator[bytes]:
        with opened(self.content) as packed, gzip.open(packed) as stream:
            while piece := stream.read(_PIECE):
                if stream.tell() > most:
                    raise DataError(
                        f"{self.name} unpacks to more than the limit of {most >> 30} GB. "
                        "Unpack it first."
                    )
                yield piece


def packed(table: Table) -> Table:
    """The table with its floats in one matrix, which is often the design itself."""
    if table.size < LONG:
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
    except IsADirectoryError as error:
        raise DataError(
            f"{name} is a folder. Name a file in it, or a pattern such as {name[:-1]}/*.csv`."
        ) from error
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DataError(f"{name} is a damaged gzip file. Copy it again.") from error
    except OSError as error:
        raise DataError(f"Cannot read {name}: {error.strerror or error}.") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"{name} is a damaged Parquet file ({cause}). Copy it again.") from error

"""A file as input: its format is told by its first bytes, never by its name."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import IO

import polars as pl

from oddsmith.data import limits
from oddsmith.data.files.delimited import read_delimited
from oddsmith.data.files.dialect import Content, head_of, sniff
from oddsmith.data.files.excel import read_workbook
from oddsmith.data.files.options import ReadOptions
from oddsmith.data.table.frames import Table
from oddsmith.data.table.notation import GAP_MARKERS, Notation
from oddsmith.data.table.schema import DateOrder
from oddsmith.errors import DataError
from oddsmith.notices import progress

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class DataFile(os.PathLike[str]):
    """A CSV, TSV, Parquet or Excel file with the options for reading it. Pass it as `X`.

    A plain path works as `X` too, and finds these settings by itself. The file is read on first
    use and then kept, so one `DataFile` serves `fit`, `summary` and `evaluate`.

    Parameters
    ----------
    path : str or path
        The file, which may be gzipped. "-" is standard input.
    separator : str, optional
        One character, or "tab". By default comma, semicolon, tab and bar are tried.
    decimal : {".", ","}, optional
        The decimal mark. The other mark then groups thousands.
    encoding : str, optional
        Any that Python knows. By default UTF-8, or else it is detected, with a warning.
    na : str or list of str, optional
        What marks a gap besides an empty cell. By default NA, n/a, N/A, #N/A and ?.
    date_order : {"dmy", "mdy"}, optional
        How to read 01/02/2024, where the column itself does not tell.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1. By default the largest.
    header_line : int, optional
        The line that holds the column names, from 1. With 0 there is none, and the columns are
        x0, x1, ...

    Examples
    --------
    >>> loans = DataFile("loans.csv", decimal=",", na=["-"], date_order="dmy")
    >>> model = LogisticRegression().fit(loans, "status")
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        na: str | Iterable[str] | None = None,
        date_order: DateOrder | None = None,
        sheet: str | int | None = None,
        header_line: int | None = None,
    ) -> None:
        markers = GAP_MARKERS if na is None else [na] if isinstance(na, str) else na
        self.path = os.fspath(path)
        self.options = ReadOptions(
            "\t" if separator in ("tab", r"\t") else separator,
            decimal,
            encoding,
            tuple(str(marker).strip() for marker in markers),
            date_order,
            sheet,
            header_line,
        )

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"DataFile({self.path!r})"

    @property
    def name(self) -> str:
        """The file, for a message."""
        return "standard input" if self.path == "-" else f"`{self.path}`"

    @cached_property
    def table(self) -> Table:
        progress(f"Reading {self.name}")
        try:
            content = self._content()
            head = head_of(content)
            if head.startswith(_PARQUET):
                return _read_parquet(content, self.name, self.options)
            if head.startswith(_WORKBOOKS):
                return read_workbook(content, self.name, self.options)
            return read_delimited(content, sniff(content, self.name, self.options))
        except FileNotFoundError as error:
            raise DataError(f"There is no file {self.name}. Check the path.") from error
        except IsADirectoryError as error:
            raise DataError(f"{self.name} is a folder. Name a file in it.") from error
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise DataError(f"{self.name} is a damaged gzip file. Copy it again.") from error
        except OSError as error:
            raise DataError(f"Cannot read {self.name}: {error.strerror or error}.") from error

    def _content(self) -> Content:
        """The path if Polars can map the file as it is, or else its bytes."""
        path = Path(self.path).expanduser().absolute()
        content: Content = path
        if self.path == "-":
            content = sys.stdin.buffer.read()
        elif not path.is_file():  # A pipe can be read only once.
            content = path.read_bytes()
        if not head_of(content).startswith(_GZIP):
            return content
        with gzip.open(content if isinstance(content, Path) else io.BytesIO(content)) as stream:
            return self._unpacked(stream)

    def _unpacked(self, stream: IO[bytes] | gzip.GzipFile) -> bytes:
        unpacked = io.BytesIO()
        while piece := stream.read(1 << 24):
            if unpacked.write(piece) and unpacked.tell() > limits.MOST_UNPACKED_BYTES:
                raise DataError(
                    f"{self.name} unpacks to more than the limit of "
                    f"{limits.MOST_UNPACKED_BYTES >> 30} GB. Unpack it first."
                )
        return unpacked.getvalue()


def _read_parquet(content: Content, name: str, options: ReadOptions) -> Table:
    try:
        frame = pl.read_parquet(content, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"{name} is a damaged Parquet file ({cause}). Copy it again.") from error
    notation = Notation(True, False, options.na, options.decimal or ".", options.date_order)
    return Table(frame.columns, frame.height, frame.to_series, notation)

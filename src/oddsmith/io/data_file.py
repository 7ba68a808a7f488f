"""A file, or a pattern of files, as input: read whole if it fits in memory, or else streamed."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from oddsmith.errors import DataError, ParameterError
from oddsmith.forks import require_polars
from oddsmith.io import memory
from oddsmith.io.files.listing import matching_files
from oddsmith.io.files.opening import File, explained, packed
from oddsmith.io.files.reading_options import ReadOptions
from oddsmith.io.notation import MISSING_MARKERS
from oddsmith.io.scratch import allow_copies
from oddsmith.io.spelling import DateOrder
from oddsmith.io.streaming.files import stream_files
from oddsmith.io.streaming.stream import Stream
from oddsmith.io.style import FileStyle
from oddsmith.io.table import Table
from oddsmith.notices import option, progress

_WIDE = 1000  # Columns. Fits of more have quicker methods in memory.


class DataFile(os.PathLike[str]):
    """A data file with the options for reading it. Pass it as `X`.

    A plain path works as `X` too, and finds these settings by itself. The file is read on first
    use and then kept, so one `DataFile` serves `fit`, `summary` and `evaluate`.

    Parameters
    ----------
    path : str or path
        A CSV, TSV, JSON lines, Parquet, Arrow, Excel, Stata, SPSS or SAS file, perhaps compressed;
        a folder of Parquet parts; or a pattern such as "parts/*.csv". "-" is standard input.
    separator : str, optional
        One character, or "tab". By default comma, semicolon, tab, bar and blanks are tried.
    decimal : {".", ","}, optional
        The decimal mark. The other mark then groups thousands.
    encoding : str, optional
        Any that Python knows. By default it is detected, with a warning unless it is Unicode.
    na : str or list of str, optional
        What marks a missing value besides an empty cell. By default NA, n/a, N/A, #N/A and ?.
    date_order : {"dmy", "mdy"}, optional
        How to read 01/02/2024, where the column itself does not tell.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1. By default the largest.
    header_line : int, optional
        The line that holds the column names, from 1. With 0 there is none, and the columns are
        x0, x1, ...
    value_labels : bool, default True
        Whether to apply a Stata, SPSS or SAS file's value labels. If not, codes are numbers.
    catalog : str or path, optional
        The .sas7bcat file with a SAS file's value labels. By default, one of the same name, or
        formats.sas7bcat, in the same folder.
    stream : bool, optional
        Whether to read in chunks, in bounded memory. By default, large data is streamed.

    Examples
    --------
    >>> birds = DataFile("examples/penguins.csv", separator=",", na=["NA", "-"])
    >>> model = LogisticRegression().fit(birds, "sex")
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
        value_labels: bool = True,
        catalog: str | os.PathLike[str] | None = None,
        stream: bool | None = None,
    ) -> None:
        if stream not in (None, True, False):
            raise ParameterError(f"stream must be True, False or None, not {stream!r}.")
        self._asked_to_stream = stream
        markers = MISSING_MARKERS if na is None else [na] if isinstance(na, str) else na
        self.path = os.fspath(path)
        self.options = ReadOptions(
            "\t" if separator in ("tab", r"\t") else separator,
            decimal,
            encoding,
            tuple(str(marker).strip() for marker in markers),
            date_order,
            sheet,
            header_line,
            value_labels,
            catalog,
        )

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"DataFile({self.path!r})"

    def _expect(self, style: FileStyle | None) -> None:
        """Take a model's training file as a guide, unless this one has been read already."""
        if style and not vars(self).keys() & {"table", "stream"}:
            value_labels = self.options.value_labels and style.value_labels
            usual = style if style.header else None
            self.options = replace(self.options, usual=usual, value_labels=value_labels)

    @property
    def name(self) -> str:
        """The file, for a message."""
        return "standard input" if self.path == "-" else f"`{self.path}`"

    @cached_property
    def fits(self) -> bool:
        """Whether all rows may be held in memory."""
        if self._asked_to_stream is not None:
            return not self._asked_to_stream
        return self._footprint[0] <= memory.allowed_bytes()

    @cached_property
    def is_streamed(self) -> bool:
        if self._asked_to_stream is not None or not self.fits:
            return not self.fits
        size, width = self._footprint
        return width <= _WIDE and size > memory.comfortable_bytes()

    @cached_property
    def stream(self) -> Stream:
        return stream_files(self.name, self._files, self.options)

    @cached_property
    def table(self) -> Table:
        """All rows, in memory."""
        if not self.fits:
            raise DataError(
                f"This needs all rows in memory, and {self.name} is streamed. Use a sample of its "
                f"rows, or {option('DataFile(path, stream=False)', '--no-stream')} to load all."
            )
        if len(self._files) > 1 or self._files[0].keys:
            return self.stream.whole()
        progress(f"Reading {self.name}")
        with explained(self._files[0].name):
            return packed(self._files[0].plain(self.options).table(self.options))

    @property
    def header(self) -> Table:
        """A table that has the columns' names, and perhaps no rows."""
        return self.stream.header if self.is_streamed else self.table

    def tables(self) -> Iterator[Table]:
        """All rows, in as many tables as memory demands.

        Returns
        -------
        iterator of tables
        """
        return self.stream.tables() if self.is_streamed else iter([self.table])

    @cached_property
    def _files(self) -> list[File]:
        require_polars("Reading a file")
        with explained(self.name):
            found = matching_files(self.path)
        allow_copies(len(found))
        room, files = memory.comfortable_bytes() // 4, []
        share = {None: room / len(found), True: 0, False: math.inf}[self._asked_to_stream]
        for path, keys in found.items():
            with explained(name := self.name if path == self.path else f"`{path}`"):
                files.append(replace(File.at(path, name, room), keys=keys).unpacked(share))
        return files

    @cached_property
    def _footprint(self) -> tuple[float, int]:
        total, width = 0.0, 0
        for file in self._files:
            with explained(file.name):
                size, width = file.footprint(self.options)
            total += size
        return total, width

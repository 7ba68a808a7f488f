"""Stata, SPSS and SAS files. pyreadstat reads them, and gives their missing values as nulls."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from oddsmith.errors import DataError, listed, require
from oddsmith.io.files.content import Content, opened
from oddsmith.io.files.display_formats import bare_name, is_custom, with_display_format
from oddsmith.io.files.formats import Statistical, damaged
from oddsmith.io.files.frames import Frames
from oddsmith.io.files.reading_options import ReadOptions, setting
from oddsmith.notices import warn

PROGRAMS: Mapping[str, str] = {
    "dta": "Stata",
    "sav": "SPSS",
    "por": "SPSS",
    "sas7bdat": "SAS",
    "xport": "SAS",
}
_CARD = 80  # Bytes. A transport file is made of them.
_MEMBER, _ROWS = b"HEADER RECORD*******MEMB", b"HEADER RECORD*******OBS"


@dataclass(frozen=True)
class StatisticalFile:
    content: Content
    name: str
    format: Statistical
    options: ReadOptions
    path: Path | None  # Where the user has it, and so where a catalogue may be.

    def cells(self, size: int) -> tuple[int, int]:
        """The cells and the columns. Some files do not say how many rows they have."""
        rows, width = self._header.number_rows, len(self._header.column_names)
        return rows * width if rows else size // 4, width

    def frames(self, rows: Callable[[int], int] | None) -> Frames:
        step = rows(2 * len(self._header.column_names)) if rows else 0
        return Frames(self.name, self._frames(step), self._labels())

    @cached_property
    def _header(self) -> Any:
        return self._read(metadataonly=True)[1]

    def _frames(self, step: int) -> Iterator[pl.DataFrame]:
        """Of `step` rows each, or with 0 one of all."""
        formats, program = self._header.original_variable_types, PROGRAMS[self.format]
        parts = self._transport_parts(step) if self.format == "xport" else self._parts(step)
        for columns in parts:
            yield pl.DataFrame(
                with_display_format(pl.Series(name, columns.pop(name)), formats[name], program)
                for name in list(columns)
            )

    def _parts(self, step: int) -> Iterator[dict[str, list[Any]]]:
        for first in count(0, step):
            columns = self._read(row_offset=first, row_limit=step)[0]
            n_rows = len(next(iter(columns.values()), ()))
            if n_rows or not first:
                yield columns
            if not step or n_rows < step or first + step == self._header.number_rows:
                return

    def _read(self, **options: object) -> tuple[dict[str, list[Any]], Any]:
        if self.format != "por":
            options["encoding"] = self.options.encoding
        options["disable_datetime_conversion"] = True  # It knows only some of the date formats.
        return _call(self.format, self.content, self.name, PROGRAMS[self.format], options)

    def _labels(self) -> dict[str, dict[Any, str]]:
        if not self.options.value_labels:
            return {}
        header, found = self._header, {}
        is_sas = PROGRAMS[self.format] == "SAS"
        declared = self._catalog_labels() if is_sas else header.variable_value_labels
        for name, labels in declared.items():
            is_text = header.readstat_variable_types[name] == "string"
            # In a column of numbers, a letter is a special missing value.
            usable = {
                code: label.strip()
                for code, label in labels.items()
                if isinstance(code, str) == is_text and code == code and label.strip()
            }
            shown = header.original_variable_types[name]
            sample = with_display_format(pl.Series([0]), shown, PROGRAMS[self.format])
            if usable and not sample.dtype.is_temporal():
                found[name] = usable
        return found

    def _catalog_labels(self) -> dict[str, dict[Any, str]]:
        """A SAS file only names each column's format. The labels are in a catalogue."""
        shown = self._header.original_variable_types
        wanted = {n: bare_name(text) for n, text in shown.items() if text}
        known, path = {}, self._catalog()
        if path is not None:
            options = {"encoding": self.options.encoding}
            catalog = _call("sas7bcat", path, f"`{path}`", "SAS catalogue", options)[1]
            known = {bare_name(key): labels for key, labels in catalog.value_labels.items()}
        if absent := [n for n, key in wanted.items() if key not in known and is_custom(key)]:
            warn(
                f"{self.name} has no value labels for {listed(absent)}, so their codes are read as "
                f"they are. Name the .sas7bcat file that holds them with {setting('catalog')}."
            )
        return {name: known[key] for name, key in wanted.items() if key in known}

    def _catalog(self) -> Path | None:
        if self.options.catalog is not None:
            if not (named := Path(self.options.catalog).expanduser()).is_file():
                raise DataError(f"There is no file `{self.options.catalog}`. Check the path.")
            return named
        if self.path is None:
            return None
        stem = re.sub(r"(?i)\.(sas7bdat|xpt)\b.*|\.\w+$", "", self.path.name)
        near = (self.path.with_name(f"{name}.sas7bcat") for name in (stem, "formats"))
        return next((path for path in near if path.is_file()), None)

    def _transport_parts(self, step: int) -> Iterator[dict[str, list[Any]]]:
        """To skip rows, the reader would parse them, so each part is given as a file of its own."""
        start, width, n_rows = self._transport_layout()
        if not step or n_rows <= step:
            yield self._read(row_limit=n_rows)[0]
            return
        with opened(self.content) as stream:
            header = stream.read(start)
            for first in range(0, n_rows, step):
                length = min(step, n_rows - first)
                # One more row follows, as blank ones at the end could pass for padding.
                part = header + stream.read(length * width) + b"A" * width
                yield replace(self, content=part)._read(row_limit=length)[0]

    def _transport_layout(self) -> tuple[int, int, int]:
        """The bytes of the header and of a row, and the rows. The file does not count them, so the
        reader would take whatever follows for more."""
        members, start = 0, 0
        with opened(self.content) as stream:
            while piece := stream.read(_CARD << 16):
                members += piece.count(_MEMBER)
                if not start and _ROWS in piece:
                    start = stream.tell() - len(piece) + piece.index(_ROWS) + _CARD
            size, width = stream.tell(), sum(self._header.variable_storage_width.values()) or 1
            stream.seek(max(size - _CARD + 1, start))
            end = stream.tell() + len(stream.read().rstrip(b" "))  # Spaces fill the last card.
        if members > 1:
            raise DataError(f"{self.name} holds {members} data sets. Export one to a file alone.")
        n_rows = -((start - end) // width)
        if size % _CARD or start + n_rows * width > size:
            raise damaged(self.name, "SAS", "it is cut short")
        return start, width, n_rows


def _call(
    kind: str, content: Content, name: str, what: str, options: Mapping[str, object]
) -> tuple[dict[str, list[Any]], Any]:
    pyreadstat = require("pyreadstat", "statistical")
    read = getattr(pyreadstat, f"read_{kind}")
    source = content if isinstance(content, Path) else opened(content)
    try:
        return read(source, output_format="dict", **options)  # type: ignore[no-any-return]
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        ValueError,
        OverflowError,
    ) as error:
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            raise DataError(
                f"The text in {name} is not in the encoding that was expected. Name it, such as "
                f"cp1252, with {setting('encoding')}."
            ) from error
        raise damaged(name, what, error) from error

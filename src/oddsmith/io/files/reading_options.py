"""The options that settle what a file leaves ambiguous."""

import os
from dataclasses import dataclass

from oddsmith.errors import ParameterError
from oddsmith.io.notation import MISSING_MARKERS, Notation
from oddsmith.io.spelling import DateOrder
from oddsmith.io.style import FileStyle, is_encoding, is_separator
from oddsmith.notices import option


@dataclass(frozen=True)
class ReadOptions:
    """None means that the file is to be examined. `DataFile` describes each."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    na: tuple[str, ...] = MISSING_MARKERS
    date_order: DateOrder | None = None
    sheet: str | int | None = None
    header_line: int | None = None
    value_labels: bool = True
    catalog: str | os.PathLike[str] | None = None
    usual: FileStyle | None = None  # Of a model's training file.

    def __post_init__(self) -> None:
        line = self.header_line
        self._require("separator", is_separator(self.separator), "one ASCII character, or `tab`")
        self._require("decimal", self.decimal in (None, ".", ","), "`.` or `,`")
        self._require("encoding", is_encoding(self.encoding), "an encoding such as cp1252")
        self._require("date_order", self.date_order in (None, "dmy", "mdy"), "dmy or mdy")
        usable = line is None or (isinstance(line, int) and line >= 0)
        self._require("header_line", usable, "a line number from 1, or 0 for no header")
        self._require("value_labels", isinstance(self.value_labels, bool), "True or False")
        self._require("catalog", isinstance(self.catalog, str | os.PathLike | None), "a path")

    def notation(self, *, untyped: bool) -> Notation:
        known = self.decimal is not None or not untyped
        style = None if self.value_labels else FileStyle((), value_labels=False)
        decimal = self.decimal or "."
        return Notation(True, untyped, self.na, decimal, self.date_order, known, style=style)

    def _require(self, name: str, usable: bool, expected: str) -> None:
        if not usable:
            raise ParameterError(
                f"{setting(name)} must be {expected}, not {getattr(self, name)!r}."
            )


def setting(name: str) -> str:
    """A reading option as the user would type it."""
    return option(f"DataFile(path, {name}=...)", f"--{name.replace('_', '-')}")

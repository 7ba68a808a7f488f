"""How a file was written. A model keeps its training file's, and must not load Polars."""

import codecs
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class FileStyle:
    """It settles what a later file, which may hold one row, is too short to show."""

    header: tuple[str, ...]  # The first columns' names.
    captions: tuple[str, ...] = ()  # The first cells of further header rows.
    headless_width: int = 0  # The columns, if the file had no header.
    target: int | None = None  # Then the target's position.
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None  # Unless it was Unicode.
    value_labels: bool = True  # If not, codes were read in their place.

    def __post_init__(self) -> None:
        if not (is_separator(self.separator) and is_encoding(self.encoding)):
            raise ValueError("the separator or the encoding is not known")


def is_separator(mark: object) -> bool:
    return mark is None or (
        isinstance(mark, str) and len(mark.encode()) == 1 and mark not in '"\r\n'
    )


def is_encoding(name: str | None) -> bool:
    try:
        return name is None or isinstance(codecs.lookup(name).encode("a")[0], bytes)
    except (LookupError, TypeError, ValueError):
        return False

"""Results that are a run of sentences and titled tables, shown as text or as HTML."""

import html
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import polars as pl

from oddsmith.analysis.tables import as_html, as_text, printable

Part: TypeAlias = str | tuple[str, pl.DataFrame]


class Result(ABC):
    @abstractmethod
    def parts(self) -> Iterator[Part]:
        """Sentences, and tables with their titles, in reading order."""

    def __repr__(self) -> str:
        return "\n\n".join(
            printable(part)
            if isinstance(part, str)
            else f"{printable(part[0])}\n{as_text(part[1])}"
            for part in self.parts()
        )

    def _repr_html_(self) -> str:
        return "".join(
            _tag("p", part) if isinstance(part, str) else _tag("h4", part[0]) + as_html(part[1])
            for part in self.parts()
        )


def plain(value: Any) -> Any:
    """A value that strict JSON can hold: NaN and infinity become None, and odd labels text."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(printable(text))}</{name}>"

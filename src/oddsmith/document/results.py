"""A result that prints itself: as text, HTML or Markdown, or in values for JSON."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, overload

from oddsmith.document.renderers import Html, Markdown, Text
from oddsmith.document.tree import Document
from oddsmith.forks import require_polars


class Result(ABC):
    @property
    @abstractmethod
    def document(self) -> Document:
        """What is printed."""

    def __repr__(self) -> str:
        return self._rendered(Text)

    def _repr_html_(self) -> str:
        return self._rendered(Html)

    def to_markdown(self) -> str:
        """What is printed, as Markdown.

        Returns
        -------
        str
        """
        return self._rendered(Markdown) + "\n"

    def _rendered(self, renderer: type[Text | Html | Markdown]) -> str:
        require_polars("Printing a result")
        return renderer(self.document).render()


@overload
def plain(value: Mapping[str, object]) -> dict[str, Any]: ...
@overload
def plain(value: object) -> Any: ...
def plain(value: object) -> Any:
    """A value that strict JSON can hold: NaN and infinity become None, and odd labels text."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)

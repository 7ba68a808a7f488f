"""A titled result as text, HTML and Markdown, with p-values written as journals write them."""

import html
import textwrap
from collections.abc import Callable

import polars as pl

from oddsmith.analysis import tables
from oddsmith.analysis.results import Result

FORMATS: tables.Formats = {
    "z": "{:.2f}".format,
    "p_value": tables.p_value,
    "odds_per": "{:,.12g}".format,
}
_WIDTH = 100


class Printed(Result):
    """The first of its parts is the title."""

    def __repr__(self) -> str:
        return "\n\n".join(self._written(_wrapped, tables.as_text))

    def _repr_html_(self) -> str:
        title, *rest = self._written(lambda text: f"<p>{html.escape(text)}</p>", tables.as_html)
        return f"<strong>{title}</strong>{''.join(rest)}"

    def to_markdown(self) -> str:
        """What is printed, as Markdown."""
        return "### " + "\n\n".join(self._written(_markdown, tables.as_markdown)) + "\n"

    def _written(
        self, sentence: Callable[[str], str], table: Callable[[pl.DataFrame, tables.Formats], str]
    ) -> list[str]:
        return [
            sentence(tables.printable(part)) if isinstance(part, str) else table(part[1], FORMATS)
            for part in self.parts()
        ]


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)


def _markdown(text: str) -> str:
    """Names lose their backticks, inside which Markdown would show the escapes."""
    return tables.markdown_text(text.replace("`", ""))

"""A report's document as a page of its own, with long names and tables cut."""

import base64
import hashlib
import html
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files

import polars as pl

from oddsmith import __version__
from oddsmith.document.renderers import Html
from oddsmith.document.tree import Document, Node, Section, TitledTable
from oddsmith.plot.text import checksum
from oddsmith.storage.output import PathLike, write_whole

MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 300, 13, 240
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{}'; "
    "base-uri 'none'; form-action 'none'"
)
_FIRST_CELL = re.compile("<tr><td([^<]*)</td>")
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<main>
{body}
<footer class="quiet">Made by oddsmith {version}.
This file holds estimates and totals, and no rows of data.</footer>
</main>
<script>{script}</script>
</body>
</html>
"""


def write_page(path: PathLike, title: str, nodes: Sequence[Node], names: Iterable[object]) -> None:
    renderer = _PageHtml(Document([Section(title, nodes)], names))
    folder = files("oddsmith.reporting")
    script = folder.joinpath("page.js").read_text("utf-8")
    page = _PAGE.format(
        policy=_POLICY.format(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        script=script,
        title=html.escape("".join(renderer.pieces(title))),
        style=folder.joinpath("page.css").read_text("utf-8"),
        body=renderer.render(level=1),
        version=__version__,
    )
    write_whole(path, page)


class _PageHtml(Html):
    def name(self, name: str) -> str:
        return super().name(_cut(name))

    def section(self, section: Section, level: int) -> str:
        """One with no heading only groups, so no level of heading is skipped."""
        return super().section(section, level - (not section.heading))

    def table(self, table: TitledTable) -> str:
        whole, shown = table.rows, table.rows[:MOST_ROWS, :_MOST_COLUMNS]
        texts = {name: _cut for name, kind in shown.schema.items() if kind == pl.String}
        markup = super().table(TitledTable("", shown, {**texts, **(table.formats or {})}))
        markup = _FIRST_CELL.sub(r'<tr><th scope="row"\1</th>', markup)
        label = html.escape("".join(self.pieces(table.title)) or table.rows.columns[0])
        markup = (
            f'<div class="scroll" role="group" aria-label="{label}" tabindex="0">{markup}</div>'
        )
        for part, total, unit in zip(shown.shape, whole.shape, ("rows", "columns"), strict=True):
            if part < total:
                markup += f'<p class="quiet">The first {part} of {total:,} {unit}.</p>'
        return markup


def _cut(text: str) -> str:
    """A checksum of the whole keeps names that were cut distinct."""
    if len(text) <= _LONGEST_TEXT:
        return text
    return f"{text[: _LONGEST_TEXT - 50]}…(#{checksum(text)})…{text[-40:]}"

"""A document as text, Markdown and HTML. Escaping happens here, and nowhere before."""

import html
import re
import textwrap
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable

from oddsmith.document.formats import number, printable
from oddsmith.document.tree import Document, Figure, Node, Notes, Section, TitledTable

_WIDTH = 100
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|$&~]")
_BLOCK_MARK = re.compile(r"^(\d+(?=[.)] )|(?=[#+\-]))")  # Before that of a heading or a list.


class Renderer(ABC):
    separator = "\n\n"

    def __init__(self, document: Document) -> None:
        self._nodes = document.nodes
        awkward = {printable(name) for name in document.names if "`" in str(name)}
        choices = [*map(re.escape, sorted(awkward, key=len, reverse=True)), "[^`]*"]
        self._quoted = re.compile(f"`({'|'.join(choices)})`")

    def render(self, level: int = 4) -> str:
        """`level` is that of the top headings."""
        return self.nodes(self._nodes, level)

    def nodes(self, nodes: Iterable[Node], level: int) -> str:
        return self.separator.join(filter(None, (self._node(node, level) for node in nodes)))

    def pieces(self, text: str) -> list[str]:
        """Prose and names in turn, without the backticks between them."""
        return self._quoted.split(printable(text))

    @abstractmethod
    def paragraph(self, text: str) -> str: ...

    @abstractmethod
    def heading(self, text: str, level: int) -> str: ...

    @abstractmethod
    def table(self, table: TitledTable) -> str: ...

    def notes(self, notes: Notes) -> str:
        return self.nodes(notes.items, 0)

    def figure(self, figure: Figure) -> str:
        return self.paragraph(figure.caption)

    def section(self, section: Section, level: int) -> str:
        return self._title(section.heading, level) + self.nodes(section.nodes, level + 1)

    def _node(self, node: Node, level: int) -> str:
        match node:
            case Section():
                return self.section(node, level) if node.nodes else ""
            case TitledTable():
                return self._title(node.title, level) + self.table(node)
            case Notes():
                return self.notes(node) if node.items else ""
            case Figure():
                return self.figure(node)
        return self.paragraph(node)

    def _title(self, text: str, level: int) -> str:
        return text and self.heading(text, level)


class Text(Renderer):
    def paragraph(self, text: str) -> str:
        text = printable(text)
        return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)

    def heading(self, text: str, level: int) -> str:  # noqa: ARG002
        return f"{printable(text)}\n"

    def table(self, table: TitledTable) -> str:
        """Aligned columns under a ruled header."""
        columns = []
        for cells, numeric in _columns(table):
            width = max(map(_width, cells))
            padding = [" " * (width - _width(cell)) for cell in cells]
            padded = [p + c if numeric else c + p for c, p in zip(cells, padding, strict=True)]
            columns.append([padded[0], "-" * width, *padded[1:]])
        return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


class Markdown(Renderer):
    def paragraph(self, text: str) -> str:
        """Names lose their backticks, inside which Markdown would show the escapes."""
        return _BLOCK_MARK.sub(r"\1\\", _escaped("".join(self.pieces(text)).strip()))

    def heading(self, text: str, level: int) -> str:  # noqa: ARG002
        """Bold, so that it fits into a user's document at any level."""
        return f"**{self.paragraph(text)}**\n\n"

    def table(self, table: TitledTable) -> str:
        columns = []
        for cells, numeric in _columns(table):
            header, *body = map(_escaped, cells)
            columns.append([header, "---:" if numeric else ":---", *body])
        return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


class Html(Renderer):
    separator = "\n"

    def paragraph(self, text: str) -> str:
        return f"<p>{self.words(text)}</p>"

    def heading(self, text: str, level: int) -> str:
        return f"<h{level}>{self.words(text)}</h{level}>\n"

    def table(self, table: TitledTable) -> str:
        columns = []
        for cells, numeric in _columns(table):
            style = f' style="text-align:{"right" if numeric else "left"}"'
            header, *body = map(html.escape, cells)
            columns.append([f"<th{style}>{header}</th>", *(f"<td{style}>{c}</td>" for c in body)])
        head, *rows = (f"<tr>{''.join(line)}</tr>" for line in zip(*columns, strict=True))
        return f"<table><thead>{head}</thead><tbody>{''.join(rows)}</tbody></table>"

    def notes(self, notes: Notes) -> str:
        return "\n".join(["<ul>", *(f"<li>{self.words(n)}</li>" for n in notes.items), "</ul>"])

    def figure(self, figure: Figure) -> str:
        markup = figure.svg
        if figure.alt:
            label = html.escape("".join(self.pieces(figure.alt)))
            markup = f'<div role="img" aria-label="{label}">{markup}</div>'
        caption = figure.caption and f"\n<figcaption>{self.words(figure.caption)}</figcaption>"
        return f'<figure class="{figure.role}">{markup}{caption}</figure>'

    def section(self, section: Section, level: int) -> str:
        return f'<section class="{section.role}">\n{super().section(section, level)}\n</section>'

    def words(self, text: str) -> str:
        pieces = enumerate(self.pieces(text))
        return "".join(self.name(piece) if at % 2 else html.escape(piece) for at, piece in pieces)

    def name(self, name: str) -> str:
        """`dir` keeps a right-to-left name from reordering the sentence around it."""
        return f'<code dir="auto">{html.escape(name)}</code>'


def _escaped(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", text)


def _columns(table: TitledTable) -> list[tuple[list[str], bool]]:
    """Each column's header and cells, and whether it holds numbers."""
    columns = []
    for series in table.rows:
        write = (table.formats or {}).get(series.name, _cell)
        cells = ["" if value is None else write(value) for value in series]
        columns.append(([printable(c) for c in (series.name, *cells)], series.dtype.is_numeric()))
    return columns


def _cell(value: object) -> str:
    if isinstance(value, float):
        return number(value)
    return f"{value:,}" if type(value) is int and abs(value) > 9999 else str(value)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)

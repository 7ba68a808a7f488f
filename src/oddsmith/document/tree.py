"""A document: paragraphs, notes, tables, figures and sections.

A paragraph is a string. All text is plain, with names between backticks as in messages.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import polars as pl

from oddsmith.document.formats import Formats

Node: TypeAlias = "str | Notes | TitledTable | Figure | Section"


class Notes(NamedTuple):
    items: Sequence[str]


class TitledTable(NamedTuple):
    title: str
    rows: pl.DataFrame
    formats: Formats | None = None


class Figure(NamedTuple):
    svg: str  # Markup, which only HTML shows.
    caption: str
    role: str = ""  # The class by which a style sheet lays it out.
    alt: str = ""  # What a picture shows. Markup that has none is text, and is read as it is.


class Section(NamedTuple):
    heading: str
    nodes: Sequence[Node]
    role: str = ""


class Document(NamedTuple):
    nodes: Sequence[Node]
    names: Iterable[object] = ()  # Those that the text may quote. One may hold backticks itself.

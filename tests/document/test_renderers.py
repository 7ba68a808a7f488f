import html
import re

import polars as pl
import pytest

from oddsmith.document.renderers import Html, Markdown, Text
from oddsmith.document.tree import Document, Figure, Notes, Section, TitledTable

TREE = Document(
    [
        "Of `x`.",
        Section(
            "Part",
            [
                TitledTable("Sizes", pl.DataFrame({"n": [0.5]}), {"n": "{:.0%}".format}),
                Figure("<svg></svg>", "Along `x`.", alt="It rises with `x`."),
                Notes(["One.", "Two."]),
            ],
        ),
        Section("Empty", []),
        Notes([]),
    ]
)
NAME = "# <b>log(`a b`)*_[x]|\x1b[2J"


def test_text():
    expected = "Of `x`.\n\nPart\nSizes\n  n\n---\n50%\n\nAlong `x`.\n\nOne.\n\nTwo."
    assert Text(TREE).render() == expected


def test_markdown():
    blocks = ["Of x.", "**Part**", "**Sizes**", "| n |\n| ---: |\n| 50% |", "Along x."]
    assert Markdown(TREE).render().split("\n\n") == [*blocks, "One.", "Two."]


def test_html_headings_follow_the_depth():
    page = Html(TREE).render(level=2)
    assert re.findall(r"<(h\d)>(\w+)", page) == [("h2", "Part"), ("h3", "Sizes")]
    assert 'aria-label="It rises with x."><svg></svg>' in page
    assert re.findall("<li>(.*)</li>", page) == ["One.", "Two."]


@pytest.mark.parametrize(
    "node",
    [
        f"`{NAME}` wins.",
        Notes([f"`{NAME}`"]),
        Figure("", f"`{NAME}`", alt=NAME),
        Section(f"`{NAME}`", ["Text."]),
        TitledTable(f"`{NAME}`", pl.DataFrame({NAME: [NAME]})),
    ],
)
def test_a_name_stays_whole_and_inert_in_every_place_and_format(node):
    document, shown = Document([node], [NAME]), NAME.replace("\x1b", r"\x1b")
    text, markdown, page = (kind(document).render() for kind in (Text, Markdown, Html))
    assert shown in text
    assert shown in re.sub(r"\\(.)", r"\1", markdown)
    assert shown in html.unescape(re.sub("<[^>]*>", "", page))
    assert "\x1b" not in text + markdown + page
    assert "<b>" not in markdown + page
    assert not re.search("^#", markdown, re.MULTILINE)


def test_a_name_starts_no_markdown_list():
    written = [Markdown(Document([text])).render() for text in ("`1. a`", "`- a`", "5-fold", "0.5")]
    assert written == [r"1\. a", r"\- a", "5-fold", "0.5"]

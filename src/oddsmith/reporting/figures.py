"""Plots as inline SVG. Their text stays text, so the reader's browser finds the glyphs."""

import io
import re
import threading
import zlib
from collections.abc import Callable, Sequence
from typing import Any
from xml.etree import ElementTree

import matplotlib.figure
import matplotlib.style

from oddsmith.document.tree import Figure, Section
from oddsmith.plot import style
from oddsmith.reporting.alt import described

WIDTH, HEIGHT = 4.2, 3.4  # Inches. On a phone, a point then comes out as about a pixel.
_TALL = 6  # Inches, from which a figure takes two rows.

# Matplotlib has these as global settings only. They are put back, and one report draws at a time.
_SETTINGS: Any = ["default", {"svg.fonttype": "none", "svg.hashsalt": "oddsmith"}]
_drawing = threading.Lock()
_FONT_FAMILY = re.compile(r"font-family: [^;]*;?")


def figure(
    caption: str,
    draw: Callable[..., object],
    *arguments: object,
    height: float = HEIGHT,
    alt: str = "",
) -> Figure:
    """What `draw(ax, *arguments)` puts on new axes. `alt` tells of what is no line or dot."""
    with _drawing, matplotlib.style.context(_SETTINGS):
        canvas = matplotlib.figure.Figure((WIDTH, height), layout="constrained")
        canvas.set_gid(style.OWN)
        draw(ax := style.axes(canvas.add_subplot()), *arguments)
        canvas.savefig(buffer := io.BytesIO(), format="svg")
    # The prefix keeps identifiers apart from those of the page's other figures.
    svg = _inline(buffer.getvalue(), prefix=f"f{zlib.crc32(ascii(caption).encode()):x}")
    role = "tall" if canvas.get_figheight() > _TALL else ""
    return Figure(svg, caption, role, described(ax, alt))


def plotted(
    caption: str, plot: Callable[..., object], result: object, height: float = HEIGHT, alt: str = ""
) -> Figure:
    """The same for one of the public plots."""
    return figure(caption, lambda ax: plot(result, ax=ax), height=height, alt=alt)


def gallery(figures: Sequence[Figure]) -> Section:
    return Section("", figures, "pictures")


def _inline(svg: bytes, prefix: str) -> str:
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = _local(element.tag)
        element.attrib = {_local(k): _value(_local(k), v, prefix) for k, v in element.items()}
    for parent in root.iter():
        parent[:] = [child for child in parent if child.tag not in ("metadata", "style")]
    root.attrib = {"viewBox": root.attrib["viewBox"]}
    return ElementTree.tostring(root, encoding="unicode")


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _value(key: str, value: str, prefix: str) -> str:
    if key == "id":
        return f"{prefix}-{value}"
    if key == "style":
        return _FONT_FAMILY.sub("", value)  # The page's style sheet names the fonts.
    if key == "d":
        return re.sub(r"(\.\d\d)\d+", r"\1", " ".join(value.split()))
    return (
        re.sub(r"^(url\()?#", rf"\g<0>{prefix}-", value) if key in ("href", "clip-path") else value
    )

"""Plots as inline SVG. Their text stays text, so the reader's browser finds the glyphs."""

import io
import re
import threading
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH, HEIGHT = 4.2, 3.4  # Inches. On a phone, a point then comes out as about a pixel.

# Matplotlib has these as global settings only. They are put back, and one report draws at a time.
_SETTINGS: Any = ["default", {"svg.fonttype": "none", "svg.hashsalt": "oddsmith"}]
_drawing = threading.Lock()
_FONT_FAMILY = re.compile(r"font-family: [^;]*;?")


def svg(draw: Callable[[Axes], object], height: float, name: str, description: str) -> str:
    """What `draw` puts on new axes. `name` keeps its identifiers apart from other figures'."""
    with _drawing, matplotlib.style.context(_SETTINGS):
        figure = Figure((WIDTH, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(buffer := io.BytesIO(), format="svg")
    root = ElementTree.fromstring(buffer.getvalue())
    for element in root.iter():
        element.tag = _local(element.tag)
        element.attrib = {_local(k): _value(_local(k), v, name) for k, v in element.items()}
    for parent in root.iter():
        parent[:] = [child for child in parent if child.tag not in ("metadata", "style")]
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": description}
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

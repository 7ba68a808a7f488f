"""Users' text in a plot: never mathematics, never too long, and in a font that has its glyphs."""

import math
import re
import textwrap
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from oddsmith.analysis.tables import printable
from oddsmith.models.model import Model

FONT = "DejaVu Sans"
_LAST_RESORT = "Last Resort High-Efficiency"  # Comes with Matplotlib, and has a box for anything.
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def short(name: object, most: int = 26) -> str:
    """A name of at most so many narrow letters. Its end is kept, because levels differ there."""
    text = _NOT_XML.sub("\ufffd", printable(name))
    wide = sum(letter >= "\u2e80" for letter in text)
    most = round(most / (1 + 0.7 * wide / max(len(text), 1)))
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def outcome(model: Model[Any], position: int) -> str:
    """A class by name. One like 1 or "yes" says little without its column."""
    label, target = short(model.classes[position], 16), model.encoding.roles.target
    return f"{short(target, 14)} = {label}" if target and len(label) <= 5 else label


def compact(value: float, _position: object = None) -> str:
    """A number in few characters; also a tick formatter."""
    if value and math.isfinite(value) and 1000 <= abs(value) < 1e7:
        return f"{value:,.0f}"
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def wrapped(text: str, inches: float, size: float) -> str:
    return textwrap.fill(text, max(int(inches * 72 / (0.56 * size)), 16))


def keep_as_text(ax: Axes) -> None:
    """Stop `$` from starting mathematics, and find fonts for other scripts."""
    legend = ax.get_legend()
    texts: list[Text] = [*ax.findobj(lambda artist: isinstance(artist, Text))]  # type: ignore[list-item]
    for text in texts + ([] if legend is None else legend.get_texts()):
        if content := text.get_text():
            if content.startswith("$\\mathdefault"):  # Matplotlib's own tick labels.
                continue
            text.set(parse_math=False, usetex=False)
            if not content.isascii():
                fonts = (_font_with(letter) for letter in content if not letter.isascii())
                text.set_fontfamily(list(dict.fromkeys([FONT, *fonts])))


@cache
def _font_with(letter: str) -> str:
    return next((name for name, path in _fonts() if ord(letter) in _letters(path)), _LAST_RESORT)


@cache
def _fonts() -> list[tuple[str, str]]:
    """The upright fonts that are installed, with the sans-serif ones first."""
    paths = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if font.style == "normal"
        and font.weight == 400
        and not font.name.startswith(("cm", "Last"))
    }
    return sorted(paths.items(), key=lambda font: (font[0] != FONT, "Sans" not in font[0], font[0]))


@cache
def _letters(path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(path).get_charmap())
    except (OSError, RuntimeError):  # Matplotlib's list outlives fonts that were removed.
        return frozenset()

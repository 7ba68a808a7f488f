"""Users' text in a plot: never mathematics, never too long, and in a font that has its glyphs."""

import math
import re
import textwrap
from functools import cache

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from oddsmith.document.formats import printable
from oddsmith.models.model import Fit, Model

FONT = "DejaVu Sans"
_LAST_RESORT = "Last Resort High-Efficiency"  # Comes with Matplotlib, and has a box for anything.
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def short(name: object, most: int = 26) -> str:
    """A name cut to the width of so many small letters. Levels differ at its end, so that stays."""
    text = _NOT_XML.sub("\ufffd", printable(name))
    if not text or _letter_widths(text) <= most + 2:
        return text
    count = int(most * len(text) / _letter_widths(text))
    tail = max(count * 2 // 5, 1)
    return f"{text[: count - tail - 1]}…{text[-tail:]}"


def inches(text: str, size: float) -> float:
    """About how wide a line is. Asking Matplotlib would take a renderer, and much longer."""
    return _letter_widths(text) * 0.55 * size / 72


def outcome(model: Model[Fit], position: int) -> str:
    """A class by name. One like 1 or "yes" says little without its column."""
    if model.counts.table_rows:
        return "an event" if position else "no event"
    label, target = short(model.classes[position], 16), model.encoding.roles.target
    return f"{short(target, 14)} = {label}" if target and len(label) <= 5 else label


def compact(value: float, _position: object = None) -> str:
    """A number in few characters; also a tick formatter."""
    if value and math.isfinite(value) and 1000 <= abs(value) < 1e7:
        return f"{value:,.0f}"
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def wrapped(text: str, room: float, size: float) -> str:
    letters = len(text) * room / inches(text, size) if text else 0
    return textwrap.fill(text, max(int(letters), 12), break_on_hyphens=False)


def keep_as_text(ax: Axes) -> None:
    """Stop `$` from starting mathematics, and find fonts for other scripts."""
    for text in ax.findobj(Text):
        if content := text.get_text():
            text.set(parse_math=False, usetex=False)
            if not content.isascii():
                fonts = (_font_with(letter) for letter in content if not letter.isascii())
                text.set_fontfamily(list(dict.fromkeys([FONT, *fonts])))


def _letter_widths(text: str) -> float:
    """In small letters."""
    return sum(1.8 if c >= "\u2e80" or c in "MW" else 1.25 if c.isupper() else 1 for c in text)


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

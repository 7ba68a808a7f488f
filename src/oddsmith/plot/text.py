"""Users' text in a plot: never mathematics, wrapped if long, and in a font that has its glyphs."""

import math
import re
import textwrap
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import cache

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from oddsmith.document.formats import printable
from oddsmith.glm import LogisticFit
from oddsmith.models.model import Fit, Model
from oddsmith.typedefs import Labels

FONT = "DejaVu Sans"
_LAST_RESORT = "Last Resort High-Efficiency"  # Comes with Matplotlib, and has a box for anything.
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_WORD = re.compile(r"[^ _\-./]+[ _\-./]*|[ _\-./]+")
_MOST_LINES = 4
_CROWD = 4  # Names.


def short(name: object, most: int = 26) -> str:
    """A name in lines as wide as so many small letters.

    One that is too long even so loses its middle, and a checksum of the whole keeps it distinct.
    """
    text = _drawable(name)
    lines = _lines(text, most)
    if len(lines) <= _MOST_LINES:
        return "\n".join(lines)
    return "\n".join([*lines[: _MOST_LINES - 2], f"…(#{checksum(text)})…", lines[-1]])


def checksum(text: str) -> str:
    return f"{zlib.crc32(ascii(text).encode()) >> 8:06x}"


def distinct(names: Sequence[object], most: int) -> list[str]:
    """As `short`, for names that are seen together. One that must be cut keeps its own words."""
    words = [_WORD.findall(_drawable(name)) for name in names]
    labels = []
    for name, own in zip(names, words, strict=True):
        if len(_lines("".join(own), most)) > _MOST_LINES:
            shared = max((_shared(own, o) for o in words if o != own), default=0)
            for start, stop in ((2, len(own)), (2, shared + 3), (0, shared + 1)):
                text = "".join([*own[:start], "… ", *own[shared:stop], "…" * (stop < len(own))])
                if shared > 2 and len(_lines(text, most)) <= _MOST_LINES:
                    name = text
                    break
        labels.append(short(name, most))
    return labels if len(set(labels)) == len(labels) else [short(name, most) for name in names]


def crowded(names: Sequence[object] | Labels, most: int) -> list[str]:
    """Names for a key or an axis. Several long ones would leave the plot no room, so they lose the
    words that all share, and then keep two lines each."""
    whole = [short(name, most) for name in names]
    if len(whole) < _CROWD or max(label.count("\n") for label in whole) < 2:
        return whole
    words = [_WORD.findall(_drawable(name)) for name in names]
    fewest = min(map(len, words)) - 1
    start = max(min(fewest, *(_shared(words[0], own) for own in words)), 0)
    end = max(min(fewest - start, *(_shared(words[0][::-1], own[::-1]) for own in words)), 0)
    kept = ("".join(own[start : len(own) - end]).strip() for own in words)
    lines = [_lines("…" * (start > 0) + text + "…" * (end > 0), most) for text in kept]
    labels = ["\n".join(own[:2]) + "…" * (len(own) > 2) for own in lines]
    repeats = Counter(labels)
    return [
        label if repeats[label] == 1 else f"{own[0]}\n…(#{checksum(_drawable(name))})"
        for label, own, name in zip(labels, lines, names, strict=True)
    ]


def _shared(first: list[str], second: list[str]) -> int:
    """How many words two names begin alike with."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


def _drawable(name: object) -> str:
    return _NOT_XML.sub("\ufffd", printable(name))


def _lines(text: str, most: int) -> list[str]:
    """Broken before a level's bracket, else between words, else anywhere."""
    most += 2
    if _letter_widths(text) <= most:
        return [text]
    lines = [""]
    for part in re.split(r"(?=\[)", text):
        for word in [part] if _letter_widths(part) <= most else _WORD.findall(part):
            for piece in [word] if _letter_widths(word.rstrip()) <= most else word:
                if lines[-1] and _letter_widths((lines[-1] + piece).rstrip()) > most:
                    lines.append("")
                lines[-1] += piece
    return [line.strip() for line in lines]


def inches(text: str, size: float) -> float:
    """About how wide a text is. Asking Matplotlib would take a renderer, and much longer."""
    return max(map(_letter_widths, text.split("\n"))) * 0.55 * size / 72


def outcome(model: Model[Fit], position: int) -> str:
    """A class by name. One like 1 or "yes" says little without its column."""
    if model.counts.table_rows:
        return "an event" if position else "no event"
    label, target = short(model.classes[position], 26), model.encoding.roles.target
    return f"{short(target, 26)} = {label}" if target and len(label) <= 5 else label


def odds_title(model: Model[LogisticFit]) -> str:
    """What a plot's odds ratios are of."""
    if model.fit.family.shares_slopes:
        return "Odds of a higher class"
    if len(model.classes) > 2:
        return f"Odds against {outcome(model, model.encoding.ranked[0])}"
    return f"Odds of {outcome(model, model.event)}"


def compact(value: float, _position: object = None) -> str:
    """A number in few characters; also a tick formatter."""
    if value and math.isfinite(value) and 1000 <= abs(value) < 1e7:
        return f"{value:,.0f}"
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def wrapped(text: str, room: float, size: float) -> str:
    """Prose in lines of so many inches. A name in it may have been broken for another width."""
    text = re.sub(r"(?<=[_\-./\u2e80-\uabff])\n|\n(?=\[)", "", text).replace("\n", " ")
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

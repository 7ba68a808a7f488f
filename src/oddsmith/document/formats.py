"""Single values as they are written: text that is safe to print, numbers and p-values."""

import math
import re
from collections.abc import Callable, Container, Mapping
from typing import Any, TypeAlias

Formats: TypeAlias = Mapping[str, Callable[[Any], str]]

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Text with its control characters spelled out, so that it cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda found: repr(found.group())[1:-1], str(text))


def number(value: float, digits: int = 4) -> str:
    """A number to so many significant digits, with an exponent only when very large or small."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0:g}"
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def p_value(value: float) -> str:
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"


def unused_header(name: str, taken: Container[str]) -> str:
    """For a table's own column, beside those that the user's classes or columns name."""
    while name in taken:
        name += "_"
    return name


def interval_headers(level: float) -> dict[str, str]:
    """Such as {"low": "95% low", "high": "95% high"}."""
    return {end: f"{100 * level:g}% {end}" for end in ("low", "high")}

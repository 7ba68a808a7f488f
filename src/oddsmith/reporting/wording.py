"""Numbers as the report writes them."""

import math

from oddsmith.document.formats import number
from oddsmith.errors import counted


def percent(share: float) -> str:
    """A share that is never rounded to all or nothing."""
    if not math.isfinite(share):
        return "none"
    share = 1 if abs(share - 1) < 1e-12 else share  # Sums of weights differ in their last digits.
    if 0 < share < 1e-6:
        return "under 0.0001%"
    if 0 < share < 0.001:
        return f"{number(100 * share, 2)}%"
    return "over 99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def rows(weight: float, noun: str = "row") -> str:
    """Weights count as rows, and need not be whole."""
    return counted(weight, noun) if weight >= 10 or weight % 1 == 0 else f"{weight:.2g} {noun}s"


def amount(value: float) -> str:
    """A count or a sum, in full if it is whole."""
    whole = round(value)
    is_whole = abs(value - whole) <= 1e-9 * abs(value) and abs(whole) < 1e15
    return f"{whole:,}" if is_whole else number(value)


def brief(value: float) -> str:
    return number(value, 3)

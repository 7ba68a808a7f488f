"""A category's levels: their spelling, their order and their shares."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from oddsmith import limits
from oddsmith.design.columns import Category
from oddsmith.design.profile import ColumnProfile
from oddsmith.errors import DataError
from oddsmith.io.columns import spell
from oddsmith.io.notation import Notation
from oddsmith.io.spelling import OUTER_SPACES, fold


def category_of(name: str, profile: ColumnProfile, notation: Notation) -> Category:
    tally = profile.tally
    shown = commonest_spellings(dict.fromkeys(filter(fold, profile.declared), 0.0) | tally.weights)
    if tally.step > 1 or len(shown) > limits.MOST_LEVELS:
        raise DataError(
            f"`{name}` has {'about ' * (tally.step > 1)}{len(shown) * tally.step:,} levels, and "
            f"the limit is {limits.MOST_LEVELS:,}. Group its values, or leave it out."
        )
    weights = dict.fromkeys(shown.values(), 0.0)
    for spelling, weight in tally.weights.items():
        weights[shown[fold(spelling)]] += weight
    respelled = sum(n for text, n in tally.rows.items() if text.strip(OUTER_SPACES) not in weights)
    levels = _in_order(list(weights), profile.order)
    total = sum(weights[level] for level in levels)
    shares = tuple(weights[level] / total for level in levels)
    source: Literal["text", "number", "boolean"] = "text"
    if profile.by_value or notation.untyped:
        if shown.keys() <= {"false", "true"}:
            source, levels = "boolean", [level.title() for level in levels]
            if (
                len(levels) == 1 and not profile.missing.rows
            ):  # It keeps its term, as a number does.
                shares = (1.0, 0.0) if levels == ["False"] else (0.0, 1.0)
                levels = ["False", "True"]
        elif plain := _as_plain_numbers(levels):
            source, levels = "number", plain
    return Category(name, tuple(levels), shares, profile.missing.rows, source, respelled)


def _in_order(levels: list[str], order: Sequence[str]) -> list[str]:
    """In the category's own order; or else numbers by value, and text by code point."""
    if order:
        ranks = {fold(level): rank for rank, level in reversed(list(enumerate(order)))}
        return sorted(levels, key=lambda level: ranks.get(fold(level), len(order)))
    if all(number_in(level) is not None for level in levels):
        return sorted(levels, key=lambda level: (float(level), level))
    return sorted(levels, key=fold if set(map(fold, levels)) == {"false", "true"} else None)


def _as_plain_numbers(levels: list[str]) -> list[str] | None:
    """The levels as numbers print, unless that loses something, as it would for 01."""
    plain = [level.removesuffix(".0") for level in levels]
    if len(set(plain)) < len(plain) or any(number_in(level) is None for level in plain):
        return None
    printed = [spell(int(level) if level.isdecimal() else float(level)) for level in plain]
    return plain if printed == plain else None


def commonest_spellings(weights: Mapping[str, float]) -> dict[str, str]:
    """For each folded spelling, its commonest form. Ties go to the first in sorted order."""
    trimmed: dict[str, float] = defaultdict(float)
    for spelling, weight in weights.items():
        trimmed[spelling.strip(OUTER_SPACES)] += weight
    shown: dict[str, str] = {}
    for spelling in sorted(trimmed, key=lambda text: (-trimmed[text], text)):
        shown.setdefault(fold(spelling), spelling)
    return shown


def number_in(text: str) -> float | None:
    """The finite number that a level spells, if any."""
    try:
        value = float(text)
    except ValueError:
        return None
    return value if value - value == 0 and "_" not in text else None

"""From a column's profile to its kind, and from its kind to a feature."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from oddsmith.data import limits
from oddsmith.data.table.columns import spell
from oddsmith.data.table.frames import Place
from oddsmith.data.table.notation import Notation
from oddsmith.data.table.profile import ColumnProfile, Gaps, Reading, Tally
from oddsmith.data.table.schema import (
    OUTER_SPACES,
    Category,
    DateOrder,
    Feature,
    Number,
    fold,
)
from oddsmith.errors import DataError
from oddsmith.notices import option

Kind: TypeAlias = Literal["number", "date", "dmy", "mdy", "category", "identifier", "empty"]

FEW_LEVELS = 20
IDENTIFIER_SHARE = 0.2  # Of the rows with a value: those whose value is seen once.
_MEASUREMENT = re.compile(r"[-+]?\d+(?:[.,]\d{3})*(?:[.,]\d+)? ?([^\d\s.,][^\d\s]{0,7})?")


def kind_of(name: str, profile: ColumnProfile, notation: Notation, *, categorical: bool) -> Kind:
    if not profile.source:
        return "empty"
    if categorical:
        return "category"
    if profile.source in ("number", "date"):
        return "date" if profile.source == "date" else "number"
    if profile.source == "text":
        if _holds_numbers(name, profile, notation):
            return "number"
        if kind := _date_kind(name, profile, notation):
            return kind
        _refuse_measurements(name, profile.tally, notation)
    return "identifier" if _is_identifier(profile.tally) else "category"


def _is_identifier(tally: Tally) -> bool:
    rows: Counter[str] = Counter()
    for spelling, count in tally.rows.items():
        rows[fold(spelling)] += count
    once = sum(count == 1 for count in rows.values())
    return len(rows) > FEW_LEVELS and once > IDENTIFIER_SHARE * rows.total()


def _holds_numbers(name: str, profile: ColumnProfile, notation: Notation) -> bool:
    reading, spellings = profile.readings["number"], profile.tally.rows
    if reading.rows <= reading.strays:
        return False
    if reading.strays:
        if reading.first_stray and _strays_are_slips(reading, profile.tally):
            value, place = reading.first_stray
            raise not_a_number(name, value, place, notation, at_fit=True)
        return False
    if notation.untyped:
        return True
    # In a frame, digits held as text are codes, unless a gap marker is why they are text.
    fractions = len(spellings) > FEW_LEVELS and not all(s.strip().isdigit() for s in spellings)
    return fractions or reading.gaps.rows > profile.gaps.rows


def _strays_are_slips(reading: Reading, tally: Tally) -> bool:
    """Whether text among numbers is a mistake, as opposed to a level such as "3+"."""
    if len(tally.rows) <= FEW_LEVELS:
        return is_slip(reading.strays, reading.rows)
    wordy = sum(number_in(spelling.replace(",", "")) is None for spelling in tally.rows)
    return wordy <= 3 or reading.strays <= 0.05 * reading.rows


def is_slip(strays: int, numbers: int) -> bool:
    return 0 < strays <= 2 and numbers >= 8 * strays


def _date_kind(name: str, profile: ColumnProfile, notation: Notation) -> Kind | None:
    if "dmy" not in profile.readings:
        return None
    day_first, month_first = profile.readings["dmy"], profile.readings["mdy"]
    best = max(day_first, month_first, key=lambda reading: reading.rows)
    if best.rows <= best.strays:
        return None
    order: DateOrder = notation.date_order or ("dmy" if best is day_first else "mdy")
    if profile.readings[order].strays:
        value, place = profile.readings[order].first_stray or ("another value", "some row")
        raise not_a_date(name, value, place)
    if day_first == month_first:
        return "date"
    if notation.date_order is None and not day_first.strays and not month_first.strays:
        raise ambiguous_dates(name, next(iter(profile.tally.rows)))
    return order


def _refuse_measurements(name: str, tally: Tally, notation: Notation) -> None:
    """Measurements such as "12 kg" would otherwise pass for levels, or for identifiers."""
    if len(tally.rows) <= FEW_LEVELS:
        return
    found = [match for text in tally.rows if (match := _MEASUREMENT.fullmatch(text.strip()))]
    units = {fold(match[1]): match[0] for match in found if match[1]}
    if len(found) <= 0.9 * len(tally.rows) or len(units) > 2:
        return
    levels = f"treat the values as levels with {_categorical(name)}"
    if units:
        raise DataError(
            f"`{name}` holds numbers with a unit, such as `{min(units.values())}`. Remove the "
            f"unit, or {levels}."
        )
    mark = "," if notation.decimal == "." else "."
    if other := [match[0] for match in found if mark in match[0]]:
        raise DataError(
            f"`{name}` holds numbers such as `{other[0]}`, but the decimal mark is "
            f"`{notation.decimal}`. Convert them, or {levels}."
        )


def feature_of(name: str, kind: Kind, profile: ColumnProfile, notation: Notation) -> Feature:
    if kind == "category":
        return _category(name, profile, notation)
    reading = _reading_as(kind, profile)
    fill = min(max(reading.total / reading.weight, reading.low), reading.high)
    values = name, fill, reading.low, reading.high, reading.gaps.rows
    if kind == "dmy" or kind == "mdy":
        return Number(*values, "date", kind)
    if kind == "date":
        return Number(*values, "date")
    return Number(
        *values, "text" if profile.source == "text" and not notation.untyped else "number"
    )


def gaps_of(kind: Kind, profile: ColumnProfile) -> Gaps:
    return profile.gaps if kind == "category" else _reading_as(kind, profile).gaps


def _reading_as(kind: Kind, profile: ColumnProfile) -> Reading:
    if kind == "date":
        return profile.readings["dmy" if profile.source == "text" else "number"]
    return profile.readings[kind]


def _category(name: str, profile: ColumnProfile, notation: Notation) -> Category:
    tally = profile.tally
    shown = commonest_spellings(tally.weights)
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
        elif plain := _as_plain_numbers(levels):
            source, levels = "number", plain
    return Category(name, tuple(levels), shares, profile.gaps.rows, source, respelled)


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


def not_a_number(
    name: str, value: str, place: Place, notation: Notation, *, at_fit: bool = False
) -> DataError:
    gap = "make it a gap"
    if notation.in_file:
        gap = f"list it as a gap with {option('DataFile(path, na=[...])', '--na')}"
    message = f"`{name}` holds numbers, but {place} has `{value[:60]}`. Correct it, or {gap}."
    if notation.in_file and re.fullmatch(r"[-+ ]*\d*[.,][\d.,]+ *", value):
        setting = option("DataFile(path, decimal=...)", "--decimal")
        message += f" The decimal mark was taken to be `{notation.decimal}`; {setting} sets it."
    if at_fit:
        message += f" If the values are codes, use {_categorical(name)}."
    return DataError(message)


def not_a_date(name: str, value: str, place: object) -> DataError:
    return DataError(
        f"`{name}` holds dates, but {place} has `{value[:60]}`. Correct it, or make it a gap. If "
        f"day and month are the other way round, say so with {_date_order()}."
    )


def ambiguous_dates(name: str, example: str) -> DataError:
    return DataError(
        f"The dates in `{name}`, such as `{example}`, could have the day or the month first. Say "
        f"which with {_date_order()}, or write them as YYYY-MM-DD."
    )


def _date_order() -> str:
    return option('DataFile(path, date_order="dmy" or "mdy")', "--date-order dmy or mdy")


def _categorical(name: str) -> str:
    return option(f"categorical=[{name!r}]", f"--categorical {name}")

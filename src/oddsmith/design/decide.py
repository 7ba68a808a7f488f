"""From a column's profile to its kind, and from its kind to a feature."""

import re
from collections import Counter
from itertools import islice
from typing import Literal, TypeAlias

from oddsmith.design.columns import Feature, Number, Written
from oddsmith.design.faults import (
    ambiguous_dates,
    as_levels,
    not_a_date,
    not_a_number,
    unreadable_dates,
)
from oddsmith.design.levels import category_of, number_in
from oddsmith.design.profile import ColumnProfile, MissingCells, NumberStats, Tally
from oddsmith.errors import DataError
from oddsmith.io.notation import MONTH_ALONE, Notation
from oddsmith.io.spelling import DateOrder, fold

Kind: TypeAlias = Literal[
    "number", "date", "compact", "dmy", "mdy", "category", "identifier", "key", "empty"
]

FEW_LEVELS = 20
IDENTIFIER_SHARE = 0.2  # Of the rows with a value: those whose value is seen once.
_FEWEST_KEYS = 5
_MOST_MONTHS = 400  # Spellings. Seasons and the days of a year are fewer.
_DAY_AND_YEAR = re.compile(
    r"\b\d\d?\W+[^\W\d]{3,}\W+(\w\w )?(19|20)\d\d\b|\d\d:\d\d.*(19|20)\d\d\b|\d{4}-\d\d-\d\d"
)
_BOUND = re.compile(r"(?:[<>]=?|[≤≥]) ?-?[\d.,]*\d")
_FRACTION = re.compile(r"-?\d*[.,]\d+")
_MASKED = re.compile(r"\d+[xX*#•]+")
_MEASUREMENT = re.compile(r"[-+]?\d+(?:[.,]\d{3})*(?:[.,]\d+)? ?([^\d\s.,][^\d\s]{0,7})?")


def column_kind(
    name: str, profile: ColumnProfile, notation: Notation, *, categorical: bool
) -> Kind:
    if not profile.source:
        return "empty"
    if categorical:
        return "category"
    if (compact := profile.readings.get("compact")) and compact.rows and not compact.strays:
        return "compact"  # Every value is a date such as 20240302.
    if profile.source in ("number", "date"):
        return "date" if profile.source == "date" else "number"
    if profile.source == "text":
        _refuse_bounds(name, profile, notation)
        if _holds_numbers(name, profile, notation):
            return "number"
        if kind := _date_kind(name, profile, notation):
            return kind
        _refuse_measurements(name, profile.tally, notation)
    if _is_identifier(profile.tally):
        return "identifier"
    if profile.source == "text" and len(spellings := profile.tally.rows) > FEW_LEVELS:
        dated = [text for text in spellings if _DAY_AND_YEAR.search(text)]
        if len(dated) > 0.9 * len(spellings):
            raise unreadable_dates(name, dated[0])
    return "category"


def is_key(profile: ColumnProfile) -> bool:
    """Whether a column that is named like one holds whole numbers that seldom repeat."""
    if profile.source == "text" and (reading := profile.readings.get("number")):
        counts = {text: n for text, n in profile.tally.rows.items() if number_in(text) is not None}
        are_whole = not reading.strays and all(float(text).is_integer() for text in counts)
        rows = list(counts.values())
    elif profile.repeats is not None:
        are_whole, rows = profile.repeats.are_whole, profile.repeats.rows.tolist()
    else:
        return False
    once = rows.count(1)
    is_varied = len(rows) > FEW_LEVELS or once == len(rows) >= _FEWEST_KEYS
    return are_whole and is_varied and once > IDENTIFIER_SHARE * sum(rows)


def _is_identifier(tally: Tally) -> bool:
    if len(tally.rows) <= FEW_LEVELS:
        return False
    rows: Counter[str] = Counter()
    for spelling, count in tally.rows.items():
        rows[fold(spelling)] += count
    once = sum(count == 1 for count in rows.values())
    return len(rows) > FEW_LEVELS and once > IDENTIFIER_SHARE * rows.total()


def _refuse_bounds(name: str, profile: ColumnProfile, notation: Notation) -> None:
    """A laboratory writes >4.5 or "below 0.5" for what it cannot measure, perhaps in most rows."""
    reading = profile.readings["number"]
    if not reading.first_stray:
        return
    spellings = [text.strip() for text in profile.tally.rows]
    bounds = sum(_BOUND.fullmatch(text) is not None for text in spellings)
    if not (bounds or reading.rows):
        return
    if len(spellings) <= FEW_LEVELS:  # Levels such as 1, 2 and >2 are whole, or repeat.
        lone = [text for text, n in profile.tally.rows.items() if n == 1]
        if not bounds or sum(_FRACTION.fullmatch(text.strip()) is not None for text in lone) < 3:
            return
    words = sum(number_in(text.replace(",", "")) is None for text in spellings)
    if words <= 3 or (bounds and words - bounds < 0.2 * len(spellings)):
        raise not_a_number(name, *reading.first_stray, notation, at_fit=True)


def _holds_numbers(name: str, profile: ColumnProfile, notation: Notation) -> bool:
    reading, spellings = profile.readings["number"], profile.tally.rows
    if not _fits_most(reading, profile.tally):
        return False
    if reading.strays:
        if reading.first_stray and _strays_are_slips(reading, profile.tally):
            value, place = reading.first_stray
            raise not_a_number(name, value, place, notation, at_fit=True)
        return False
    if notation.untyped:
        return True
    # In a frame, digits held as text are codes, unless a missing-value marker is why they are text.
    fractions = len(spellings) > FEW_LEVELS and not all(s.strip().isdigit() for s in spellings)
    return fractions or reading.missing.rows > profile.missing.rows


def _fits_most(reading: NumberStats, tally: Tally) -> bool:
    """Most rows, or else most spellings: many rows may share one word, such as "absent"."""
    if reading.rows > reading.strays:
        return True
    if not reading.rows or len(tally.rows) <= FEW_LEVELS or tally.step > 1:
        return False
    words = sorted(
        (n for text, n in tally.rows.items() if not re.search(r"\d", text)), reverse=True
    )
    return sum(words[:3]) >= reading.strays


def _strays_are_slips(reading: NumberStats, tally: Tally) -> bool:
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
    if not _fits_most(best, profile.tally) or _only_resemble_months(best, profile.tally):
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


def _only_resemble_months(reading: NumberStats, tally: Tally) -> bool:
    """Seasons such as 2010-11, days such as Apr-20, and bands that a spreadsheet made Oct-14."""
    if len(tally.rows) > _MOST_MONTHS:
        return False
    spellings = [fold(text) for text in tally.rows]
    months = [text for text in spellings if re.search(MONTH_ALONE, text)]
    if not months:
        return False
    if reading.strays and len(spellings) <= FEW_LEVELS:
        return True
    if all(re.fullmatch(r"\d{4}[-/]\d\d", text) for text in months):
        return all((int(text[:4]) + 1) % 100 == int(text[5:]) for text in months)
    ends = {int(text[-2:]) for text in months if re.fullmatch(r"[a-z]+-\d\d", text)}
    if not ends or min(ends) < 1 or max(ends) > 31:
        return False
    return max(ends) - min(ends) >= 20 or len({text[:3] for text in months}) < min(len(ends), 3)


def _refuse_measurements(name: str, tally: Tally, notation: Notation) -> None:
    """Measurements such as "12 kg" would otherwise pass for levels, or for identifiers."""
    if len(tally.rows) <= FEW_LEVELS:
        return
    found = [match for text in tally.rows if (match := _MEASUREMENT.fullmatch(text.strip()))]
    units = {fold(match[1]): match[0] for match in found if match[1]}
    if len(found) <= 0.9 * len(tally.rows) or len(units) > 2 or _are_masked(tally):
        return
    levels = f"treat the values as levels with {as_levels(name)}"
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


def _are_masked(tally: Tally) -> bool:
    """Codes with their last digits hidden, such as the postcode 860xx, have one length."""
    lengths = [len(text) for text in map(str.strip, tally.rows) if _MASKED.fullmatch(text)]
    return len(set(lengths)) == 1 and len(lengths) > len(tally.rows) / 2 and lengths[0] > 3


def feature_of(name: str, kind: Kind, profile: ColumnProfile, notation: Notation) -> Feature:
    if kind == "category":
        return category_of(name, profile, notation)
    reading = _reading_as(kind, profile)
    fill = min(max(reading.total / reading.weight, reading.low), reading.high)
    values = name, fill, reading.low, reading.high, reading.missing.rows
    if kind == "dmy" or kind == "mdy":
        return Number(*values, "date", kind)
    if kind == "date" or kind == "compact":
        return Number(*values, "date", written="plain" if kind == "date" else kind)
    written = _written(profile.tally) if profile.tally.rows else "plain"
    if profile.source == "text" and not notation.untyped:
        return Number(*values, "text", written=written)
    return Number(*values, written=written)


def _written(tally: Tally) -> Written:
    numbers = [text for text in islice(tally.rows, 200) if re.search(r"\d", text)]
    if any("%" in text for text in numbers):
        return "percent"
    return "formatted" if any(number_in(text) is None for text in numbers) else "plain"


def missing_of(kind: Kind, profile: ColumnProfile) -> MissingCells:
    return profile.missing if kind == "category" else _reading_as(kind, profile).missing


def _reading_as(kind: Kind, profile: ColumnProfile) -> NumberStats:
    if kind == "date":
        return profile.readings["dmy" if profile.source == "text" else "number"]
    return profile.readings[kind]

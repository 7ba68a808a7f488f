"""How missing values, numbers and dates are written as text."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.errors import DataError
from oddsmith.io.spelling import DateOrder, fold
from oddsmith.io.style import FileStyle
from oddsmith.io.text import (
    FEW_SPELLINGS,
    among,
    by_loop,
    folded,
    groups,
    matching,
    normalized,
    replaced,
    trimmed,
)
from oddsmith.io.value_labels import ValueLabels
from oddsmith.notices import option
from oddsmith.typedefs import Floats, Mask

MISSING_MARKERS = ("NA", "n/a", "N/A", "#N/A", "?")
# These might be levels, so they are gaps only among numbers, and in a target that can spare them.
WEAK_MARKERS = ("NULL", "null", "<NA>", "\\N", ".", "nan", "NaN")
COMPACT_DATES = (1900_01_01, 2099_12_31)


@dataclass(frozen=True)
class Notation:
    in_file: bool = False  # There, the missing-value markers hold for categories too.
    untyped: bool = False  # A CSV file has nothing but text. A frame's is text on purpose.
    missing_markers: tuple[str, ...] = MISSING_MARKERS
    decimal: str = "."
    date_order: DateOrder | None = None
    decimal_known: bool = True  # If not, no number has shown the mark, and it is taken to be ".".
    doubt: tuple[str, str] | None = None  # Then a value such as 1.250, and its place.
    style: FileStyle | None = field(default=None, compare=False)  # For a model to remember.
    value_labels: Mapping[str, ValueLabels] = field(default_factory=dict, compare=False)

    @property
    def own_markers(self) -> tuple[str, ...] | None:
        """The missing-value markers, if the user chose them."""
        return None if self.missing_markers == MISSING_MARKERS else self.missing_markers

    @cached_property
    def numeric_markers(self) -> list[float]:
        """The missing-value markers that are numbers, such as -999."""
        return [
            float(text) for text in self.missing_markers if re.fullmatch(r"-?\d+(\.\d*)?", text)
        ]

    @property
    def weak_markers(self) -> tuple[str, ...]:
        return WEAK_MARKERS if self.own_markers is None else ()

    @property
    def gaps_among_numbers(self) -> tuple[str, ...]:
        """Folded spellings."""
        markers = "", "nan", *self.missing_markers, *self.weak_markers
        return tuple(dict.fromkeys(map(fold, markers)))

    def marks_missing(self, text: pl.Series) -> Mask:
        """Which spellings are missing values in a column of numbers or dates."""
        return among(folded(text), self.gaps_among_numbers)


def could_be_numeric(text: pl.Series, decimal: str) -> bool:
    """Whether any spelling starts as a number or a date does. Most categories have none.

    Very many spellings, as identifiers have, are judged by an even sample.
    """
    if len(text) > 50 * FEW_SPELLINGS:
        some = text.gather(np.arange(0, len(text), len(text) // FEW_SPELLINGS))
        return not np.isnan(parse_numbers(some, decimal)).all() or parse_dates(some) is not None
    return bool(matching(text, _NUMERIC_START).any())


def parse_numbers(text: pl.Series, decimal: str) -> Floats:
    """Each spelling's value, or NaN. Grouped digits, currencies, 5% and (5) are understood."""
    text = trimmed(text)
    values = _floats(text if decimal == "." else replaced(replaced(text, r"\.", "_"), ",", "."))
    rest = np.flatnonzero(np.isnan(values))
    rest = rest[matching(text.gather(rest), r"^\W*\d(?:\d|[^\w:/])*$")]
    if len(rest):
        values[rest] = _parse_formatted(text.gather(rest), decimal)
    return values


def _floats(text: pl.Series) -> Floats:
    return text.cast(pl.Float64, strict=False).to_numpy(writable=True)


def _parse_formatted(text: pl.Series, decimal: str) -> Floats:
    group = "[, '’]" if decimal == "." else "[. '’]"
    digits = rf"(?:[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[0-9]*)(?:[{decimal}][0-9]+)?"
    text = replaced(normalized(text, "NFKC"), "[−–]", "-")
    text = replaced(text, rf"^(.*?) ?[{_currency_signs()}] ?", r"\1")
    text = replaced(text, r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
    plain = replaced(replaced(replaced(text, group, ""), ",", "."), "%", "e-2")
    return np.where(matching(text, rf"^[-+]?{digits} ?%?$"), _floats(plain), np.nan)


@cache
def _currency_signs() -> str:
    return "".join(sign for sign in map(chr, range(0x20000)) if unicodedata.category(sign) == "Sc")


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SHORT_MONTH = "|".join(_MONTHS)
_MONTH = rf"(?:{_SHORT_MONTH})[a-z]*"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_NUMERIC_START = rf"(?i)^\W*(?:(?:{_MONTH}|{_WEEKDAY})(?:\W.*)?)?\d"
_DATE = (
    rf"^(?:{_WEEKDAY},? )?"
    rf"(?:(?P<a_year>[0-9]{{4}})|(?P<a>[0-9]{{1,2}})|(?P<a_month>{_SHORT_MONTH})[a-z]*)"
    r"(?:st|nd|rd|th)?(?:[-/ ]|[.年년] ?)"
    rf"(?:(?P<b>[0-9]{{1,2}})|(?P<b_month>{_SHORT_MONTH})[a-z]*)"
    r"(?:st|nd|rd|th)?(?:[-/ ]|[.,月월] ?)"
    r"(?:(?P<c_year>[0-9]{4})|(?P<c>[0-9]{2})|(?P<c_day>[0-9]))[.日일]?"
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))? ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?$"
)
_MONTH_NAME = (
    rf"{_SHORT_MONTH}|january|february|march|april|june|july|august|sept|september|october|"
    "november|december"
)
_YEAR = "(?:19|20)[0-9][0-9]"
_MONTHS_ALONE = {  # Each is its first day. A spreadsheet writes April 2020 as Apr-20.
    rf"^({_MONTH_NAME})\.?[-/ ,]*({_YEAR})$": r"1-\1-\2",
    rf"^({_MONTH_NAME})-([0-9][0-9])$": r"1-\1-\2",
    rf"^({_YEAR})[-/ ]?({_MONTH_NAME})$": r"\1-\2-1",
    rf"^({_YEAR})-(0[1-9]|1[0-2])$": r"\1-\2-1",  # 2020-1 is as often a semester.
    rf"^({_YEAR})[/m](0?[1-9]|1[0-2])$": r"\1-\2-1",
    rf"^(0?[1-9]|1[0-2])[-/]({_YEAR})$": r"\2-\1-1",
}
MONTH_ALONE = "|".join(_MONTHS_ALONE)
_NO_DATE = r"^[\d ]+$|^\d\.\d+\.\d\d$|^\d\d\.\d\.\d\d$"  # Lists of numbers, and versions.


def parse_dates(text: pl.Series) -> dict[DateOrder, Floats] | None:
    """Days since 1970 in UTC, or NaN, under each reading of 01/02/2024. None if none is a date."""
    if not by_loop(text) and (iso := _iso_times(text)) is not None:
        return {"dmy": iso, "mdy": iso}
    if matching(text := folded(text), MONTH_ALONE).any():
        for pattern, template in _MONTHS_ALONE.items():
            text = replaced(text, pattern, template)
    text = trimmed(replaced(text, rf"^(\d\d?)({_MONTH})(\d+):?", r"\1-\2-\3 "))  # SAS
    dated = matching(text, _DATE) & ~matching(text, _NO_DATE)
    if not dated.any():
        return None
    fields = groups(text, _DATE)
    clock = np.where(dated, _seconds(fields) / 86_400, np.nan)
    day_first, month_first = _days(fields)
    return {"dmy": day_first + clock, "mdy": month_first + clock}


def compact_dates(values: Floats) -> Floats:
    """Days since 1970 of numbers such as 20240302, or NaN."""
    whole = (values >= COMPACT_DATES[0]) & (values <= COMPACT_DATES[1]) & (values == values.round())
    year, rest = np.divmod(np.where(whole, values, 0).astype(np.int64), 10_000)
    return np.where(whole, _calendar_days(year, *np.divmod(rest, 100)), np.nan)


def _calendar_days(year: NDArray[Any], month: NDArray[Any], day: NDArray[Any]) -> Floats:
    """Days since 1970, or NaN if there is no such date."""
    valid = (month >= 1) & (month <= 12) & np.isfinite(year + day)
    first = np.where(valid, 12 * (year - 1970) + month - 1, 0).astype(np.int64).astype("M8[M]")
    days = first.astype("M8[D]") + np.where(valid, day - 1, 0).astype(np.int64)
    return np.where(valid & (days.astype("M8[M]") == first), days.astype(np.float64), np.nan)


def _iso_times(text: pl.Series) -> Floats | None:
    """The short cut for a long column of time stamps as databases write them."""
    if not (first := re.fullmatch(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:[\d.]+(Z?)", text[0])):
        return None
    pattern = f"%Y-%m-%d{first[1]}%H:%M:%S%.f{first[2]}"
    times = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    if text.filter(times.is_null()).str.contains(r"\d").any():
        return None
    return (times.to_physical() / 86_400e6).to_numpy()


def _days(fields: Mapping[str, pl.Series]) -> tuple[Floats, Floats]:
    """With the day first, and with the month first, where the spelling leaves that open."""
    a_year, a, b, c_year, c, c_day = (
        _floats(fields[name]) for name in ("a_year", "a", "b", "c_year", "c", "c_day")
    )
    a_month, b_month = _month_numbers(fields["a_month"]), _month_numbers(fields["b_month"])
    year = np.fmax(c_year, c + np.where(c < 69, 2000, 1900))  # As POSIX has it.
    middle = np.fmax(b, b_month)  # One of each pair is NaN, which fmax passes over.
    fixed = np.fmax(
        _calendar_days(a_year, middle, np.fmax(c, c_day)),
        _calendar_days(year, np.fmax(a_month, b_month), np.fmax(a, b)),
    )
    return np.fmax(fixed, _calendar_days(year, b, a)), np.fmax(fixed, _calendar_days(year, a, b))


def _month_numbers(names: pl.Series) -> Floats:
    if names.null_count() == len(names):
        return np.full(len(names), np.nan)
    return np.select([among(names, [month]) for month in _MONTHS], range(1, 13), np.nan)


def _seconds(fields: Mapping[str, pl.Series]) -> Floats:
    hour, minute, second, zone_hour, zone_minute = np.nan_to_num(
        [_floats(fields[name]) for name in ("hour", "minute", "second", "zone_hour", "zone_minute")]
    )
    am, pm = among(fields["half"], ["am"]), among(fields["half"], ["pm"])
    hours = np.where(am | pm, hour % 12 + 12 * pm, hour)
    zone = zone_hour * 60 + zone_minute
    minutes = minute + np.where(among(fields["sign"], ["-"]), zone, -zone)
    seconds: Floats = hours * 3600 + minutes * 60 + second
    return seconds


def ambiguous_mark(value: str, place: str) -> DataError:
    setting = option("DataFile(path, decimal=...)", "--decimal")
    return DataError(
        f"`{value}` on {place} could have a decimal mark or a thousands mark. Say whether "
        f"decimals follow `.` or `,` with {setting}."
    )

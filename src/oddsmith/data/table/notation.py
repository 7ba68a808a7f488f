"""How gaps, numbers and dates are written as text."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from oddsmith.data.table.schema import OUTER_SPACES, DateOrder, fold
from oddsmith.numeric.types import Floats, Mask

GAP_MARKERS = ("NA", "n/a", "N/A", "#N/A", "?")
COMPACT_DATES = (1900_01_01, 2099_12_31)
FEW_SPELLINGS = 1000  # Below it, a Python loop beats a call into Polars.


@dataclass(frozen=True)
class Notation:
    in_file: bool = False  # There, the gap markers hold for categories too.
    untyped: bool = False  # A CSV file has nothing but text. A frame's is text on purpose.
    gap_markers: tuple[str, ...] = GAP_MARKERS
    decimal: str = "."
    date_order: DateOrder | None = None
    decimal_known: bool = True  # If not, no number has shown the mark, and it is taken to be ".".
    doubt: tuple[str, str] | None = None  # Then a value such as 1.250, and its place.

    @property
    def own_markers(self) -> tuple[str, ...] | None:
        """The gap markers, if the user chose them."""
        return None if self.gap_markers == GAP_MARKERS else self.gap_markers

    @cached_property
    def numeric_markers(self) -> list[float]:
        """The gap markers that are numbers, such as -999."""
        return [float(text) for text in self.gap_markers if re.fullmatch(r"-?\d+(\.\d*)?", text)]

    def marks_gap(self, text: pl.Series) -> Mask:
        """Which spellings are gaps in a column of numbers or dates."""
        markers = {"", "nan", *map(fold, self.gap_markers)}
        if len(text) < FEW_SPELLINGS:
            return np.array([fold(spelling) in markers for spelling in text.to_list()], bool)
        return text.str.strip_chars(OUTER_SPACES).str.to_lowercase().is_in(markers).to_numpy()


def could_be_numeric(text: pl.Series, decimal: str) -> bool:
    """Whether any spelling starts as a number or a date does. Most categories have none.

    Very many spellings, as identifiers have, are judged by an even sample.
    """
    if len(text) < FEW_SPELLINGS:
        return any(map(_NUMERIC_START.match, text.to_list()))
    if len(text) > 50 * FEW_SPELLINGS:
        some = text.gather_every(len(text) // FEW_SPELLINGS)
        return not np.isnan(parse_numbers(some, decimal)).all() or parse_dates(some) is not None
    return bool(text.str.contains(_NUMERIC_START.pattern).any())


def parse_numbers(text: pl.Series, decimal: str) -> Floats:
    """Each spelling's value, or NaN. Grouped digits, currencies, 5% and (5) are understood."""
    text = text.str.strip_chars(OUTER_SPACES)
    plain = text if decimal == "." else text.str.replace_many([".", ","], ["_", "."])
    values = plain.cast(pl.Float64, strict=False).to_numpy(writable=True)
    rest = np.flatnonzero(np.isnan(values) & text.str.contains(r"^\W*\d[\d\W--:/]*$").to_numpy())
    if len(rest):
        values[rest] = _parse_formatted(text.gather(rest), decimal)
    return values


def _parse_formatted(text: pl.Series, decimal: str) -> Floats:
    group = "[, '’]" if decimal == "." else "[. '’]"
    digits = rf"(?:[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[0-9]*)(?:[{decimal}][0-9]+)?"
    cell = (
        pl.first()
        .str.normalize("NFKC")
        .str.replace_all("[−–]", "-")
        .str.replace(r" ?\p{Sc} ?", "")
        .str.replace(r"^\((.*)\)$|^(.*\d)-$", "-${1}${2}")
    )
    number = cell.str.extract(rf"^([-+]?{digits}) ?%?$").str.replace_all(group, "")
    number = number.str.replace(",", ".", literal=True)
    number += pl.when(cell.str.ends_with("%")).then(pl.lit("e-2")).otherwise(pl.lit(""))
    return text.to_frame().select(number.cast(pl.Float64, strict=False)).to_series().to_numpy()


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_NUMERIC_START = re.compile(rf"(?i)^\W*(?:(?:{_MONTH}|{_WEEKDAY})\W.*)?\d")
_DATE = (
    rf"^(?:{_WEEKDAY},? )?"
    rf"(?<a>[0-9]{{4}}|[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?(?:[-/ ]|[.年년] ?)"
    rf"(?<b>[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?(?:[-/ ]|[.,月월] ?)"
    r"(?<c>[0-9]{4}|[0-9]{1,2})[.日일]?"
    r"(?:(?:t|,? +)(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?::(?<second>[0-9]{2}(?:\.[0-9]+)?))?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?<sign>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
_NO_DATE = r"^[\d ]+$|^\d\.\d+\.\d\d$|^\d\d\.\d\.\d\d$"  # Lists of numbers, and versions.


def parse_dates(text: pl.Series) -> dict[DateOrder, Floats] | None:
    """Days since 1970 in UTC, or NaN, under each reading of 01/02/2024. None if none is a date."""
    if len(text) >= FEW_SPELLINGS and (iso := _iso_times(text)) is not None:
        return {"dmy": iso, "mdy": iso}
    text = text.str.strip_chars(OUTER_SPACES).str.to_lowercase()
    text = text.str.replace(rf"^(\d\d?)({_MONTH})(\d+):?", "$1-$2-$3 ").str.strip_chars_end()  # SAS
    dated = (text.str.contains(_DATE) & ~text.str.contains(_NO_DATE)).to_numpy()
    if not dated.any():
        return None
    fields = text.str.extract_groups(_DATE).struct.unnest()
    clock = np.where(dated, fields.select(_seconds()).to_series().to_numpy() / 86_400, np.nan)
    days = fields.select(dmy=_days(day_first=True), mdy=_days(day_first=False))
    return {"dmy": days["dmy"].to_numpy() + clock, "mdy": days["mdy"].to_numpy() + clock}


def compact_dates(values: Floats) -> Floats:
    """Days since 1970 of numbers such as 20240302, or NaN."""
    whole = (values >= COMPACT_DATES[0]) & (values <= COMPACT_DATES[1]) & (values == values.round())
    year, rest = np.divmod(np.where(whole, values, 0).astype(np.int64), 10_000)
    month, day = np.divmod(rest, 100)
    first = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    days = first.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == first)
    return np.where(valid, days.astype(np.float64), np.nan)


def _iso_times(text: pl.Series) -> Floats | None:
    """The short cut for a long column of time stamps as databases write them."""
    if not (first := re.fullmatch(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:[\d.]+(Z?)", text[0])):
        return None
    pattern = f"%Y-%m-%d{first[1]}%H:%M:%S%.f{first[2]}"
    times = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    if text.filter(times.is_null()).str.contains(r"\d").any():
        return None
    return (times.to_physical() / 86_400e6).to_numpy()


def _days(*, day_first: bool) -> pl.Expr:
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    year_first = a.str.contains("^[0-9]{4}$")
    month_first = a.str.contains("^[a-z]") | (
        ~year_first & b.str.contains("^[0-9]") & (not day_first)
    )
    century = pl.when(c < "69").then(pl.lit("20")).otherwise(pl.lit("19"))  # As POSIX has it.
    year = (
        pl.when(year_first)
        .then(a)
        .when(c.str.len_bytes() == 2)
        .then(century + c)
        .when(c.str.len_bytes() == 4)
        .then(c)
    )
    numbers = [str(number) for number in range(1, 13)]
    month = pl.when(month_first).then(a).otherwise(b).str.head(3).replace(_MONTHS, numbers)
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    date = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    return date.to_physical().cast(pl.Float64)


def _seconds() -> pl.Expr:
    def field(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half")
    hour = pl.when(half.is_null()).then(field("hour"))
    hours = hour.otherwise(field("hour") % 12 + 12 * (half == "pm").cast(pl.Float64))
    zone = field("zone_hour") * 60 + field("zone_minute")
    minutes = field("minute") + pl.when(pl.col("sign") == "-").then(zone).otherwise(-zone)
    return hours * 3600 + minutes * 60 + field("second")

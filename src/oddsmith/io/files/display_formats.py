"""Stata, SPSS and SAS store dates as numbers. Only a column's display format tells."""

import re
from datetime import date

import polars as pl

from oddsmith.io.files.excel import whole_if_exact

_SECOND, _DAY = 10**6, 86_400 * 10**6  # In microseconds.
_FARTHEST = 3_000_000 * _DAY  # About the year 10000.
_EPOCHS = {"Stata": date(1960, 1, 1), "SAS": date(1960, 1, 1), "SPSS": date(1582, 10, 14)}
_PERIODS = {"w": 52, "m": 12, "q": 4, "h": 2}  # In a year, for Stata.
_SAS_MOMENTS = r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM\w*|\w+8601D[NTXZ]"
_SAS_DAYS = (
    r"(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|DATE|MONYY|YYMON|JULIAN|NLDATE\w*|\w+8601DA"
    r"|(WEEK|WORD)DAT[EX]|EURDF(DD|DE|MY|WDX|WKX)|DAY|DOWNAME|MONNAME|MONTH|QTRR?|WEEKDAY|YEAR"
)
_SAS_TIMES = r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|\w+8601(T[MXZ]|LZ)"
_SAS_PLAIN = (
    r"\$|\$?(BESTD?|[DEFZ]|CHAR|UPCASE|HEX|(COMMA|DOLLAR|EURO|NUM)X?|PERCENTN?|PVALUE|NL\w+)?"
)
_UNITS: dict[str, list[tuple[str, int, type[pl.DataType]]]] = {
    "Stata": [(r"%-?t?d.*", _DAY, pl.Date), (r"%-?t[cC].*", 1000, pl.Datetime)],
    "SPSS": [
        (r"[AEJS]?DATE|QYR|MOYR|WKYR", _SECOND, pl.Date),
        (r"DATETIME|YMDHMS", _SECOND, pl.Datetime),
        (r"[DM]?TIME", _SECOND, pl.Duration),
    ],
    "SAS": [
        (_SAS_DAYS, _DAY, pl.Date),
        (_SAS_MOMENTS, _SECOND, pl.Datetime),
        (_SAS_TIMES, _SECOND, pl.Duration),
    ],
}


def with_display_format(series: pl.Series, shown: str | None, program: str) -> pl.Series:
    """Dates as dates, and whole numbers, which most of these files store as floats, as integers."""
    if not series.dtype.is_numeric():
        return series
    shown = shown or ""
    if program != "Stata":
        shown = bare_name(shown)
    elif period := re.match(r"%-?t([wmqh])", shown):
        return _period_starts(series, _PERIODS[period[1]])
    for pattern, unit, dtype in _UNITS[program]:
        if re.fullmatch(pattern, shown):
            origin = 0 if dtype is pl.Duration else (_EPOCHS[program] - date(1970, 1, 1)).days
            ticks = (series.cast(pl.Float64) + origin * (_DAY // unit)) * unit
            ticks = ticks.set(ticks.abs() > _FARTHEST, None).round().cast(pl.Int64, strict=False)
            return ticks.cast(
                pl.Duration("us") if dtype is pl.Duration else pl.Datetime("us")
            ).cast(dtype)
    return whole_if_exact(series)


def bare_name(shown: str) -> str:
    """An SPSS or SAS format without its width."""
    return shown.upper().rstrip("0123456789.")


def is_custom(shown: str) -> bool:
    """Whether a SAS format's name is none of the usual ones, and so is that of value labels."""
    return not any(
        re.fullmatch(p, shown) for p in (_SAS_PLAIN, _SAS_DAYS, _SAS_MOMENTS, _SAS_TIMES)
    )


def _period_starts(series: pl.Series, in_year: int) -> pl.Series:
    """Stata counts weeks, months, quarters and half-years from 1960."""
    periods = pl.lit(series.cast(pl.Int32, strict=False))
    year, within = 1960 + periods // in_year, periods % in_year
    if in_year == _PERIODS["w"]:
        starts = pl.date(year, 1, 1) + pl.duration(weeks=within)
    else:
        starts = pl.date(year, 1 + within * (12 // in_year), 1)
    return pl.select(starts).to_series().alias(series.name)

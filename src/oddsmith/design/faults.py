"""The errors for a value that does not suit its column, at `fit` and when scoring."""

import re

from oddsmith.errors import DataError
from oddsmith.io.notation import Notation
from oddsmith.notices import option


def not_a_number(
    name: str, value: str, place: object, notation: Notation, *, at_fit: bool = False
) -> DataError:
    remedy = "make it a gap"
    if notation.in_file:
        remedy = f"list it as a gap with {option('DataFile(path, na=[...])', '--na')}"
    shown = value if value.isprintable() else repr(value)[1:-1]
    message = f"`{name}` holds numbers, but {place} has `{shown[:60]}`. Correct it, or {remedy}."
    if notation.in_file and re.fullmatch(r"[-+ ]*\d*[.,][\d.,]+ *", value):
        setting = option("DataFile(path, decimal=...)", "--decimal")
        message += f" The decimal mark was taken to be `{notation.decimal}`; {setting} sets it."
    if re.match(r"\s*[<>≤≥]", value):
        message += " For a limit of detection, write a number, and mark such rows in a column."
    if at_fit:
        message += f" If the values are codes, use {as_levels(name)}."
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


def unreadable_dates(name: str, example: str) -> DataError:
    return DataError(
        f"`{name}` seems to hold dates, but `{example[:60]}` is in no spelling that is known. "
        f"Write them as YYYY-MM-DD, or treat them as levels with {as_levels(name)}."
    )


def _date_order() -> str:
    return option('DataFile(path, date_order="dmy" or "mdy")', "--date-order dmy or mdy")


def as_levels(name: str) -> str:
    return option(f"categorical=[{name!r}]", f"--categorical {name}")

"""Which mark starts a file's decimals. 1,234 and 1.234 show nothing, as either could group."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import polars as pl

from oddsmith.io.notation import Notation, ambiguous_mark

_EITHER_MARK = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_DECIMALS = {
    ".": re.compile(
        r"\d*\.\d+(?:[eE][-+]?\d+)?|\d{1,3}(?:[, '’]\d{3})+\.\d+|\d{1,3}(?:,\d{3}){2,}"
    ),
    ",": re.compile(r"\d*,\d+(?:[eE][-+]?\d+)?|\d{1,3}(?:[. '’]\d{3})+,\d+|\d{1,3}(?:\.\d{3}){2,}"),
}
_MARKED = r"^\W*(?:[\d\s'’]*[.,]\d+|\d{1,3}(?:[.,\s'’]\d{3})+[.,]\d+)\W*$"
_SAMPLE_ROWS = 200


def with_mark(
    notation: Notation,
    rows: Iterable[tuple[int, Sequence[str]]],
    separator: str,
    locate: Callable[[int], str],
    usual: str | None = None,
) -> Notation:
    """The notation with the mark that most of these numbered rows show, unless it has one.

    The `usual` mark settles a doubt only as a decimal mark: a wrong guess at thousands costs more.
    """
    if notation.decimal_known:
        return notation
    votes, unsure = {".": 0, ",": 0}, None
    pointed: dict[int, tuple[int, str]] = {}
    whole, shown = set(), set()
    for row, cells in rows:
        for column, cell in enumerate(cells[:200]):
            digits = cell.strip("-+−()$€£¥% \xa0").replace("\xa0", " ").replace("\u202f", " ")
            if digits.isdecimal():
                whole.add(column)
            elif not _EITHER_MARK.fullmatch(digits):
                for mark, pattern in _DECIMALS.items():
                    votes[mark] += bool(pattern.fullmatch(digits))
            elif "," in digits or separator == ";":
                unsure = unsure or (row, cell)
                shown.add(digits[-4])
            elif separator != ",":
                shown.add(".")
                pointed.setdefault(column, (row, cell))
        if abs(votes["."] - votes[","]) > 100:
            break
    # 1.250 alone is a decimal, but beside 950 it may well be a thousand.
    unsure = unsure or next((pointed[column] for column in pointed if column in whole), None)
    if usual and shown == {usual} and not any(votes.values()):
        return replace(notation, decimal=usual, decimal_known=True, doubt=None)
    if unsure and votes["."] == votes[","]:
        raise ambiguous_mark(unsure[1], locate(unsure[0]))
    if votes[","] > votes["."] and not (separator == "," and votes["."]):
        return replace(notation, decimal=",", decimal_known=True, doubt=None)
    if votes["."] or separator == ",":
        return replace(notation, decimal_known=True, doubt=None)
    for row, cell in pointed.values():
        return replace(notation, doubt=notation.doubt or (cell, locate(row)))
    return notation


def telling_rows(frame: pl.DataFrame) -> list[tuple[int, list[str]]]:
    """The first rows of the text columns, and the first in which a number has a mark."""
    text = frame.select(pl.col(pl.String).fill_null(""))
    if not text.width:
        return []
    marked = text.select(pl.any_horizontal(pl.all().str.contains(_MARKED))).to_series()
    if not (found := marked.arg_true().head(_SAMPLE_ROWS).to_list()):
        return []
    rows = sorted({*range(min(text.height, _SAMPLE_ROWS)), *found})
    return list(zip(rows, map(list, text[rows].iter_rows()), strict=True))

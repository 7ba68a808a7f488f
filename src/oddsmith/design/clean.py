"""Applying a schema: clean each column, then lay the columns out as a design."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import accumulate

import numpy as np

from oddsmith.design.columns import Category, Cleaned, Feature, Number
from oddsmith.design.faults import ambiguous_dates, not_a_date, not_a_number
from oddsmith.design.levels import number_in
from oddsmith.design.profile import first_row, refuse_infinity
from oddsmith.design.schema import Schema
from oddsmith.design.terms.term import CleanTable
from oddsmith.errors import DataError
from oddsmith.io.columns import Column, Numbers, Words, any_of, as_words
from oddsmith.io.notation import compact_dates, parse_dates, parse_numbers
from oddsmith.io.spelling import fold
from oddsmith.io.table import LONG, Table
from oddsmith.io.text import among, trimmed
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.dense import Dense
from oddsmith.typedefs import Floats, Mask, Matrix

_MISSING, _UNSEEN = -1, -2


def clean(schema: Schema, table: Table, threads: int = 1) -> CleanTable:
    cleaned = table.each(partial(clean_column, table), [*schema.columns], threads)
    return CleanTable(schema.named, dict(zip(schema.named, cleaned, strict=True)), table)


def clean_column(table: Table, feature: Feature) -> Cleaned:
    if isinstance(feature, Category):
        return _level_codes(feature, as_words(table.column(feature.name, as_text=True)), table)
    raw = table.column(feature.name)
    column = raw if isinstance(raw, Numbers) else as_numbers(raw, table, feature)
    if column is raw and feature.source == "date" and column.source != "date":
        days = compact_dates(column.values)
        if np.array_equal(np.isnan(days), np.isnan(column.values)):
            column = Numbers(days, "date")
    finite = math.isfinite(column.total)
    if not finite:
        refuse_infinity(column, table, feature.name)
    if column is raw and (feature.source == "date") != (column.source == "date"):
        _refuse_other_kind(column, feature)
    if finite or column.missing is None:
        return Cleaned(column.values, as_given=column is raw)
    return Cleaned(
        np.where(column.missing, np.float64(feature.fill), column.values), column.missing
    )


def _refuse_other_kind(column: Numbers, feature: Number) -> None:
    if not np.isnan(column.values).all():
        then, now = ("dates", "numbers") if feature.source == "date" else ("numbers", "dates")
        raise DataError(
            f"`{feature.name}` held {then} when the model was fitted, but holds {now} here. "
            f"Convert it to {then}."
        )


def as_numbers(column: Column, table: Table, feature: Number | str) -> Numbers:
    """A column that must hold numbers, or the feature's dates, however it is stored."""
    if isinstance(column, Numbers):
        return column
    name = feature if isinstance(feature, str) else feature.name
    if (labels := table.value_labels(name)) and labels.are_numbers:
        return Numbers(labels.numbers(column, name))
    marked = table.notation.marks_missing(column.spellings)
    needed = ~marked & (column.counts() > 0)
    dated = isinstance(feature, Number) and feature.source == "date"
    if isinstance(feature, Number) and dated:
        values = _days(column, needed, table, feature)
    elif column.source == "boolean":
        values = np.array([0.0, 1.0])
    else:
        values = parse_numbers(column.spellings, table.notation.decimal)
    if (stray := needed & np.isnan(values)).any():
        row = first_row(column, stray)
        found = name, column.spellings[int(column.codes[row])], table.place(row)
        raise not_a_date(*found) if dated else not_a_number(*found, table.notation)
    return Numbers(column.by_row(np.where(needed, values, np.nan), np.nan, np.float64))


def _days(words: Words, needed: Mask, table: Table, feature: Number) -> Floats:
    readings = parse_dates(words.spellings)
    if readings is None:
        return compact_dates(parse_numbers(words.spellings, "."))
    if order := table.notation.date_order or feature.date_order:
        return readings[order]
    best, other = sorted(readings.values(), key=lambda days: int(np.isnan(days[needed]).sum()))
    if not np.isnan(other[needed]).any() and (differ := needed & (best != other)).any():
        raise ambiguous_dates(feature.name, words.spellings[int(differ.argmax())])
    return best


def _level_codes(feature: Category, words: Words, table: Table) -> Cleaned:
    keys = [fold(spelling) for spelling in words.spellings.to_list()]
    found = [feature.positions.get(key, _UNSEEN) for key in keys]
    if _UNSEEN in found and (feature.source != "text" or words.source == "number"):
        by_value = _positions_by_value(feature)
        values = parse_numbers(words.spellings, table.notation.decimal).tolist()
        found = [by_value.get(v, at) if at < 0 else at for v, at in zip(values, found, strict=True)]
    if _UNSEEN in found:  # A marker that is no level is missing in a frame too, as in an export.
        marked = among(trimmed(words.spellings), table.notation.missing_markers)
        found = [_MISSING if m and at < 0 else at for m, at in zip(marked, found, strict=True)]
    alias = ""
    if _UNSEEN in found and feature.synonyms:
        for at in np.flatnonzero(np.equal(found, _UNSEEN) & (words.counts() > 0)).tolist():
            if keys[at] in feature.synonyms:
                found[at], alias = feature.synonyms[keys[at]], words.spellings[at]
    codes = words.by_row(found, _MISSING, np.int32)
    if codes.min(initial=0) >= 0:
        return Cleaned(codes, alias=alias)
    missing, unseen = any_of(codes == _MISSING), any_of(codes == _UNSEEN)
    codes[codes < 0] = len(feature.levels)
    return Cleaned(codes, missing, unseen, alias=alias)


def _positions_by_value(feature: Category) -> Mapping[float | None, int]:
    """So that 1.0 finds the level "1" or "01", unless it could be either."""
    positions: dict[float | None, int] = {}
    for position, level in enumerate(feature.levels):
        value = float(level == "True") if feature.source == "boolean" else number_in(level)
        exact = value is not None and value not in positions and abs(value) < 2**53
        positions[value] = position if exact else _UNSEEN
    return positions


def design_of(schema: Schema, rows: CleanTable, threads: int = 1) -> Dense | Coded:
    coded = [term for term, span in schema.spans if span and term.shares]
    codes = [column for term in coded for column in term.encode(rows)]
    return schema.layout.design(_numbers(schema, rows, threads), codes)


def _numbers(schema: Schema, rows: CleanTable, threads: int) -> Matrix:
    """Rows × the design's columns that do not stay as codes."""
    table, terms = rows.source, [term for term in schema.terms if term.shares is None]
    shape = len(schema.layout.number_terms), table.n_rows
    if table.n_rows < LONG:
        columns = [column for term in terms for column in term.encode(rows)]
        return np.array(columns, np.float64).reshape(shape).T
    narrow = False
    if schema.is_raw and not schema.missing_indicators:
        numbers = {number.name: rows.columns[number.name] for number in schema.numbers}
        if (matrix := _shared_matrix(numbers, table)) is not None:
            return matrix
        narrow = all(column.values.dtype == np.float32 for column in numbers.values())
    out = np.empty(shape, np.float32 if narrow else np.float64)
    starts = [0, *accumulate(term.width for term in terms)]

    def write(index: int) -> None:
        for position, column in enumerate(terms[index].encode(rows), starts[index]):
            out[position] = column

    table.each(write, range(len(terms)), threads)
    return out.T


def _shared_matrix(columns: Mapping[str, Cleaned], table: Table) -> Matrix | None:
    """The frame's own memory, where it holds just the numbers that are needed."""
    as_given = all(c.as_given and c.values.dtype.kind == "f" for c in columns.values())
    owners = {id(column.values.base) for column in columns.values()}
    if table.matrix is None or table.rows is not None or len(owners) != 1 or not as_given:
        return None
    matrix = table.matrix([table.position(name) for name in columns])
    return matrix if matrix is not None and matrix.dtype.kind == "f" and matrix.flags.forc else None

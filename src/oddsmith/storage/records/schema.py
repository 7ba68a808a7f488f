"""The record of a schema: the raw columns, and the terms that are made of them."""

from typing import Literal, Self, TypeAlias

import numpy as np
from msgspec import field, structs

from oddsmith import limits
from oddsmith.design.columns import Category, Feature, LeftOut, Number
from oddsmith.design.schema import Schema
from oddsmith.design.settings import OnGap
from oddsmith.design.terms.product import check_size
from oddsmith.io.spelling import fold
from oddsmith.io.style import FileStyle
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.storage.records.base import Count, FloatArray, Record, check_rates, check_shape, need
from oddsmith.storage.records.terms import (
    RECORDS,
    FactorPositions,
    FactorRecord,
    Known,
    ProductRecord,
    TermRecord,
    check_once,
)

Reason: TypeAlias = Literal["identifier", "key", "unnamed", "empty", "one level"]


class NumberRecord(Record, frozen=True, tag_field="kind", tag="number"):
    name: str
    fill: float
    low: float
    high: float
    n_missing: Count
    source: Literal["number", "text", "date"]
    date_order: Literal["dmy", "mdy"] | None
    written: Literal["plain", "formatted", "percent", "compact"]

    def check(self) -> None:
        need(self.low <= self.high, f"{self.name}.low", "is above `high`")


class CategoryRecord(Record, frozen=True, tag_field="kind", tag="category"):
    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    n_missing: Count
    source: Literal["text", "number", "boolean"]
    n_respelled: Count

    def check(self) -> None:
        levels, part = self.levels, f"{self.name}.levels"
        need(0 < len(levels) <= limits.MOST_LEVELS, part, "is empty or too long")
        need(len(set(map(fold, levels))) == len(levels), part, "holds a level twice")
        check_rates(f"{self.name}.shares", len(levels), np.array(self.shares))
        if self.source == "number":
            need(np.isfinite([float(level) for level in levels]).all(), part, "holds no numbers")
        if self.source == "boolean":
            need(set(levels) <= {"False", "True"}, part, "holds more than False and True")


class ArrayRecord(Record, frozen=True, tag_field="kind", tag="array_columns"):
    low: FloatArray
    high: FloatArray

    def check(self) -> None:
        need(0 < self.low.size <= limits.MOST_ARRAY_TERMS, "schema", "has no usable width")
        check_shape("schema.low and high", (self.low.size,), self.low, self.high)
        need((self.low <= self.high).all(), "schema.low", "is above `high`")


class FileStyleRecord(Record, frozen=True):
    header: tuple[str, ...]
    captions: tuple[str, ...]
    headless_width: Count
    target: Count | None
    separator: str | None
    decimal: Literal[".", ","] | None
    encoding: str | None
    value_labels: bool


class SchemaRecord(Record, frozen=True):
    columns: tuple[NumberRecord | CategoryRecord, ...]
    terms: tuple[TermRecord | ArrayRecord, ...]
    factors: tuple[FactorRecord, ...] = ()
    left_out: dict[str, Reason] = field(default_factory=dict)
    offered: tuple[str, ...] = ()
    rows_without_target: Count = 0
    rows_incomplete: Count = 0
    from_array: bool = True
    missing_markers: tuple[str, ...] | None = None
    decimal_comma: bool = False
    on_gap: OnGap = "indicator"  # A model of format 1 fills a new gap, even under missing="raise".
    file_style: FileStyleRecord | None = None

    @classmethod
    def of(cls, schema: Schema) -> Self:
        if schema.ranges is not None:
            return cls((), (ArrayRecord(schema.ranges.low, schema.ranges.high),))
        factors: FactorPositions = {}
        terms = tuple(RECORDS[type(term)].of(term, factors) for term in schema.terms)
        return cls(
            columns=tuple(map(_column_record, schema.columns)),
            terms=terms,
            factors=tuple(factors),
            left_out={column.name: column.reason for column in schema.left_out},
            offered=schema.offered,
            rows_without_target=schema.rows_without_target,
            rows_incomplete=schema.rows_incomplete,
            from_array=schema.from_array,
            missing_markers=schema.missing_markers,
            decimal_comma=schema.decimal_comma,
            on_gap=schema.on_gap,
            file_style=FileStyleRecord(**vars(schema.file_style)) if schema.file_style else None,
        )

    def restored(self) -> Schema:
        if arrays := [term for term in self.terms if isinstance(term, ArrayRecord)]:
            need(len(self.terms) == 1, "terms", "has an array beside other terms")
            return Schema.of_array(Bounds(arrays[0].low, arrays[0].high))
        columns = tuple(map(_column, self.columns))
        known = Known.of(columns, self.factors)
        terms = [term for term in self.terms if not isinstance(term, ArrayRecord)]
        check_once("product", [frozenset(t.factors) for t in terms if isinstance(t, ProductRecord)])
        return Schema(
            columns=columns,
            terms=tuple(term.restored(known) for term in terms),
            left_out=tuple(LeftOut(*pair) for pair in self.left_out.items()),
            offered=self.offered,
            rows_without_target=self.rows_without_target,
            rows_incomplete=self.rows_incomplete,
            from_array=self.from_array,
            missing_markers=self.missing_markers,
            decimal_comma=self.decimal_comma,
            on_gap=self.on_gap,
            file_style=FileStyle(*structs.astuple(self.file_style)) if self.file_style else None,
        )

    def check(self, schema: Schema) -> None:
        """`schema` is this record, restored."""
        if schema.ranges is not None:
            ArrayRecord(schema.ranges.low, schema.ranges.high).check()
            return
        for column in self.columns:
            column.check()
        names = {column.name for column in self.columns}
        need(len(names) == len(self.columns), "columns", "names a column twice")
        offered, known = set(self.offered), {*names, *self.left_out}
        is_wider = self.from_array and offered > known  # A formula need not use a whole array.
        need(offered == known or is_wider, "offered", "differs from the columns")
        indicators = [term.marked for term in schema.missing_indicators]
        marked = [name for columns in indicators for name in columns]
        incomplete = {column.name for column in self.columns if column.n_missing}
        need(all(indicators), "terms", "has an empty term")
        need(
            len(incomplete.intersection(marked)) == len(marked), "terms", "marks the wrong columns"
        )
        need(len(set(self.terms)) == len(self.terms), "terms", "holds a term twice")
        check_size(schema.terms)
        need(schema.width <= limits.MOST_TABLE_TERMS, "schema", "has too many terms")
        need(schema.width or not self.columns, "schema", "has no usable width")


def _column_record(c: Feature) -> NumberRecord | CategoryRecord:
    if isinstance(c, Category):
        return CategoryRecord(c.name, c.levels, c.shares, c.n_missing, c.source, c.respelled)
    return NumberRecord(
        c.name, c.fill, c.low, c.high, c.n_missing, c.source, c.date_order, c.written
    )


def _column(r: NumberRecord | CategoryRecord) -> Feature:
    if isinstance(r, CategoryRecord):
        return Category(r.name, r.levels, r.shares, r.n_missing, r.source, r.n_respelled)
    return Number(r.name, r.fill, r.low, r.high, r.n_missing, r.source, r.date_order, r.written)

"""`Schema`: the raw columns that a model reads, and the terms that it makes of them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from oddsmith.design.arrays import as_design
from oddsmith.design.columns import Category, Feature, LeftOut, Number, NumberedColumns
from oddsmith.design.settings import OnGap
from oddsmith.design.terms.plain import ArrayColumns, Linear, MissingIndicator, plain_terms
from oddsmith.design.terms.product import Product
from oddsmith.design.terms.term import Term
from oddsmith.errors import DataError
from oddsmith.io.style import FileStyle
from oddsmith.matrix.coded import CodedCategory, Layout
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.sparse import Sparse
from oddsmith.typedefs import Indices, Mask


@dataclass(frozen=True)
class Schema:
    """All that is learnt from X. It holds no training rows."""

    columns: tuple[Feature, ...] | NumberedColumns
    terms: tuple[Term, ...]
    left_out: tuple[LeftOut, ...] = ()
    offered: tuple[str, ...] = ()  # A table's columns and those left out, in the table's order.
    rows_without_target: int = 0
    rows_incomplete: int = 0  # Dropped by missing="drop".
    from_array: bool = False  # The columns are x0, x1, ...
    missing_markers: tuple[str, ...] | None = None  # Given at `fit`. They hold in new data too.
    decimal_comma: bool = False  # Then 1.250 in a new file may well be over a thousand.
    on_gap: OnGap = "indicator"
    file_style: FileStyle | None = field(default=None, compare=False)  # Of the training file.

    @classmethod
    def of_array(cls, ranges: Bounds) -> Self:
        return cls(NumberedColumns(ranges), (ArrayColumns(len(ranges.low)),), from_array=True)

    # The raw columns

    @cached_property
    def named(self) -> Mapping[str, Feature]:
        return {column.name: column for column in self.columns}

    @cached_property
    def column_names(self) -> Sequence[str]:
        """The inputs that scoring needs."""
        return self.names if self.takes_arrays else tuple(self.named)

    @property
    def input_names(self) -> Sequence[str]:
        """The inputs that `fit` was given."""
        return self.offered or self.column_names

    @property
    def n_inputs(self) -> int:
        return len(self.offered or self.columns)

    @cached_property
    def numbers(self) -> Sequence[Number]:
        return [column for column in self.columns if isinstance(column, Number)]

    @property
    def categories(self) -> Sequence[Category]:
        return [] if self.takes_arrays else [c for c in self.columns if isinstance(c, Category)]

    @property
    def has_gaps(self) -> bool:
        """In the training rows."""
        return not self.takes_arrays and any(column.n_missing for column in self.columns)

    # The design's columns

    @cached_property
    def width(self) -> int:
        return sum(term.width for term in self.terms)

    @cached_property
    def spans(self) -> Sequence[tuple[Term, range]]:
        """Each term, with the positions of its columns."""
        spans, start = [], 0
        for term in self.terms:
            spans.append((term, span := range(start, start + term.width)))
            start = span.stop
        return spans

    @cached_property
    def names(self) -> Sequence[str]:
        return distinct_names((name for term in self.terms for name in term.names), "(Intercept)")

    @cached_property
    def variables(self) -> Mapping[str, Sequence[int]]:
        """The positions of each variable's columns."""
        variables: dict[str, tuple[int, ...]] = {}
        for term, span in self.raw.spans if self.takes_arrays else self.spans:
            if span:
                name = self.names[span[0]] if term.names[0] == term.name else term.name
                variables[name] = (*variables.get(name, ()), *span)
        return variables

    @cached_property
    def indicators(self) -> Indices:
        """The positions of the columns that mark a level or a missing value."""
        marks = [at for term, span in self.spans if term.is_indicator for at in span]
        return np.array(marks, np.intp)

    @cached_property
    def wiggles(self) -> Sequence[range]:
        """The positions of each curve's penalised columns. They are the design's last."""
        return [span for term, span in self.spans if type(term) is Product and term.is_wiggly]

    @cached_property
    def missing_indicators(self) -> Sequence[MissingIndicator]:
        return [term for term in self.terms if type(term) is MissingIndicator]

    @cached_property
    def marked(self) -> Mapping[str, MissingIndicator]:
        """For each raw column that has one, the indicator of its missing values."""
        return {name: term for term in self.missing_indicators for name in term.marked}

    @cached_property
    def touched(self) -> Sequence[Indices]:
        """For each raw column, the design's positions that a gap in it makes unknown."""
        if self.takes_arrays:
            return list(np.arange(self.width)[:, None])
        found: dict[str, list[int]] = {name: [] for name in self.named}
        for term, span in self.spans:
            for name in () if type(term) is MissingIndicator else term.columns:
                found[name] += span
        return [np.array(positions, np.intp) for positions in found.values()]

    @cached_property
    def touched_mask(self) -> Mask:
        """The same as raw columns × terms."""
        mask = np.zeros((len(self.touched), self.width), bool)
        for row, positions in zip(mask, self.touched, strict=True):
            row[positions] = True
        return mask

    @cached_property
    def layout(self) -> Layout:
        """Which columns are stored as numbers, and which stay as codes."""
        numbers = [at for term, span in self.spans if term.shares is None for at in span]
        coded = (
            CodedCategory(s[0], np.array(term.shares))
            for term, s in self.spans
            if s and term.shares
        )
        return Layout(self.width, np.array(numbers, np.intp), tuple(coded))

    def columns_behind(self, positions: Collection[int]) -> list[str]:
        """The raw columns whose values are read by the variables of these design columns."""
        touched = {term.name for term, span in self.spans if any(at in span for at in positions)}
        touched -= {term.name for term in self.missing_indicators}
        return [name for term in self.terms if term.name in touched for name in term.columns]

    # How the design follows from the raw columns

    @property
    def takes_arrays(self) -> bool:
        """Whether an array is the design as it stands."""
        return type(self.columns) is NumberedColumns

    @property
    def ranges(self) -> Bounds | None:
        """Of the design's columns in the training rows, if they are known without a pass."""
        return self.columns.ranges if type(self.columns) is NumberedColumns else None

    def encode_array(self, X: object) -> Dense | Sparse:
        """For a schema that `takes_arrays`."""
        design = as_design(X)
        if design.n_terms != self.width:
            raise DataError(
                f"X has {design.n_terms} features, but oddsmith is expecting {self.width} "
                "features as input. Pass the columns that the model was fitted on, in that order."
            )
        return design

    @cached_property
    def raw(self) -> "Schema":
        """The same columns with a plain term each, from which their values can be read back."""
        columns = tuple(self.columns)
        terms = tuple(plain_terms(columns, self.missing_indicators))
        return replace(self, columns=columns, terms=terms)

    @cached_property
    def raw_spans(self) -> Sequence[tuple[Feature | MissingIndicator, range]]:
        """Each raw column and each missing indicator, with its positions in the design of `raw`."""
        return [
            (term if isinstance(term, MissingIndicator) else self.named[term.name], span)
            for term, span in self.raw.spans
        ]

    @cached_property
    def is_raw(self) -> bool:
        """Whether the design is that of `raw`."""
        if self.takes_arrays:
            return True
        return self.terms == tuple(plain_terms(self.columns, self.missing_indicators))

    @cached_property
    def is_plain(self) -> bool:
        """Whether the design is just the columns: numbers, which need no reading."""
        is_read = any(n.source == "date" or n.written == "percent" for n in self.numbers)
        is_coded = self.categories or self.marked or self.missing_markers
        return self.is_raw and not (is_read or is_coded)

    @property
    def learns_only_levels(self) -> bool:
        """Whether any rows that hold every level would have been given the same terms."""
        return self.takes_arrays or (self.is_raw and not self.has_gaps)

    def widened(self, ranges: Bounds) -> "Schema":
        """With training ranges that take in these ranges of the design's columns too."""
        if self.ranges is not None:
            return self.of_array(ranges + self.ranges)
        columns = dict(self.named)
        for term, span in self.spans:
            if isinstance(term, Linear) and isinstance(old := columns[term.name], Number):
                low, high = float(ranges.low[span[0]]), float(ranges.high[span[0]])
                columns[term.name] = replace(old, low=min(old.low, low), high=max(old.high, high))
        return replace(self, columns=tuple(columns.values()))


def distinct_names(wanted: Iterable[str], reserved: str | None = None) -> Sequence[str]:
    """A name that is taken already gets a number: `a[missing] (2)`."""
    names: dict[str, None] = {}
    for name in wanted:
        free, copy = name, 1
        while free in names or free == reserved:
            copy += 1
            free = f"{name} ({copy})"
        names[free] = None
    return tuple(names)

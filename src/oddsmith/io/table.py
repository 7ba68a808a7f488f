"""A table: named columns from pandas, Polars, Arrow, an array or a file, converted on demand."""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from oddsmith.errors import DataError, DataTypeError, listed, suggestion
from oddsmith.forks import require_polars
from oddsmith.io.columns import Column, Numbers, Words, column_of, from_arrow
from oddsmith.io.inputs import is_dask
from oddsmith.io.notation import Notation
from oddsmith.io.text import normalized, trims_to
from oddsmith.io.value_labels import ValueLabels
from oddsmith.kernels.threads import map_in_order
from oddsmith.notices import option
from oddsmith.typedefs import Indices, Matrix

T = TypeVar("T")
R = TypeVar("R")

LONG = 20_000  # Rows. From here on, it pays to avoid copies.
_THREADED = 60_000  # Rows. From here on, it pays to share the columns among threads.


@dataclass(frozen=True)
class Place:
    """A row, put into words only when a message needs it: finding a file's line takes time."""

    locate: Callable[[int], str]
    row: int

    def __str__(self) -> str:
        return self.locate(self.row)


@dataclass(frozen=True)
class Table:
    names: Sequence[str]
    size: int  # The rows of the source.
    series: Callable[[int], Any]  # The source's column at a position.
    notation: Notation = field(default_factory=Notation)
    locate: Callable[[int], str] = "row {}".format
    text: Callable[[int], pl.Series] | None = None  # A text file's column, as typed.
    matrix: Callable[[list[int]], Matrix | None] | None = None  # Columns, perhaps without a copy.
    is_array: bool = False
    rows: Indices | None = None  # The source's rows that are in the table, if not all.
    text_labels: bool = False  # Another part has shown that a text file's target is no number.
    marker_labels: tuple[str, ...] = ()  # The weak markers that are classes, and so no gaps.
    parsed: dict[tuple[int, bool], Column] = field(default_factory=dict, repr=False)

    @property
    def n_rows(self) -> int:
        return self.size if self.rows is None else len(self.rows)

    def take(self, rows: Indices) -> Self:
        return replace(self, rows=rows if self.rows is None else self.rows.take(rows))

    def with_markers(self, markers: tuple[str, ...] | None) -> Self:
        """The table under a model's missing-value markers, unless it has its own."""
        if markers is None or self.notation.own_markers is not None:
            return self
        return replace(self, notation=replace(self.notation, missing_markers=markers), parsed={})

    def place(self, row: int) -> Place:
        return Place(self.locate, int(row if self.rows is None else self.rows[row]))

    def column(self, name: str, *, as_text: bool = False) -> Column:
        """With `as_text`, a file's 01 is not taken for the number 1."""
        position = self.position(name)
        is_text = isinstance(self.parsed.get((position, False)), Words)
        read = self.text if as_text and self.text and not is_text else self.series
        key = position, read is self.text
        if key not in self.parsed:
            column = column_of(read(position), name)
            if labels := self.value_labels(name):
                column = labels.cleaned(column, self.notation.missing_markers, name)
            self.parsed[key] = self.tidied(column)
        return self.parsed[key] if self.rows is None else self.parsed[key].take(self.rows)

    def value_labels(self, name: str) -> ValueLabels | None:
        known = self.notation.value_labels
        return known.get(self.names[self.position(name)]) if known else None

    def typed(self, name: str) -> pl.Series:
        """A column as it stands in the source, to be passed on to the output."""
        position = self.position(name)
        read = self.text if self.text and self.notation.untyped else self.series
        values = read(position)
        if hasattr(values, "categories"):  # Polars takes those of pandas only in a Series.
            values = sys.modules["pandas"].Series(values)
        series = pl.Series(values).alias(self.names[position])
        return series if self.rows is None else series.gather(self.rows)

    def position(self, name: str) -> int:
        """Where a column is. Failing its exact name, case and word separators do not count."""
        found = self._exact.get(name) or self._loose.get(_loosely(name))
        if not found:
            raise DataError(f"There is no column `{name}`. {self.hint(name, self.names)}")
        if len(found) > 1:
            raise DataError(
                f"{len(found)} columns are named `{name}`. Rename or remove all but one."
            )
        return found[0]

    def hint(self, absent: str, candidates: Sequence[str]) -> str:
        """The way out when a column is not found."""
        if self.text and self.notation.untyped and len(self.names) == 1:
            separator = option("DataFile(path, separator=...)", "--separator")
            return f"The only one is `{self.names[0][:80]}`. To split it, set {separator}."
        close = suggestion(absent, candidates)
        return close if close.startswith("Did") else f"The columns are {listed(self.names, 20)}."

    def has(self, name: str) -> bool:
        return name in self._exact or _loosely(name) in self._loose

    def each(self, work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
        """Do some work for each column, on threads if the columns are long."""
        if threads == 1 or self.n_rows < _THREADED:
            return [work(item) for item in items]
        return list(map_in_order(work, items, threads))

    def tidied(self, column: Column) -> Column:
        """Blank text is missing, and in a file so is a marker such as NA."""
        if isinstance(column, Numbers):
            values = self.notation.numeric_markers
            if not values or column.source == "date":
                return column
            return replace(
                column, values=np.where(np.isin(column.values, values), np.nan, column.values)
            )
        spellings, markers = column.spellings, [""]
        if self.notation.in_file:
            spellings = normalized(spellings, "NFC")
        if self.notation.in_file or self.notation.own_markers:
            markers += self.notation.missing_markers
        if spellings is not column.spellings:
            column = replace(column, spellings=spellings)
        return column.without(trims_to(spellings, markers))

    @cached_property
    def _exact(self) -> Mapping[str, list[int]]:
        return _positions(self.names)

    @cached_property
    def _loose(self) -> Mapping[str, list[int]]:
        return _positions([_loosely(name) for name in self.names])


def adjacent_columns(vectors: Matrix, keys: list[T], wanted: list[T]) -> Matrix | None:
    """A view of the wanted vectors as columns, if they follow one another."""
    first = keys.index(wanted[0]) if wanted[0] in keys else len(keys)
    run = slice(first, first + len(wanted))
    return vectors[run].T if keys[run] == wanted else None


def _positions(names: Sequence[str]) -> Mapping[str, list[int]]:
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[name].append(position)
    return positions


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def as_table(X: Any) -> Table:
    """Any frame or array as a table."""
    if isinstance(X, Table):
        return X
    if is_dask(X):
        raise DataError(
            "This needs all rows in memory, and X is a Dask collection. Pass X.compute(), or a "
            "sample of it."
        )
    if isinstance(X, pl.LazyFrame):
        require_polars("A LazyFrame")
        X = X.collect()
    if isinstance(X, pl.DataFrame):
        return Table(X.columns, X.height, X.to_series)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(X, pandas.DataFrame):
        labels = X.columns.tolist()
        return Table(
            [str(label) for label in labels],
            len(X),
            partial(_pandas_column, X, pandas),
            matrix=partial(_pandas_matrix, X),
        )
    if hasattr(X, "column_names"):  # Arrow, which allows a name twice.
        return Table(X.column_names, X.num_rows, lambda position: from_arrow(X.column(position)))
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
        return as_table(pl.DataFrame(X))
    return _array_table(X)


def _pandas_matrix(frame: Any, positions: Sequence[int]) -> Any:
    """Before pandas 3, picking columns copies them, even if they are all there are."""
    is_whole = list(positions) == list(range(frame.shape[1]))
    return (frame if is_whole else frame.iloc[:, positions]).to_numpy()


def _pandas_column(frame: Any, pandas: Any, position: int) -> Any:
    """Making a Series costs more than reading a short column. So numbers and categories come bare,
    for as long as pandas has a method for that."""
    if bare := getattr(frame, "_get_column_array", None):
        values = bare(position)
        if type(values) is np.ndarray and values.dtype.kind in "fiub":
            values = values.view()
            values.flags.writeable = False
            return values
        if type(values) is pandas.Categorical:
            return values
    return frame[frame.columns[position]]


def _array_table(X: Any) -> Table:
    values = np.asarray(X, object if isinstance(X, list | tuple) else None)
    if values.ndim != 2:
        raise DataTypeError(
            "X must be a pandas, Polars or Arrow table, a file, or a dense array with rows and "
            f"columns, not a {type(X).__name__} of shape {getattr(X, 'shape', values.shape)}. "
            "Reshape your data, or convert it."
        )
    names = [f"x{position}" for position in range(values.shape[1])]
    return Table(names, len(values), lambda position: values[:, position], is_array=True)

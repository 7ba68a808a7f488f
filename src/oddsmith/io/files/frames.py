"""Formats that a library reads from start to end, as frames."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import polars as pl

from oddsmith.errors import DataError, listed
from oddsmith.io.columns import spell
from oddsmith.io.notation import Notation
from oddsmith.io.table import Table
from oddsmith.io.value_labels import ValueLabels
from oddsmith.notices import warn

Reader: TypeAlias = Callable[[], pl.DataFrame]


@dataclass(frozen=True)
class Frames:
    name: str  # For a message.
    frames: Iterable[pl.DataFrame]  # One at least. They may differ in columns and types.
    labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)

    def whole(self, notation: Notation) -> Table:
        layout, readers = self._survey(lambda frame: lambda: frame)
        return layout.table(pl.concat(layout.aligned(read()) for read in readers), notation)

    def chunks(
        self, notation: Notation, keep: Callable[[pl.DataFrame], Reader]
    ) -> tuple[Table, list[Callable[[], Table]]]:
        """A table of no rows, and the chunks. What a column is depends on all of its rows, so the
        frames wait wherever `keep` puts them."""
        layout, readers = self._survey(keep)
        header = layout.table(layout.empty, notation)
        return header, [partial(layout.chunk, read, at, notation) for read, at in readers.items()]

    def _survey(
        self, keep: Callable[[pl.DataFrame], Reader]
    ) -> tuple["_Layout", dict[Reader, int]]:
        """Also the first row of each frame."""
        readers, empties, n_rows = {}, [], 0
        present: dict[str, set[Any]] = {name: set() for name in self.labels}
        for frame in self.frames:
            readers[keep(frame)], n_rows = n_rows, n_rows + frame.height
            empties.append(frame.clear().cast({pl.selectors.enum(): pl.String}))
            for name, codes in present.items():
                codes.update(frame[name].unique().drop_nulls())
        try:
            empty = pl.concat(empties, how="diagonal_relaxed")
        except pl.exceptions.PolarsError as error:
            raise DataError(
                f"A column of {self.name} holds lists or objects in some rows, and plain values in "
                "others. Give it one type."
            ) from error
        labels = {n: ValueLabels.of(self.labels[n], codes) for n, codes in present.items() if codes}
        self._warn_of_gaps(labels, present)
        return _Layout(self.name, empty, labels), readers

    def _warn_of_gaps(
        self, labels: Mapping[str, ValueLabels], present: Mapping[str, set[Any]]
    ) -> None:
        if found := [
            f"{name} = {spell(code)} ({own.labels[code]})"
            for name, own in labels.items()
            for code in own.gaps
            if code in present[name] and not own.is_category
        ]:
            warn(f"In {self.name}, labels say that these are gaps, not numbers: {listed(found)}.")


@dataclass(frozen=True)
class _Layout:
    name: str
    empty: pl.DataFrame
    labels: Mapping[str, ValueLabels]

    def aligned(self, frame: pl.DataFrame) -> pl.DataFrame:
        """With every column, in the type that holds all of its values. An Enum keeps its own."""
        own = frame.schema
        return frame.with_columns(
            (pl.nth(frame.get_column_index(name)) if name in own else pl.lit(None))
            .cast(dtype)
            .alias(name)
            for name, dtype in self.empty.schema.items()
            if own.get(name) not in (dtype, pl.Enum)
        )[self.empty.columns]

    def chunk(self, read: Reader, first: int, notation: Notation) -> Table:
        return self.table(self.aligned(read()), notation, first)

    def table(self, frame: pl.DataFrame, notation: Notation, first: int = 0) -> Table:
        name = self.name
        return Table(
            frame.columns,
            frame.height,
            partial(self._series, frame, False),
            replace(notation, value_labels=self.labels),
            lambda row: f"row {first + row + 1:,} of {name}",
            partial(self._series, frame, True) if self.labels else None,
        )

    def _series(self, frame: pl.DataFrame, as_levels: bool, position: int) -> pl.Series:
        series = frame.to_series(position)
        if (labels := self.labels.get(series.name)) is None:
            return series
        return labels.as_levels(series) if as_levels else labels.as_values(series)

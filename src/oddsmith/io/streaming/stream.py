"""A stream: a table that is read in chunks, any of which can be read again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate

import numpy as np
import polars as pl

from oddsmith.io.order import declared_order, merged_order
from oddsmith.io.table import Table
from oddsmith.notices import progress


@dataclass(frozen=True)
class Stream:
    name: str  # For a message.
    header: Table  # Of it, only the names and the notation count.
    chunks: Sequence[Callable[[], Table]]
    check: Callable[[], None] = lambda: None  # Refuses files that have changed.

    def tables(self) -> Iterator[Table]:
        for index, read in enumerate(self.chunks):
            progress(f"Reading {self.name}: {index / len(self.chunks):.0%}")
            yield read()

    def whole(self) -> Table:
        """All chunks as one table in memory."""
        tables, names = list(self.tables()), self.header.names
        starts = list(accumulate((table.size for table in tables), initial=0))
        text = partial(_joined, tables, names, True) if self.header.text else None
        series, locate = partial(_joined, tables, names, False), partial(_locate, tables, starts)
        return Table(names, starts[-1], series, self.header.notation, locate, text)


def _joined(tables: list[Table], names: Sequence[str], as_text: bool, position: int) -> pl.Series:
    """A column. If it is text in one chunk of a text file, it is text in all."""
    own = [position if t.names == names else t.position(names[position]) for t in tables]
    pieces = [table.series(at) for table, at in zip(tables, own, strict=True)]
    if as_text or any(piece.dtype == pl.String for piece in pieces):
        pieces = [(t.text or t.series)(at) for t, at in zip(tables, own, strict=True)]
    if {piece.dtype.base_type() for piece in pieces} - {pl.Null} == {pl.Enum}:
        levels = pl.Enum(reduce(merged_order, map(declared_order, pieces)))
        pieces = [piece.cast(pl.String).cast(levels) for piece in pieces]
    frames: list[pl.DataFrame] = [piece.to_frame("values") for piece in pieces]
    return pl.concat(frames, how="vertical_relaxed").to_series()


def _locate(tables: list[Table], starts: list[int], row: int) -> str:
    index = int(np.searchsorted(starts, row, "right")) - 1
    return tables[index].locate(row - starts[index])

"""Paths, queries and Dask collections: whether each is taken whole or in parts."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import polars as pl

from oddsmith.forks import require_polars
from oddsmith.io.data_file import DataFile
from oddsmith.io.inputs import Inputs, is_dask
from oddsmith.io.memory import allowed_bytes, comfortable_bytes
from oddsmith.io.parts import OnePart, Parts
from oddsmith.io.streaming.lazy_frames import run_query
from oddsmith.io.streaming.passes import StreamParts
from oddsmith.io.streaming.stream import Stream
from oddsmith.io.style import FileStyle
from oddsmith.io.table import Table, as_table
from oddsmith.io.warning_log import warning_once


def read_in_parts(inputs: Inputs, threads: int, rather_whole: bool) -> Parts:
    require_polars("A file, a LazyFrame or a Dask collection")
    if is_dask(inputs.X):
        from oddsmith.io.cluster.workers import dask_parts

        return dask_parts(inputs, threads)
    source = _opened(inputs.X, rather_whole)
    kind = StreamParts if isinstance(source, Stream) else OnePart
    return kind(replace(inputs, X=source), threads)


def _opened(
    X: str | os.PathLike[str] | pl.LazyFrame, rather_whole: bool = False
) -> Stream | Table | pl.DataFrame:
    """A path, pattern or query. With `rather_whole`, it is streamed only if it does not fit."""
    require_polars("A file or a LazyFrame")
    if isinstance(X, pl.LazyFrame):
        return run_query(X, allowed_bytes() if rather_whole else comfortable_bytes())
    file: DataFile = as_file(X)
    return file.stream if (not file.fits if rather_whole else file.is_streamed) else file.table


def as_file(X: Any, usual: FileStyle | None = None) -> Any:
    """A path as a `DataFile`, which is read only once. Anything else stays as it is."""
    if not isinstance(X, str | os.PathLike):
        return X
    file = X if isinstance(X, DataFile) else DataFile(X)
    file._expect(usual)
    return file


def whole_table(X: object) -> Table:
    """All rows of any frame, file or array, in memory."""
    return X.table if isinstance(X := as_file(X), DataFile) else as_table(X)


def header_of(X: object) -> Table:
    """A table with the columns' names and notation. It has the rows too if they are in memory."""
    if isinstance(X, DataFile | Stream):
        return X.header
    if is_dask(X):
        from oddsmith.io.cluster.partitions import dask_header

        return dask_header(X)
    return as_table(X.clear() if isinstance(X, pl.LazyFrame) else X)


def by_table(work: Callable[[Inputs], pl.DataFrame], inputs: Inputs) -> pl.DataFrame:
    """A table with a line for each row of a path, pattern or query."""
    source = _opened(inputs.X)
    tables = source.tables() if isinstance(source, Stream) else [source]
    return pl.concat(warning_once(work, (Inputs(table) for table in tables)))

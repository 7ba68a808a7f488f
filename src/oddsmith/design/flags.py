"""Flags: the rows whose score rests on something that the model has not seen."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import TypeAlias

import numpy as np
import polars as pl

from oddsmith.design.arrays import checked_bounds
from oddsmith.design.columns import Number, Values
from oddsmith.design.schema import Schema
from oddsmith.design.scoring import checked_clean, matched_table
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import Rows
from oddsmith.matrix.sparse import Sparse
from oddsmith.typedefs import Floats, Indices, Mask

Cells: TypeAlias = tuple[Indices, Indices]  # Rows, and columns.

_FLAGS = ("unseen_level", "filled_value", "outside_range")
_MOST_NAMED = 5
_NONE = np.empty(0, np.intp)


def table_flags(schema: Schema, inputs: Inputs, threads: int = 1) -> pl.DataFrame:
    table = matched_table(schema, inputs)
    cleaned = list(checked_clean(schema, table, threads).columns.values())
    outside = [
        _outside(column.values, feature.low, feature.high) if isinstance(feature, Number) else None
        for feature, column in zip(schema.columns, cleaned, strict=True)
    ]
    masks = [column.unseen for column in cleaned], [column.missing for column in cleaned], outside
    return _flags(table.n_rows, schema.column_names, *map(_cells, masks))


def array_flags(schema: Schema, rows: Rows) -> pl.DataFrame:
    checked_bounds(rows)
    return reduce(pl.DataFrame.vstack, rows.map(partial(_block_flags, schema)))


def _block_flags(schema: Schema, block: Block) -> pl.DataFrame:
    ranges = schema.ranges
    assert ranges is not None
    if isinstance(block.x, Sparse):
        outside = _sparse_outside(ranges, block.x)
    else:
        rows, columns = np.nonzero(_outside(block.x.array(), ranges.low, ranges.high))
        outside = rows, columns
    return _flags(block.n_rows, schema.names, (_NONE, _NONE), (_NONE, _NONE), outside)


def _sparse_outside(ranges: Bounds, x: Sparse) -> Cells:
    rows, columns = np.repeat(np.arange(x.n_rows), np.diff(x.starts)), x.columns[x.stored]
    outside = _outside(x.values[x.stored], ranges.low[columns], ranges.high[columns])
    # A value that is not stored is 0, which some columns never held.
    never_zero = np.flatnonzero((ranges.low > 0) | (ranges.high < 0))
    zeros, among = np.ones((x.n_rows, len(never_zero)), bool), np.isin(columns, never_zero)
    zeros[rows[among], np.searchsorted(never_zero, columns[among])] = False
    zero_rows, zero_columns = np.nonzero(zeros)
    return np.r_[rows[outside], zero_rows], np.r_[columns[outside], never_zero[zero_columns]]


def _outside(values: Values, low: Floats | float, high: Floats | float) -> Mask:
    """Rounding to float32 does not put a value outside."""
    low, high = low - 1e-7 * np.abs(low), high + 1e-7 * np.abs(high)
    return np.asarray((values < low) | (values > high))


def _cells(masks: Sequence[Mask | None]) -> Cells:
    rows = [_NONE if mask is None else np.flatnonzero(mask) for mask in masks]
    return np.concatenate([_NONE, *rows]), np.repeat(
        np.arange(len(rows)), [len(found) for found in rows]
    )


def _flags(n_rows: int, names: Sequence[str], *kinds: Cells) -> pl.DataFrame:
    """Rows share few details, so each is worded once, and grows by one name at a time."""
    flags, details, chosen = {}, [""], np.zeros(n_rows, np.int64)
    for flag, (rows, columns) in zip(_FLAGS, kinds, strict=True):
        counts = np.bincount(rows, minlength=n_rows)
        flags[flag] = counts > 0
        columns, starts = columns[rows.argsort(kind="stable")], counts.cumsum() - counts
        for rank in range(min(counts.max(initial=0), _MOST_NAMED + 1)):
            rows = np.flatnonzero(counts > rank)
            named = columns[starts[rows] + rank] * (rank < _MOST_NAMED)
            pairs, which = np.unique(chosen[rows] * len(names) + named, return_inverse=True)
            chosen[rows] = len(details) + which
            details += [
                _extended(details[pair // len(names)], flag, rank, names[pair % len(names)])
                for pair in pairs.tolist()
            ]
    return pl.DataFrame({**flags, "detail": pl.Series(details).gather(chosen)})


def _extended(detail: str, flag: str, rank: int, name: str) -> str:
    if rank:
        return f"{detail}, {name if rank < _MOST_NAMED else '...'}"
    return f"{detail}{'; ' if detail else ''}{flag.replace('_', ' ')}: {name}"

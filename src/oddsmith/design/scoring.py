"""New rows under a learnt schema: matching their columns, and refusing their gaps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from oddsmith.design.clean import clean
from oddsmith.design.schema import Schema
from oddsmith.design.settings import ALLOWS_NAN
from oddsmith.design.terms.term import CleanTable
from oddsmith.errors import DataError, counted, listed
from oddsmith.forks import polars_lost
from oddsmith.io.inputs import Inputs, is_table
from oddsmith.io.notation import ambiguous_mark
from oddsmith.io.table import LONG, Table, as_table
from oddsmith.notices import Recurring, option, warn
from oddsmith.typedefs import Floats


def matched_table(schema: Schema, inputs: Inputs) -> Table:
    """The table, with the schema's names. Where either side has no names, positions count."""
    X = inputs.X
    if hasattr(X, "tocsr") and schema.on_gap in ALLOWS_NAN and not schema.takes_arrays:
        X = X.toarray() if schema.from_array else X  # A dense array was read as a table.
    table = as_table(X).with_markers(schema.missing_markers)
    if schema.decimal_comma and table.notation.doubt:
        raise ambiguous_mark(*table.notation.doubt)
    absent = [name for name in schema.column_names if not table.has(name)]
    if not (table.is_array or (absent and schema.from_array)):
        if absent:
            others = [name for name in table.names if name not in schema.input_names]
            hint = table.hint(absent[0], others)
            raise DataError(f"The model needs {listed(absent)}, which the data lacks. {hint}")
        return table
    taken = {table.position(role) for role in inputs.named_columns}
    free = [position for position in range(len(table.names)) if position not in taken]
    if isinstance(inputs.strata, str) and len(free) > len(schema.input_names):
        free = [position for position in free if position != table.position(inputs.strata)]
    expected = schema.column_names if len(free) == len(schema.column_names) else schema.input_names
    if len(free) != len(expected):
        raise DataError(
            f"X has {len(free)} features, but oddsmith is expecting {len(expected)} features as "
            f"input. Pass the columns that the model was fitted on, in order: {listed(expected)}."
        )
    names = list(table.names)
    for position, name in zip(free, expected, strict=True):
        names[position] = name
    if table.is_array != schema.from_array:
        unnamed = "X has" if table.is_array else "The model was fitted on an array with"
        order = expected if table.is_array else [table.names[position] for position in free]
        _warn_of_positions(unnamed, order)
    return replace(table, names=names)


def _warn_of_positions(unnamed: str, order: Sequence[str]) -> None:
    text = f"{unnamed} no column names, so columns were matched by position: {listed(order)}."
    warn(Recurring(text))


def plain_numbers(schema: Schema, X: Any) -> Floats | None:
    """The short cut for a short frame of just the model's columns, all numbers, none missing, and
    for such an array."""
    if type(X) is np.ndarray and schema.is_plain and not schema.from_array:
        is_usable = X.shape[1:] == (len(schema.columns),) and len(X) < LONG
        if is_usable and (values := _if_finite(X)) is not None:
            _warn_of_positions("X has", schema.column_names)
            return values
    if not (schema.is_plain and hasattr(X, "to_numpy") and is_table(X) and len(X) < LONG):
        return None
    polars = isinstance(X, pl.DataFrame)
    if tuple(X.columns if polars else X.columns.tolist()) != schema.column_names:
        return None
    if polars and not all(dtype.is_float() or dtype.is_integer() for dtype in set(X.dtypes)):
        return None
    if polars and polars_lost():
        return None
    return _if_finite(X.to_numpy())


def _if_finite(values: Any) -> Floats | None:
    usable = values.dtype.kind in "iuf" and np.isfinite(values).all()
    return np.ascontiguousarray(values, np.float64) if usable else None


def checked_clean(schema: Schema, table: Table, threads: int = 1) -> CleanTable:
    """The cleaned columns. With an array on either side, a gap must have been allowed."""
    cleaned = clean(schema, table, threads)
    is_allowed = schema.on_gap in ALLOWS_NAN and not schema.takes_arrays
    if (schema.from_array or table.is_array) and not is_allowed:
        for name, column in cleaned.columns.items():
            if column.missing is not None:
                raise DataError(
                    f"X holds NaN at {table.place(int(column.missing.argmax()))}, column `{name}`. "
                    "Fill or remove it, or use tables throughout, where gaps are filled."
                )
    return cleaned


def refuse_gaps(schema: Schema, rows: CleanTable, weight: Floats | None = None) -> None:
    """Under missing="raise", in any row that has weight."""
    for name, column in rows.columns.items() if schema.on_gap == "raise" else ():
        if column.missing is None:
            continue
        if (gaps := column.missing if weight is None else column.missing & (weight > 0)).any():
            strict = option('missing="raise"', "--missing raise")
            raise DataError(
                f"`{name}` has {counted(int(gaps.sum()), 'missing value')}, the first at "
                f"{rows.source.place(int(gaps.argmax()))}, and the model was fitted with {strict}. "
                "Fill the gaps, or fit again without that option."
            )

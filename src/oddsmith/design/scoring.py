"""New rows under a learnt schema: matching their columns, and saying what is new in them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from oddsmith.design.clean import clean
from oddsmith.design.columns import Number
from oddsmith.design.describe import scoring_phrase, with_counts
from oddsmith.design.schema import Schema
from oddsmith.design.settings import ALLOWS_NAN
from oddsmith.design.terms.term import CleanTable
from oddsmith.errors import DataError, counted, listed
from oddsmith.forks import polars_lost
from oddsmith.io.columns import as_words
from oddsmith.io.inputs import Inputs, is_table
from oddsmith.io.notation import ambiguous_mark
from oddsmith.io.table import LONG, Table, as_table
from oddsmith.limits import SMALL_BATCH_ROWS
from oddsmith.notices import Recurring, option, warn
from oddsmith.typedefs import Floats, Mask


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


def warn_of_novelty(
    schema: Schema, rows: CleanTable, weight: Floats | None = None, *, missing: bool = True
) -> None:
    """One warning of unseen levels, and of missing values for which the model has no term."""
    cleaned, table = rows.columns, rows.source

    def counts(masks: Mapping[str, Mask | None]) -> Counter[str]:
        cells = {name: mask for name, mask in masks.items() if mask is not None}
        if weight is not None:
            cells = {name: mask & (weight > 0) for name, mask in cells.items()}
        return Counter({name: int(mask.sum()) for name, mask in cells.items() if mask.any()})

    example = ""
    if unseen := counts({name: column.unseen for name, column in cleaned.items()}):
        name = next(iter(unseen))
        words, mask = as_words(table.column(name, as_text=True)), cleaned[name].unseen
        assert mask is not None
        example = words.spellings[int(words.codes[mask.argmax()])][:60]
    gaps = {n: c.missing for n, c in cleaned.items() if missing and c.missing is not None}
    if schema.on_gap in ("marginal", "level", "own level", "multiple"):
        gaps = {name: mask for name, mask in gaps.items() if not schema.named[name].n_missing}
    filled = counts({name: mask for name, mask in gaps.items() if name not in schema.marked})
    if unseen or filled:
        phrase = scoring_phrase(schema)
        warn(Novelty(schema.column_names, unseen, example, filled, phrase, table.n_rows))
    for name, column in cleaned.items():
        if column.alias:
            warn(f"In `{name}`, read words such as `{column.alias}` as booleans.")
    for feature in schema.numbers:
        if feature.written == "percent":
            _warn_of_lost_percent(feature, cleaned[feature.name].values)


def _warn_of_lost_percent(feature: Number, values: Floats) -> None:
    """Another export of the same table may write 45% as 45."""
    far = np.abs(values) > 3 * max(feature.high, -feature.low)
    if 2 * np.count_nonzero(far) > np.count_nonzero(values):
        text = (
            f"`{feature.name}` held percentages when the model was fitted, and most values here "
            "are far larger. If they have lost their % sign, the scores are wrong: write 5% or "
            "0.05, not 5."
        )
        warn(Recurring(text))


@dataclass(frozen=True)
class Novelty:
    """The cells, by column, that held an unseen level or a missing value."""

    columns: Sequence[str]
    unseen: Counter[str]
    example: str
    filled: Counter[str]
    phrase: str  # What was done with so many missing values.
    n_rows: int

    @property
    def topics(self) -> list[object]:
        """A small batch warns only of a column that is new. A larger one's counts are news."""
        if self.n_rows >= SMALL_BATCH_ROWS:
            return []
        return [*product(["unseen"], self.unseen), *product(["filled"], self.filled)]

    def __add__(self, other: "Novelty") -> "Novelty":
        unseen, filled = self.unseen + other.unseen, self.filled + other.filled
        first = next((name for name in self.columns if name in unseen), None)
        example = self.example if first in self.unseen else other.example
        n_rows = self.n_rows + other.n_rows
        return Novelty(self.columns, unseen, example, filled, self.phrase, n_rows)

    def __str__(self) -> str:
        notes = []
        if self.unseen:
            notes.append(
                f"Scored {counted(self.unseen.total(), 'unseen level')}, such as `{self.example}`, "
                f"as the average of the column's levels: {self._listed(self.unseen)}."
            )
        if self.filled:
            total = counted(self.filled.total(), "missing value")
            notes.append(f"{self.phrase.format(total)}: {self._listed(self.filled)}.")
        return " ".join(notes)

    def _listed(self, cells: Counter[str]) -> str:
        return with_counts([(name, cells[name]) for name in self.columns if name in cells])

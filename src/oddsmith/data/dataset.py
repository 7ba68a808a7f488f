"""From what the user passes to rows: the one door into the data layer."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from oddsmith.data.arrays import (
    ArraySchema,
    as_design,
    as_finite_vector,
    as_vector,
    as_weights,
    checked_bounds,
)
from oddsmith.data.block import Block
from oddsmith.data.design import Design
from oddsmith.data.labels import ClassCounts, codes_in, find_classes
from oddsmith.data.rows import MemoryRows, Rows
from oddsmith.errors import DataError, counted, listed
from oddsmith.notices import warn
from oddsmith.numeric.types import Labels

Schema: TypeAlias = ArraySchema


@dataclass(frozen=True)
class TableOptions:
    """The user's choices about how a table becomes terms."""

    categorical: tuple[str, ...] = ()
    missing: str = "indicator"


@dataclass(frozen=True)
class Given:
    """The data as passed: `X`, and for each other field a vector, a column's name, or None."""

    X: Any
    y: Any = None
    weight: Any = None
    offset: Any = None
    group: Any = None


@dataclass(frozen=True)
class Roles:
    """The columns that were named at `fit`."""

    target: str | None = None
    weight: str | None = None
    offset: str | None = None


@dataclass(frozen=True)
class Encoding:
    """All that is needed to turn new data into rows. It holds no training rows."""

    schema: Schema
    classes: Labels
    roles: Roles = Roles()
    options: TableOptions = TableOptions()

    def rows(self, given: Given, threads: int = 1) -> Rows:
        """Every row, in order, for scoring. A NaN in an array is left for its score to reveal."""
        return MemoryRows.of(_block(self.schema.encode(given.X), given), threads)

    def labelled(self, given: Given, threads: int = 1, *, as_fitted: bool = False) -> "Dataset":
        """The rows that have a label. With `as_fitted`, rows are dropped as they were at `fit`."""
        block = _block(self.schema.encode(given.X), given)
        codes = codes_in(self.classes, _target(given, block.n_rows))
        rows = MemoryRows.of(replace(block, y=codes), threads)
        checked_bounds(rows)
        return Dataset(self, rows, rows.sum(partial(ClassCounts.of, n_classes=len(self.classes))))


@dataclass(frozen=True)
class Dataset:
    encoding: Encoding
    rows: Rows
    counts: ClassCounts

    @property
    def terms(self) -> Any:
        return self.encoding.schema.terms


def training_data(
    given: Given, options: TableOptions, threads: int = 1, classes: Any = None
) -> Dataset:
    """Learn the encoding and apply it. Given `classes`, the rows need not hold them all."""
    block = _block(as_design(given.X), given)
    y = _target(given, block.n_rows)
    if block.x.n_terms == 0:
        raise DataError(
            f"X has 0 feature(s) (shape=({block.n_rows}, 0)) while a minimum of 1 is required."
        )
    known, codes = find_classes(y if classes is None else np.asarray(classes))
    block = Block(
        block.x,
        codes if classes is None else codes_in(known, y),
        block.weight,
        block.offset,
        block.group,
    )
    counts = ClassCounts.of(block, len(known))
    if classes is None and block.weight is not None and not counts.rows.all():
        known, block = _without_weightless_classes(known, block, counts)
        counts = ClassCounts.of(block, len(known))
    if len(known) < 2:
        raise DataError(
            f"The target has only one class, {listed(known)}, in {counted(block.n_rows, 'row')}. "
            "A classifier needs rows of at least two."
        )
    rows = MemoryRows.of(block, threads)
    bounds = checked_bounds(rows)
    encoding = Encoding(ArraySchema(bounds.low, bounds.high), known, options=options)
    return Dataset(encoding, rows, counts)


def _block(x: Design, given: Given) -> Block:
    n_rows = x.n_rows
    weight = None if given.weight is None else as_weights(given.weight, n_rows)
    offset = None if given.offset is None else as_finite_vector(given.offset, "offset", n_rows)
    group = None
    if given.group is not None:
        group = np.unique(as_vector(given.group, "The grouping", n_rows), return_inverse=True)[1]
    return Block(x, None, weight, offset, group)


def _target(given: Given, n_rows: int) -> Labels:
    if given.y is None:
        raise DataError("This requires y to be passed, but the target y is None. Give the labels.")
    if n_rows == 0:
        raise DataError("X has no rows. Check the filter or the file that it came from.")
    return as_vector(given.y, "y", n_rows)


def _without_weightless_classes(
    classes: Labels, block: Block, counts: ClassCounts
) -> tuple[Labels, Block]:
    kept = counts.rows > 0
    if not kept.any():
        raise DataError("Every weight is zero, so no rows count. Give some a positive weight.")
    if kept.sum() > 1:
        warn(f"Left out the class {listed(classes[~kept])}: all its rows have weight 0.")
    codes = np.maximum(np.cumsum(kept) - 1, 0).astype(np.int16)
    return classes[kept], replace(block, y=codes[block.codes])

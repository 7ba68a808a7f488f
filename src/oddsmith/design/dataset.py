"""From what the user passes to rows, by one way: the parts are profiled, an encoding is learnt, and
each part is encoded. Data in memory is one part.

The table modules import Polars, so they are loaded only once a table is met.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.design import trials
from oddsmith.design.array_loading import array_block, array_tally, labelled_array, learn_array
from oddsmith.design.arrays import as_design, checked_bounds
from oddsmith.design.describe import dropped_notes
from oddsmith.design.labels import (
    check_repeats,
    class_order,
    event_position,
    find_classes,
    no_rows,
)
from oddsmith.design.row_mask import Choice, RowMask
from oddsmith.design.schema import Schema
from oddsmith.design.settings import ALLOWS_NAN, GapRule, TermSettings, needs_all_rows
from oddsmith.errors import DataError, ParameterError
from oddsmith.io.inputs import Inputs, Roles, is_table, is_unread, records_as_table
from oddsmith.io.parts import Encoded, OnePart, Part, Parts, Positions, StoredRows
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.column_stats import origin_for
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import ChangedRows, MemoryRows, Rows, changed
from oddsmith.matrix.scatter import Scatter
from oddsmith.notices import collecting, warn
from oddsmith.typedefs import Indices, Label, Labels

if TYPE_CHECKING:
    import polars as pl

_Purpose: TypeAlias = Literal["training", "as fitted", "judging"]

_ALL_ROWS = RowMask()


@dataclass(frozen=True)
class Encoding:
    """All that is needed to turn new data into rows. It holds no training rows."""

    schema: Schema
    classes: Labels
    roles: Roles = field(default_factory=Roles)
    options: TermSettings = field(default_factory=TermSettings)
    order: tuple[int, ...] = ()  # The classes' positions, in the order that the target declared.

    @property
    def ranked(self) -> Sequence[int]:
        """The classes' positions, with first the one that the others are compared with."""
        return self.order or range(len(self.classes))

    @property
    def raw(self) -> "Encoding":
        """The same with a plain term for each column, whatever the formula."""
        return self if self.schema.is_raw else replace(self, schema=self.schema.raw)

    def event(self, label: Label | None = None) -> int:
        """The position of the event, which need not be named."""
        return event_position(self.classes, label, self.order)

    def opened(self, inputs: Inputs) -> Inputs:
        """With a path as a file that is read once, in the style of the training file."""
        if not is_unread(inputs.X):
            return inputs
        from oddsmith.io.sources import as_file

        return replace(inputs, X=as_file(inputs.X, self.schema.file_style))

    def rows(self, inputs: Inputs, threads: int = 1) -> Rows:
        """Every row, in order, for scoring. A NaN in an array is left for its score to reveal."""
        inputs = records_as_table(self.opened(inputs))
        return _parts(inputs, threads).keep(partial(_scoring_part, self))[0]

    def labelled(self, inputs: Inputs, threads: int = 1, *, as_fitted: bool = False) -> "Dataset":
        """The rows that have a label; with `as_fitted`, dropped and weighted as at `fit`."""
        if as_fitted and inputs.weight is None and self.roles.weight is not None:
            inputs = replace(inputs, weight=self.roles.weight)
        if as_fitted and inputs.sets is None and self.roles.sets is not None:
            inputs = replace(inputs, sets=self.roles.sets)
        inputs = self.with_trials(self.opened(inputs))
        purpose: _Purpose = "as fitted" if as_fitted else "judging"
        try:
            return _labelled(self, _parts(inputs, threads), purpose)
        except DataError:
            if (counted := _weights_as_trials(inputs, threads)) is None:
                raise
        return _labelled(self, _parts(counted, threads), purpose)

    def with_trials(self, inputs: Inputs) -> Inputs:
        """Unless trials are given, take the column named at `fit`, where the table has it."""
        name = self.roles.trials
        if name is None or inputs.trials is not None or not is_table(inputs.X):
            return inputs
        from oddsmith.io.sources import header_of

        if not header_of(X := self.opened(inputs).X).has(name):
            return replace(inputs, X=X)
        is_same = isinstance(inputs.weight, str) and inputs.weight == name
        return replace(inputs, X=X, trials=name, weight=None if is_same else inputs.weight)

    def weight_kind_for(self, inputs: Inputs) -> str:
        return self.options.weight_kind if inputs.weight_kind is None else inputs.weight_kind

    def weighted_as_fitted(self, inputs: Inputs) -> Inputs:
        """Unless weights are given, take the column named at `fit`, where the table has it."""
        name = self.roles.weight
        if name is None or inputs.weight is not None or not is_table(inputs.X):
            return inputs
        from oddsmith.io.sources import header_of

        X = self.opened(inputs).X
        return replace(inputs, X=X, weight=name if header_of(X).has(name) else None)

    def widened(self, rows: Rows) -> "Encoding":
        """The same encoding, with training ranges that take in these rows too."""
        return replace(self, schema=self.schema.widened(checked_bounds(rows)))

    def flags(self, inputs: Inputs, threads: int = 1) -> "pl.DataFrame":
        """Per row: `unseen_level`, `filled_value`, `outside_range`, and the columns in `detail`."""
        from oddsmith.design.flags import array_flags, table_flags

        inputs = records_as_table(self.opened(inputs))
        if is_unread(inputs.X):
            from oddsmith.io.sources import by_table

            return by_table(partial(table_flags, self.schema, threads=threads), inputs)
        if self.schema.takes_arrays and not is_table(inputs.X):
            return array_flags(self.schema, self.rows(Inputs(inputs.X), threads))
        return table_flags(self.schema, inputs, threads)


class Weighted:
    """How a fit takes the weights of some rows: those of a dataset, or those behind a model."""

    encoding: Encoding
    counts: ClassCounts

    @property
    def has_sampling_weights(self) -> bool:
        return self.counts.are_sampling(self.encoding.options.weight_kind)

    @property
    def weight_unit(self) -> float:
        return self.counts.unit(self.encoding.options.weight_kind)


@dataclass(frozen=True)
class Dataset(Weighted):
    encoding: Encoding
    rows: Rows
    counts: ClassCounts
    positions: Positions = None
    dropped: int = 0
    bounds: Bounds | None = None  # This and `has_offset` are known where a pass is dear.
    has_offset: bool | None = None
    source: Parts | None = None  # What the encoding was learnt from, so that folds can relearn it.
    mask: RowMask | None = None  # The rows of a stored source that these are.
    scatter: tuple[Rows, Scatter] | None = None  # Of those very rows, where a pass is dear.

    @property
    def threads(self) -> int:
        return self.rows.threads if isinstance(self.rows, MemoryRows) else 1

    @property
    def kept(self) -> Indices | None:
        """The rows' positions in the table, if some were dropped."""
        return self.positions() if callable(self.positions) else self.positions

    @property
    def is_grouped(self) -> bool:
        """Whether the user gave groups. Matched sets and counts make groups of their own."""
        return self.source is not None and self.source.inputs.group is not None

    @property
    def holds_offset(self) -> bool:
        if self.has_offset is not None:
            return self.has_offset
        return isinstance(self.rows, MemoryRows) and self.rows.blocks[0].offset is not None

    @property
    def cells_per_row(self) -> int:
        """A row of events out of trials is two of these rows."""
        return 2 if self.counts.table_rows else 1

    @property
    def n_given(self) -> int:
        """The table's rows, usable or not."""
        return self.rows.n_rows // self.cells_per_row + self.dropped

    @property
    def names(self) -> Sequence[str]:
        return self.encoding.schema.names

    @property
    def width(self) -> int:
        return self.encoding.schema.width

    @property
    def case_weight(self) -> float:
        """The most that a row loses when one case is left out. A sampled row is one case."""
        return np.inf if self.has_sampling_weights else 1.0

    def relearnt(self, options: TermSettings, choice: Choice) -> "Dataset":
        """All these stored rows, under the encoding that the chosen ones teach."""
        assert self.source is not None
        assert self.mask is not None
        mask = self.mask.narrowed(choice)
        parts, encoding = _learnt(self.source, options, self.encoding.classes, mask)
        return _labelled(encoding, parts, "training", self.mask)

    def raw_rows(self) -> Rows | None:
        """The same rows as plain columns. Under a formula the source, if any, is read again."""
        if self.encoding.schema.is_raw:
            return self.rows
        if self.source is None:
            return None
        with collecting():
            return _labelled(self.encoding.raw, self.source, "as fitted").rows

    def under(self, gap_rule: GapRule) -> "Dataset":
        """The same rows for a method with this rule. With gaps, their terms are learnt again."""
        encoding = self.encoding
        if (options := encoding.options.under(gap_rule)) is encoding.options:
            return self
        is_whole = not (self.mask and self.mask.choices)
        if self.source and is_whole and options.missing == "auto" and encoding.schema.has_gaps:
            with collecting():
                parts, encoding = _learnt(self.source, options, encoding.classes, _ALL_ROWS)
                return _labelled(encoding, parts, "training")
        schema = encoding.schema
        if not schema.takes_arrays:
            schema = replace(schema, on_gap=options.on_gap(schema.width))
        return replace(self, encoding=replace(encoding, schema=schema, options=options))

    def in_units_of(self, unit: float, *, lazily: bool = False) -> "Dataset":
        """The rows with their weights divided by `unit`: `lazily`, anew at each pass."""
        if unit == 1:
            return self
        rows = (ChangedRows if lazily else changed)(self.rows, partial(_in_units_of, unit))
        counts = replace(self.counts, weights=self.counts.weights / unit)
        return replace(self, rows=rows, counts=counts)


def _in_units_of(unit: float, block: Block) -> Block:
    return replace(block, weight=block.weights() / unit)


def training_data(
    inputs: Inputs,
    options: TermSettings,
    threads: int = 1,
    classes: ArrayLike | None = None,
    *,
    rather_whole: bool = False,
    is_batch: bool = False,
) -> Dataset:
    """Learn the encoding and apply it. Given `classes`, the rows need not hold them all.

    With `rather_whole`, a file is streamed only if it does not fit in memory. With `is_batch`,
    more rows will follow under the same encoding.
    """
    load = partial(_training_data, options, threads, classes, rather_whole, is_batch)
    if inputs.weight is None or inputs.trials is not None or classes is not None:
        return load(inputs)
    try:
        data = load(inputs)
    except DataError:
        if (counted := _weights_as_trials(inputs, threads)) is None:
            raise
        return load(counted)
    labels = data.encoding.classes
    if trials.may_be_proportions(labels) and (counted := _weights_as_trials(inputs, threads)):
        with collecting():  # The columns have been told of.
            return load(counted)
    trials.warn_of_counts(labels, data.counts, data.rows)
    return data


def _training_data(
    options: TermSettings,
    threads: int,
    classes: ArrayLike | None,
    rather_whole: bool,
    is_batch: bool,
    inputs: Inputs,
) -> Dataset:
    if (options.exclude or options.features) and not is_table(inputs.X):
        option = "exclude" if options.exclude else "features"
        raise ParameterError(f"{option} names columns, and an array has no names. Slice X.")
    named = None if classes is None else find_classes(np.asarray(classes))[0]
    imputes = options.missing == "multiple"
    rather_whole = rather_whole or imputes or options.formula is not None
    parts = _parts(inputs, threads, rather_whole=rather_whole)
    if imputes and not isinstance(parts, OnePart):
        raise needs_all_rows("these are streamed or on Dask")
    is_read = options.categorical or options.formula is not None or is_table(inputs.X)
    if is_read or (options.missing in ALLOWS_NAN and _may_hold_gaps(inputs.X)):
        parts, encoding = _learnt(parts, options, named, _ALL_ROWS, is_batch=is_batch)
        with collecting():  # The profile has told of all that there is.
            data = _labelled(encoding, parts, "training")
        data = _with_profiled_bounds(data)
    else:
        schema, labels, order = learn_array(parts, named)
        encoding = Encoding(schema, labels, options=options, order=class_order(labels, order))
        data = _labelled(encoding, parts, "training")
    if named is None:
        check_repeats(encoding.classes, data.counts.rows)
    return data


def _with_profiled_bounds(data: Dataset) -> Dataset:
    """Where the profile has read every value of the design, no pass needs to find its ranges."""
    schema = data.encoding.schema
    if data.bounds or data.counts.weighted or schema.has_gaps or not schema.is_raw:
        return data
    if not all(factor.shares.all() for factor in schema.layout.factors):  # A level has no rows.
        return data
    low, high, numbers = np.zeros(schema.width), np.ones(schema.width), schema.layout.number_terms
    low[numbers], high[numbers] = [n.low for n in schema.numbers], [n.high for n in schema.numbers]
    return replace(data, bounds=Bounds(low, high))


def _may_hold_gaps(X: object) -> bool:
    """Whether an array is dense. It is then read as a table, which has a place for gaps."""
    return is_unread(X) or (isinstance(x := as_design(X), Dense) and x.n_terms > 0)


def _weights_as_trials(inputs: Inputs, threads: int) -> Inputs | None:
    """The inputs as events out of trials, if the target is proportions of the weights."""
    if inputs.weight is None or inputs.trials is not None or inputs.sets is not None:
        return None
    counted = replace(inputs, weight=None, trials=inputs.weight)
    with suppress(ValueError, TypeError), collecting():
        return counted if _parts(counted, threads).sum(_events).are_no_labels else None
    return None


def _events(part: Part) -> trials.Events:
    if not is_table(X := part.inputs.X):
        return trials.Events.of(array_tally(part, np.shape(X)[0]))
    from oddsmith.design.table_loading import table_tally

    return trials.Events.of(table_tally(part))


def strata_of(inputs: Inputs, threads: int = 1) -> dict[int, str]:
    """The name of each stratum, by the code that blocks hold."""
    from oddsmith.design.strata import stratum_names

    return stratum_names(_parts(inputs, threads))


def _parts(inputs: Inputs, threads: int, *, rather_whole: bool = False) -> Parts:
    if not is_unread(inputs.X):
        return OnePart(inputs, threads)
    from oddsmith.io.sources import read_in_parts

    return read_in_parts(inputs, threads, rather_whole or inputs.sets is not None)


def _learnt(
    parts: Parts,
    options: TermSettings,
    classes: Labels | None,
    mask: RowMask,
    *,
    is_batch: bool = False,
) -> tuple[Parts, Encoding]:
    from oddsmith.design.table_loading import learn_table

    parts, schema, classes, roles, order = learn_table(
        parts, options, classes, mask, is_batch=is_batch
    )
    return parts, Encoding(schema, classes, roles, options, class_order(classes, order))


@dataclass(slots=True)
class _RowCounts:
    classes: ClassCounts
    bounds: Bounds | None = None
    without_target: int = 0
    incomplete: int = 0
    scatter: Scatter | None = None

    def __add__(self, other: Self) -> "_RowCounts":
        return _RowCounts(
            self.classes + other.classes,
            self.bounds and other.bounds and self.bounds + other.bounds,
            self.without_target + other.without_target,
            self.incomplete + other.incomplete,
            self.scatter and other.scatter and self.scatter + other.scatter,
        )


def _labelled(
    encoding: Encoding, parts: Parts, purpose: _Purpose, mask: RowMask = _ALL_ROWS
) -> Dataset:
    if purpose != "judging":
        mask = mask.as_fitted(encoding.schema, encoding.options)
    work = partial(_labelled_part, encoding, purpose, mask)
    if has_trials := parts.inputs.trials is not None:
        trials.check_binary(encoding.classes)
        work = partial(work, proportions=parts.sum(_events).are_proportions)
    rows, total, positions = parts.keep(work)
    if not rows.n_rows:
        raise no_rows(total.without_target, total.incomplete)
    if has_trials and purpose == "training":
        trials.check_both_occur(total.classes)
    if total.without_target and purpose == "judging":
        warn(dropped_notes(total.without_target, 0)[0])
    dropped = total.without_target + total.incomplete
    return Dataset(
        encoding,
        rows,
        total.classes,
        positions if dropped or has_trials else None,
        dropped,
        total.bounds,
        parts.inputs.offset is not None,
        parts if purpose == "training" else None,
        replace(mask, starts=rows.starts) if isinstance(rows, StoredRows) else None,
        None if total.scatter is None else (rows, total.scatter),
    )


def _labelled_part(
    encoding: Encoding, purpose: _Purpose, mask: RowMask, part: Part, proportions: bool = False
) -> tuple[Encoded, _RowCounts]:
    schema, classes = encoding.schema, encoding.classes
    if schema.takes_arrays and not is_table(part.inputs.X):
        block = labelled_array(schema, classes, part, check=purpose != "training")
        block, kept = trials.in_cells(block, None, proportions, part.number is None)
        return Encoded(block, kept), _RowCounts(ClassCounts.of(block, len(classes)))
    from oddsmith.design.table_loading import labelled_table

    judging = purpose == "judging"
    block, cases = labelled_table(encoding.schema, classes, part, mask, tell_filled=judging)
    block, kept = trials.in_cells(block, cases.kept, proportions, part.number is None)
    counts = ClassCounts.of(block, len(classes))
    bounds = None if part.number is None else checked_bounds(MemoryRows.of(block))
    total = _RowCounts(counts, bounds, cases.without_target, cases.incomplete)
    if bounds and purpose == "training" and schema.on_gap == "expected" and not schema.has_gaps:
        origin = origin_for(bounds) if counts.rows.any() else np.zeros(schema.width)
        total.scatter = MemoryRows.of(block).sum(partial(Scatter.of, origin=origin))
    return Encoded(block, kept, cases.dropped), total


def _scoring_part(encoding: Encoding, part: Part) -> tuple[Encoded, int]:
    schema, X = encoding.schema, part.inputs.X
    if schema.takes_arrays and not is_table(X):
        return Encoded(array_block(schema.encode_array(X), part)), 0
    from oddsmith.design.table_loading import scoring_table

    return Encoded(scoring_table(encoding.schema, part)), 0

"""A split gives each row a training weight and a test weight.

That covers folds, groups, time splits (a row may be on neither side) and the bootstrap (a row that
was drawn twice has twice its weight).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.checks import check_count
from oddsmith.design.dataset import Dataset
from oddsmith.design.row_mask import Choice
from oddsmith.errors import ParameterError
from oddsmith.kernels.codes import pick
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import ChangedRows, MemoryRows, Rows, whole_block
from oddsmith.resampling.folds import stored_group_folds, stratified_folds
from oddsmith.resampling.periods import TimeSplits
from oddsmith.typedefs import Codes, CrossValidation, Floats, Indices, Mask, Splitter

_SALT = 1 << 42  # Samples are drawn by the same hash, and must not line up with the folds.


class Side(NamedTuple):
    """The rows that have weight on one side of a split. No `weight` means 1 for each."""

    rows: Indices
    weight: Floats | None
    group: Indices | None = None  # In place of the rows' own, for the folds inside a resample.

    @classmethod
    def of(cls, weight: Floats, whole: Block) -> "Side":
        rows = np.flatnonzero(weight)
        plain = whole.weight is None and weight.max(initial=0) <= 1
        return cls(rows, None if plain else weight[rows])

    def weights(self, n_rows: int) -> Floats:
        """One for each of all rows."""
        weights = np.zeros(n_rows)
        weights[self.rows] = 1 if self.weight is None else self.weight
        return weights

    def copied(self, whole: Block, threads: int) -> MemoryRows:
        block = replace(whole.take(self.rows), weight=self.weight)
        return MemoryRows.of(
            block if self.group is None else replace(block, group=self.group), threads
        )


@dataclass(frozen=True)
class ListedSplit:
    """A split of rows in memory."""

    test: Side
    training: Side | None = None  # By default, all the weight that is not held out.

    def training_weights(self, whole: Block) -> Floats:
        if self.training is not None:
            return self.training.weights(whole.n_rows)
        return whole.weights() - self.test.weights(whole.n_rows)

    def training_side(self, whole: Block) -> Side:
        return self.training or Side.of(self.training_weights(whole), whole)

    def sides(self, rows: Rows, threads: int) -> tuple[Rows, Rows]:
        whole = whole_block(rows)
        return self.training_side(whole).copied(whole, threads), self.test.copied(whole, threads)


class StoredSplit(ABC):
    """A split of rows that are not in memory, by their position."""

    @abstractmethod
    def trains_on(self, start: int, n_rows: int) -> Mask: ...

    def tests_on(self, start: int, n_rows: int) -> Mask:
        return ~self.trains_on(start, n_rows)

    def sides(self, rows: Rows, _threads: int) -> tuple[Rows, Rows]:
        choices = self.trains_on, self.tests_on
        training, test = (ChangedRows(rows, partial(_masked, choice)) for choice in choices)
        return training, test


def _masked(choice: Choice, block: Block) -> Block:
    return replace(block, weight=block.weights() * choice(block.start, block.n_rows))


@dataclass(frozen=True)
class AssignedSplit(StoredSplit):
    folds: Codes  # Of each row.
    fold: int
    is_ordered: bool = False  # Then only earlier folds are trained on.

    def trains_on(self, start: int, n_rows: int) -> Mask:
        folds = self.folds[start : start + n_rows]
        chosen: Mask = folds < self.fold if self.is_ordered else folds != self.fold
        return chosen

    def tests_on(self, start: int, n_rows: int) -> Mask:
        chosen: Mask = self.folds[start : start + n_rows] == self.fold
        return chosen


@dataclass(frozen=True)
class HashedSplit(StoredSplit):
    fold: int
    n_folds: int
    depth: int  # How many folds the rows lie within. Each has a hash of its own.
    cells: int = 1  # How many rows stand for each of the table's, and so stay together.

    def trains_on(self, start: int, n_rows: int) -> Mask:
        first, skipped = divmod(start, self.cells)
        chosen = self._of_table(first, -(-(skipped + n_rows) // self.cells))
        return chosen if self.cells == 1 else chosen.repeat(self.cells)[skipped:][:n_rows]

    def _of_table(self, start: int, n_rows: int) -> Mask:
        chosen, one_class = np.ones(n_rows, bool), np.zeros(n_rows, np.int16)
        first = start + _SALT * (1 + self.depth)
        for edge in (self.fold + 1, self.fold):
            rate = np.array([edge / self.n_folds])
            chosen[pick(one_class, rate, np.empty(0), first)] ^= True
        return chosen


Split: TypeAlias = ListedSplit | StoredSplit


def check_cv(cv: object) -> None:
    if isinstance(cv, str) or not (isinstance(cv, Splitter) or np.iterable(cv)):
        check_count("cv, if it is no splitter or list of splits,", cv, least=2)


def make_splits(data: Dataset, cv: CrossValidation | TimeSplits) -> Sequence[Split]:
    """`cv` is a number of stratified folds, a splitter, or pairs of positions in the given rows."""
    if isinstance(cv, TimeSplits):
        return _in_time(data.rows, cv.periods(data), cv.n_folds)
    check_cv(cv)
    if not isinstance(data.rows, MemoryRows):
        if not isinstance(cv, Integral):
            raise ParameterError("Streamed rows are split as they are read: give cv as a number.")
        if data.is_grouped:
            folds = stored_group_folds(data.rows, int(cv))
            return [AssignedSplit(folds, fold) for fold in range(int(cv))]
        depth = len(data.mask.choices) if data.mask else 0
        return [HashedSplit(fold, int(cv), depth, data.cells_per_row) for fold in range(int(cv))]
    whole = whole_block(data.rows)
    if isinstance(cv, Splitter):  # It sees only the usable rows.
        codes, group, rows = whole.codes, whole.group, np.arange(whole.n_rows)
        if whole.tally is not None:  # It sees the table's rows, with their commoner outcome.
            _, events, trials = whole.tally[:, ::2]
            is_grouped = group is not None and len(np.unique(group)) < len(events)
            codes, rows = (2 * events > trials).astype(np.int16), rows // 2
            group = group[::2] if group is not None and is_grouped else None
        pairs = cv.split(np.empty((len(codes), 0)), data.encoding.classes[codes], group)
        return _listed(pairs, whole, len(codes), rows)
    if isinstance(cv, Iterable):
        return _listed(cv, whole, data.n_given, data.kept)
    return [ListedSplit(Side.of(test, whole)) for test in stratified_folds(data, whole, int(cv))]


def _in_time(rows: Rows, periods: Codes, n_folds: int) -> Sequence[Split]:
    tested = range(1, n_folds + 1)
    if not isinstance(rows, MemoryRows):
        return [AssignedSplit(periods, period, is_ordered=True) for period in tested]
    return _listed([(periods < period, periods == period) for period in tested], whole_block(rows))


def _listed(
    pairs: Iterable[Iterable[ArrayLike]],
    whole: Block,
    size: int | None = None,
    kept: Indices | None = None,
) -> list[ListedSplit]:
    """The pairs hold positions among the `size` given rows, of which `kept` are usable."""
    splits, size, weight = [], size or whole.n_rows, whole.weights()
    usable = slice(None) if kept is None else kept
    for number, pair in enumerate(pairs, 1):
        try:
            training, test = (_times_listed(side, size)[usable] * weight for side in pair)
        except (TypeError, ValueError, IndexError) as error:
            raise ParameterError(
                f"Split {number} of cv must be a pair of training and held-out positions, each "
                f"below {size:,}."
            ) from error
        is_rest = np.array_equal(training + test, weight)
        splits.append(
            ListedSplit(Side.of(test, whole), None if is_rest else Side.of(training, whole))
        )
    if not splits:
        raise ParameterError("cv holds no splits. A generator runs only once: pass a list.")
    return splits


def _times_listed(side: ArrayLike, size: int) -> Indices:
    return np.bincount(np.arange(size)[np.atleast_1d(side)], minlength=size)

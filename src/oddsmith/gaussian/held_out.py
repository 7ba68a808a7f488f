"""All that a search needs of its folds, from one pass: their moments, and rows to score.

The training moments of a fold are the sum of the other folds' moments. Of long data, only a sample
of each fold is scored. The rows are seen in each `Representation`: as they are, and transformed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from oddsmith.design.dataset import Dataset
from oddsmith.gaussian.moments import Moments
from oddsmith.kernels.codes import pick
from oddsmith.kernels.compiled import optional
from oddsmith.matrix.block import Block, stack
from oddsmith.matrix.rows import MemoryRows, Rows, Sums, gathered, whole_block
from oddsmith.models.power import PowerTransform
from oddsmith.resampling.folds import value_order
from oddsmith.resampling.splits import ListedSplit, Side, StoredSplit, make_splits
from oddsmith.typedefs import Codes, CrossValidation, Floats

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 1 << 14, 1 << 10, 1 << 21
_Cut: TypeAlias = Callable[[Block], Side]  # With positions in the block.


class Representation(NamedTuple):
    transform: PowerTransform | None
    moments: Callable[[Block], Moments]  # Of transformed rows.

    def of(self, block: Block) -> Block:
        return block if self.transform is None else self.transform(block)


class Folds(NamedTuple):
    """In one view."""

    training: list[Moments]
    tests: list[Block]
    whole: Moments  # Of the rows of all folds.


def scored_rows(data: Dataset) -> int:
    """How many rows are enough to score."""
    cells = _MOST_CELLS // max(data.width, len(data.counts.rows))
    return min(max(cells, _FEWEST_ROWS), _MOST_ROWS)


def in_memory_if_short(data: Dataset) -> Dataset:
    """Short data has the same folds wherever it is kept."""
    if isinstance(data.rows, MemoryRows):
        whole = replace(whole_block(data.rows), start=0)
    elif data.rows.n_rows <= scored_rows(data):
        whole = replace(gathered(data.rows), start=0)
    else:
        return data
    return replace(data, rows=MemoryRows.of(whole, data.threads))


@dataclass(frozen=True)
class Sides:
    """What cuts each split's sides out of a block."""

    tests: Sequence[_Cut]
    trainings: Sequence[_Cut] | None  # None if each is just the other splits' test rows.
    rates: Floats | None  # At which each class's rows are scored, unless `chances` is known.
    chances: Floats | None  # For rows in memory: that of each row which was drawn, or else 0.
    unit: float

    @classmethod
    def of(cls, data: Dataset, cv: CrossValidation) -> "Sides":
        splits, rates, chances = make_splits(data, cv), _rates(data), None
        if not isinstance(data.rows, MemoryRows):
            tests = [partial(_stored, s) for s in splits if isinstance(s, StoredSplit)]
            return cls(tests, None, rates, None, data.weight_unit)
        whole, listed = whole_block(data.rows), [s for s in splits if isinstance(s, ListedSplit)]
        if rates is not None:  # They are drawn in an order that their values set.
            order, chances = value_order(data, whole)[0], np.zeros(whole.n_rows)
            weight = None if whole.weight is None else whole.weight[order]
            chances[order] = _chances(rates, whole.codes[order], weight, 0)
        held = sum(split.test.weights(whole.n_rows) for split in listed)
        trainings = None
        if any(split.training for split in listed) or not np.array_equal(held, whole.weights()):
            trainings = [partial(_listed, split.training_side(whole)) for split in listed]
        tests = [partial(_listed, split.test) for split in listed]
        return cls(tests, trainings, None, chances, data.weight_unit)

    def gather(self, rows: Rows, views: Sequence[Representation]) -> list[Folds]:
        *by_view, samples = rows.sum(partial(self._statistic, views))
        tests, found = [stack(blocks) for blocks in samples], []
        for view, parts in zip(views, by_view, strict=True):
            training = [part.in_units_of(self.unit) for part in parts]
            whole = reduce(add, training) if self.trainings is None else training.pop()
            if self.trainings is None:
                others = (training[:at] + training[at + 1 :] for at in range(len(training)))
                training = [reduce(add, parts) for parts in others]
            found.append(Folds(training, [view.of(test) for test in tests], whole))
        return found

    def _statistic(self, views: Sequence[Representation], block: Block) -> Any:
        tests = [cut(block) for cut in self.tests]
        sides = tests if self.trainings is None else [cut(block) for cut in self.trainings]
        parts = [_taken(block, side) for side in sides]
        if self.trainings is not None:
            parts.append(block)
        moments = [_moments(view, parts) for view in views]
        if self.chances is not None:
            chances = self.chances[block.start :][: block.n_rows]
        else:
            chances = _chances(self.rates, block.codes, block.weight, block.start)
        return Sums((*moments, Sums([_drawn(block, side, chances * self.unit)] for side in tests)))


def _moments(view: Representation, parts: Sequence[Block]) -> Sums[*tuple[Moments, ...]]:
    return Sums(view.moments(view.of(part)) for part in parts)


def _stored(split: StoredSplit, block: Block) -> Side:
    return Side.of(block.weights() * split.tests_on(block.start, block.n_rows), block)


def _listed(side: Side, block: Block) -> Side:
    run = slice(*side.rows.searchsorted([block.start, block.start + block.n_rows]))
    return Side(side.rows[run] - block.start, None if side.weight is None else side.weight[run])


def _taken(block: Block, side: Side) -> Block:
    return replace(block.take(side.rows), weight=side.weight)


def _drawn(block: Block, side: Side, divisors: Floats) -> Block:
    weight = np.ones(len(side.rows)) if side.weight is None else side.weight
    rows = side.rows[drawn := divisors[side.rows] > 0]
    return _taken(block, Side(rows, weight[drawn] / divisors[rows]))


def _rates(data: Dataset) -> Floats | None:
    """Each class's chance for a unit of weight. Rare classes keep more of their rows."""
    size, weights = scored_rows(data), data.counts.weights
    if data.counts.rows.sum() <= size:
        return None
    rates: Floats = size / np.minimum(
        weights.sum(), 2 * len(weights) * np.where(weights, weights, 1)
    )
    return rates


def _chances(rates: Floats | None, y: Codes, weight: Floats | None, first: int) -> Floats:
    if rates is None:
        return np.ones(len(y))
    chances, picks = np.zeros(len(y)), pick(y, rates, optional(weight), first)
    chances[picks] = np.minimum(rates[y[picks]] * (1 if weight is None else weight[picks]), 1)
    return chances

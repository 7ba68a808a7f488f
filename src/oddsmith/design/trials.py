"""Events out of trials. Each row of the table becomes two cells: its non-events, then its events.

A cell is an ordinary weighted row, so every fit, decision and metric takes a table of counts as it
takes the cases one by one. `Block.tally` keeps the weight, events and trials of the table's row for
whatever has that row as its unit: folds, robust errors and the deviance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from oddsmith import limits
from oddsmith.errors import DataError, listed
from oddsmith.matrix.block import Block, value_keys
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.rows import Rows
from oddsmith.notices import option, warn
from oddsmith.typedefs import Floats, Indices, Labels

CLASSES: Labels = np.array([0, 1])
_ROUNDING = 1e-6  # Of a proportion in a file, or in float32.
_FEW_REPEATS = 10  # Rows for each value.


def tally_of(
    weight: Floats | None, y: Floats, trials: Floats, name: str, place: Callable[[int], object]
) -> Floats:
    """The three vectors, checked. `y` may still hold proportions."""
    faults = {
        "Trials are whole numbers, 0 or more": ~((trials >= 0) & (trials % 1 == 0)),
        "Events are a count or a proportion, and cannot be negative": ~(y >= 0),
        "There cannot be more events than trials. Check that the two are not swapped, and that "
        "trials counts all cases and not only the non-events": y > trials,
        "Give events as whole counts, or as proportions from 0 to 1": (y > 1) & (y % 1 != 0),
    }
    for remedy, rows in faults.items():
        if rows.any():
            at = int(rows.argmax())
            raise DataError(
                f"`{name}` has {y[at]:,.10g} events in {trials[at]:,.10g} trials at {place(at)}. "
                f"{remedy}."
            )
    return np.array([np.ones(len(y)) if weight is None else weight, y, trials])


@dataclass(frozen=True)
class Events:
    """What some rows' events look like. The parts of a table must agree on what they are."""

    fractions: bool
    counts: bool  # Whether any is above 1.
    in_doubt: bool  # Whether any proportion is too far from a whole number of events.
    values: frozenset[float]  # A few of them.

    @classmethod
    def of(cls, tally: Floats) -> Self:
        _, y, trials = tally
        slips = np.abs(y * trials - np.rint(y * trials)) > 0.005 * trials + 1e-9
        few = frozenset(np.unique(y)[: limits.MOST_FRACTIONAL_CLASSES + 1].tolist())
        return cls(bool((y % 1).any()), bool((y > 1).any()), bool(slips.any()), few)

    def __add__(self, other: Self) -> "Events":
        flags = self.fractions or other.fractions, self.counts or other.counts
        return Events(*flags, self.in_doubt or other.in_doubt, self.values | other.values)

    @property
    def are_proportions(self) -> bool:
        if self.fractions and self.counts:
            raise DataError(
                "The events hold both fractions and numbers above 1. Give them all as whole "
                "counts, or all as proportions from 0 to 1."
            )
        return self.fractions

    @property
    def are_no_labels(self) -> bool:
        """Whether a target with weights must be proportions, with the weights as their totals."""
        is_many = len(self.values) > limits.MOST_FRACTIONAL_CLASSES
        return self.fractions and not self.counts and (is_many or not self.in_doubt)


def in_cells(
    block: Block, kept: Indices | None, proportions: bool, is_whole: bool
) -> tuple[Block, Indices | None]:
    """The block, in cells if it has a tally, and where its rows stand in the table.

    In memory, each row is a group unless there are others, so that folds keep its cells together.
    """
    if block.tally is None:
        return block, kept
    weight, events, trials = block.tally
    if proportions:
        events, whole = events * trials, np.rint(events * trials)
        events = np.where(np.abs(events - whole) <= _ROUNDING * trials, whole, events)
    used = weight * (block.weights() > 0)  # A fold may have left the row out.
    if is_whole and block.group is None:  # Numbered by value, so that row order changes no fold.
        keys = value_keys(block.x.bounds(), block)
        block = replace(block, group=np.lexsort((weight, trials, events, keys)).argsort())
    twice = np.arange(block.n_rows).repeat(2)
    both = replace(block, y=None, tally=np.array([weight, events, trials])).take(twice)
    counts = np.column_stack([trials - events, events]) * used[:, None]
    both = replace(both, y=np.tile(np.array([0, 1], np.int16), block.n_rows), weight=counts.ravel())
    return both, twice if kept is None else kept.take(twice)


def table_rows(block: Block) -> Block:
    """The table's rows, each with its own weight. The last cell that has cases stands for one."""
    if block.tally is None:
        return block
    _, events, trials = block.tally
    weight = block.weights() / np.where(events > 0, events, np.maximum(trials, 1))
    return replace(block, weight=weight).take(np.flatnonzero(block.codes == (events > 0)))


def check_binary(classes: Labels) -> None:
    if classes.tolist() != CLASSES.tolist():
        raise DataError(
            f"Trials have the classes 0 and 1, and the model has {listed(classes)}. Leave the "
            "trials out, and give each class its own rows, with the counts as weights."
        )


def check_both_occur(counts: ClassCounts) -> None:
    if not counts.weights.all():
        found = "Every trial is an event" if counts.weights[1] else "No trial is an event"
        raise DataError(
            f"{found}, and a model needs both outcomes. Check that the target counts the events, "
            "and that the trials count all cases."
        )


def may_be_proportions(classes: Labels) -> bool:
    if classes.dtype.kind != "f":
        return False
    return bool(classes[0] >= 0 and classes[-1] <= 1 and (classes % 1).any())


def warn_of_counts(classes: Labels, counts: ClassCounts, rows: Rows) -> None:
    """Of whole numbers that seldom repeat, and never exceed their weights."""
    if len(classes) < 5 or classes.dtype.kind not in "iuf" or counts.fractional or classes[0] < 0:
        return
    seldom = counts.rows.sum() <= _FEW_REPEATS * len(classes)
    if seldom and not (classes % 1).any() and not rows.sum(partial(_above_weight, classes)):
        warn(
            f"Each of the target's {len(classes):,} numbers was taken as a class. None exceeds its "
            "row's weight, so they may be counts of events: if so, pass the totals as "
            f"{option('trials=', '--trials')}, and not as weights."
        )


def _above_weight(classes: Labels, block: Block) -> int:
    weights = block.weights()
    return int(np.count_nonzero((classes[block.codes] > weights) & (weights > 0)))

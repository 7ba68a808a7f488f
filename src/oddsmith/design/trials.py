"""Events out of trials. Each row of such a table becomes two cells: its non-events, then its events.

A cell is an ordinary weighted row, so every fit, decision and metric takes a table of counts as it
takes the cases one by one. `Block.tally` keeps the weight, events and trials of the table's row for
whatever has that row as its unit: folds, robust errors and the deviance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith import limits
from oddsmith.errors import DataError
from oddsmith.matrix.block import Block
from oddsmith.notices import option
from oddsmith.typedefs import Floats, Labels

CLASSES: Labels = np.array([0, 1])
_ROUNDING = 1e-6  # Of a proportion in a file, or in float32.
_TRIALS = "trials=", "--trials"


def tally_of(
    weight: Floats | None, y: Floats, trials: Floats, name: str, place: Callable[[int], str]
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


def cells(block: Block, *, proportions: bool) -> Block:
    assert block.tally is not None
    weight, events, trials = block.tally
    if proportions:
        events = events * trials
        events = np.where(
            abs(events - events.round()) <= _ROUNDING * trials, events.round(), events
        )
    used = weight * (block.weights() > 0)  # A fold may have left the row out.
    both = replace(block, y=None, tally=np.array([weight, events, trials]))
    both = both.take(np.arange(block.n_rows).repeat(2))
    counts = np.column_stack([trials - events, events]) * used[:, None]
    return replace(both, y=np.tile(np.array([0, 1], np.int16), block.n_rows), weight=counts.ravel())


def table_rows(block: Block) -> Block:
    """The table's rows whose second cell is in this block, each with its own weight."""
    rows = block.take(np.flatnonzero(block.codes))
    assert rows.tally is not None
    return replace(rows, weight=rows.tally[0] * (rows.tally[2] > 0))


def counts_as_classes(n_classes: int) -> str:
    return (
        f"Each of the target's {n_classes:,} numbers was taken as a class. None exceeds its row's "
        "weight, so they may be counts of events: if so, pass the totals as "
        f"{option(*_TRIALS)}, and not as weights."
    )

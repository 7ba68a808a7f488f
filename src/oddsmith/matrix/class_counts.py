"""How many rows each class has, and how much weight."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from oddsmith.kernels.codes import count_classes
from oddsmith.kernels.compiled import optional
from oddsmith.matrix.block import Block
from oddsmith.typedefs import Floats, Indices

if TYPE_CHECKING:
    from oddsmith.matrix.rows import Rows


def are_sampling(weight_kind: str, *, fractional: bool) -> bool:
    """Whether a fit takes its weights as sampling weights."""
    return weight_kind == "sampling" or (weight_kind == "auto" and fractional)


@dataclass(frozen=True, slots=True)
class ClassCounts:
    """Per class: the rows of positive weight, and their total weight."""

    rows: Indices
    weights: Floats
    weighted: bool = False  # Whether the rows came with weights.
    fractional: bool = False  # Whether any of those is no whole number.
    table_rows: int = 0  # Those of a table of events out of trials, each of which is two cells.
    trials: float = 0.0  # Their total, without the weights.

    @classmethod
    def of(cls, block: Block, n_classes: int) -> Self:
        rows, weights = np.zeros(n_classes, np.int64), np.zeros(n_classes)
        fractional = count_classes(block.codes, optional(block.weight), rows, weights)
        if block.tally is None:
            return cls(rows, weights, block.weight is not None, fractional)
        own, events, trials = block.tally
        used = block.weights() > 0
        is_last = used & ((block.codes == 1) | (events == 0))
        flags = bool((own[used] != 1).any()), bool((own[used] % 1).any())
        return cls(rows, weights, *flags, int(is_last.sum()), float(trials[is_last].sum()))

    @classmethod
    def over(cls, rows: "Rows", n_classes: int) -> "ClassCounts":
        return rows.sum(partial(ClassCounts.of, n_classes=n_classes))

    def __add__(self, other: Self) -> "ClassCounts":
        flags = self.weighted or other.weighted, self.fractional or other.fractional
        table = self.table_rows + other.table_rows, self.trials + other.trials
        return ClassCounts(self.rows + other.rows, self.weights + other.weights, *flags, *table)

    def are_sampling(self, weight_kind: str) -> bool:
        return self.weighted and are_sampling(weight_kind, fractional=self.fractional)

    def cases(self, *, sampling: bool) -> Floats:
        """In each class. A sampled row is one case, and a frequency counts so many."""
        return self.rows.astype(np.float64) if sampling else self.weights

    def unit(self, weight_kind: str) -> float:
        """The weight that counts as one case. Sampling weights have no scale of their own."""
        return self.mean_weight if self.are_sampling(weight_kind) else 1.0

    @property
    def mean_weight(self) -> float:
        return float(self.weights.sum() / (self.trials or max(self.rows.sum(), 1))) or 1.0

    @property
    def shares(self) -> Floats:
        return self.weights / float(self.weights.sum())

"""The mean and variance of each term."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from oddsmith.data.block import Block
from oddsmith.data.design import Bounds
from oddsmith.data.rows import Rows
from oddsmith.numeric.types import Floats


@dataclass(frozen=True, slots=True)
class Spread:
    total: float  # The weight behind it.
    mean: Floats
    variance: Floats  # With divisor `total`; exactly 0 for a constant.

    @classmethod
    def of(cls, rows: Rows, origin: Floats) -> Self:
        """Measure from an `origin` that is not far from the means."""
        return cls.from_sums(rows.sum(partial(power_sums, origin=origin)), origin)

    @classmethod
    def from_sums(cls, sums: Floats, origin: Floats) -> Self:
        total = max(float(sums[0, 0]), 1e-300)
        shift, square = sums[:, 1:] / total
        variance = square - shift**2
        return cls(total, origin + shift, np.where(variance > 1e-13 * square, variance, 0.0))

    def __add__(self, other: Self) -> "Spread":
        total, gap = self.total + other.total, other.mean - self.mean
        share = other.total / total
        within = (1 - share) * self.variance + share * other.variance
        return Spread(total, self.mean + share * gap, within + share * (1 - share) * gap**2)


def power_sums(block: Block, origin: Floats) -> Floats:
    """The weighted sums of [1, x − origin], and of their squares."""
    weight = block.weights()
    return np.vstack([block.x.sums(weight[None], origin), block.x.squares(weight, origin)])


def origin_for(bounds: Bounds) -> Floats:
    """The middle of each column that lies far from zero, and 0 for the rest, which costs less."""
    middle = (bounds.low + bounds.high) / 2
    return np.where(np.abs(middle) > bounds.high - bounds.low, middle, 0.0)

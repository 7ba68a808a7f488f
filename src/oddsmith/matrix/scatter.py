"""The terms' weighted sums of products, about their mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.matrix.block import Block
from oddsmith.typedefs import Floats


@dataclass(frozen=True, slots=True)
class Scatter:
    total: float
    mean: Floats
    products: Floats

    @classmethod
    def of(cls, block: Block, origin: Floats) -> Self:
        """Measure from an `origin` that is not far from the mean."""
        gram = block.x.sandwich(block.weights(), origin)
        shift = gram[0, 1:] / (gram[0, 0] or 1.0)
        return cls(float(gram[0, 0]), origin + shift, gram[1:, 1:] - np.outer(gram[0, 1:], shift))

    def __add__(self, other: Self) -> "Scatter":
        """Chan's pairwise update."""
        if not (self.total and other.total):
            return self if self.total else other
        total, delta = self.total + other.total, other.mean - self.mean
        between = self.total * other.total / total * np.outer(delta, delta)
        mean = self.mean + other.total / total * delta
        return Scatter(total, mean, self.products + other.products + between)

    def gram(self, origin: Floats) -> Floats:
        """That of [1, X − origin]."""
        shift = np.r_[1, self.mean - origin]
        return np.asarray(self.total * np.outer(shift, shift) + np.pad(self.products, (1, 0)))

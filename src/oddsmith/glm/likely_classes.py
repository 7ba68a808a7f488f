"""The curvature of many classes that are nearly separated.

Each row has then all but ruled out most classes. The Hessian without those pairs steers as well,
and its products cost so little that conjugate gradients can take the hundreds that they need.
"""

from typing import NamedTuple, Self

import numpy as np

from oddsmith.glm.families.base import PerBlock
from oddsmith.kernels.likely_classes import add_information_times
from oddsmith.matrix.basis import written_out
from oddsmith.matrix.block import Block
from oddsmith.typedefs import Floats, Indices


class LikelyClasses(NamedTuple):
    """The rows that have two or more."""

    x: Floats
    starts: Indices
    classes: Indices
    probabilities: Floats
    weight: Floats

    @classmethod
    def of(cls, curvature_of: PerBlock, least: float, origin: Floats, block: Block) -> Self:
        p = curvature_of(block)
        is_likely = p > least
        counts = np.count_nonzero(is_likely, axis=0)
        rows = np.flatnonzero(counts > 1)
        places, classes = np.nonzero(is_likely.T[rows])
        x = np.ascontiguousarray(written_out(kept := block.take(rows), origin))
        starts = np.append(0, counts[rows].cumsum())
        return cls(x, starts, classes.copy(), p[classes, rows[places]], kept.weights())

    def add_times(self, vector: Floats, out: Floats) -> None:
        add_information_times(*self, vector, out)


def count_likely(curvature_of: PerBlock, least: float, block: Block) -> int:
    return int(np.count_nonzero(curvature_of(block) > least))


def likely_times(parts: list[LikelyClasses], vector: Floats) -> Floats:
    vector, out = np.ascontiguousarray(vector), np.zeros(vector.shape)
    for part in parts:
        part.add_times(vector, out)
    return out

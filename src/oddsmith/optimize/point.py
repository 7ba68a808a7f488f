"""The values that directions, the line search and the loops pass to each other.

Distances are squared, and measured by the curvature: the Newton decrement gᵀH⁻¹g is the squared
distance to the optimum in standard errors, and twice the objective that remains to be gained.
Boyd and Vandenberghe (2004, Convex Optimization, section 9.5) give that name to its root.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from oddsmith.typedefs import Floats

Tolerance = Callable[[float], float]  # The squared distance to stop at, for an objective's value.

_MOST_RECORDED = 200  # Coefficients. Larger models keep no trail of them.


class Point(NamedTuple):
    coef: Floats
    value: float  # The objective, penalty included.
    gradient: Floats
    loglik: float
    noise: float = 1e-12  # The least relative rounding error of `value`.

    def rounding(self, extent: Floats | None) -> float:
        """The noise in `value`: that of a long sum, or of scores whose large summands cancel.

        `extent` is the most that a unit of each coefficient moves any row's score.
        """
        size = 0.0 if extent is None else float((np.abs(self.coef) * extent).max())
        return abs(self.value) * max(self.noise, min(1e-16 * size, 1e-7))


class Move(NamedTuple):
    change: Floats
    ascent_slope: float  # The directional derivative. For Newton's step, the Newton decrement.
    remaining: float  # An estimate of the Newton decrement after the whole move.


class Direction(Protocol):
    def __call__(self, point: Point, target: float, /) -> Move: ...


class Step(NamedTuple):
    """An entry of the history."""

    loglik: float
    length: float
    coef: Floats | None

    @classmethod
    def to(cls, point: Point, length: float) -> "Step":
        return cls(point.loglik, length, point.coef if point.coef.size <= _MOST_RECORDED else None)


class Outcome(NamedTuple):
    coef: Floats
    converged: bool  # From `ascend`, the direction's own estimate. From `accept`, a proof.
    steps: list[Step]  # The start, then each step.
    last: Point  # The last point evaluated. From `ascend`, `coef` may be one small move past it.
    correction: Floats | None = None  # The step of the certificate that accepted it.

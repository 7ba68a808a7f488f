"""L-BFGS from a preconditioner, for problems where a Hessian costs hundreds of passes.

It takes about as many passes as Newton-CG takes products, and needs no others. While the objective
still changes much, so does the curvature: each such round has a new preconditioner, and counts as
one iteration. The passes are in float32 for as long as that has digits left.

Liu and Nocedal (1989), On the limited memory BFGS method for large scale optimization.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddsmith.notices import progress
from oddsmith.optimize.line_search import line_search
from oddsmith.optimize.newton import SecantPairs
from oddsmith.optimize.point import Move, Outcome, Point, Step, Tolerance
from oddsmith.typedefs import Floats, LinearMap

Function = Callable[[Floats], Point]

_STALE = 0.2  # Of the objective. After a larger gain, the preconditioner is renewed.
_PAIRS = 6
_LONGEST_ROUND = 40
_BRISK = 0.01  # Of the decrement. After a whole round that leaves more, Newton-CG is quicker.
_SHORTEST = 1e-4  # Of a step. A shorter one has met a far-out row, which takes Newton's method.
_PATIENCE = 5  # Steps without a new least decrement, where the gains drown in rounding.
_FINEST = 1e-6  # Of the noise in the value: the decrement at which the gradient's noise takes over.


@dataclass
class QuasiNewton:
    """`preconditioner_at` takes the share of the objective that the last round gained. `remaining`
    is what the acceptance check is likely to find at a point, given the decrement there."""

    exact: Function
    rough: Function | None  # It is dropped once its digits are spent.
    preconditioner_at: Callable[[Floats, float], LinearMap]
    remaining: Callable[[Point, float], float]
    _least: float = math.inf  # The least decrement of the last whole round.

    def maximize(self, coef: Floats, target: Tolerance, max_iter: int) -> Outcome:
        """It has not converged if it stalled or crawled, and Newton's method should go on."""
        point = (self.rough or self.exact)(coef)
        steps, gained, ending = [Step.to(point, 0.0)], 0.0, "stale"
        while ending == "stale" and len(steps) <= max_iter:
            first, solve = point, self.preconditioner_at(point.coef, gained)
            point, ending = self._round(point, solve, target, is_first=len(steps) == 1)
            gained = min(max(1 - point.value / first.value, 0.0), 1.0)
            steps.append(Step.to(point, 1.0))
            progress("Step {}: log-likelihood {:,.4f}", len(steps) - 1, point.loglik)
        point = self.exact(point.coef) if self.rough else point
        return Outcome(point.coef, ending == "arrived", steps, point)

    def _round(
        self, point: Point, solve: LinearMap, target: Tolerance, *, is_first: bool
    ) -> tuple[Point, Literal["arrived", "stale", "stalled"]]:
        start, pairs = point, SecantPairs(_PAIRS, scales=True)
        least, stalls = math.inf, 0
        for _ in range(_LONGEST_ROUND):
            change = pairs.solve(solve, point.gradient)
            decrement = float(np.vdot(point.gradient, change))
            noise = point.rounding(None)
            stalls, least = stalls + 1 if least <= decrement < noise else 0, min(least, decrement)
            arrived = self.remaining(point, decrement) <= target(point.value)
            is_spent = stalls > _PATIENCE or (self.rough and decrement < _FINEST * noise)
            objective, reached = self.rough or self.exact, None
            if not (arrived or is_spent):
                reached, length = line_search(objective, point, Move(change, decrement, 0), None)
                if reached is not None and length < _SHORTEST:
                    return reached, "stalled"
            if reached is None:
                if self.rough is None:
                    return point, "arrived" if arrived else "stalled"
                self.rough, least = None, math.inf
                point = self.exact(point.coef + change if arrived else point.coef)
                continue
            if is_first and point is start:
                reached = _drawn_back(objective, point, reached)
            pairs.add(reached.coef - point.coef, point.gradient - reached.gradient)
            point = reached
            if point.value - start.value > _STALE * abs(point.value):
                return point, "stale"
        is_brisk, self._least = least < _BRISK * self._least, least
        return point, "stale" if is_brisk else "stalled"


def _drawn_back(objective: Function, start: Point, reached: Point) -> Point:
    """With many classes the null model has next to no curvature, so the first step is far too long
    even if it gains. Beyond the peak no row has curvature, and the way back would be slow."""
    while np.vdot(reached.gradient, start.coef - reached.coef) > _STALE * abs(reached.value):
        if not (nearer := objective((start.coef + reached.coef) / 2)).value > reached.value:
            break
        reached = nearer
    return reached

"""L-BFGS from a preconditioner, for problems where a Hessian costs hundreds of passes.

It takes about as many passes as Newton-CG takes products, and needs no others. While the objective
still changes much, so does the curvature: each such round has a new preconditioner, and counts as
one iteration. The passes are in float32 for as long as that has digits left.

Liu and Nocedal (1989), On the limited memory BFGS method for large scale optimization.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oddsmith.notices import progress
from oddsmith.optimize.line_search import line_search
from oddsmith.optimize.newton import SecantPairs
from oddsmith.optimize.point import Move, Outcome, Point, Step, Tolerance
from oddsmith.typedefs import Floats

Function = Callable[[Floats], Point]
LinearMap = Callable[[Floats], Floats]

_STALE = 0.2  # Of the objective. After a larger gain, the preconditioner is renewed.
_PAIRS = 6
_LONGEST_ROUND = 40
_PATIENCE = 5  # Steps without a new least decrement, where the gains drown in rounding.
_FINEST = 1e-6  # Of the noise in the value: the decrement at which the gradient's noise takes over.


@dataclass
class QuasiNewton:
    """`preconditioner_at` takes the share of the objective that the last round gained. `remaining`
    is what the acceptance check is likely to find at a point, given the decrement there."""

    exact: Function
    rough: Function | None
    preconditioner_at: Callable[[Floats, float], LinearMap]
    remaining: Callable[[Point, float], float]

    def maximize(self, coef: Floats, target: Tolerance, max_iter: int) -> Outcome:
        """It has not converged if it stalled, and Newton's method should go on."""
        objective = self.rough or self.exact
        point = objective(coef)
        steps, gained, arrived = [Step.to(point, 0.0)], 0.0, False
        while len(steps) <= max_iter:
            solve, pairs = (
                self.preconditioner_at(point.coef, gained),
                SecantPairs(_PAIRS, scales=True),
            )
            first, least, stalls, length = point, math.inf, 0, 0.0
            for _ in range(_LONGEST_ROUND):
                change = pairs.solve(solve, point.gradient)
                decrement = float(np.vdot(point.gradient, change))
                arrived = self.remaining(point, decrement) <= target(point.value)
                stalls = stalls + 1 if least <= decrement < point.rounding(None) else 0
                least = min(least, decrement)
                is_spent = stalls > _PATIENCE
                if objective is not self.exact:
                    is_spent |= decrement < _FINEST * point.rounding(None)
                reached = None
                if not (arrived or is_spent):
                    reached, length = line_search(
                        objective, point, Move(change, decrement, 0), None
                    )
                if reached is None:
                    if objective is self.exact:
                        return Outcome(point.coef, arrived, [*steps, Step.to(point, 1.0)], point)
                    objective, least = self.exact, math.inf
                    point = objective(point.coef + change if arrived else point.coef)
                    continue
                if len(steps) == 1 and point is first:
                    reached = _drawn_back(objective, point, reached)
                pairs.add(reached.coef - point.coef, point.gradient - reached.gradient)
                point = reached
                if point.value - first.value > _STALE * abs(point.value):
                    break
            gained = min(max(1 - point.value / first.value, 0.0), 1.0)
            steps.append(Step.to(point, length))
            progress("Step {}: log-likelihood {:,.4f}", len(steps) - 1, point.loglik)
        point = point if objective is self.exact else self.exact(point.coef)
        return Outcome(point.coef, False, steps, point)


def _drawn_back(objective: Function, start: Point, reached: Point) -> Point:
    """With many classes the null model has next to no curvature, so the first step is far too long
    even if it gains. Beyond the peak no row has curvature, and the way back would be slow."""
    while np.vdot(reached.gradient, start.coef - reached.coef) > _STALE * abs(reached.value):
        if not (nearer := objective((start.coef + reached.coef) / 2)).value > reached.value:
            break
        reached = nearer
    return reached

"""The one ascent loop: ask a direction for a move, search along it, repeat.

Distances are squared, and measured by the curvature: gᵀH⁻¹g is the squared distance to the optimum
in standard errors, and twice the objective that remains to be gained.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from oddsmith.notices import progress
from oddsmith.numeric.types import Floats

_SUFFICIENT = 1e-4  # The share of the promised gain that a step must deliver.
_ROUNDING = 1e-12  # Relative noise in a long sum.
_MOST_BACKTRACKS = 60
_LONGEST = 16  # Whole moves.
_MOST_RECORDED = 200  # Coefficients. Larger models keep no trail of them.


class Point(NamedTuple):
    coef: Floats
    value: float  # The objective, penalty included.
    gradient: Floats
    loglik: float


class Move(NamedTuple):
    change: Floats
    gain: float  # The objective's slope along `change`.
    left: float  # The squared distance to the optimum that the whole move would leave.


class Direction(Protocol):
    def __call__(self, point: Point, target: float, /) -> Move: ...


class Step(NamedTuple):
    """A line of the history."""

    loglik: float
    length: float
    coef: Floats | None


class Outcome(NamedTuple):
    coef: Floats
    converged: bool
    steps: list[Step]  # The start, then each step.
    last: Point  # The last point evaluated. On convergence, `coef` is one small move past it.


def ascend(
    objective: Callable[[Floats], Point],
    direction: Direction,
    point: Point,
    target: Callable[[float], float],
    max_iter: int,
    *,
    search: bool = True,
    extent: Floats | None = None,
) -> Outcome:
    """Climb until the squared distance left is below `target(objective value)`.

    `extent` is the most that a unit of each coefficient moves any row's score. A far-out row can
    own the curvature, and make the distance look small while each step only adds 1 to its score.
    """
    record, earlier_gain = point.coef.size <= _MOST_RECORDED, 0.0
    steps = [Step(point.loglik, 0.0, point.coef if record else None)]
    for iteration in range(1, max_iter + 1):
        goal = target(point.value)
        move = direction(point, goal)
        crawling = extent is not None and _is_crawling(point, move, extent)
        if move.left <= goal and not crawling:  # The last move is not worth a pass of its own.
            coef = point.coef + move.change
            steps.append(Step(point.loglik + move.gain / 2, 1.0, coef if record else None))
            return Outcome(coef, True, steps, point)
        reached, length = _search(objective, point, move, _MOST_BACKTRACKS if search else 0)
        if reached is None:
            break
        if crawling and search and length == 1 and move.gain > 0.02 * earlier_gain:
            reached, length = _stretch(objective, point, move, reached)
        point, earlier_gain = reached, move.gain
        steps.append(Step(point.loglik, length, point.coef if record else None))
        progress("Step {}: log-likelihood {:,.4f}", iteration, point.loglik)
    return Outcome(point.coef, False, steps, point)


def _is_crawling(point: Point, move: Move, extent: Floats) -> bool:
    """Whether a move gains next to nothing, though more than rounding, and yet moves some row."""
    slight = 1e-25 * abs(point.value) < move.gain < 1e-6 * abs(point.value)
    return slight and float((np.abs(move.change) * extent).max()) > 0.3


def _stretch(
    objective: Callable[[Floats], Point], start: Point, move: Move, reached: Point
) -> tuple[Point, float]:
    """Lengthen a whole move for as long as the objective still rises at its end."""
    length = 1.0
    while length < _LONGEST and np.vdot(reached.gradient, move.change) > 0:
        trial = objective(start.coef + 4 * length * move.change)
        kept_up = trial.value >= reached.value - _ROUNDING * abs(reached.value)
        if not (kept_up and np.vdot(trial.gradient, move.change) >= 0):
            break
        reached, length = trial, 4 * length
    return reached, length


def _search(
    objective: Callable[[Floats], Point], start: Point, move: Move, backtracks: int
) -> tuple[Point | None, float]:
    """Shorten the move until it gains enough. With no backtracks, take it if it is finite."""
    length, trial = 1.0, objective(start.coef + move.change)
    if not backtracks:
        return (trial if math.isfinite(trial.value) else None), length
    for _ in range(backtracks):
        rise, promised = trial.value - start.value, length * move.gain
        if rise >= _SUFFICIENT * promised:
            return trial, length
        # Near the optimum the values drown in rounding, but the slopes still tell.
        drowned = abs(rise) <= _ROUNDING * (abs(start.value) + 1)
        if drowned and np.vdot(trial.gradient - start.gradient, move.change) > -1.9 * move.gain:
            return trial, length
        peak = promised / (2 * (promised - rise)) if promised > rise > -math.inf else 0.0
        length *= min(max(peak, 0.1), 0.5)
        trial = objective(start.coef + length * move.change)
    return None, 0.0

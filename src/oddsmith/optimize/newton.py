"""Newton's direction, H⁻¹g, with H formed as seldom as pays.

For a generalised linear model, a step with the exact H is one of iteratively reweighted least
squares (IRLS), or Fisher scoring.

The curvature only steers: values and gradients stay exact, so the optimum does too. A cheap H
(from a sample, or from an earlier point) is corrected by L-BFGS pairs, and replaced when the
passes that it would still need cost more than a new one.

Nocedal (1980), Updating quasi-Newton matrices with limited storage.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oddsmith.optimize.point import Move, Point
from oddsmith.typedefs import Floats, LinearMap

_PAIRS = 12
_NEWTON_PASSES = 3  # What a new H still needs.
_FRESH_SLACK = 1.1  # Up to this, a curvature is that of one point, and grows stale.
STALE_SLACK = 4.0
_NEARLY = 1e-7  # Of the log-likelihood. A step with a smaller decrement hardly changes H.


class Curvature(NamedTuple):
    """A way to apply H⁻¹. The true gᵀH⁻¹g is at most `slack` times what it gives."""

    solve: LinearMap
    slack: float = 1.0  # Exactly 1 only for the exact H at the current point.


def decrement_after_newton(decrement: float, loglik: float) -> float:
    """Quadratic convergence squares the decrement. This leaves room for rows of high leverage."""
    unit = min(max(-loglik / 1e3, 1e-300), 1.0)  # Tiny weights must not loosen it.
    return min(decrement, 1e3 * decrement * decrement / unit)


class SecantPairs:
    """The latest steps, each with the fall in the gradient over it. If it `scales`, the stand-in
    for H is first scaled to fit the last pair."""

    def __init__(self, most: int = _PAIRS, *, scales: bool = False) -> None:
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=most)
        self._scales = scales

    def add(self, step: Floats, grad_change: Floats) -> None:
        if (curvature := float(np.vdot(step, grad_change))) > 0:
            self._pairs.append((step, grad_change, curvature))

    def solve(self, stand_in: LinearMap, gradient: Floats) -> Floats:
        """H⁻¹·gradient, by the two-loop recursion."""
        rest, alphas = gradient, []
        for s, y, sy in reversed(self._pairs):
            alphas.append(np.vdot(s, rest) / sy)
            rest = rest - alphas[-1] * y
        change = stand_in(rest)
        if self._scales and self._pairs:
            _, y, sy = self._pairs[-1]
            change *= sy / max(float(np.vdot(y, stand_in(y))), 1e-300)
        for s, y, sy in self._pairs:
            change += (alphas.pop() - np.vdot(y, change) / sy) * s
        return change


class Newton:
    """`cost` is that of `curvature_at`, in passes; at 0, only the last steps reuse an H."""

    def __init__(
        self,
        curvature_at: Callable[[Floats], Curvature],
        cost: float = 0.0,
        first: Curvature | None = None,
    ) -> None:
        self._curvature_at, self._cost = curvature_at, cost
        self.curvature = first
        self._previous: Point | None = None
        self._pairs = SecantPairs()
        self._decrements: list[float] = []

    def __call__(self, point: Point, target: float) -> Move:
        previous, self._previous = self._previous, point
        is_last = previous is not None and self._decrements[-1] < _NEARLY * abs(point.loglik)
        if self.curvature is not None and (previous is None or self._cost or is_last):
            if previous is not None and self._cost:
                self._pairs.add(point.coef - previous.coef, previous.gradient - point.gradient)
            move = self._two_loop(self.curvature, point)
            if not self._is_slow(move.remaining, target):
                return move
        self.curvature = self._curvature_at(point.coef)
        self._pairs = SecantPairs()
        self._decrements.clear()
        return self._two_loop(self.curvature, point)

    def _two_loop(self, curvature: Curvature, point: Point) -> Move:
        change = self._pairs.solve(curvature.solve, point.gradient)
        decrement = max(float(np.vdot(point.gradient, change)), 0.0)
        self._decrements.append(decrement)
        if len(self._decrements) == 1:
            if curvature.slack == 1:
                return Move(change, decrement, decrement_after_newton(decrement, point.loglik))
            return Move(change, decrement, decrement * curvature.slack)
        # The slack bounds the distance now, and the move shrinks it as the last ones did.
        bound = decrement * (STALE_SLACK if curvature.slack <= _FRESH_SLACK else curvature.slack)
        return Move(change, decrement, bound * min(1.0, 10 * self._shrinkage(2)))

    def _shrinkage(self, steps: int) -> float:
        """The mean factor by which the latest steps cut the decrement."""
        recent = self._decrements[-steps:]
        return float((recent[-1] / max(recent[0], 1e-300)) ** (1 / (len(recent) - 1)))

    def _is_slow(self, remaining: float, target: float) -> bool:
        if remaining <= target or len(self._decrements) < 2 + self._cost / 4:
            return False
        rate = self._shrinkage(4)
        return (
            rate >= 1 or math.log(target / remaining) / math.log(rate) > self._cost + _NEWTON_PASSES
        )

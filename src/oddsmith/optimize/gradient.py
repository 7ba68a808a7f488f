"""First-order directions: along the gradient, or along a sweep of mini-batches."""

from collections.abc import Callable

import numpy as np

from oddsmith.optimize.point import Move, Point
from oddsmith.typedefs import Floats, LinearMap


class DecrementGauge:
    """Estimates the Newton decrement. A small gradient proves nothing when columns are correlated,
    so the true decrement is measured whenever the gradient suggests that it is small enough."""

    def __init__(self, decrement_at: Callable[[Point], float]) -> None:
        self._decrement_at = decrement_at
        self._ratio = 1.0

    def __call__(self, point: Point, suggested: float, target: float) -> float:
        if suggested * self._ratio > target:
            return suggested * self._ratio
        decrement = self._decrement_at(point)
        self._ratio = max(decrement / max(suggested, 1e-300), 1.0)
        return decrement


class GradientAscent:
    """β ← β + α·g, where `standardize` turns a gradient into the mean gradient on standardised
    columns. With no `rate`, α is the inverse of the curvature met on the last step.

    Barzilai and Borwein (1988), Two-point step size gradient methods.
    """

    def __init__(self, standardize: LinearMap, rate: float | None, gauge: DecrementGauge) -> None:
        self._standardize, self._fixed, self._gauge = standardize, rate is not None, gauge
        self._rate = 1.0 if rate is None else rate
        self._previous: Point | None = None

    def __call__(self, point: Point, target: float) -> Move:
        previous, self._previous = self._previous, point
        if previous is not None and not self._fixed:
            grad_change = previous.gradient - point.gradient
            curvature = float(np.vdot(point.coef - previous.coef, grad_change))
            size = float(np.vdot(grad_change, self._standardize(grad_change)))
            self._rate = curvature / size if curvature > 0 and size > 0 else 2 * self._rate
        direction = self._standardize(point.gradient)
        slope = float(np.vdot(point.gradient, direction))
        return _move(self._rate * direction, point, self._gauge(point, slope, target), target)


class StochasticAscent:
    """One sweep of mini-batches is one move. With no `rate`, it grows while whole moves succeed."""

    def __init__(
        self,
        sweep: Callable[[Point, float], Floats],
        standardize: LinearMap,
        rate: float | None,
        gauge: DecrementGauge,
    ) -> None:
        self._sweep, self._standardize, self._gauge = sweep, standardize, gauge
        self._rate, self._fixed = 0.25 if rate is None else rate, rate is not None
        self._aim: Floats | None = None

    def __call__(self, point: Point, target: float) -> Move:
        if self._aim is not None and not self._fixed:
            self._rate *= 1.25 if np.array_equal(self._aim, point.coef) else 0.5
        direction = self._standardize(point.gradient)
        change = self._sweep(point, self._rate)
        self._aim = point.coef + change
        if not np.vdot(point.gradient, change) > 0:  # The sweep's noise led downhill.
            change = self._rate * direction
        remaining = self._gauge(point, float(np.vdot(point.gradient, direction)), target)
        return _move(change, point, remaining, target)


def _move(change: Floats, point: Point, remaining: float, target: float) -> Move:
    """The decrement was measured at the point itself, so on arrival there is no further move."""
    if remaining <= target:
        return Move(np.zeros_like(change), 0.0, remaining)
    return Move(change, float(np.vdot(point.gradient, change)), remaining)

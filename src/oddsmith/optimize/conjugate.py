"""Newton's direction from products H·v alone, by preconditioned conjugate gradients.

This is the truncated Newton method, or Newton-CG, with a superlinear forcing sequence.
Nocedal and Wright (2006), Numerical Optimization, section 7.1.
"""

from collections.abc import Callable

import numpy as np

from oddsmith.optimize.newton import Curvature, decrement_after_newton
from oddsmith.optimize.point import Move, Point
from oddsmith.typedefs import Floats, LinearMap

_MOST_PRODUCTS = 250
_SETTLED = 0.01  # Of the objective. After a smaller decrement, the diagonal has hardly changed.


class ConjugateNewton:
    """`model_at` gives, for a point, the product with H and a preconditioner, which it reuses if
    it is handed one."""

    def __init__(
        self,
        model_at: Callable[[Floats, Curvature | None], tuple[LinearMap, Curvature]],
    ) -> None:
        self._model_at = model_at
        self._first_size = 0.0
        self._preconditioner: Curvature | None = None

    def __call__(self, point: Point, target: float) -> Move:
        times, preconditioner = self._model_at(point.coef, self._preconditioner)

        def forcing(size: float) -> float:
            """A rough solve will do far from the optimum. Near it, Newton's pace needs more."""
            self._first_size = max(self._first_size, size, 1e-300)
            return max(
                size * min(0.05, (size / self._first_size) ** 0.5),
                target / preconditioner.slack / 2,
            )

        change, size = conjugate_gradients(times, preconditioner.solve, point.gradient, forcing)
        decrement = float(np.vdot(point.gradient, change))
        self._preconditioner = preconditioner if decrement < _SETTLED * abs(point.value) else None
        return Move(
            change,
            decrement,
            size * preconditioner.slack + decrement_after_newton(decrement, point.loglik),
        )


def conjugate_gradients(
    times: LinearMap,
    solve: LinearMap,
    residual: Floats,
    forcing: Callable[[float], float],
) -> tuple[Floats, float]:
    """H⁻¹·residual, and the size rᵀ·solve(r) left. It aims for `forcing` of the first size."""
    change, direction = np.zeros_like(residual), solve(residual)
    size = float(np.vdot(residual, direction))
    goal = forcing(size)
    for _ in range(_MOST_PRODUCTS):
        product = times(direction)
        curvature = float(np.vdot(direction, product))
        if not curvature > 0:
            break
        change += size / curvature * direction
        residual = residual - size / curvature * product
        preconditioned = solve(residual)
        size, earlier = float(np.vdot(residual, preconditioned)), size
        if size <= goal:
            break
        direction = preconditioned + size / earlier * direction
    return change, size

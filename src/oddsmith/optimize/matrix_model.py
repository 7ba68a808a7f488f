"""The quadratic of a proximal Newton step, with its curvature held as a matrix.

Coordinate sweeps find which coefficients are zero, and a Cholesky factor places the others exactly,
however correlated they are. A matrix that is dear to form is kept from step to step and from
penalty to penalty, and corrected by BFGS.
"""

from collections.abc import Callable

import numpy as np

from oddsmith.kernels import coordinate
from oddsmith.linalg import cholesky
from oddsmith.optimize.newton import STALE_SLACK, decrement_after_newton
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.point import Point
from oddsmith.typedefs import Floats

_MOST_ROUNDS = 100
_LEAST_SHRINKAGE = 0.02  # One lucky step says little about the next.
_FREE_STEPS = 2  # What a penalty takes even with the exact matrix.


class MatrixModel:
    """`cost` is that of `matrix_at`, in passes; at 0, every step uses the exact curvature."""

    def __init__(
        self, matrix_at: Callable[[Floats], Floats], cost: float, first: Floats | None = None
    ) -> None:
        self._matrix_at, self._cost, self._matrix = matrix_at, cost, first
        self._previous: Point | None = None
        self._strengths = (0.0, 0.0)
        self._decrements: list[float] = []  # Under this penalty.
        self._shrinkage = 1.0  # Of the decrement, by the last step that was seen to its end.
        self._wasted = -3.0 if first is not None else 0.0  # Passes that a new matrix might save.

    def maximize(
        self, point: Point, penalty: Penalty, _target: float, whole: Floats
    ) -> tuple[Floats, float]:
        strengths = (penalty.l1[-1], penalty.ridge[-1])  # Those of a path rise and fall together.
        if strengths != self._strengths:
            self._strengths, self._decrements = strengths, []
        self._wasted += len(self._decrements) >= _FREE_STEPS
        fresh = (
            self._matrix is None
            or not self._cost
            or self._wasted > self._cost
            or self._has_stalled()
        )
        if self._matrix is None or fresh:
            self._matrix, self._wasted, self._decrements = self._matrix_at(whole), 0.0, []
        elif self._previous is not None:
            _bfgs_update(self._matrix, self._previous, point)
        self._previous = point
        reached = maximum(self._matrix, point, penalty)
        decrement = max(penalty.ascent_slope(point.coef, point.gradient, reached), 0.0)
        self._decrements.append(decrement)
        if not self._cost:
            return reached, decrement_after_newton(decrement, point.loglik)
        if len(self._decrements) > 1:
            self._shrinkage = decrement / max(self._decrements[-2], 1e-300)
        left = min(max(10 * self._shrinkage, _LEAST_SHRINKAGE), 1.0)
        return reached, decrement * STALE_SLACK * left

    def _has_stalled(self) -> bool:
        """Whether the last steps gained so evenly that the matrix must be far off."""
        decrements = self._decrements
        return len(decrements) >= 2 + self._cost / 4 and decrements[-1] > 0.2 * decrements[-2]


def _bfgs_update(matrix: Floats, earlier: Point, later: Point) -> None:
    """In place, make the matrix meet the secant equation between two points."""
    step, grad_change = (
        (later.coef - earlier.coef).ravel(),
        (earlier.gradient - later.gradient).ravel(),
    )
    expected = matrix @ step
    curvature, expected_curvature = float(step @ grad_change), float(step @ expected)
    if expected_curvature > 1e-14 * abs(later.loglik) and curvature > 1e-3 * expected_curvature:
        coordinate.add_outer(matrix, 1 / curvature, grad_change)
        coordinate.add_outer(matrix, -1 / expected_curvature, expected)


def maximum(matrix: Floats, point: Point, penalty: Penalty) -> Floats:
    """That of the quadratic with this curvature about the point, less the penalty."""
    gradient, table = point.gradient, penalty.separable(len(point.coef))
    if len(gradient) > 1 and penalty.shifts:  # The slope along a shift is rounding.
        gradient = gradient - gradient.mean(axis=0)
    if penalty.blocks:
        matrix = matrix + np.kron(np.eye(len(gradient)), penalty.block_matrix)
        gradient = gradient - point.coef @ penalty.block_matrix
    reached, slope = point.coef.copy(), gradient.flatten()
    coef, sweeps = reached.ravel(), 3 + reached.size // 50
    for index in range(_MOST_ROUNDS):
        if not coordinate.sweep_matrix(matrix, slope, coef, table, sweeps) and index:
            break
        face = np.flatnonzero(penalty.face(reached))
        if not face.size:
            break
        on_face = matrix.copy() if len(face) == len(coef) else matrix[face].take(face, axis=1)
        on_face.ravel()[:: len(face) + 1] += table[1, face]
        upper = np.ascontiguousarray(cholesky(on_face).lower.T)
        coordinate.walk_face(upper, face, matrix, slope, coef, table)
    return reached

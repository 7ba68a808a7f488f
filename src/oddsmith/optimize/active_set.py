"""Plain proximal Newton: each quadratic is solved exactly, by an active-set method on a QR factor.

It is slow, and keeps the digits that nearly collinear columns cost a Gram matrix.
Osborne, Presnell and Turlach (2000), IMA Journal of Numerical Analysis 20.
"""

from collections.abc import Callable

import numpy as np

from oddsmith.linalg import Root
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.point import Move, Point
from oddsmith.typedefs import Floats, Mask

_FEWEST_ROUNDS = 20
_DAMPING = 1e-6  # Of a column's length.


class ActiveSetNewton:
    """`root_at` gives the factor of the likelihood's curvature over the `moving` coefficients."""

    def __init__(self, root_at: Callable[[Floats], Root], penalty: Penalty, moving: Mask) -> None:
        self._root_at, self._penalty, self._moving = root_at, penalty, moving
        self._latest: tuple[Point, Floats, Floats] | None = None

    def __call__(self, point: Point, _target: float) -> Move:
        reached = self.solution(point)[0]
        ascent_slope = self._penalty.ascent_slope(point.coef, point.gradient, reached)
        return Move(reached - point.coef, ascent_slope, np.inf)

    def solution(self, point: Point) -> tuple[Floats, Floats]:
        """The quadratic's maximum, and the gradient of the smooth part that it predicts there."""
        if self._latest is None or self._latest[0] is not point:
            self._latest = point, *self._solve(point)
        return self._latest[1:]

    def _solve(self, point: Point) -> tuple[Floats, Floats]:
        """Take Newton's step on the face, as far as the first kink or bound. After a whole step,
        the coefficient that most violates the KKT conditions joins the face."""
        penalty, start, moving = self._penalty, point.coef, self._moving
        shifts = len(start) > 1 and penalty.shifts
        gradient = point.gradient - (point.gradient.mean(axis=0) if shifts else 0)
        upper = self._root_at(start).upper
        stacked = np.vstack([upper, self._penalty_rows(upper)])
        coef, change, is_settled = start, np.zeros(start.shape), False
        for _ in range(_FEWEST_ROUNDS + 4 * len(upper)):
            ahead = gradient.copy()
            ahead[moving] -= upper.T @ (upper @ change[moving])
            residual, face = penalty.kkt_residual(coef, ahead), penalty.face(coef) & moving
            signs = np.sign(coef)
            if is_settled:
                unit = np.where(penalty.l1 > 0, penalty.l1, 1.0)
                violations = np.abs(residual) * (moving & ~face) / unit
                if not violations.flat[entering := violations.argmax()] > 0:
                    break
                face.flat[entering] = True
                signs.flat[entering] = np.sign(coef.flat[entering] or residual.flat[entering])
            step = np.zeros(start.shape)
            if face.any():
                step[face] = Root.of(stacked[:, face[moving]]).cholesky().solve(residual[face])
            aim = coef + step
            ends = penalty.project(np.where((signs * aim < 0) & (penalty.l1 > 0), 0.0, aim))
            lengths = np.divide(ends - coef, step, out=np.ones(step.shape), where=ends != aim)
            if not (length := lengths.min()):
                break
            stopped, is_settled = (ends != aim) & (lengths == length), (ends == aim).all()
            change = np.where(stopped, ends - start, change + length * step)
            coef = np.where(stopped, ends, np.where(step, penalty.project(start + change), coef))
        gradient[moving] -= upper.T @ (upper @ change[moving])
        return coef, gradient - penalty.quadratic_grad(coef)

    def _penalty_rows(self, upper: Floats) -> Floats:
        """The penalty's root, and damping where moving all predictors alike may cost nothing."""
        penalty, moving = self._penalty, self._moving
        rows = np.kron(np.eye(len(moving)), penalty.root)[:, moving.ravel()]
        is_flat = (penalty.l1 + penalty.ridge == 0) & moving.all(axis=0) & (len(moving) > 1)
        is_flat &= penalty.shifts
        shifts = np.tile(np.eye(len(is_flat))[is_flat], len(moving))[:, moving.ravel()]
        return np.vstack([rows, _DAMPING * shifts * (shifts @ Root(upper).lengths)[:, None]])

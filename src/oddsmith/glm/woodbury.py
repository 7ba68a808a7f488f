"""Newton's step for a ridge on more terms than rows, from a matrix of rows × rows.

With R the ridge, U = √W·X and B = I + U·R⁻¹·Uᵀ, Woodbury's identity inverts the slopes' block:

    (R + UᵀU)⁻¹ = R⁻¹ − R⁻¹·Uᵀ·B⁻¹·U·R⁻¹

The intercept has no ridge, and its Schur complement is √wᵀ·B⁻¹·√w.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.glm.objective import Objective
from oddsmith.linalg import cholesky
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import whole_block
from oddsmith.optimize.newton import Curvature
from oddsmith.typedefs import Floats

_MOST_TRACE = 1e13  # Of U·R⁻¹·Uᵀ. The identity's subtraction loses as many digits.


@dataclass(frozen=True)
class Woodbury:
    objective: Objective
    block: Block
    scale: Floats  # R^−½
    scaled: Floats  # X·R^−½
    products: Floats  # X·R⁻¹·Xᵀ

    @classmethod
    def of(cls, objective: Objective) -> Self | None:
        """None where the ridge is so weak that the steps would be rounding."""
        assert objective.penalty is not None
        block, scale = whole_block(objective.rows), objective.penalty.ridge[1:] ** -0.5
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (block.x.array() - objective.origin) * scale
            if not np.vecdot(scaled, scaled) @ block.weights() / 4 < _MOST_TRACE:
                return None
        return cls(objective, block, scale, scaled, scaled @ scaled.T)

    def curvature(self, coef: Floats) -> Curvature:
        objective = self.objective
        roots = np.sqrt(objective.family.curvature(coef, objective.origin, self.block)[0])
        inner = self.products * roots * roots[:, None]
        inner.flat[:: len(inner) + 1] += 1
        factor = cholesky(inner)
        constant = factor.solve(roots)
        schur = float(roots @ constant) + 1e-300

        def solve(gradient: Floats) -> Floats:
            slopes = gradient[0, 1:] * self.scale
            by_row = factor.solve(roots * (self.scaled @ slopes))
            intercept = (gradient[0, 0] - roots @ by_row) / schur
            slopes -= (roots * (by_row + intercept * constant)) @ self.scaled
            return np.append(intercept, slopes * self.scale)[None]

        return Curvature(solve)

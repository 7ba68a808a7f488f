"""Draws of a regression's coefficients, from the normal approximation to their posterior."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from oddsmith.glm.objective import Hessian, Objective
from oddsmith.linalg import span
from oddsmith.optimize.penalty import Penalty, QuadraticBlock
from oddsmith.typedefs import Floats, Mask

_PRIOR_DEVIATION = 2.5
_NEAR = 0.05  # Squared standard errors from the mode.
_MOST_STEPS, _MOST_HALVINGS = 50, 30
_SETTLING, _LIFETIME = 3, 10  # Draws. A Hessian is new for each of the first, and then lasts.


@dataclass(frozen=True)
class Prior:
    """Normal(0, 2.5²) per standard deviation of what a column adds to those before it, or per unit
    of an indicator. It keeps separated draws finite, and no change of units or origin moves it."""

    precision: Floats
    aliased: Mask

    @classmethod
    def of(cls, covariance: Floats, is_indicator: Mask) -> Self:
        found = span(covariance)
        factor = found.whitening @ covariance
        scales = np.where(is_indicator, covariance.diagonal(), 1.0)[found.independent]
        return cls(factor.T / scales @ factor / _PRIOR_DEVIATION**2, ~found.independent)

    def penalty(self, *others: QuadraticBlock) -> Penalty:
        none = np.zeros(1 + len(self.aliased))
        return Penalty(none, none, (QuadraticBlock(slice(1, None), self.precision), *others))


@dataclass
class CoefSampler:
    """Its rows change a little between draws, so a Newton step or two finds the mode again."""

    mode: Floats
    hessian: Hessian | None = None
    draws: int = 0

    def draw(self, objective: Objective, generator: np.random.Generator) -> Floats:
        is_old = self.draws < _SETTLING or not self.draws % _LIFETIME
        hessian = self._to_mode(objective, None if is_old else self.hessian)
        self.hessian, self.draws = hessian, self.draws + 1
        lower, coef = hessian.factor.lower, self.mode.copy()
        normal = generator.standard_normal(len(lower))
        coef[objective.free] += lapack.dtrtrs(lower, normal, 1, 1)[0]
        return coef

    def _to_mode(self, objective: Objective, hessian: Hessian | None) -> Hessian:
        point, is_fresh = objective(self.mode.copy()), hessian is None
        for step in range(_MOST_STEPS):
            if hessian is None or is_fresh or step > 1:
                hessian = objective.hessian(point.coef)
            move = hessian.solve(point.gradient)
            if np.vdot(move, point.gradient) < _NEAR:
                break
            for halvings in range(_MOST_HALVINGS):
                if (trial := objective(point.coef + move / 2**halvings)).value > point.value:
                    point = trial
                    break
        assert hessian is not None
        self.mode = point.coef
        return hessian

"""A start for a fit to a resample: Newton's steps that all use the original rows' Hessian.

On many rows each step gains about a digit, for a fraction of what a new Hessian costs.
"""

from dataclasses import dataclass, replace

from oddsmith.design.dataset import Dataset
from oddsmith.glm.objective import Hessian, Objective
from oddsmith.glm.problem import Problem
from oddsmith.glm.result import LogisticFit
from oddsmith.glm.strategy import can_factor
from oddsmith.matrix.rows import Rows
from oddsmith.models.model import Fit
from oddsmith.typedefs import Floats

_STEPS = 3
_CASES = 30  # Of the rarest class, for each coefficient. With fewer, the Hessians differ too much.


@dataclass(frozen=True)
class Nearby:
    problem: Problem
    objective: Objective
    hessian: Hessian

    @classmethod
    def of(cls, fit: Fit, data: Dataset) -> "Nearby | None":
        """For a plain maximum-likelihood fit to enough rows."""
        if not isinstance(fit, LogisticFit) or fit.method != "likelihood" or fit.aliased:
            return None
        if fit.settings.key != "logistic" or fit.settings.class_weight is not None:
            return None
        if data.encoding.schema.has_gaps or data.counts.rows.min() < _CASES * fit.coef.shape[1]:
            return None
        objective = (problem := Problem.of(data, fit.settings)).objective()
        if not can_factor(objective):
            return None
        return cls(problem, objective, objective.hessian(problem.from_data(fit.coef)))

    def start(self, rows: Rows) -> Floats:
        """`rows` have the original terms. The steps stop where one does not help."""
        objective, best = replace(self.objective, rows=rows), None
        coef = self.hessian.coef
        for _ in range(_STEPS):
            point = objective(coef)
            if best is not None and not point.value > best.value:
                return self.problem.to_data(best.coef)
            best, coef = point, coef + self.hessian.solve(point.gradient)
        return self.problem.to_data(coef)

"""A fit's objective at its estimates, on rows that are given again.

A fit holds no rows, but it holds two things that other rows would change: its log-likelihood, and
the fact that the gradient vanishes at its estimates.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.design.dataset import Dataset
from oddsmith.glm.firth_objective import FirthObjective
from oddsmith.glm.objective import Hessian, Objective
from oddsmith.glm.problem import Problem
from oddsmith.glm.strategy import MOST_FACTORED
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.point import Point
from oddsmith.typedefs import Floats, Mask

if TYPE_CHECKING:
    from oddsmith.glm.result import LogisticFit

_SAME_LOGLIK = 1e-7  # Relative.
_FARTHEST = 0.01  # Standard errors from the optimum.


@dataclass(frozen=True)
class Optimum:
    """Coefficients here are those of `problem`: about its origin, and against the first class."""

    fit: "LogisticFit"
    data: Dataset

    @cached_property
    def unit(self) -> float:
        """The weights of `problem` are those of `data`, divided by this."""
        return self.data.weight_unit if self.fit.method in ("firth", "shrunk", "smooth") else 1.0

    @cached_property
    def whole(self) -> Problem:
        return Problem.of(self.data.in_units_of(self.unit), self.fit.settings)

    @property
    def problem(self) -> Problem:
        return self.whole

    @cached_property
    def coef(self) -> Floats:
        return self.problem.from_data(self.fit.coef)

    @cached_property
    def objective(self) -> Objective:
        """The likelihood, with the prior of a shrunk fit or the curves' penalties."""
        problem, fit = self.problem, self.fit
        aliased = np.zeros(len(problem.origin), bool)
        aliased[list(fit.aliased)] = True
        prior = problem.prior(fit.level_scale) if fit.method == "shrunk" else None
        prior = Penalty.of_ridge(fit.smoothing.ridge) if fit.smoothing else prior
        return problem.objective(prior, aliased)

    @cached_property
    def surface(self) -> Objective | FirthObjective:
        """What was maximised, unless that had a user's penalty."""
        firth = self.fit.method == "firth"
        return FirthObjective(self.objective) if firth else self.objective

    @cached_property
    def peak(self) -> Point:
        return self.surface(self.coef)

    @cached_property
    def hessian(self) -> Hessian:
        return self.surface.hessian(self.coef)

    @property
    def free(self) -> Mask:
        return self.objective.free

    @cached_property
    def newton_decrement(self) -> float:
        return float(np.vdot(self.peak.gradient, self.hessian.solve(self.peak.gradient)))

    def mismatch(self) -> str | None:
        fit, loglik = self.fit, self.peak.loglik
        unit = min(self.problem.total_weight / self.problem.n_rows, 1.0)
        if not abs(loglik - fit.loglik) <= _SAME_LOGLIK * (abs(fit.loglik) + unit):
            return f"their log-likelihood is {loglik:,.9g}, not {fit.loglik:,.9g}"
        can_tell = bool(
            fit.converged
            and fit.method not in ("penalty", "limit")
            and 0 < self.free.sum() <= MOST_FACTORED
        )
        can_tell &= fit.imputed is None  # A mean of optima is no optimum.
        farthest = max(_FARTHEST, 10 * (fit.settings.tol or 0))
        if can_tell and self.newton_decrement > unit * farthest**2:
            return "they would give other estimates"
        return None

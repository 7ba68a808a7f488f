"""Firth's method: the climb to the highest peak of the penalised likelihood."""

from dataclasses import dataclass

import numpy as np

from oddsmith.errors import DataError
from oddsmith.models.logistic.jeffreys import FirthObjective
from oddsmith.models.logistic.objective import Objective
from oddsmith.models.logistic.problem import Problem
from oddsmith.models.logistic.solve import MOST_FACTORED, fit_samples
from oddsmith.notices import option
from oddsmith.numeric.factor import LEAST_INDEPENDENCE
from oddsmith.numeric.types import Floats
from oddsmith.optimize.ascent import Outcome, Point, Step, ascend
from oddsmith.optimize.newton import Newton

_NEAR = 0.1  # Squared standard errors. From here on, I changes less than it errs.
_CLOSE = 1e-5  # Gains below this may drown in the rounding of log det I.
_ROUNDING = 1e-15  # Over the terms' independence, it bounds the error of log det I and of h.
_SCORING_STEPS = 25
_MOST_PEAKS = 10
_REFRESH_COST = 8.0  # Passes: the steps that it takes to learn the penalty's curvature again.


def climb_firth(problem: Problem, objective: Objective, coef: Floats) -> Outcome:
    """Maximise Firth's penalised likelihood over the free coefficients, none of them aliased."""
    if not objective.free.any():
        point = objective(coef)
        return Outcome(coef, True, [Step(point.loglik, 0.0, coef)], point)
    if len(problem.origin) > MOST_FACTORED:
        raise DataError(
            f"Firth's method takes up to {MOST_FACTORED:,} terms, and there are "
            f"{len(problem.origin):,}. Use {option('LogisticRegressionCV', '--penalty ridge')}."
        )
    if problem.samples:
        coef = fit_samples(problem, objective, coef).start.coef
    firth = FirthObjective(objective)
    start = firth(coef)
    if start.value == -np.inf:
        start = firth(problem.null_coef())
    outcome = _climb(problem, firth, start)
    ridges = firth.ridges(outcome.last.coef)
    for _ in range(_MOST_PEAKS):
        if ridges is None or not outcome.converged:
            break
        higher = ridges.higher(outcome.coef, np.empty((1, 0, coef.size)), outcome.coef)
        if np.isnan(higher).any():
            break
        onward = _climb(problem, firth, firth(higher))
        outcome = onward._replace(steps=outcome.steps + onward.steps)
    outcome.steps[-1] = outcome.steps[-1]._replace(loglik=objective(outcome.coef).loglik)
    return outcome


def _climb(problem: Problem, firth: FirthObjective, start: Point) -> Outcome:
    """Fisher scoring while I changes much, then steps that learn the penalty's curvature."""
    unit, limit = min(problem.total_weight / problem.n_rows, 1.0), problem.settings.step_limit
    scoring, learning = Newton(firth.curvature), Newton(firth.curvature, _REFRESH_COST)
    far = ascend(firth, scoring, start, lambda _: _NEAR * unit, min(_SCORING_STEPS, limit))
    steps = far.steps[: len(far.steps) - far.converged]
    hessian = firth.plain.hessian(far.last.coef, rough=True)
    rounding = _ROUNDING / max(hessian.factor.independence, LEAST_INDEPENDENCE)
    close = max(_CLOSE * unit, rounding)
    near = ascend(firth, learning, far.last, lambda _: close, limit + 1 - len(steps))
    steps += near.steps[1 : len(near.steps) - near.converged]
    if not near.converged:
        return near._replace(steps=steps)

    def target(value: float) -> float:
        return max(problem.target(value), rounding**2)

    smooth = _ByGradients(firth, near.last, max(_CLOSE, rounding))
    end = ascend(smooth, learning, near.last, target, limit + 1 - len(steps))
    return end._replace(steps=steps + end.steps[1:])


@dataclass
class _ByGradients:
    """Near the optimum rounding in log det I would defeat a line search, but the gradient stays
    sound. So each value is taken from the best so far, by the trapezoid rule."""

    firth: FirthObjective
    best: Point
    noise: float  # A value that is farther off than this is believed.

    def __call__(self, coef: Floats) -> Point:
        point, best = self.firth(coef), self.best
        value = best.value + float(np.vdot(best.gradient + point.gradient, coef - best.coef)) / 2
        if abs(value - point.value) < self.noise:
            point = point._replace(value=value)
        if point.value >= best.value:
            self.best = point
        return point

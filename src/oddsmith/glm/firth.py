"""Firth's method: the ascent to the global maximum of the penalised likelihood."""

from dataclasses import dataclass

import numpy as np

from oddsmith.errors import DataError
from oddsmith.glm.firth_multistart import GLOBAL, MOST_RESTARTS, Multistart
from oddsmith.glm.firth_objective import FirthObjective
from oddsmith.glm.problem import Problem, aliased_terms
from oddsmith.glm.quick_separation import WELL_POSED
from oddsmith.glm.solve import fit_samples
from oddsmith.glm.strategy import MOST_FACTORED
from oddsmith.notices import option
from oddsmith.optimize.acceptance import Certificate, Stage, accept
from oddsmith.optimize.ascent import ascend
from oddsmith.optimize.newton import Newton
from oddsmith.optimize.point import Outcome, Point, Step
from oddsmith.typedefs import Floats, Mask

_NEAR = 0.1  # Squared standard errors. From here on, I changes less than it errs.
_NOISE = 1e-5  # Gains below this may drown in the rounding of log det I.
_FINE = 1e-12  # The Newton decrement to reach where the objective may not be concave.
_SCORING_STEPS = 25
_REFRESH_COST = 8.0  # Passes: the steps that it takes to learn the penalty's curvature again.


def maximize_firth(problem: Problem) -> tuple[Outcome, Mask | None]:
    """The maximum, and the aliased terms, which it leaves out."""
    if len(problem.origin) > MOST_FACTORED:
        raise DataError(
            f"Firth's method takes up to {MOST_FACTORED:,} terms, and there are "
            f"{len(problem.origin):,}. Use {option('LogisticRegressionCV', '--penalty ridge')}."
        )
    firth, null, aliased = FirthObjective(problem.objective()), problem.null_coef(), None
    if firth.plain.free.any() and (problem.samples or firth.condition(null) > 1 / WELL_POSED):
        aliased = aliased_terms(problem)
        firth = FirthObjective(problem.objective(aliased=aliased))
    if not firth.plain.free.any():
        point = firth.plain(null)
        return Outcome(null, True, [Step.to(point, 0.0)], point), aliased
    start = firth(fit_samples(problem, firth.plain, null).start.coef if problem.samples else null)
    outcome = _maximize(problem, firth, start if start.value > -np.inf else firth(null))
    for _ in range(MOST_RESTARTS):
        coef, here = outcome.coef, firth.batch(outcome.coef)
        if here.uncertainty <= GLOBAL or (problem.settings.max_iter and not outcome.converged):
            break
        higher = Multistart(problem, firth, coef, here).higher(coef, np.empty((1, 0, coef.size)))
        if not higher:
            break
        onward = _maximize(problem, firth, firth(higher[0]))
        outcome = onward._replace(steps=outcome.steps + onward.steps)
    return outcome, aliased


def _maximize(problem: Problem, firth: FirthObjective, start: Point) -> Outcome:
    """Fisher scoring while I changes much, then L-BFGS, which learns the penalty's curvature."""
    unit, limit = min(problem.total_weight / problem.n_rows, 1.0), problem.settings.step_limit
    scoring, learning = Newton(firth.curvature), Newton(firth.curvature, _REFRESH_COST)
    far = ascend(firth, scoring, start, lambda _: _NEAR * unit, min(_SCORING_STEPS, limit))
    steps, rounding = far.steps[: len(far.steps) - far.converged], firth.rounding(far.last.coef)

    def target(value: float) -> float:
        return max(problem.target(value), rounding**2)

    def certify(point: Point, tolerance: float) -> Certificate:
        step = firth.curvature(point.coef).solve(point.gradient)
        finer = max(tolerance / max(_FINE * unit, rounding**2), 1.0)
        return firth.certificate(point, step, finer)

    smooth = _ByGradients(firth, far.last, max(_NOISE, rounding))
    near = ascend(smooth, learning, far.last, target, limit + 1 - len(steps))
    steps += near.steps[1:]
    stages = [Stage(certify, target, direction, safe=True) for direction in (learning, None)]
    return accept(smooth, near._replace(steps=steps), stages, problem.limits(len(steps)))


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

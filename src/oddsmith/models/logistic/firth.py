"""Firth's penalised likelihood for two classes, whose maximum is finite under separation too.

    f = ℓ + ½·log det I        I = Σ w·p(1 − p)·x·xᵀ        ∇f = ∇ℓ + Σ h·(½ − p)·x

h = w·p(1 − p)·xᵀI⁻¹x is a row's leverage, so an evaluation takes two passes: I, then h.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.data.block import Block
from oddsmith.errors import DataError
from oddsmith.models.logistic.likelihood import to_residuals
from oddsmith.models.logistic.objective import Objective
from oddsmith.models.logistic.problem import Problem
from oddsmith.models.logistic.products import grams, runs, square_norms
from oddsmith.models.logistic.solve import MOST_FACTORED, fit_samples
from oddsmith.notices import option
from oddsmith.numeric import logit
from oddsmith.numeric.compiled import optional
from oddsmith.numeric.factor import Cholesky, cholesky
from oddsmith.numeric.types import Floats
from oddsmith.optimize.ascent import Outcome, Point, ascend
from oddsmith.optimize.newton import Curvature, Newton

_SLACK = 2.0  # I leaves out the curvature of the penalty.
_NEAR = 0.1  # Squared standard errors. From here on, I changes less than it errs.
_CLOSE = 1e-5  # Gains below this may drown in the rounding of log det I.
_SCORING_STEPS = 25
_REFRESH_COST = 8.0  # Passes: the steps that it takes to learn the penalty's curvature again.


class Heights(NamedTuple):
    """An objective at several coefficients, along the first axis of each field."""

    values: Floats
    gradients: Floats  # Over the flattened coefficients.
    whiteners: Floats  # Each one's Gram matrix inverts the curvature; 0 where not free.


@dataclass
class FirthObjective:
    """The penalty is that of all the free terms of `plain`, whichever a caller then holds fixed."""

    plain: Objective
    _latest: tuple[Floats, Floats] | None = field(default=None, init=False)

    def __call__(self, coef: Floats) -> Point:
        heights, logliks = self._evaluate(coef)
        self._latest = coef, heights.whiteners[0]
        return Point(coef, float(heights.values[0]), heights.gradients, float(logliks[0]))

    def heights(self, coefs: Floats) -> Heights:
        """The objective at each line of `coefs`, all in the same two passes."""
        return self._evaluate(coefs)[0]

    def curvature(self, coef: Floats) -> Curvature:
        if self._latest is None or self._latest[0] is not coef:
            return Curvature(self.plain.hessian(coef).solve, _SLACK)
        whitener = self._latest[1]
        return Curvature(lambda gradient: gradient @ whitener.T @ whitener, _SLACK)

    def _evaluate(self, coefs: Floats) -> tuple[Heights, Floats]:
        plain = self.plain
        matrices = plain.rows.sum(partial(_informations, coefs, plain.origin))
        with np.errstate(all="ignore"):  # A step that goes too far finds I underflowed.
            whiteners, penalties = whiten([cholesky(plain.among_free(m)) for m in matrices], plain)
            sums = plain.rows.sum(partial(_slopes, coefs, whiteners, plain.origin))
            gradients = sums[:, 1:] * plain.free
        values = np.where(np.isfinite(gradients).all(axis=1), sums[:, 0] + penalties, -np.inf)
        return Heights(values, gradients, whiteners), sums[:, 0]


def whiten(factors: list[Cholesky], objective: Objective) -> tuple[Floats, Floats]:
    """Each factor's inverse, over all coefficients, and its log det, which is −∞ if singular."""
    inverses = np.array([factor.inverse_lower for factor in factors])
    halves = -np.log(inverses.diagonal(axis1=1, axis2=2)).sum(axis=1)
    halves[[factor.damped for factor in factors]] = -np.inf
    if objective.positions is None:
        return inverses, halves
    whiteners = np.zeros((*inverses.shape[:2], objective.free.size))
    whiteners[:, :, objective.positions] = inverses
    return whiteners, halves


def climb_firth(problem: Problem, objective: Objective, coef: Floats) -> Outcome:
    """Maximise Firth's penalised likelihood over the free coefficients, none of them aliased."""
    if not objective.free.any():
        return Outcome(coef, True, [], objective(coef))
    if len(problem.origin) > MOST_FACTORED:
        raise DataError(
            f"Firth's method takes up to {MOST_FACTORED:,} terms, and there are "
            f"{len(problem.origin):,}. Use {option('LogisticRegressionCV', '--penalty ridge')}."
        )
    if problem.samples:
        coef = fit_samples(problem, objective, coef).start.coef
    firth, limit = FirthObjective(objective), problem.settings.step_limit
    start = firth(coef)
    if start.value == -np.inf:
        start = firth(problem.null_coef())
    unit = min(problem.total_weight / problem.n_rows, 1.0)
    scoring, learning = Newton(firth.curvature), Newton(firth.curvature, _REFRESH_COST)
    far = ascend(firth, scoring, start, lambda _: _NEAR * unit, min(_SCORING_STEPS, limit))
    steps = far.steps[: len(far.steps) - far.converged]
    near = ascend(firth, learning, far.last, lambda _: _CLOSE * unit, limit + 1 - len(steps))
    steps += near.steps[1 : len(near.steps) - near.converged]
    if not near.converged:
        return near._replace(steps=steps)
    smooth = _ByGradients(firth, near.last)
    end = ascend(smooth, learning, near.last, problem.target, limit + 1 - len(steps))
    steps += end.steps[1:]
    steps[-1] = steps[-1]._replace(loglik=objective(end.coef).loglik)
    return end._replace(steps=steps)


@dataclass
class _ByGradients:
    """Near the optimum rounding in log det I would defeat a line search, but the gradient stays
    sound. So each value is taken from the best so far, by the trapezoid rule."""

    firth: FirthObjective
    best: Point

    def __call__(self, coef: Floats) -> Point:
        point, best = self.firth(coef), self.best
        value = best.value + float(np.vdot(best.gradient + point.gradient, coef - best.coef)) / 2
        if abs(value - point.value) < _CLOSE:
            point = point._replace(value=value)
        if point.value >= best.value:
            self.best = point
        return point


def _variances(scores: Floats, block: Block) -> Floats:
    variances = scores.copy()
    logit.binary_variance(variances.reshape(-1), optional(None))
    return variances if block.weight is None else variances * block.weight


def _informations(coefs: Floats, origin: Floats, block: Block) -> Floats:
    total = np.zeros((len(coefs), coefs.shape[1], coefs.shape[1]))
    for run in runs(block, sum(coefs.shape)):
        total += grams(run.x, _variances(run.scores(coefs, origin), run), origin)
    return total


def _slopes(coefs: Floats, whiteners: Floats, origin: Floats, block: Block) -> Floats:
    """For each line of `coefs`: ℓ, then ∇f."""
    total = np.zeros((len(coefs), 1 + coefs.shape[1]))
    for run in runs(block, sum(coefs.shape)):
        scores = run.scores(coefs, origin)
        pulls = square_norms(run.x, whiteners, origin)
        pulls *= _variances(scores, run)
        pulls *= np.tanh(scores * 0.5)  # It is 2p − 1.
        total[:, 0] += [to_residuals(line, run) for line in scores[:, None]]
        scores -= 0.5 * pulls
        total[:, 1:] += run.x.sums(scores, origin)
    return total

"""Firth's penalised likelihood for two classes, whose maximum is finite under separation too.

    f = ℓ + ½·log det I        I = Σ w·p(1 − p)·x·xᵀ        ∇f = ∇ℓ + Σ h·(½ − p)·x

h = w·p(1 − p)·xᵀI⁻¹x is a row's leverage, so an evaluation takes two passes: I, then h.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from oddsmith.data.block import Block, stack
from oddsmith.data.rows import MemoryRows, S
from oddsmith.errors import DataError
from oddsmith.models.logistic.objective import Objective
from oddsmith.models.logistic.problem import Problem
from oddsmith.models.logistic.products import Paired, Products, n_pairs, products
from oddsmith.models.logistic.solve import MOST_FACTORED, fit_samples
from oddsmith.notices import option
from oddsmith.numeric import firth as kernels
from oddsmith.numeric import logit
from oddsmith.numeric.factor import cholesky
from oddsmith.numeric.types import Floats, Indices
from oddsmith.optimize.ascent import Outcome, Point, ascend
from oddsmith.optimize.newton import Curvature, Newton

_SLACK = 2.0  # I leaves out the curvature of the penalty.
_NEAR = 0.1  # Squared standard errors. From here on, I changes less than it errs.
_CLOSE = 1e-5  # Gains below this may drown in the rounding of log det I.
_SCORING_STEPS = 25
_REFRESH_COST = 8.0  # Passes: the steps that it takes to learn the penalty's curvature again.
_MOST_KEPT = 1 << 18  # Products of pairs of columns.
_MOST_COMPILED = 40  # Coefficients. Past it, LAPACK is quicker than a plain loop.


class Heights(NamedTuple):
    """An objective at several coefficients, along the first axis of each field."""

    values: Floats
    gradients: Floats  # Over the flattened coefficients.
    whiteners: Floats  # Each one's Gram matrix inverts the curvature; 0 where not free.


class FirthObjective:
    """The penalty is that of all the free terms of `plain`, whichever a caller then holds fixed."""

    def __init__(self, plain: Objective) -> None:
        self.plain, self._free = plain, plain.free.ravel().nonzero()[0]
        self._latest: tuple[Floats, Floats] | None = None
        self._kept: _Run | None = None
        rows, cells = plain.rows, plain.rows.n_rows * n_pairs(len(plain.origin))
        if isinstance(rows, MemoryRows) and cells <= _MOST_KEPT:
            block = stack(rows.blocks)
            self._kept = _Run(block, Paired.of(block.x, plain.origin))

    def __call__(self, coef: Floats) -> Point:
        logliks, penalties, gradients, whiteners = self._evaluate(coef)
        self._latest, loglik = (coef, whiteners[0]), logliks.item()
        value = loglik + penalties.item()
        if not math.isfinite(value + np.vdot(gradients, coef)):  # I has underflowed.
            value = -math.inf
        return Point(coef, value, gradients, loglik)

    def heights(self, coefs: Floats) -> Heights:
        """The objective at each line of `coefs`, all in the same two passes."""
        logliks, penalties, gradients, whiteners = self._evaluate(coefs)
        return Heights(logliks + penalties, gradients, whiteners)

    def curvature(self, coef: Floats) -> Curvature:
        if self._latest is None or self._latest[0] is not coef:
            return Curvature(self.plain.hessian(coef).solve, _SLACK)
        whitener = self._latest[1]
        return Curvature(lambda gradient: gradient.dot(whitener.T).dot(whitener), _SLACK)

    def _evaluate(self, coefs: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        with np.errstate(all="ignore"):  # A step may go so far that I underflows.
            whiteners, penalties = whiten(self._sum(_Run.informations, coefs), self._free)
            logliks, gradients = self._sum(_Run.slopes, coefs, whiteners)
            if self.plain.positions is not None:
                gradients *= self.plain.free
        return logliks, penalties, gradients, whiteners

    def _sum(self, statistic: Callable[..., S], *arguments: Floats) -> S:
        if self._kept is not None:
            return statistic(self._kept, *arguments)
        return self.plain.rows.sum(partial(_over_runs, statistic, arguments, self.plain.origin))


class _Slopes(NamedTuple):
    logliks: Floats
    gradients: Floats

    def __add__(self, other: "_Slopes") -> "_Slopes":  # type: ignore[override]
        return _Slopes(self.logliks + other.logliks, self.gradients + other.gradients)


class _Run:
    """Some rows' part in the two passes. If it is kept, they share its probabilities."""

    def __init__(self, block: Block, design: Products) -> None:
        self._block, self._design, self._weights = block, design, block.weights()
        self._latest: tuple[Floats, Floats, Floats] | None = None

    def informations(self, coefs: Floats) -> Floats:
        scores, chances = self._predict(coefs)
        variances = np.empty(scores.shape)
        kernels.variances(chances, self._weights, variances)
        return self._design.grams(variances)

    def slopes(self, coefs: Floats, whiteners: Floats) -> _Slopes:
        scores, chances = self._predict(coefs)
        block, logliks = self._block, np.empty(len(coefs))
        y, weighted = block.codes, block.weight is not None
        kernels.logliks(scores, chances, y, self._weights, weighted, logliks)
        residuals = self._design.square_norms(whiteners)
        kernels.residuals(chances, y, self._weights, residuals)
        return _Slopes(logliks, self._design.sums(residuals))

    def _predict(self, coefs: Floats) -> tuple[Floats, Floats]:
        if (latest := self._latest) and latest[0] is coefs:
            return latest[1:]
        scores = self._design.scores(coefs)
        if self._block.offset is not None:
            scores += self._block.offset
        chances = np.empty((len(scores), 2 * scores.shape[1]))
        logit.binary_probabilities(scores.ravel(), chances.ravel())
        self._latest = coefs, scores, chances
        return scores, chances


def _over_runs(
    statistic: Callable[..., S], arguments: tuple[Floats, ...], origin: Floats, block: Block
) -> S:
    parts = products(block, origin, len(arguments[0]))
    return reduce(add, (statistic(_Run(*part), *arguments) for part in parts))


def whiten(matrices: Floats, free: Indices) -> tuple[Floats, Floats]:
    """For the `free` part of each matrix, the inverse of its Cholesky factor, with a column for
    every coefficient, and half its log det, which is −∞ if it is singular."""
    count, size, _ = matrices.shape
    whiteners, halves = np.zeros((count, len(free), size)), np.empty(count)
    if size <= _MOST_COMPILED:
        kernels.whiten(matrices, free, whiteners, halves)
        return whiteners, halves
    for at, matrix in enumerate(matrices):
        factor = cholesky(matrix.take(free, axis=0).take(free, axis=1))
        whiteners[at][:, free] = factor.inverse_lower
        halves[at] = -np.inf if factor.damped else np.log(factor.lower.diagonal()).sum()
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

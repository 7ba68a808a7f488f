"""Maximising a log-likelihood less a penalty with kinks or bounds, such as the lasso's.

With more than two classes every predictor is free, because the penalty tells shifted ones apart.
Tibshirani (1996), Regression shrinkage and selection via the lasso.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from oddsmith.glm import strategy
from oddsmith.glm.many_fits import evaluate_each
from oddsmith.glm.penalty_check import PenaltyCheck
from oddsmith.glm.problem import Problem
from oddsmith.glm.quadratics import Quadratics
from oddsmith.glm.solve import first_start
from oddsmith.kernels.threads import single_threaded_blas
from oddsmith.matrix.subsample import Subsample
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.point import Outcome, Point, Tolerance
from oddsmith.optimize.proximal import ProximalNewton, ascend_with
from oddsmith.typedefs import Floats

_SAMPLE_STEPS = 15
_WIDE_AIM = 1.5e-8  # Of the objective. A first-order bound is about the root of what is left.


def maximize_nonsmooth(problem: Problem, start: Floats | None = None) -> Outcome:
    """The optimum under the problem's settings, from coefficients about its origin if given."""
    penalty, solver = problem.elastic_net(), ProximalSolver(problem, finest_target(problem))
    with single_threaded_blas():
        outcome = solver.maximize(penalty, solver.first_point(penalty, start))
    return outcome._replace(coef=sparsest(outcome.coef, penalty))


def finest_target(problem: Problem) -> Tolerance:
    if problem.settings.tol is None and strategy.is_small(problem):
        return replace(problem, settings=replace(problem.settings, tol=1e-8)).target
    return problem.target


def sparsest(coef: Floats, penalty: Penalty) -> Floats:
    """The one answer where the lasso has many.

    With an even number of classes, a term's slopes may shift together until one of the middle two
    is zero, at no cost. Take the end that leaves them smaller.
    """
    if len(coef) % 2 or penalty.ridge.any() or not (penalty.is_elastic_net and penalty.shifts):
        return coef
    slopes = coef[:, 1:]
    low, high = np.sort(slopes, axis=0)[len(coef) // 2 - 1 :][:2]
    shift = np.where(2 * slopes.mean(axis=0) < low + high, low, high)
    return np.hstack([coef[:, :1], slopes - shift])


class ProximalSolver:
    """Fits of one problem. Each leaves its working set and curvature to the next.

    With `every_term`, the terms have been screened already, and all are in the working set.
    """

    def __init__(self, problem: Problem, target: Tolerance, *, every_term: bool = False) -> None:
        self.problem, self.target, self._every_term = problem, target, every_term
        self.by_columns = strategy.suits_columns(problem)
        self._factored = not (self.by_columns or strategy.suits_products(problem))
        self._models = Quadratics(problem, self.by_columns)
        self.likelihood = self._models.likelihood
        self._direction: ProximalNewton | None = None
        self._check = PenaltyCheck(problem, self.likelihood, wide=self.by_columns)

    def first_point(self, penalty: Penalty, warm: Floats | None = None) -> Point:
        """A good warm start; or else no slopes or, on long data, a sample's optimum."""
        allowed = None if warm is None else penalty.project(warm)
        start = first_start(self.problem, self.likelihood, allowed)
        coef = start.coef
        for sample in self._samples if start.point is None else ():
            coef = self._fit_sample(sample, penalty, coef)
        self.steer(coef)
        return start.point or self.likelihood(coef)

    def steer(self, coef: Floats) -> None:
        """On long data, let the largest sample's Hessian stand in for the exact one at first."""
        for sample in self._samples[-1:]:
            matrix = self._models.hessian(sample.rows, np.arange(coef.shape[1]), True, coef)
            matrix.ravel()[:: coef.size + 1] += np.tile(self.problem.sample_prior, len(coef))
            self._models.steering = matrix

    def maximize(self, penalty: Penalty, point: Point) -> Outcome:
        """The certified optimum."""
        proposal = self.propose(penalty, point)
        return self._check.accept(proposal, self.direction(penalty), self.target)

    def propose(self, penalty: Penalty, point: Point, limit: int | None = None) -> Outcome:
        direction, limit = self.direction(penalty), limit or self.problem.settings.step_limit
        return ascend_with(self.likelihood, direction, point, self._aim, limit, self.problem.reach)

    def accept_each(
        self,
        proposals: Sequence[Outcome],
        penalties: Sequence[Penalty],
        directions: Sequence[ProximalNewton] = (),
    ) -> list[Outcome]:
        """Evaluate all in one read of the rows. Any that fails goes on, by its own direction.

        The weakest penalty comes last and is checked first: most fits of a path lie near its fit,
        so the Hessian there bounds them without reading the rows again.
        """
        aims = [penalty.project(p.coef) for p, penalty in zip(proposals, penalties, strict=True)]
        points, outcomes = evaluate_each(self.problem, self.problem.rows, np.array(aims)), []
        if strategy.suits_renewal(self.likelihood, len(points)):
            self._check.forget()
        for at in reversed(range(len(points))):
            own = directions[at] if directions else self.direction(penalties[at])
            outcomes.append(self._check.accept(proposals[at], own, self.target, points[at]))
        return outcomes[::-1]

    def _aim(self, value: float) -> float:
        target = self.target(value)
        return min(target, _WIDE_AIM * abs(value)) if self.by_columns else target

    def direction(self, penalty: Penalty) -> ProximalNewton:
        if self._direction is None:
            n_predictors, size = self.problem.shape
            everything = self._every_term or self._models.steering is not None
            fewest = size if everything or penalty.blocks or not penalty.l1.any() else 0
            by_turns = self._factored and not penalty.blocks
            most = max(strategy.MOST_FACTORED // n_predictors, 2) if by_turns else size
            self._direction = ProximalNewton(self._models, penalty, fewest, most)
        self._direction.penalty = penalty
        return self._direction

    @cached_property
    def _samples(self) -> list[Subsample]:
        fits = self._factored and self.likelihood.free.size <= strategy.MOST_FACTORED
        return self.problem.samples if fits else []

    def _fit_sample(self, sample: Subsample, penalty: Penalty, coef: Floats) -> Floats:
        """Stop at a tenth of the squared distance between its optimum and the true one."""
        problem, share = self.problem, sample.min_probability
        near = 0.1 * coef.size * problem.total_weight / problem.n_rows / share
        solver = ProximalSolver(replace(problem, rows=sample.rows), lambda _: near, every_term=True)
        steadied = Penalty.of_ridge(problem.sample_prior / share, penalty)
        return solver.propose(steadied, solver.likelihood(coef), _SAMPLE_STEPS).coef

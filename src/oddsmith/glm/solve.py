"""Proposing the optimum of a smooth objective, by the routes that `strategy` chooses."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.glm.certificate import Minorant
from oddsmith.glm.compiled_steps import compiled_steps
from oddsmith.glm.objective import Hessian, Objective
from oddsmith.glm.problem import Problem
from oddsmith.glm.stochastic import Sweeper
from oddsmith.glm.strategy import (
    can_factor,
    newton_direction,
    suits_quasi_newton,
    suits_samples,
    suits_surrogate,
    suits_woodbury,
)
from oddsmith.glm.woodbury import Woodbury
from oddsmith.matrix.subsample import Subsample
from oddsmith.optimize.ascent import ascend
from oddsmith.optimize.conjugate import ConjugateNewton
from oddsmith.optimize.gradient import DecrementGauge, GradientAscent, StochasticAscent
from oddsmith.optimize.newton import Curvature, Newton
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.point import Direction, Outcome, Point, Step, Tolerance
from oddsmith.optimize.quasi_newton import QuasiNewton
from oddsmith.optimize.surrogate import SurrogateAscent
from oddsmith.typedefs import Floats

_SAMPLE_STEPS = 40
_SURROGATE_STEPS = 8
_MOST_ROUNDS = 60
_CLEARLY_INDEPENDENT = 0.02


class Phase(NamedTuple):
    """The steps taken on one set of rows."""

    n_rows: int
    steps: list[Step]


@dataclass
class Start:
    """Where the ascent on all rows begins, and what is known there."""

    coef: Floats
    curvature: Curvature | None = None
    phases: list[Phase] = field(default_factory=list)
    point: Point | None = None  # The objective at `coef`, if it has been evaluated.
    so_far: Outcome | None = None  # The steps already taken from here.
    minorant: Minorant | None = None  # A sample's Hessian, for the acceptance check.

    def or_sampled(self, sampled: "Start") -> "Start":
        """A warm start is nearer than a sample's optimum, but can use the sample's curvature."""
        if self.point is None:
            return sampled
        return replace(sampled, coef=self.coef, point=self.point, phases=[])


def first_start(problem: Problem, objective: Objective, warm: Floats | None) -> Start:
    """The warm start, unless it is worse than having no slopes at all."""
    if warm is not None:
        point = objective(warm * objective.free)
        if point.value > 1.01 * problem.null_loglik:
            return Start(point.coef, point=point)
    return Start(problem.null_coef())


def sampled_start(problem: Problem, objective: Objective, warm: Floats | None) -> Start:
    start = first_start(problem, objective, warm)
    if suits_samples(problem, objective):
        return start.or_sampled(fit_samples(problem, objective, start.coef).start)
    return start


class SampleFit(NamedTuple):
    start: Start
    objective: Objective  # On the largest sample.
    point: Point  # Its last evaluation, just short of the start.
    hessian: Hessian  # At that point.


def fit_samples(problem: Problem, objective: Objective, coef: Floats) -> SampleFit:
    """Maximise on each sample from the last one's optimum. A weak prior keeps those finite."""
    start, prior = Start(coef), problem.sample_prior
    unit = problem.total_weight / problem.n_rows
    for sample in problem.samples:
        plain = replace(objective, rows=sample.rows)
        held = prior / sample.min_probability
        if plain.penalty and (plain.penalty.ridge >= 0.25 * prior).all():
            held = 0 * held  # The objective's own ridge steadies it, and another would mislead.
        steadied = replace(plain, penalty=Penalty.of_ridge(held, plain.penalty))
        direction = newton_direction(steadied, start.curvature, start.coef)
        target = partial(_sample_target, sample, unit * np.count_nonzero(objective.free))
        outcome = ascend(
            steadied, direction, steadied(start.coef), target, _SAMPLE_STEPS, extent=problem.reach
        )
        largest = sample is problem.samples[-1]
        hessian = (plain if largest else steadied).hessian(outcome.last.coef, rough=True)
        curvature = Curvature(hessian.solve, _slack(sample, hessian) if largest else 2.0)
        phases = [*start.phases, Phase(sample.rows.n_rows, outcome.steps)]
        start = Start(outcome.coef, None if hessian.factor.damped else curvature, phases)
    last, start.minorant = outcome.last, Minorant(hessian, sample.min_probability)
    prior_grad = (steadied.penalty_grad(last.coef) - plain.penalty_grad(last.coef)) * plain.free
    return SampleFit(start, plain, last._replace(gradient=last.gradient + prior_grad), hessian)


def _slack(sample: Subsample, hessian: Hessian) -> float:
    """A sample's Hessian is at most the whole's over `min_probability`. With no far-out rows,
    and no near-collinear columns among which one could hide, it is within a few percent of it."""
    is_close = sample.tame and hessian.factor.independence > _CLEARLY_INDEPENDENT
    return 1.2 if is_close else 1 / sample.min_probability


def _sample_target(sample: Subsample, unknowns: float, _value: float) -> float:
    """A tenth of the squared distance between the sample's optimum and the true one; far less
    with far-out rows, whose odds settle only at the very end."""
    return (1e-5 if sample.outlying else 0.1) * unknowns / sample.min_probability


def maximize(problem: Problem, objective: Objective, start: Start, limit: int) -> Outcome:
    """Newton's method on all rows."""
    return after(first_steps(problem, objective, start, limit), problem, objective, start, limit)


def first_steps(problem: Problem, objective: Objective, start: Start, limit: int) -> Outcome | None:
    """Those that one compiled call can take, if any."""
    if start.curvature is not None:
        return None
    return compiled_steps(objective, start.coef, problem.target(problem.total_weight), limit)


def after(
    lead: Outcome | None, problem: Problem, objective: Objective, start: Start, limit: int
) -> Outcome:
    """Those first steps, and the ones that follow."""
    point = lead.last if lead else start.point or objective(start.coef)
    direction = newton_direction(objective, start.curvature, point.coef)
    left = limit + 1 - len(lead.steps) if lead else limit
    rest = ascend(objective, direction, point, problem.target, left, extent=problem.reach)
    return rest._replace(steps=lead.steps + rest.steps[1:]) if lead else rest


def resume(problem: Problem, objective: Objective, so_far: Outcome, limit: int) -> Outcome:
    """The same after some steps, which count toward the `limit`."""
    start = Start(so_far.coef, point=so_far.last)
    rest = maximize(problem, objective, start, limit + 1 - len(so_far.steps))
    return rest._replace(steps=so_far.steps + rest.steps[1:])


def propose(problem: Problem, objective: Objective, start: Start) -> Outcome:
    """Propose the optimum, after any steps that were taken so far."""
    so_far, limit = start.so_far, problem.settings.step_limit
    if not (so_far or start.curvature):
        so_far = by_quasi_newton(problem, objective, start.coef, problem.target)
        so_far = so_far or _by_woodbury(problem, objective, start.coef)
    if so_far is None:
        if start.curvature is None or not suits_surrogate(problem):
            return maximize(problem, objective, start, limit)
        model = replace(objective, rows=problem.samples[-1].rows)
        direction = SurrogateAscent(model, partial(newton_direction, model), start.curvature)
        point, steps = start.point or objective(start.coef), min(_SURROGATE_STEPS, limit)
        so_far = ascend(objective, direction, point, problem.target, steps, extent=problem.reach)
    return so_far if so_far.converged else resume(problem, objective, so_far, limit)


def _by_woodbury(problem: Problem, objective: Objective, coef: Floats) -> Outcome | None:
    """None where that does not suit."""
    if not (suits_woodbury(objective) and (form := Woodbury.of(objective))):
        return None
    direction, limit = Newton(form.curvature), min(problem.settings.step_limit, _MOST_ROUNDS)
    return ascend(
        objective, direction, objective(coef), problem.target, limit, extent=problem.reach
    )


def by_quasi_newton(
    problem: Problem, objective: Objective, coef: Floats, target: Tolerance
) -> Outcome | None:
    """None where that does not suit."""
    is_ridged = objective.penalty is not None and objective.penalty.ridge[1:].all()
    if not (is_ridged and suits_quasi_newton(problem, objective)):
        return None
    remaining = partial(_likely_bound, objective)
    method = QuasiNewton(objective, objective.rough, objective.rough_preconditioner, remaining)
    return method.maximize(coef, target, min(problem.settings.step_limit, _MOST_ROUNDS))


def _likely_bound(objective: Objective, point: Point, decrement: float) -> float:
    """About what `first_order_bound` will give, unless the ridge is too weak for it to serve."""
    assert objective.penalty is not None
    slopes = objective.family.with_reference(point.gradient)[:, 1:]
    by_ridge = float(np.square(slopes).sum(axis=0) @ (1 / objective.penalty.ridge[1:]))
    return decrement + min(1.5 * by_ridge, 1e4 * decrement)


def maximize_first_order(
    problem: Problem, objective: Objective, coef: Floats, generator: np.random.Generator
) -> Outcome:
    settings, rate = problem.settings, problem.settings.learning_rate
    standardize = objective.standardizer(problem.column_stats, with_ridge=rate is None)
    gauge = DecrementGauge(partial(_newton_decrement, objective))
    direction: Direction = GradientAscent(standardize, rate, gauge)
    if settings.solver == "stochastic_ascent":
        sweeper = Sweeper(objective, standardize, problem.total_weight, generator)
        direction = StochasticAscent(sweeper.anchored, standardize, rate, gauge)
    start, limit = objective(coef), settings.step_limit
    with np.errstate(over="ignore", invalid="ignore"):
        return ascend(objective, direction, start, problem.target, limit, search=rate is None)


def _newton_decrement(objective: Objective, point: Point) -> float:
    if not can_factor(objective):
        move = ConjugateNewton(objective.local_model)(point, 0.0)
        return move.ascent_slope + move.remaining
    return float(np.vdot(point.gradient, objective.hessian(point.coef).solve(point.gradient)))

"""The stages by which each kind of logistic fit passes the acceptance check.

The cheapest bound comes first. The last stages are plain Newton on all rows, in float64.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.glm.certificate import (
    Minorant,
    first_order_bound,
    gradient_floor,
    second_order_bound,
)
from oddsmith.glm.families import Family
from oddsmith.glm.objective import Objective
from oddsmith.glm.problem import Problem
from oddsmith.glm.spanning_tree import tree_bound
from oddsmith.glm.strategy import (
    can_factor,
    correcting_rows,
    hessian_at,
    suits_first_order_bound,
    suits_tree,
)
from oddsmith.linalg import span
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import changed
from oddsmith.optimize.acceptance import Certificate, Stage, accept
from oddsmith.optimize.conjugate import ConjugateNewton
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.point import Outcome, Point, Tolerance
from oddsmith.typedefs import Floats

_SETTLED = 1e-11  # A wrong class's probability, below which the gradient's rounding hides it.


def finish(
    problem: Problem,
    objective: Objective,
    proposal: Outcome,
    minorant: Minorant | None = None,
    tolerance: Tolerance | None = None,
) -> Outcome:
    """Accept a proposal for a smooth objective. `minorant` is a Hessian that is at hand."""
    stages = _smooth_stages(problem, objective, minorant, tolerance or problem.target)
    return accept(objective, proposal, stages, problem.limits(len(proposal.steps)))


def _smooth_stages(
    problem: Problem, objective: Objective, minorant: Minorant | None, tolerance: Tolerance
) -> Iterator[Stage]:
    def by(minorant_at: Callable[[Floats], Minorant], safe: bool = False) -> Stage:
        def certify(point: Point, goal: float) -> Certificate:
            known = minorant_at(point.coef)
            return second_order_bound(objective, known, point.coef, point.gradient, goal)

        return Stage(certify, tolerance, safe=safe)

    if objective.is_fixed:
        yield Stage(lambda point, _: Certificate(0.0, point.gradient), tolerance)
    if known := Minorant(objective.latest) if objective.latest else minorant:
        yield by(lambda _: known)
    direction = ConjugateNewton(objective.local_model)
    first_order = Stage(partial(_without_hessian, objective), tolerance, direction)
    if suits_first_order_bound(objective):
        yield first_order
    if suits_tree(objective):
        yield Stage(partial(tree_bound, objective), tolerance, direction)
    if not can_factor(objective):
        yield first_order._replace(safe=True)
    else:
        if problem.samples:
            sample = problem.samples[-1]
            sampled = replace(objective, rows=sample.rows)
            yield by(lambda coef: Minorant(hessian_at(sampled, coef), sample.min_probability))
        newton = by(lambda coef: Minorant(objective.hessian(coef)), safe=True)
        yield from (
            newton,
            Stage(partial(_without_settled, objective), tolerance, safe=True),
            newton,
        )


def _without_hessian(objective: Objective, point: Point, tolerance: float) -> Certificate:
    family = objective.family
    coef, gradient = family.centred(point.coef), family.with_reference(point.gradient)
    penalty = objective.penalty or Penalty.of_ridge(np.zeros(coef.shape[1]))
    unpenalised = point._replace(coef=coef, gradient=gradient + penalty.quadratic_grad(coef))
    for rows in correcting_rows(objective):
        found = first_order_bound(
            replace(objective, rows=rows), penalty, unpenalised, can_factor=can_factor(objective)
        )
        if found.bound <= tolerance:
            return found
    if penalty.ridge[1:].all() and suits_tree(objective):
        # The last digits are not worth a Hessian.
        return found._replace(floor=gradient_floor(objective, point))
    return found


def _without_settled(objective: Objective, point: Point, tolerance: float) -> Certificate:
    """Leave out the rival classes that rows have all but ruled out, which can only raise the
    objective. Directions that they alone decide are flat to rounding, and are held still."""
    coef = point.coef
    settle = partial(_settled, objective.family, coef, objective.origin)
    rest = replace(objective, rows=changed(objective.rows, settle))
    if rest.can_decompose:
        decided = rest.root(coef).span(1e-50 * np.broadcast_to(rest.reach, coef.shape)[rest.free])
    else:
        decided = span(rest.information(coef))
    free = rest.free.copy()
    free[free] = decided.independent
    rest = replace(rest, free=free)
    higher = rest(coef)
    found = Certificate(0.0, np.zeros(coef.shape))
    if free.any():
        minorant = Minorant(rest.hessian(coef))
        found = second_order_bound(rest, minorant, coef, higher.gradient, tolerance)
    return found._replace(bound=found.bound + 2 * max(higher.value - point.value, 0.0))


def _settled(family: Family, coef: Floats, origin: Floats, block: Block) -> Block:
    scores = block.scores(coef, origin)
    if family.couples_rows:
        return family.without_pairs(family.pair_probabilities(scores, block) < _SETTLED, block)
    ruled_out = family.probabilities(scores) < _SETTLED
    ruled_out[block.codes, np.arange(block.n_rows)] = False
    shift = family.contrasts(np.where(ruled_out, -1e4, 0.0))
    shift = block.with_offset(shift)
    return replace(block, offset=shift[0] if family.n_predictors == 1 else shift)

"""Bounds on the distance from the optimum, by weak duality.

Any residuals r′ that meet the KKT conditions are a feasible point of the dual problem, so the
objective can rise by at most their duality gap. A Newton step d = B⁻¹g gives such a point, where B
is the Hessian of any of the rows at any coefficients:

    r′ = r − W₀·(x·d) on those rows        W₀ is the curvature that B was formed from

At W₀ = W, twice the gap is about the Newton decrement gᵀB⁻¹g, and `Family.dual_change` bounds how
much more it can be. That is what a far-out row cannot fool: where one holds all the curvature, the
decrement is small, but no score gives its r′, and there is no bound.
Boyd and Vandenberghe (2004), Convex Optimization, section 5.5.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.glm.families.base import DualChange, Family, PerBlock
from oddsmith.glm.objective import Hessian, Objective
from oddsmith.linalg import WELL_CONDITIONED, cholesky
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.optimize.acceptance import Certificate
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.point import Point
from oddsmith.typedefs import Floats

_ROUNDING = 1e-15
_ROUGH_SLACK = 1.1  # For the rounding of a Hessian in float32.
_FLATTEST = 1e-12  # Of a term's own curvature: what is assumed where no Hessian can be formed.


class Minorant(NamedTuple):
    """A Hessian of which `share` times the row weights are at most the true ones."""

    hessian: Hessian
    share: float = 1.0


def second_order_bound(
    objective: Objective, minorant: Minorant, coef: Floats, residual: Floats, tolerance: float
) -> Certificate:
    """`residual` is the objective's gradient at `coef`, or any subgradient."""
    step = minorant.hessian.solve(residual)
    return bound_along(objective, minorant, coef, residual, step, tolerance)


def bound_along(
    objective: Objective,
    minorant: Minorant,
    coef: Floats,
    residual: Floats,
    step: Floats,
    tolerance: float,
) -> Certificate:
    """The same from Newton's `step`, which may be one within linear constraints."""
    hessian, share = minorant
    factor = hessian.factor
    if factor.damped or not (factor.from_root or factor.is_independent(WELL_CONDITIONED)):
        return Certificate(math.inf, step)
    decrement = abs(float(np.vdot(residual, step))) / share * (_ROUGH_SLACK if hessian.rough else 1)
    # The columns' ranges bound every row's change, which often spares reading the rows.
    drift = math.exp(min(largest_move(objective, coef - hessian.coef, coef), 100))
    fall = drift * largest_move(objective, step, coef) / share
    bound = decrement * drift / (1 - fall) if fall < 1 else math.inf
    if bound <= tolerance:
        return Certificate(bound, step)
    if math.isfinite(decrement) and not (decrement > tolerance and bound < 4 * decrement):
        changes = partial(
            _dual_change, objective.family, hessian.coef, coef, step / share, objective.origin
        )
        excess, fall = hessian.rows.sum(changes)
        bound = (decrement + share * excess) / (1 - fall) if fall < 1 else math.inf
    moving = coef.ravel() if hessian.positions is None else coef.take(hessian.positions)
    return Certificate(bound, step, float((_ROUNDING * moving) ** 2 @ factor.diagonal) / share)


def largest_move(objective: Objective, change: Floats, at: Floats | None = None) -> float:
    return objective.family.largest_move(change, objective.reach, at)


@np.errstate(all="ignore")
def _dual_change(
    family: Family, anchor: Floats, coef: Floats, step: Floats, origin: Floats, block: Block
) -> DualChange:
    total = DualChange(0.0, 0.0)
    for run in runs(block, 8 * len(coef)):
        earlier = run.scores(anchor, origin)
        scores = earlier if anchor is coef else run.scores(coef, origin)
        total += family.dual_change(earlier, scores, run.x.matvec(step, origin), run)
    return total


def first_order_bound(
    objective: Objective, penalty: Penalty, point: Point, *, can_factor: bool
) -> Certificate:
    """The bound that needs no Hessian: the dual point is corrected along the intercepts alone.

    The penalty's conjugate then prices what each slope's gradient has left. `point` has the
    likelihood's gradient on every predictor, and `objective` tells which intercepts are free.
    """
    family, rows, origin, coef = objective.family, objective.rows, objective.origin, point.coef
    curvature_of = family.curvature_of(rows, coef, origin)
    step, gradient, decrement = np.zeros(coef.shape), point.gradient, 0.0
    if objective.free[:, 0].any():
        own = slice(family.n_reference, None)
        matrix = rows.sum(partial(family.intercept_information, curvature_of))[own, own]
        step[own, 0] = cholesky(matrix).solve(gradient[own, 0])
        if not (fall := largest_move(objective, step, coef)) < 1:
            return Certificate(math.inf, step)
        decrement = float(step[:, 0] @ gradient[:, 0]) / (1 - fall)
        gradient = gradient - rows.sum(
            partial(_intercept_product, family, step[:, 0], curvature_of, origin)
        )
    l1, ridge = penalty.l1[1:], penalty.ridge[1:]
    residual = penalty.kkt_residual(coef, gradient)[:, 1:] * objective.free[-1, 1:]
    # A ridge makes the objective strongly concave in the slopes.
    by_ridge = decrement + float((residual**2 / ridge).sum()) if ridge.all() else math.inf
    if l1.size and l1.all():
        by_scaling = _scaled_bound(objective, penalty, point, gradient, decrement)
        return Certificate(min(by_ridge, by_scaling), step)
    if can_factor or (ridge > _FLATTEST * _most_curvature(objective, point)).all():
        return Certificate(by_ridge, step)
    flattest = _FLATTEST * rows.sum(partial(_information_diagonal, family, curvature_of, origin))
    return Certificate(decrement + float((residual**2 / (ridge + flattest + 1e-300)).sum()), step)


def gradient_floor(objective: Objective, point: Point) -> float:
    """The most that rounding the coefficients could leave of the first-order bound."""
    assert objective.penalty is not None
    errors = _ROUNDING * point.coef[:, 1:] * _most_curvature(objective, point)
    return float((errors**2 / objective.penalty.ridge[1:]).sum())


def _most_curvature(objective: Objective, point: Point) -> Floats:
    """A row's p(1 − p) is below its loss."""
    return abs(point.loglik) * objective.reach[1:] ** 2


def _scaled_bound(
    objective: Objective, penalty: Penalty, point: Point, gradient: Floats, decrement: float
) -> float:
    """Scale the residuals down until no slope's gradient exceeds its L1 penalty."""
    l1, slopes = penalty.l1[1:], point.coef[:, 1:]
    quadratic_grad = penalty.quadratic_grad(point.coef)
    smooth = (gradient - quadratic_grad)[:, 1:]
    loss = 1 - 1 / max(float((np.abs(smooth) / l1).max()), 1.0)
    duality_gap = float((l1 * np.abs(slopes) - (1 - loss) * smooth * slopes).sum())
    duality_gap += loss**2 * float(np.vdot(quadratic_grad, point.coef)) / 2
    # The divergence is convex in the scale, and its value at 0 is the negative log-likelihood.
    divergence = decrement / 2 + loss * abs(point.loglik)
    if divergence > duality_gap:
        cost = objective.rows.sum(
            partial(objective.family.scaling_cost, point.coef, objective.origin)
        )
        divergence = min(divergence, 2 * (decrement + loss**2 * cost))
    return 2 * (max(duality_gap, 0.0) + divergence)


def _intercept_product(
    family: Family, step: Floats, curvature_of: PerBlock, origin: Floats, block: Block
) -> Floats:
    return block.x.rmatvec(family.intercept_change(step, curvature_of(block), block), origin)


def _information_diagonal(
    family: Family, curvature_of: PerBlock, origin: Floats, block: Block
) -> Floats:
    return block.x.squares(family.variances(curvature_of, block).mean(axis=0), origin)[1:]

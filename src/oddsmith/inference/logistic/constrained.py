"""Maxima under linear constraints, by the ordinary ascent with its moves kept inside them.

A *drop* is the likelihood-ratio statistic: twice what the objective loses against its maximum.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.errors import ConvergenceWarning
from oddsmith.glm.certificate import Minorant, bound_along
from oddsmith.glm.finish import finish
from oddsmith.glm.firth_multistart import MOST_RESTARTS
from oddsmith.glm.firth_objective import FirthObjective
from oddsmith.glm.objective import Hessian
from oddsmith.glm.strategy import hessian_cost
from oddsmith.inference.logistic.fitted import Fitted
from oddsmith.linalg import Root, cholesky
from oddsmith.notices import warn
from oddsmith.optimize.acceptance import Certificate, Stage, accept
from oddsmith.optimize.ascent import ascend
from oddsmith.optimize.newton import Curvature, Newton
from oddsmith.optimize.point import Outcome, Point
from oddsmith.typedefs import Floats, Indices, LinearMap

_MOST_STEPS = 300
_MOST_TRIES = 100


def drop_at_zero(fitted: Fitted, contrasts: Floats) -> float:
    """The drop when each row of `contrasts` times the coefficients is 0."""
    coef, drop = solve(fitted, contrasts, 0.0, fitted.coef)
    drops = np.array([drop])
    restart(fitted, contrasts[None], np.zeros(1), np.array([coef]), drops)
    return float(drops[0])


def restart(fitted: Fitted, contrasts: Floats, goals: Floats, coefs: Floats, drops: Floats) -> None:
    """Where a solution rests on a lesser maximum of Firth's objective, solve again, in place."""
    moved = np.arange(len(goals))
    for _ in range(MOST_RESTARTS):
        if fitted.multistart is None or not len(moved):
            break
        higher = fitted.multistart.higher(coefs[moved], contrasts[moved])
        for place, start in higher.items():
            at = moved[place]
            coefs[at], drops[at] = solve(fitted, contrasts[at], goals[at], start)
        moved = moved[list(higher)]


def solve(fitted: Fitted, contrasts: Floats, goal: float, start: Floats) -> tuple[Floats, float]:
    """The flat coefficients and the drop at an end, for a goal ±z, or at 0."""
    if goal:
        return _search_end(fitted, contrasts[0], goal, start).ravel(), goal**2
    coef, drop = _best_at_zero(fitted, contrasts, start)
    return coef.ravel(), drop


def _best_at_zero(fitted: Fitted, contrasts: Floats, near: Floats) -> tuple[Floats, float]:
    """The maximum `near` some coefficients at which the contrasts are 0, and its drop."""
    null = fitted.problem.null_coef()
    if (contrasts @ null.ravel()).any():
        null = np.zeros(null.shape)
    moved = near + _shift(fitted.hessian, contrasts, -contrasts @ near.ravel()).reshape(near.shape)
    start = max(map(fitted.surface, (moved, null)), key=lambda point: point.value)
    outcome = _maximize(fitted, contrasts, start)
    if not outcome.converged:
        warn("A nested fit has not converged, so its p-value is too small.", ConvergenceWarning)
    return outcome.coef, _drop(fitted, outcome)


def _search_end(fitted: Fitted, contrast: Floats, z: float, inside: Floats) -> Floats:
    """Follow the profile out from `inside`, on the side of z's sign, until it has lost z²/2.

    Return the coefficients there. The root of the drop is nearly linear in the distance, so
    Newton's method is used on it, within a bracket.
    """
    contrasts, side = contrast[None], np.sign([z])
    error = math.sqrt(contrast @ fitted.hessian.solve(contrast))
    inner, outer, distance = 0.0, math.inf, abs(z) * error / 2
    way = _shift(fitted.surface.hessian(inside), contrasts, side)
    may_jump = False  # Only Firth's profile can, between two maxima.
    for _ in range(_MOST_TRIES):
        start = fitted.surface(inside + (distance - inner) * way.reshape(inside.shape))
        if start.value == -math.inf:
            distance = (inner + distance) / 2
            continue
        outcome = _maximize(fitted, contrasts, start)
        root = math.sqrt(_drop(fitted, outcome))
        local = _shift(fitted.surface.hessian(outcome.last.coef), contrasts, side)
        fall = -float(np.vdot(outcome.last.gradient, local))
        step = (abs(z) - root) * root / fall if fall > 0 and root else math.inf
        if root < abs(z):
            inside, inner, way = outcome.coef, distance, local
        else:
            outer, may_jump = distance, outcome.converged and fitted.model.fit.method == "firth"
        scale = max(error, distance / 10)  # A far-out row can make the error far too small.
        if outcome.converged and abs(step) < 1e-7 * scale and abs(root - abs(z)) < 1e-3:
            return outcome.coef + step * local.reshape(inside.shape)
        if may_jump and outer - inner < 1e-9 * min(error, inner):
            return inside
        if outer - inner < 1e-15 * inner:  # A far-out row can make the profile this steep.
            break
        if not (inner or outcome.converged):  # The standard error may be far too large.
            step = (abs(z) / root - 1) * distance
        distance = min(distance + step, 2 * distance)
        if not inner < distance < outer:
            distance = (inner + outer) / 2
    warn("An end of a profile interval was not found, and is left empty.", ConvergenceWarning)
    return np.full(inside.shape, np.nan)


def _maximize(fitted: Fitted, contrasts: Floats, start: Point) -> Outcome:
    def steering(hessian: Hessian) -> Curvature:
        return Curvature(_within(hessian, contrasts), 2.0)

    # The curvature of Firth's penalty is learnt from the steps, so a new Hessian is never free.
    least = 4.0 if fitted.model.fit.method == "firth" else 0.0
    cost = max(hessian_cost(fitted.objective), least)
    first = steering(fitted.hessian) if cost > least else None
    direction = Newton(lambda coef: steering(fitted.surface.hessian(coef)), cost, first)
    goal = fitted.tolerance
    proposal = ascend(
        fitted.surface, direction, start, lambda _: goal, _MOST_STEPS, extent=fitted.problem.reach
    )
    return accepted(fitted, contrasts, proposal, goal)


def accepted(fitted: Fitted, contrasts: Floats, proposal: Outcome, goal: float) -> Outcome:
    """The acceptance check, among the coefficients that leave the contrasts as they are."""
    surface, objective = fitted.surface, fitted.objective

    def certify(is_fresh: bool, point: Point, tolerance: float) -> Certificate:
        hessian = surface.hessian(point.coef) if is_fresh else fitted.hessian
        step = _within(hessian, contrasts)(point.gradient)
        if isinstance(surface, FirthObjective):
            return surface.certificate(point, step)
        return bound_along(
            objective, Minorant(hessian), point.coef, point.gradient, step, tolerance
        )

    kinds = (True,) if isinstance(surface, FirthObjective) else (False, True)
    stages = [
        Stage(partial(certify, is_fresh), lambda _: goal, safe=is_fresh) for is_fresh in kinds
    ]
    limits = fitted.problem.limits(0)._replace(max_iter=len(proposal.steps) + _MOST_STEPS)
    outcome = accept(surface, proposal, stages, limits)
    is_plain = surface is objective and np.count_nonzero(contrasts) == len(contrasts)
    if outcome.converged or not is_plain:
        return outcome
    # With whole coefficients held still it is an ordinary fit, and has all of a fit's stages.
    free = fitted.free & ~contrasts.any(axis=0).reshape(fitted.free.shape)
    held = replace(fitted.objective, free=free)
    proposal = outcome._replace(steps=outcome.steps[-1:], last=held(outcome.coef))
    outcome = finish(fitted.problem, held, proposal, tolerance=lambda _: goal)
    return outcome._replace(last=fitted.objective(outcome.coef))


def _drop(fitted: Fitted, outcome: Outcome) -> float:
    return max(2 * fitted.losses(outcome.last.value), 0.0)


def _within(hessian: Hessian, contrasts: Floats) -> LinearMap:
    """From a gradient to Newton's move among those that leave the contrasts as they are."""

    def projected(gradient: Floats) -> Floats:
        move = hessian.solve(gradient)
        return move - _shift(hessian, contrasts, contrasts @ move.ravel()).reshape(move.shape)

    if not hessian.factor.from_root:
        return projected
    # That difference would cancel every digit, so the contrasts' own coefficients are eliminated.
    own, basis = _own(contrasts), np.eye(contrasts.shape[1])
    basis[own] -= contrasts / contrasts[:, own].diagonal()[:, None]
    positions = np.arange(len(basis)) if hessian.positions is None else hessian.positions
    basis = basis[:, np.setdiff1d(positions, own)]
    if not basis.size:
        return np.zeros_like
    factor = Root.of(hessian.factor.lower.T @ basis[positions]).cholesky()
    return lambda gradient: (basis @ factor.solve(gradient.ravel() @ basis)).reshape(gradient.shape)


def _own(contrasts: Floats) -> Indices:
    """The coefficient that each contrast reports, which none of the others involves."""
    own: Indices = (contrasts != 0).argmax(axis=1)
    return own


def _shift(hessian: Hessian, contrasts: Floats, changes: Floats) -> Floats:
    """The shortest move, in standard errors, that changes the contrasts by so much."""
    positions = slice(None) if hessian.positions is None else hessian.positions
    solved = hessian.factor.solve(contrasts[:, positions].T)
    move = np.zeros(contrasts.shape[1])
    move[positions] = solved @ cholesky(contrasts[:, positions] @ solved).solve(changes)
    # Beside a code of 1e9 the solve's rounding counts, so each contrast's own coefficient mends it.
    own = _own(contrasts)
    move[own] += (changes - contrasts @ move) / contrasts[:, own].diagonal()
    return move

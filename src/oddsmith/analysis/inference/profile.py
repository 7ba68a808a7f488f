"""Profile intervals and tests: of a contrast aᵀβ, with all else at its best.

From any β, the objective's quadratic model peaks, for each value of aᵀβ, at β + H⁻¹(g + t·a).
Choosing t so that the model has lost z²/2 there, or so that aᵀβ = 0, and repeating, converges in a
few rounds (Venzon and Moolgavkar's method). All contrasts take their rounds together. The few that
stray are left to the slower, safeguarded search of `constrained`.
"""

from typing import NamedTuple

import numpy as np

from oddsmith.analysis.inference.constrained import (
    drop_at_zero,
    has_ridges,
    outermost_end,
    search_end,
    tolerance,
)
from oddsmith.analysis.inference.fitted import Fitted
from oddsmith.models.logistic.firth import FirthObjective, Heights, whiten
from oddsmith.models.logistic.solve import hessian_cost
from oddsmith.notices import progress
from oddsmith.numeric.factor import cholesky
from oddsmith.numeric.types import Floats

_MOST_ROUNDS = 25
_BATCH_CELLS = 1 << 21


class Profile(NamedTuple):
    low: Floats
    high: Floats
    drops: Floats  # Twice the objective that is lost at 0; empty unless asked for.


def profile(fitted: Fitted, contrasts: Floats, z: float, *, with_tests: bool) -> Profile:
    """`contrasts` has one line for each, over the flattened coefficients."""
    count, kinds = len(contrasts), [-z, z, 0.0][: 2 + with_tests]
    lines, goals = np.tile(contrasts, (len(kinds), 1)), np.repeat(kinds, count)
    size = max(_BATCH_CELLS // contrasts.shape[1] ** 2, 1)
    found = np.empty(len(goals))
    for first in range(0, len(goals), size):
        progress(f"Profile likelihood: {first:,} of {len(goals):,} fits")
        batch = slice(first, first + size)
        with np.errstate(all="ignore"):  # Far out, the curvature underflows.
            found[batch] = _solve(fitted, lines[batch], goals[batch])
    return Profile(found[:count], found[count : 2 * count], found[2 * count :])


def _solve(fitted: Fitted, contrasts: Floats, goals: Floats) -> Floats:
    """The end for each goal ±z, and the drop for each goal 0."""
    found = _rounds(fitted, contrasts, goals)
    for at in np.flatnonzero(np.isnan(found)):
        line, goal = contrasts[at], goals[at]
        found[at] = (
            search_end(fitted, line, goal, fitted.coef)
            if goal
            else drop_at_zero(fitted, line[None])
        )
    if has_ridges(fitted):
        for at in np.flatnonzero(np.isfinite(found) & (goals != 0)):
            found[at] = outermost_end(fitted, contrasts[at], goals[at], found[at])
    return found


def _rounds(fitted: Fitted, contrasts: Floats, goals: Floats) -> Floats:
    """NaN where the rounds stray."""
    found, active = np.full(len(goals), np.nan), np.arange(len(goals))
    coefs = np.tile(fitted.coef.ravel(), (len(goals), 1))
    peak, top, goal = fitted.peak, fitted.peak_value, tolerance(fitted)
    whitener = whiten([fitted.hessian.factor], fitted.objective)[0]
    heights = Heights(np.array([peak.value]), peak.gradient.reshape(1, -1), whitener)
    lengths = np.full(len(goals), np.inf)
    for count in range(_MOST_ROUNDS):
        moves, drops = _moves(heights, coefs, contrasts, goals, top)
        coefs = coefs + np.vecmat(moves, heights.whiteners)
        earlier, lengths = lengths, np.vecdot(moves, moves)
        done = lengths <= goal
        found[active[done]] = np.where(goals, np.vecdot(contrasts, coefs), drops.clip(0))[done]
        going = ~done & (lengths < (earlier if count > 2 else np.inf))
        if not going.any():
            break
        active, coefs, contrasts, goals, lengths = (
            values[going] for values in (active, coefs, contrasts, goals, lengths)
        )
        heights = _heights(fitted, coefs, whitener if count < 3 else None)
    return found


def _moves(
    heights: Heights, coefs: Floats, contrasts: Floats, goals: Floats, top: float
) -> tuple[Floats, Floats]:
    """Each move in standard errors, and twice the objective that is lost where it ends."""
    slopes = np.matvec(heights.whiteners, heights.gradients)
    normals = np.matvec(heights.whiteners, contrasts)
    variances = np.vecdot(normals, normals)
    least_drops = 2 * (top - heights.values) - np.vecdot(slopes, slopes)
    to_end = np.copysign(np.sqrt((goals**2 - least_drops).clip(0) / variances), goals)
    to_zero = -(np.vecdot(contrasts, coefs) + np.vecdot(normals, slopes)) / variances
    strides = np.where(goals, to_end, to_zero)
    strides[~np.isfinite(least_drops + strides) | ((goals != 0) & (to_end == 0))] = np.nan
    return slopes + strides[:, None] * normals, least_drops + strides**2 * variances


def _heights(fitted: Fitted, coefs: Floats, stale: Floats | None) -> Heights:
    """Where new Hessians are dear, the `stale` whitener of the optimum steers, if it is given."""
    objective = fitted.surface
    if isinstance(objective, FirthObjective):
        return objective.heights(coefs)
    shaped = coefs.reshape(-1, *fitted.coef.shape)
    points = [objective(coef) for coef in shaped]
    values = np.array([point.value for point in points])
    gradients = np.array([point.gradient.ravel() for point in points])
    if stale is not None and hessian_cost(objective):
        return Heights(values, gradients, stale)
    factors = [cholesky(objective.information(coef)) for coef in shaped]
    return Heights(values, gradients, whiten(factors, objective)[0])

"""Profile likelihood intervals and tests: of a contrast aᵀβ, with all else at its best.

Moving to the goal on the objective's quadratic model, and repeating, converges in a few rounds.
All contrasts take their rounds together. The few that stray, or that find a higher maximum of
Firth's objective, are left to the slower, safeguarded search of `constrained`.

Venzon and Moolgavkar (1988), A method for computing profile-likelihood-based confidence intervals.
"""

import math
from typing import NamedTuple

import numpy as np

from oddsmith.glm.firth_multistart import BATCH_CELLS
from oddsmith.glm.firth_objective import Batch, FirthObjective, whiten
from oddsmith.glm.strategy import hessian_cost
from oddsmith.inference.logistic.constrained import accepted, restart, solve
from oddsmith.inference.logistic.fitted import Fitted, reporting_higher_maximum
from oddsmith.kernels.venzon import SETTLED, advance
from oddsmith.notices import progress
from oddsmith.optimize.point import Outcome, Step
from oddsmith.typedefs import Floats, Mask

_MOST_ROUNDS = 50
_FIRST_ROUNDS = 3  # Their moves are whole, and may be steered by the estimate's Hessian.


class ProfileEnds(NamedTuple):
    low: Floats
    high: Floats
    drops: Floats  # The likelihood-ratio statistics at 0; empty unless asked for.


def profile(fitted: Fitted, contrasts: Floats, z: float, *, with_tests: bool) -> ProfileEnds:
    """`contrasts` has one row for each, over the flattened coefficients."""
    count, kinds = len(contrasts), [-z, z, 0.0][: 2 + with_tests]
    contrasts, goals = np.concatenate([contrasts] * len(kinds)), np.array(kinds).repeat(count)
    size = max(BATCH_CELLS // contrasts.shape[1] ** 2, 1)
    found, parts = np.full(len(goals), np.nan), []
    with reporting_higher_maximum(), np.errstate(all="ignore"):  # Far out, curvature underflows.
        for first in range(0, len(goals), size):
            progress("Profile likelihood: {:,} of {:,} fits", first, len(goals))
            batch = slice(first, first + size)
            parts.append(_solve(fitted, contrasts[batch], goals[batch], z))
        found = np.concatenate(parts)
    return ProfileEnds(found[:count], found[count : 2 * count], found[2 * count :])


class _Rounds(NamedTuple):
    coefs: Floats
    drops: Floats  # NaN where the goal was not reached.
    lengths: Floats  # The last moves' squared lengths,
    whiteners: Floats  # and what steered them.
    uncertainty: float  # The largest on the way.


def _solve(fitted: Fitted, contrasts: Floats, goals: Floats, z: float) -> Floats:
    """The end for each goal ±z, and the drop for each goal 0."""
    search, rounds = fitted.multistart, _rounds(fitted, contrasts, goals)
    (coefs, drops, _, whiteners, uncertainty), done = rounds, ~np.isnan(rounds.drops)
    if search is None:  # The rounds measure the certificate of Firth's objective themselves.
        for at in (done & ~_is_proven(fitted, rounds)).nonzero()[0]:
            done[at] = _holds(fitted, contrasts[at], coefs[at], drops[at])
    for at in (strays := (~done).nonzero()[0]):
        coefs[at], drops[at] = solve(fitted, contrasts[at, None], goals[at], fitted.coef)
    if search and (len(strays) or search.is_in_doubt(uncertainty, whiteners)):
        # The confidence set has a piece about each maximum that is high enough.
        for rival, value in search.rivals(z**2 / 2):
            fitted.losses(value)
            for at in (goals * np.vecdot(contrasts, rival - coefs) > 0).nonzero()[0]:
                coefs[at], _ = solve(fitted, contrasts[at, None], goals[at], rival[None])
        restart(fitted, contrasts[:, None], goals, coefs, drops)
    return np.where(goals, np.vecdot(contrasts, coefs), drops)


def _is_proven(fitted: Fitted, rounds: _Rounds) -> Mask:
    """The acceptance check's bound by the columns' ranges, for all goals at once: the curvature
    stays within a factor of 2 of that which steered the last move, over four times its length."""
    family, (coefs, _, lengths, whiteners, _) = fitted.problem.family, rounds
    if fitted.is_delicate or not family.is_self_concordant:
        return np.zeros(len(coefs), bool)
    reach = np.outer(family.move_sizes(np.eye(family.n_predictors)), fitted.problem.reach).ravel()
    is_stale = (whiteners == fitted.whitener).all(axis=(1, 2))
    drift = is_stale * (np.abs(coefs - fitted.coef.ravel()) @ reach)
    # The floor refuses errors so large that their Hessian has lost its digits.
    drift += np.maximum(5 * np.sqrt(lengths), 1e-3) * (np.linalg.norm(whiteners, axis=1) @ reach)
    return np.asarray(drift < math.log(2))


def _holds(fitted: Fitted, contrast: Floats, coef: Floats, drop: float) -> bool:
    """Whether the certified maximum at this value of the contrast loses what the rounds expect."""
    point = fitted.objective(coef.reshape(fitted.coef.shape))
    goal = fitted.tolerance + SETTLED * drop
    proposal = Outcome(point.coef, True, [Step.to(point, 1.0)], point)
    outcome = accepted(fitted, contrast[None], proposal, goal)
    error = abs(2 * fitted.losses(outcome.last.value) - drop)
    return outcome.converged and error <= 10 * goal + 4 * point.rounding(fitted.problem.reach)


def _rounds(fitted: Fitted, contrasts: Floats, goals: Floats) -> _Rounds:
    active, peak, first = np.arange(len(goals)), fitted.peak, fitted.whitener[None]
    coefs, whiteners = fitted.coef.reshape(1, -1).repeat(len(goals), 0), first.repeat(len(goals), 0)
    lengths, _, drops = state = np.array([[np.inf], [1.0], [np.nan]]).repeat(len(goals), 1)
    batch, uncertainty = Batch(np.array([peak.value]), peak.gradient.reshape(1, -1), first), 0.0
    for count in range(_MOST_ROUNDS):
        model = fitted.losses(batch.values), batch.gradients, batch.whiteners
        is_late = count >= _FIRST_ROUNDS
        n_left = advance(*model, active, contrasts, goals, fitted.tolerance, is_late, coefs, state)
        if not len(active := active[:n_left]):
            break
        batch = _batch(fitted, coefs.take(active, axis=0), None if is_late else first)
        whiteners[active], uncertainty = batch.whiteners, max(uncertainty, batch.uncertainty)
    return _Rounds(coefs, drops, lengths, whiteners, uncertainty)


def _batch(fitted: Fitted, coefs: Floats, stale: Floats | None) -> Batch:
    """Where new Hessians are dear, the `stale` whitener of the optimum steers, if it is given."""
    objective = fitted.surface
    if isinstance(objective, FirthObjective):
        return objective.batch(coefs)
    shaped = coefs.reshape(-1, *fitted.coef.shape)
    points = [objective(coef) for coef in shaped]
    values = np.array([point.value for point in points])
    gradients = np.array([point.gradient.ravel() for point in points])
    if stale is not None and hessian_cost(objective):
        return Batch(values, gradients, stale)
    matrices = np.array([objective.information(coef) for coef in shaped])
    whiteners = np.zeros((len(coefs), matrices.shape[1], coefs.shape[1]))
    whiteners[:, :, fitted.free.ravel()] = whiten(matrices, np.arange(matrices.shape[1]))[0]
    return Batch(values, gradients, whiteners)

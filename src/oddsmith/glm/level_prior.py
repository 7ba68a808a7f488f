"""A narrower prior on levels, where the usual one leaves a shrunk fit worse than chance.

With a few rows for each of many levels, a weak prior lets every level learn its own noise. The
held-out loss is estimated by one Newton step for each case that is left out: with V the covariance
of its scores, they move by −V·(I − W·V)⁻¹·r.
Rahnama Rad and Maleki (2020), A scalable estimate of the out-of-sample prediction error, JRSS B.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.glm.families import Family
from oddsmith.glm.objective import Objective
from oddsmith.glm.problem import Problem
from oddsmith.glm.solve import Start, maximize
from oddsmith.glm.strategy import can_factor
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.typedefs import Floats

_FEWEST_LEVELS = 20
_ROWS_PER_COEFFICIENT = 10  # With more, levels cannot cost all that a fit gains.
_MOST_WORK = 2e10  # Multiplications.
_SCALES = (1 / 4, 1 / 16, 1 / 64)


def narrowed(problem: Problem, objective: Objective, coef: Floats) -> tuple[float, Floats]:
    """What to multiply the levels' prior deviation by, and coefficients near the optimum then."""
    levels = np.count_nonzero(problem.two_valued(problem.typical))
    unknowns = np.count_nonzero(objective.free)
    is_thin = problem.total_weight < _ROWS_PER_COEFFICIENT * levels * len(coef)
    is_quick = can_factor(objective) and problem.n_rows * unknowns * coef.size <= _MOST_WORK
    if levels < _FEWEST_LEVELS or problem.family.couples_rows or not (is_thin and is_quick):
        return 1.0, coef
    best, scale = _left_out_loglik(objective, coef), 1.0
    for narrower in _SCALES if best < problem.null_loglik else ():
        objective = problem.objective(problem.prior(narrower))
        reached = maximize(problem, objective, Start(coef), 50).coef
        if not (loglik := _left_out_loglik(objective, reached)) > best:
            break
        best, scale, coef = loglik, narrower, reached
    return scale, coef


def _left_out_loglik(objective: Objective, coef: Floats) -> float:
    inverse = objective.hessian(coef).factor.inverse_lower
    root = np.zeros((len(inverse), coef.size))
    root[:, objective.free.ravel()] = inverse
    return objective.rows.sum(partial(_left_out, objective.family, coef, objective.origin, root))


def _left_out(family: Family, coef: Floats, origin: Floats, root: Floats, block: Block) -> float:
    total, count = 0.0, len(coef)
    for run in runs(block, len(root) * count, shortest=256):
        case = replace(run, weight=np.minimum(run.weights(), 1))
        parts = run.x.matvec(root.reshape(-1, coef.shape[1]), origin).reshape(-1, count, run.n_rows)
        loadings = family.loadings(family.curvature(coef, origin, case), case)
        loadings = loadings.reshape(-1, count, run.n_rows)
        covariance, curvature = (np.einsum("jki,jli->ikl", x, x) for x in (parts, loadings))
        scores = run.scores(coef, origin)
        family.to_residuals(residuals := scores.copy(), case)
        left_out = np.linalg.solve(np.eye(count) - curvature @ covariance, residuals.T[..., None])
        scores -= (covariance @ left_out)[..., 0].T
        total += family.to_residuals(scores, run)
    return total

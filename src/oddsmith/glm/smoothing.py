"""The penalties of a formula's curves, chosen by the marginal likelihood.

`s(x)` is a free line plus wiggles whose slopes are Normal(0, τ). On the quadratic model of the
log-likelihood about the present fit, each τ has an exact marginal likelihood given the others. The
fit and the choice alternate, as in Gu (1992), Cross-validating non-Gaussian data.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import eigh

from oddsmith.design.dataset import Dataset
from oddsmith.errors import DataError
from oddsmith.glm.objective import Objective
from oddsmith.glm.problem import Problem
from oddsmith.glm.result import Smoothing
from oddsmith.glm.solve import Start, maximize
from oddsmith.glm.strategy import MOST_FACTORED
from oddsmith.linalg import cholesky
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import changed
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.smoothing import Evidence
from oddsmith.typedefs import Floats, Mask

_LOG_VARIANCES = (-20.0, 6.0)  # Of the wiggles' sum over the rows, in squared log-odds.
_GRID, _ZOOMS = 27, 3
_MOST_ROUNDS, _STEPS = 30, 3
_SETTLED = 0.005  # Effective degrees of freedom.
_SLACK = 0.05  # Wood (2013) rounds a rank up unless it is so near a whole number.
_ONE_GROUP = np.zeros(1, np.intp)


def without_wiggles(data: Dataset) -> Dataset:
    """The unpenalised terms. They come first, and so keep their positions."""
    schema = data.encoding.schema
    schema = replace(schema, terms=schema.terms[: -len(schema.wiggles)])
    rows, width = changed(data.rows, partial(_leading, schema.width)), schema.width
    bounds = data.bounds and Bounds(data.bounds.low[:width], data.bounds.high[:width])
    return replace(data, encoding=replace(data.encoding, schema=schema), rows=rows, bounds=bounds)


def _leading(count: int, block: Block) -> Block:
    return replace(block, x=block.x.choose(np.arange(count)))


def choose_smoothing(
    problem: Problem, wiggles: Sequence[range], prior: Floats, aliased: Mask
) -> tuple[Smoothing, Floats]:
    """With the coefficients that were reached. `prior` is a fixed ridge on the other terms."""
    plain, ridge, coef = problem.objective(None, aliased), prior.copy(), problem.null_coef()
    if (size := int(plain.free.sum())) > MOST_FACTORED:
        raise DataError(
            f"s() takes a model of up to {MOST_FACTORED:,} estimates, and this has {size:,}. Use "
            "fewer terms, or an additive model."
        )
    terms = np.nonzero(plain.free)[1]
    groups = [(terms > span.start) & (terms <= span.stop) for span in wiggles]
    unit = _with_ridge(plain, np.ones(len(ridge))).penalised(np.zeros((coef.size, coef.size)))
    ridge[1 + wiggles[0].start :], edf = 1.0, np.full(len(groups), np.inf)
    for _ in range(_MOST_ROUNDS):
        coef = maximize(problem, _with_ridge(plain, ridge), Start(coef), _STEPS).coef
        information, shares = plain.information(coef), []
        response = information @ coef[plain.free] + plain(coef).gradient[plain.free]
        for span, own in zip(wiggles, groups, strict=True):
            evidence = _evidence(information + unit * ridge[terms] * ~own, response, own, unit)
            ridge[1 + span.start : 1 + span.stop] = precision = 1 / _best_variance(evidence)
            shares.append(evidence.information / (evidence.information + precision))
        earlier, edf = edf, np.array([share.sum() for share in shares])
        if np.abs(edf - earlier).max() < _SETTLED:
            break
    n_predictors = int(groups[0].sum()) / len(wiggles[0])
    ranks = tuple(math.ceil(each / n_predictors - _SLACK) for each in edf.tolist())
    return Smoothing(ridge, tuple(edf.tolist()), ranks), coef


def _with_ridge(objective: Objective, ridge: Floats) -> Objective:
    return replace(objective, penalty=Penalty.of_ridge(ridge.copy()))


def _evidence(matrix: Floats, response: Floats, own: Mask, unit: Floats) -> Evidence:
    """With the other coefficients integrated out, along directions that are independent."""
    cross = matrix[~own][:, own]
    solved = cholesky(matrix[~own][:, ~own]).solve(cross) if len(cross) else cross
    values, vectors = eigh(matrix[own][:, own] - cross.T @ solved, unit[own][:, own])
    score = (response[own] - response[~own] @ solved) @ vectors
    is_informed = values > 1e-12 * matrix.diagonal()[own].max()
    return Evidence((score * is_informed)[None], (values * is_informed)[None], _ONE_GROUP)


def _best_variance(evidence: Evidence) -> float:
    """On ever finer grids, as the marginal likelihood may have two peaks, or its peak at 0."""
    low, high = _LOG_VARIANCES
    for _ in range(_ZOOMS):
        grid = np.linspace(low, high, _GRID)
        at = int(evidence.gains(np.exp(grid)[:, None, None]).argmax())
        low, high = grid[max(at - 1, 0)], grid[min(at + 1, _GRID - 1)]
    return math.exp(grid[at])

"""The ordinary steps of a small logistic fit, in one call. `ascend` takes any that are left."""

import math

import numpy as np

from oddsmith.glm.families import Binomial, Multinomial
from oddsmith.glm.objective import Objective
from oddsmith.glm.strategy import suits_compiled_steps
from oddsmith.kernels.gram import as_tiles
from oddsmith.kernels.newton import take_steps
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import MemoryRows, whole_block
from oddsmith.notices import progress
from oddsmith.optimize.point import Outcome, Point, Step
from oddsmith.typedefs import Floats

_MOST_STEPS = 50


def compiled_steps(
    objective: Objective, coef: Floats, goal: float, limit: int, enough: float = math.inf
) -> Outcome | None:
    """Newton's steps toward a decrement of `goal`, or an objective that is `enough`. The
    objective keeps the Hessian at the last point as its latest, if that is well-conditioned."""
    rows, penalty = objective.rows, objective.penalty
    is_logit = type(objective.family) in (Binomial, Multinomial) and not (
        penalty and penalty.blocks
    )
    if not (is_logit and isinstance(rows, MemoryRows) and suits_compiled_steps(objective)):
        return None
    block, (n_predictors, size) = whole_block(rows), coef.shape
    x = block.x if isinstance(block.x, Dense) else Dense.of(block.x.array())
    tiles = as_tiles(*x.for_kernels(), x.n_rows, objective.origin)
    vectors = np.zeros((2 + n_predictors, x.n_rows))
    vectors[0] = 2 * block.codes - 1
    vectors[1] = 1 if block.weight is None else block.weight
    block.with_offset(vectors[2:])
    y = None if n_predictors == 1 else block.codes.astype(np.int16)
    free, trail = (
        np.flatnonzero(objective.free),
        np.zeros((min(limit, _MOST_STEPS) + 1, 3 + coef.size)),
    )
    trail[:, 3:] = coef.ravel()
    ridge = np.zeros(size) if penalty is None else np.array(penalty.ridge)
    found = np.empty(len(free)), np.empty((len(free), len(free)))
    count = take_steps(tiles, vectors, y, free, ridge, objective.reach, goal, enough, trail, *found)
    if not count:
        return None
    entries, coefs = trail[:count, :3].tolist(), trail[:count, 3:].reshape(count, *coef.shape)
    gradient = np.zeros(coef.shape)
    gradient.put(free, found[0])
    steps = [Step(loglik, length, coefs[at]) for at, (_, loglik, length) in enumerate(entries)]
    for at in range(1, count):
        progress("Step {}: log-likelihood {:,.4f}", at, steps[at].loglik)
    point = Point(coefs[count - 1].copy(), entries[-1][0], gradient, entries[-1][1])
    objective.latest = objective.factorised(found[1], point.coef, rough=False)
    return Outcome(point.coef, False, steps, point)

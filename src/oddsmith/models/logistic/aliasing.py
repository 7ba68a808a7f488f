"""Terms that are combinations of earlier ones."""

from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.data.block import Block
from oddsmith.data.rows import Rows, changed
from oddsmith.data.spread import Spread, origin_for
from oddsmith.models.logistic.problem import Problem
from oddsmith.numeric.factor import span
from oddsmith.numeric.types import Floats, Mask

_DOMINANT = 0.1  # Of a column's variance.


def find_aliased(problem: Problem) -> Mask:
    spread, bounds = problem.spread, problem.bounds
    aliased = _aliased(problem, problem.rows, spread)
    scale = (spread.variance > 0) / np.where(spread.variance > 0, spread.variance, 1.0)
    reach = np.maximum(bounds.high - spread.mean, spread.mean - bounds.low) ** 2 * scale
    far = reach > _DOMINANT * problem.n_rows
    if not (aliased & far).any():
        return aliased
    # One row with a code such as 999999999 in two columns makes them look alike. A true
    # combination holds in the other rows too.
    rest = changed(
        problem.rows, partial(_without_far_rows, far / np.maximum(reach, 1) * scale, spread)
    )
    return aliased & _aliased(problem, rest, Spread.of(rest, origin_for(bounds)))


def _aliased(problem: Problem, rows: Rows, spread: Spread) -> Mask:
    if not problem.settings.fit_intercept:
        return ~span(rows.sum(partial(weighted_gram, problem.origin))[1:, 1:]).independent
    origin = np.where(spread.mean**2 > 4 * spread.variance, spread.mean, 0.0)
    gram, bounds = rows.sum(partial(weighted_gram, origin)), problem.bounds
    # A column that varies in its last bits alone is a constant that was computed.
    constant = np.flatnonzero(bounds.high - bounds.low <= 1e-15 * np.abs(bounds.high)) + 1
    gram[constant], gram[:, constant] = 0.0, 0.0
    return ~span(gram).independent[1:]


def _without_far_rows(scale: Floats, spread: Spread, block: Block) -> Block:
    return replace(block, weight=block.weights() * (block.x.distances(scale, spread.mean) < 0.01))


def weighted_gram(origin: Floats, block: Block) -> Floats:
    return block.x.gram(block.weights(), origin)

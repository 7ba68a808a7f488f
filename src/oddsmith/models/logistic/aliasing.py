"""Terms that are combinations of earlier ones."""

from functools import partial

import numpy as np

from oddsmith.data.block import Block
from oddsmith.models.logistic.problem import Problem
from oddsmith.numeric.factor import span
from oddsmith.numeric.types import Floats, Mask


def find_aliased(problem: Problem) -> Mask:
    if not problem.settings.fit_intercept:
        gram = problem.rows.sum(partial(_gram, problem.origin))
        return ~span(gram[1:, 1:]).independent
    spread, bounds = problem.spread, problem.bounds
    origin = np.where(spread.mean**2 > 4 * spread.variance, spread.mean, 0.0)
    gram = problem.rows.sum(partial(_gram, origin))
    # A column that varies in its last bits alone is a constant that was computed.
    constant = np.flatnonzero(bounds.high - bounds.low <= 1e-15 * np.abs(bounds.high)) + 1
    gram[constant], gram[:, constant] = 0.0, 0.0
    return ~span(gram).independent[1:]


def _gram(origin: Floats, block: Block) -> Floats:
    return block.x.gram(block.weights(), origin)

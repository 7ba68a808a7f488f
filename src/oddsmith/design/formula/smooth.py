"""`s(x)`: the additive model's curve, as a line that is free and wiggles that are penalised."""

import numpy as np

from oddsmith import limits
from oddsmith.design.formula.transforms import Argument
from oddsmith.design.knots import DECAY, spread, waves
from oddsmith.design.terms.curves import Curves
from oddsmith.design.terms.product import Expression
from oddsmith.design.terms.program import Instruction
from oddsmith.errors import ParameterError
from oddsmith.linalg import Root


def s(x: tuple[Expression, Argument], k: int = 20) -> tuple[Expression, Expression]:
    """Straight between `k` knots, and flat beyond them.

    The wiggles are orthogonal over the rows, to the line too, and the smoothest comes first
    (Demmler and Reinsch, 1975). With slopes of variance 1, their sum has variance 1.
    """
    expression, argument = x
    if type(k) is not int or not 3 <= k <= limits.MOST_KNOTS:
        raise ParameterError(f"needs k to be a whole number from 3 to {limits.MOST_KNOTS}.")
    values, codes = np.unique(argument.values, return_inverse=True)
    weights = np.bincount(codes, argument.weight).astype(np.float64)
    if len(knots := values[spread(weights, k)]) < 3:
        raise ParameterError(f"needs 3 distinct values, and the data has {len(values)}.")
    cosines, frequencies = waves(len(knots))
    line = (knots - knots[0]) / np.ptp(knots)
    heights = np.column_stack([np.ones(len(knots)), line, cosines * frequencies ** (-DECAY / 2)])
    by_value = np.array([np.interp(values, knots, column) for column in heights.T])
    upper = Root.of((by_value * np.sqrt(weights / weights.sum())).T).upper
    heights = heights[:, 2:] - heights[:, :2] @ np.linalg.solve(upper[:2, :2], upper[:2, 2:])
    _, sizes, directions = np.linalg.svd(upper[2:, 2:])
    heights = heights @ directions[: len(knots) - 2].T / np.linalg.norm(sizes)
    heights *= np.where(heights[0] < 0, -1, 1)
    pieces = np.stack([heights[:-1].T, np.diff(heights.T) / np.diff(knots)], axis=-1)
    low, high = (Instruction("number", value=float(end)) for end in knots[[0, -1]])
    program = (*expression.program, low, Instruction("maximum"), high, Instruction("minimum"))
    wiggles = Curves.of(knots[1:-1], knots[:-1], pieces)
    name = expression.name
    return Expression(name, program), Expression(name, program, wiggles, is_penalised=True)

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
from oddsmith.typedefs import Floats

_RANKED = 0.2  # Of the prior's variance.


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
    heights = _wiggles(knots, values, weights / weights.sum())
    heights *= np.where(heights[0] < 0, -1, 1)
    pieces = np.stack([heights[:-1].T, np.diff(heights.T) / np.diff(knots)], axis=-1)
    low, high = (Instruction("number", value=float(end)) for end in knots[[0, -1]])
    program = (*expression.program, low, Instruction("maximum"), high, Instruction("minimum"))
    wiggles = Curves.of(knots[1:-1], knots[:-1], pieces)
    name = expression.name
    return Expression(name, program), Expression(name, program, wiggles, is_penalised=True)


def _wiggles(knots: Floats, values: Floats, shares: Floats) -> Floats:
    """Their heights at the knots. The prior is a smoothing spline's, which bends in the tails, plus
    the additive model's, whose waves follow the ranks and so serve a skewed column."""
    cosines, frequencies = waves(len(knots))
    line = (knots - knots[0]) / np.ptp(knots)
    hinges = np.maximum(line[:, None] - line[1:-1], 0) * np.sqrt(line[2:] - line[:-2])
    hats = np.array([np.interp(values, knots, unit) for unit in np.eye(len(knots))])
    root = Root.of((hats * np.sqrt(shares)).T).upper  # From heights to norms over the rows.
    straight, parts = np.column_stack([np.ones(len(knots)), line]), []
    for heights, share in ((cosines * frequencies ** (-DECAY / 2), _RANKED), (hinges, 1 - _RANKED)):
        bent = heights - straight @ np.linalg.lstsq(root @ straight, root @ heights)[0]
        parts.append(bent / np.linalg.norm(root @ bent) * np.sqrt(share))
    directions = np.linalg.svd(root @ (both := np.hstack(parts)))[2]
    wiggles: Floats = both @ directions[: len(knots) - 2].T
    return wiggles

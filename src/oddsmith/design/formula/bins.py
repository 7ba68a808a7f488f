"""`cut(x, [edges])`: a number as a category of intervals."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from oddsmith import limits
from oddsmith.design.columns import Number
from oddsmith.design.terms.curves import Curves
from oddsmith.design.terms.product import Expression
from oddsmith.design.terms.program import Instruction
from oddsmith.errors import ParameterError


def cut(
    x: tuple[Expression, Number | None],
    edges: Sequence[float],
    right: bool = True,
    include_lowest: bool = False,
) -> Expression:
    """The outer intervals have no end. So an edge with no training values beyond it, such as R
    and pandas need, is dropped where `x` is just a column."""
    (expression, column), given = x, np.array(edges, np.float64)
    if given.ndim != 1 or not (np.diff(given) > 0).all() or len(given) > limits.MOST_KNOTS:
        raise ParameterError(
            f"needs a list of up to {limits.MOST_KNOTS} rising edges, as in cut(age, [40, 60])."
        )
    low, high = (column.low, column.high) if column else (-1e308, 1e308)
    inner = [e for e in given.tolist() if (low <= e < high if right else low < e <= high)]
    if include_lowest:
        inner = [edge for edge in inner if edge != given[0 if right else -1]]
    if not inner:
        raise ParameterError(f"has no edge between the values, from {low:g} to {high:g}.")
    passes = Instruction("greater" if right else "greater_equal")
    tests = [(*expression.program, Instruction("number", value=edge), passes) for edge in inner]
    program = (*(step for test in tests for step in test), *[Instruction("add")] * (len(inner) - 1))
    bins = tuple(_interval(*ends, right) for ends in pairwise([-math.inf, *inner, math.inf]))
    return binned(Expression(expression.name, program, bins=bins), with_base=False)


def binned(expression: Expression, *, with_base: bool) -> Expression:
    """Its program counts the edges that a value passes, and a curve marks each count."""
    count = len(expression.bins)
    marks = np.eye(count)[int(not with_base) :, :, None]
    return replace(expression, curves=Curves.of(np.arange(0.5, count - 1), np.zeros(count), marks))


def _interval(low: float, high: float, right: bool) -> str:
    opening = "(" if right or low == -math.inf else "["
    return f"{opening}{low:.12g}, {high:.12g}{']' if right and high < math.inf else ')'}"

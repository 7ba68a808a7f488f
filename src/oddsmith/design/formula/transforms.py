"""The functions that a formula may call, and what they learn from the training rows."""

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

from oddsmith import limits
from oddsmith.design.terms import curves
from oddsmith.design.terms.curves import Curves
from oddsmith.design.terms.program import Instruction
from oddsmith.errors import ParameterError
from oddsmith.typedefs import Floats

T = TypeVar("T")
Knots: TypeAlias = float | Sequence[float] | None


@dataclass(frozen=True)
class Argument:
    """An argument's values in the training rows in which it is not missing."""

    values: Floats
    weight: Floats

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weight))

    def quantiles(self, shares: Floats) -> Floats:
        """NumPy's default quantiles, of the values repeated by their weights."""
        order = self.values.argsort()
        ends = self.weight[order].cumsum()
        rank = shares * (ends[-1] - 1)
        positions = ends.searchsorted([np.floor(rank), np.floor(rank) + 1], side="right")
        low, high = self.values[order.take(positions, mode="clip")]
        return np.asarray(low + (rank % 1) * (high - low))

    def distinct(self) -> "Argument":
        values = np.unique(self.values)
        return Argument(values, np.ones(len(values)))


def center(x: Argument) -> list[Instruction]:
    return [Instruction("number", value=x.mean), Instruction("subtract")]


def scale(x: Argument, *, ddof: int = 1) -> list[Instruction]:
    _need_distinct(x, 2)
    squares = x.weight @ (x.values - x.mean) ** 2
    deviation = np.sqrt(squares / (x.weight.sum() - _whole("ddof", ddof, 0, 1)))
    return [*center(x), Instruction("number", value=float(deviation)), Instruction("divide")]


def standardize(x: Argument, *, ddof: int = 0) -> list[Instruction]:
    return scale(x, ddof=ddof)


def poly(x: Argument, degree: int = 1, raw: bool = False) -> Curves:
    if _whole("degree", degree, 1, limits.MOST_DEGREE) and raw:
        return curves.powers(degree)
    _need_distinct(x, degree + 1)
    return curves.orthogonal_polynomials(x.values, x.weight, degree)


def bs(
    x: Argument, df: int | None = None, knots: Knots = None, degree: int = 3, **ends: float
) -> Curves:
    _whole("degree", degree, 0, limits.MOST_DEGREE)
    least = degree if degree else 1
    inner = _inner_count(least if df is None and knots is None else df, knots, degree, least)
    return curves.b_splines(_knots(x, inner, knots, **ends), degree)


def ns(x: Argument, df: int | None = None, knots: Knots = None, **ends: float) -> Curves:
    return curves.natural_splines(_knots(x, _inner_count(df, knots, 1, 1), knots, **ends))


def cr(x: Argument, df: int | None = None, knots: Knots = None, **ends: float) -> Curves:
    inner = _inner_count(df, knots, 2, 2)
    return curves.cardinal_splines(_knots(x.distinct(), inner, knots, **ends))


def rcs(x: Argument, parms: int | Sequence[float] = 5) -> Curves:
    """Natural splines with these knots, or so many at the quantiles of Harrell (2015), Regression
    Modeling Strategies, section 2.4.6."""
    if isinstance(parms, Sequence):
        if len(knots := np.unique(np.array(parms, np.float64))) < 3 or np.isinf(knots).any():
            raise ParameterError("needs 3 distinct knots or more.")
        _whole("the number of knots", len(knots), 3, limits.MOST_KNOTS)
        return curves.natural_splines(knots)
    _need_distinct(x, count := _whole("the number of knots", parms, 3, limits.MOST_KNOTS))
    outer = 0.1 if count == 3 else 0.05 if count <= 6 else 0.025
    shares = np.linspace(outer, 1 - outer, count)
    if 10 < (total := x.weight.sum()) < 100:  # The fifth value from each end.
        shares[[0, -1]] = 4 / (total - 1), 1 - 4 / (total - 1)
    if not (np.diff(knots := x.quantiles(shares)) > 0).all():
        knots = x.distinct().quantiles(np.linspace(outer, 1 - outer, count))
    return curves.natural_splines(knots)


RESCALINGS: Mapping[str, Callable[..., list[Instruction]]] = {
    function.__name__: function for function in (center, scale, standardize)
}
BASES: Mapping[str, Callable[..., Curves]] = {f.__name__: f for f in (poly, bs, ns, cr, rcs)}


def learnt(function: Callable[..., T], call: ast.Call, x: object, shown: str) -> T:
    """The function's result on the sample, with the call's other arguments."""
    names = [name for name in inspect.signature(function).parameters if name not in ("x", "ends")]
    names += ["lower_bound", "upper_bound"] if "knots" in names else []
    takes = f"`{function.__name__}` takes a column{', then ' * bool(names)}{', '.join(names)}."
    try:
        positional = [ast.literal_eval(argument) for argument in call.args[1:]]
        named = {word.arg or "": ast.literal_eval(word.value) for word in call.keywords}
        return function(x, *positional, **named)
    except ParameterError as error:
        raise ParameterError(f"The formula's `{shown}` {error}") from None
    except (TypeError, ValueError):
        raise ParameterError(f"The formula's `{shown}` has a wrong argument. {takes}") from None


def _whole(name: str, value: object, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ParameterError(f"needs {name} to be a whole number from {least} to {most}.")
    return value


def _need_distinct(x: Argument, count: int) -> None:
    if (found := len(np.unique(x.values))) < count:
        raise ParameterError(
            f"needs {count} distinct values, and the data has {found}. Use a simpler term."
        )


def _inner_count(df: int | None, knots: Knots, without_knots: int, least: int) -> int:
    if (df is None) == (knots is None):
        raise ParameterError("needs either df or knots, and not both.")
    if df is None:
        return _whole("the number of knots", np.array(knots).size, 0, limits.MOST_KNOTS)
    return _whole("df", df, least, limits.MOST_KNOTS) - without_knots


def _knots(
    x: Argument,
    count: int,
    inner: Knots,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Floats:
    """The inner knots, between the two ends."""
    low = float(x.values.min() if lower_bound is None else lower_bound)
    high = float(x.values.max() if upper_bound is None else upper_bound)
    if inner is not None:
        knots = np.array([low, *np.sort(np.array(inner, np.float64).ravel()), high])
        if not (np.diff(knots) > 0).all() or not np.isfinite(knots).all():
            raise ParameterError(f"needs distinct knots between {low:g} and {high:g}.")
        return knots
    inside = (x.values >= low) & (x.values <= high)
    x, shares = Argument(x.values[inside], x.weight[inside]), np.linspace(0, 1, count + 2)[1:-1]
    _need_distinct(x, 2)
    knots = np.array([low, *x.quantiles(shares), high])
    # Where one value is so common that knots coincide, they are spread over the distinct values.
    if not np.diff(knots).all():
        knots[1:-1] = x.distinct().quantiles(shares)
    return knots

"""formulaic's parser, with products and powers that stop as soon as they grow too large."""

from collections.abc import Callable
from itertools import product
from typing import Any

from oddsmith import limits
from oddsmith.errors import ParameterError, require


def bounded_parser(shown: Callable[[str], str] | None = None) -> Any:
    """A parser for one formula. With a way to show a term, it refuses a power of a single one."""
    parser = require("formulaic.parser", "formula")
    expansion = _Expansion(parser.types.OrderedSet, shown)
    own: dict[str, Callable[[Any, Any], Any]] = {
        ":": expansion.interactions,
        "*": lambda left, right: left | right | expansion.interactions(left, right),
        "**": expansion.power,
    }
    resolver = parser.DefaultOperatorResolver()
    for symbol, expand in own.items():
        usual = resolver.operator_table[symbol][0]
        syntax = {name: getattr(usual, name) for name in ("arity", "precedence", "associativity")}
        resolver.operator_table[symbol] = [parser.types.Operator(symbol, to_terms=expand, **syntax)]
    bounded = parser.DefaultFormulaParser()
    bounded.operator_resolver = resolver
    return bounded


class _Expansion:
    def __init__(self, term_set: Callable[[Any], Any], shown: Callable[[str], str] | None) -> None:
        self.term_set, self.shown, self.pairs = term_set, shown, 0

    def interactions(self, left: Any, right: Any) -> Any:
        self.pairs += len(left) * len(right)
        if self.pairs > limits.MOST_FORMULA_PAIRS:
            raise _too_large(f"multiplies over {limits.MOST_FORMULA_PAIRS:,} pairs of terms")
        terms: dict[Any, None] = {}
        for first, second in product(left, right):
            terms[first * second] = None
            if len(terms) > limits.MOST_EXPANDED_TERMS:
                raise _too_large(f"expands to over {limits.MOST_EXPANDED_TERMS:,} terms")
        return self.term_set(terms)

    def power(self, base: Any, exponent: Any) -> Any:
        if not (degree := "+".join(map(str, exponent))).isdecimal():
            raise SyntaxError("The right-hand argument of `**` must be a positive integer.")
        if self.shown and len(base) == 1 and int(degree) > 1:
            term = self.shown("*".join(factor.expr for factor in next(iter(base)).factors))
            whole = f"({term})" if "*" in term else term
            raise ParameterError(
                f"In a formula, a power crosses terms, so that of `{term}` alone is the same term "
                f"again. To raise its values, write I({whole}**{degree})."
            )
        terms = base
        for _ in range(min(int(degree), len(base)) - 1):  # A higher power adds no term.
            terms = self.interactions(terms, base)
        return terms


def _too_large(cause: str) -> ParameterError:
    return ParameterError(
        f"The formula {cause}, and the limit for a fit is {limits.MOST_FORMULA_TERMS:,} terms. "
        "Use fewer interactions: `(a + b + c)**2` makes only the pairs."
    )

"""Learning a formula's schema, once the table's own is known."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from oddsmith.design.clean import clean
from oddsmith.design.columns import Category, Feature
from oddsmith.design.describe import left_out_notes
from oddsmith.design.formula.bins import binned
from oddsmith.design.formula.parse import Parsed, function_name, is_category
from oddsmith.design.formula.translate import Translator, named_level
from oddsmith.design.schema import Schema
from oddsmith.design.terms.product import Expression, Factor, Product, check_size, coded, has_levels
from oddsmith.design.terms.term import Term
from oddsmith.errors import DataError, ParameterError
from oddsmith.io.table import Table
from oddsmith.notices import option
from oddsmith.typedefs import Floats

_BASE_WORDS = ("base", "reference", "ref")
_MOST_CATEGORIES = 12  # In one interaction. Its coding looks at each subset of them.


def with_formula(parsed: Parsed, schema: Schema, table: Table, weight: Floats | None) -> Schema:
    """The formula on this schema, with knots and centres from these training rows.

    A term is left out with any of its columns.
    """
    _check_curves(parsed)
    kept = set(schema.column_names)
    terms = [t for t in parsed.terms if all(kept.issuperset(parsed.columns(f)) for f in t)]
    if parsed.terms and not terms:
        raise DataError(f"No term of the formula is left. {' '.join(left_out_notes(schema))}")
    nodes = {ast.dump(node): node for term in terms for node in term}
    columns = _rebased(parsed, schema, list(nodes.values()))
    offered = parsed.offered if schema.from_array else schema.offered
    schema = replace(schema, columns=columns, offered=offered)
    weight = np.ones(table.n_rows) if weight is None else weight
    translator = Translator(parsed, clean(schema, table), weight)
    translated = {key: translator.factor(node) for key, node in nodes.items()}
    positions = {factor: at for at, factor in enumerate(dict.fromkeys(translated.values()))}
    chosen = [list(dict.fromkeys(positions[translated[ast.dump(f)]] for f in t)) for t in terms]
    products = tuple(_products(chosen, list(positions)))
    wiggles = tuple(Product(each.name, (each,)) for each in translator.wiggles)
    check_size((*products, *wiggles))
    return replace(schema, terms=(*products, *schema.missing_indicators, *wiggles))


def _check_curves(parsed: Parsed) -> None:
    for term in parsed.terms:
        for call in (f for f in term if isinstance(f, ast.Call) and function_name(f) == "s"):
            others = (*call.args[1:], *(word.value for word in call.keywords))
            if len(term) > 1 or any(map(parsed.columns, others)):
                additive = option("AdditiveLogisticRegression", "--model additive")
                raise ParameterError(
                    f"The formula's `{':'.join(map(parsed.shown, term))}` joins a penalised curve "
                    f"with another column. Write ns(x, 4) * group, or use {additive}."
                )


def _rebased(parsed: Parsed, schema: Schema, nodes: Sequence[ast.expr]) -> tuple[Feature, ...]:
    """The features, with the base levels that `C(column, base=...)` asks for."""
    features = dict(schema.named)
    bases: dict[str, str] = {}
    for call in (node for node in nodes if isinstance(node, ast.Call) and is_category(node)):
        category = features.get((call.args and parsed.column(call.args[0])) or "")
        if not isinstance(category, Category):
            raise ParameterError(
                f"In the formula's `{parsed.shown(call)}`, C takes just a column. For a condition, "
                "write I(age > 65)."
            )
        if (base := _base(call, call.args[1:], parsed.shown(call))) is None:
            continue
        level = named_level(parsed, category, base)
        if bases.setdefault(category.name, level) != level:
            raise ParameterError(f"The formula gives `{category.name}` two base levels. Keep one.")
        # A base that a fold lacks is still the base, or a penalty would mean something else there.
        in_order = {level: 0.0} | dict(zip(category.levels, category.shares, strict=True))
        levels, shares = tuple(in_order), tuple(in_order.values())
        features[category.name] = replace(category, levels=levels, shares=shares)
    return tuple(features.values())


def _base(call: ast.Call, positional: Sequence[ast.expr], shown: str) -> object:
    named = [word.value for word in call.keywords if word.arg in _BASE_WORDS]
    match [*positional, *named] if len(named) == len(call.keywords) else None:
        case []:
            return None
        case [ast.Constant(value)]:
            return value
        case [ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value))]:
            return -value
        case [ast.Call() as inner] if function_name(inner) in ("Treatment", "contr.treatment"):
            return _base(inner, inner.args, shown)
    raise ParameterError(
        f"The formula's `{shown}` is not understood. Levels are always compared with a base level, "
        'which C(column, base="level") chooses.'
    )


def _products(terms: Sequence[Sequence[int]], factors: Sequence[Factor]) -> Iterator[Term]:
    """Each term as products that span it, without what the intercept and earlier terms span.

    A term spans, for each subset of its categories, their contrasts times its numbers.
    """
    spanned: set[frozenset[int]] = {frozenset()}
    for term in terms:
        name = ":".join(factors[index].name for index in term)
        categories = [index for index in term if has_levels(factors[index])]
        if len(categories) > _MOST_CATEGORIES:
            raise ParameterError(
                f"`{name}` has more than {_MOST_CATEGORIES} categories. Use fewer."
            )
        numbers = frozenset(term).difference(categories)
        sizes = range(len(categories) + 1)
        parts = [numbers.union(some) for size in sizes for some in combinations(categories, size)]
        for members, with_base in _merged([part for part in parts if part not in spanned]):
            own = (_coded(factors[at], at in with_base) for at in term if at in members)
            yield Product(name, tuple(own))
        spanned.update(parts)


def _coded(factor: Factor, with_base: bool) -> Factor:
    if isinstance(factor, Expression) and factor.bins:
        return binned(factor, with_base=with_base)
    return coded(factor, with_base=with_base)


def _merged(parts: Sequence[frozenset[int]]) -> list[tuple[frozenset[int], frozenset[int]]]:
    """A part, and that part times a category's contrasts, are the part times all its levels."""
    merged: list[tuple[frozenset[int], frozenset[int]]] = []
    for members in parts:
        with_base: frozenset[int] = frozenset()
        while smaller := next(
            (
                m
                for m, base in merged
                if base == with_base and m < members and len(members - m) == 1
            ),
            None,
        ):
            merged.remove((smaller, with_base))
            with_base |= members - smaller
        merged.append((members, with_base))
    return merged

"""A schema as steps: from the raw columns to the model's terms."""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce, singledispatch
from typing import Self

import numpy as np

from oddsmith.design.columns import Feature, Number
from oddsmith.design.schema import Schema
from oddsmith.design.terms import program
from oddsmith.design.terms.curves import Curves
from oddsmith.design.terms.plain import ArrayColumns, Categorical, Linear, MissingIndicator
from oddsmith.design.terms.product import Dummies, Factor, Product, crossed
from oddsmith.design.terms.term import Term
from oddsmith.errors import ExportError
from oddsmith.io.notation import MISSING_MARKERS, Notation
from oddsmith.io.spelling import fold
from oddsmith.storage.export.steps import (
    Constant,
    Level,
    Lookup,
    Node,
    NumberInput,
    Sum,
    added,
    call,
)
from oddsmith.typedefs import Floats, Indices


@dataclass(frozen=True)
class Format:
    name: str
    operations: Container[str]  # Those of a formula that it can express.
    most_weights: int
    is_for_reading: bool = False  # Then each variable has a step, and not a column of a matrix.


@dataclass(frozen=True)
class Source:
    """What the steps of a term are built from."""

    inputs: Mapping[str, NumberInput | Level]
    values: Mapping[str, Node]  # The same, with missing numbers imputed.
    target: Format
    cache: dict[Factor, list[Node]] = field(default_factory=dict)

    def indicator(self, column: str, position: int) -> Node:
        level = self.inputs[column]
        assert isinstance(level, Level)
        values = np.zeros(len(level.category.levels) + 2)
        values[position], values[-2:] = 1, level.category.shares[position]
        return Lookup((level,), values)


@dataclass(frozen=True)
class Terms:
    """The terms that are numbers, and the categories. These are looked up, and never expanded."""

    inputs: Mapping[str, NumberInput | Level]
    numbers: Sequence[Node]
    positions: Indices  # Of the numbers among the terms.
    categories: Sequence[tuple[Level, range]]
    matrix: Sequence[Node]  # The inputs, if they come as one array.
    variables: Mapping[str, Sequence[int]]  # The positions of each among the terms.

    @classmethod
    def of(cls, schema: Schema, target: Format, *, gaps: bool = False) -> Self:
        """With `gaps`, every category's missing values are told from its unseen levels."""
        inputs = {column.name: _input(column, schema, gaps=gaps) for column in schema.columns}
        values = {column.name: _filled(column, inputs[column.name]) for column in schema.columns}
        source = Source(inputs, values, target)
        numbers: list[Node] = []
        categories = []
        for term, span in schema.spans:
            steps = term_steps(term, source)
            if term.shares is None:
                numbers += steps
            else:
                categories += [(level, span) for level in steps if isinstance(level, Level)]
        is_matrix = schema.from_array and schema.is_raw and not schema.categories
        matrix = numbers if schema.takes_arrays else [*inputs.values()] * is_matrix
        return cls(
            inputs, numbers, schema.layout.number_terms, categories, matrix, schema.variables
        )

    def is_missing(self, column: str) -> Node:
        return _is_missing(self.inputs[column])

    def effects(self, weights: Floats, centres: Floats) -> Iterator[tuple[str, Node]]:
        """Each variable's part of a `sum`, if it has any."""
        levels = {span.start: (level, span) for level, span in self.categories if span}
        numbers = dict(zip(self.positions.tolist(), self.numbers, strict=True))
        for name, positions in self.variables.items():
            own = [at for at in positions if at in numbers and weights[at]]
            if own:
                yield name, Sum([numbers[at] for at in own], weights[own], 0.0, centres[own])
            for level, span in (levels[at] for at in positions if at in levels):
                if weights[span].any():
                    yield name, _by_level(level, weights[span], centres[span], squared=False)

    def sum(
        self, weights: Floats, centres: Floats, constant: float = 0.0, *, squared: bool = False
    ) -> Node:
        """constant + Σ weight·(term − centre), with each difference squared if `squared`."""
        own = self.positions
        total = Sum(self.numbers, weights[own], constant, centres[own], squared)
        lookups = [
            _by_level(level, weights[span], centres[span], squared)
            for level, span in self.categories
            if weights[span].any()
        ]
        return added([total, *lookups]) if lookups else total


def _input(feature: Feature, schema: Schema, *, gaps: bool) -> NumberInput | Level:
    own = schema.missing_markers
    numeric = tuple(Notation(missing_markers=own).numeric_markers) if own else ()
    if isinstance(feature, Number):
        words = Notation(missing_markers=own or MISSING_MARKERS).gaps_among_numbers
        numeric = () if feature.source == "date" else numeric
        return NumberInput(feature.name, feature.source, words, numeric)
    # Without an indicator, a missing value scores as an unseen level, and need not be recognised.
    usual = [marker for marker in MISSING_MARKERS if fold(marker) not in feature.positions]
    is_told = gaps or own or feature.name in schema.marked
    return Level(feature, ("", *(own or usual)) if is_told else (), numeric)


def _is_missing(step: NumberInput | Level) -> Node:
    if isinstance(step, NumberInput):
        return call("is_missing", step)
    return Lookup((step,), np.r_[np.zeros(len(step.category.levels) + 1), 1])


def _filled(feature: Feature, step: Node) -> Node:
    if isinstance(feature, Number) and not math.isnan(feature.fill):
        return call("fill", step, feature.fill)
    return step


def _by_level(level: Level, weights: Floats, centres: Floats, squared: bool) -> Node:
    """A category's part of a sum. Each level but the base moves one of its terms from 0 to 1."""
    power = 2 if squared else 1
    moves = weights * ((1 - centres) ** power - (-centres) ** power)
    average = weights @ (np.array(level.category.shares[1:]) - centres) ** power
    return Lookup(
        (level,), np.r_[np.r_[0, moves] + weights @ (-centres) ** power, average, average]
    )


@singledispatch
def term_steps(term: Term, source: Source) -> Sequence[Node]:
    """What `term.encode` gives, as steps. Each kind of term registers its own."""
    raise ExportError(f"{source.target.name} cannot express the term `{term.name}`.")


@term_steps.register
def _as_given(term: Linear | Categorical | ArrayColumns, source: Source) -> Sequence[Node]:
    return [source.values[name] for name in term.columns]


@term_steps.register
def _missing_indicator(term: MissingIndicator, source: Source) -> Sequence[Node]:
    return [call("largest", *(_is_missing(source.inputs[name]) for name in term.columns))]


@term_steps.register
def _product(term: Product, source: Source) -> Sequence[Node]:
    if term.shares:
        return [source.values[term.columns[0]]]
    for factor in term.factors:
        if factor not in source.cache:
            source.cache[factor] = _factor(factor, source)
    choices = crossed([source.cache[factor] for factor in term.factors])
    return [reduce(partial(call, "multiply"), choice) for choice in choices]


def _factor(factor: Factor, source: Source) -> list[Node]:
    if isinstance(factor, Dummies):
        return [source.indicator(factor.name, position) for position in factor.levels]
    target = source.target

    def read(step: program.Instruction) -> Node:
        if step.column is None:
            return Constant(step.value or 0.0)
        if isinstance(value := source.values[step.column], Level):
            return source.indicator(step.column, value.category.levels.index(step.level))
        return value

    def apply(operation: str, *arguments: Node) -> Node:
        if operation in _IN_OTHER_WORDS:
            return _IN_OTHER_WORDS[operation](*arguments)
        if operation not in target.operations:
            raise ExportError(
                f"{target.name} has no float64 `{operation}`, so it cannot express the term "
                f"`{factor.name}`. Compute that column beforehand, and fit on it."
            )
        return call(operation, *arguments)

    result = program.run(factor.program, read, apply)
    return _curves(factor.curves, result) if factor.curves else [result]


def _log1p(x: Node) -> Node:
    """The second part gives back what rounding took from 1 + x."""
    rounded = call("add", x, 1)
    lost = call("subtract", x, call("subtract", rounded, 1))
    return call("add", call("log", rounded), call("divide", lost, rounded))


_IN_OTHER_WORDS: Mapping[str, Callable[..., Node]] = {
    "log1p": _log1p,
    "log2": lambda x: call("divide", call("log", x), math.log(2)),
    "log10": lambda x: call("divide", call("log", x), math.log(10)),
}


def _curves(curves: Curves, x: Node) -> list[Node]:
    passed = [call("greater_equal", x, knot) for knot in curves.knots]
    stretch = added(passed)

    def by_stretch(values: Floats) -> Node:
        return Lookup((stretch,), values) if passed else Constant(float(values[0]))

    distance = call("subtract", x, by_stretch(np.array(curves.origins)))

    def horner(value: Node, coefficient: Node) -> Node:
        return call("add", call("multiply", value, distance), coefficient)

    return [reduce(horner, map(by_stretch, c.T[::-1])) for c in np.array(curves.coefficients)]

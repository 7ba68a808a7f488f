"""A formula's terms: products of factors, each a category's dummies or arithmetic on columns."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TypeAlias, TypeVar

import numpy as np

from oddsmith import limits
from oddsmith.design.columns import Category, Values
from oddsmith.design.terms.curves import Curves
from oddsmith.design.terms.program import Instruction, Program, calculate, run
from oddsmith.design.terms.term import CleanTable, Term
from oddsmith.errors import DataError, ParameterError, counted
from oddsmith.typedefs import Floats

T = TypeVar("T")


@dataclass(frozen=True)
class Dummies:
    """An indicator for each level of a category, with or without the base."""

    category: Category
    with_base: bool = False

    @property
    def name(self) -> str:
        return self.category.name

    @property
    def columns(self) -> Sequence[str]:
        return (self.name,)

    @property
    def levels(self) -> range:
        return range(0 if self.with_base else 1, len(self.category.levels))

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def names(self) -> Sequence[str]:
        return [f"{self.name}[{self.category.levels[level]}]" for level in self.levels]

    def encode(self, rows: CleanTable) -> list[Floats]:
        codes = rows.columns[self.name].values
        return [self.category.indicator(level, codes) for level in self.levels]


@dataclass(frozen=True)
class Expression:
    """The result of a program, or a basis of `curves` in that result."""

    name: str
    program: Program
    curves: Curves | None = None
    bins: tuple[str, ...] = ()  # The intervals of a `cut`. The curves mark the last so many.
    is_penalised: bool = False  # The wiggles of `s`.

    @property
    def columns(self) -> Sequence[str]:
        return [step.column for step in self.program if step.column is not None]

    @property
    def width(self) -> int:
        return len(self.curves.coefficients) if self.curves else 1

    @property
    def names(self) -> Sequence[str]:
        labels = self.bins[-self.width :] or range(1, self.width + 1)
        return [f"{self.name}[{label}]" for label in labels] if self.curves else [self.name]

    def encode(self, rows: CleanTable) -> list[Floats]:
        inputs: dict[str, Floats] = {}

        def read(step: Instruction) -> Floats:
            if step.column is None:
                return np.array(step.value, np.float64)
            feature, values = rows.features[step.column], rows.columns[step.column].values
            if isinstance(feature, Category):
                return feature.indicator(feature.levels.index(step.level), values)
            return inputs.setdefault(step.column, np.asarray(values, np.float64))

        result = np.broadcast_to(run(self.program, read, calculate), rows.source.n_rows)
        _check_finite(result, self.name, inputs, rows)
        with np.errstate(all="ignore"):
            return self.curves.at(result) if self.curves else [result]


Factor: TypeAlias = Dummies | Expression


@dataclass(frozen=True)
class Product(Term):
    """The row-wise Kronecker product of some factors. The first one's columns change fastest."""

    variable: str  # A term of the formula is one product or, rarely, several.
    factors: tuple[Factor, ...]

    @property
    def name(self) -> str:
        return self.variable

    @property
    def columns(self) -> Sequence[str]:
        return tuple(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @cached_property
    def names(self) -> Sequence[str]:
        return [":".join(parts) for parts in crossed([factor.names for factor in self.factors])]

    @property
    def width(self) -> int:
        return math.prod(factor.width for factor in self.factors)

    @property
    def is_indicator(self) -> bool:
        return all(map(has_levels, self.factors))

    @property
    def shares(self) -> Sequence[float] | None:
        """A category's contrasts on their own stay as codes."""
        match self.factors:
            case [Dummies(category, with_base=False)]:
                return category.shares
        return None

    @property
    def is_wiggly(self) -> bool:
        return isinstance(first := self.factors[0], Expression) and first.is_penalised

    @property
    def penalty(self) -> Floats | None:
        """Where the user sets no penalty, a fit scales this one to suit the data."""
        return np.eye(self.width) if self.is_wiggly else None

    def encode(self, rows: CleanTable) -> Iterator[Values]:
        if self.shares:
            yield rows.columns[self.factors[0].name].values
            return
        for factor in self.factors:
            if factor not in rows.cache:
                rows.cache[factor] = factor.encode(rows)
        choices = crossed([rows.cache[factor] for factor in self.factors])
        for name, choice in zip(self.names, choices, strict=True):
            with np.errstate(all="ignore"):
                values = reduce(np.multiply, choice)
            _check_finite(values, name, {}, rows)
            yield values


def has_levels(factor: Factor) -> bool:
    return isinstance(factor, Dummies) or bool(factor.bins)


def coded(factor: Factor, *, with_base: bool) -> Factor:
    """Only a category has a base level to keep or leave out."""
    return Dummies(factor.category, with_base) if isinstance(factor, Dummies) else factor


def crossed(columns: Sequence[Sequence[T]]) -> list[tuple[T, ...]]:
    """Each choice of one column from each factor, in the order of a product's columns."""
    return [choice[::-1] for choice in itertools.product(*columns[::-1])]


def check_size(terms: Iterable[Term]) -> None:
    widths = [
        (term.width, term.name) for term in terms if isinstance(term, Product) and not term.shares
    ]
    if (total := sum(width for width, _ in widths)) > limits.MOST_FORMULA_TERMS:
        width, widest = max(widths)
        raise ParameterError(
            f"The formula's interactions and transforms make {total:,} terms (`{widest}` makes "
            f"{width:,}), and the limit is {limits.MOST_FORMULA_TERMS:,}. Remove interactions, "
            "or group levels."
        )


def _check_finite(
    values: Floats, name: str, inputs: Mapping[str, Floats], rows: CleanTable
) -> None:
    if not rows.strict or (finite := np.isfinite(values)).all():
        return
    row, count = int(finite.argmin()), counted(int((~finite).sum()), "row")
    where = " and ".join(f"`{column}` is {given[row]:g}" for column, given in inputs.items())
    raise DataError(
        f"The formula's `{name}` is {'NaN' if np.isnan(values[row]) else 'infinite'} in "
        f"{count}, first at {rows.source.place(row)}{', where ' * bool(where)}{where}. "
        "Correct those values, or use a transform that allows them, as log1p(x) allows 0."
    )

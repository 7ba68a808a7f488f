"""The record of each kind of term. A new kind adds its own to `TermRecord` and `RECORDS`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from oddsmith.design.columns import Category, Feature, Number
from oddsmith.design.terms.curves import Curves
from oddsmith.design.terms.plain import Categorical, Linear, MissingIndicator
from oddsmith.design.terms.product import Dummies, Expression, Factor, Product, coded
from oddsmith.design.terms.program import Instruction, run
from oddsmith.design.terms.term import Term
from oddsmith.storage.records.base import Count, Record

F = TypeVar("F", Number, Category)


class StepRecord(Record, frozen=True):
    operation: str
    column: str | None
    level: str | None
    value: float | None


class CurvesRecord(Record, frozen=True):
    knots: tuple[float, ...]
    origins: tuple[float, ...]
    coefficients: tuple[tuple[tuple[float, ...], ...], ...]


class FactorRecord(Record, frozen=True):
    """The category `name` if it has no steps, or else their result, perhaps as several curves."""

    name: str
    steps: tuple[StepRecord, ...] = ()
    curves: CurvesRecord | None = None
    bins: tuple[str, ...] = ()
    is_penalised: bool = False

    @classmethod
    def of(cls, factor: Factor) -> Self:
        if isinstance(factor, Dummies):
            return cls(factor.name)
        steps = tuple(StepRecord(s.operation, s.column, s.level, s.value) for s in factor.program)
        curves = CurvesRecord(c.knots, c.origins, c.coefficients) if (c := factor.curves) else None
        return cls(factor.name, steps, curves, factor.bins, factor.is_penalised)

    def restored(self, columns: Mapping[str, Feature]) -> Factor:
        if not self.steps:
            if not isinstance(category := columns.get(self.name), Category):
                raise ValueError(f"The formula's `{self.name}` is not a category.")
            return Dummies(category)

        def check_input(step: Instruction) -> None:
            column = columns.get(step.column or "")
            if not {
                "number": step.value is not None,
                "column": isinstance(column, Number),
                "level": isinstance(column, Category) and step.level in column.levels,
            }[step.operation]:
                raise ValueError(f"The formula reads a {step.operation} that the model lacks.")

        program = tuple(Instruction(s.operation, s.column, s.level, s.value) for s in self.steps)
        run(program, check_input, lambda *_: None)
        curves = Curves(c.knots, c.origins, c.coefficients) if (c := self.curves) else None
        if self.bins and not (curves and len(curves.coefficients) <= len(self.bins)):
            raise ValueError(f"The formula's `{self.name}` lacks a name for an interval.")
        return Expression(self.name, program, curves, self.bins, self.is_penalised)


FactorPositions: TypeAlias = dict[FactorRecord, int]  # Products share factors, and add to these.


class Known(NamedTuple):
    """What the record of a term may refer to."""

    columns: Mapping[str, Feature]
    factors: Sequence[Factor]

    @classmethod
    def of(cls, columns: Sequence[Feature], factors: Sequence[FactorRecord]) -> Self:
        named = {column.name: column for column in columns}
        check_once("category", [factor.name for factor in factors if not factor.steps])
        check_once("factor", factors)
        return cls(named, [factor.restored(named) for factor in factors])

    def column(self, name: str, kind: type[F]) -> F:
        if not isinstance(column := self.columns.get(name), kind):
            raise ValueError("`terms` does not suit the columns")
        return column


class LinearRecord(Record, frozen=True, tag_field="kind", tag="linear"):
    column: str

    @classmethod
    def of(cls, term: Linear, _: FactorPositions) -> Self:
        return cls(term.column)

    def restored(self, known: Known) -> Term:
        return Linear(known.column(self.column, Number).name)


class CategoricalRecord(Record, frozen=True, tag_field="kind", tag="categorical"):
    column: str

    @classmethod
    def of(cls, term: Categorical, _: FactorPositions) -> Self:
        return cls(term.name)

    def restored(self, known: Known) -> Term:
        return Categorical(known.column(self.column, Category))


class IndicatorRecord(Record, frozen=True, tag_field="kind", tag="missing_indicator"):
    columns: tuple[str, ...]

    @classmethod
    def of(cls, term: MissingIndicator, _: FactorPositions) -> Self:
        return cls(term.marked)

    def restored(self, _: Known) -> Term:
        return MissingIndicator(self.columns)


class ProductRecord(Record, frozen=True, tag_field="kind", tag="product"):
    name: str
    factors: tuple[Count, ...]  # Positions among the schema's factors.
    with_base: tuple[Count, ...]  # Those of `factors` whose base level has a column too.

    @classmethod
    def of(cls, term: Product, positions: FactorPositions) -> Self:
        own = {positions.setdefault(FactorRecord.of(f), len(positions)): f for f in term.factors}
        with_base = (at for at, f in own.items() if isinstance(f, Dummies) and f.with_base)
        return cls(term.name, tuple(own), tuple(with_base))

    def restored(self, known: Known) -> Term:
        if not self.factors or max(self.factors) >= len(known.factors):
            raise ValueError(f"The formula's `{self.name}` lacks a factor.")
        check_once("factor", self.factors)
        with_base = set(self.with_base)
        factors = (coded(known.factors[at], with_base=at in with_base) for at in self.factors)
        return Product(self.name, tuple(factors))


TermRecord: TypeAlias = LinearRecord | CategoricalRecord | IndicatorRecord | ProductRecord
RECORDS: dict[type[Term], Any] = {
    Linear: LinearRecord,
    Categorical: CategoricalRecord,
    MissingIndicator: IndicatorRecord,
    Product: ProductRecord,
}


def check_once(noun: str, members: Sequence[object]) -> None:
    """Repeats would let a small model file make a vast number of terms."""
    if len(set(members)) < len(members):
        raise ValueError(f"The formula has a {noun} twice.")

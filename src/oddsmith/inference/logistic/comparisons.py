"""Which pairs of rows to compare, to say what a column does: all that needs no errors."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.design.columns import Number
from oddsmith.design.schema import Schema
from oddsmith.design.terms.product import Factor, has_levels
from oddsmith.design.terms.term import Term
from oddsmith.document.tree import TitledTable
from oddsmith.glm import LogisticFit
from oddsmith.inference.logistic.covariates import Covariates, Setting, crossed, factors_of, spelled
from oddsmith.models.model import Model
from oddsmith.typedefs import Floats, Indices

_MOST_SUBGROUPS = 12
_STEPS = frozenset(("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"))


class ValuePair(NamedTuple):
    """A column at one value against its reference, where its partners have these values."""

    column: str
    value: float
    reference: float
    where: Setting

    @property
    def rows(self) -> tuple[Setting, Setting]:
        return {**self.where, self.column: self.value}, {**self.where, self.column: self.reference}


class CurveTerms(NamedTuple):
    """The numbers that enter as a spline or a polynomial, and the terms that make those up."""

    columns: Sequence[str] = ()
    positions: Sequence[int] = ()  # In the design. Their odds ratios mean nothing.
    basis: Sequence[int] = ()  # Those of them that the user did not write out.

    @staticmethod
    def of(schema: Schema) -> "CurveTerms":
        if schema.is_raw:
            return CurveTerms()
        smooth = [(t, span) for t, span in schema.spans if span and _is_smooth(t, schema)]
        own = {name: [s for t, s in smooth if {*t.columns} == {name}] for name in schema.named}
        basis = [(t, span) for t, span in smooth if _is_basis(t)]
        based = {name for term, _ in basis for part in _bases(term) for name in part.columns}
        names = [name for name in schema.named if name in based or len(own[name]) > 1]
        held = [at for t, span in smooth if not {*t.columns}.isdisjoint(names) for at in span]
        return CurveTerms(names, held, [at for _, span in basis for at in span])


def _bases(term: Term) -> list[Any]:
    """Its factors that make several columns of a number."""
    return [f for f in factors_of(term) if f.width > 1 and _is_numeric(f)]


def _is_numeric(factor: Any) -> bool:
    return not (has_levels(factor) if isinstance(factor, Factor) else factor.is_indicator)


def _is_basis(term: Term) -> bool:
    return bool(_bases(term))


def _is_smooth(term: Term, schema: Schema) -> bool:
    """Not a step, such as I(age > 65), whose odds ratio is that of the jump."""
    steps = (step for factor in factors_of(term) for step in getattr(factor, "program", ()))
    reads_number = any(isinstance(schema.named[name], Number) for name in term.columns)
    is_step = term.is_indicator or any(step.operation in _STEPS for step in steps)
    return reads_number and not is_step


def subgroups(known: Covariates, name: str, at: Mapping[str, Sequence[float]]) -> list[Setting]:
    """The values of its partners at which a column's odds ratios are given: those of `at`, or each
    level while there are few, or else the commonest level or the median."""
    choices = {p: at[p] for p in known.partners(name) if p in at}
    for partner in (known.features[p] for p in known.partners(name) if p not in at):
        levels, room = (
            known.steps(partner),
            _MOST_SUBGROUPS / math.prod(map(len, choices.values())),
        )
        if levels is None:
            levels = known.points(partner)[:1]
        choices[partner.name] = levels if len(levels) <= room else [known.typical(partner)]
    return crossed(choices)


def along(
    name: str, values: Sequence[float], reference: float, where: Sequence[Setting]
) -> list[ValuePair]:
    return [ValuePair(name, value, reference, setting) for setting in where for value in values]


def curve_comparisons(known: Covariates) -> list[ValuePair]:
    found = []
    for name in CurveTerms.of(known.schema).columns:
        points = known.points(known.features[name])
        found += along(name, sorted(points), points[0], subgroups(known, name, {}))
    return found


class Equations(NamedTuple):
    """The predictors that have slopes of their own: one, or one for each class but the base."""

    predictors: Indices
    base: int | None  # The predictor that they are measured from.
    classes: Sequence[object]  # Empty where there is one.
    sign: float
    slopes: Floats  # equations × terms

    @staticmethod
    def of(model: Model[LogisticFit]) -> "Equations":
        family, slopes = model.fit.family.with_odds(), model.fit.coef[:, 1:]
        if not family.n_reference:
            sign = family.event_sign(model.event)
            return Equations(np.array([len(slopes) - 1]), None, [], sign, sign * slopes[-1:])
        base, *others = model.encoding.ranked
        classes = model.classes[others].tolist()
        return Equations(np.array(others), base, classes, 1.0, slopes[others] - slopes[base])


def labelled(
    known: Covariates,
    comparisons: Sequence[ValuePair],
    classes: Sequence[object],
    columns: Mapping[str, Floats],
) -> pl.DataFrame:
    """`columns` hold a value for each class and comparison, and get the labels `class`,
    `variable`, `value`, `reference` and `where`, as text."""
    count, features = max(len(classes), 1), [known.features[c.column] for c in comparisons]
    texts: dict[str, list[str | None]] = {
        "variable": [c.column for c in comparisons],
        "value": list(map(spelled, features, (c.value for c in comparisons))),
        "reference": list(map(spelled, features, (c.reference for c in comparisons))),
        "where": [known.described(c.where) or None for c in comparisons],
    }
    first = (
        [pl.Series("class", [label for label in classes for _ in comparisons])] if classes else []
    )
    labels = (pl.Series(name, cells * count, pl.String) for name, cells in texts.items())
    numbers = (pl.Series(name, values, nan_to_null=True) for name, values in columns.items())
    return pl.DataFrame([*first, *labels, *numbers])


def estimated_curves(model: Model[LogisticFit]) -> pl.DataFrame:
    """Without the training rows, the values are spread over each column's range."""
    known, equations = Covariates(model.encoding.schema), Equations.of(model)
    comparisons = curve_comparisons(known)
    values = equations.slopes @ known.differences([c.rows for c in comparisons]).T
    return labelled(known, comparisons, equations.classes, {"estimate": values.ravel()})


def compared(curves: pl.DataFrame) -> pl.DataFrame:
    """Without the references' own rows, and with each `value` as "70 vs 50"."""
    table = curves.filter(pl.col("value") != pl.col("reference"))
    return table.with_columns(value=pl.format("{} vs {}", "value", "reference"))


def curve_tables(curves: pl.DataFrame, level: float = 0.95) -> list[TitledTable]:
    """One to print, if there is any curve."""
    if curves.is_empty():
        return []
    ends = {
        "estimate": "odds_ratio",
        "low": f"{100 * level:g}% low",
        "high": f"{100 * level:g}% high",
    }
    ratios = (pl.col(source).exp().alias(name) for source, name in ends.items() if source in curves)
    labels = (name for name in ("class", "variable", "value", "where") if name in curves)
    columns = [column for column in compared(curves).select(*labels, *ratios) if column.count()]
    return [TitledTable("Curves", pl.DataFrame(columns))]

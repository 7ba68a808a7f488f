"""Odds ratios per readable unit, and which of them to show when there is no room for all."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np
import polars as pl

from oddsmith.glm import LogisticFit
from oddsmith.inference.logistic.comparisons import CurveTerms, compared, estimated_curves
from oddsmith.inference.logistic.estimates import INTERCEPT, estimates, odds_units
from oddsmith.inference.logistic.summary import Summary
from oddsmith.models.model import Model
from oddsmith.present.drawing.columns import ModelColumns

_MOST_DOTS, _MOST_CLASSES = 48, 12
_UNCERTAIN = ("std_error", "p_value", "low", "high")
_LONG_LABEL = 28
_LARGEST_LOG = 700.0  # Its exponential is still finite.


@dataclass(frozen=True)
class Odds:
    """`table` has `term`, perhaps `class`, `estimate`, `std_error` and `p_value`; `ratio`, `low`
    and `high` per `unit`; and `size`, by which terms are ranked. What is unknown is null."""

    model: Model[LogisticFit]
    table: pl.DataFrame
    level: float

    @classmethod
    def of(cls, columns: ModelColumns, summary: Summary | None) -> Self:
        model = cast("Model[LogisticFit]", columns.model)
        if summary is None:
            units = odds_units(model)
            table = estimates(model).with_columns(
                pl.lit(None, pl.Float64).alias(c) for c in _UNCERTAIN
            )
        else:
            units, table = summary.units, summary.terms
        term, estimate = pl.col("term"), pl.col("estimate")
        if positions := CurveTerms.of(model.encoding.schema).positions:
            curves = estimated_curves(model) if summary is None else summary.curves
            names = [model.encoding.schema.names[at] for at in positions]
            table = _with_curves(table.filter(~term.is_in(names)), compared(curves))
        unit = deviation = term.replace_strict(units, default=1.0, return_dtype=pl.Float64)
        if columns.are_terms:
            deviations = np.sqrt(columns.stats.variance)
            deviation = term.replace_strict(list(columns.schema.names), deviations, default=0.0)
        unit = pl.when(term != INTERCEPT).then(unit)
        ratios = {
            name: (pl.col(source) * unit).clip(-_LARGEST_LOG, _LARGEST_LOG).exp()
            for name, source in {"ratio": "estimate", "low": "low", "high": "high"}.items()
        }
        size = pl.coalesce(estimate / pl.col("std_error"), estimate * deviation).abs()
        table = table.with_columns(unit=unit, size=size, **ratios)
        return cls(model, table, 0.95 if summary is None else summary.level)

    @cached_property
    def slopes(self) -> pl.DataFrame:
        """Without the intercept, aliased terms, and terms that a penalty has removed."""
        kept = (pl.col("estimate") != 0).any().over("term")
        return self.table.filter(kept & pl.col("ratio").is_not_null())

    @property
    def separated(self) -> list[str]:
        return [self.model.encoding.schema.names[term] for term in self.model.fit.separated]

    @property
    def n_terms(self) -> int:
        return self.table["term"].filter(self.table["term"] != INTERCEPT).n_unique()

    def strongest(self, count: int) -> pl.DataFrame:
        """The rows of so many terms: by |z| or, with no errors, by the effect of a usual change."""
        ranked = self.slopes.sort("size", descending=True, maintain_order=True)
        names = ranked["term"].unique(maintain_order=True).head(count)
        return ranked.filter(pl.col("term").is_in(names.implode()))

    def drawn(self, most: int) -> pl.DataFrame:
        """The strongest terms that a plot has room for, in the model's order."""
        classes = self.model.classes.take(self.model.encoding.ranked[1:_MOST_CLASSES]).tolist()
        rows = self._of_strongest(min(most, _MOST_DOTS // min(len(classes), self._n_series)))
        return rows.filter(pl.col("class").is_in(classes)) if "class" in rows else rows

    def listed(self, most_rows: int) -> pl.DataFrame:
        """The whole table or, if that is too long, its strongest terms."""
        if len(self.table) <= most_rows:
            return self.table
        return self._of_strongest(max(most_rows // self._n_series, 1))

    @property
    def _n_series(self) -> int:
        family = self.model.fit.family
        return family.n_sloped - family.n_reference

    def _of_strongest(self, count: int) -> pl.DataFrame:
        return self.slopes.filter(pl.col("term").is_in(self.strongest(count)["term"].implode()))


def _with_curves(terms: pl.DataFrame, curves: pl.DataFrame) -> pl.DataFrame:
    """Some odds ratios along each curve stand in for its terms. `brief` names them for a plot."""
    label = pl.concat_str(
        pl.format("{} {}", "variable", "value"), "where", separator=", ", ignore_nulls=True
    )
    curves = curves.with_columns(term=label)
    own = curves.select(name for name in terms.columns if name in curves and name != "p_value")
    levels = pl.format("({})", pl.col("where").str.replace_all(r"(^|, )[^,]+? = ", "$1"))
    brief = pl.concat_str("variable", "value", levels, separator=" ", ignore_nulls=True)
    own = own.with_columns(
        curves.select(brief=pl.when(label.str.len_chars().max() > _LONG_LABEL).then(brief))
    )
    return pl.concat([terms, own], how="diagonal_relaxed")

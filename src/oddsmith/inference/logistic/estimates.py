"""A logistic model's estimates and odds ratios, which need no data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from oddsmith.design.columns import Number
from oddsmith.design.describe import row_notes
from oddsmith.document.formats import Formats, p_value
from oddsmith.document.results import Result
from oddsmith.document.tree import Document, Notes, TitledTable
from oddsmith.glm import LogisticFit
from oddsmith.glm.families import Ordinal
from oddsmith.inference.logistic.comparisons import CurveTerms, curve_tables, estimated_curves
from oddsmith.inference.logistic.notes import closing_notes, reading_notes, title
from oddsmith.inference.notes import quotable, rows_phrase
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.models.model import Model
from oddsmith.typedefs import Floats, Indices

INTERCEPT = "(Intercept)"
CUTPOINTS = "Cut points: the log-odds of the lower side, where every term is 0"
FORMATS: Formats = {
    "z": "{:.2f}".format,
    "p_value": p_value,
    "missing_information": "{:.2f}".format,
    "odds_per": "{:,.12g}".format,
}

_MOST_LOG_ODDS = 30.0  # Per unit. Past it, an odds ratio says nothing.


@dataclass(frozen=True)
class Reported:
    """The coefficients that a table shows: a row for each term of each class after the first."""

    positions: Indices  # Among the flattened coefficients.
    labels: dict[str, Any]  # The columns `class`, with more than two, and `term`.
    sign: float  # −1 when the event is the first of two classes.
    values: Floats  # NaN for an aliased term.
    base: int = 0  # The class that the others are compared with, where the model has its own.

    @staticmethod
    def of(model: Model[LogisticFit]) -> "Reported":
        fit, names = model.fit, [INTERCEPT, *model.encoding.schema.names]
        family, skipped = fit.family.with_odds(), int(not fit.settings.fit_intercept)
        skipped |= family.shares_slopes  # Cut points have a table of their own.
        sign = family.event_sign(model.event)
        base, *others = model.encoding.ranked if family.n_reference else (0, -1)
        coef = sign * (fit.coef - fit.coef[base] * family.n_reference)
        coef[:, [1 + term for term in fit.aliased]] = np.nan
        grid = np.arange(coef.size).reshape(coef.shape)[others, skipped:]
        labels: dict[str, Any] = {"term": names[skipped:] * len(grid)}
        if family.n_reference:
            labels = {"class": np.repeat(model.classes[others], grid.shape[1]).tolist(), **labels}
        return Reported(grid.ravel(), labels, sign, coef.take(grid.ravel()), base)


def table_of(columns: dict[str, Any]) -> pl.DataFrame:
    """A table in which NaN is an empty cell."""
    return pl.DataFrame([pl.Series(*column, nan_to_null=True) for column in columns.items()])


def odds(log_odds: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(log_odds)


def estimates(model: Model[LogisticFit]) -> pl.DataFrame:
    """`term`, `estimate` and `odds_ratio`; with more than two classes, `class` too."""
    reported = Reported.of(model)
    values = reported.values
    table = table_of({**reported.labels, "estimate": values, "odds_ratio": odds(values)})
    return without_curve_ratios(table, model, ["odds_ratio"])


def cutpoints(model: Model[LogisticFit]) -> pl.DataFrame:
    """`cut` and `estimate`. Only an ordinal model has any."""
    if not isinstance(family := model.fit.family, Ordinal):
        return pl.DataFrame()
    names = [f"{low} | {high}" for low, high in pairwise(model.classes[family.order].tolist())]
    return table_of({"cut": names, "estimate": family.cutpoints(model.fit.coef)})


def without_curve_ratios(
    table: pl.DataFrame, model: Model[LogisticFit], ratios: Sequence[str]
) -> pl.DataFrame:
    """No term of a curve can change while the others stay as they are, so it has no odds ratio."""
    schema = model.encoding.schema
    if not (names := [schema.names[at] for at in CurveTerms.of(schema).positions]):
        return table
    return table.with_columns(pl.when(~pl.col("term").is_in(names)).then(pl.col(ratios)))


def without_bases(table: pl.DataFrame, model: Model[LogisticFit]) -> pl.DataFrame:
    """The rows of terms that a reader can make something of."""
    schema = model.encoding.schema
    names = [schema.names[at] for at in CurveTerms.of(schema).basis]
    return table.filter(~pl.col("term").is_in(names)) if names else table


def odds_units(model: Model[LogisticFit], bounds: Bounds | None = None) -> dict[str, float]:
    """For each term whose odds ratio is unreadable per unit, a power of ten to suit its range."""
    features = model.encoding.schema.columns
    ranges = {f.name: f.high - f.low for f in features if isinstance(f, Number)}
    terms = model.encoding.schema.names
    if bounds is not None:
        ranges = dict(zip(terms, (bounds.high - bounds.low).tolist(), strict=True))
    slopes = np.abs(model.fit.coef[:, 1:]).max(axis=0)
    slopes[model.encoding.schema.indicators] = 0
    units = {}
    for term, slope in zip(terms, slopes.tolist(), strict=True):
        extent, unit = ranges.get(term, 1.0), 1.0
        if extent >= 150 or 0 < extent < 0.5:
            unit = 10.0 ** math.floor(math.log10(extent / (10 if extent > 1 else 2)))
        if _MOST_LOG_ODDS < slope * unit < math.inf:  # Another term cancels it, or codes widen it.
            unit = 10.0 ** math.floor(-math.log10(slope))
        if unit != 1:
            units[term] = unit
    return units


def readable(table: pl.DataFrame, units: dict[str, float], ends: dict[str, str]) -> pl.DataFrame:
    """Put in each column of `ends` the odds ratio, per readable unit, of the log-odds it names."""
    terms = table["term"].to_list()
    steps = np.array([math.nan if term == INTERCEPT else units.get(term, 1.0) for term in terms])
    steps[table["odds_ratio"].is_null().to_numpy()] = np.nan
    table = table.select(pl.exclude("^odds_ratio.*$"))
    columns: dict[str, Any] = {
        name: odds(table[source].to_numpy() * steps) for name, source in ends.items()
    }
    if (per := np.where(steps == 1, np.nan, steps)).size and not np.isnan(per).all():
        columns["odds_per"] = per
    return table.with_columns(table_of(columns).get_columns())


@dataclass(frozen=True, repr=False)
class Estimates(Result):
    """The estimates of a model, ready to print."""

    model: Model[LogisticFit]

    @property
    def terms(self) -> pl.DataFrame:
        return estimates(self.model)

    @property
    def notes(self) -> list[str]:
        return [*self._opening, *closing_notes(self.model, self._opening)]

    @property
    def document(self) -> Document:
        model, opening = self.model, self._opening
        shown = without_bases(estimates(model), model)
        terms = readable(shown, odds_units(model), {"odds_ratio": "estimate"})
        tables = [TitledTable("Terms", terms, FORMATS), *curve_tables(estimated_curves(model))]
        if len(cuts := cutpoints(model)):
            tables.append(TitledTable(CUTPOINTS, cuts))
        notes = Notes(closing_notes(model, opening))
        return Document([title(model), " ".join(opening), *tables, notes], quotable(model))

    def to_dict(self) -> dict[str, Any]:
        cuts = {"cutpoints": rows} if (rows := cutpoints(self.model).to_dicts()) else {}
        return {"terms": estimates(self.model).to_dicts(), **cuts, "notes": self.notes}

    @property
    def _opening(self) -> list[str]:
        model = self.model
        rows = rows_phrase(model.counts, "sampling" if model.has_sampling_weights else None)
        return [*reading_notes(model), f"Used {rows}.", *row_notes(model.encoding.schema)]

"""What can be said of a logistic model without its data: estimates, and how to read them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from oddsmith.design.columns import Category, Number
from oddsmith.design.describe import row_notes, training_notes
from oddsmith.document.formats import Formats, p_value
from oddsmith.document.results import Result
from oddsmith.document.tree import Document, Notes, TitledTable
from oddsmith.errors import counted
from oddsmith.glm import LogisticFit, messages
from oddsmith.glm.families import Binomial, Ordinal
from oddsmith.glm.gaps import gap_notes
from oddsmith.glm.result import Cause
from oddsmith.inference.comparisons import CurveTerms, curve_tables, estimated_curves
from oddsmith.inference.notes import Note, quotable, recalibration_notes, rows_phrase, unsaid
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.models.model import Model
from oddsmith.notices import option
from oddsmith.typedefs import Floats, Indices

INTERCEPT = "(Intercept)"
CUTPOINTS = "Cut points: the log-odds of the lower side, where every term is 0"
FORMATS: Formats = {
    "z": "{:.2f}".format,
    "p_value": p_value,
    "missing_information": "{:.2f}".format,
    "odds_per": "{:,.12g}".format,
}
PENALTY_NOTE = (
    "The penalty pulls the estimates toward 0 by an unknown amount, so they have no standard "
    "errors or p-values."
)

_METHODS = {
    "likelihood": "maximum likelihood",
    "penalty": "penalised likelihood",
    "smooth": "maximum likelihood, with penalised curves",
    "limit": "maximum likelihood, with separated terms shrunk",
    "shrunk": "shrunk by a weak prior",
    "firth": "Firth's penalised likelihood",
    "online": "stochastic ascent on batches",
}
_MOST_BASES = 20
_FEW_EVENTS = 5  # Of the rarest class, for each slope.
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


def model_name(model: Model[LogisticFit]) -> str:
    if (key := model.fit.settings.key) != "logistic":
        return f"{key.capitalize()} logistic regression"
    return "Logistic regression" if len(model.classes) == 2 else "Multinomial logistic regression"


def penalty_name(fit: LogisticFit) -> str:
    return {0.0: "Ridge", 1.0: "Lasso"}.get(fit.settings.l1_ratio, "Elastic-net")


def title(model: Model[LogisticFit]) -> str:
    target = model.encoding.roles.target
    method = _METHODS[model.fit.method] + ", then recalibrated" * bool(model.recalibration)
    return f"{model_name(model)}{f' of {target}' if target else ''} ({method})"


def reading_notes(model: Model[LogisticFit]) -> list[str]:
    """What the estimates are the log-odds of, and against which levels."""
    classes = model.classes
    if isinstance(family := model.fit.family, Ordinal):
        order = " < ".join(f"`{label}`" for label in classes[family.order].tolist())
        notes = [f"Order: {order}. Estimates are the log-odds of a higher class, at every cut."]
    elif len(classes) == 2:
        event, other = classes[model.event], classes[1 - model.event]
        notes = [f"Event: `{event}`. Estimates are its log-odds against `{other}`."]
        if family.couples_rows:
            notes[0] = f"{notes[0][:-1]}, within a group."
        elif model.counts.table_rows and model.event:
            notes = ["Estimates are the log-odds that a trial is an event."]
        if model.event == 0:
            notes[0] += " It sorts first, so they are the model's coefficients negated."
    else:
        base = classes[model.encoding.ranked[0]]
        notes = [f"Estimates are the log-odds of each class against `{base}`."]
    features = model.encoding.schema.columns
    if bases := [f"{f.name} = {f.levels[0]}" for f in features if isinstance(f, Category)]:
        more = len(bases) - _MOST_BASES
        rest = f"; and {more:,} more" if more > 0 else ""
        notes.append(f"Base levels: {'; '.join(bases[:_MOST_BASES])}{rest}.")
    return notes


def fit_notes(model: Model[LogisticFit]) -> Iterator[Note]:
    """What a reader must know of how the estimates came about."""
    yield from recalibration_notes(model)
    yield from (Note(text, is_caution=True) for text in _cautions(model))
    yield from (Note(text, is_caution=True) for text in gap_notes(model.fit, model.encoding.schema))
    if model.encoding.schema.wiggles:
        yield Note(_curves_note(model))
    if model.fit.has_offset:
        whose = "a higher class" if model.fit.family.shares_slopes else f"`{model.classes[1]}`"
        yield Note(f"An offset is added to the log-odds of {whose}.")


def _curves_note(model: Model[LogisticFit]) -> str:
    fit, schema = model.fit, model.encoding.schema
    if fit.smoothing is None:
        return "Under your penalty, the smoothness of s() is not chosen: it has a fixed weak one."
    lines = fit.family.n_sloped - fit.family.n_reference
    curves = zip(schema.terms[-len(schema.wiggles) :], fit.smoothing.edf, strict=True)
    sizes = ", ".join(f"{lines + edf:.1f} for `{term.name}`" for term, edf in curves)
    return f"The marginal likelihood chose the effective degrees of freedom: {sizes}."


def closing_notes(model: Model[LogisticFit], opening: Iterable[str], *last: str) -> list[str]:
    """What was done to the data and to the fit, if the opening has not said it."""
    notes = [*training_notes(model.encoding.schema), *(note.text for note in fit_notes(model))]
    return unsaid([*notes, *last], opening)


def few_events(model: Model[LogisticFit]) -> str | None:
    """Vittinghoff and McCulloch (2007), Relaxing the rule of ten events per variable, find bias
    and poor coverage to be common below 5."""
    fit, counts = model.fit, model.counts
    sizes = counts.rows if model.has_sampling_weights else counts.weights
    n_slopes, rarest = model.encoding.schema.width - len(fit.aliased), int(sizes.argmin())
    if fit.method not in ("likelihood", "limit") or sizes[rarest] >= _FEW_EVENTS * n_slopes:
        return None
    if fit.family.shares_slopes and sizes.sum() - sizes.max() >= _FEW_EVENTS * n_slopes:
        return None  # Every class informs the same slopes.
    remedy = option("firth=True", "--firth") if isinstance(fit.family, Binomial) else "a penalty"
    return (
        f"There are few events for each coefficient: {counted(sizes[rarest], 'case')} of "
        f"`{model.classes[rarest]}` for {counted(n_slopes, 'slope')}. Odds ratios then tend to "
        f"lie too far from 1, and tests may mislead. Consider fewer terms, or {remedy}."
    )


def _cautions(model: Model[LogisticFit]) -> Iterator[str]:
    fit, terms, settings = model.fit, model.encoding.schema.names, model.fit.settings
    if not fit.converged and fit.method != "online":
        yield f"{messages.unconverged(settings, fit.n_iter)} Until then, do not rely on it."
    if fit.method == "penalty":
        scale = ", on standardised columns" if settings.standardize else ""
        kept = int(np.count_nonzero(fit.coef[:, 1:].any(axis=0)))
        leaves = f" It leaves {counted(kept, 'term')} of {len(terms):,}." * (kept < len(terms))
        yield f"{penalty_name(fit)} penalty with C = {settings.C:.4g}{scale}.{leaves}"
        yield PENALTY_NOTE
    if fit.separated:
        schema = model.encoding.schema
        cause = messages.cause_sentence(fit.cause or Cause(fit.separated), schema)
        yield f"{cause} {messages.remedy(fit, schema)}"
    if fit.imputed and fit.separated:
        count = f"{fit.imputed.n_separated} of the {settings.imputations}"
        yield f"The classes are separated in {count} imputations."
    if fit.aliased:
        yield messages.aliased([terms[term] for term in fit.aliased], fit.family)
    if model.recalibration:
        return
    if few := few_events(model):
        yield few
    if settings.class_weight is not None:
        moved = "intercept" if model.scorer is not fit else "intercept and the probabilities"
        yield f"Class weights have moved the {moved} away from the classes' real rates."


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

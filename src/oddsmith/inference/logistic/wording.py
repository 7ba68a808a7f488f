"""A summary's sentences, and its table as it is printed."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from oddsmith.design.describe import row_notes
from oddsmith.design.schema import Schema
from oddsmith.document.formats import interval_headers
from oddsmith.errors import counted, listed
from oddsmith.glm.families import Binomial
from oddsmith.glm.matched import set_counts, whole_sets
from oddsmith.inference.logistic.covariance import CoefCovariance
from oddsmith.inference.logistic.covariates import factors_of
from oddsmith.inference.logistic.estimates import readable
from oddsmith.inference.logistic.fitted import Fitted
from oddsmith.inference.notes import rows_phrase
from oddsmith.notices import option

_FEW_CLUSTERS = 30
_STATISTICS = {
    "loglik": "Log-likelihood {:,.2f}",
    "deviance": "deviance {:,.2f}",
    "null_deviance": "null deviance {:,.2f}",
    "dispersion": "dispersion {:.2f}",
    "aic": "AIC {:,.2f}",
    "bic": "BIC {:,.2f}",
    "pseudo_r2": "McFadden's R² {:z.4f}",
}


def printed_terms(
    terms: pl.DataFrame,
    units: dict[str, float],
    level: float,
    method: str,
    interval: str,
) -> pl.DataFrame:
    """The odds ratios per readable unit, with their interval, and no column that is empty."""
    low, high = interval_headers(level).values()
    ratios = {"odds_ratio": "estimate", low: "low", high: "high"}
    table = readable(terms, units, ratios).drop("low", "high")
    if method == "firth" and interval == "profile":
        table = table.drop("z")  # It is Wald's, and would contradict the p-value beside it.
    return table.select(c.name for c in table if c.null_count() < len(c))


def rows_sentence(fitted: Fitted) -> str:
    model, counts = fitted.model, fitted.data.counts
    sentence = f"Used {rows_phrase(counts, fitted.weight_kind)}"
    if model.fit.family.couples_rows:
        n_groups = int(np.count_nonzero(set_counts(whole_sets(fitted.data.rows))[0]))
        sentence += f" in {counted(n_groups, 'group')}"
    if len(model.classes) == 2 and not (counts.table_rows and fitted.weight_kind == "sampling"):
        events = counts.cases(sampling=fitted.weight_kind == "sampling")[model.event]
        sentence += f", with {events:,.10g} {'event' if events == 1 else 'events'}"
    idle = fitted.data.n_given - fitted.data.dropped - (counts.table_rows or int(counts.rows.sum()))
    sentence += f", and not the {counted(idle, 'row')} of weight 0" * (idle > 0)
    return " ".join([f"{sentence}.", *row_notes(model.encoding.schema)])


def interaction_notes(schema: Schema) -> Iterator[str]:
    if not schema.is_raw and any(len(factors_of(term)) > 1 for term in schema.terms):
        yield (
            "The row of a term that is part of an interaction holds only where its partners' "
            "terms are 0. For its odds ratio elsewhere, use "
            f"{option('`contrast` or `table`', '--contrast or --table')}."
        )


def fit_sentence(statistics: Mapping[str, float]) -> str:
    known = {name: text for name, text in _STATISTICS.items() if name in statistics}
    known = {name: text for name, text in known.items() if not math.isnan(statistics[name])}
    return ", ".join(text.format(statistics[name]) for name, text in known.items()) + "."


def error_notes(fitted: Fitted, covariance: CoefCovariance | None, interval: str) -> list[str]:
    """Where the errors, intervals and p-values come from."""
    if covariance is None:
        return [str(fitted.without_errors)]
    fit, notes = fitted.model.fit, []
    if fit.method == "shrunk":
        firth = f"For inference, use Firth's method ({option('firth=True', '--firth')})."
        return [firth if isinstance(fit.family, Binomial) else "For inference, use fewer terms."]
    if interval != "profile":
        notes.append("Intervals (of the odds ratio) and p-values are Wald's.")
    elif fit.method == "firth":
        notes.append(
            "Intervals (of the odds ratio) and p-values come from the profile penalised likelihood."
        )
    else:
        notes.append("Intervals (of the odds ratio) are profiled; p-values are Wald's.")
    if covariance.untested and fit.method == "firth":
        names = listed(fitted.data.names[term] for term in covariance.untested)
        notes.append(f"A separated term has no error, interval or p-value: {names}.")
    notes += [*_sandwich_notes(covariance, interval), *covariance.notes]
    if fit.method == "limit":
        notes.append("The likelihood is its limit, in which the separated rows are certain.")
    if fitted.weight_kind == "sampling":
        notes.append("The likelihood takes the weights at a mean of 1, and has no AIC or BIC.")
    if fit.settings.class_weight is not None:
        notes.append(
            "Class weights are no frequencies, so the errors come from the sandwich, and the "
            "weighted likelihood has no AIC or BIC."
        )
    return notes


def _sandwich_notes(covariance: CoefCovariance, interval: str) -> Iterator[str]:
    if covariance.kind == "robust":
        yield "Errors are robust (HC0)."
    elif interval == "satterthwaite":
        yield (
            f"Errors allow for dependence within {covariance.n_clusters:,} clusters, with Bell and "
            "McCaffrey's correction (CR2), and Student's t on Satterthwaite's degrees of freedom."
        )
    elif covariance.kind != "model":
        n_clusters, n_strata, how = covariance.n_clusters, covariance.n_strata, "are design-based"
        if n_clusters is not None:
            how = f"allow for dependence within {n_clusters:,} clusters"
        strata = f" in {counted(n_strata, 'stratum', 'strata')}" if n_strata else ""
        degrees = counted(covariance.df or 0, "degree")
        yield f"Errors {how}{strata}, with Student's t on {degrees} of freedom."
        if n_clusters is not None and n_clusters < _FEW_CLUSTERS:
            yield (
                "With so few clusters, intervals may still be too narrow for a column that varies "
                "mostly between clusters, or if a few clusters hold most rows."
            )

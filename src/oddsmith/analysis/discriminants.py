"""A Gaussian model as tables: its summary, Bayes' rule row by row, and its flag."""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.analysis.tables import (
    as_html,
    as_markdown,
    as_text,
    markdown_text,
    number,
    printable,
)
from oddsmith.data.dataset import Given
from oddsmith.data.rows import Rows
from oddsmith.errors import counted, listed
from oddsmith.models.gaussian import GaussianFit, densities
from oddsmith.models.model import Model
from oddsmith.notices import collecting
from oddsmith.numeric.types import Floats

_MOST_PRINTED_TERMS = 60
_MOST_PRINTED_COLUMNS = 12
_FORMATS = {"rows": "{:,}".format}


@dataclass(frozen=True, repr=False)
class GaussianSummary:
    """What a Gaussian model has estimated. It prints as text and as HTML.

    Attributes
    ----------
    priors : polars.DataFrame
        `class`, `rows`, `weight` and `prior`.
    means : polars.DataFrame
        `term`, and a column for each class.
    axes, scaling : polars.DataFrame
        `axis` and its `share_of_trace`; `term`, and a column for each axis. They have no rows
        unless the covariance is shared.
    log_odds : polars.DataFrame
        `term` and `estimate`: the logistic model for the event that two classes with a shared
        covariance imply. It has no rows for other models.

    Examples
    --------
    >>> GaussianDiscriminantAnalysis().fit(flowers, "species").summary().axes
    """

    title: str
    event: Any
    notes: tuple[str, ...]
    priors: pl.DataFrame
    means: pl.DataFrame
    axes: pl.DataFrame
    scaling: pl.DataFrame
    log_odds: pl.DataFrame

    def __repr__(self) -> str:
        head = "\n".join(map(printable, (self.title, *self.notes)))
        tables = (
            f"{printable(name)}\n{as_text(table, _FORMATS)}" for name, table in self.sections()
        )
        return "\n\n".join([head, *tables])

    def _repr_html_(self) -> str:
        notes = "<br>".join(map(html.escape, self.notes))
        tables = "".join(
            f"<h4>{html.escape(n)}</h4>{as_html(t, _FORMATS)}" for n, t in self.sections()
        )
        return f"<div><h3>{html.escape(self.title)}</h3><p>{notes}</p>{tables}</div>"

    def to_markdown(self) -> str:
        notes = " ".join(markdown_text(printable(note)) for note in self.notes)
        tables = (
            f"**{markdown_text(printable(name))}**\n\n{as_markdown(table, _FORMATS)}"
            for name, table in self.sections()
        )
        return "\n\n".join([f"### {markdown_text(printable(self.title))}", notes, *tables])

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        plain = {
            k: v.to_dicts() if isinstance(v, pl.DataFrame) else v for k, v in vars(self).items()
        }
        return {**plain, "notes": list(self.notes)}

    def sections(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """The tables to show, each under its heading and cut to a readable size."""
        weighted = (self.priors["rows"] != self.priors["weight"]).any()
        yield "Classes", self.priors if weighted else self.priors.drop("weight")
        yield _shortened("Means", self.means)
        if len(self.log_odds):
            yield _shortened(f"Log-odds of `{self.event}`", self.log_odds)
        if len(self.axes):
            yield "Discriminant axes", self.axes
            yield _shortened("Scaling, to unit variance within classes", self.scaling)


def summarize_gaussian(model: Model[GaussianFit]) -> GaussianSummary:
    fit, terms = model.fit, list(model.encoding.schema.terms)
    moments, classes = fit.moments, model.classes.tolist()
    names, shares, scaling = [], np.empty(0), np.empty((0, 0))
    if not fit.settings.per_class:
        names, shares, scaling = fit.axes.names, fit.axes.shares, fit.axes.scaling
    estimates = np.empty(0)
    if names and len(classes) == 2:
        estimates = fit.scoring.plain_coef[0] * (1 if model.event else -1)
    target = model.encoding.roles.target
    return GaussianSummary(
        title=fit.name + ("" if target is None else f" of `{target}`"),
        event=classes[model.event],
        notes=tuple(_notes(model)),
        priors=pl.DataFrame(
            {"class": classes, "rows": moments.rows, "weight": moments.weights, "prior": fit.priors}
        ),
        means=_by_term(terms, [str(label) for label in classes], fit.normals.means),
        axes=pl.DataFrame({"axis": pl.Series(names, dtype=pl.String), "share_of_trace": shares}),
        scaling=_by_term(terms if names else [], names, scaling),
        log_odds=_by_term(["(Intercept)", *terms][: len(estimates)], ["estimate"], estimates[None]),
    )


def explanation(model: Model[GaussianFit], rows: Rows) -> pl.DataFrame:
    """Bayes' rule, with one line for each row and class."""
    logs = densities.log_likelihoods(model.fit, rows)
    lines, positions = np.indices(logs.shape).reshape(2, -1)
    table = {
        "row": lines,
        "class": pl.Series(model.classes.tolist()).gather(positions),
        "prior": model.scorer.class_rates[positions],
        "likelihood": pl.Series(logs.ravel()).exp(),
        "log_likelihood": logs.ravel(),
        "posterior": model.probabilities(rows).ravel(),
    }
    return pl.DataFrame(table)


def with_novelty(
    flags: pl.DataFrame, model: Model[GaussianFit], given: Given, threads: int = 1
) -> pl.DataFrame:
    """The encoding's flags for the given rows, and `unlike_every_class`."""
    with collecting():  # The flags themselves tell of unseen levels and gaps.
        unlike = pl.Series(densities.unlike_every_class(model.fit, model.rows(given, threads)))
    joint = pl.when(pl.col("detail") == "").then(pl.lit("")).otherwise(pl.lit("; "))
    detail = pl.col("detail") + joint + "unlike every class"
    return flags.select(
        pl.exclude("detail"),
        unlike_every_class=unlike,
        detail=pl.when(unlike).then(detail).otherwise("detail"),
    )


def _notes(model: Model[GaussianFit]) -> Iterator[str]:
    fit, terms = model.fit, model.encoding.schema.terms
    yield (
        f"{counted(fit.moments.rows.sum(), 'row')} and {counted(len(terms), 'term')}. "
        f"The event is `{model.classes[model.event]}`."
    )
    estimate = "Unbiased" if fit.settings.unbiased else "Maximum-likelihood"
    kind = "variances" if fit.shrinkage == 1 else "covariance"
    place = "for each class" if fit.settings.per_class else "shared by all classes"
    yield f"{estimate} {kind}, {place}."
    if 0 < fit.shrinkage < 1:
        how = "" if fit.shrinkage == fit.settings.shrinkage else ", by the OAS estimate"
        yield f"Shrinkage {number(fit.shrinkage, 3)} toward the diagonal{how}."
    if fit.settings.pooling:
        how = ", by cross-validation" if fit.settings.pooling == "auto" else ""
        yield f"Pooling {fit.pooling:g} toward the shared covariance{how}."
    if fit.settings.per_class and len(shared := np.flatnonzero(~fit.own_terms)):
        names = listed((terms[term] for term in shared.tolist()), 5)
        yield f"Shared, as indicators or constant in some class: {names}."


def _by_term(terms: list[str], names: list[str], lines: Floats) -> pl.DataFrame:
    header = "term"
    while header in names:  # A class may have that very name.
        header += "_"
    columns = dict(zip(names, lines, strict=True))
    return pl.DataFrame({header: pl.Series(terms, dtype=pl.String), **columns})


def _shortened(heading: str, table: pl.DataFrame) -> tuple[str, pl.DataFrame]:
    shown = table[:_MOST_PRINTED_TERMS, : _MOST_PRINTED_COLUMNS + 1]
    cuts = [
        f" (the first {part} of {whole:,} {unit})"
        for part, whole, unit in (
            (shown.height, table.height, "terms"),
            (shown.width - 1, table.width - 1, "columns"),
        )
        if part < whole
    ]
    return heading + "".join(cuts), shown

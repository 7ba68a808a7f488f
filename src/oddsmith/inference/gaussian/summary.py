"""The summary of a Gaussian model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.design.describe import row_notes, training_notes
from oddsmith.document.formats import Formats, p_value, unused_header
from oddsmith.document.results import Result, plain
from oddsmith.document.tree import Document, Node, TitledTable
from oddsmith.errors import counted
from oddsmith.gaussian import GaussianFit
from oddsmith.inference.gaussian.canonical import Findings
from oddsmith.inference.gaussian.notes import TOO_SURE, fit_notes
from oddsmith.inference.notes import (
    quotable,
    rows_phrase,
    titled,
    unsaid,
)
from oddsmith.models.model import Model
from oddsmith.typedefs import Floats, Label

_MOST_PRINTED_TERMS, _STRONGEST_TERMS = 60, 20
_MOST_PRINTED_COLUMNS = 12
_TESTS = {
    "wilks": "Wilks' lambda: a test of equal means",
    "box_m": "Box's M: a test of equal covariances, which assumes normal classes",
}
_FORMATS: Formats = {"p_value": p_value, "df2": lambda df: f"{round(df, 1):,.12g}"}
_REMOVAL = {"f": float, "df1": int, "df2": float, "p_value": float, "lambda_without": float}


@dataclass(frozen=True, repr=False, eq=False)
class GaussianSummary(Result):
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
    transforms : polars.DataFrame
        `term`, `origin`, `scale` and `power`, for each term that a power transform changes. The
        other tables are of the transformed terms.
    tests : mapping
        `wilks`, of equal means: `lambda`, Rao's `f`, `df1`, `df2` and `p_value`. `box_m`, of equal
        covariances: `m`, `chi_square`, `df` and `p_value`. A test that does not exist is absent,
        and `notes` says why.
    eigenvalues, canonical_correlations : list of float
        One for each canonical function. These and the tables below describe the rows, whatever
        the priors, pooling and shrinkage. They are empty where they do not exist.
    raw, standardized, structure : polars.DataFrame
        `term`, and a column for each function: its coefficients, for a pooled variance of 1 on
        n − K degrees of freedom; those times the pooled standard deviations; and its pooled
        correlations with the terms.
    f_to_remove : polars.DataFrame
        `term`, `f`, `df1`, `df2`, `p_value` and `lambda_without`: what each variable adds to the
        others. A category's levels are removed together.

    Examples
    --------
    >>> model = GaussianDiscriminantAnalysis().fit("examples/penguins.csv", "species")
    >>> model.summary().axes["axis"].to_list()
    ['LD1', 'LD2']
    """

    title: str
    event: Label
    notes: tuple[str, ...]
    priors: pl.DataFrame
    means: pl.DataFrame
    axes: pl.DataFrame
    scaling: pl.DataFrame
    log_odds: pl.DataFrame
    transforms: pl.DataFrame
    tests: Mapping[str, Mapping[str, float]]
    eigenvalues: list[float]
    canonical_correlations: list[float]
    raw: pl.DataFrame
    standardized: pl.DataFrame
    structure: pl.DataFrame
    f_to_remove: pl.DataFrame
    strengths: Floats  # Of each term: the share of its variance that lies between the classes.
    _names: tuple[object, ...]
    _on_tests: tuple[str, ...]  # Those of the notes that are printed after the tests.

    @property
    def document(self) -> Document:
        cautions = [note for note in self.notes if note.startswith(TOO_SURE)]
        others = " ".join(note for note in self.notes if note not in (*cautions, *self._on_tests))
        return Document([self.title, others, *cautions, *self.body], self._names)

    @property
    def body(self) -> list[Node]:
        """The tables, and what is to be said of the tests."""
        return [*self.tables, *[" ".join(self._on_tests)] * bool(self._on_tests)]

    def to_dict(self) -> dict[str, Any]:
        """The notes and the whole tables, in values that JSON can hold.

        Returns
        -------
        dict
        """
        tables = {k: v.to_dicts() for k, v in vars(self).items() if isinstance(v, pl.DataFrame)}
        values = {
            key: vars(self)[key] for key in ("tests", "eigenvalues", "canonical_correlations")
        }
        opening = {"title": self.title, "event": self.event, "notes": list(self.notes)}
        content: dict[str, object] = {**opening, **tables, **values}
        return plain(content)

    @property
    def tables(self) -> Iterator[TitledTable]:
        """The tables to show, each under its heading and cut to a readable size."""
        weighted = (self.priors["rows"] != self.priors["weight"]).any()
        yield TitledTable("Classes", self.priors if weighted else self.priors.drop("weight"))
        if n_transformed := len(self.transforms):
            heading = "Power transforms of (term − origin) / scale"
            if n_transformed > _MOST_PRINTED_TERMS:
                heading += f" (the first {_MOST_PRINTED_TERMS} of {n_transformed:,})"
            yield TitledTable(heading, self.transforms.head(_MOST_PRINTED_TERMS))
        yield self._shortened("Means", self.means)
        if len(self.log_odds):
            yield self._shortened(f"Log-odds of `{self.event}`", self.log_odds)
        if len(self.axes):
            yield TitledTable("Discriminant axes", self.axes)
            yield self._shortened("Scaling, to unit variance within classes", self.scaling)
        yield from self._canonical_tables()

    def _canonical_tables(self) -> Iterator[TitledTable]:
        if not self.eigenvalues:
            return
        functions = {
            "function": self.raw.columns[1:],
            "eigenvalue": self.eigenvalues,
            "canonical_correlation": self.canonical_correlations,
        }
        yield TitledTable("Canonical functions", pl.DataFrame(functions)[:_MOST_PRINTED_COLUMNS])
        yield self._shortened("Standardised coefficients", self.standardized)
        yield self._shortened("Structure: correlations within classes", self.structure)
        for key, test in self.tests.items():
            yield TitledTable(_TESTS[key], pl.DataFrame([dict(test)]), _FORMATS)
        heading, table = "F to remove", self.f_to_remove
        if len(table) > _MOST_PRINTED_TERMS:
            heading += f" (the {_STRONGEST_TERMS} largest of {len(table):,})"
            table = table.sort("f", descending=True, maintain_order=True)[:_STRONGEST_TERMS]
        if len(table):
            yield TitledTable(heading, table, _FORMATS)

    def _shortened(self, heading: str, table: pl.DataFrame) -> TitledTable:
        if (n_terms := len(self.strengths)) > _MOST_PRINTED_TERMS:
            strongest = np.argsort(-self.strengths, kind="stable")[:_STRONGEST_TERMS]
            intercepts = len(table) - n_terms
            table = table[np.r_[:intercepts, strongest + intercepts]]
            heading += f" (the {len(strongest)} of {n_terms:,} terms that differ most by class)"
        if table.width - 1 > _MOST_PRINTED_COLUMNS:
            heading += f" (the first {_MOST_PRINTED_COLUMNS} of {table.width - 1:,} columns)"
        return TitledTable(heading, table[:, : _MOST_PRINTED_COLUMNS + 1])


def summarize_gaussian(model: Model[GaussianFit]) -> GaussianSummary:
    fit, terms = model.fit, list(model.encoding.schema.names)
    moments, classes = fit.moments, model.classes.tolist()
    names, shares, scaling = [], np.empty(0), np.empty((0, 0))
    if not fit.settings.per_class:
        names, shares, scaling = fit.axes.names, fit.axes.shares, fit.axes.scaling
    estimates = np.empty(0)
    if names and len(classes) == 2 and not fit.settings.has_tails:
        estimates = fit.scoring.plain_coef[0] * (1 if model.event else -1)
    findings = Findings.of(model)
    if findings.canonical and names and (fit.shrinkage or fit.settings.priors is not None):
        findings.notes.append("The canonical functions take no account of priors or shrinkage.")
    notes = [*_opening(model), *findings.notes, *(note.text for note in fit_notes(model))]
    return GaussianSummary(
        title=titled(fit.name, model.encoding.roles.target),
        event=classes[model.event],
        notes=tuple(unsaid(notes)),
        priors=pl.DataFrame(
            {
                "class": classes,
                "rows": moments.rows,
                "weight": model.counts.weights,
                "prior": fit.priors,
            }
        ),
        means=_by_term(terms, [str(label) for label in classes], fit.normals.means),
        axes=pl.DataFrame({"axis": pl.Series(names, dtype=pl.String), "share_of_trace": shares}),
        scaling=_by_term(terms if names else [], names, scaling),
        log_odds=_by_term(["(Intercept)", *terms][: len(estimates)], ["estimate"], estimates[None]),
        transforms=transform_table(model),
        **_canonical_fields(findings, terms),
        strengths=moments.between_shares,
        _names=tuple(quotable(model)),
        _on_tests=tuple(findings.notes),
    )


def _canonical_fields(findings: Findings, terms: list[str]) -> dict[str, Any]:
    found, fields = findings.canonical, dict[str, Any](tests=findings.tests)
    fields["eigenvalues"] = found.eigenvalues.tolist() if found else []
    fields["canonical_correlations"] = found.correlations.tolist() if found else []
    names = [f"LD{axis + 1}" for axis in range(len(fields["eigenvalues"]))]
    for key in ("raw", "standardized", "structure"):
        values = getattr(found, key, np.empty((0, 0)))
        fields[key] = _by_term(terms if found else [], names, values).fill_nan(None)
    removals = [{"term": name, **test} for name, test in findings.removals.items()]
    return fields | {"f_to_remove": pl.DataFrame(removals, {"term": str, **_REMOVAL})}


def transform_table(model: Model[GaussianFit]) -> pl.DataFrame:
    terms, values = [], np.empty((3, 0))
    if (found := model.fit.transform) is not None:
        terms = [model.encoding.schema.names[term] for term in found.terms.tolist()]
        values = np.array([found.origins, found.scales, found.powers])
    return _by_term(terms, ["origin", "scale", "power"], values)


def _opening(model: Model[GaussianFit]) -> list[str]:
    rows = rows_phrase(model.counts, "sampling" if model.has_sampling_weights else "frequency")
    return [
        f"Used {rows} and {counted(model.encoding.schema.width, 'term')}.",
        *row_notes(model.encoding.schema),
        f"The event is `{model.classes[model.event]}`.",
        *training_notes(model.encoding.schema),
    ]


def _by_term(terms: list[str], names: list[str], values: Floats) -> pl.DataFrame:
    header, columns = unused_header("term", names), dict(zip(names, values, strict=True))
    return pl.DataFrame({header: pl.Series(terms, dtype=pl.String), **columns})

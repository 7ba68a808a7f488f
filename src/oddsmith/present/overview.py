"""A model as `fit` and `show` print it: its estimates, its columns and its decision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from oddsmith.design.describe import column_notes
from oddsmith.document.formats import p_value
from oddsmith.document.results import Result
from oddsmith.document.tree import Document, Node, Notes, Section, TitledTable
from oddsmith.errors import counted, listed
from oddsmith.inference.logistic.estimates import FORMATS
from oddsmith.inference.logistic.summary import Summary
from oddsmith.models.decision import Decision
from oddsmith.models.model import Fit, Model
from oddsmith.present.views import view_of

if TYPE_CHECKING:
    from oddsmith.inference.gaussian.left_out import LeaveOneOut
    from oddsmith.model_selection.compare import Comparison

_MOST_COLUMNS = 60
_MOST_PLAIN = 20
_FORMATS = {**FORMATS, "skewness_p_value": p_value, "kurtosis_p_value": p_value}


class Extra(NamedTuple):
    """A further table that was asked for."""

    key: str  # In JSON.
    title: str
    rows: pl.DataFrame
    notes: Sequence[str] = ()


@dataclass(frozen=True, repr=False)
class Overview(Result):
    model: Model[Fit]
    summary: Summary | None = None  # Without one, the model's estimates are shown.
    comparison: "Comparison | None" = None
    left_out: "LeaveOneOut | None" = None
    is_brief: bool = False  # The results alone, without the columns and the decision.
    extras: Sequence[Extra] = ()
    cautions: Sequence[str] = ()  # What must be read before the results.

    @property
    def notes(self) -> Sequence[str]:
        return (self.summary or view_of(self.model).estimates()).notes

    @property
    def document(self) -> Document:
        model, decision = self.model, self.model.decision
        results = self.comparison, self.summary or view_of(model).estimates(), self.left_out
        parts = [result.document for result in results if result is not None]
        nodes = [*self.cautions, *(node for part in parts for node in part.nodes)]
        for extra in self.extras:
            nodes += [TitledTable(extra.title, extra.rows, _FORMATS), Notes(extra.notes)]
        if not self.is_brief:
            nodes.append(Section("Columns", list(self._columns())))
            nodes.append(
                Section("Decision", [decision.describe(model.classes)] if decision else [])
            )
        return Document(nodes, (name for part in parts for name in part.names))

    def to_dict(self) -> dict[str, Any]:
        model, schema, view = self.model, self.model.encoding.schema, view_of(self.model)
        return (self.summary or view.estimates()).to_dict() | {
            "model": view.key,
            "target": model.encoding.roles.target,
            "classes": model.classes.tolist(),
            "event": model.event_label,
            "cautions": list(self.cautions),
            "columns": [note._asdict() for note in column_notes(schema)],
            "rows_dropped": schema.rows_without_target + schema.rows_incomplete,
            "decision": model.decision and _decision(model.decision, model),
            "comparison": self.comparison and self.comparison.to_dict(),
            "leave_one_out": self.left_out and self.left_out.to_dict(),
            **{extra.key: extra.rows.to_dicts() for extra in self.extras},
        }

    def _columns(self) -> Iterator[Node]:
        """How each was read. The notes have told of gaps, and of columns that were left out."""
        schema, roles = self.model.encoding.schema, self.model.encoding.roles
        if schema.left_out or any(column.n_missing for column in schema.columns):
            whole = tuple(replace(column, n_missing=0) for column in schema.columns)
            schema = replace(schema, columns=whole, terms=(), left_out=())
        notes = column_notes(schema)
        if treated := [note._asdict() for note in notes if note.treatment]:
            yield TitledTable("", pl.DataFrame(treated[:_MOST_COLUMNS]))
        if len(treated) > _MOST_COLUMNS:
            yield f"And {counted(len(treated) - _MOST_COLUMNS, 'more column')}: see --json."
        if plain := [note.column for note in notes if not note.treatment]:
            yield f"Used as numbers: {listed(plain, _MOST_PLAIN)}."
        named = roles.weight, roles.offset, roles.trials, roles.sets
        for role, name in zip(("Weights", "Offset", "Trials", "Groups"), named, strict=True):
            if name is not None:
                yield f"{role}: `{name}`."


def _costs(decision: Decision) -> list[list[float | str]]:
    """With its name where a column holds the cost."""
    costs: list[list[float | str]] = decision.costs.tolist()
    for name, cells in zip(
        decision.columns, () if decision.cells is None else decision.cells, strict=True
    ):
        for action, actual in zip(*cells.nonzero(), strict=True):
            costs[action][actual] = name
    return costs


def _decision(decision: Decision, model: Model[Fit]) -> dict[str, Any]:
    return {
        "rule": decision.describe(model.classes),
        "threshold": decision.cutoff,
        "actions": decision.labels(model.classes).tolist(),
        "costs": _costs(decision),
        "priors": None if decision.priors is None else decision.priors.tolist(),
    }

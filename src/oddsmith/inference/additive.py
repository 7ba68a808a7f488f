"""An additive model as tables: the shape of each effect, and the summary of all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.additive import AdditiveFit, Effect
from oddsmith.additive.axes import Axis, Knots
from oddsmith.additive.settings import column_position
from oddsmith.design.columns import Category
from oddsmith.design.describe import training_notes
from oddsmith.design.schema import Schema
from oddsmith.document.results import Result, plain
from oddsmith.document.tree import Document, TitledTable
from oddsmith.errors import ParameterError, counted, listed
from oddsmith.inference.notes import (
    Note,
    quotable,
    recalibration_notes,
    rows_phrase,
    titled,
    unsaid,
)
from oddsmith.inference.wald import quantile
from oddsmith.models.model import Model
from oddsmith.typedefs import Indices, Label

NAME = "Additive logistic regression"
OTHER_LEVELS = "(other levels)"
_MOST_PRINTED = 60
_DAY = 86_400_000  # Milliseconds.


def effect_name(schema: Schema, effect: Effect) -> str:
    return ":".join(schema.column_names[column] for column in effect.columns)


def effect_of(model: Model[AdditiveFit], columns: Sequence[str | int]) -> tuple[Effect, list[int]]:
    """The effect of a column or a pair, and the axis of each column in it."""
    schema = model.encoding.schema
    wanted = tuple(column_position(schema, column, "shape") for column in columns)
    effect = next((e for e in model.fit.effects if e.columns in (wanted, wanted[::-1])), None)
    if effect is None:
        kept = [effect_name(schema, pair) for pair in model.fit.pairs]
        raise ParameterError(
            f"The model has no table for `{columns[0]}` with `{columns[1]}`. "
            f"{f'Its pairs are {listed(kept)}. ' if kept else ''}To have one, list the pair in "
            "`interactions`."
        )
    return effect, [effect.columns.index(column) for column in wanted]


def shape(model: Model[AdditiveFit], columns: Sequence[str | int], level: float) -> pl.DataFrame:
    """The effect of a column or a pair on the event's log-odds, or on each class's score."""
    if not 0 < level < 1:
        raise ParameterError(f"level must be between 0 and 1, like 0.95, not {level!r}.")
    schema, (effect, order) = model.encoding.schema, effect_of(model, columns)
    shown = [shown_slots(schema, model.fit, effect.axes[at]) for at in order]
    picks = np.indices([len(slots) for slots, _ in shown]).reshape(len(shown), -1)
    slots = tuple(shown[at][0][picks[at]] for at in order)
    values, errors = effect.values[:, *slots], effect.errors[:, *slots]
    values = -values if len(values) == 1 and not model.event else values
    margin = quantile(level) * errors * (np.nan if model.recalibration else 1)
    table: dict[str, Any] = {}
    if len(values) > 1:
        classes = np.arange(len(values)).repeat(picks.shape[1])
        table["class"] = pl.Series(model.classes.tolist()).gather(classes)
    for name, (_, labels), rows in zip(("value", "value_2"), shown, picks, strict=False):
        table[name] = labels.gather(np.tile(rows, len(values)))
    numbers = {"effect": values + 0.0, "low": values - margin, "high": values + margin}
    table |= {name: each.ravel() for name, each in numbers.items()}
    return pl.DataFrame(
        table | {"rows": np.tile(effect.rows[slots], len(values))}, nan_to_null=True
    )


def shown_slots(schema: Schema, fit: AdditiveFit, axis: Axis) -> tuple[Indices, pl.Series]:
    """The slots that training rows could reach, and the value of each. That of a gap is null."""
    column, rows = schema.named[schema.column_names[axis.column]], fit.effects[axis.column].rows
    if isinstance(axis, Knots):
        labels = pl.Series([*axis.values.tolist(), None][: axis.size - (not rows[-1])])
        if column.source == "date":
            moments = (labels * _DAY).round().cast(pl.Int64).cast(pl.Datetime("ms"))
            labels = moments if (axis.values % 1).any() else moments.dt.date()
        return np.arange(len(labels)), labels
    assert isinstance(column, Category)
    names: dict[int, str | None] = {}
    for slot, name, weight in zip(axis.slots.tolist(), [*column.levels, None], rows, strict=False):
        if weight:
            names[slot] = OTHER_LEVELS if slot in names else name
    return np.array(list(names), np.intp), pl.Series(list(names.values()), dtype=pl.String)


@dataclass(frozen=True, repr=False, eq=False)
class AdditiveSummary(Result):
    """What an additive model has found. It prints as text and as HTML.

    Attributes
    ----------
    terms : polars.DataFrame
        A row for each variable and pair, the most important first: `term`, `kind`, `importance`
        (the standard deviation of its effect on the log-odds, over the training rows) and `edf`
        (its effective degrees of freedom, of which a straight line has at most 1).

    Examples
    --------
    >>> model = AdditiveLogisticRegression().fit("examples/penguins.csv", "sex")
    >>> model.summary().terms.columns
    ['term', 'kind', 'importance', 'edf']
    """

    title: str
    event: Label
    notes: tuple[str, ...]
    terms: pl.DataFrame
    _names: tuple[object, ...]

    @property
    def document(self) -> Document:
        return Document([self.title, " ".join(self.notes), *self.tables], self._names)

    @property
    def tables(self) -> Iterator[TitledTable]:
        """The tables to show, each under its heading and cut to a readable size."""
        heading = "Effects"
        if len(self.terms) > _MOST_PRINTED:
            heading += f" (the {_MOST_PRINTED} most important of {len(self.terms):,})"
        formats = {"importance": "{:.3f}".format, "edf": "{:.1f}".format}
        yield TitledTable(heading, self.terms.head(_MOST_PRINTED), formats)

    def to_dict(self) -> dict[str, Any]:
        """The notes and the whole table, in values that JSON can hold.

        Returns
        -------
        dict
        """
        heading = {"title": self.title, "event": plain(self.event), "notes": list(self.notes)}
        return heading | {"terms": self.terms.to_dicts()}


def summarize_additive(model: Model[AdditiveFit]) -> AdditiveSummary:
    schema, effects = model.encoding.schema, model.fit.effects
    terms = {
        "term": [effect_name(schema, effect) for effect in effects],
        "kind": [_kind(effect) for effect in effects],
        "importance": [effect.importance for effect in effects],
        "edf": [effect.edf for effect in effects],
    }
    notes = [*_opening(model), *training_notes(schema), *(note.text for note in fit_notes(model))]
    return AdditiveSummary(
        title=titled(NAME, model.encoding.roles.target),
        event=model.event_label,
        notes=tuple(unsaid(notes)),
        terms=pl.DataFrame(terms).sort("importance", descending=True, maintain_order=True),
        _names=tuple(quotable(model)),
    )


def fit_notes(model: Model[AdditiveFit]) -> Iterator[Note]:
    fit, schema = model.fit, model.encoding.schema
    yield from recalibration_notes(model)
    signs = fit.settings.signs(schema)
    for sign, verb in ((1, "falls"), (-1, "rises")):
        if names := [schema.column_names[at] for at in signs if signs[at] == sign]:
            yield Note(
                f"The probability of `{model.event_label}` never {verb} with {listed(names)}."
            )
    if not fit.converged:
        yield Note(fit.unconverged, is_caution=True)


def _opening(model: Model[AdditiveFit]) -> Iterator[str]:
    kind = "sampling" if model.has_sampling_weights else "frequency"
    rows, classes = rows_phrase(model.counts, kind), model.classes.tolist()
    pairs = counted(len(model.fit.pairs), "pair") if model.fit.pairs else "no pairs"
    yield f"Fitted on {rows}, with {pairs}."
    scale = f"log-odds of `{classes[model.event]}`" if len(classes) == 2 else "classes' scores"
    yield f"Importance is the standard deviation of an effect on the {scale}."


def _kind(effect: Effect) -> str:
    axis, *others = effect.axes
    if others or not isinstance(axis, Knots):
        return "pair" if others else "category"
    if axis.is_stepped:
        return "steps"
    values = effect.values[:, :-1]
    line = (axis.values - axis.values[0]) / (np.ptp(axis.values) or 1)
    chord = values[:, :1] + (values[:, -1:] - values[:, :1]) * line
    return "line" if np.abs(values - chord).max() < 1e-8 else "curve"

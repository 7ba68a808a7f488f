"""All that a report says of a model, measured in a way that suits the rows it is given."""

from dataclasses import dataclass, replace
from typing import Self

from oddsmith.design.dataset import Dataset
from oddsmith.design.weights import AmbiguousWeightsError
from oddsmith.errors import OddsmithError
from oddsmith.inference.logistic.summary import Summary
from oddsmith.io.inputs import Inputs
from oddsmith.metrics.evaluate import evaluate_model
from oddsmith.metrics.evaluation import Evaluation
from oddsmith.model_selection.cross_validation import cross_validate
from oddsmith.model_selection.leaks import leak_notes
from oddsmith.models.model import Fit, Model
from oddsmith.notices import collecting
from oddsmith.present.drawing.columns import ModelColumns
from oddsmith.present.drawing.provenance import Provenance, as_fitted, provenance

_FOLDS = 5
_OVERLAPPING = (
    "These rows are not the training set as it was fitted, but seem to overlap with it. So the "
    "model's settings were cross-validated on them."
)
_HELD_OUT = (
    "These rows are not the training set, and show no sign of overlapping with it. A model keeps "
    "no rows, so that cannot be proved; any overlap would flatter the figures."
)
_RECALIBRATED = " So would the rows that the model was recalibrated on."
_NOT_REFITTED = (
    "These seem to be training rows, and a recalibrated model cannot be cross-validated. Make the "
    "report on new rows."
)


@dataclass(frozen=True)
class Review:
    model: Model[Fit]
    columns: ModelColumns
    provenance: Provenance
    evaluation: Evaluation | None  # Never from rows that the scoring fit had seen.
    summary: Summary | None  # For a logistic model, on its training rows.
    notes: tuple[str, ...]  # What the rows are, what was done to them, and what is missing.
    data: Dataset
    leaks: tuple[str, ...]  # On columns that may give the outcome away.

    @classmethod
    def of(
        cls, model: Model[Fit], inputs: Inputs, threads: int = 1, summary: Summary | None = None
    ) -> Self:
        """A `summary` of these rows is shown as it is, and settles what their weights are."""
        if summary is not None and summary.weight_kind is not None:
            inputs = replace(inputs, weight_kind=summary.weight_kind)
        if inputs.y is None:
            inputs = replace(inputs, y=model.encoding.roles.target)
        with collecting():
            data = as_fitted(model, inputs, threads)
            columns = ModelColumns(model, inputs, threads, data)
            origin = provenance(columns, data)
            leaks = tuple(note.text for note in leak_notes(model, data, inputs))
        if origin is Provenance.HELD_OUT:
            with collecting() as notices:
                held = evaluate_model(model, inputs, threads)
            changes = (f"In these rows: {notice}" for notice in notices)
            doubt = _HELD_OUT + _RECALIBRATED * (model.recalibration is not None)
            return cls(model, columns, origin, held, None, (doubt, *changes), data, leaks)
        if model.recalibration is not None:  # Fitting its settings again would give another model.
            return cls(model, columns, origin, None, None, (_NOT_REFITTED,), data, leaks)
        evaluation, notes = None, []
        with collecting():
            try:
                evaluation = cross_validate(model, inputs, _FOLDS, threads)
            except AmbiguousWeightsError:
                raise
            except OddsmithError as error:
                notes.append(f"Cross-validation was not possible. {error}")
            if summary is None and origin is Provenance.TRAINING:
                summary = columns.view.summary(inputs, data=data, threads=threads)
        if evaluation is not None and origin is Provenance.OVERLAPPING:
            notes.append(_OVERLAPPING)
        return cls(model, columns, origin, evaluation, summary, tuple(notes), data, leaks)

    @property
    def weight_kind(self) -> str | None:
        """What the training weights were taken as, if anything depended on it."""
        if self.model.has_sampling_weights:
            return "sampling"
        return None if self.summary is None else self.summary.weight_kind

"""All that a report says of a model, measured in a way that suits the rows it is given."""

from dataclasses import dataclass
from typing import Any

from oddsmith.analysis.drawing.columns import Columns
from oddsmith.analysis.drawing.provenance import Provenance, provenance
from oddsmith.analysis.evaluation import Evaluation, evaluate_model
from oddsmith.analysis.inference import Summary, summarize
from oddsmith.analysis.validation import cross_validate
from oddsmith.data.dataset import Given
from oddsmith.errors import OddsmithError
from oddsmith.models.logistic import LogisticFit
from oddsmith.models.model import Model
from oddsmith.notices import collecting

_FOLDS = 5


@dataclass(frozen=True)
class Review:
    model: Model[Any]
    columns: Columns
    provenance: Provenance
    evaluation: Evaluation | None  # Never from rows that the scoring fit had seen.
    summary: Summary | None  # For a logistic model, on its training rows.
    notes: tuple[str, ...]  # What was done to new rows, and why a part is missing.

    @staticmethod
    def of(model: Model[Any], given: Given, threads: int = 1) -> "Review":
        with collecting() as notices:
            data = model.labelled(given, threads)
        columns, notes = Columns(model, given, threads), []
        with collecting():
            origin, evaluation, summary = provenance(columns), None, None
            if origin is Provenance.HELD_OUT:
                evaluation = evaluate_model(model, data)
                notes += [f"In the held-out rows: {notice}" for notice in notices]
            else:
                folds = int(min(_FOLDS, max(data.counts.weights.min(), 2)))
                try:
                    evaluation = cross_validate(model, given, folds, threads)
                except OddsmithError as error:
                    notes.append(f"Cross-validation was not possible. {error}")
            if origin is Provenance.TRAINING and isinstance(model.fit, LogisticFit):
                try:
                    summary = summarize(model, given, threads=threads)
                except OddsmithError as error:
                    notes.append(f"The estimates have no intervals. {error}")
        return Review(model, columns, origin, evaluation, summary, tuple(notes))

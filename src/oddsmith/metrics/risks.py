"""Risks that come with no model: a vector, a matrix with a column for each class, or a column."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oddsmith.design.dataset import training_data
from oddsmith.design.settings import TermSettings
from oddsmith.errors import DataError, ParameterError, counted, listed
from oddsmith.io.inputs import Inputs, is_dask, is_table
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.metrics.evaluate import evaluate_rows
from oddsmith.metrics.evaluation import Evaluation
from oddsmith.metrics.totals import Forecast, Scored, given_forecast
from oddsmith.typedefs import Label


def evaluate_risks(risks: Any, inputs: Inputs, event: Label | None, threads: int) -> Evaluation:
    """`inputs.X` is the table in which any names are looked up, or None."""
    if inputs.offset is not None:
        raise ParameterError("Given probabilities take no offset. Leave it out.")
    if inputs.y is None:
        raise DataError("y is None. Give the labels: evaluate(probabilities, y=labels).")
    terms = TermSettings(weight_kind=inputs.weight_kind or "auto")
    if isinstance(risks, str):
        if not is_table(inputs.X):
            raise DataError(
                f"`{risks}` is taken as a column of risks, so X must be the table that holds it. "
                "To judge a saved model, pass oddsmith.load(path)."
            )
        terms = replace(terms, features=(risks,), missing="raise")
    elif inputs.X is not None:
        raise ParameterError("Given probabilities need no X: evaluate(probabilities, y=labels).")
    else:
        inputs = replace(replace(inputs, X=risks), X=_as_matrix(risks))  # The first checks indexes.
    data = training_data(inputs, terms, threads, _implied_classes(inputs))
    classes, width = data.encoding.classes, data.width
    if isinstance(risks, str) and (width != 1 or data.encoding.schema.categories):
        raise DataError(f"`{risks}` must hold probabilities, as numbers that vary.")
    if max(width, 2) != len(classes):
        raise DataError(
            f"The probabilities have {counted(width, 'column')}, and y has the classes "
            f"{listed(classes)}. Give a column for each in that order or, of two, the event's."
        )
    position = data.encoding.event(event)
    scored = Scored(data.rows, partial(_forecast, position))
    return evaluate_rows(scored, data.counts, classes, position, inputs, terms.weight_kind, threads)


def _as_matrix(risks: Any) -> Any:
    try:
        values = risks if is_dask(risks) else np.asarray(risks, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"The probabilities must be numbers: {error}.") from None
    if isinstance(values, np.ndarray) and (gaps := np.argwhere(np.isnan(values))).size:
        raise DataError(f"Row {gaps[0, 0]} has no probability. Remove it, with its label.")
    if values.ndim != 1:
        return values
    return values.to_frame() if hasattr(values, "to_frame") else values[:, None]


def _implied_classes(inputs: Inputs) -> list[Any] | None:
    """Labels that are all 0, or all 1, imply the other class."""
    if isinstance(inputs.y, str) or is_dask(inputs.y) or inputs.trials is not None:
        return None
    y = np.asarray(inputs.y)
    if y.dtype.kind in "biuf" and y.size and y.min() == y.max() and y.max() in (0, 1):
        return list(np.array([0, 1], y.dtype))
    return None


def _forecast(event: int, block: Block) -> Forecast:
    values = np.asarray(block.x.array(), np.float64)
    valid = ((values >= 0) & (values <= 1)).all(axis=1)
    if (is_matrix := values.shape[1] > 1) and valid.all():
        valid = np.abs(values.sum(axis=1) - 1) < 1e-3
    if not valid.all():
        row = int(valid.argmin())
        raise DataError(
            f"Row {block.start + row} has {', '.join(f'{v:g}' for v in values[row])}, and "
            f"probabilities lie from 0 to 1{' and sum to 1' * is_matrix}. Convert percentages, "
            "log-odds or points first."
        )
    if not is_matrix:
        values = np.hstack([1 - values, values] if event else [values, 1 - values])
    return given_forecast(replace(block, x=Dense.of(values + 0.0)))  # No −0, which sorts wrongly.

"""Whether some rows are those that a model was fitted on, overlap with them, or are new to it.

A model holds no rows, so this goes by what it does hold. Its training rows give back its class
counts and its likelihood or class means. A part of them, or a table that contains them, tends to
hit the exact least and greatest training values of columns in which those values are rare.
"""

from enum import Enum
from functools import partial

import numpy as np

from oddsmith.design.columns import Number
from oddsmith.design.dataset import Dataset
from oddsmith.errors import DataError
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.block import Block
from oddsmith.models.model import Fit, Model
from oddsmith.notices import collecting
from oddsmith.present.drawing.columns import ModelColumns, project
from oddsmith.typedefs import Floats

_MOST_COLUMNS = 40
_SAMPLE = 2000  # Rows, from which to tell how finely a column is measured.
_FEWEST_VALUES = 10  # In a coarser column, new rows hit the extremes too.
_RARE = 2  # Rows.
# The rare extremes that must be hit: by rows that hit all extremes, and by rows that pass none.
_MARKS_IF_ALL, _MARKS_IF_WITHIN = 1, 2


class Provenance(Enum):
    TRAINING = "training"
    OVERLAPPING = "overlapping"
    HELD_OUT = "unknown"  # No overlap shows, which is no proof: do not call such rows held out.


def known_overlap(model: Model[Fit], inputs: Inputs, threads: int) -> str | None:
    """The value of the rows' `Provenance`, or None where they show no sign of overlap."""
    with collecting():
        data = as_fitted(model, inputs, threads)
        found = provenance(ModelColumns(model, inputs, threads, data), data)
    return None if found is Provenance.HELD_OUT else found.value


def as_fitted(model: Model[Fit], inputs: Inputs, threads: int) -> Dataset:
    try:
        return model.labelled(inputs, threads, as_fitted=True)
    except DataError:  # New rows need not have the column of weights.
        return model.labelled(inputs, threads)


def provenance(columns: ModelColumns, data: Dataset) -> Provenance:
    """Of the rows that `columns` was given, of which `data` is the encoding."""
    model = columns.model
    if model.is_fitted_on(data):
        return Provenance.TRAINING
    # The same rows under other weights give nothing back but their number.
    reweighted = np.array_equal(data.counts.rows, model.counts.rows) and not np.allclose(
        data.counts.weights, model.counts.weights
    )
    return Provenance.OVERLAPPING if reweighted or _hits_extremes(columns) else Provenance.HELD_OUT


def _hits_extremes(columns: ModelColumns) -> bool:
    features = [f for f in columns.features.values() if isinstance(f, Number)][:_MOST_COLUMNS]
    if not features or columns.rows is None:
        return False
    directions = columns.directions(features)
    ends = np.array([(feature.low, feature.high) for feature in features])
    sample = columns.points(directions, np.zeros(directions.shape[1]), _SAMPLE)
    assert sample is not None
    distinct = np.array([len(np.unique(values)) for values in sample.values])
    hits, beyond = columns.rows.sum(partial(_count_extremes, directions, ends))
    # No new row repeats a long decimal in a column that has no ties.
    is_long = np.array([[float(f"{end:.5g}") != end for end in pair] for pair in ends])
    is_long &= (ends % 1 != 0) & (distinct >= 0.99 * len(sample.y))[:, None]
    if (is_long & (hits > 0)).any():
        return True
    hits, beyond = hits[distinct >= _FEWEST_VALUES], beyond[distinct >= _FEWEST_VALUES]
    marks = np.count_nonzero((hits > 0) & (hits <= _RARE))
    contains = hits.all() and columns.rows.n_rows > columns.model.counts.rows.sum()
    within = not beyond.any()
    return bool((contains and marks >= _MARKS_IF_ALL) or (within and marks >= _MARKS_IF_WITHIN))


def _count_extremes(directions: Floats, ends: Floats, block: Block) -> Floats:
    """2 × columns × 2: the rows at each column's two ends, and the rows beyond them."""
    values = project(block.x, directions, np.zeros(block.x.n_terms))[:, block.weights() > 0]
    low, high = ends.T[..., None]
    masks = [[values == low, values == high], [values < low, values > high]]
    return np.array([[mask.sum(axis=1) for mask in pair] for pair in masks], float).swapaxes(1, 2)

"""The probabilities along one column: its partial dependence, averaged over real rows.

Friedman (2001), Greedy function approximation, Annals of Statistics 29, section 8.2.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.design.columns import Category, Feature
from oddsmith.design.raw_design import raw_columns
from oddsmith.errors import OddsmithError
from oddsmith.inference.logistic.covariates import shown
from oddsmith.inference.logistic.summary import Summary
from oddsmith.matrix.block import stack
from oddsmith.matrix.rows import Rows
from oddsmith.models.model import Fit, Model
from oddsmith.notices import collecting
from oddsmith.present.drawing.columns import ModelColumns, some_rows
from oddsmith.present.drawing.slices import PlotRange
from oddsmith.typedefs import Floats

_MOST_LEVELS = 15
_POINTS = 40
_FEWEST_ROWS, _MOST_ROWS = 10, 2000
_MOST_CELLS = 500_000  # Rows × terms to average over.
_MOST_WITH_BAND = 2_000_000  # The same. A band needs all the training rows.


@dataclass(frozen=True)
class Response:
    """One line for the event of two classes, or else one for each class."""

    values: Floats  # Numbers, or the positions of levels.
    probabilities: Floats  # lines × values
    band: Floats | None  # (low, high) × lines × values
    note: str  # What became of the other columns.


def response(columns: ModelColumns, feature: Feature, summary: Summary | None) -> Response:
    """A category is shown by its commonest levels. A summary gives the band."""
    model, rows = columns.model, columns.rows
    if isinstance(feature, Category):
        commonest = np.argsort(np.negative(feature.shares), kind="stable")[:_MOST_LEVELS]
        values = np.sort(commonest).astype(np.float64)
    else:
        values = PlotRange.of(feature, margin=0).grid(_POINTS)
    lines = [model.event] if len(model.classes) == 2 else list(range(len(model.classes)))
    if rows is None:
        note = columns.held_note * (len(columns.features) > 1) + " Offset 0." * model.fit.has_offset
        found = model.probabilities(model.rows(columns.made_up({feature.name: values})))
        return Response(values, found.T[lines], None, note.strip())
    note = "Averaged over the rows." * (len(columns.features) > 1 or model.fit.has_offset)
    if summary is not None and (risks := _risks(summary, model, feature, values)) is not None:
        return Response(values, risks[0], risks[1:], note)
    return Response(values, _averaged(columns, rows, feature, values)[lines], None, note)


def prior_factors(model: Model[Fit], weights: Floats) -> Floats:
    """What weights classes of these sizes to the priors of the model's decision, if it has any."""
    if model.decision is None or model.decision.priors is None or not weights.all():
        return np.ones(len(weights))
    return model.decision.priors / weights


def _risks(summary: Summary, model: Model[Fit], feature: Feature, values: Floats) -> Floats | None:
    """(estimate, low, high) × lines × values, where the summary's intervals are the model's."""
    is_large = model.counts.rows.sum() * model.encoding.schema.width > _MOST_WITH_BAND
    if is_large or model.scorer is not model.fit or not summary.terms["std_error"].count():
        return None
    try:
        table = summary.risks(feature.name, [shown(feature, value) for value in values])
    except OddsmithError:
        return None
    found = table.select("estimate", "low", "high").to_numpy().reshape(len(values), -1, 3).T
    return None if np.isnan(found).any() else found


def _averaged(columns: ModelColumns, rows: Rows, feature: Feature, values: Floats) -> Floats:
    """Classes × values. The rows keep their gaps, offsets and weights."""
    model, schema = columns.model, columns.schema
    wanted = np.clip(_MOST_CELLS // max(schema.width, 1), _FEWEST_ROWS, _MOST_ROWS)
    block = stack(list(rows.map(partial(some_rows, wanted / rows.n_rows))))
    if not block.n_rows:  # Nearly all weights are 0.
        block = stack(list(rows.map(partial(some_rows, 1.0))))
    raw, given = raw_columns(schema, block), {}
    for at, (name, own) in enumerate(columns.features.items()):
        given[name] = raw[name].values.astype(np.float64)
        if block.missing is not None:
            given[name][block.missing[at]] = np.nan
        if isinstance(own, Category):
            given[name][given[name] == len(own.levels)] = np.nan
    sizes = np.bincount(block.codes, block.weights(), len(model.classes)).astype(np.float64)
    weights = block.weights() * prior_factors(model, sizes)[block.codes]
    means, step = [], max(_MOST_CELLS // (block.n_rows * len(given)), 1)
    for start in range(0, len(values), step):
        count = len(part := values[start : start + step])
        varied = {name: np.tile(column, count) for name, column in given.items()}
        inputs = columns.made_up(varied | {feature.name: part.repeat(block.n_rows)})
        if block.offset is not None:
            inputs = replace(inputs, offset=np.tile(block.offset, count))
        with collecting():  # Rows that share one value are no batch to warn of.
            found = model.probabilities(model.rows(inputs))
        means.append(np.average(found.reshape(count, block.n_rows, -1), 1, weights))
    return np.concatenate(means).T

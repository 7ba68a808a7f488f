"""Crude odds ratios: the same kind of fit and of errors, with one column alone."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.design.columns import Cleaned, Feature
from oddsmith.design.dataset import Dataset
from oddsmith.design.schema import Schema
from oddsmith.design.terms.plain import plain_terms
from oddsmith.inference.covariance import covariance
from oddsmith.inference.fitted import Fitted
from oddsmith.inference.odds_ratios import OddsRatios
from oddsmith.inference.predictors import Predictors, Reader, rebuilt, stored
from oddsmith.inference.uneven_weights import allowing_for_weights
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.rows import changed
from oddsmith.models.model import Model
from oddsmith.models.spec import Run
from oddsmith.notices import collecting


def crude(adjusted: OddsRatios, feature: Feature) -> OddsRatios | None:
    """From the model's rows in which the column is known, if those hold every class. It keeps its
    own curve or transform, and any offset, but no penalty."""
    whole, known = adjusted.fitted, adjusted.known
    model, own = whole.model, [t for t, _ in known.spans if {*t.columns} == {feature.name}]
    alone = (replace(feature, n_missing=0),)
    schema = Schema(alone, tuple(own or plain_terms(alone)))
    assert known.rows is not None
    rows = changed(known.rows, partial(_alone, schema, known.reader(feature.name)))
    counts = rows.sum(partial(ClassCounts.of, n_classes=len(model.classes)))
    if not counts.rows.all():
        return None
    options = replace(model.encoding.options, missing="indicator", weight_kind=whole.weight_kind)
    if whole.weight_kind == "ambiguous":
        options = replace(options, weight_kind="auto")
    encoding = replace(model.encoding, schema=schema, options=options)
    data = Dataset(encoding, rows, counts, has_offset=model.fit.has_offset)
    plain = replace(model.fit.settings, C=math.inf, l1_ratio=0.0, on_separation="shrink")
    with collecting():  # A separated level shows in the table.
        fit = plain.fit(data, Run(whole.threads))
        fitted = Fitted(fit, data, Model(encoding, counts, model.event, fit), whole.weight_kind)
        errors = None
        if adjusted.covariance and not fitted.without_errors:
            errors = allowing_for_weights(fitted, covariance(fitted, adjusted.covariance.kind))
    return OddsRatios(fitted, errors, adjusted.level, adjusted.interval, Predictors(schema))


def _alone(schema: Schema, reader: Reader, block: Block) -> Block:
    (values, is_known), (feature,) = reader(block), schema.columns
    weight = block.weight
    if not is_known.all():
        values, weight = (
            np.where(is_known, values, getattr(feature, "low", 0)),
            block.weights() * is_known,
        )
    x = rebuilt(schema, {feature.name: Cleaned(stored(feature, values))}, block.n_rows, "a row")
    return replace(block, x=x, weight=weight, missing=None)

"""Crude odds ratios: the same kind of fit and of errors, with one column alone."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.design.columns import Cleaned, Feature
from oddsmith.design.dataset import Dataset
from oddsmith.design.raw_design import rebuilt, stored
from oddsmith.design.schema import Schema
from oddsmith.design.terms.plain import plain_terms
from oddsmith.inference.logistic.covariance import covariance
from oddsmith.inference.logistic.covariates import ColumnReader, Covariates
from oddsmith.inference.logistic.few_clusters import restored
from oddsmith.inference.logistic.fitted import Fitted
from oddsmith.inference.logistic.odds_ratios import OddsRatios
from oddsmith.inference.logistic.pooling import PooledFitted, about, rubin
from oddsmith.inference.logistic.uneven_weights import allowing_for_weights, with_fewer_degrees
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.rows import Rows, changed
from oddsmith.models.model import Model
from oddsmith.models.spec import Run
from oddsmith.notices import collecting


def crude(adjusted: OddsRatios, feature: Feature) -> OddsRatios | None:
    """Pooled over the column's imputations, or else from the rows in which it is known."""
    whole = adjusted.fitted
    if not (isinstance(whole, PooledFitted) and feature.name in whole.imputations.cases.gaps):
        assert adjusted.known.rows is not None
        return _on_rows(adjusted, feature, adjusted.known.rows)
    cases, draws = whole.imputations.cases, whole.imputations.draws
    origin, estimates, fits = None, [], []
    for draw in draws:
        one = _on_rows(adjusted, feature, cases.stacked([draw], cases.schema.raw), is_pooled=True)
        assert one is not None
        origin = one.fitted.problem.origin if origin is None else origin
        fits.append(one.fitted.fit)
        estimates += [about(origin, one.fitted, one.covariance)] if one.covariance else []
    assert one is not None
    separated = tuple(sorted({term for fit in fits for term in fit.separated}))
    fit = replace(fits[-1], coef=np.mean([fit.coef for fit in fits], axis=0), separated=separated)
    fitted = replace(one.fitted, fit=fit, model=replace(one.fitted.model, fit=fit))
    df = max(cases.block.n_rows - int(one.fitted.free.sum()), 1)
    errors = rubin(estimates, df) if len(estimates) == len(draws) else None
    return replace(one, fitted=fitted, covariance=errors)


def _on_rows(
    adjusted: OddsRatios, feature: Feature, given: Rows, *, is_pooled: bool = False
) -> OddsRatios | None:
    """None if they lack a class. It keeps its own curve or transform, and any offset, but no
    penalty."""
    whole, known = adjusted.fitted, adjusted.known
    model, own = whole.model, [t for t, _ in known.spans if {*t.columns} == {feature.name}]
    alone = (replace(feature, n_missing=0),)
    schema = Schema(alone, tuple(own or plain_terms(alone)))
    rows = changed(given, partial(_alone, schema, known.reader(feature.name)))
    counts = ClassCounts.over(rows, len(model.classes))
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
            allowing = with_fewer_degrees if is_pooled else allowing_for_weights
            errors = allowing(fitted, covariance(fitted, adjusted.covariance.kind))
            errors = restored(fitted, errors) if adjusted.interval == "satterthwaite" else errors
    return OddsRatios(fitted, errors, adjusted.level, adjusted.interval, Covariates(schema))


def _alone(schema: Schema, reader: ColumnReader, block: Block) -> Block:
    (values, is_known), (feature,) = reader(block), schema.columns
    weight = block.weight
    if not is_known.all():
        values, weight = (
            np.where(is_known, values, getattr(feature, "low", 0)),
            block.weights() * is_known,
        )
    x = rebuilt(schema, {feature.name: Cleaned(stored(feature, values))}, block.n_rows)
    return replace(block, x=x, weight=weight, missing=None)

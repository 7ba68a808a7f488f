"""Rows that no table holds, in the form that a user would pass them."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from oddsmith.design.columns import Feature, Number
from oddsmith.io.inputs import Inputs
from oddsmith.models.model import Fit, Model
from oddsmith.typedefs import Floats

_MICROSECONDS_A_DAY = 86_400_000_000


def made_up(model: Model[Fit], values: Floats) -> Inputs:
    """From raw columns × rows of numbers and levels' positions. NaN is a gap, the position
    after the last an unseen level, and any offset 0."""
    schema = model.encoding.schema
    offset = np.zeros(values.shape[1]) if model.fit.has_offset else None
    if schema.takes_arrays:
        return Inputs(values.T, offset=offset)
    features: Iterable[Feature] = schema.columns
    return Inputs(pl.DataFrame(list(map(as_given, features, values))), offset=offset)


def as_given(feature: Feature, values: Floats) -> pl.Series:
    given = pl.Series(feature.name, values, nan_to_null=True)
    if isinstance(feature, Number):
        if feature.source != "date":
            return given
        return (given * _MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime("us"))
    unseen = max(feature.levels, key=len) + "?" if feature.source != "number" else "-9.87654321e300"
    levels = pl.Series(feature.name, [*feature.levels, unseen]).gather(given.cast(pl.Int64))
    if feature.source == "number":
        return levels.cast(pl.Float64)
    return levels == "True" if feature.source == "boolean" else levels

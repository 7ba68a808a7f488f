"""The average training row of a linear model, and how the rows vary about it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.design.arrays import checked_bounds
from oddsmith.design.dataset import Dataset
from oddsmith.kernels.column_sums import column_powers
from oddsmith.matrix.block import Block
from oddsmith.matrix.column_stats import ColumnStats, origin_for, power_sums
from oddsmith.matrix.dense import Dense
from oddsmith.typedefs import Floats, Indices

_MOST_JOINT = 512


class TermMoments(NamedTuple):
    mean: Floats
    variance: Floats
    covariance: Floats | None = None  # Of a formula's numeric terms, which may share a column.


def term_moments(data: Dataset) -> TermMoments:
    schema, rows = data.encoding.schema, data.rows
    origin = origin_for(data.bounds or schema.ranges or checked_bounds(rows))
    stats = ColumnStats.from_sums(rows.sum(partial(_power_sums, origin)), origin)
    if schema.is_raw or not 1 < len(terms := schema.layout.number_terms) <= _MOST_JOINT:
        return TermMoments(stats.mean, stats.variance)
    products = rows.sum(partial(_products, terms, stats.mean[terms]))
    return TermMoments(stats.mean, stats.variance, products / stats.total)


def _power_sums(origin: Floats, block: Block) -> Floats:
    """Every fit pays for these, so a plain array takes one pass, and not two."""
    if type(x := block.x) is Dense and block.weight is None and len(origin):
        values, start = x.for_kernels()
        if values.flags.c_contiguous:
            return column_powers(values[start : start + x.n_rows].ravel(), origin)
    return power_sums(block, origin)


def _products(terms: Indices, mean: Floats, block: Block) -> Floats:
    return np.asarray(block.x.choose(terms).sandwich(block.weights(), mean)[1:, 1:])

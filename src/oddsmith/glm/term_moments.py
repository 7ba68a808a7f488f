"""The average training row of a linear model, and how the rows vary about it."""

from functools import partial
from typing import NamedTuple

from oddsmith.design.arrays import checked_bounds
from oddsmith.design.dataset import Dataset
from oddsmith.matrix.basis import gram_of_terms
from oddsmith.matrix.column_stats import ColumnStats, origin_for
from oddsmith.matrix.scan import scan_of
from oddsmith.typedefs import Floats

_MOST_JOINT = 512


class TermMoments(NamedTuple):
    mean: Floats
    variance: Floats
    covariance: Floats | None = None  # Of a formula's numeric terms, which may share a column.


def term_moments(data: Dataset) -> TermMoments:
    schema, rows = data.encoding.schema, data.rows
    if scan := scan_of(rows):
        stats = scan.stats
    else:
        bounds = data.bounds or schema.ranges or checked_bounds(rows)
        stats = ColumnStats.of(rows, origin_for(bounds))
    if schema.is_raw or not 1 < len(terms := schema.layout.number_terms) <= _MOST_JOINT:
        return TermMoments(stats.mean, stats.variance)
    products = rows.sum(partial(gram_of_terms, terms, stats.mean[terms]))[1:, 1:]
    return TermMoments(stats.mean, stats.variance, products / stats.total)

"""Learning each raw column's axis from the training rows."""

import math

import numpy as np

from oddsmith.additive.axes import Axis, Knots, Levels, Reader
from oddsmith.design.columns import Category
from oddsmith.design.dataset import Dataset
from oddsmith.design.knots import knots_of, round_between, spread
from oddsmith.design.schema import Schema
from oddsmith.design.terms.plain import MissingIndicator
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.histogram import Histogram, histograms
from oddsmith.typedefs import Floats, Indices

_FEWEST_KNOTS, _MOST_KNOTS = 8, 64
_ALL_KNOTS = 30_000  # Of all columns and predictors, unless that leaves too few.
_DISCRETE, _REPEATS = 2.5, 30  # So many times the knots, if each has so many cases on average.
_MOST_STEPS = 8
_BINS_PER_KNOT = 3


def learn_reader(data: Dataset, *, stepped: bool) -> Reader:
    schema = data.encoding.schema
    columns, places = list(schema.columns), places_of(schema)
    numbers = {at: each for at, each in enumerate(columns) if not isinstance(each, Category)}
    dense = np.searchsorted(schema.layout.number_terms, places[list(numbers)])
    ranges = Bounds(
        *np.array([(each.low, each.high) for each in numbers.values()]).reshape(-1, 2).T
    )
    count = _knot_count(data, len(numbers))
    sources = np.column_stack([dense, list(numbers)]).astype(np.intp)
    found = iter(histograms(data.rows, sources, ranges, _BINS_PER_KNOT * count))
    axes: list[Axis] = []
    for at, column in enumerate(columns):
        if isinstance(column, Category):
            axes.append(Levels(at, np.arange(len(column.levels) + 2)))
        elif stepped:
            axes.append(Knots(at, _edges(next(found), min(count, _MOST_STEPS)), True))
        else:
            histogram = next(found)
            bins = len(histogram.weights)
            is_discrete = bins <= _DISCRETE * count and histogram.weights.sum() >= _REPEATS * bins
            axes.append(Knots(at, knots_of(histogram, bins if is_discrete else count)))
    return Reader(axes, places)


def places_of(schema: Schema) -> Indices:
    """Where each raw column begins in a plain design."""
    if schema.takes_arrays:
        return np.arange(schema.width)
    starts = (span.start for term, span in schema.spans if not isinstance(term, MissingIndicator))
    return np.fromiter(starts, np.intp)


def _knot_count(data: Dataset, n_numbers: int) -> int:
    weights = data.counts.weights
    wanted = math.sqrt(weights.sum() - weights.max()) / 1.5
    allowed = _ALL_KNOTS / max(n_numbers * (len(weights) - 1), 1)
    return int(max(min(wanted + 1e-6, allowed, _MOST_KNOTS), _FEWEST_KNOTS))


def _edges(histogram: Histogram, count: int) -> Floats:
    """The least value, then a round edge about each of some quantiles."""
    weights, low, high = histogram
    if len(weights) <= count:
        bands = list(zip(high[:-1], low[1:], strict=True))
    else:
        marks = spread(weights, 3 * count + 1)
        bands = [(high[a], low[b]) for a, b in zip(marks[2::3], marks[4::3], strict=False)]
        bands += [(high[0], low[1])] if weights[0] > weights.sum() / count else []
    edges = [round_between(float(a), float(b)) for a, b in bands]
    return np.unique([low[0] if len(low) else 0.0, *edges])

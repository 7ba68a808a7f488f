"""A scorecard's table. Its points come from scoring made-up rows, so they are the score's own."""

import math
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.additive.axes import Axis, Knots
from oddsmith.design.columns import Category, Feature, Number
from oddsmith.design.settings import ALLOWS_NAN
from oddsmith.design.terms.product import Expression, Product
from oddsmith.errors import ParameterError
from oddsmith.explain.averages import middle
from oddsmith.explain.made_up import made_up
from oddsmith.explain.points import PointScale
from oddsmith.explain.sums import TableSum
from oddsmith.matrix.block import Block
from oddsmith.notices import collecting
from oddsmith.typedefs import Floats

MOST_CELLS = 100_000  # Of one pair's table.
_SLACK = 0.25  # Ticks, by which a curve may leave the line between two of its rows.
_FINE, _COARSE = 200, 6  # Round values, for finding a curve's bends, and along a line or a pair.
_TYPES = {"at": pl.Float64, "points": pl.Float64, "per_unit": pl.Float64}
_SCHEMA = dict.fromkeys(("variable", "kind", "value"), pl.String) | _TYPES


class _Mark(NamedTuple):
    """A value of a column, at which points are listed."""

    kind: str
    text: str
    value: float  # As `made_up` takes it.
    at: float | None = None


def points_table(points: PointScale) -> pl.DataFrame:
    lines = [("base", "base", "every row", None, points.base / points.ticks, None)]
    own = [line for at in range(len(points.explainer.sum.names)) for line in _lines(points, at)]
    table = pl.DataFrame([*lines, *own], _SCHEMA, orient="row")
    if points.explainer.model.fit.has_offset:
        line = points.explainer.names[-1], "line", "0", 0.0, 0.0, points.slope / points.ticks
        table = table.vstack(pl.DataFrame([line], _SCHEMA, orient="row"))
    return table if points.decimals else table.cast({"points": pl.Int64})


def _lines(points: PointScale, variable: int) -> Iterator[tuple[Any, ...]]:
    own = points.explainer.sum
    name, columns, names = own.names[variable], own.columns[variable], own.schema.column_names
    marks = [_marks(points, variable, column) for column in columns]
    if (size := math.prod(map(len, marks))) > MOST_CELLS:
        raise ParameterError(
            f"The table of `{name}` would have {size:,} lines, and the limit is {MOST_CELLS:,}. "
            "Group its levels. `score` works without the table."
        )
    cells = list(product(*marks))
    found = _contributions(points, variable, np.array([[m.value for m in c] for c in cells]).T)
    rounded = (points.rounded(found) / points.ticks).tolist()
    if len(columns) != 1:
        for cell, value in zip(cells, rounded, strict=True):
            text = "; ".join(f"{names[at]} {m.text}" for at, m in zip(columns, cell, strict=True))
            yield name, "pair", text, None, value, None
        return
    if count := sum(mark.kind == "curve" for mark in marks[0]):
        x, y = np.array([mark.value for mark in marks[0][:count]]), found[:count] * points.slope
        kept, kind = _bends(x, y), "curve" if count > 1 else "level"
        if count > 2 and np.abs(np.interp(x, x[[0, -1]], y[[0, -1]]) - y).max() < 1e-6:
            coarse = _round_values(own.schema.named[names[columns[0]]], _COARSE)
            kept = np.flatnonzero(np.isin(x, coarse)).tolist() or kept
            kind = "curve" if isinstance(own, TableSum) else "line"
        slopes = np.diff(y[kept]) / np.diff(x[kept])
        last = 0.0 if isinstance(own, TableSum) else None  # Past its last knot, it is flat.
        last = (y[-1] - y[0]) / (x[-1] - x[0]) / points.ticks if kind == "line" else last
        for at, slope in zip(kept, [*(slopes / points.ticks).tolist(), last], strict=True):
            yield name, kind, marks[0][at].text, x[at], rounded[at], slope
    for mark, value in zip(marks[0][count:], rounded[count:], strict=True):
        yield name, mark.kind, mark.text, mark.at, value, None


def _contributions(points: PointScale, variable: int, values: Floats) -> Floats:
    """A variable's, where its columns have these values and the others are typical."""
    explainer, model = points.explainer, points.explainer.model
    typical = [
        middle(column) if isinstance(column, Number) else np.argmax(column.shares)
        for column in model.encoding.schema.columns
    ]
    rows = np.tile(np.array(typical, np.float64)[:, None], values.shape[1])
    rows[list(explainer.sum.columns[variable])] = values

    def part(block: Block) -> Floats:
        return np.array(explainer.split(block).parts[variable])

    with collecting():
        return np.concatenate(list(model.rows(made_up(model, rows)).map(part)))


def _marks(points: PointScale, variable: int, column: int) -> list[_Mark]:
    own = points.explainer.sum
    schema, columns = own.schema, own.columns[variable]
    feature, axis = schema.named[schema.column_names[column]], None
    if isinstance(own, TableSum):
        axis = own.fit.effects[variable].axes[columns.index(column)]
    if isinstance(feature, Category):
        marks = [_Mark("level", level, at) for at, level in enumerate(feature.levels)]
        if feature.source != "boolean" and len(columns) == 1:
            marks.append(_Mark("level", "any other", len(marks)))
    elif steps := _steps(feature, axis) or _cuts(points, feature):
        marks = steps
    else:
        knots = axis.values if isinstance(axis, Knots) else None
        values = _curve_values(feature, knots, is_alone=len(columns) == 1)
        marks = [_Mark("curve", _shown(feature, value), value) for value in values.tolist()]
    takes_gaps = not schema.takes_arrays and (not schema.from_array or schema.on_gap in ALLOWS_NAN)
    if takes_gaps and schema.on_gap != "raise" and (len(columns) == 1 or feature.n_missing):
        is_fixed = points.explainer.bearers is None
        marks.append(_Mark("gap", "missing" if is_fixed else "missing (typically)", np.nan))
    return marks


def _steps(feature: Number, axis: Axis | None) -> list[_Mark]:
    if not (isinstance(axis, Knots) and axis.is_stepped):
        return []
    starts = axis.values.tolist()
    edges = [_shown(feature, edge) for edge in starts[1:]]
    texts = ["any"]
    if edges:
        inner = [f"{low} to under {high}" for low, high in pairwise(edges)]
        texts = [f"under {edges[0]}", *inner, f"{edges[-1]} and over"]
    ats = [None, *starts[1:]]
    return [_Mark("step", *mark) for mark in zip(texts, starts, ats, strict=True)]


def _cuts(points: PointScale, feature: Number) -> list[_Mark]:
    """The intervals of a column that the formula only cuts."""
    factors = {
        factor
        for term in points.explainer.sum.schema.terms
        if isinstance(term, Product)
        for factor in term.factors
        if feature.name in factor.columns
    }
    forms = {(f.program, f.bins) if isinstance(f, Expression) else ((), ()) for f in factors}
    program, bins = forms.pop() if len(forms) == 1 else ((), ())
    edges = [step.value for step in program if step.value is not None]
    if not bins or len(program) != 4 * len(bins) - 5:  # Three steps test an edge, and one adds.
        return []
    inside = [min(feature.low, edges[0] - 1), *((a + b) / 2 for a, b in pairwise(edges))]
    inside.append(max(feature.high, edges[-1] + 1))
    return [_Mark("step", *mark) for mark in zip(bins, inside, [None, *edges], strict=True)]


def _curve_values(feature: Number, knots: Floats | None, *, is_alone: bool) -> Floats:
    low, high = feature.low, feature.high
    if not is_alone:
        return _round_values(feature, _COARSE) if knots is None else _short(feature, knots)
    grids = [_round_values(feature, _FINE), _round_values(feature, _COARSE)]
    near = (high - low) * np.geomspace(1e-6, 1e-2, 25)  # A logarithm bends most at an end.
    bends = np.r_[low, high, low + near, high - near] if knots is None else knots
    found = np.unique(np.concatenate([*grids, _short(feature, bends)]))
    inside = found[(found >= low) & (found <= high)] if knots is None else found
    return inside if len(inside) else np.array([low])


def _short(feature: Number, values: Floats) -> Floats:
    """To four digits, or as many as keep each well apart from the next."""
    values = np.unique(values)
    if feature.source == "date":
        return np.unique(values.round())
    room = np.minimum(np.diff(values, prepend=-np.inf), np.diff(values, append=np.inf))
    unit = np.minimum(np.maximum(np.abs(values), 1e-300) / 1000, room / 10)
    places = (-np.floor(np.log10(np.maximum(unit, 1e-300)))).astype(int).tolist()
    return np.unique([round(v, place) for v, place in zip(values.tolist(), places, strict=True)])


def _round_values(feature: Feature, count: int) -> Floats:
    """Up to about so many multiples of 1, 2 or 5 times a power of ten, in the training range."""
    assert isinstance(feature, Number)
    if feature.high <= feature.low:
        return np.array([feature.low])
    least = max((feature.high - feature.low) / count, feature.source == "date")
    power = math.floor(math.log10(least))
    step = next(size for size in (1, 2, 5, 10) if size * 10.0**power >= least) * 10.0**power
    multiples = range(math.ceil(feature.low / step), math.floor(feature.high / step) + 1)
    return np.array([round(at * step, -power) for at in multiples] or [feature.low])


def _bends(x: Floats, y: Floats) -> Sequence[int]:
    """Few points, whose chords stay near all: Douglas and Peucker (1973), Cartographica."""
    kept = sorted({0, len(x) - 1})
    while (errors := np.abs(np.interp(x, x[kept], y[kept]) - y)).max() > max(
        _SLACK, np.ptp(y) / 1e4
    ):
        kept = sorted([*kept, int(errors.argmax())])
    return kept


def _shown(feature: Number, value: float) -> str:
    if feature.source == "date":
        return str(date(1970, 1, 1) + timedelta(min(max(math.ceil(value), -719_162), 2_932_896)))
    return f"{value + 0.0:,.12g}"

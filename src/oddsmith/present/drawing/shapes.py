"""The numbers behind the pictures of an additive model's effects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from oddsmith.additive import AdditiveFit, Effect
from oddsmith.additive.axes import Axis, Knots
from oddsmith.design.columns import Number
from oddsmith.errors import ParameterError
from oddsmith.inference.additive import effect_of, shown_slots
from oddsmith.metrics.ranks import Z_95
from oddsmith.models.model import Model
from oddsmith.present.drawing.columns import Column
from oddsmith.typedefs import Floats, Indices, Label, Mask

_MOST_LEVELS = 12
_MOST_SERIES = 7  # Classes. Of more, the event alone is drawn.
_TAIL = 0.02  # The share of rows that may lie off each end, where a long tail would fill the axis.
_CELLS = 48  # Along a number's side of a heat map.


@dataclass(frozen=True)
class ShapeAxis:
    """An axis of an effect, as it is drawn."""

    name: str
    slots: Indices  # Those shown. A number's gap comes last.
    levels: Sequence[str | None] = ()
    knots: Floats | None = None
    limits: tuple[float, float] = (0.0, 1.0)
    is_stepped: bool = False
    is_date: bool = False
    note: str = ""

    @classmethod
    def of(cls, model: Model[AdditiveFit], axis: Axis, rows: Floats) -> Self:
        """`rows` is the weight in each of its slots."""
        schema = model.encoding.schema
        column = schema.named[schema.column_names[axis.column]]
        slots, labels = shown_slots(schema, model.fit, axis)
        if not isinstance(axis, Knots):
            kept = np.sort(np.argsort(-rows[slots], kind="stable")[:_MOST_LEVELS])
            note = f"The commonest {len(kept)} of {len(slots):,} levels." * (len(kept) < len(slots))
            return cls(column.name, slots[kept], labels.gather(kept).to_list(), note=note)
        assert isinstance(column, Number)
        low, high, note = _limits(model.fit.effects[axis.column], column)
        is_date = column.source == "date"
        return cls(column.name, slots, (), axis.values, (low, high), axis.is_stepped, is_date, note)

    @property
    def has_gap(self) -> bool:
        return self.knots is not None and len(self.slots) > len(self.knots)

    @property
    def gap_place(self) -> float:
        low, high = self.limits
        return high + (high - low) / 6

    @cached_property
    def grid(self) -> Floats:
        """The knots and, for steps, the end of the last."""
        assert self.knots is not None
        return np.append(self.knots, self.limits[1]) if self.is_stepped else self.knots

    def along(self, values: Floats) -> Floats:
        """The slots' values on the grid, where it is clipped to the limits."""
        assert self.knots is not None
        values = values[: len(self.knots)]
        if self.is_stepped:
            return np.append(values, values[-1])
        return np.interp(np.clip(self.knots, *self.limits), self.knots, values)

    @property
    def is_shown(self) -> Mask:
        """For each of a number's slots."""
        assert self.knots is not None
        inside = (self.knots >= self.limits[0]) & (self.knots <= self.limits[1])
        return np.append(inside | self.is_stepped, [True] * self.has_gap).astype(bool)

    def density(self, rows: Floats) -> tuple[Floats, Floats]:
        """A histogram's edges, and its heights as shares of the tallest."""
        assert self.knots is not None
        grid, rows = self.grid, rows[: len(self.knots)]
        bounds = grid if self.is_stepped else np.r_[grid[0], (grid[1:] + grid[:-1]) / 2, grid[-1]]
        edges = np.linspace(*self.limits, 31)
        counts = np.diff(np.interp(edges, bounds, np.r_[0, rows.cumsum()]))
        return edges, counts / (counts.max() or 1)

    def cells(self) -> tuple[Floats, Floats]:
        """A heat map's edges, and cells × slots weights. A blank cell sets the gap apart."""
        if self.knots is None:
            return np.arange(-0.5, len(self.slots), dtype=np.float64), np.eye(len(self.slots))
        low, high = self.limits
        edges = (
            np.clip(self.grid, low, high) if self.is_stepped else np.linspace(low, high, _CELLS + 1)
        )
        weights = np.eye(len(self.knots), len(self.slots))
        if not self.is_stepped:
            centres = (edges[1:] + edges[:-1]) / 2
            weights = np.array([np.interp(centres, self.knots, hat) for hat in weights.T]).T
        if not self.has_gap:
            return edges, weights
        edges = np.append(edges, self.gap_place + np.array([-1, 1]) * (high - low) / 14)
        return edges, np.vstack(
            [weights, np.full(len(self.slots), np.nan), np.eye(len(self.slots))[-1]]
        )


def _limits(effect: Effect, column: Number) -> tuple[float, float, str]:
    """The training range, without a thin tail that would take over half of the axis."""
    (axis,), low, high = effect.axes, column.low, column.high
    assert isinstance(axis, Knots)
    rows, knots = effect.rows[:-1], axis.values
    shares = rows.cumsum() / (rows.sum() or 1)
    first, last = knots[np.minimum(np.searchsorted(shares, [_TAIL, 1 - _TAIL]), len(knots) - 1)]
    if axis.is_stepped:
        first, last = knots[min(1, len(knots) - 1)], knots[-1]
        first, last = first - (last - first) / 6, last + (last - first) / 6
    if not (width := last - first):
        return (low, high, "") if high > low else (low - 1, high + 1, "")
    limits = first if first - low > width else low, last if high - last > width else high
    return float(limits[0]), float(limits[1]), "Tail cut." * (limits != (low, high))


@dataclass(frozen=True)
class Shape:
    model: Model[AdditiveFit]
    scales: Sequence[ShapeAxis]
    values: Floats  # Series × the slots shown of each scale.
    errors: Floats
    rows: Floats
    importance: float

    @classmethod
    def of(cls, model: Model[AdditiveFit], effect: Effect) -> Self:
        values, errors, rows = effect.values, effect.errors, effect.rows
        if len(values) == 1:
            values = values if model.event else -values
        elif len(values) > _MOST_SERIES or rows.ndim == 2:
            values, errors = values[[model.event]], errors[[model.event]]
        margins = [rows] if rows.ndim == 1 else [rows.sum(axis=1), rows.sum(axis=0)]
        scales = [ShapeAxis.of(model, *each) for each in zip(effect.axes, margins, strict=True)]
        at = np.ix_(*(scale.slots for scale in scales))
        values, errors = (np.array([table[at] for table in each]) for each in (values, errors))
        return cls(model, scales, values, errors, rows[at], effect.importance)

    @property
    def series(self) -> Iterator[tuple[Label, Floats, Floats, Floats]]:
        """Each class that is drawn, with its values and the ends of their 95% intervals."""
        classes = self.model.classes.tolist()
        labels = classes if len(self.values) > 1 else [classes[self.model.event]]
        for label, values, errors in zip(labels, self.values, self.errors, strict=True):
            yield label, values, values - Z_95 * errors, values + Z_95 * errors

    def reach(self, shown: Mask) -> tuple[float, float]:
        """The range of the intervals in these slots. Small effects are not blown up to fill it."""
        values, margins = self.values[:, shown], Z_95 * self.errors[:, shown]
        low, high = min((values - margins).min(), -0.25), max((values + margins).max(), 0.25)
        return float(low - (high - low) / 30), float(high + (high - low) / 30)

    def heat(self) -> tuple[Floats, Floats, Floats]:
        """A pair's edges across and up, and its value in each cell."""
        (across, left), (up, right) = (scale.cells() for scale in self.scales)
        return across, up, left @ self.values[0] @ right.T


def chosen_shapes(
    model: Model[AdditiveFit],
    columns: Sequence[Column | tuple[Column, Column]] | Column | None,
    top: int,
) -> list[Shape]:
    if columns is None:
        effects = sorted(model.fit.effects, key=lambda effect: -effect.importance)[:top]
    else:
        wanted = [columns] if isinstance(columns, str | int) else columns
        effects = [effect_of(model, c if isinstance(c, tuple | list) else [c])[0] for c in wanted]
    if not effects:
        raise ParameterError("There is no shape to draw. Name a column, or leave columns out.")
    return [Shape.of(model, effect) for effect in effects]

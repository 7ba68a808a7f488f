"""An additive model's curves and pair tables, as steps."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from oddsmith.additive import AdditiveFit, Effect
from oddsmith.additive.axes import Axis, Knots
from oddsmith.design.schema import Schema
from oddsmith.storage.export.steps import Lookup, Named, Node, Piecewise, Sum, added, call
from oddsmith.storage.export.terms import Terms
from oddsmith.typedefs import Floats

_STRAIGHT = 1e-13  # A curve that is so near its chord is written as one line.


@dataclass(frozen=True)
class TableSteps:
    fit: AdditiveFit
    schema: Schema
    terms: Terms
    _places: dict[tuple[object, ...], tuple[Node, Node | None]] = field(default_factory=dict)
    _cells: dict[Effect, tuple[Node, list[Node | None]]] = field(default_factory=dict)

    def effects(self, score: int) -> Iterator[tuple[str, Node]]:
        for effect in self.fit.effects:
            if effect.values[score].any():
                yield self._name(effect), self.effect(effect, score)

    def effect(self, effect: Effect, score: int) -> Node:
        if len(effect.axes) == 2:
            return self._pair(effect, self._name(effect), effect.values[score])
        return self._on(effect.axes[0], effect.values[score])

    def _name(self, effect: Effect) -> str:
        return "_by_".join(self.schema.column_names[at] for at in effect.columns)

    def checked(self, score: Node) -> Node:
        """Curves are flat at their ends, and would score an infinite number as any other."""
        inputs: list[Node] = [self.terms.inputs[number.name] for number in self.schema.numbers]
        if not self.schema.takes_arrays:
            inputs = [call("fill", step, 0) for step in inputs]
        total = Named("finite_numbers", (added(inputs),))
        return call("provided", score, total) if inputs else score

    def _on(self, axis: Axis, values: Floats, slopes: Floats | None = None) -> Node:
        """The values of an axis's slots. Between knots they are interpolated, or take `slopes`."""
        step = self.terms.inputs[self.schema.column_names[axis.column]]
        if not isinstance(axis, Knots):
            *levels, gap, unseen = axis.slots
            # A lone level has no code, so the model takes any other for it.
            return Lookup((step,), values[[*levels, unseen if len(levels) > 1 else levels[0], gap]])
        knots, missing, values = axis.values, float(values[-1]), values[:-1]
        if slopes is None and not axis.is_stepped:
            if np.abs(np.interp(knots, knots[[0, -1]], values[[0, -1]]) - values).max() < _STRAIGHT:
                knots, values = knots[:: len(knots) - 1 or 1], values[:: len(knots) - 1 or 1]
            slopes = np.diff(values) / np.diff(knots)
        return Piecewise(
            (step,), knots, values, np.diff(knots) * 0 if slopes is None else slopes, missing
        )

    def _pair(self, effect: Effect, name: str, values: Floats) -> Node:
        """Bilinear interpolation from the lower corner of the row's cell."""
        if effect not in self._cells:
            (row, down), (column, across) = map(self._place, effect.axes)
            index = Sum([row, column], np.array([values.shape[1], 1.0]))
            both = down and across and call("multiply", down, across)
            self._cells[effect] = Named(f"cell_{name}", (index,)), [down, across, both]
        cell, fractions = self._cells[effect]
        rises = [_rise(values, effect.axes[0]), _rise(values.T, effect.axes[1]).T]
        rises.append(_rise(rises[1], effect.axes[0]))
        parts = [(f, rise.ravel()) for f, rise in zip(fractions, rises, strict=True) if f]
        factors, slopes = [f for f, _ in parts], [slope for _, slope in parts]
        return Lookup((cell, *factors), values.ravel(), slopes)

    def _place(self, axis: Axis) -> tuple[Node, Node | None]:
        """A row's slot and, on a smooth curve, how far it lies toward the next knot."""
        key = axis.column, (axis.values if isinstance(axis, Knots) else axis.slots).tobytes()
        if key not in self._places:
            name, slots = self.schema.column_names[axis.column], np.arange(axis.size, dtype=float)
            slot = Named(f"slot_{name}", (self._on(axis, slots, np.zeros(axis.size - 2)),))
            fraction = None
            if isinstance(axis, Knots) and not axis.is_stepped:
                curve = self._on(axis, np.zeros(axis.size), 1 / np.diff(axis.values))
                fraction = Named(f"fraction_{name}", (curve,))
            self._places[key] = slot, fraction
        return self._places[key]


def _rise(values: Floats, axis: Axis) -> Floats:
    """From each row to the next knot's. The last knot and the gap have no next."""
    rises = np.zeros_like(values)
    if isinstance(axis, Knots):
        rises[:-2] = np.diff(values[:-1], axis=0)
    return rises

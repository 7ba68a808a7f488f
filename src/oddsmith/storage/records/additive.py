"""The record of an additive fit."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from oddsmith.additive import AdditiveFit, AdditiveSettings, Effect
from oddsmith.additive.axes import Axis, Knots, Levels
from oddsmith.additive.columns import places_of
from oddsmith.design.columns import Category
from oddsmith.design.schema import Schema
from oddsmith.storage.records.base import (
    Count,
    FloatArray,
    IntArray,
    Record,
    check_rates,
    check_shape,
    need,
)


class KnotsRecord(Record, frozen=True, tag_field="kind", tag="knots"):
    column: Count
    values: FloatArray
    is_stepped: bool


class LevelsRecord(Record, frozen=True, tag_field="kind", tag="levels"):
    column: Count
    slots: IntArray


class EffectRecord(Record, frozen=True):
    axes: tuple[KnotsRecord | LevelsRecord, ...]
    values: FloatArray
    errors: FloatArray
    rows: FloatArray
    edf: float
    importance: float

    @classmethod
    def of(cls, effect: Effect) -> Self:
        axes = tuple(
            KnotsRecord(axis.column, axis.values, axis.is_stepped)
            if isinstance(axis, Knots)
            else LevelsRecord(axis.column, axis.slots)
            for axis in effect.axes
        )
        return cls(axes, effect.values, effect.errors, effect.rows, effect.edf, effect.importance)

    def restored(self) -> Effect:
        axes = tuple(
            Knots(axis.column, axis.values, axis.is_stepped)
            if isinstance(axis, KnotsRecord)
            else Levels(axis.column, axis.slots)
            for axis in self.axes
        )
        return Effect(axes, self.values, self.errors, self.rows, self.edf, self.importance)


class AdditiveRecord(Record, frozen=True, tag_field="kind", tag="additive"):
    intercept: FloatArray
    effects: tuple[EffectRecord, ...]
    places: IntArray
    class_rates: FloatArray
    has_offset: bool
    loglik: float
    converged: bool
    n_iter: Count

    @classmethod
    def of(cls, fit: AdditiveFit) -> Self:
        effects = tuple(map(EffectRecord.of, fit.effects))
        ending = fit.has_offset, fit.loglik, fit.converged, fit.n_iter
        return cls(fit.intercept, effects, fit.places, fit.class_rates, *ending)

    def restored(self, options: dict[str, Any]) -> AdditiveFit:
        effects = tuple(effect.restored() for effect in self.effects)
        ending = self.has_offset, self.loglik, self.converged, self.n_iter
        settings = AdditiveSettings(**options)
        return AdditiveFit(
            settings, self.intercept, effects, self.places, self.class_rates, *ending
        )

    def check(self, fit: AdditiveFit, n_classes: int, schema: Schema) -> None:
        check_shape("intercept", (1 if n_classes == 2 else n_classes,), self.intercept)
        check_rates("class_rates", n_classes, self.class_rates)
        need(n_classes == 2 or not self.has_offset, "has_offset", "needs two classes")
        n_scores, n_columns = len(self.intercept), len(schema.columns)
        is_placed = schema.is_raw and np.array_equal(self.places, places_of(schema))
        need(is_placed, "places", "does not suit the columns")
        own = [effect.columns for effect in fit.effects[:n_columns]]
        need(own == [(at,) for at in range(n_columns)], "effects", "needs one for each column")
        for axis, column in zip(fit.reader.axes, schema.columns, strict=True):
            levels = np.arange(len(column.levels) + 2) if isinstance(column, Category) else None
            slots = axis.slots if isinstance(axis, Levels) else None
            need(np.array_equal(slots, levels), "axes", "does not suit its column")  # type: ignore[arg-type]
        for pair in fit.pairs:
            need(len(set(pair.columns)) == len(pair.axes) == 2, "effects", "has a broken pair")
        for effect in fit.effects:
            for axis in effect.axes:
                need(_lies_within(axis, fit.reader.axes[axis.column]), "axes", "is out of line")
            shape = tuple(axis.size for axis in effect.axes)
            check_shape("values", (n_scores, *shape), effect.values, effect.errors)
            check_shape("rows", shape, effect.rows)
            sizes = effect.rows.min(), effect.errors.min(), effect.importance
            need(min(sizes) >= 0 and effect.rows.any(), "effects", "holds a negative size")
        fit.settings.signs(schema)

    def abridged(self) -> Self:
        return self

    @property
    def estimates(self) -> tuple[str, Sequence[str], FloatArray] | None:
        """No term has one number to stand beside it."""
        return None


def _lies_within(axis: Axis, fine: Axis) -> bool:
    if isinstance(axis, Levels):
        return (
            isinstance(fine, Levels) and axis.slots.shape == (fine.size,) and axis.slots.min() >= 0
        )
    if not (isinstance(fine, Knots) and axis.values.ndim == 1 and len(axis.values)):
        return False
    ends = np.array_equal(axis.values[[0, -1]], fine.values[[0, -1]])
    rises = (np.diff(axis.values) > 0).all() and np.isin(axis.values, fine.values).all()
    return bool(ends and rises and axis.is_stepped == fine.is_stepped)

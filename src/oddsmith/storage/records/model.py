"""The record of a whole model."""

from dataclasses import replace
from typing import Any, Self, TypeAlias, cast

import numpy as np
from msgspec.structs import astuple

from oddsmith import limits
from oddsmith.additive import AdditiveFit
from oddsmith.design.dataset import Encoding
from oddsmith.design.settings import TermSettings
from oddsmith.gaussian import GaussianFit
from oddsmith.gaussian.patterns import touched_in
from oddsmith.gaussian.search import GaussianSearch
from oddsmith.glm import LogisticFit
from oddsmith.io.inputs import Roles
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.models.decision import Decision
from oddsmith.models.model import Fit, Model, Recalibration
from oddsmith.models.spec import Tuning
from oddsmith.storage.records.additive import AdditiveRecord
from oddsmith.storage.records.base import (
    Count,
    FloatArray,
    IntArray,
    LabelArray,
    Options,
    Record,
    Value,
    check_rates,
    check_shape,
    check_sizes,
    need,
)
from oddsmith.storage.records.gaussian import GaussianRecord
from oddsmith.storage.records.logistic import LogisticRecord
from oddsmith.storage.records.profile import ProfileRecord
from oddsmith.storage.records.schema import SchemaRecord

FitRecord: TypeAlias = LogisticRecord | GaussianRecord | AdditiveRecord
_RECORDS: dict[type, type[FitRecord]] = {
    LogisticFit: LogisticRecord,
    GaussianFit: GaussianRecord,
    AdditiveFit: AdditiveRecord,
}


class SpecRecord(Record, frozen=True):
    """The rest of a `Spec` is the model's `event` and `decision`."""

    terms: Options
    method: Options  # After tuning, with the values that it chose.
    tuning: Options | None


class RolesRecord(Record, frozen=True):
    target: str | None
    weight: str | None
    offset: str | None
    trials: str | None = None
    sets: str | None = None


class CountsRecord(Record, frozen=True):
    rows: IntArray
    weights: FloatArray
    weighted: bool = False
    fractional: bool = False
    table_rows: Count = 0
    trials: float = 0.0


class DecisionRecord(Record, frozen=True):
    costs: FloatArray
    priors: FloatArray | None
    shift: FloatArray | None
    threshold: float | None
    abstain_label: Value
    columns: tuple[str, ...] = ()
    cells: FloatArray | None = None

    @classmethod
    def of(cls, rule: Decision) -> Self:
        rest = Value(rule.abstain_label), rule.columns, rule.cells
        return cls(rule.costs, rule.priors, rule.shift, rule.threshold, *rest)

    def restored(self, event: int) -> Decision:
        rest = self.abstain_label.value, self.columns, self.cells
        return Decision(event, self.costs, self.priors, self.shift, self.threshold, *rest)

    def check(self, n_classes: int) -> None:
        shapes = (n_classes, n_classes), (n_classes + 1, n_classes)
        need(self.costs.shape in shapes, "costs", "does not suit the classes")
        need(_is_label(self.abstain_label.value), "abstain_label", "is no label")
        need((self.priors is None) == (self.shift is None), "shift", "goes with `priors`")
        check_shape("shift", (n_classes,), self.shift)
        if self.priors is not None:
            check_rates("decision.priors", n_classes, self.priors)
        if self.threshold is not None:
            need(n_classes == 2 and 0 <= self.threshold <= 1, "threshold", "is out of range")
        regret = self.costs[:n_classes] > self.costs.diagonal()
        need(bool(self.columns) == (self.cells is not None), "cells", "goes with `columns`")
        if self.cells is not None:
            check_shape("cells", (len(self.columns), *self.costs.shape), self.cells)
            need(np.isin(self.cells, (0, 1)).all() and self.threshold is None, "cells", "is amiss")
            need(
                [*self.columns] == sorted({*self.columns}), "columns", "is not sorted and distinct"
            )
        need(regret.any() or self.columns, "costs", "makes no error cost more than a right answer")


class ModelRecord(Record, frozen=True):
    spec: SpecRecord
    classes: LabelArray
    event: Count
    roles: RolesRecord
    counts: CountsRecord
    schema: SchemaRecord
    fit: FitRecord
    decision: DecisionRecord | None
    order: tuple[Count, ...] = ()  # The classes' positions, if the target declared an order.
    profile: ProfileRecord | None = None
    recalibration: tuple[float, Count] | None = None  # Its slope, and its rows.

    @classmethod
    def of(cls, model: Model[Fit]) -> Self:
        encoding, roles, counts = model.encoding, model.encoding.roles, model.counts
        tuning = None if model.tuning is None else options_of(model.tuning)
        terms = options_of(encoding.options)
        del terms["gap_rule"], terms["all_categories"]  # The method's, and a fold's.
        return cls(
            spec=SpecRecord(terms, options_of(model.fit.settings), tuning),
            classes=LabelArray(model.classes),
            event=model.event,
            roles=RolesRecord(**vars(roles)),
            counts=CountsRecord(
                *(getattr(counts, name) for name in CountsRecord.__struct_fields__)
            ),
            schema=SchemaRecord.of(encoding.schema),
            fit=_RECORDS[type(model.fit)].of(cast("Any", model.fit)),
            decision=None if model.decision is None else DecisionRecord.of(model.decision),
            order=encoding.order,
            profile=None if model.profile is None else ProfileRecord.of(model.profile),
            recalibration=model.recalibration,
        )

    def restored(self) -> Model[Fit]:
        spec, counts, terms = self.spec, self.counts, TermSettings(**arguments(self.spec.terms))
        need(isinstance(terms.formula, str | None), "formula", "is no text")
        roles = Roles(*astuple(self.roles))
        fit = self.fit.restored(arguments(spec.method))
        terms = terms.under(fit.settings.gap_rule)
        encoding = Encoding(self.schema.restored(), self.classes.value, roles, terms, self.order)
        if isinstance(fit, GaussianFit):
            fit = replace(fit, touched=touched_in(encoding))
        return Model(
            encoding,
            ClassCounts(*astuple(counts)),
            self.event,
            fit,
            None if self.decision is None else self.decision.restored(self.event),
            None if spec.tuning is None else _search(spec.tuning, fit),
            profile=None if self.profile is None else self.profile.restored(),
            recalibration=Recalibration(*self.recalibration) if self.recalibration else None,
        )

    def check(self, model: Model[Fit]) -> None:
        """Raise `ValueError` at the first part that is out of line. `model` is this, restored."""
        classes, labels = model.classes, model.classes.tolist()
        need(2 <= len(labels) <= limits.MOST_CLASSES, "classes", "has too few or too many labels")
        need(all(x is not None and _is_label(x) for x in labels), "classes", "holds no labels")
        need(np.array_equal(np.unique(classes), classes), "classes", "is not sorted and distinct")
        need(self.event < len(labels), "event", "is no class")
        need(sorted(self.order) in ([], [*range(len(labels))]), "order", "is none of the classes")
        check_sizes("counts", len(labels), self.counts.rows, self.counts.weights)
        need(0 <= self.counts.trials < 1e300, "trials", "is out of range")
        need(0 < (self.recalibration or (1,))[0] < 1e300, "recalibration", "is out of range")
        self.schema.check(model.encoding.schema)
        self.fit.check(cast("Any", model.fit), len(labels), model.encoding.schema)
        if self.profile is not None:
            self.profile.check(model.encoding.schema, len(labels))
        if self.decision is not None:
            self.decision.check(len(labels))


def options_of(settings: object) -> Options:
    return {k: Value(list(v) if isinstance(v, tuple) else v) for k, v in vars(settings).items()}


def arguments(options: Options) -> dict[str, Any]:
    return {name: option.value for name, option in options.items()}


def _search(options: Options, fit: Fit) -> Tuning:
    if isinstance(fit, GaussianFit):
        return GaussianSearch(**arguments(options))
    from oddsmith.model_selection.tune import Search  # Its metrics import Polars.

    return Search(**arguments(options))


def _is_label(value: object) -> bool:
    return not isinstance(value, list | tuple | dict) and value == value

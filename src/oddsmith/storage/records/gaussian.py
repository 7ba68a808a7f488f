"""The record of a Gaussian fit."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from oddsmith.design.schema import Schema
from oddsmith.gaussian import GaussianFit, GaussianSettings
from oddsmith.gaussian.confidence import Confidence
from oddsmith.gaussian.covariance import Diagonal, Form, Full, LowRank, SquareRoot
from oddsmith.gaussian.moments import Moments
from oddsmith.gaussian.novelty import Tail
from oddsmith.gaussian.observed import Gaps, Observed
from oddsmith.gaussian.patterns import PatternCounts
from oddsmith.models.power import PowerTransform
from oddsmith.storage.records.base import (
    BoolArray,
    Count,
    FloatArray,
    IntArray,
    Record,
    check_rates,
    check_shape,
    check_sizes,
    need,
)

_Name = Literal["diagonal", "full", "factor", "root"]
_FORMS: dict[_Name, Form] = {
    "diagonal": Diagonal,
    "full": Full,
    "factor": LowRank,
    "root": SquareRoot,
}


class MomentsRecord(Record, frozen=True):
    form: _Name
    rows: IntArray
    weights: FloatArray
    means: FloatArray
    scatter: tuple[FloatArray, ...]
    zeros: FloatArray | None
    errors: FloatArray | None = None
    by_class: FloatArray | None = None

    @classmethod
    def of(cls, m: Moments) -> Self:
        form = next(name for name in _FORMS if _FORMS[name] is m.form)
        scatter = tuple(part.values for part in m.scatter)
        by_class = None if (m.rows == 2).any() else m.by_class  # It would give those rows away.
        return cls(form, m.rows, m.weights, m.means, scatter, m.zeros, m.errors, by_class)

    def restored(self) -> Moments:
        scatter, others = tuple(map(_FORMS[self.form], self.scatter)), (self.zeros, self.errors)
        return Moments(self.rows, self.weights, self.means, scatter, *others, self.by_class)

    def check(self, n_classes: int, width: int, *, may_be_empty: bool = False) -> None:
        check_shape("moments", (n_classes,), self.rows, self.weights)
        if self.rows.any() or self.weights.any() or not may_be_empty:
            check_sizes("moments", n_classes, self.rows, self.weights)
        check_shape("means and errors", (n_classes, width), self.means, self.errors)
        check_shape("zeros", (width,), self.zeros)
        check_shape("by_class", (n_classes, width, width), self.by_class)
        need(self.errors is None or (self.errors >= 0).all(), "errors", "is negative")
        need(len(self.scatter) in (1, n_classes), "scatter", "needs one array, or one a class")
        for part in self.scatter:
            rows = {"diagonal": (), "full": (width,)}.get(self.form, (min(len(part), width),))
            check_shape("scatter", (*rows, width), part)


class TailRecord(Record, frozen=True):
    edges: FloatArray
    masses: FloatArray
    total: float


class GapsRecord(Record, frozen=True):
    weights: FloatArray
    means: FloatArray
    squares: FloatArray
    patterns: IntArray  # bytes × patterns: a bit for each raw column.
    counts: IntArray
    incomplete: Count
    blank: Count
    complete: MomentsRecord | None = None

    @classmethod
    def of(cls, gaps: Gaps) -> Self:
        seen, patterns = gaps.observed, gaps.patterns
        arrays = seen.weights, seen.means, seen.squares, patterns.packed.astype(np.int64)
        complete = None if gaps.complete is None else MomentsRecord.of(gaps.complete)
        return cls(*arrays, patterns.counts, gaps.incomplete, gaps.blank, complete)

    def restored(self) -> Gaps:
        patterns = PatternCounts(self.patterns.astype(np.uint8), self.counts)
        observed = Observed(self.weights, self.means, self.squares)
        complete = None if self.complete is None else self.complete.restored()
        return Gaps(observed, patterns, self.incomplete, self.blank, complete)

    def check(self, fit: GaussianFit) -> None:
        need(fit.touched is not None, "gaps", 'goes with missing="auto" and a table')
        check_shape("gaps", fit.moments.means.shape, self.weights, self.means)
        check_shape("gaps.squares", fit.moments.squares.shape, self.squares)
        need(min(self.weights.min(), self.squares.min()) >= 0, "gaps", "is negative")
        check_shape("gaps.counts", (self.counts.size,), self.counts)
        shape = -(-len(fit.touched or ()) // 8), self.counts.size
        check_shape("gaps.patterns", shape, self.patterns)
        if self.complete is not None:
            need(self.complete.form == "full", "gaps.complete", "is not in full")
            self.complete.check(*fit.moments.means.shape, may_be_empty=True)


class TransformRecord(Record, frozen=True):
    terms: IntArray
    origins: FloatArray
    scales: FloatArray
    powers: FloatArray
    shifts: FloatArray
    dropped: IntArray
    combinations: FloatArray
    is_of_first_batch: bool

    @classmethod
    def of(cls, transform: PowerTransform) -> Self:
        return cls(*(getattr(transform, name) for name in cls.__struct_fields__))

    def restored(self) -> PowerTransform:
        return PowerTransform(**{name: getattr(self, name) for name in self.__struct_fields__})

    def check(self, schema: Schema) -> None:
        numbers, width = schema.layout.number_terms, schema.width
        parts = self.terms, self.origins, self.scales, self.powers, self.shifts
        check_shape("transform", (self.terms.size,), *parts)
        check_shape("dropped", (self.dropped.size,), self.dropped)
        check_shape("combinations", (self.dropped.size, 1 + width), self.combinations)
        for terms in (self.terms, self.dropped):
            need(
                np.array_equal(np.intersect1d(terms, numbers), terms),
                "transform",
                "names no number",
            )
        is_usable = (self.scales != 0) & (self.powers >= 0) & (self.powers <= 1)
        need(is_usable.all(), "transform", "has a scale of 0, or a power outside 0 to 1")


class GaussianRecord(Record, frozen=True, tag_field="kind", tag="gaussian"):
    moments: MomentsRecord
    priors: FloatArray
    own_terms: BoolArray
    shrinkage: float
    pooling: float
    tail: TailRecord
    aliased: IntArray
    gaps: GapsRecord | None = None
    transform: TransformRecord | None = None
    confidence: tuple[float, float, float, float, float] = (0.0, 0.0, 0.0, 0.0, 0.0)

    @classmethod
    def of(cls, fit: GaussianFit) -> Self:
        moments = MomentsRecord.of(fit.moments)
        tail = TailRecord(fit.tail.edges, fit.tail.masses, fit.tail.total)
        choices = fit.priors, fit.own_terms, fit.shrinkage, fit.pooling
        gaps = None if fit.gaps is None else GapsRecord.of(fit.gaps)
        transform = None if fit.transform is None else TransformRecord.of(fit.transform)
        return cls(moments, *choices, tail, fit.aliased, gaps, transform, fit.confidence)

    def restored(self, options: dict[str, Any]) -> GaussianFit:
        return GaussianFit(
            settings=GaussianSettings(**options),
            moments=self.moments.restored(),
            confidence=Confidence(*self.confidence),
            priors=self.priors,
            own_terms=self.own_terms,
            shrinkage=self.shrinkage,
            pooling=self.pooling,
            tail=Tail(self.tail.edges, self.tail.masses, self.tail.total),
            aliased=self.aliased,
            gaps=None if self.gaps is None else self.gaps.restored(),
            transform=None if self.transform is None else self.transform.restored(),
        )

    @np.errstate(all="ignore")
    def check(self, fit: GaussianFit, n_classes: int, schema: Schema) -> None:
        self.moments.check(n_classes, width := schema.width)
        need((fit.moments.squares >= 0).all(), "scatter", "has a negative variance")
        check_rates("priors", n_classes, self.priors)
        check_shape("own_terms", (width,), self.own_terms)
        per_class = len(self.moments.scatter) > 1 and fit.settings.per_class
        need(per_class or not self.own_terms.any(), "own_terms", "needs a scatter for each class")
        check_shape("aliased", (self.aliased.size,), self.aliased)
        need(((self.aliased >= 0) & (self.aliased < width)).all(), "aliased", "names no term")
        need(not self.own_terms[self.aliased].any(), "aliased", "names one of `own_terms`")
        shares = (self.shrinkage, self.pooling)
        need(all(0 <= share <= 1 for share in shares), "shrinkage or pooling", "is no share")
        check_shape("tail", (self.tail.edges.size,), self.tail.edges, self.tail.masses)
        need(min(self.confidence) >= 0, "confidence", "is negative")
        need(self.confidence[0] or not any(self.confidence), "confidence", "has no rows")
        if self.gaps is not None:
            self.gaps.check(fit)
        need(
            fit.settings.power_transform == bool(self.transform),
            "transform",
            "goes with its option",
        )
        need(np.isfinite(fit.scoring.coef).all(), "moments", "gives no finite scores")
        if self.transform is not None:
            self.transform.check(schema)

    def abridged(self) -> Self:
        return self

    @property
    def estimates(self) -> tuple[str, Sequence[str], FloatArray]:
        return "mean of", [], self.moments.means

"""The record of a logistic fit."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self, TypeAlias, cast

import numpy as np
from msgspec.structs import replace

from oddsmith.design.schema import Schema
from oddsmith.glm import LogisticFit
from oddsmith.glm.designs import METHODS
from oddsmith.glm.families import Ordinal
from oddsmith.glm.families.ordinal import cumulative
from oddsmith.glm.result import Cause, Imputed, Iteration, Smoothing
from oddsmith.glm.term_moments import TermMoments
from oddsmith.matrix.column_stats import ColumnStats
from oddsmith.storage.records.base import Count, FloatArray, Record, check_rates, check_shape, need
from oddsmith.storage.records.fills import FillsRecord, check_fills

_HISTORY_LINES = 100
_HISTORY_COEFFICIENTS = 2_000

Unbounded: TypeAlias = float | Literal["inf", "-inf", "nan"]


class ColumnStatsRecord(Record, frozen=True):
    total: float
    mean: FloatArray
    variance: FloatArray


class LogisticRecord(Record, frozen=True, tag_field="kind", tag="logistic"):
    coef: FloatArray
    method: Literal["likelihood", "penalty", "smooth", "limit", "shrunk", "firth", "online"]
    class_rates: FloatArray
    has_offset: bool
    loglik: float
    converged: bool
    n_iter: Count
    aliased: tuple[Count, ...]
    separated: tuple[Count, ...]
    column_stats: ColumnStatsRecord | None
    history: list[tuple[Count, Unbounded, Unbounded]]  # Rows, mean log-likelihood and step.
    history_coef: FloatArray | None
    fills: FillsRecord | None = None
    damped_at: FloatArray | None = None
    damped_by: FloatArray | None = None
    imputed: tuple[Count, Count] | None = None  # The seed, and the separated imputations.
    smoothing: tuple[FloatArray, tuple[float, ...], tuple[Count, ...]] | None = None
    cause: tuple[tuple[Count, ...], tuple[Count, ...], bool] | None = None  # Of separation.
    level_scale: float = 1.0
    family: str = "logistic"
    term_moments: tuple[FloatArray, FloatArray, FloatArray | None] | None = None

    @classmethod
    def of(cls, fit: LogisticFit) -> Self:
        fit.family.with_odds()
        s, trail = fit.column_stats, [step.coef for step in fit.history if step.coef is not None]
        return cls(
            family=fit.settings.key,
            coef=fit.coef,
            method=fit.method,
            class_rates=fit.class_rates,
            has_offset=fit.has_offset,
            loglik=fit.loglik,
            converged=fit.converged,
            n_iter=fit.n_iter,
            aliased=fit.aliased,
            separated=fit.separated,
            column_stats=ColumnStatsRecord(s.total, s.mean, s.variance) if s else None,
            history=[(i.rows, _spelled(i.mean_loglik), _spelled(i.step)) for i in fit.history],
            history_coef=np.array(trail) if trail else None,
            fills=None if fit.fills is None else FillsRecord.of(fit.fills),
            damped_at=fit.damped_at,
            damped_by=fit.damped_by,
            imputed=fit.imputed,
            smoothing=fit.smoothing,
            cause=fit.cause,
            level_scale=fit.level_scale,
            term_moments=fit.term_moments,
        )

    def restored(self, options: dict[str, Any]) -> LogisticFit:
        stats = self.column_stats
        trail = [None] * len(self.history) if self.history_coef is None else self.history_coef
        return LogisticFit(
            settings=METHODS[self.family](**options),
            coef=self.coef,
            method=self.method,
            class_rates=self.class_rates,
            has_offset=self.has_offset,
            loglik=self.loglik,
            converged=self.converged,
            n_iter=self.n_iter,
            aliased=self.aliased,
            separated=self.separated,
            column_stats=ColumnStats(stats.total, stats.mean, stats.variance) if stats else None,
            fills=None if self.fills is None else self.fills.restored(),
            damped_at=self.damped_at,
            damped_by=self.damped_by,
            history=[
                Iteration(rows, float(loglik), float(step), coef)
                for (rows, loglik, step), coef in zip(self.history, trail, strict=False)
            ],
            imputed=Imputed(*self.imputed) if self.imputed else None,
            smoothing=Smoothing(*self.smoothing) if self.smoothing else None,
            cause=Cause(*self.cause) if self.cause else None,
            level_scale=self.level_scale,
            term_moments=TermMoments(*self.term_moments) if self.term_moments else None,
        )

    def check(self, fit: LogisticFit, n_classes: int, schema: Schema) -> None:
        width = schema.width
        check_rates("class_rates", n_classes, self.class_rates)
        check_shape("coef", ((family := fit.family).n_predictors, 1 + width), self.coef)
        need(not self.coef[~family.estimated(1 + width)].any(), "coef", "has slopes for one cut")
        if isinstance(family, Ordinal):
            need((np.diff(family.cutpoints(self.coef)) > 0).all(), "coef", "has cuts out of order")
        need(n_classes == 2 or not family.couples_rows, "family", "needs two classes")
        check_shape("history_coef", (len(self.history), *self.coef.shape), self.history_coef)
        need(family.n_sloped == 1 or not self.has_offset, "has_offset", "needs two classes")
        blamed, bases, _ = self.cause or Cause(())
        named = (*self.aliased, *self.separated, *blamed, *bases)
        need(1e-3 < self.level_scale <= 1, "level_scale", "is out of range")
        need(all(at < width for at in named), "aliased or separated", "names no term")
        if self.smoothing:
            ridge, edf, ranks = self.smoothing
            check_shape("smoothing", (1 + width,), ridge)
            need(ridge.min() >= 0 and len(edf) == len(ranks), "smoothing", "is out of line")
        check_shape("damped_at", self.coef.shape, self.damped_at, self.damped_by)
        if self.term_moments:
            check_shape("term_moments", (width,), *self.term_moments[:2])
            need((self.term_moments[1] >= 0).all(), "term_moments", "has a negative variance")
            check_shape(
                "term_moments", (len(schema.layout.number_terms),) * 2, self.term_moments[2]
            )
        if fit.fills is not None:
            check_fills(fit.fills, schema)
        if stats := self.column_stats:
            check_shape("column_stats", (width,), stats.mean, stats.variance)
            need(stats.total > 0 and (stats.variance >= 0).all(), "column_stats", "is negative")

    def abridged(self) -> Self:
        """A file must not grow with the number of steps."""
        history, trail = self.history[:_HISTORY_LINES], self.history_coef
        if trail is None or trail[:_HISTORY_LINES].size > _HISTORY_COEFFICIENTS:
            return replace(self, history=history, history_coef=None)
        return replace(self, history=history, history_coef=trail[:_HISTORY_LINES])

    @property
    def estimates(self) -> tuple[str, Sequence[str], FloatArray]:
        """A title, the names before the terms', and a row for each of the last classes."""
        if self.family == "ordinal":
            return "log-odds of at least", ["(Intercept)"], cumulative(self.coef)
        return "log-odds of" if len(self.coef) == 1 else "score of", ["(Intercept)"], self.coef


def _spelled(number: float) -> Unbounded:
    return number if math.isfinite(number) else cast("Unbounded", str(number))

"""A dataset made ready for logistic fits: class weights, origin, samples, start and tolerance."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from oddsmith.design.arrays import checked_bounds
from oddsmith.design.dataset import Dataset
from oddsmith.design.labels import class_position
from oddsmith.design.schema import Schema
from oddsmith.errors import DataError, ParameterError
from oddsmith.glm.families import Family
from oddsmith.glm.objective import Objective
from oddsmith.matrix.basis import find_basis, runs
from oddsmith.matrix.block import Block, stack
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.column_stats import ColumnStats, origin_for, without_sentinels
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import MemoryRows, Rows, changed
from oddsmith.matrix.subsample import Subsample, growing_samples
from oddsmith.optimize.acceptance import Limits
from oddsmith.optimize.penalty import Box, Penalty, QuadraticBlock
from oddsmith.typedefs import Floats, Indices, Labels, Mask

if TYPE_CHECKING:
    from oddsmith.glm.settings import LogisticSettings

PRIOR_C = 2.5**2
_TIGHT_CELLS = 1_400_000  # Up to here, the default tolerance is the tight one.
_FEW_CLASSES = 16
_LOOSEST = 1e-3  # Standard errors, at a mean weight of 1.
_FINISHING_STEPS = 200
_TRACE = 1e-7  # Of the mean weight.


@dataclass
class Problem:
    """Coefficients here are predictors × (1 + terms), about `origin`; see `to_data`."""

    settings: "LogisticSettings"
    family: Family
    rows: Rows  # With the class weights in their weights.
    counts: ClassCounts  # Likewise.
    bounds: Bounds
    origin: Floats
    has_offset: bool
    indicators: Indices  # The terms that mark a level or a missing value.
    blocks: tuple[QuadraticBlock, ...] = ()  # What the terms themselves add to every penalty.
    box: Box | None = None  # Likewise.
    whole: "Problem | None" = None  # That of which this is the limit, without the separated pairs.
    held: Mask | None = None  # The coefficients that the limit leaves open.

    @classmethod
    def of(cls, data: Dataset, settings: "LogisticSettings") -> Self:
        settings, family, data = settings.prepared(data)
        rows, counts, schema = data.rows, data.counts, data.encoding.schema
        if (has_offset := data.holds_offset) and family.n_sloped > 1:
            raise DataError(
                f"An offset adds to the log-odds of two classes, but there are {len(counts.rows)}. "
                "Leave it out, or use it as a feature."
            )
        bounds = data.bounds or schema.ranges or checked_bounds(rows)
        if settings.class_weight is not None:
            factors = class_factors(settings.class_weight, data.encoding.classes, counts)
            rows = changed(rows, partial(weigh_classes, factors))
            counts = ClassCounts(counts.rows, counts.weights * factors)
        if isinstance(rows, MemoryRows) and len(counts.rows) > _FEW_CLASSES:
            rows = _in_short_blocks(rows, len(counts.rows))
        origin = origin_for(bounds) if settings.fit_intercept else np.zeros_like(bounds.low)
        blocks, box = _term_penalties(schema)
        if settings.firth and (blocks or box):
            raise ParameterError("Firth's method cannot take a term's own penalty or bounds.")
        if settings.solver != "newton" and box:
            raise ParameterError("Bounds need Newton's method. Leave the solver at its default.")
        of_terms = schema.indicators, blocks, box
        return cls(settings, family, rows, counts, bounds, origin, has_offset, *of_terms)

    @cached_property
    def n_rows(self) -> int:
        return int(sum(self.counts.rows.tolist()))

    @cached_property
    def total_weight(self) -> float:
        return math.fsum(self.counts.weights.tolist())

    @property
    def null_loglik(self) -> float:
        """That of the class shares alone."""
        weights = self.counts.weights[self.counts.rows > 0]
        return float(weights @ np.log(weights / self.total_weight))

    @property
    def shape(self) -> tuple[int, int]:
        return self.family.n_predictors, len(self.origin) + 1

    @cached_property
    def samples(self) -> list[Subsample]:
        if self.family.couples_rows:
            return []
        return growing_samples(self.rows, self.counts, self.bounds)

    @cached_property
    def column_stats(self) -> ColumnStats:
        if self.whole is not None:
            return self.whole.column_stats
        return ColumnStats.of(self.rows, origin_for(self.bounds))

    @cached_property
    def typical(self) -> ColumnStats:
        """The same without codes for missing values."""
        return self.typical_of(None) if self.whole is None else self.whole.typical

    def typical_of(self, terms: Mask | None) -> ColumnStats:
        """Only these terms are searched for codes."""
        if self.whole is not None:
            return self.whole.typical_of(terms)
        if terms is not None and not (terms := terms & ~self.two_valued(self.column_stats)).any():
            return self.column_stats
        sample = self.samples[0].rows if self.samples else self.rows
        return without_sentinels(self.rows, sample, self.column_stats, self.bounds, terms)

    @cached_property
    def sample_prior(self) -> Floats:
        """A weak ridge on each term, which stands for the rows that a sample lacks."""
        rows, stats = self.samples[0].rows, self.samples[0].stats
        if not self.samples[0].tame:
            stats = without_sentinels(rows, rows, stats, self.bounds)
        return np.append(0.0, self.prior_ridge(stats) * (self.total_weight / self.n_rows))

    @cached_property
    def reach(self) -> Floats:
        """The largest size of the constant and of each term, about the origin."""
        reach = np.ones(len(self.origin) + 1)
        np.maximum(self.bounds.high - self.origin, self.origin - self.bounds.low, out=reach[1:])
        return reach

    def objective(self, penalty: Penalty | None = None, aliased: Mask | None = None) -> Objective:
        free = self.family.estimated(len(self.origin) + 1)
        if not self.settings.fit_intercept:
            free[:, 0] = False
        if aliased is not None:
            free[:, 1:] &= ~aliased
        if self.held is not None:
            free &= ~self.held
        free[: self.family.n_reference] = False
        return Objective(self.family, self.rows, self.origin, self.reach, free, penalty)

    @property
    def is_nonsmooth(self) -> bool:
        """Whether the penalty has kinks or bounds. It then fixes every predictor's slopes."""
        return self.settings.has_l1 or self.box is not None

    def penalty(self, ridge: Floats, l1: Floats | float = 0.0) -> Penalty:
        """These strengths on the slopes, with the terms' own blocks and bounds."""
        strengths = np.zeros((2, len(ridge) + 1))
        strengths[0, 1:], strengths[1, 1:] = l1, ridge
        shifts = self.family.n_reference > 0
        return Penalty(strengths[0], strengths[1], self.blocks, self._held_box, shifts)

    def elastic_net(self, C: float | None = None) -> Penalty:
        """The user's penalty, by default at the settings' C."""
        C, ratio, scale = C or self.settings.C, self.settings.l1_ratio, self.penalty_scale
        return self.penalty((1 - ratio) / C * scale**2, ratio / C * scale)

    def prior(self, level_scale: float = 1.0) -> Penalty:
        """That of a shrunk fit, with its deviation on two-valued terms scaled."""
        narrowing = np.where(self.two_valued(self.typical), level_scale**-2, 1.0)
        return self.penalty(self.prior_ridge(self.typical) * narrowing)

    @cached_property
    def _held_box(self) -> Box | None:
        """A model with no intercept has one that is held at 0."""
        if self.settings.fit_intercept:
            return self.box
        lower, upper = np.array(self.box or np.outer([-np.inf, np.inf], np.ones(self.shape[1])))
        lower[0] = upper[0] = 0
        return Box(lower, upper)

    @cached_property
    def penalty_scale(self) -> Floats:
        """What the user's penalty multiplies each slope by."""
        if not self.settings.standardize:
            return np.ones(len(self.origin))
        return np.sqrt(np.where(self.column_stats.variance > 0, self.column_stats.variance, 1.0))

    def prior_ridge(self, stats: ColumnStats) -> Floats:
        """Normal(0, 2.5²) on two-valued columns over their range, and others over 2 sd."""
        low, high = self.bounds.low, self.bounds.high
        square = np.where(self.two_valued(stats), (high - low) ** 2, 4 * stats.variance)
        return np.where(square > 0, square, np.where(high == 0, 1.0, high**2)) / PRIOR_C

    def two_valued(self, stats: ColumnStats) -> Mask:
        """Only two values reach the greatest variance that the range and the mean allow."""
        low, high = self.bounds.low, self.bounds.high
        found: Mask = stats.variance >= (high - stats.mean) * (stats.mean - low) * (1 - 1e-9)
        found[self.indicators] = True  # Even if imputing adds a third value.
        found |= stats.variance == 0
        return found

    def null_coef(self) -> Floats:
        """No slopes, and the intercepts that give the class shares."""
        coef = np.zeros(self.shape)
        if self.settings.fit_intercept:
            coef[:, 0] = self.family.null_intercepts(self.counts.weights)
        return coef

    def target(self, value: float) -> float:
        """The squared distance, in standard errors, at which a fit with this objective stops."""
        finest = 1e-26 * self.total_weight * (len(self.origin) + 1)  # Float64 can do no better.
        return max(min(self._tolerance, 1e-9 * abs(value)), finest)

    def limits(self, steps_taken: int) -> Limits:
        """Those of the acceptance check. Only the user's own `max_iter` keeps it from finishing."""
        max_iter = self.settings.max_iter or steps_taken + _FINISHING_STEPS
        return Limits(max_iter, _LOOSEST**2 * self.total_weight / self.n_rows, self.reach)

    @cached_property
    def _tolerance(self) -> float:
        cells = self.n_rows * len(self.origin)
        # Matched sets are long at this size too, though they are never sampled.
        small = cells <= _TIGHT_CELLS or (
            cells <= 3 * _TIGHT_CELLS and not (self.family.couples_rows or self.samples)
        )
        tol = self.settings.tol or (1e-8 if small else 8e-4)
        return tol**2 * min(self.total_weight / self.n_rows, 1.0)

    def to_data(self, coef: Floats) -> Floats:
        """Coefficients about zero, centred. A nonsmooth penalty fixes the slopes' level itself, so
        then only the intercepts are."""
        out = (coef if self.is_nonsmooth else self.family.centred(coef)).copy()
        intercepts = out[..., :1]
        if self._long_origin is not None:
            intercepts = intercepts - out[..., 1:] @ self._long_origin[:, None]
        out[..., :1] = self.family.centred(intercepts)
        return out

    def from_data(self, coef: Floats) -> Floats:
        out = coef.copy()
        if self._long_origin is not None:
            out[:, 0] = out[:, 0] + out[:, 1:] @ self._long_origin
        return out if self.is_nonsmooth else self.family.against_reference(out)

    @cached_property
    def _long_origin(self) -> NDArray[np.longdouble] | None:
        """With spare digits, as the products of slopes and far origins may cancel."""
        return self.origin.astype(np.longdouble) if np.count_nonzero(self.origin) else None


def aliased_terms(problem: Problem) -> Mask | None:
    origin, intercept = problem.origin, problem.settings.fit_intercept
    if intercept:
        stats = problem.column_stats
        origin = np.where(stats.mean**2 > 4 * stats.variance, stats.mean, 0.0)
    aliased = ~find_basis(problem.rows, origin, intercept=intercept).independent[1:]
    return aliased if aliased.any() else None


def _term_penalties(schema: Schema) -> tuple[tuple[QuadraticBlock, ...], Box | None]:
    blocks, box = [], None
    for term, span in schema.spans:
        own = slice(span.start + 1, span.stop + 1)
        if (matrix := term.penalty) is not None:
            blocks.append(QuadraticBlock(own, matrix))
        if (bounds := term.bounds) is not None:
            box = box or Box(np.full(schema.width + 1, -np.inf), np.full(schema.width + 1, np.inf))
            box.lower[own], box.upper[own] = bounds.low, bounds.high
    return tuple(blocks), box


def _in_short_blocks(rows: MemoryRows, n_classes: int) -> MemoryRows:
    """A block's temporaries are classes × rows, and its results classes × terms or more."""
    shortest = max(4 * rows.blocks[0].x.n_terms, 512)
    return replace(rows, blocks=[r for b in rows.blocks for r in runs(b, n_classes, shortest)])


def class_factors(
    class_weight: Mapping[object, float] | str, classes: Labels, counts: ClassCounts
) -> Floats:
    factors = np.ones(len(classes))
    if isinstance(class_weight, str):
        np.divide(counts.weights.mean(), counts.weights, out=factors, where=counts.rows > 0)
        return factors
    for label, factor in class_weight.items():
        factors[class_position(classes, label, "The class_weight key")] = factor
    if not factors.all():  # Such a class keeps a trace of weight, or no optimum would exist.
        if np.count_nonzero(factors) < 2:
            raise ParameterError("class_weight must be above 0 for at least two classes.")
        others = (factors * counts.weights)[factors * counts.weights > 0].min(initial=np.inf)
        factors[factors == 0] = _TRACE * min(others / counts.weights.sum(), factors.max())
    return factors


def weigh_classes(factors: Floats, block: Block) -> Block:
    return replace(block, weight=block.weights() * factors.take(block.codes))


def with_every_class(data: Dataset) -> Dataset:
    """A row of next to no weight for each absent class, without which no optimum would exist."""
    absent = np.flatnonzero(data.counts.rows == 0)
    rows = changed(data.rows, partial(_with_trace, absent, _TRACE * data.counts.mean_weight))
    return replace(data, rows=rows, counts=ClassCounts.over(rows, len(data.counts.rows)))


def _with_trace(classes: Indices, weight: float, block: Block) -> Block:
    if not block.n_rows:
        return block
    rows = block.take(np.full(len(classes), block.weights().argmax()))
    trace = replace(rows, y=classes.astype(np.int16), weight=np.full(len(classes), weight))
    return stack([block, trace])

"""What a fit keeps of its rows' gaps: the patterns, and each term's moments over its own values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.gaussian.moments import Moments, Plan
from oddsmith.gaussian.patterns import Gapped, PatternCounts
from oddsmith.kernels import normal_gaps
from oddsmith.typedefs import Floats, Mask


@dataclass(frozen=True)
class Observed:
    weights: Floats  # classes × terms
    means: Floats  # classes × terms
    squares: Floats  # One row a class, or one for all classes pooled.

    @classmethod
    def of_rows(cls, plan: Plan, rows: Gapped) -> Self:
        weights, means, squares = np.zeros((3, plan.n_classes, rows.x.shape[1]))
        given = rows.x, rows.codes, np.array(rows.weight), rows.which, rows.unknown
        normal_gaps.add_observed(*given, weights, means, squares)
        return cls(weights, means, _pooled(squares, pool=not plan.per_class))

    @classmethod
    def of_moments(cls, moments: Moments, unknown: Mask | None = None) -> Self:
        """Of rows that all lack the same terms."""
        known = np.ones(moments.means.shape[1], bool) if unknown is None else ~unknown
        return cls(moments.weights[:, None] * known, moments.means * known, moments.squares * known)

    def __add__(self, other: Self) -> Self:
        weights, delta = self.weights + other.weights, other.means - self.means
        step = delta * (other.weights / np.where(weights > 0, weights, 1))
        means = np.where(self.weights > 0, self.means + step, other.means)
        pool = min(len(self.squares), len(other.squares)) == 1
        parts = self.squares, other.squares, self.weights * delta * step
        return type(self)(weights, means, np.sum([_pooled(v, pool=pool) for v in parts], axis=0))

    @property
    def centres(self) -> Floats:
        """The means. A class that has no value of a term takes the mean of all its values."""
        anchor = self.means[self.weights.argmax(axis=0), np.arange(self.means.shape[1])]
        totals = np.maximum(self.weights.sum(axis=0), 1e-300)
        overall = anchor + (self.weights * (self.means - anchor)).sum(axis=0) / totals
        return np.where(self.weights > 0, self.means, overall)

    def lacking_squares(self, lacking: Floats, own_terms: Mask) -> Floats:
        """The sums of squares to be expected of gaps of this weight, by class and term."""
        variances = self.squares.sum(axis=0) / np.maximum(self.weights.sum(axis=0), 1e-300)
        own = self.squares / np.maximum(self.weights, 1e-300)
        squares = lacking.clip(0) * np.where(own_terms, own, variances)
        return _pooled(squares, pool=len(self.squares) == 1)


def _pooled(squares: Floats, *, pool: bool) -> Floats:
    return squares.sum(axis=0, keepdims=True) if pool else squares


@dataclass(frozen=True)
class Gaps:
    observed: Observed
    patterns: PatternCounts
    incomplete: int  # The rows that have a gap, and some value.
    blank: int  # The rows that have no value. They are left out.
    complete: Moments | None = None  # Of the rows without gaps, which are those that are tested.

    def __add__(self, other: Self) -> Self:
        counts = self.incomplete + other.incomplete, self.blank + other.blank
        return type(self)(self.observed + other.observed, self.patterns + other.patterns, *counts)

    def in_units_of(self, unit: float) -> Self:
        seen = self.observed
        seen = replace(seen, weights=seen.weights / unit, squares=seen.squares / unit)
        complete = self.complete and self.complete.in_units_of(unit)
        return replace(self, observed=seen, complete=complete)

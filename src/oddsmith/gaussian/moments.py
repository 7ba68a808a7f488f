"""Class moments: weights, means, and scatter S = Σ w(x − μ)(x − μ)ᵀ about the class means.

Two sets of rows add by Chan's pairwise update, S = Sa + Sb + (wa·wb / w)(μa − μb)(μa − μb)ᵀ
(Chan, Golub and LeVeque, 1983, The American Statistician).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oddsmith.gaussian.covariance import CANCELLED, ROUNDING, Covariance, Form, Full, SquareRoot
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.typedefs import Floats, Indices, Mask

MOST_COMPARED_TERMS, _COMPARED_CELLS = 64, 1 << 15


class Plan(NamedTuple):
    """Which moments to gather."""

    n_classes: int
    per_class: bool
    form: Form
    compares: bool = False  # Whether a pooled scatter comes with each class's, for Box's test.

    def comparing(self, n_terms: int) -> "Plan":
        """The plan that `compares`, where that costs next to nothing."""
        is_small = n_terms <= MOST_COMPARED_TERMS and self.n_classes * n_terms**2 <= _COMPARED_CELLS
        return Plan(*self[:3], is_small and self.form is Full and not self.per_class)

    def scatter_of(self, deviations: Floats) -> list[Covariance]:
        """The scatter of one deviation a class: each class's own, or all pooled."""
        parts = deviations[:, None] if self.per_class else [deviations]
        return [self.form.of_rows(part) for part in parts]


@dataclass(frozen=True)
class Moments:
    """`scatter` holds one matrix a class, or one for all classes pooled.

    `zeros` is the weight of the rows in which each term is 0. It is counted only where it can
    matter: per class, in rows that are too few for their terms or leave some term constant.
    `errors` is each class's sum of squared errors beyond float64's rounding. Only roots need it.
    """

    rows: Indices
    weights: Floats
    means: Floats  # classes × terms
    scatter: tuple[Covariance, ...]
    zeros: Floats | None = None
    errors: Floats | None = None  # classes × terms
    by_class: Floats | None = None  # Each class's scatter, if the plan `compares`.

    @property
    def form(self) -> Form:
        return type(self.scatter[0])

    @property
    def plan(self) -> Plan:
        return Plan(len(self.weights), len(self.scatter) > 1, self.form)

    @property
    def counts(self) -> ClassCounts:
        return ClassCounts(self.rows, self.weights)

    @cached_property
    def centre(self) -> Floats:
        """The mean of all rows, which is exact in a constant column."""
        anchor: Floats = self.means[self.weights.argmax()]
        return anchor + self.counts.shares @ (self.means - anchor)

    @cached_property
    def squares(self) -> Floats:
        """The diagonal of each scatter."""
        return np.array([part.variances for part in self.scatter])

    @cached_property
    def overall_variances(self) -> Floats:
        between = self.weights @ (self.means - self.centre) ** 2
        variances: Floats = (self.squares.sum(axis=0) + between) / self.weights.sum()
        return variances

    @property
    def between_shares(self) -> Floats:
        """The share of each term's variance that lies between the classes."""
        between = self.counts.shares @ (self.means - self.centre) ** 2
        shares: Floats = between / np.maximum(self.overall_variances, 1e-300)
        return shares

    @cached_property
    def constant(self) -> Mask:
        """Scatters × terms: where a term is constant within the class, or within every class."""
        if len(self.scatter) == 1:
            return self.squares <= ROUNDING**2 * self.squared_means
        magnitudes = self.weights[:, None] * self.overall_variances + self.squared_means
        constant: Mask = self.squares <= ROUNDING**2 * magnitudes
        return constant[self.weights > 0]

    @cached_property
    def flat(self) -> Indices:
        """The terms that are constant within every class."""
        flat: Indices = np.logical_and.reduce(self.constant).nonzero()[0]
        return flat

    @cached_property
    def fixed(self) -> Indices:
        """Those of them that have one value in all classes, but for rounding."""
        if not len(flat := self.flat):
            return flat
        fixed: Indices = flat[self.overall_variances[flat] <= (ROUNDING * self.centre[flat]) ** 2]
        return fixed

    @cached_property
    def squared_means(self) -> Floats:
        """Scatters × terms: what the sums of squares about 0 have more than `squares`."""
        if len(self.scatter) > 1:
            return self.weights[:, None] * self.means**2
        return (self.weights @ self.means**2)[None]

    @cached_property
    def rounding(self) -> Floats:
        """Scatters × terms: the sums of squares that the values' rounding alone could give."""
        rounding = ROUNDING**2 * (self.squares + self.squared_means)
        if self.errors is not None:
            rounding += self.errors if len(self.scatter) > 1 else self.errors.sum(axis=0)
        return rounding

    @cached_property
    def overall(self) -> SquareRoot:
        """The scatter of all rows about their mean, from moments that are roots."""
        between = (self.means - self.centre) * np.sqrt(self.weights)[:, None]
        return SquareRoot(np.concatenate([*(part.values for part in self.scatter), between]))

    @cached_property
    def aliased(self) -> Indices:
        """The terms that are constant, or in all rows a combination of earlier ones.

        Only roots show a combination: `needs_root` says when there may be one.
        """
        if self.form is not SquareRoot or self.rows.sum() <= len(self.centre) - len(self.fixed):
            return self.fixed
        varying = np.delete(np.arange(len(self.centre)), self.fixed)
        found = self.overall.dependent(varying, self.rounding.sum(axis=0))
        return self.fixed if self._are_too_few(varying, found) else np.union1d(self.fixed, found)

    def dependent_within(self, terms: Indices) -> Indices:
        """Those of `terms` that are a combination of earlier ones within every class."""
        if (key := terms.tobytes()) not in self._dependent:
            within = SquareRoot(self.overall.values[: -len(self.weights)])
            self._dependent[key] = within.dependent(terms, self.rounding.sum(axis=0))
        return self._dependent[key]

    @cached_property
    def _dependent(self) -> dict[bytes, Indices]:
        return {}

    def _are_too_few(self, varying: Indices, found: Indices) -> bool:
        """Whether terms are combinations for want of distinct rows, as in wide data with repeats.

        Then some terms tell every class apart exactly, and the combinations need those terms.
        """
        if not len(found := np.setdiff1d(found, self.flat)):
            return False
        telling = self.dependent_within(np.setdiff1d(varying, found))
        if len(telling) < np.count_nonzero(self.weights) - 1:
            return False
        still = self.overall.dependent(np.setdiff1d(varying, telling), self.rounding.sum(axis=0))
        return not np.isin(found, still).all()

    def blend(self, shares: Sequence[float] | Floats) -> Covariance:
        """Σ share·scatter."""
        return self.form.total(
            (shares[k], self.scatter[k]) for k in np.flatnonzero(shares).tolist()
        )

    def __add__(self, other: "Moments") -> "Moments":
        weights = self.weights + other.weights
        means, between = self._update(other, weights, 1)
        parts = zip(self.scatter, other.scatter, between, strict=True)
        scatter = tuple(self.form.total((1, part) for part in three) for three in parts)
        zeros = None if self.zeros is None or other.zeros is None else self.zeros + other.zeros
        known = [part.errors for part in (self, other) if part.errors is not None]
        errors = np.sum(known, axis=0) if known else None
        by_class = None
        if self.by_class is not None and other.by_class is not None:
            delta = other.means - self.means
            share = self.weights * other.weights / np.where(weights > 0, weights, 1)
            products = (delta * share[:, None])[:, None] * delta[..., None]
            by_class = self.by_class + other.by_class + products
        return Moments(self.rows + other.rows, weights, means, scatter, zeros, errors, by_class)

    def __sub__(self, other: "Moments") -> "Moments":
        """The moments of the rows that are not among the `other` ones."""
        weights = self.weights - other.weights
        weights[weights <= CANCELLED * self.weights] = 0
        means, between = self._update(other, weights, -1)
        parts = zip(self.scatter, other.scatter, between, self.rounding, strict=True)
        scatter = tuple(s.minus(s.total([(1, a), (1, b)]), errors) for s, a, b, errors in parts)
        zeros = None if self.zeros is None or other.zeros is None else self.zeros - other.zeros
        errors = None
        if self.form is SquareRoot:  # What is left carries the rounding of the whole.
            errors = np.zeros(means.shape)
            errors[: len(scatter)] = self.rounding + CANCELLED**2 * self.squares
        left = Moments(self.rows - other.rows, weights, means, scatter, zeros, errors)
        # Rounding must not make a column that is now constant seem to tell the classes apart.
        constant = left.overall_variances <= CANCELLED * self.overall_variances
        return replace(left, means=np.where(constant, left.centre, means))

    def _update(
        self, other: "Moments", total: Floats, sign: int
    ) -> tuple[Floats, list[Covariance]]:
        """The means with the other rows added or removed, and the last term of Chan's update."""
        share = np.divide(other.weights, total, out=np.zeros_like(total), where=total > 0)[:, None]
        delta = other.means - self.means
        between = self.plan.scatter_of(delta * np.sqrt(self.weights[:, None] * share))
        return self.means + sign * share * delta, between

    def with_combinations(self, terms: Indices, slopes: Floats, levels: Floats) -> "Moments":
        """The same roots, had these terms been `levels` + `slopes`·x in every row."""
        means, roots = self.means.copy(), [part.values.copy() for part in self.scatter]
        means[:, terms] = (means @ slopes.T + levels) * (self.weights > 0)[:, None]
        for root in roots:
            root[:, terms] = root @ slopes.T
        return replace(self, means=means, scatter=tuple(map(SquareRoot, roots)))

    def in_units_of(self, unit: float) -> "Moments":
        """The moments of the same rows, with their weights divided by `unit`."""
        if unit == 1:
            return self
        scatter = tuple(part.total([(1 / unit, part)]) for part in self.scatter)
        others = (None if v is None else v / unit for v in (self.zeros, self.errors, self.by_class))
        return Moments(self.rows, self.weights / unit, self.means, scatter, *others)

    def reduced(self, per_class: bool, form: Form) -> "Moments":
        """These moments, pooled or in a plainer form if no more is asked for."""
        scatter = self.scatter
        if len(scatter) > 1 and not per_class:
            scatter = (self.blend(np.ones(len(scatter))),)
        if form is not self.form:
            scatter = tuple(part.reduced(form) for part in scatter)
        errors = self.errors if isinstance(scatter[0], SquareRoot) else None
        return self if scatter is self.scatter else replace(self, scatter=scatter, errors=errors)

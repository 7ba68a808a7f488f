"""The smooth objective of a logistic fit: ℓ(β) − ½·βᵀQβ, over the free coefficients.

A family's reference predictor is held at 0. So the penalty acts on the centred coefficients, which
is where its optimum lies anyway.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from oddsmith.glm import preconditioner, single_precision
from oddsmith.glm.bordered import BorderedCholesky, bordered_sums
from oddsmith.glm.families import Family
from oddsmith.glm.families.base import PerBlock, ValueAndGrad
from oddsmith.glm.likely_classes import LikelyClasses, count_likely, likely_times
from oddsmith.glm.strategy import (
    dominant_factor,
    has_few_likely,
    suits_class_blocks,
    suits_free_terms,
    suits_likely_classes,
    suits_whole_blocks,
)
from oddsmith.linalg import WELL_CONDITIONED, Cholesky, Root, cholesky
from oddsmith.matrix.block import Block
from oddsmith.matrix.column_stats import ColumnStats, power_sums
from oddsmith.matrix.rows import MemoryRows, Rows
from oddsmith.optimize.newton import Curvature
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.point import Point
from oddsmith.typedefs import Floats, Indices, LinearMap, Mask

_ROUGH_INDEPENDENCE = 3e-5  # A float32 Hessian steers well only above this.
_DAMPING, _ROUGH_DAMPING = 1e-13, 1e-6  # They keep a step finite where terms repeat each other.
_MOST_SLACK, _CLASS_SLACK = 1e4, 100.0
_LEAST_CURVATURE = 1e-120  # Per squared unit of score. It keeps a step finite where all underflows.
_LIKELY = 1e-6  # A probability that is never left out of a product.
_MOST_QR_WORK = 5e11  # Multiplications.
_DAMPED_SLACK = 1e8  # Damping hides the distance along the flattest directions.


@dataclass
class Hessian:
    """The factorised −∇² of an objective, over its free coefficients."""

    factor: Cholesky
    positions: Indices | None  # None when all are free.
    rough: bool
    rows: Rows  # Where it was formed.
    coef: Floats

    def solve(self, gradient: Floats) -> Floats:
        if self.positions is None:
            return self.factor.solve(gradient.ravel()).reshape(gradient.shape)
        out = np.zeros(gradient.shape)
        out.put(self.positions, self.factor.solve(gradient.take(self.positions)))
        return out

    def curvature(self) -> Curvature:
        if self.factor.damped:
            return Curvature(self.solve, _DAMPED_SLACK)
        return Curvature(self.solve, 1.1 if self.rough else 1.0)


@dataclass
class Objective:
    family: Family
    rows: Rows
    origin: Floats
    reach: Floats  # 1 + terms: the largest size of each, about the origin
    free: Mask  # predictors × (1 + terms). The others keep their starting values.
    penalty: Penalty | None = None  # Only its quadratic part, Q, counts here.
    latest: Hessian | None = field(default=None, init=False)

    @cached_property
    def positions(self) -> Indices | None:
        """Those of the free coefficients, unless all are."""
        return None if np.count_nonzero(self.free) == self.free.size else np.flatnonzero(self.free)

    @property
    def is_fixed(self) -> bool:
        """Whether no coefficient is free."""
        return self.positions is not None and not len(self.positions)

    def __call__(self, coef: Floats) -> Point:
        return self._point(
            coef, self.rows.sum(partial(self.family.value_and_grad, coef, self.origin))
        )

    def rough(self, coef: Floats) -> Point:
        """The same in float32, where `suits_quasi_newton`."""
        found = self._long_blocks.sum(partial(single_precision.value_and_grad, coef, self.origin))
        return self._point(coef, found)._replace(noise=single_precision.NOISE)

    @cached_property
    def _long_blocks(self) -> Rows:
        return self.rows.coarser(4) if isinstance(self.rows, MemoryRows) else self.rows

    def _point(self, coef: Floats, likelihood: ValueAndGrad) -> Point:
        loglik, gradient = likelihood
        value = loglik
        if self.penalty is not None:
            penalty_grad = self.penalty_grad(coef)
            value -= float(np.vdot(penalty_grad, coef)) / 2
            gradient = gradient - penalty_grad
        if self.positions is not None:
            gradient = gradient * self.free
        return Point(coef, value, gradient, loglik)

    def penalty_grad(self, coef: Floats) -> Floats:
        if self.penalty is None:
            return np.zeros(coef.shape)
        return self.penalty.quadratic_grad(self.family.centred(coef))

    def hessian(self, coef: Floats, *, rough: bool = False) -> Hessian:
        """A `rough` one is tried in float32, and kept if it is well enough conditioned."""
        latest = self.latest
        if latest is None or latest.coef is not coef or latest.rough > rough:
            self.latest = latest = self._hessian(coef, rough)
        return latest

    def _hessian(self, coef: Floats, rough: bool) -> Hessian:
        if hessian := self.bordered(coef):
            return hessian
        if rough:
            with np.errstate(over="ignore", invalid="ignore"):
                matrix = self.information(coef, rough=True)
            if hessian := self.factorised(matrix, coef, rough=True):
                return hessian
        factor = cholesky(self.information(coef))
        if not factor.is_independent(WELL_CONDITIONED) and self.can_decompose:
            factor = self.root(coef).cholesky()
        return Hessian(factor, self.positions, False, self.rows, coef)

    def bordered(self, coef: Floats) -> Hessian | None:
        """None unless a category dominates, and the matrix is well conditioned."""
        if (found := dominant_factor(self)) is None:
            return None
        factor, is_level = found
        curvature_of = partial(self.family.curvature, coef, self.origin)
        sums = partial(bordered_sums, curvature_of, factor, is_level, self.origin)
        corner, border = self.rows.sum(sums)
        if border[len(is_level) + factor, 0]:  # Rows at the average level have a part of each.
            return None
        extra = self._floor + (self.penalty.ridge if self.penalty else 0)
        free, is_level = self.free[0], np.r_[False, is_level]
        levels, kept = np.flatnonzero(is_level & free), free[~is_level]
        corner += np.diag(extra[~is_level])
        own, border = border[levels - 1, 0] + extra[levels], border[levels - 1][:, kept]
        places = np.flatnonzero(is_level[free]), np.flatnonzero(~is_level[free])
        whole = partial(replace(self).information, coef)
        parts = BorderedCholesky((own, border, corner[np.ix_(kept, kept)]), *places, whole)
        is_sound = parts.is_independent(WELL_CONDITIONED)
        return Hessian(parts, self.positions, False, self.rows, coef) if is_sound else None

    def factorised(self, matrix: Floats, coef: Floats, *, rough: bool) -> Hessian | None:
        """None where the matrix is too ill-conditioned for the precision that it was formed in."""
        if np.isfinite(matrix).all():
            factor = cholesky(matrix)
            if factor.is_independent(_ROUGH_INDEPENDENCE if rough else WELL_CONDITIONED):
                return Hessian(factor, self.positions, rough, self.rows, coef)
        return None

    def information(self, coef: Floats, *, rough: bool = False) -> Floats:
        """−∇² over the free coefficients."""
        family = self.family
        if suits_free_terms(self):
            return self._information_among(np.flatnonzero(self.free[0, 1:]), coef)
        if not family.shares_slopes:
            return self.penalised(family.information(self.rows, coef, self.origin, rough))
        # Written out for every predictor, most of it would be zeros.
        matrix = self.rows.sum(partial(family.packed_information, coef, self.origin, rough))
        estimated, last = family.estimated(coef.shape[1]), slice(-coef.shape[1], None)
        if self.penalty is not None:
            matrix[last, last] += self.penalty.block_matrix + np.diag(self.penalty.ridge)
        matrix += np.diag(self._floor[estimated.ravel()])
        return matrix[np.ix_(self.free[estimated], self.free[estimated])]

    def _information_among(self, terms: Indices, coef: Floats) -> Floats:
        curvature_of, at = partial(self.family.curvature, coef, self.origin), np.r_[0, terms + 1]
        matrix = self.rows.sum(partial(_chosen_gram, curvature_of, terms, self.origin[terms]))
        matrix += np.diag((self._floor + (self.penalty.ridge if self.penalty else 0))[at])
        if self.penalty is not None and self.penalty.blocks:
            matrix += self.penalty.block_matrix[np.ix_(at, at)]
        return matrix if self.free[0, 0] else matrix[1:, 1:]

    def penalised(self, matrix: Floats) -> Floats:
        """The same from −∇²ℓ over all coefficients, which is overwritten."""
        matrix, penalty = np.ascontiguousarray(matrix), self.penalty
        if penalty is not None and penalty.blocks:
            matrix += np.kron(self._centring, penalty.block_matrix)
        if penalty is not None:  # A view of the cells that pair each term with itself.
            cells = np.einsum("kjlj->klj", matrix.reshape(self.free.shape * 2))
            cells += self._centring[..., None] * penalty.ridge
        matrix.ravel()[:: len(matrix) + 1] += self._floor
        return self.among_free(matrix)

    @property
    def can_decompose(self) -> bool:
        """Whether `root` would end in reasonable time."""
        work = self.rows.n_rows * len(self.free) * float(np.count_nonzero(self.free)) ** 2
        return work <= _MOST_QR_WORK

    def root(self, coef: Floats) -> Root:
        """The QR factor of `information`, which resolves twice the digits."""
        free = self.free.ravel()
        root = self.rows.sum(partial(self.family.information_root, coef, self.origin, self.free))
        root += Root(np.diag(np.sqrt(self._floor[free])))
        if self.penalty is not None:
            centring = self._centring[-self.family.n_sloped :]
            root += Root.of(np.kron(centring, self.penalty.root)[:, free].astype(float))
        return root

    @cached_property
    def _floor(self) -> Floats:
        return np.concatenate([_LEAST_CURVATURE * self.reach * self.reach] * len(self.free))

    @cached_property
    def _centring(self) -> Floats:
        return self.family.centred(np.eye(self.family.n_predictors))

    def among_free(self, matrix: Floats) -> Floats:
        if self.positions is None:
            return matrix
        return matrix.take(self.positions, axis=0).take(self.positions, axis=1)

    def local_model(
        self, coef: Floats, guide: Curvature | None = None
    ) -> tuple[LinearMap, Curvature]:
        """The product with −∇², and a stand-in for its inverse, unless one is given."""
        curvature_of = self.family.curvature_of(self.rows, coef, self.origin)
        product = self._likely_times(curvature_of) or partial(self._times, curvature_of)

        def times(vector: Floats) -> Floats:
            return (product(vector) + self.penalty_grad(vector)) * self.free

        return times, guide or self._preconditioner(partial(self.family.variances, curvature_of))

    def _likely_times(self, curvature_of: PerBlock) -> LinearMap | None:
        """The product without the pairs whose curvature is nothing beside the ridge's."""
        if not (self.penalty and suits_likely_classes(self)):
            return None
        ridge, rows = self.penalty.ridge[1:], self.rows
        weight = rows.sum(_total_weight)
        least = float((ridge / np.maximum(self.reach[1:] ** 2, 1e-300)).min()) / weight
        least = min(least, _LIKELY)
        if not has_few_likely(self, rows.sum(partial(count_likely, curvature_of, least))):
            return None
        parts = rows.map(partial(LikelyClasses.of, curvature_of, least, self.origin))
        return partial(likely_times, list(parts))

    def _preconditioner(self, variances_of: PerBlock) -> Curvature:
        penalty = self.penalty
        if suits_class_blocks(self):
            whole = suits_whole_blocks(self)
            statistic = preconditioner.class_grams if whole else preconditioner.moments
            sums = self.rows.sum(partial(statistic, variances_of, self.origin))
            return Curvature(self._by_classes(sums, _DAMPING), _CLASS_SLACK)
        sums = self.rows.sum(partial(_curvature_sums, variances_of, self.origin))
        stats = ColumnStats.from_sums(sums, self.origin)
        # A ridge bounds the curvature from below, and so how far off the diagonal can be.
        slack = _MOST_SLACK
        if penalty is not None and (held := penalty.ridge > 0).any():
            ratios = stats.total * stats.variance[held[1:]] / penalty.ridge[held]
            slack = min(2 + float(ratios.max()), slack)
        return Curvature(self.standardizer(stats, with_ridge=True), slack)

    def rough_preconditioner(self, coef: Floats, caution: float) -> LinearMap:
        """That of each class's own block, in float32."""
        whole = suits_whole_blocks(self)
        statistic = single_precision.class_grams if whole else single_precision.moments
        sums = self._long_blocks.sum(partial(statistic, coef, caution, self.origin))
        return self._by_classes(sums, _ROUGH_DAMPING)

    def _by_classes(self, sums: Floats, damping: float) -> LinearMap:
        ridge = self._floor[: len(self.reach)] + 1e-300
        ridge += self.penalty.diagonal if self.penalty else 0
        free = np.asarray(self.free.any(axis=0), np.float64)
        build = preconditioner.from_blocks if sums.ndim == 3 else preconditioner.from_moments
        return self._on_every_predictor(build(sums, ridge, free, damping))

    def by_class(self, coef: Floats) -> tuple[LinearMap, Floats]:
        """The product with −∇²ℓ, and each class's block on its diagonal."""
        curvature_of = self.family.curvature_of(self.rows, coef, self.origin)
        variances_of = partial(self.family.variances, curvature_of)
        blocks = self.rows.sum(partial(preconditioner.class_grams, variances_of, self.origin))
        return partial(self._times, curvature_of), blocks

    def _times(self, curvature_of: PerBlock, vector: Floats) -> Floats:
        product = partial(self.family.information_times, vector, curvature_of, self.origin)
        return self.rows.sum(product)

    def standardizer(self, stats: ColumnStats, *, with_ridge: bool) -> LinearMap:
        """From a gradient to the move that the mean gradient makes on standardised columns."""
        shift, size = stats.mean - self.origin, stats.variance
        if not self.free[:, 0].any():
            shift, size = np.zeros_like(shift), size + shift**2
        ridge = self.penalty.diagonal[1:] if with_ridge and self.penalty else 0
        size = stats.total * size + ridge
        free = self.free[:, 1:].any(axis=0)
        inverse = np.divide(free, size, out=np.zeros_like(size), where=size > 1e-300)
        return self._on_every_predictor(partial(_standardized, stats.total, shift, inverse))

    def _on_every_predictor(self, solve: LinearMap) -> LinearMap:
        """Moving every predictor is better conditioned than holding the reference."""
        family, free = self.family, self.free  # Not the rows, as it may be sent to a cluster.
        return lambda gradient: (
            family.against_reference(solve(family.with_reference(gradient))) * free
        )


def _standardized(total: float, shift: Floats, inverse: Floats, gradient: Floats) -> Floats:
    move = np.empty(gradient.shape)
    move[:, 1:] = (gradient[:, 1:] - gradient[:, :1] * shift) * inverse
    move[:, 0] = gradient[:, 0] / total - move[:, 1:] @ shift
    return move


def _total_weight(block: Block) -> float:
    return float(block.weights().sum())


def _chosen_gram(curvature_of: PerBlock, terms: Indices, origin: Floats, block: Block) -> Floats:
    return block.x.choose(terms).sandwich(curvature_of(block)[0], origin)


def _curvature_sums(variances_of: PerBlock, origin: Floats, block: Block) -> Floats:
    return power_sums(replace(block, weight=variances_of(block).mean(axis=0)), origin)

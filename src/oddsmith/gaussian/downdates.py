"""Distances and determinants under a fit that lacks one of its rows, without refitting.

Taking out a row at d from its class's mean changes a covariance to g·(Σ − c·ddᵀ). By the
Sherman–Morrison formula a deviation e is then at the squared distance
(eᵀΣ⁻¹e + c·(eᵀΣ⁻¹d)²/(1 − c·dᵀΣ⁻¹d))/g, and the determinant changes by gᵖ·(1 − c·dᵀΣ⁻¹d).
Ripley (1996), Pattern Recognition and Neural Networks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.gaussian.covariance import Diagonal, LowRank
from oddsmith.gaussian.normals import Normals, oas
from oddsmith.gaussian.precision import Precision, mahalanobis
from oddsmith.gaussian.result import GaussianFit
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import slices
from oddsmith.typedefs import Floats, Indices

_LEAST_LEFT = 1e-6  # A row that leaves less of a variance than this is refitted instead.


@dataclass(frozen=True, slots=True)
class Deletion:
    """Rows of one class, each to be left out in turn."""

    position: int
    deviations: Floats
    removed: Floats  # The weight that goes.
    stretch: Floats  # How much further the row is from the mean of the others.

    @property
    def lost(self) -> Floats:
        """What each term's sum of squares loses."""
        return (self.removed * self.stretch)[:, None] * self.deviations**2

    def from_class(self, normals: Normals, position: int) -> Floats:
        if position == self.position:
            return self.deviations * self.stretch[:, None]
        delta: Floats = normals.means[self.position] - normals.means[position]
        return self.deviations + delta

    def take(self, at: Indices) -> "Deletion":
        return Deletion(self.position, self.deviations[at], self.removed[at], self.stretch[at])


# Classes × rows squared distances, NaN for a row that needs a refit; and the log determinants, each
# row's up to a constant.
_Pair = tuple[Floats, Floats]
Formula = Callable[[Normals, Deletion], _Pair]


def closed_form(fit: GaussianFit) -> Formula | None:
    if fit.moments.form is Diagonal:
        return _diagonal
    if fit.moments.form is LowRank and not fit.settings.per_class:
        return partial(_wide_linear, automatic=fit.shrinkage != fit.settings.shrinkage)
    if fit.shrinkage:
        return None
    if not fit.own_terms.any():
        return _linear
    return _blended if fit.pooling or len(fit.shared_terms) else _quadratic


def _downdated(
    precision: Precision, left: Deletion, means: Floats, share: Floats
) -> tuple[Floats, Floats]:
    """Classes × rows distances under Σ − c·ddᵀ, and each row's change in the log determinant.

    A row is at d plus a difference of means from every class, so one solve serves them all.
    """
    deltas, inside = means[left.position] - means, precision.norms(left.deviations)
    solved = precision.solve(deltas)
    along = solved @ left.deviations.T + inside  # eᵀΣ⁻¹d
    distances = 2 * along - inside + np.vecdot(solved, deltas)[:, None]
    along[left.position] *= left.stretch
    distances[left.position] *= left.stretch**2
    leverage = share * left.stretch
    rest = 1 - leverage * inside
    rest[rest < _LEAST_LEFT] = np.nan
    return distances + along**2 * (leverage / rest), np.log(rest)


def _linear(normals: Normals, left: Deletion) -> _Pair:
    share = left.removed / normals.divisors.sum()
    distances, _ = _downdated(normals.shared, left, normals.means, share)
    distances *= 1 - share
    return distances, np.zeros(1)


def _quadratic(normals: Normals, left: Deletion) -> _Pair:
    k, means = left.position, normals.means
    out = mahalanobis(normals.own, means - means[k], Dense.of(left.deviations))
    share = left.removed / normals.divisors[k]
    distances, change = _downdated(normals.own[k], replace(left, position=0), means[[k]], share)
    out[k], logs = (
        distances[0] * (1 - share),
        normals.log_determinants[:, None].repeat(len(share), 1),
    )
    logs[k] += change - normals.own_terms.sum() * np.log1p(-share)
    return out, logs


def _blended(normals: Normals, left: Deletion) -> _Pair:
    """With pooling or shared terms. The divisors change the blend itself, so it is factorised for
    each weight that goes.
    """
    out, logs = np.empty((2, len(normals.means), len(left.removed)))
    ours = np.arange(len(out)) == left.position
    for removed in np.unique(left.removed):
        rows = np.flatnonzero(left.removed == removed)
        moments = replace(normals.moments, weights=normals.moments.weights - removed * ours)
        lighter, part = replace(normals, moments=moments), left.take(rows)
        share = part.removed / lighter.divisors.sum()
        distances, _ = _downdated(lighter.shared, part, normals.means, share)
        own, logs[:, rows] = zip(
            *(_residual(lighter, part, k) for k in range(len(out))), strict=True
        )
        out[:, rows] = distances + own
    # A column that only this row varies in would become a shared one.
    alone = left.lost > (1 - _LEAST_LEFT) * normals.moments.squares[left.position]
    out[:, alone[:, normals.own_terms].any(axis=1)] = np.nan
    return out, logs


def _residual(normals: Normals, left: Deletion, position: int) -> _Pair:
    """Of a class's own terms. The regression on the shared terms moves too, so the
    residuals' covariance changes by UMUᵀ, with U the deviation d and Σₖ·Σ⁻¹d.
    """
    d, precision, weight = left.deviations, normals.own[position], left.removed * left.stretch
    solved, share = normals.shared.solve(d), weight / normals.divisors.sum()
    rest = np.maximum(1 - share * np.vecdot(solved, d), _LEAST_LEFT)
    moved, tilt = normals.of_class(position).times(solved), share / rest
    own_share = weight * normals.scatter_shares(position)[left.position]
    corner = tilt**2 * np.vecdot(solved, moved) - own_share / rest**2
    middle = np.array([[corner, tilt], [tilt, 0 * tilt]]).transpose(2, 0, 1)
    target = left.from_class(normals, position)
    vectors = np.stack([d, moved, target + (tilt * np.vecdot(solved, target))[:, None] * d], axis=1)
    forms = vectors @ precision.solve(vectors.reshape(-1, d.shape[1])).reshape(vectors.shape).mT
    change = np.eye(2) + middle @ forms[:, :2, :2]
    ratio = np.linalg.det(change)
    change[ratio < _LEAST_LEFT], ratio[ratio < _LEAST_LEFT] = np.eye(2), np.nan
    closer = forms[:, 2:, :2] @ np.linalg.solve(change, middle @ forms[:, :2, 2:])
    return forms[:, 2, 2] - closer[:, 0, 0], precision.log_determinant + np.log(ratio)


def _diagonal(normals: Normals, left: Deletion) -> _Pair:
    squares, divisors, lost = normals.moments.squares, normals.divisors, left.lost
    total, varying = squares.sum(axis=0), normals.variances > 0
    pooled = (total - lost) / (divisors.sum() - left.removed[:, None])
    # A variance that vanishes, or was floored, is for a refit to settle.
    least = np.where(normals.own_terms, squares[left.position % len(squares)], total)
    unsettled = (lost >= (1 - _LEAST_LEFT) * least)[:, varying].any(axis=1)
    out, logs = np.empty((2, len(divisors), len(lost)))
    for k in range(len(divisors)):
        variances, ours = pooled, k == left.position
        if normals.own_terms.any() and divisors[k] > 0:
            own = (squares[k] - ours * lost) / (divisors[k] - ours * left.removed[:, None])
            own += normals.pooling * (pooled - own)
            variances = np.where(normals.own_terms, own, pooled)
        variances = np.where(varying & ~unsettled[:, None], variances, 1)
        out[k] = (left.from_class(normals, k) ** 2 / variances) @ varying
        logs[k] = np.log(variances).sum(axis=1)
    out[:, unsettled] = np.nan
    return out, logs


def _wide_linear(normals: Normals, left: Deletion, *, automatic: bool) -> _Pair:
    """Every variance moves, so each row takes one product of the factor with itself, in the new
    units. The rest is Woodbury's formula on that product.
    """
    factor, squares = normals.moments.scatter[0].values, normals.moments.squares[0]
    n_classes, rank, varying = len(normals.means), len(factor), normals.variances > 0
    targets = [left.from_class(normals, k) for k in range(n_classes)]
    out = np.full((n_classes, len(left.removed)), np.nan)
    n_rows, n_terms = normals.moments.weights.sum(), int(varying.sum())
    for row, (deviation, removed) in enumerate(zip(left.deviations, left.removed, strict=True)):
        lost = np.sqrt(removed * left.stretch[row]) * deviation
        kept = squares - lost**2
        if (kept <= _LEAST_LEFT * squares)[varying].any():
            continue
        scale = varying / np.sqrt(np.where(varying, kept, 1))
        vectors = np.array([lost, *(target[row] for target in targets)])
        products, shrinkage = _scaled_products([factor, vectors], scale), normals.shrinkage
        inner, mixed, outer = products[:rank, :rank], products[:rank, rank:], products[rank:, rank:]
        if automatic:
            correlations = np.vdot(inner, inner) - 2 * mixed[:, 0] @ mixed[:, 0] + outer[0, 0] ** 2
            shrinkage = oas(correlations, n_terms, n_rows - removed)
        odds = (1 - shrinkage) / shrinkage
        forms = outer - odds * mixed.T @ np.linalg.solve(np.eye(rank) + odds * inner, mixed)
        distances = forms.diagonal()[1:] + odds * forms[0, 1:] ** 2 / (1 - odds * forms[0, 0])
        out[:, row] = distances * (normals.divisors.sum() - removed) / shrinkage
    return out, np.zeros(1)


def _scaled_products(parts: list[Floats], scale: Floats) -> Floats:
    """LLᵀ, for L the rows of all parts times `scale`, without a whole copy of L."""
    size = sum(map(len, parts))
    out = np.zeros((size, size))
    for run in slices(len(scale), 4 * size, shortest=2048):
        stacked = np.concatenate([part[:, run] for part in parts])
        stacked *= scale[run]
        out += stacked @ stacked.T
    return out

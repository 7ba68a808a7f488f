"""Each training row's posterior under the fit to all the other rows, with the priors kept.

Taking out a row at d from its class's mean changes a covariance to g·(Σ − c·ddᵀ). By the
Sherman–Morrison formula a deviation e is then at the squared distance
(eᵀΣ⁻¹e + c·(eᵀΣ⁻¹d)²/(1 − c·dᵀΣ⁻¹d))/g, and the determinant changes by gᵖ·(1 − c·dᵀΣ⁻¹d).
Shrinkage between 0 and 1 moves every variance too, and shared terms move a regression; such fits
are made again from their moments, less the row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.data.block import Block, stack
from oddsmith.data.dataset import Dataset, Encoding
from oddsmith.data.rows import Rows
from oddsmith.errors import DataError
from oddsmith.models import posterior
from oddsmith.models.gaussian.designs import runs
from oddsmith.models.gaussian.estimation import fit_moments
from oddsmith.models.gaussian.fit import GaussianFit
from oddsmith.models.gaussian.gathering import block_moments
from oddsmith.models.gaussian.metric import Metric
from oddsmith.models.gaussian.moments import Moments
from oddsmith.models.gaussian.normals import Normals
from oddsmith.models.model import fill_rows
from oddsmith.notices import collecting
from oddsmith.numeric.threads import single_threaded_blas
from oddsmith.numeric.types import Floats, Indices

_LEAST_LEFT = 1e-6  # A row that leaves less of a variance than this is refitted instead.


def leave_one_out(fit: GaussianFit, data: Dataset) -> Floats:
    """Rows × classes posteriors. Of a row with a weight above 1, one copy is left out."""
    _check_same_rows(fit.moments, data.rows)
    whole = stack(list(data.rows.map(_itself))) if fit.moments.form == "factor" else None
    refit = partial(_refitted, fit, data.encoding, whole)
    with single_threaded_blas():
        return fill_rows(data.rows, len(fit.priors), partial(_write, fit, refit))


def _itself(block: Block) -> Block:
    return block


def _check_same_rows(moments: Moments, rows: Rows) -> None:
    given = rows.sum(partial(block_moments, replace(moments.plan, form="diagonal")))
    slack = 1e-6 * np.sqrt(moments.overall_variances) + 1e-14 * np.abs(moments.means)
    same = np.allclose(given.weights, moments.weights, rtol=1e-9, atol=0)
    if not (same and (np.abs(given.means - moments.means) <= slack).all()):
        raise DataError(
            "These are not the rows that the model was fitted on: the classes' sizes or means "
            "differ. Pass the training rows, with their weights."
        )


def _write(fit: GaussianFit, refit: Callable[[Block], Floats], block: Block, out: Floats) -> None:
    out[:] = np.nan
    if formula := _closed_form(fit):
        for run in runs(block.n_rows, block.x.n_terms // 8 + 1):
            out[run] = _by_formula(fit, formula, block.cut(run.start, run.stop))
    for row in np.flatnonzero(np.isnan(out[:, 0])).tolist():
        out[row] = refit(block.cut(row, row + 1))


@dataclass(frozen=True, slots=True)
class _Left:
    """Rows of one class, each to be left out in turn."""

    position: int
    deviations: Floats
    removed: Floats  # The weight that goes.
    stretch: Floats  # How much further the row is from the mean of the others.

    def from_class(self, normals: Normals, position: int) -> Floats:
        if position == self.position:
            return self.deviations * self.stretch[:, None]
        gap: Floats = normals.means[self.position] - normals.means[position]
        return self.deviations + gap

    def take(self, rows: Indices) -> "_Left":
        return _Left(self.position, self.deviations[rows], self.removed[rows], self.stretch[rows])


Formula = Callable[[Normals, _Left], Floats]  # Classes × rows log-likelihoods, or NaN.


def _closed_form(fit: GaussianFit) -> Formula | None:
    if fit.moments.form == "diagonal":
        return _diagonal
    if fit.shrinkage or (fit.own_terms.any() and not fit.own_terms.all()):
        return None
    return _linear if not fit.own_terms.any() else _pooled if fit.pooling else _quadratic


def _by_formula(fit: GaussianFit, formula: Formula, block: Block) -> Floats:
    scores = np.full((len(fit.priors), block.n_rows), np.nan)
    for k in np.unique(block.codes).tolist():
        weight, ours = fit.moments.weights[k], np.flatnonzero(block.codes == k)
        if weight > 2:
            removed = np.minimum(block.weights()[ours], 1)
            deviations = np.subtract(block.x.take(ours).array(), fit.normals.means[k], order="C")
            left = _Left(k, deviations, removed, weight / (weight - removed))
            scores[:, ours] = formula(fit.normals, left) + fit.log_priors[:, None]
    known = ~np.isnan(scores).any(axis=0)
    out = np.full(scores.shape[::-1], np.nan)
    out[known] = posterior.probabilities(scores[:, known])
    return out


def _downdated(
    metric: Metric, left: _Left, targets: list[Floats], share: Floats, growth: Floats | float = 1.0
) -> Floats:
    """The log densities at each of `targets`, once a row with this share in Σ is out of it."""
    pulls, leverage = metric.solve(left.deviations), share * left.stretch
    rest = 1 - leverage * np.vecdot(pulls, left.deviations)
    rest[rest < _LEAST_LEFT] = np.nan
    distances = [metric.norms(e) + leverage * np.vecdot(pulls, e) ** 2 / rest for e in targets]
    change = metric.terms.sum() * np.log(growth) + np.log(rest)
    densities: Floats = metric.log_peak - 0.5 * (np.array(distances) / growth + change)
    return densities


def _linear(normals: Normals, left: _Left) -> Floats:
    targets = [left.from_class(normals, k) for k in range(len(normals.means))]
    share = left.removed / normals.divisors.sum()
    return _downdated(normals.shared, left, targets, share, 1 / (1 - share))


def _quadratic(normals: Normals, left: _Left) -> Floats:
    out = np.array(
        [m.log_peak - 0.5 * m.norms(left.from_class(normals, k)) for k, m in enumerate(normals.own)]
    )
    k = left.position
    share, targets = left.removed / normals.divisors[k], [left.from_class(normals, k)]
    out[k] = _downdated(normals.own[k], left, targets, share, 1 / (1 - share))[0]
    return out


def _pooled(normals: Normals, left: _Left) -> Floats:
    """The divisors change the blend itself, so it is factorised for each weight that goes."""
    out = np.empty((len(normals.means), len(left.removed)))
    for removed in np.unique(left.removed):
        rows = np.flatnonzero(left.removed == removed)
        part, ours = left.take(rows), np.arange(len(out)) == left.position
        moments = replace(normals.moments, weights=normals.moments.weights - removed * ours)
        lighter = replace(normals, moments=moments)
        for k, metric in enumerate(lighter.own):
            share = part.removed * lighter.scatter_shares(k)[left.position]
            out[k, rows] = _downdated(metric, part, [part.from_class(normals, k)], share)[0]
        # A column that only this row varies in would become a shared one.
        lost = (part.removed * part.stretch)[:, None] * part.deviations**2
        out[:, rows[(lost > (1 - _LEAST_LEFT) * moments.squares[left.position]).any(1)]] = np.nan
    return out


def _diagonal(normals: Normals, left: _Left) -> Floats:
    squares, divisors = normals.moments.squares, normals.divisors
    lost = (left.removed * left.stretch)[:, None] * left.deviations**2
    total, varying = squares.sum(axis=0), normals.variances > 0
    pooled = (total - lost) / (divisors.sum() - left.removed[:, None])
    # A variance that vanishes, or was floored, is for a refit to settle.
    least = np.where(normals.own_terms, squares[left.position % len(squares)], total)
    unsettled = (lost >= (1 - _LEAST_LEFT) * least)[:, varying].any(axis=1)
    out = np.empty((len(divisors), len(lost)))
    for k in range(len(divisors)):
        variances, ours = pooled, k == left.position
        if normals.own_terms.any() and divisors[k] > 0:
            own = (squares[k] - ours * lost) / (divisors[k] - ours * left.removed[:, None])
            own += normals.pooling * (pooled - own)
            variances = np.where(normals.own_terms, own, pooled)
        variances = np.where(varying & ~unsettled[:, None], variances, 1)
        out[k] = -0.5 * (left.from_class(normals, k) ** 2 / variances + np.log(variances)).sum(1)
    out[:, unsettled] = np.nan
    return out


def _refitted(fit: GaussianFit, encoding: Encoding, whole: Block | None, row: Block) -> Floats:
    removed, plan = np.minimum(row.weights(), 1), fit.moments.plan
    if whole is None:
        part = block_moments(plan, replace(row, weight=removed))
        moments = fit.moments.without(replace(part, rows=part.rows * (row.weights()[0] <= 1)))
    else:
        weight = whole.weights().copy()
        weight[row.start - whole.start] -= removed[0]
        moments = block_moments(plan, replace(whole, weight=weight))
    with collecting():  # The fit to all rows has said what there is to say.
        other = fit_moments(moments, replace(fit.settings, pooling=fit.pooling), encoding)
    priors = fit.priors * (moments.weights > 0)
    return posterior.probabilities(other.amended(priors=priors).scores(row))

"""The covariance of the estimates: H⁻¹, or the sandwich H⁻¹·M·H⁻¹.

    robust (HC0)    M = Σ w·s·sᵀ                        s = c·(y − p) ⊗ x is one case's score
    clustered       M = G/(G − 1)·Σ (Σ w·s)(Σ w·s)ᵀ     over G clusters
    design-based    M = n/(n − 1)·Σ (w·s)(w·s)ᵀ         over n rows with sampling weights

w is a row's weight and c its class weight, which is no frequency: it enters M squared.
The design is sampled with replacement. For strata, see `clusters`.

Written out, the covariance of nearly collinear terms has huge entries that must cancel. So it is
held as a factor, and M is taken in the coordinates where H is the identity.

White (1982), Maximum likelihood estimation of misspecified models, Econometrica. Korn and
Graubard (1990), Simultaneous testing of regression coefficients with complex survey data.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import lapack

from oddsmith.errors import DataError
from oddsmith.inference.logistic.clusters import (
    ClusterSums,
    centred,
    check_nested,
    corrections,
    keys_and_strata,
    memberships,
)
from oddsmith.inference.logistic.fill_errors import FILLS_NOTE, allowing_for_fills
from oddsmith.inference.logistic.fitted import Fitted, LinearPredictor
from oddsmith.inference.wald import Degrees, wald
from oddsmith.linalg import span
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.compressed import with_constant
from oddsmith.matrix.dense import Dense
from oddsmith.typedefs import Floats, Indices

Errors = Literal["model", "robust", "cluster", "design", "stratified", "stratified_cluster"]

_MOST_FROM_PRIOR = 0.05  # Of a variance. With less, the data bears the interval out.


@dataclass(frozen=True)
class CoefCovariance:
    """All that tests and intervals know of the estimates' uncertainty.

    Its methods take contrasts: rows over the flattened coefficients. For the gradients of other
    quantities, they are the delta method.
    """

    root: Floats  # Its Gram matrix is the covariance of the flattened coefficients.
    kind: Errors
    n_clusters: int | None = None
    df: int | None = None  # Of Student's t, where that replaces the normal distribution.
    untested: tuple[int, ...] = ()  # Terms that rest on a prior, and have no error or test.
    n_strata: int | None = None
    notes: tuple[str, ...] = ()  # Sentences on what else the errors allow for.
    trusts_likelihood: bool = True  # Whether likelihood ratios give tests and intervals.
    open_root: Floats | None = None  # The part of `root` that only a prior keeps finite.

    def errors(self, contrasts: Floats) -> Floats:
        """NaN where the prior decides, as no interval would cover."""
        parts = contrasts @ self.root.T
        errors = np.sqrt(np.vecdot(parts, parts))
        if self.open_root is None:
            return np.asarray(errors)
        return beyond_prior(errors, np.linalg.norm(contrasts @ self.open_root.T, axis=-1))

    def degrees(self, contrasts: Floats) -> Degrees:  # noqa: ARG002
        return self.df

    def wald(self, values: Floats, contrasts: Floats, level: float) -> dict[str, Floats]:
        return wald(values, self.errors(contrasts), level, self.degrees(contrasts))

    def term_columns(self, contrasts: Floats) -> dict[str, Floats]:  # noqa: ARG002
        """Further columns for the table of terms."""
        return {}

    def joint_test(self, values: Floats, contrasts: Floats) -> tuple[float, float]:
        """Wald's statistic W and its p-value, for q contrasts being 0 at once.

        On d degrees of freedom, W·(d − q + 1)/(d·q) is F(q, d − q + 1), as Hotelling's T² is. For
        one contrast that is Student's t. With fewer degrees than contrasts there is no test.
        """
        from scipy.special import chdtrc, fdtrc

        root, count, degrees = self.root @ contrasts.T, len(values), self.degrees(contrasts)
        df = math.inf if degrees is None else float(np.min(degrees))
        if df <= count - 1 or not (basis := span(root.T @ root)).independent.all():
            return math.nan, math.nan
        statistic, rest = float(values @ basis.solve(values)), df - count + 1
        if df == math.inf:
            return statistic, float(chdtrc(count, statistic))
        return statistic, float(fdtrc(count, rest, statistic * rest / (df * count)))


def covariance(fitted: Fitted, kind: Errors) -> CoefCovariance:
    if kind == "model":
        return with_fills_and_prior(fitted, CoefCovariance(fitted.whitener, kind))
    score = _Score(fitted.predictor, fitted.class_factors, fitted.weight_kind == "sampling")
    meat, df, n_clusters, n_strata = _MEATS[kind](fitted, score)
    meat = meat if fitted.is_delicate else fitted.whitener @ meat @ fitted.whitener.T
    upper, order, rank, _ = lapack.dpstrf(meat)  # With pivots, as few clusters make it singular.
    root = np.triu(upper[:rank]) @ fitted.whitener[order - 1]
    # A sandwich sees almost no scatter along a separated term, even under Firth's method.
    untested = fitted.separated
    found = CoefCovariance(root, kind, n_clusters, df, untested, n_strata, trusts_likelihood=False)
    return with_fills_and_prior(fitted, found)


def _with_curves(fitted: Fitted, found: CoefCovariance, ridge: Floats) -> CoefCovariance:
    """H⁻¹ is the Bayesian covariance, which allows for the bias of a penalty S: it is the sampling
    covariance plus H⁻¹·S·H⁻¹. A sandwich gets the same addition.

    Marra and Wood (2012), Coverage properties of confidence intervals for generalized additive
    model components.
    """
    (n_predictors, width), whitener = fitted.coef.shape, fitted.whitener
    centring = fitted.fit.family.centred(np.eye(n_predictors))
    bias = np.kron(centring, np.diag(np.sqrt(ridge * fitted.sampling_unit))) @ whitener.T @ whitener
    root = found.root if found.kind == "model" else np.vstack([found.root, bias])
    is_open = np.isin(np.arange(len(bias)) % width - 1, separated := fitted.separated)
    note = "Errors are Bayesian, given the curves' smoothness. A curve's test is approximate."
    found = replace(found, root=root, notes=(*found.notes, note), trusts_likelihood=False)
    if not separated:
        return found
    opened = bias[is_open]  # It touches every coefficient, but decides only a few.
    decided = np.isnan(beyond_prior(np.linalg.norm(root, axis=0), np.linalg.norm(opened, axis=0)))
    return replace(found, untested=separated, open_root=opened * (is_open | decided))


def with_fills_and_prior(fitted: Fitted, found: CoefCovariance) -> CoefCovariance:
    if fitted.fit.damped_at is not None:
        root = allowing_for_fills(fitted, found.root, found.n_clusters)
        found = replace(found, root=root, notes=(FILLS_NOTE,))
    if fitted.fit.smoothing:
        return _with_curves(fitted, found, fitted.fit.smoothing.ridge)
    root, opened = fitted.with_prior(found.root, fitted.sampling_unit)
    if opened is None:
        return found
    untested = fitted.separated if fitted.limit else tuple(range(len(fitted.data.names)))
    return replace(found, root=root, untested=untested, open_root=opened)


def beyond_prior(errors: Floats, of_prior: Floats) -> Floats:
    """The errors, but NaN where the prior has a say in them."""
    return np.where(of_prior**2 > _MOST_FROM_PRIOR * errors**2, np.nan, errors)


class _Meat(NamedTuple):
    matrix: Floats  # Whitened already, if the fit is delicate.
    df: int | None = None
    n_clusters: int | None = None
    n_strata: int | None = None


def _of_cases(fitted: Fitted, score: "_Score") -> _Meat:
    if fitted.is_delicate:
        return _Meat(fitted.units.sum(partial(score.whitened_products, fitted.whitener)))
    return _Meat(fitted.units.sum(score.products))


def _of_sample(fitted: Fitted, score: "_Score") -> _Meat:
    data = fitted.data
    drawn, used = data.n_given - data.dropped, data.counts.table_rows or fitted.problem.n_rows
    return _Meat(_of_cases(fitted, score).matrix * drawn / (drawn - 1), used - 1)


def _of_strata(fitted: Fitted, score: "_Score") -> _Meat:
    """Each case is a cluster. There may be too many to hold, so M is Σ s·sᵀ less the means'."""
    strata, totals, sizes, counted = _totals(fitted, score)
    factors = corrections(strata, sizes)
    products = _of_cases(fitted, replace(score, by_stratum=(strata, factors))).matrix
    means = totals.T @ (totals * (factors / np.maximum(sizes, 1))[:, None])
    n_strata = int(np.count_nonzero(counted))
    return _Meat(products - means, _checked(int(counted.sum()) - n_strata), None, n_strata)


def _of_clusters(is_stratified: bool, fitted: Fitted, score: "_Score") -> _Meat:
    strata, totals, sizes, counted = _totals(fitted, score)
    n_clusters, n_strata = int(np.count_nonzero(counted)), len(np.unique(strata[counted > 0]))
    strata, totals = strata[sizes > 0], totals[sizes > 0]
    if is_stratified:
        totals = centred(strata, totals)
    elif len(totals) > 1:
        totals = totals * math.sqrt(len(totals) / (len(totals) - 1))
    df = _checked(n_clusters - n_strata)
    return _Meat(totals.T @ totals, df, n_clusters, n_strata if is_stratified else None)


def _totals(fitted: Fitted, score: "_Score") -> tuple[Indices, Floats, Floats, Floats]:
    """For each cluster: its stratum, its scores' total, its cases, and those that have weight."""
    found = fitted.units.sum(score.by_cluster).merged()
    totals, (sizes, counted) = found.sums[0][:, :-2], found.sums[0][:, -2:].T
    totals = totals @ fitted.whitener.T if fitted.is_delicate else totals
    return found.strata[0], totals, sizes, counted


def _checked(df: int) -> int:
    if df < 1:
        raise DataError(
            "Clustered errors need at least two clusters (of one stratum, if there are strata), "
            "and every row with weight is in one."
        )
    return df


_MEATS: dict[Errors, Callable[[Fitted, "_Score"], _Meat]] = {
    "robust": _of_cases,
    "design": _of_sample,
    "stratified": _of_strata,
    "cluster": partial(_of_clusters, False),
    "stratified_cluster": partial(_of_clusters, True),
}


@dataclass(frozen=True)
class _Score:
    """Sums over a block, of the cases' scores s."""

    predictor: LinearPredictor
    class_factors: Floats
    is_sampled: bool
    by_stratum: tuple[Indices, Floats] | None = None  # The strata in order, and a factor for each.

    def products(self, block: Block) -> Floats:
        (family, coef, origin), residuals = self.predictor, self._residuals(block)
        out, weights = np.zeros(2 * coef.shape), self._weights(block)
        for k in range(family.n_reference, family.n_predictors):
            out[k, :, k] = block.x.sandwich(weights * residuals[k] ** 2, origin)
            for j in range(family.n_reference, k):
                # A Gram matrix takes no negative weights, and 2ab = (a + b)² − a² − b².
                both = block.x.sandwich(weights * (residuals[k] + residuals[j]) ** 2, origin)
                out[k, :, j] = out[j, :, k] = (both - out[k, :, k] - out[j, :, j]) / 2
        return out.reshape(coef.size, -1)

    def whitened_products(self, whitener: Floats, block: Block) -> Floats:
        out = np.zeros((len(whitener), len(whitener)))
        for run in runs(block, len(whitener) * self.predictor.family.n_predictors, shortest=64):
            residuals = self._residuals(run) * np.sqrt(self._weights(run))
            scores = np.einsum("jki,ki->ji", self.predictor.projected(whitener, run), residuals)
            out += scores @ scores.T
        return out

    def by_cluster(self, block: Block) -> ClusterSums:
        """The last two columns count the cases that were drawn, and those that have weight."""
        weights = block.weights()
        if block.sets is not None:
            check_nested(block)
        cases = [np.ones(len(weights)), weights > 0] if self.is_sampled else [weights, weights]
        keys, strata, (*members_of, drawn, counted) = memberships(
            *keys_and_strata(block), np.vstack([self._residuals(block) * weights, *cases])
        )
        origin = self.predictor.origin
        if isinstance(block.x, Dense):
            x, ones = block.x.array(), np.ones((block.n_rows, 1))
            x = x - origin if origin.any() else x
            totals = [members @ columns for members in members_of for columns in (ones, x)]
        else:
            design = with_constant(block.x, origin)
            totals = [(members.tocsr() @ design).toarray() for members in members_of]
        sums = np.column_stack([*totals, drawn.sum(axis=1), counted.sum(axis=1)])
        return ClusterSums((keys,), (strata,), (sums,))

    def _residuals(self, block: Block) -> Floats:
        if block.tally is None:
            return self.predictor.residuals(block) * self.class_factors.take(block.codes)
        (_, events, trials), (first, second) = block.tally, self.class_factors
        q, p = self.predictor.family.probabilities(self.predictor.scores(block))
        return (second * events * q - first * (trials - events) * p)[None]  # type: ignore[no-any-return]

    def _weights(self, block: Block) -> Floats:
        weights = block.weights() ** 2 if self.is_sampled else block.weights()
        if self.by_stratum is None:
            return weights
        strata, factors = self.by_stratum
        return weights * factors.take(np.searchsorted(strata, keys_and_strata(block)[1]))

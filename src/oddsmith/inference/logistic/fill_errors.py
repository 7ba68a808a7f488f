"""Errors that allow for the filled gaps: for the damping, and for the fills being estimated.

The estimates solve U = Σ r ⊗ x = 0, where a row's scores are s·ξ: ξ is linear in the coefficients,
and its damping s depends on them too. With J = −∂U/∂β their covariance is J⁻¹·(M + F)·J⁻ᵀ. M is the
usual meat. F is the scatter of what each row does to U by way of the regressions that fill the
gaps of others. Those regressions do not see the outcome, so the two parts are uncorrelated.

Carroll, Ruppert, Stefanski and Crainiceanu (2006), Measurement Error in Nonlinear Models, B.3.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from oddsmith.design.fills.conditional import GapPatterns
from oddsmith.glm.damping import DAMPING, Damping, factor_of
from oddsmith.glm.matched import by_set, set_counts, whole_sets
from oddsmith.inference.logistic.clusters import ClusterSums, keys_and_strata, memberships
from oddsmith.inference.logistic.fitted import Fitted, LinearPredictor
from oddsmith.matrix.basis import runs, written_out
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import MemoryRows, Rows, Sums
from oddsmith.typedefs import Floats, Indices, Mask

Links: TypeAlias = Callable[[LinearPredictor, Callable[[Block], Floats], Block], Floats]

FILLS_NOTE = "Standard errors, tests and intervals allow for the filled gaps."
_NEGLECTED = 0.005  # Of the scores' unknown variance: that along the least directions.
_MOST_CELLS = 1 << 24


def allowing_for_fills(fitted: Fitted, root: Floats, n_clusters: int | None) -> Floats:
    """A root of the covariance, from that of H⁻¹·M·H⁻¹."""
    assert fitted.fit.damping is not None
    damping = replace(fitted.fit.damping, source=fitted.fit.damped_by)
    whitener, rows = fitted.whitener, _GapRows(damping, fitted.predictor, fitted.whitener)
    scored = _in_sets(fitted) if damping.family.couples_rows else fitted.problem.rows
    shortfall, spread = scored.sum(rows.derivatives)
    # J = H − E, and `shortfall` is whitener·E.
    inverse = np.linalg.inv(np.eye(len(whitener)) - shortfall @ whitener.T).T @ whitener
    root = root + root @ shortfall.T @ inverse
    values, vectors = np.linalg.eigh(_fill_meat(fitted, n_clusters, rows, scored, spread))
    return np.vstack([root, (vectors * np.sqrt(values.clip(0))).T @ inverse])


def _in_sets(fitted: Fitted) -> Rows:
    """Blocks of whole sets, as the problem's are, but with their gaps and their own values."""
    whole = whole_sets(fitted.data.rows)
    sizes, events = set_counts(whole)
    order = by_set(whole, (events > 0) & (events < sizes))[0]
    arranged = fitted.problem.rows
    assert isinstance(arranged, MemoryRows)
    ends = np.cumsum([block.n_rows for block in arranged.blocks])
    pairs = zip(arranged.blocks, np.split(order, ends[:-1]), strict=True)
    return MemoryRows(
        [replace(whole.take(rows), weight=b.weight, sets=b.sets) for b, rows in pairs]
    )


def links_with_gaps(fitted: Fitted, links_of: Links) -> Links:
    """The same for new rows with gaps: they are damped, and their own fills are estimates too."""
    if (damping := fitted.fit.damping) is None:
        return links_of
    lost = np.array([column.n_missing for column in fitted.model.encoding.schema.columns])
    cases = damping.fills.total / fitted.data.weight_unit
    known = np.maximum(cases * (1 - lost / fitted.model.counts.rows.sum()), 1)
    return partial(_links_with_gaps, links_of, damping, known)


def _links_with_gaps(
    links_of: Links,
    damping: Damping,
    known: Floats,
    predictor: LinearPredictor,
    forms: Callable[[Block], Floats],
    block: Block,
) -> Floats:
    if (missing := block.missing) is None:
        return links_of(predictor, forms, block)
    fills = damping.fills
    block = damping.for_scoring(block)
    found, z = links_of(predictor, forms, block), fills.standardized(block.x.array())
    fewest = np.where(missing.T, known, np.inf).min(axis=1)
    leverages = (1 + np.vecdot(z @ fills.precision, z)) / fewest
    variances = damping.variances(block, training=False)[:, None]
    found[1] = factor_of(variances) * np.sqrt(found[1] ** 2 + variances * leverages[:, None])
    return found


class _Run(NamedTuple):
    block: Block
    factors: Floats  # s
    pulls: Floats  # whitener·(W ⊗ x): estimates × predictors × rows
    unknown: Floats  # Λ[M, M]⁻¹·slopes: predictors × rows × terms


@dataclass(frozen=True)
class _GapRows:
    """Sums over the rows with gaps."""

    damping: Damping
    predictor: LinearPredictor
    whitener: Floats

    def _runs(self, block: Block) -> Iterator[_Run]:
        if block.missing is None or not block.missing.any():
            return
        fills, slopes, family = self.damping.fills, self.damping.slopes, self.predictor.family
        pieces = iter([block])
        if not family.couples_rows:
            block = block.take(np.flatnonzero(block.missing.any(axis=0)))
            pieces = runs(block, len(self.whitener) * len(slopes) // 4 + 1, shortest=256)
        for run in pieces:
            assert run.missing is not None
            gaps = GapPatterns.of(run.missing, fills.touched)
            unknown = np.array([gaps.solved(fills.precision, own) for own in slopes])
            curvature, pulls = (
                self.predictor.curvature(run),
                self.predictor.projected(self.whitener, run),
            )
            for moves in pulls:
                moves[:] = family.curvature_times(moves.copy(), curvature, run)
            variances = self.damping.pooled(np.einsum("kit,kt->i", unknown, slopes), run)
            yield _Run(run, factor_of(variances), pulls, unknown)

    def derivatives(self, block: Block) -> Sums[Floats, Floats]:
        """whitener·(H − J), and the weighted Gram matrix of `unknown`."""
        (count, size), scale = self.predictor.coef.shape, self.damping.fills.scale
        out, spread = np.zeros((len(self.whitener), count, size)), np.zeros((size - 1, size - 1))
        for run, s, pulls, unknown in self._runs(block):
            out += (pulls * (1 - s)) @ written_out(run, self.predictor.origin)
            along = np.einsum("qki,ki->qi", pulls, self.predictor.scores(run) * DAMPING * s**2)
            rates = self.damping.pooled(unknown.mT, run).mT  # In units of half of ∂v/∂slopes.
            rates = rates * (scale * self.damping.pair_share**0.5)
            out[..., 1:] += (along @ rates).transpose(1, 0, 2)
            spread += sum((own.T * (run.weights() * s**2)) @ own for own in unknown)
        return Sums((out.reshape(len(out), -1), spread))

    def responses(self, mixes: Floats, block: Block) -> Floats:
        """Directions × estimates × (1 + terms): how U moves with each regression's coefficients."""
        out = np.zeros((len(mixes), len(self.whitener), block.x.n_terms + 1))
        for run, s, pulls, unknown in self._runs(block):
            z, shares = (
                _regressors(self.damping, run),
                unknown @ mixes.T / self.damping.pair_share**0.5,
            )
            for total, share in zip(out, shares.transpose(2, 0, 1), strict=True):
                own = np.flatnonzero(share.any(axis=0))
                total += np.einsum("qki,ki->qi", pulls[..., own], (share * s)[:, own]) @ z[own]
        return out


def _fill_meat(
    fitted: Fitted, n_clusters: int | None, rows: _GapRows, scored: Rows, spread: Floats
) -> Floats:
    """F, whitened. Strata are not credited in it, which errs on the safe side."""
    fills, schema, data = rows.damping.fills, fitted.model.encoding.schema, fitted.data.rows
    touched = fills.touched & np.array([[column.n_missing > 0] for column in schema.columns])
    groups = GapPatterns.of(touched, touched)  # Of terms that were unknown in the same rows.
    most = max(_MOST_CELLS // (len(rows.whitener) * (1 + len(spread))), 1)
    owners, mixes, directions = _directions(groups.which, fills.precision, spread, most)
    used, owners = np.unique(owners, return_inverse=True)
    grams = data.sum(partial(_donor_grams, rows.damping, groups.patterns[used]))
    grams += np.diag(np.r_[0, np.maximum(fills.shrinkage, 1e-10)]) * fills.total
    responses = scored.sum(partial(rows.responses, mixes)) @ np.linalg.inv(grams)[owners]
    influence = _Influence(rows.damping, directions @ fills.precision, responses)
    if n_clusters is None:
        return data.sum(partial(influence.products, fitted.weight_kind == "sampling"))
    totals = data.sum(influence.by_cluster).merged().sums[0]
    return totals.T @ totals * (n_clusters / (n_clusters - 1))


def _directions(
    groups: Indices, precision: Floats, spread: Floats, most: int
) -> tuple[Indices, Floats, Floats]:
    """A category's terms matter only in a few combinations. For each: its group, its share in a
    vector, and itself."""
    sizes, (mixes, directions) = np.zeros(len(groups)), np.zeros((2, *spread.shape))
    for group in np.unique(groups):
        own = np.ix_(groups == group, groups == group)
        root = np.linalg.cholesky(precision[own])
        sizes[groups == group], vectors = np.linalg.eigh(root.T @ spread[own] @ root)
        mixes[own], directions[own] = (root @ vectors).T, np.linalg.solve(root.T, vectors).T
    order = np.argsort(sizes)
    kept = order[sizes[order].cumsum() > _NEGLECTED * sizes.sum()][-most:]
    return groups[kept], mixes[kept], directions[kept]


def _regressors(damping: Damping, block: Block) -> Floats:
    return np.column_stack([np.ones(block.n_rows), damping.fills.standardized(block.x.array())])


def _donor_grams(damping: Damping, columns: Mask, block: Block) -> Floats:
    """For each set of columns, the Gram matrix of the rows that have no gap in them."""
    size = block.x.n_terms + 1
    out = np.zeros((len(columns), size, size))
    for run in runs(block, size):
        z = _regressors(damping, run) * np.sqrt(run.weights())[:, None]
        out += z.T @ z
        for gram, own in zip(out, columns, strict=True) if run.missing is not None else ():
            assert run.missing is not None
            lacking = z[run.missing[own].any(axis=0)]
            gram -= lacking.T @ lacking
    return out


@dataclass(frozen=True)
class _Influence:
    """What a case does to U, through its residuals in the regressions. A gap has none."""

    damping: Damping
    residuals: Floats  # directions × terms
    responses: Floats

    def _of(self, block: Block) -> Floats:
        z, out = _regressors(self.damping, block), np.zeros((block.n_rows, self.responses.shape[1]))
        for residual, response in zip(self.residuals @ z[:, 1:].T, self.responses, strict=True):
            out += (z * residual[:, None]) @ response.T
        return out

    def products(self, is_sampled: bool, block: Block) -> Floats:
        out = np.zeros((self.responses.shape[1],) * 2)
        for run in runs(block, len(out)):
            each = self._of(run) * (run.weights() ** (1 if is_sampled else 0.5))[:, None]
            out += each.T @ each
        return out

    def by_cluster(self, block: Block) -> ClusterSums:
        total = None
        for run in runs(block, self.responses.shape[1] // 8 + 1):
            keys, strata, (members,) = memberships(*keys_and_strata(run), run.weights()[None])
            part = ClusterSums((keys,), (strata,), (members @ self._of(run),))
            total = part if total is None else total + part
        assert total is not None
        return total

"""Clustered errors for estimates that rest on a few of the clusters.

The fit follows such a cluster, so its scores are too small, and their variance is unsteady. Where
the information is the identity, a cluster's share H of it is its leverage. Its scores are restored
by (I − H)^(−1/2), and each contrast gets Satterthwaite's degrees of freedom.

Bell and McCaffrey (2002), Bias reduction in standard errors for linear regression with multi-stage
samples. Pustejovsky and Tipton (2018) call it CR2, and extend it to a leverage of 1.
"""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from oddsmith.errors import ParameterError, listed
from oddsmith.inference.logistic.clusters import ClusterSums, keys_and_strata
from oddsmith.inference.logistic.covariance import (
    CoefCovariance,
    beyond_prior,
    with_fills_and_prior,
)
from oddsmith.inference.logistic.fitted import Fitted, LinearPredictor
from oddsmith.inference.wald import reach
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.notices import option
from oddsmith.typedefs import Floats

_MOST_ESTIMATES, _MOST_HELD = 200, 20_000_000  # The second is clusters × estimates².
_MOST_CHECKED = 50_000_000  # Rows × estimates², for a caution that was not asked for.
_WIDER = 1.15  # An interval that should be so much wider covers under 92%.


@dataclass(frozen=True, kw_only=True)
class _Restored(CoefCovariance):
    whitener: Floats
    leverages: Floats  # Clusters × estimates × estimates.
    restorers: Floats
    unseen: Floats  # Directions on which one cluster alone bears: no scatter shows along them.

    def errors(self, contrasts: Floats) -> Floats:
        moves = contrasts @ self.whitener.T
        whole, lost = (np.linalg.norm(part, axis=-1) for part in (moves, moves @ self.unseen.T))
        return np.where(np.isnan(beyond_prior(whole, lost)), np.nan, super().errors(contrasts))

    def degrees(self, contrasts: Floats) -> Floats:
        return np.array([self._degrees(move) for move in contrasts @ self.whitener.T])

    def _degrees(self, move: Floats) -> float:
        """The clusters' restored scores have the covariance diag(own) − shared·sharedᵀ."""
        moves = self.restorers @ (move / (np.linalg.norm(move) or 1))
        shared = np.einsum("gjk,gk->gj", self.leverages, moves)
        own, lost = np.vecdot(moves, shared), np.vecdot(shared, shared)
        squares = own @ own - 2 * own @ lost + ((shared.T @ shared) ** 2).sum()
        return float(np.clip((own - lost).sum() ** 2 / max(squares, 1e-300), 1, self.df))


def restored(fitted: Fitted, errors: CoefCovariance) -> CoefCovariance:
    """In place of plain clustered errors."""
    whitener, size = fitted.whitener, len(fitted.whitener)
    if size > _MOST_ESTIMATES or (errors.n_clusters or 0) * size**2 > _MOST_HELD:
        raise ParameterError(
            f"Satterthwaite's intervals take up to {_MOST_ESTIMATES} estimates and {_MOST_HELD:,} "
            f"clusters × estimates², and there are {size:,} estimates in {errors.n_clusters:,} "
            "clusters. Use fewer terms, or Wald intervals."
        )
    sums = fitted.problem.rows.sum(partial(_sums, fitted.predictor, whitener)).merged().sums[0]
    scores, leverages = sums[:, :size], sums[:, size:].reshape(-1, size, size)
    values, vectors = np.linalg.eigh(leverages)
    factors = np.where(values < 1 - 1e-8, np.maximum(1 - values, 1e-8) ** -0.5, 0)
    restorers = (vectors * factors[:, None]) @ vectors.mT
    root = np.linalg.qr(np.einsum("gjk,gk->gj", restorers, scores), mode="r") @ whitener
    found = with_fills_and_prior(fitted, replace(errors, root=root, notes=(), open_root=None))
    unseen = vectors.mT[factors == 0]
    return _Restored(
        **vars(found), whitener=whitener, leverages=leverages, restorers=restorers, unseen=unseen
    )


def _sums(predictor: LinearPredictor, whitener: Floats, block: Block) -> ClusterSums:
    """For each cluster, its scores and then its leverage."""
    size, parts = len(whitener), []
    for run in runs(block, size * (size + predictor.family.n_predictors), shortest=64):
        moves, curvature = predictor.projected(whitener, run), predictor.curvature(run)
        bent = [predictor.family.curvature_times(move.copy(), curvature, run) for move in moves]
        residuals = predictor.residuals(run) * run.weights()
        values = np.einsum("lki,jki->ilj", np.array([residuals, *bent]), moves)
        parts.append(ClusterSums.of(*keys_and_strata(run), values.reshape(-1, size * (size + 1))))
    return reduce(add, parts)


def too_narrow(fitted: Fitted, errors: CoefCovariance) -> str | None:
    """Names the terms whose intervals should be much wider, if that is quick to find."""
    size, names = len(fitted.whitener), fitted.data.names
    if errors.kind != "cluster" or isinstance(errors, _Restored) or fitted.fit.imputed:
        return None
    if size > _MOST_ESTIMATES or fitted.problem.n_rows * size**2 > _MOST_CHECKED:
        return None
    if (errors.n_clusters or 0) * size**2 > _MOST_HELD:
        return None
    slopes = np.flatnonzero(fitted.free & (np.arange(1 + len(names)) > 0))
    rows = (slopes[:, None] == np.arange(fitted.coef.size)).astype(np.float64)
    plain, wider = (
        reach(each.errors(rows), 0.95, each.degrees(rows))
        for each in (errors, restored(fitted, errors))
    )
    is_narrow = np.nan_to_num(wider, nan=np.inf) > _WIDER * plain
    if not len(terms := np.unique(slopes[is_narrow] % (1 + len(names)) - 1)):
        return None
    better = option('interval="satterthwaite"', "--interval satterthwaite")
    return (
        f"Intervals are too narrow for {listed(names[term] for term in terms)}, on which only a "
        f"few clusters bear. Use {better}, which allows for that."
    )

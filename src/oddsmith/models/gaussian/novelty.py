"""The cutoff for "unlike every class": the distance that 1% of held-out rows exceed.

A training row at squared distance D from its class would, if left out, stand at
(n/(n − 1))²·D/(1 − c·D), in a covariance that has one row fewer; c is the row's share in it.
Shrinkage's diagonal loses the row too, which is allowed for term by term: exactly at shrinkage 1,
and closely below it.
"""

from dataclasses import dataclass, field

import numpy as np

from oddsmith.data.block import Block
from oddsmith.models.gaussian.designs import runs
from oddsmith.models.gaussian.metric import Metric
from oddsmith.models.gaussian.normals import Normals
from oddsmith.numeric import gaussian
from oddsmith.numeric.types import Floats

FLAGGED_SHARE = 0.01
_KEPT_SHARE = 0.1
_BIN = 0.005  # In log distance.


@dataclass(frozen=True)
class Tail:
    """The top of a histogram of held-out squared distances, the largest first."""

    edges: Floats = field(default_factory=lambda: np.empty(0))
    masses: Floats = field(default_factory=lambda: np.empty(0))
    total: float = 0.0

    def with_rows(self, distances: Floats, masses: Floats) -> "Tail":
        usable = np.isfinite(distances) & (masses > 0)
        bins = np.ceil(np.log(np.maximum(distances[usable], 1e-6)) / _BIN)
        edges, places = np.unique(-np.r_[self.edges, np.exp(bins * _BIN)], return_inverse=True)
        merged = np.bincount(places, np.r_[self.masses, masses[usable]]).astype(np.float64)
        total = self.total + float(masses[usable].sum())
        kept = np.searchsorted(merged.cumsum(), _KEPT_SHARE * total * (1 + 1e-9)) + 1
        return Tail(-edges[:kept], merged[:kept], total)

    def cutoff(self, n_terms: int) -> float:
        if not len(self.edges):  # No row could be held out: trust the normal distribution.
            from scipy.special import chdtri

            return float(chdtri(max(n_terms, 1), FLAGGED_SHARE))
        place = np.searchsorted(self.masses.cumsum(), FLAGGED_SHARE * self.total * (1 - 1e-9))
        return float(self.edges[min(int(place), len(self.edges) - 1)])


def held_out_distances(normals: Normals, block: Block) -> Floats:
    """Each row's squared distance from its class, without it. It is not finite if none is left."""
    out = np.empty(block.n_rows)
    removed = np.minimum(block.weights(), 1)
    for run in runs(block.n_rows, block.x.n_terms, shortest=64):
        rows = block.cut(run.start, run.stop)
        deviations = np.subtract(rows.x.array(), normals.means[rows.codes], order="C")
        out[run] = _held_out(normals, deviations, rows, removed[run])
    return out


def _held_out(normals: Normals, deviations: Floats, rows: Block, removed: Floats) -> Floats:
    weights = normals.moments.weights[rows.codes]
    with np.errstate(divide="ignore", invalid="ignore"):
        stretch, share = weights / (weights - removed), removed / normals.divisors.sum()
        part = _Part(normals.shared, normals.variances, normals.shrinkage)
        out = part.held_out(deviations, stretch, share)
        for k in np.unique(rows.codes).tolist() if normals.own else ():
            ours = rows.codes == k
            own_share = (1 - normals.pooling) * removed[ours] / normals.divisors[k]
            part = _Part(normals.own[k], normals.class_variances[k], normals.shrinkage)
            own_share += normals.pooling * share[ours]
            out[ours] += part.held_out(deviations[ours], stretch[ours], own_share)
    return out


@dataclass(frozen=True, slots=True)
class _Part:
    metric: Metric
    variances: Floats
    shrinkage: float

    def held_out(self, deviations: Floats, stretch: Floats, share: Floats) -> Floats:
        if not self.metric.terms.any():
            return 0 * stretch
        leverage, losses = share * stretch, np.zeros((2, len(share)))
        if self.shrinkage:
            pulls = self.metric.solve(deviations)
            inverse = np.where(self.metric.terms, 1 / self.variances, 0)
            inside = np.vecdot(pulls, deviations)
            pulls[:, ~self.metric.terms] = 0
            gaussian.diagonal_losses(deviations, pulls, inverse, leverage, losses)
        else:
            inside = self.metric.norms(deviations)
        gained, dropped = losses
        left = 1 - (1 - self.shrinkage) * leverage * inside
        outside = (inside - dropped + self.shrinkage * gained / left) / left
        return np.where(left > 1e-9, stretch**2 * (1 - share) * outside, np.inf)

"""The cutoff for "unlike every class": the distance that 1% to 3% of held-out rows exceed.

By Sherman–Morrison, a training row at squared distance D from its class would, if left out, be at
(n/(n − 1))²·D/(1 − c·D), in a covariance that has one row fewer; c is the row's share in it.
Shrinkage's diagonal loses the row too, which is allowed for term by term: exactly at shrinkage 1,
and closely below it.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from oddsmith.gaussian.covariance import LowRank
from oddsmith.gaussian.expectation import Filler, completed
from oddsmith.gaussian.marginal import as_if_complete
from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.observed import Observed
from oddsmith.gaussian.patterns import Touched, unknown_terms
from oddsmith.kernels import normal
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.typedefs import Floats

_FEWEST_FLAGGED, _MOST_FLAGGED = 0.01, 0.03
_REACH = 2.326 / 1.282  # The normal distribution's 99% point over its 90% point.
_BIN = 0.005  # In log distance.
_UNSOLVED = np.empty((0, 0))


@dataclass(frozen=True)
class Tail:
    """A histogram of held-out squared distances, from the largest down to the median."""

    edges: Floats = field(default_factory=lambda: np.empty(0))
    masses: Floats = field(default_factory=lambda: np.empty(0))
    total: float = 0.0

    def with_rows(self, distances: Floats, masses: Floats) -> "Tail":
        if not (usable := np.isfinite(distances)).all():
            distances, masses = distances[usable], masses[usable]
        if not len(distances):
            return self
        total = self.total + float(masses.sum())
        if len(self.edges):
            distances = np.concatenate([distances, self.edges * (1 - _BIN / 2)])
            masses = np.concatenate([masses, self.masses])
        bins = np.ceil(np.log(np.maximum(distances, 1e-6)) / _BIN).astype(np.intp)
        top = bins.max()
        merged = np.bincount(top - bins, masses)
        half = merged.cumsum().searchsorted(total / 2 * (1 + 1e-9))
        kept = merged[: half + 1].nonzero()[0]
        return Tail(np.exp((top - kept) * _BIN), merged[kept].astype(np.float64), total)

    def cutoff(self, n_terms: int) -> float:
        if not len(self.edges):  # No row could be held out: trust the normal distribution.
            from scipy.special import chdtri

            return float(chdtri(max(n_terms, 1), _FEWEST_FLAGGED))
        shares = np.array([0.5, 0.1, _MOST_FLAGGED, _FEWEST_FLAGGED])
        places = self.masses.cumsum().searchsorted(shares * self.total * (1 - 1e-9))
        median, tenth, lowest, highest = self.edges.take(places, mode="clip")
        # A few wild training rows would set the 1% point so high that strangers pass, so it is
        # held to where the bulk puts it. The cube root of a squared distance is nearly normal.
        bulk = np.cbrt(median) + _REACH * (np.cbrt(tenth) - np.cbrt(median))
        return float(np.clip(bulk**3, lowest, highest))


def held_out_distances(normals: Normals, block: Block, case_weight: float = 1.0) -> Floats:
    """Each row's squared distance from its class, without it. It is not finite if none is left."""
    out = np.zeros(block.n_rows)
    if not normals.own_terms.all():
        out += _held_out(normals, None, block, case_weight)
    for k in range(len(normals.own)):
        members = (block.codes == k).nonzero()[0]
        out[members] += _held_out(normals, k, block.take(members), case_weight)
    return out


def held_out_with_gaps(
    normals: Normals, observed: Observed, touched: Touched, block: Block, case_weight: float
) -> Floats:
    """The same for rows with gaps, as the distances that are as rare in complete rows."""
    known = ~unknown_terms(block, touched).T & (normals.variances > 0)
    dimensions, block = known.sum(axis=1), completed(Filler.of(normals), touched, block)
    if normals.moments.form is not LowRank:
        out = held_out_distances(normals, block, case_weight)
        out = as_if_complete(out, dimensions, normals.dimensions)
        return np.where(dimensions > 0, out, np.nan)
    # A wide fit holds each row stretched, so that its terms' variances are those observed.
    pair = np.array([normals.moments.squares, observed.squares])
    whole, seen = np.where(normals.own_terms, pair, pair.sum(axis=1, keepdims=True))
    stretches = np.divide(whole, seen, out=np.ones_like(seen), where=seen > 0)
    stretches, means = stretches[block.codes % len(seen)], normals.means[block.codes]
    x = Dense.of(means + (block.x.array() - means) * np.sqrt(stretches))
    shares = np.where(dimensions > 0, (known * stretches).sum(axis=1), np.nan) / normals.dimensions
    scaled: Floats = held_out_distances(normals, replace(block, x=x), case_weight) / shares
    return scaled


def _held_out(normals: Normals, k: int | None, block: Block, case_weight: float) -> Floats:
    """The distances in the shared terms or, for rows of class k, in its own terms."""
    shrinkage, inverse, parts = normals.shrinkage, np.empty(0), []
    precision = normals.shared if k is None else normals.own[k]
    share = normals.pooled_share if k is None else normals.scatter_shares(k)[k]
    if shrinkage:
        variances = normals.variances if k is None else normals.class_variances(k)
        inverse = precision.terms / np.where(precision.terms, variances, 1)
    for run in runs(block, block.x.n_terms, shortest=64):
        x = run.x if isinstance(run.x, Dense) else Dense.of(run.x.array())
        d = normal.deviations(*x.for_kernels(), run.codes, np.ascontiguousarray(normals.means))
        weight = normals.moments.weights.take(run.codes)
        parts.append(np.zeros(len(d)) if shrinkage else precision.norms(d))
        solved = precision.solve(d) if 0 < shrinkage < 1 else _UNSOLVED
        removed = np.minimum(run.weights(), case_weight)
        normal.hold_out(d, solved, inverse, weight, removed, share, shrinkage, parts[-1])
    return np.concatenate(parts)

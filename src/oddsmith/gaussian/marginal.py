"""How far rows lie from each class, in the terms that they have. Gaps are integrated out."""

from typing import NamedTuple

import numpy as np

from oddsmith.gaussian.conditioning import Expanded
from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.patterns import Gapped, Patterns, Touched, has_gaps
from oddsmith.gaussian.precision import mahalanobis
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Design
from oddsmith.typedefs import Floats, Indices


class ClassDistances(NamedTuple):
    """All that a density needs of a row's observed terms. Aliased terms do not count."""

    squared: Floats  # classes × rows: the squared Mahalanobis distances.
    log_determinants: Floats  # classes × rows, or × 1 for rows without gaps.
    dimensions: Indices | int  # The number of terms that each row has.


def class_distances(normals: Normals, block: Block, touched: Touched | None) -> ClassDistances:
    """Without `touched`, whatever stands in a gap is taken as observed."""
    n_terms, logs = normals.dimensions, normals.log_determinants[:, None]
    if touched is None or not has_gaps(block):
        return ClassDistances(_distances(normals, block.x), logs, n_terms)
    patterns, shape = Patterns.of(block, touched), (len(logs), block.n_rows)
    squared, dimensions = np.empty(shape), np.full(block.n_rows, n_terms)
    if len(complete := np.delete(np.arange(block.n_rows), patterns.rows)):
        squared[:, complete] = _distances(normals, block.x.take(complete))
    logs = np.repeat(logs, block.n_rows, axis=1)
    for rows, gapped in patterns.runs(Block(block.x)):
        squared[:, rows], changes = _marginal(normals, gapped)
        logs[:, rows] += changes
    lacking = np.count_nonzero(patterns.unknown & normals.conditionals[0].free, axis=1)
    dimensions[patterns.rows] -= lacking[patterns.which]
    blank = np.flatnonzero(dimensions == 0)
    squared[:, blank] = logs[:, blank] = 0
    return ClassDistances(squared, logs, dimensions)


def _distances(normals: Normals, x: Design) -> Floats:
    shared, centre = normals.shared, normals.moments.centre
    out = np.zeros((len(normals.means), x.n_rows))
    if shared.terms.any() or not normals.own:
        out += mahalanobis([shared], centre[None], x)
        out -= 2 * x.matvec(normals.shared_coef, centre)
    if normals.own:
        out += mahalanobis(normals.own, normals.means, x)
    return np.maximum(out, 0, out=out)


def _marginal(normals: Normals, rows: Gapped) -> tuple[Floats, Floats]:
    """The distances, and what the log determinants change by."""
    first, x = normals.conditionals[0], Dense.of(rows.x)
    if not normals.own and isinstance(first, Expanded):
        # One filling, about the centre, serves all classes: each gains the same from every row.
        centre, slopes = normals.moments.centre[None], normals.shared_coef[:, 1:]
        changes, gains = first.fill_with_gains(rows, centre, slopes)
        return np.maximum(_distances(normals, x) - gains, 0), changes
    squared, changes = np.empty((2, len(normals.means), len(rows.x)))
    for k, mean in enumerate(normals.means[:, None]):
        changes[k] = normals.conditionals[k if normals.own else 0].fill(rows, mean).log_determinants
        parts = [normals.shared, *normals.own[k : k + 1]]
        squared[k] = sum(mahalanobis([part], mean, x)[0] for part in parts)
    return np.maximum(squared, 0, out=squared), changes


def expected_terms(normals: Normals, block: Block, touched: Touched, posteriors: Floats) -> Dense:
    """The rows with each gap at its expected value, for a shared covariance."""
    x = np.array(block.x.array())
    for rows, gapped in Patterns.of(block, touched).runs(Block(block.x)):
        centres = posteriors[rows] @ normals.means
        normals.conditionals[0].fill(gapped._replace(codes=np.arange(len(rows))), centres)
        x[rows] = gapped.x
    return Dense.of(x)


def as_if_complete(
    squared: Floats, dimensions: Indices | int, n_terms: int, dof: float = np.inf
) -> Floats:
    """The squared distances in all terms that are as rare as these in fewer."""
    if not len(fewer := np.flatnonzero(np.not_equal(dimensions, n_terms))):
        return squared
    from scipy.special import betainc, betaincinv, gammaincc, gammainccinv

    out, has = squared.copy(), np.maximum(np.broadcast_to(dimensions, squared.shape)[fewer], 1)
    if dof > 1e6:
        tails = gammaincc(has / 2, squared[fewer] / 2)
        matched = 2 * gammainccinv(n_terms / 2, tails)
    else:
        tails = betainc(dof / 2, has / 2, 1 / (1 + squared[fewer] / (dof - 2)))
        matched = (dof - 2) * (1 / betaincinv(dof / 2, n_terms / 2, tails.clip(1e-300)) - 1)
    out[fewer] = np.where(tails > 1e-300, matched, squared[fewer] + n_terms - has)
    return out

"""Whether a fit's probabilities are far too sure, judged on held-out rows of its sample.

Each row is left out by the Sherman–Morrison formula, as in `downdates`, with the shrinkage's target
and any regression on shared terms kept. An exact fit whose held-out distances are those of
normal classes gives no cause for doubt, and is not judged.
"""

from typing import NamedTuple

import numpy as np

from oddsmith.gaussian.expectation import Filler, completed
from oddsmith.gaussian.marginal import class_distances
from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.patterns import Touched, has_gaps
from oddsmith.gaussian.precision import mahalanobis
from oddsmith.kernels import normal
from oddsmith.kernels.compiled import optional
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.typedefs import Floats

_MOST_ROWS, _MOST_CLASSES = 1024, 100
_ORDINARY = 1.8  # The spread of the distances, over chi-square's, up to which they raise no doubt.
_FAR, _MUCH = 1.5, 0.05  # The log loss is this many times what the model expects, and so much more.
_CLEARLY = 3.5  # Standard errors, by which the mistakes outnumber those expected.


class Confidence(NamedTuple):
    """Weighted sums over held-out rows. What is expected follows from their own probabilities."""

    weight: float = 0.0
    errors: float = 0.0
    expected_errors: float = 0.0
    loss: float = 0.0
    expected_loss: float = 0.0

    @property
    def is_too_sure(self) -> bool:
        excess = self.errors - self.expected_errors
        bar = max(_FAR * self.expected_loss, self.expected_loss + _MUCH * self.weight)
        return self.loss > bar and excess > _CLEARLY * np.sqrt(self.expected_errors + 1)

    def after(self, earlier: "Confidence", share: float) -> "Confidence":
        """With this share of earlier batches' sums, which judged a model of fewer rows."""
        return Confidence(*(new + share * old for new, old in zip(self, earlier, strict=True)))


def judged(
    normals: Normals, touched: Touched | None, sample: Block, distances: Floats, case: float
) -> Confidence:
    """`distances` are the rows' held-out ones, and `case` the most weight that one case has."""
    n_terms, deviations = normals.dimensions, distances - normals.dimensions
    is_ordinary = deviations @ deviations <= _ORDINARY * 2 * n_terms * len(distances)
    if (is_ordinary and not normals.shrinkage) or not n_terms or len(normals.means) > _MOST_CLASSES:
        return Confidence()
    if sample.n_rows > _MOST_ROWS:
        sample = sample.take(np.arange(_MOST_ROWS) * sample.n_rows // _MOST_ROWS)
    squared, logs, dimensions = class_distances(normals, sample, touched)
    totals, shares = normals.moments.weights, np.full((len(squared),) * 2, normals.pooled_share)
    if normals.own:
        shares = np.array([normals.scatter_shares(k) for k in range(len(totals))])
    inside = along = squared  # A row then moves no covariance but its own class's.
    if normals.pooling or not normals.own:
        inside, along = _products(normals, touched, sample, squared)
    logs, dimensions = np.array(logs if normals.own else logs[:0]), np.atleast_1d(dimensions)
    rows = sample.codes, optional(sample.weight), case, normals.shrinkage
    sums = normal.judge_left_out(squared, logs, dimensions, inside, along, shares, totals, *rows)
    return Confidence(*sums)


def _products(
    normals: Normals, touched: Touched | None, rows: Block, squared: Floats
) -> tuple[Floats, Floats]:
    """dᵀΣₖ⁻¹d and eᵀΣₖ⁻¹d, for a row at d from its own class and at e from class k."""
    if touched is not None and has_gaps(rows):
        rows = completed(Filler.of(normals), touched, rows)
        squared = class_distances(normals, rows, None).squared
    means, codes = normals.means, rows.codes
    if normals.own:
        d, zeros = Dense.of(rows.x.array() - means[codes]), 0 * means
        inside = mahalanobis(normals.own, zeros, d) + mahalanobis([normals.shared], zeros[:1], d)
        apart = class_distances(normals, Block(Dense.of(means)), None).squared
    else:
        inside, coef = squared[codes, np.arange(len(codes))][None], normals.shared_coef
        apart = -2 * (coef[:, 1:] @ (means - normals.moments.centre).T + coef[:, :1] + coef[:, 0])
    return inside, (squared + inside - apart.take(codes, axis=1)) / 2

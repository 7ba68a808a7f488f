"""Stand-ins for the inverse Hessian of several classes, which leave out what couples the classes.

Each class's own block, Σ w·p(1 − p)·x·xᵀ + ridge, is formed whole where there are few terms. With
more, the blocks keep their own sizes and centres, and share one covariance.
"""

import numpy as np

from oddsmith.glm.families.base import PerBlock
from oddsmith.glm.products import grams
from oddsmith.linalg import cholesky
from oddsmith.matrix.block import Block
from oddsmith.typedefs import Floats, LinearMap

_MOST_FACTORS = 4


def from_blocks(blocks: Floats, ridge: Floats, free: Floats, damping: float) -> LinearMap:
    """From the sum of `class_grams`. `ridge` is positive, and `free` is 1 or 0, for each
    coefficient of a predictor. `damping` is a share of the diagonal, above its rounding."""
    blocks = blocks * np.outer(free, free) + np.diag(ridge)
    scale = np.sqrt(blocks.diagonal(axis1=1, axis2=2))[:, None, :]
    blocks = blocks / scale / scale.mT
    try:
        whitening = np.linalg.inv(np.linalg.cholesky(blocks + damping * np.eye(len(free))))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(blocks)
        whitening = vectors.mT / np.sqrt(np.maximum(values, damping))[..., None]
    whitening *= free / scale
    return lambda gradient: (whitening.mT @ (whitening @ gradient[..., None]))[..., 0]


def from_moments(moments: Floats, ridge: Floats, free: Floats, damping: float) -> LinearMap:
    """The same from the sum of `moments`. Classes of like size share a factorisation."""
    moments[:, 1:] *= free[1:]
    gram, sums = moments[: len(free)] * free[:, None], moments[len(free) :]
    totals = sums[:, :1] + ridge[0]
    centres, shares = free[0] * sums[:, 1:] / totals, totals[:, 0] / totals.mean()
    within = (gram[1:, 1:] - centres.T @ sums[:, 1:]) / len(sums)
    np.fill_diagonal(
        within, np.maximum(within.diagonal(), 0) + damping * gram.diagonal()[1:] / len(sums)
    )
    logs = np.log2(shares)
    sizes = np.round(logs / max(np.ptp(logs) / (_MOST_FACTORS - 1), 1))
    groups = []
    for size in np.unique(sizes):
        share = 2 ** logs[members := np.flatnonzero(sizes == size)].mean()
        whitening = cholesky(share * within + np.diag(ridge[1:])).inverse_lower * free[1:]
        # Where the data hold this part of the curvature, a class's own size counts so much.
        held = np.mean(np.square(whitening) @ ridge[1:])
        groups.append((members, whitening, (shares[members, None] / share) ** (held - 1)))

    def solve(gradient: Floats) -> Floats:
        slopes = gradient[:, 1:] - gradient[:, :1] * centres
        for members, whitening, factors in groups:
            slopes[members] = factors * (slopes[members] @ whitening.T @ whitening)
        return np.column_stack([gradient[:, 0] / totals[:, 0] - np.vecdot(slopes, centres), slopes])

    return solve


def class_grams(variances_of: PerBlock, origin: Floats, block: Block) -> Floats:
    return grams(block.x, variances_of(block), origin)


def moments(variances_of: PerBlock, origin: Floats, block: Block) -> Floats:
    """The Gram matrix of all classes together, above each class's sums."""
    weights = variances_of(block)
    return np.vstack(
        [block.x.sandwich(weights.sum(axis=0), origin), block.x.rmatvec(weights, origin)]
    )

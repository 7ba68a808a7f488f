"""The log-likelihood of a block and its derivatives.

    ℓ = Σ w·log p(y | x)        ∇ℓ = Σ w·(y − p)·x        −∇²ℓ = Σ w·(diag p − p·pᵀ) ⊗ x·xᵀ

Coefficients are lines × (1 + terms): one line of log-odds for two classes, else one line a class.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from oddsmith.data.block import Block
from oddsmith.data.dense import Dense
from oddsmith.numeric import logit
from oddsmith.numeric.compiled import optional
from oddsmith.numeric.types import Floats


class Slope(NamedTuple):
    loglik: float
    gradient: Floats

    def __add__(self, other: "Slope") -> "Slope":  # type: ignore[override]
        return Slope(self.loglik + other.loglik, self.gradient + other.gradient)


def slope(coef: Floats, origin: Floats, block: Block) -> Slope:
    if len(coef) == 1 and isinstance(block.x, Dense):
        gradient = np.zeros(coef.shape)
        vectors = block.codes, optional(block.weight), optional(block.offset)
        loglik = logit.binary_pass(*block.x.for_kernels(), origin, coef[0], *vectors, gradient[0])
        return Slope(loglik, gradient)
    scores = block.scores(coef, origin)
    loglik = to_residuals(scores, block)
    return Slope(loglik, block.x.sums(scores, origin))


def to_residuals(scores: Floats, block: Block) -> float:
    """Overwrite scores with w·(y − p), and return the log-likelihood."""
    if len(scores) == 1:
        return logit.binary_link(scores[0], block.codes, optional(block.weight))
    return logit.softmax_link(scores, block.codes, optional(block.weight))


def local_weights(coef: Floats, origin: Floats, block: Block) -> Floats:
    """What the curvature needs of each row: w·p(1 − p) for one line, else the probabilities."""
    scores = block.scores(coef, origin)
    if len(coef) == 1:
        logit.binary_variance(scores[0], optional(block.weight))
    else:
        logit.softmax(scores)
    return scores


def variances(local: Floats, block: Block) -> Floats:
    """w·p(1 − p) for each line, from `local_weights`."""
    return local if len(local) == 1 else local * (1 - local) * block.weights()


def information(coef: Floats, origin: Floats, block: Block, rough: bool = False) -> Floats:
    """−∇²ℓ, over the flattened coefficients."""
    local = local_weights(coef, origin, block)
    if len(coef) == 1:
        return block.x.gram(local[0], origin, rough=rough)
    weighted = local * block.weights()
    return pairwise_gram(block, len(coef), lambda k, j: weighted[k] * local[j], origin, rough)


def pairwise_gram(
    block: Block,
    n_classes: int,
    weight_of: Callable[[int, int], Floats],
    origin: Floats,
    rough: bool = False,
) -> Floats:
    """Σ over pairs of classes of (eₖ − eⱼ)(eₖ − eⱼ)ᵀ ⊗ the Gram matrix under that pair's weights."""
    size = block.x.n_terms + 1
    out = np.zeros((n_classes, size, n_classes, size))
    for k, j in combinations(range(n_classes), 2):
        gram = block.x.gram(weight_of(k, j), origin, rough=rough)
        out[k, :, j] = out[j, :, k] = -gram
        out[k, :, k] += gram
        out[j, :, j] += gram
    return out.reshape(n_classes * size, -1)


def information_times(
    vector: Floats, local_of: Callable[[Block], Floats], origin: Floats, block: Block
) -> Floats:
    """−∇²ℓ·vector, without forming the matrix."""
    local, change = local_of(block), block.x.scores(vector, origin)
    change *= local
    if len(vector) > 1:
        change -= local * change.sum(axis=0)
        change *= block.weights()
    return block.x.sums(change, origin)

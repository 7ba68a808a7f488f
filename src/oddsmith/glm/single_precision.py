"""Passes of the multinomial likelihood over a dense design in float32. They only propose."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from oddsmith.glm.families.base import ValueAndGrad
from oddsmith.glm.products import grams
from oddsmith.kernels.compiled import optional
from oddsmith.kernels.single import Singles, single_softmax_link
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import slices
from oddsmith.typedefs import Codes, Floats

NOISE = 1e-6  # Of the log-likelihood.


class _Run(NamedTuple):
    """Rows that stay in the cache."""

    x: Singles  # Less the origin.
    y: Codes
    weight: Floats
    scores: Singles  # Without the intercepts.
    intercepts: Singles

    def add_sums(self, out: Floats) -> None:
        """Σ value·(1, row), for the values that have replaced the scores."""
        out[:, 0] += self.scores @ np.ones(len(self.x), np.float32)
        out[:, 1:] += self.scores @ self.x

    def to_variances(self, caution: float) -> Singles:
        """Weighted p(1 − p), and `caution` times (1 − p)² more for a row's own class. Far from the
        optimum, a row on the wrong side has a gradient but no curvature to hold the step back."""
        values, own = self.scores, (self.y, np.arange(len(self.y)))
        single_softmax_link(values, self.intercepts, self.y, optional(None))
        misses = values[own]
        values *= -1 - values
        values[own] = misses * (1 - (1 - caution) * misses)
        if self.weight.size:
            values *= self.weight.astype(np.float32)
        return np.abs(values, out=values)


def value_and_grad(coef: Floats, origin: Floats, block: Block) -> ValueAndGrad:
    loglik, gradient = 0.0, np.zeros(coef.shape)
    for run in _runs(coef, origin, block):
        loglik += single_softmax_link(run.scores, run.intercepts, run.y, run.weight)
        run.add_sums(gradient)
    return ValueAndGrad(loglik, gradient)


def class_grams(coef: Floats, caution: float, origin: Floats, block: Block) -> Floats:
    """As in `preconditioner`."""
    variances: Any = np.hstack([run.to_variances(caution) for run in _runs(coef, origin, block)])
    return grams(block.x, variances, origin, rough=True)


def moments(coef: Floats, caution: float, origin: Floats, block: Block) -> Floats:
    """As in `preconditioner`."""
    sums, weights = np.zeros(coef.shape), []
    for run in _runs(coef, origin, block):
        weights.append(run.to_variances(caution).sum(axis=0))
        run.add_sums(sums)
    gram = block.x.sandwich(np.concatenate(weights, dtype=float), origin, rough=True)
    return np.vstack([gram, sums])


def _runs(coef: Floats, origin: Floats, block: Block) -> Iterator[_Run]:
    assert isinstance(block.x, Dense)
    values, weight = block.x.values[block.x.start : block.x.stop], optional(block.weight)
    intercepts, slopes = coef[:, 0].astype(np.float32), coef[:, 1:].astype(np.float32, "F")
    is_moved, size = origin.any(), len(origin)
    for at in slices(block.n_rows, len(coef) + size // 4, shortest=min(max(size, 128), 512)):
        x = (values[at] - origin if is_moved else values[at]).astype(np.float32, copy=False)
        # BLAS is slow with few classes on the left, and their copy costs little.
        scores = (x @ slopes.T).T.copy() if size > 8 * len(coef) else slopes @ x.T
        yield _Run(x, block.codes[at], weight[at], scores, intercepts)

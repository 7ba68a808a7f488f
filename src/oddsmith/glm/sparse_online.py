"""`partial_fit` on wide sparse rows, where a step may touch only the columns that a row stores.

Each coefficient takes its own step, as in a diagonal online Newton method:

    Δβⱼ = r·xⱼ / (ridge + prior·max xⱼ² + c·Σ w·xⱼ²)

So a rare word learns from its first rows, a common one settles, and units do not matter.
Ross, Mineiro and Langford (2013), Normalized online learning.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from oddsmith.design.dataset import Encoding
from oddsmith.glm.problem import class_factors, weigh_classes
from oddsmith.glm.result import Iteration, LogisticFit
from oddsmith.kernels.online import sweep_rows
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.column_stats import ColumnStats
from oddsmith.matrix.sparse import Sparse
from oddsmith.typedefs import Floats, Labels

if TYPE_CHECKING:
    from oddsmith.glm.settings import LogisticSettings

_FEWEST_TERMS = 4096
# The prior, and c over the variance of a class's indicator. At 16, a term's largest value starts
# with a deviation of ¼ in the log-odds. A small c forgets early errors, but would a ridge too.
_UNPENALISED, _PENALISED = (16.0, 0.15), (1.0, 0.25)


def suits_sparse_sweep(x: object, settings: "LogisticSettings") -> bool:
    """A fixed rate and a standardised ridge are defined by the spread of every column."""
    is_plain = settings.learning_rate is None and not (settings.penalised and settings.standardize)
    return isinstance(x, Sparse) and x.n_terms >= _FEWEST_TERMS and is_plain


class SparseBatch(NamedTuple):
    block: Block  # A shuffled copy of the rows that have weight, with the class weights in it.
    class_weights: Floats  # Of all batches so far.
    unit: float  # Their mean weight.

    @classmethod
    def of(
        cls,
        block: Block,
        classes: Labels,
        counts: ClassCounts,
        settings: "LogisticSettings",
        generator: np.random.Generator,
    ) -> Self:
        """`counts` covers every batch so far, this one included."""
        factors = class_factors(settings.class_weight or {}, classes, counts)
        shuffled = block.take(generator.permutation(np.flatnonzero(block.weights())))
        weights = counts.weights * factors
        return cls(weigh_classes(factors, shuffled), weights, weights.sum() / counts.rows.sum())


def continue_sparse(
    earlier: LogisticFit | None,
    encoding: Encoding,
    batches: Sequence[SparseBatch],
    settings: "LogisticSettings",
) -> LogisticFit:
    """The `encoding`'s ranges need not take in the batches."""
    family, width = settings.family(len(encoding.classes)), encoding.schema.width
    coef = np.zeros((family.n_predictors, width + 1)) if earlier is None else earlier.coef.copy()
    reach, sums, squares = np.zeros(width + 1), np.zeros(width + 1), np.zeros(width + 1)
    if ranges := encoding.schema.ranges:
        np.maximum(np.negative(ranges.low, out=reach[1:]), ranges.high, out=reach[1:])
    if earlier is not None and (stats := earlier.column_stats):
        sums[0] = squares[0] = stats.total
        np.multiply(stats.mean, stats.total, out=sums[1:])
        np.add(np.square(stats.mean, out=squares[1:]), stats.variance, out=squares[1:])
        squares[1:] *= stats.total
    prior, c = _PENALISED if settings.penalised else _UNPENALISED
    for block, class_weights, unit in batches:
        x, shares = block.x, class_weights / class_weights.sum()
        assert isinstance(x, Sparse)
        np.maximum.at(reach[1:], x.columns, np.abs(x.values, dtype=float))
        curvatures = c * (shares * (1 - shares))[-len(coef) :]
        rows = x.values, x.columns, x.starts, block.codes, block.weights()
        sizes = unit if settings.fit_intercept else np.inf, prior * unit, 1 / settings.C
        sweep_rows(*rows, *sizes, curvatures, coef, reach, sums, squares)
    loglik = family.to_residuals(block.scores(coef, np.zeros(width)), block)
    total, mean, variance = float(sums[0]), sums[1:], squares[1:]
    mean /= total
    variance /= total
    variance -= np.square(mean, out=reach[1:])
    return LogisticFit(
        settings=settings,
        coef=family.centred(coef),
        method="online",
        class_rates=shares,
        has_offset=False,
        loglik=loglik,
        converged=False,
        n_iter=len(batches) + (earlier.n_iter if earlier else 0),
        column_stats=ColumnStats(total, mean, np.maximum(variance, 0, out=variance)),
        history=[Iteration(block.n_rows, loglik / float(block.weights().sum()), 1.0, None)],
    )

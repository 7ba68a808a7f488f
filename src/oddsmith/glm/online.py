"""`partial_fit`: one sweep of stochastic ascent over a batch, from where the last one ended."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.design.arrays import checked_bounds
from oddsmith.design.capacity import within_memory
from oddsmith.design.dataset import Dataset
from oddsmith.glm.problem import Problem, class_factors, weigh_classes
from oddsmith.glm.result import Iteration, LogisticFit
from oddsmith.glm.sparse_online import SparseBatch, continue_sparse, suits_sparse_sweep
from oddsmith.glm.stochastic import Sweeper
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.column_stats import ColumnStats, origin_for
from oddsmith.matrix.rows import MemoryRows, changed

if TYPE_CHECKING:
    from oddsmith.glm.settings import LogisticSettings


@within_memory
def continue_logistic(
    earlier: LogisticFit | None,
    batch: Dataset,
    counts: ClassCounts,
    settings: "LogisticSettings",
    generator: np.random.Generator,
) -> LogisticFit:
    """`counts` covers every batch so far, this one included."""
    if earlier is not None and not batch.counts.rows.any():
        return earlier
    whole = batch.rows.whole if isinstance(batch.rows, MemoryRows) else None
    is_plain = batch.encoding.schema.ranges is not None and not batch.has_offset
    if whole and is_plain and batch.counts.rows.any() and suits_sparse_sweep(whole.x, settings):
        rows = SparseBatch.of(whole, batch.encoding.classes, counts, settings, generator)
        return continue_sparse(earlier, batch.encoding, [rows], settings)
    problem = Problem.of(batch, replace(settings, class_weight=None))
    factors = class_factors(settings.class_weight or {}, batch.encoding.classes, counts)
    problem.rows = changed(problem.rows, partial(weigh_classes, factors))
    problem.column_stats = ColumnStats.of(problem.rows, origin_for(checked_bounds(problem.rows)))
    batch_weight = problem.column_stats.total
    if earlier is not None and earlier.column_stats is not None:
        problem.column_stats = earlier.column_stats + problem.column_stats
    is_penalised = settings.penalised or problem.blocks
    objective = problem.objective(problem.elastic_net() if is_penalised else None)
    standardize = objective.standardizer(
        problem.column_stats, with_ridge=not settings.learning_rate
    )
    coef = np.zeros(problem.shape) if earlier is None else problem.from_data(earlier.coef)
    rows_seen = int(counts.rows.sum()) - problem.n_rows
    sweeper = Sweeper(objective, standardize, problem.column_stats.total, generator)
    coef = sweeper.online(coef, settings.learning_rate, rows_seen)
    loglik, weights = objective(coef).loglik, counts.weights * factors
    return LogisticFit(
        settings=settings,
        coef=problem.to_data(coef),
        method="online",
        class_rates=weights / weights.sum(),
        has_offset=problem.has_offset,
        loglik=loglik,
        converged=False,
        n_iter=1 if earlier is None else earlier.n_iter + 1,
        column_stats=problem.column_stats,
        history=[Iteration(problem.n_rows, loglik / batch_weight, 1.0, None)],
    )

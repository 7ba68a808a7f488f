"""Stochastic ascent on sparse rows, in time that depends on their stored values alone."""

import math

import numpy as np

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Codes, Floats, Indices, Matrix


@kernel
def sweep_rows(
    values: Matrix,
    columns: Indices,
    starts: Indices,
    y: Codes,
    weight: Floats,
    intercept_prior: float,
    prior: float,
    ridge: float,
    curvatures: Floats,
    coef: Floats,
    reach: Floats,
    sums: Floats,
    squares: Floats,
) -> None:
    """One step for each row; see `sparse_online`. The last four run over the constant and the
    terms. All but `reach` are updated."""
    n_predictors = len(coef)
    scores = np.empty(n_predictors)
    for i in range(y.size):
        w = weight[i]
        own, where = values[starts[i] : starts[i + 1]], columns[starts[i] : starts[i + 1]]
        sums[0] = squares[0] = sums[0] + w
        for at in range(own.size):
            j, x = where[at] + 1, np.float64(own[at])
            sums[j], squares[j] = sums[j] + w * x, squares[j] + w * x * x
        top = 0.0 if n_predictors == 1 else -np.inf
        for k in range(n_predictors):
            scores[k] = coef[k, 0]
            for at in range(own.size):
                scores[k] += own[at] * coef[k, where[at] + 1]
            top = max(top, scores[k])
        total = math.exp(-top) if n_predictors == 1 else 0.0
        for k in range(n_predictors):
            scores[k] = math.exp(scores[k] - top)
            total += scores[k]
        for k in range(n_predictors):
            p, curvature = scores[k] / total, curvatures[k]
            residual = (y[i] == k + (n_predictors == 1)) - p
            variance = rate = 1 / (intercept_prior + curvature * squares[0])
            for at in range(own.size):
                j = where[at] + 1
                size = ridge + prior * reach[j] ** 2 + curvature * squares[j] + 1e-300
                variance += np.float64(own[at]) ** 2 / size
            # No step carries the row's own score far past where its residual would vanish.
            step = w * residual / (1 + w * variance * max(p * (1 - p), abs(residual) / 4))
            coef[k, 0] += step * rate
            for at in range(own.size):
                j, x = where[at] + 1, np.float64(own[at])
                size = ridge + prior * reach[j] ** 2 + curvature * squares[j] + 1e-300
                coef[k, j] += step * (x / size)

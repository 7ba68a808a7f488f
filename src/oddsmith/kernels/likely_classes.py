"""The multinomial Hessian's products, over the few classes that each row has not ruled out."""

import numpy as np

from oddsmith.kernels.compiled import reduction
from oddsmith.typedefs import Floats, Indices


@reduction
def add_information_times(
    x: Floats, starts: Indices, classes: Indices, p: Floats, w: Floats, vector: Floats, out: Floats
) -> None:
    """Add Σ w·(diag p − p·pᵀ) ⊗ x·xᵀ times the `vector`. A row's classes begin at its start."""
    moves = np.empty(len(vector))
    for i in range(len(x)):
        row, first, mean, total = x[i], starts[i], 0.0, 0.0
        for at in range(first, starts[i + 1]):
            slopes, move = vector[classes[at]], 0.0
            for j in range(row.size):
                move += slopes[j] * row[j]
            moves[at - first], mean, total = move, mean + p[at] * move, total + p[at]
        for at in range(first, starts[i + 1]):
            target, change = out[classes[at]], w[i] * p[at] * (moves[at - first] - mean / total)
            for j in range(row.size):
                target[j] += change * row[j]

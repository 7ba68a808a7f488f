"""Small kernels for Gaussian models."""

import numpy as np

from oddsmith.numeric.compiled import kernel, reduction
from oddsmith.numeric.types import Codes, Floats, Indices, Matrix


@kernel
def first_rows(y: Codes, weight: Floats, out: Indices) -> None:
    """Write each class's first row of positive weight over its −1 in `out`."""
    missing = out.size
    for i in range(y.size):
        if out[y[i]] < 0 and (weight.size == 0 or weight[i] > 0):
            out[y[i]] = i
            missing -= 1
            if missing == 0:
                return


@kernel
def add_sparse_forms(
    values: Matrix, columns: Indices, starts: Indices, matrix: Floats, out: Floats
) -> None:
    """Add rowᵀ·matrix·row to each sparse row's entry of `out`."""
    for i in range(out.size):
        for at in range(starts[i], starts[i + 1]):
            line, total = matrix[columns[at]], 0.0
            for other in range(starts[i], starts[i + 1]):
                total += line[np.uintp(columns[other])] * values[other]
            out[i] += total * values[at]


@reduction
def diagonal_losses(
    deviations: Floats, pulls: Floats, inverse: Floats, leverage: Floats, out: Floats
) -> None:
    """Write what each row's distance needs when the variances, 1/`inverse`, lose that row.

    Line 0 of `out` gets Σ loss·pull²/(1 − loss·inverse), with loss = leverage·deviation². A term
    in which the row alone varies is left out, and line 1 gets Σ deviation·pull over those.
    """
    for i in range(leverage.size):
        gained = dropped = 0.0
        for j in range(inverse.size):
            loss = leverage[i] * deviations[i, j] * deviations[i, j]
            left = 1 - loss * inverse[j]
            gained += loss * pulls[i, j] * pulls[i, j] / left if left > 1e-9 else 0.0
            dropped += 0.0 if left > 1e-9 else deviations[i, j] * pulls[i, j]
        out[0, i], out[1, i] = gained, dropped

"""Kernels for class moments and for squared distances. `x` is in C or Fortran order."""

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
def centre_rows(
    x: Matrix,
    start: int,
    y: Codes,
    weight: Floats,
    origins: Floats,
    sums: Floats,
    ends: Indices,
    out: Floats,
) -> None:
    """Write √weight·(row − its class's origin) to `out`, and add weight·that difference to `sums`.

    Rows are sorted by class and `ends` gets where each class ends, unless it has one entry.
    """
    step = 1 if ends.size > 1 else 0
    for k in range(ends.size):
        ends[k] = 0
    if step:
        for i in range(y.size):
            ends[y[i]] += 1
        before = 0
        for k in range(ends.size):
            ends[k], before = before, before + ends[k]
    for i in range(y.size):
        k, row = np.uintp(y[i]), np.uintp(start + i)
        slot = np.uintp(ends[y[i] * step])
        ends[y[i] * step] += 1
        root = np.sqrt(weight[i]) if weight.size else 1.0
        for j in range(out.shape[1]):
            value = (x[row, j] - origins[k, j]) * root
            out[slot, j] = value
            sums[k, j] += value * root


@kernel
def subtract_centre(x: Matrix, start: int, centre: Floats, out: Floats) -> None:
    for i in range(out.shape[0]):
        row = np.uintp(start + i)
        for j in range(centre.size):
            out[i, j] = x[row, j] - centre[j]


@reduction
def add_squared_columns(lines: Floats, sign: float, out: Floats) -> None:
    """Add sign·(the sum of squares of each column of `lines`) to `out`."""
    for j in range(lines.shape[0]):
        line = lines[j]
        for i in range(out.size):
            out[i] += sign * line[i] * line[i]


@reduction
def add_scaled_squares(deviations: Floats, scale: Floats, out: Floats) -> None:
    """Add ‖scale·row‖² to each row's entry of `out`."""
    for i in range(out.size):
        total = 0.0
        for j in range(scale.size):
            value = deviations[i, j] * scale[j]
            total += value * value
        out[i] += total


@kernel
def add_sparse_forms(
    values: Floats, columns: Indices, starts: Indices, matrix: Floats, out: Floats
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

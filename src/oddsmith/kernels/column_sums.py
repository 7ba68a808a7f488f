"""Each column's sum and sum of squares, in one pass."""

import numpy as np

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Floats, Matrix

_RUN = 256  # Values that are added side by side, however few the columns.


@kernel
def column_powers(values: Matrix, origin: Floats) -> Floats:
    """The sums of [1, x − origin], and of their squares, over flattened rows."""
    width = origin.size
    size = max(_RUN // width, 1) * width
    centres, sums, squares = np.empty(size), np.zeros(size), np.zeros(size)
    for j in range(size):
        centres[j] = origin[j % width]
    for first in range(0, values.size, size):
        run = values[first : first + size]
        for j in range(run.size):
            deviation = run[j] - centres[j]
            sums[j] += deviation
            squares[j] += deviation * deviation
    out = np.zeros((2, width + 1))
    out[0, 0] = out[1, 0] = values.size // width
    for j in range(size):
        out[0, 1 + j % width] += sums[j]
        out[1, 1 + j % width] += squares[j]
    return out

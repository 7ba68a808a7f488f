"""Buffers that start on a cache line, so that no vector straddles two."""

import numpy as np

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Floats, Matrix

SLACK = 16  # Numbers: a cache line of float32.


@kernel
def aligned(spare: Matrix) -> Matrix:
    """All but `SLACK` of the numbers."""
    return spare[-np.intp(spare.ctypes.data) % 64 // spare.itemsize :][: spare.size - SLACK]


@kernel
def aligned_zeros(size: int) -> Floats:
    return aligned(np.zeros(size + SLACK))  # type: ignore[return-value]

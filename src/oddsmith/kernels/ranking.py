"""The order of values that are spread fairly evenly, by a bucket sort."""

import numpy as np

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Floats, Indices

_MOVES = 16  # For each value. Past that, the buckets are too crowded to be worth it.


@kernel
def descending_order(values: Floats, keys: Floats, order: Indices) -> bool:
    """Fill `order`, or give up and say so. `keys` are finite, and rise evenly with the values."""
    size, top, bottom = len(values), keys[0], keys[0]
    for key in keys:
        top, bottom = max(top, key), min(bottom, key)
    scale, ends = (2 * size - 1) / max(top - bottom, 1e-100), np.zeros(2 * size + 1, np.int64)
    for key in keys:
        ends[int((top - key) * scale) + 1] += 1
    for bucket in range(2 * size):
        ends[bucket + 1] += ends[bucket]
    for row in range(size):
        bucket = int((top - keys[row]) * scale)
        order[ends[bucket]] = row
        ends[bucket] += 1
    left = _MOVES * size
    for place in range(1, size):
        row, at = order[place], place
        while at and values[order[at - 1]] < values[row]:
            order[at], at = order[at - 1], at - 1
        order[at] = row
        left -= place - at
        if left < 0:
            return False
    return True

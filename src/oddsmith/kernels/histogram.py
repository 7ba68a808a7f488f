"""The kernel of a histogram whose crowded bins hold histograms of their own."""

import numpy as np

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Floats, Indices, Mask, Matrix

_TILE = 256
_SHIFT = 0.5137  # Of a bin. No round value then lies on an edge, where rounding would decide.


@kernel
def add_to_leaves(
    x: Matrix,
    first: int,
    sources: Indices,
    weight: Floats,
    missing: Mask,
    frames: Floats,
    children: Indices,
    out: Floats,
) -> None:
    """Add each value to the weight, the least and the greatest value of its leaf in `out`.

    A row of `sources` has a column of `x` and a line of `missing`; its root is the node of its own
    number. A node's `frames` are its least value and its bins per unit. A leaf has no child: 0.
    """
    top = children.shape[1] - 1.0
    for tile in range(0, len(weight), _TILE):
        for j in range(len(sources)):
            for i in range(tile, min(tile + _TILE, len(weight))):
                if weight[i] == 0 or (missing.size and missing[sources[j, 1], i]):
                    continue
                value, node = np.float64(x[first + i, sources[j, 0]]), np.uint32(j)
                while True:
                    place = (value - frames[node, 0]) * frames[node, 1] + _SHIFT
                    at = np.uint32(np.int32(min(max(place, 0.0), top)))
                    if not children[node, at]:
                        break
                    node = children[node, at]
                out[node, at, 0] += weight[i]
                out[node, at, 1] = min(out[node, at, 1], value)
                out[node, at, 2] = max(out[node, at, 2], value)

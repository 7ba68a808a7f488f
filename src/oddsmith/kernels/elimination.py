"""The kernel of `linalg.span`."""

import numpy as np

from oddsmith.kernels.compiled import reduction
from oddsmith.typedefs import Floats


@reduction
def eliminate(residual: Floats, combinations: Floats, first: int, least: float) -> Floats:
    """Take each independent column out of the later ones, in the Gram matrix `residual` and in
    the `combinations` that the columns now are. Return their lengths, with 0 for the others.

    Combination j ends at `first` + j.
    """
    lengths = np.zeros(len(residual))
    for j in range(len(residual)):
        vector, line, size = combinations[j][: first + j + 1], residual[j], 0.0
        for at in range(vector.size):
            size += vector[at] * vector[at]
        if not line[j] > least * size:
            continue
        lengths[j] = np.sqrt(line[j])
        for k in range(j + 1, len(residual)):
            slope, target = line[k] / line[j], combinations[k]
            for at in range(vector.size):
                target[at] -= slope * vector[at]
            target, source = residual[k][k:], line[k:]
            for at in range(target.size):
                target[at] -= slope * source[at]
    return lengths

"""The largest few of each row's contributions."""

import numpy as np

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Floats, Indices

_TILE = 128


@kernel
def strongest(values: Floats, centres: Floats, ticks: Floats, most: float, out: Indices) -> None:
    """Fill rows × places with the variables whose (value − centre)·ticks is largest and above 0,
    once rounded and held to `most`. An empty place gets the number of variables.

    A key holds both the size and the position, so that a tile of rows is sorted without a branch.
    """
    (n_rows, count), top = values.shape, out.shape[1]
    best, keys = np.empty((top, _TILE)), np.zeros(_TILE)
    for first in range(0, n_rows, _TILE):
        size = min(_TILE, n_rows - first)
        tile = values[first : first + size]
        best[:] = 0
        for variable in range(count):
            centre, scale = centres[variable], ticks[variable]
            for i in range(size):
                keys[i] = tile[i, variable]
            for i in range(size):
                whole = np.floor((keys[i] - centre) * scale + 0.5)
                keys[i] = (whole if whole < most else most) * count - variable
            for place in range(top):
                for i in range(size):
                    held, key = best[place, i], keys[i]
                    best[place, i] = held if held > key else key
                    keys[i] = key if held > key else held
        for place in range(top):
            for i in range(size):
                key = best[place, i]
                keys[i] = np.ceil(key / count) * count - key if key > 0 else count
            for i in range(size):
                out[first + i, place] = np.int32(keys[i])

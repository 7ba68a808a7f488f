"""The first read of a dense matrix: each column's range and moments, and a key for each row."""

import numpy as np
from numpy.typing import NDArray

from oddsmith.kernels.compiled import kernel, prefetch
from oddsmith.typedefs import Floats, Indices, Matrix

KEY_COLUMNS, KEY_BITS = 4, 53
_RUN = 128  # Values that are handled side by side, however few the columns.
_AHEAD = 8192  # Bytes.


@kernel
def _key(x: Matrix, row: int) -> int:
    key = np.uint64(0x9E3779B97F4A7C15)
    for j in range(min(x.shape[1], KEY_COLUMNS)):
        bits = np.float32(x[np.uint64(row), np.uint64(j)]).view(np.uint32)
        key = (key ^ np.uint64(bits)) * np.uint64(0xBF58476D1CE4E5B9)
        key ^= key >> np.uint64(29)
    return (key * np.uint64(0x94D049BB133111EB)) >> np.uint64(64 - KEY_BITS)  # type: ignore[return-value]


@kernel
def hash_rows(x: Matrix, first: int, out: Indices) -> None:
    """A key for each row, from its first columns as float32."""
    for i in range(len(out)):
        out[i] = _key(x, first + i)


@kernel
def scan_rows(x: Matrix, start: int, n_rows: int, top_bytes: NDArray[np.uint8]) -> Floats:
    """Each column's least, greatest, mean and variance, for `x` in C order. The greatest is NaN if
    any value is. It writes the `top_bytes` too, unless they are empty."""
    width = x.shape[1]
    together = min(-(-_RUN // (8 * width)) * 8, n_rows) if width < _RUN else 1
    size, values = together * width, x[start : start + n_rows].ravel()
    first, low, high = np.empty(size), np.empty(size), np.empty(size)
    sums, squares = np.zeros(size), np.zeros(size)
    for offset in range(0, size, width):
        for j in range(width):
            first[offset + j] = low[offset + j] = high[offset + j] = values[j]
    for row in range(0, n_rows, 4 * together):
        tile = values[row * width : row * width + 4 * size]
        if tile.size == 4 * size:  # Four runs share each load and store of the results.
            a, b, c, d = tile[:size], tile[size:], tile[2 * size :], tile[3 * size :]
            for j in range(size):
                low[j] = min(low[j], min(min(a[j], b[j]), min(c[j], d[j])))
            for j in range(size):
                high[j] = max(high[j], max(max(a[j], b[j]), max(c[j], d[j])))
            for j in range(size):
                at = first[j]
                da, db, dc, dd = a[j] - at, b[j] - at, c[j] - at, d[j] - at
                sums[j] += da + db + (dc + dd)
                squares[j] += da * da + db * db + (dc * dc + dd * dd)
        else:
            for offset in range(0, tile.size, size):
                for j, value in enumerate(tile[offset : offset + size]):
                    low[j], high[j] = min(low[j], value), max(high[j], value)
                    sums[j] += value - first[j]
                    squares[j] += (value - first[j]) ** 2
        coming = np.uintp(tile.ctypes.data) + np.uintp(_AHEAD)
        for i in range(row, min(row + 4 * together, n_rows)):
            if top_bytes.size:
                top_bytes[np.uintp(i)] = _key(x, start + i) >> np.uint64(KEY_BITS - 8)
            for _ in range(min((x.strides[0] + 63) // 64, 8)):  # Memory is not idle meanwhile.
                prefetch(coming)
                coming += np.uintp(64)
    out = np.empty((4, width))
    for j in range(width):
        least, most, shift, square = low[j], high[j], 0.0, 0.0
        for k in range(j, size, width):
            least, most = min(least, low[k]), max(most, high[k])
            shift, square = shift + sums[k] / n_rows, square + squares[k] / n_rows
        out[0, j], out[1, j] = least, most if square == square else np.nan
        # About one of the values, the variance loses at most a factor of the rows to rounding.
        out[2, j], out[3, j] = first[j] + shift, max(square - shift * shift, 0.0)
    return out


@kernel
def scan_columns(x: Matrix, start: int, n_rows: int, top_bytes: NDArray[np.uint8]) -> Floats:
    """The same for `x` in Fortran order."""
    out = np.empty((4, x.shape[1]))
    for j in range(x.shape[1]):
        found = scan_rows(x.T[j].reshape(-1, 1), start, n_rows, top_bytes[:0])
        for k in range(4):
            out[k, j] = found[k, 0]
    for i in range(top_bytes.size):
        top_bytes[i] = _key(x, start + i) >> np.uint64(KEY_BITS - 8)
    return out

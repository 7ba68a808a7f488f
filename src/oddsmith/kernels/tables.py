"""Kernels over a sum of interpolated tables, one for each column and for some pairs.

A row holds a position on each column's axis: a slot, plus the fraction of the way to the next. All
tables lie in one flat vector, after the intercept. A fraction of 0 may touch a slot past the end
of its table, so the vector is padded.

`starts` has the first slot of each column's table. A pair's axes are coarser: each row of `axes`
has a column and its first line in `cells` (the coarse slot of each fine one) and in `maps` (the
coarse fraction there, and its slope). A row of `pairs` has two axes, a first slot and a stride.
"""

import numpy as np

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Floats, Indices, Matrix

_ONE = np.uint64(1)
_TILE = 256


@kernel
def locate(
    x: Matrix, first: int, sources: Indices, knots: Floats, spans: Indices, out: Matrix
) -> bool:
    """Write the positions of numbers among their knots; tell whether all numbers are finite.

    A row of `sources` has a column of `x`, one of `out`, and whether to interpolate.
    """
    finite, values, found = True, np.empty(_TILE), np.empty(_TILE, np.uint64)
    for tile in range(0, len(out), _TILE):
        size = min(_TILE, len(out) - tile)
        for j in range(len(sources)):
            source, target, is_linear = sources[j, 0], sources[j, 1], sources[j, 2] > 0
            own = knots[spans[j] : spans[j + 1]]
            left, last = np.uint64(len(own)), np.uint64(len(own) - 1)
            for i in range(size):
                values[i], found[i] = x[first + tile + i, source], 0
                finite &= bool(abs(values[i]) < np.inf)
            while left > _ONE:  # The rows' searches go in step, so that none waits for a load.
                half = left >> _ONE
                for i in range(size):
                    found[i] += half * np.uint64(own[found[i] + half] <= values[i])
                left -= half
            for i in range(size):
                at = found[i]
                fraction = (values[i] - own[at]) / (own[min(at + _ONE, last)] - own[at])
                inside = is_linear & (at < last) & (fraction > 0)
                values[i] = np.int32(at) + (fraction if inside else 0.0)
            for i in range(size):
                out[tile + i, target] = values[i]
    return finite


@kernel
def _split(position: float) -> tuple[np.uint64, float]:
    slot = np.int32(position)
    return np.uint64(np.uint32(slot)), np.float64(position) - slot


@kernel
def add_scores(
    positions: Matrix,
    starts: Indices,
    axes: Indices,
    cells: Indices,
    maps: Floats,
    pairs: Indices,
    table: Floats,
    out: Floats,
) -> None:
    """Add each row's score to `out`. As a Python function, it takes a last axis of more rows."""
    shape = (len(axes), *out.shape[1:])
    slots, fractions = np.empty(shape, np.uint64), np.empty(shape)
    for i in range(len(positions)):
        total = table[0]
        for j in range(len(starts)):
            at, f = _split(positions[i, j])
            at += starts[j]
            total += table[at] + f * (table[at + _ONE] - table[at])
        for j in range(len(axes)):
            at, f = _split(positions[i, axes[j, 0]])
            at += axes[j, 1]
            slots[j], fractions[j] = cells[at], maps[at, 0] + f * maps[at, 1]
        for j in range(len(pairs)):
            a, b, stride = pairs[j, 0], pairs[j, 1], pairs[j, 3]
            at, g = pairs[j, 2] + slots[a] * stride + slots[b], fractions[b]
            near = table[at] + g * (table[at + _ONE] - table[at])
            at += stride
            far = table[at] + g * (table[at + _ONE] - table[at])
            total += near + fractions[a] * (far - near)
        out[i] += total


@kernel
def add_sums(
    positions: Matrix,
    starts: Indices,
    axes: Indices,
    cells: Indices,
    maps: Floats,
    pairs: Indices,
    values: Floats,
    out: Floats,
) -> None:
    """The transpose of `add_scores`."""
    slots, fractions = np.empty(len(axes), np.uint64), np.empty(len(axes))
    for i in range(len(positions)):
        value = values[i]
        out[0] += value
        for j in range(len(starts)):
            at, f = _split(positions[i, j])
            at += starts[j]
            out[at] += value - f * value
            out[at + _ONE] += f * value
        for j in range(len(axes)):
            at, f = _split(positions[i, axes[j, 0]])
            at += axes[j, 1]
            slots[j], fractions[j] = cells[at], maps[at, 0] + f * maps[at, 1]
        for j in range(len(pairs)):
            a, b, stride = pairs[j, 0], pairs[j, 1], pairs[j, 3]
            at, g = pairs[j, 2] + slots[a] * stride + slots[b], fractions[b]
            far = value * fractions[a]
            near = value - far
            out[at] += near - g * near
            out[at + _ONE] += g * near
            at += stride
            out[at] += far - g * far
            out[at + _ONE] += g * far


@kernel
def coarsen(
    positions: Matrix, axes: Indices, cells: Indices, maps: Floats
) -> tuple[Indices, Floats]:
    """Axes × rows slots, and fractions."""
    slots = np.empty((len(axes), len(positions)), np.uint32)
    fractions = np.empty(slots.shape)
    for j in range(len(axes)):
        for i in range(len(positions)):
            at, f = _split(positions[i, axes[j, 0]])
            at += axes[j, 1]
            slots[j, i], fractions[j, i] = cells[at], maps[at, 0] + f * maps[at, 1]
    return slots, fractions


@kernel
def add_bands(
    positions: Matrix,
    starts: Indices,
    slots: Indices,
    fractions: Floats,
    pairs: Indices,
    weights: Floats,
    out: Floats,
) -> None:
    """Each table's own Gram matrix, as its bands at 0, 1, stride − 1, stride and stride + 1."""
    for i in range(len(positions)):
        w = weights[i]
        out[0, 0] += w
        for j in range(len(starts)):
            at, f = _split(positions[i, j])
            at += starts[j]
            out[at, 0] += w * (1 - f) * (1 - f)
            out[at, 1] += w * (1 - f) * f
            out[at + _ONE, 0] += w * f * f
    for j in range(len(pairs)):
        a, b, first, stride = pairs[j, 0], pairs[j, 1], pairs[j, 2], pairs[j, 3]
        for i in range(len(positions)):
            at, w = first + np.uint64(slots[a, i]) * stride + slots[b, i], weights[i]
            f, g = fractions[a, i], fractions[b, i]
            near, both, far = w * (1 - f) * (1 - f), w * (1 - f) * f, w * f * f
            left, mixed, right = (1 - g) * (1 - g), (1 - g) * g, g * g
            out[at, 0] += near * left
            out[at, 1] += near * mixed
            out[at, 3] += both * left
            out[at, 4] += both * mixed
            out[at + _ONE, 0] += near * right
            out[at + _ONE, 2] += both * mixed
            out[at + _ONE, 3] += both * right
            at += stride
            out[at, 0] += far * left
            out[at, 1] += far * mixed
            out[at + _ONE, 0] += far * right


@kernel
def gram_of(bands: Floats, stride: int) -> Floats:
    """One table's Gram matrix, written out. A column's table has a stride of 0."""
    size = len(bands)
    gram = np.zeros((size, size))
    offsets = (0, 1, stride - 1, stride, stride + 1)
    for band in range(5 if stride else 2):
        for at in range(size - offsets[band]):
            gram[at, at + offsets[band]] += bands[at, band]
            gram[at + offsets[band], at] = gram[at, at + offsets[band]]
    return gram


@kernel
def moments(
    bands: Floats, strides: Indices, pointers: Indices, slots: Indices, values: Floats
) -> Floats:
    """The weighted sum, and sum of squares, of each column of a sparse slots × functions matrix.
    A function's slots are one run, in a table of the given stride."""
    out = np.zeros((2, len(strides)))
    for k in range(len(strides)):
        first, stop, stride = pointers[k], pointers[k + 1], strides[k]
        offsets, total, square = (0, 1, stride - 1, stride, stride + 1), 0.0, 0.0
        for band in range(5 if stride else 2):
            offset, share = offsets[band], 1.0 if band else 0.5
            for at in range(first, stop - offset):
                weight = share * bands[slots[at], band]
                total += weight * (values[at] + values[at + offset])
                square += 2 * weight * values[at] * values[at + offset]
        out[0, k], out[1, k] = total, square
    return out


@kernel
def evaluate(
    positions: Matrix,
    slots: Indices,
    fractions: Floats,
    pairs: Indices,
    functions: Indices,
    values: Floats,
    means: Floats,
    scale: Floats,
) -> Floats:
    """Functions × rows: each function less its mean, times the row's `scale`. The first is 1.

    A row of `functions` has its table, the pairs' counted after the columns', and its first line
    in `values`. Those of one table are together.
    """
    n_rows, n_columns = positions.shape
    out = np.empty((len(functions), n_rows))
    own, shares, table, stride = np.empty(n_rows, np.uint64), np.empty((4, n_rows)), -1, _ONE
    for i in range(n_rows):
        out[0, i] = scale[i]
    for k in range(1, len(functions)):
        if functions[k, 0] != table:
            table = functions[k, 0]
            if table < n_columns:
                for i in range(n_rows):
                    own[i], f = _split(positions[i, table])
                    shares[0, i], shares[1, i] = (1 - f) * scale[i], f * scale[i]
            else:
                a, b = pairs[table - n_columns, 0], pairs[table - n_columns, 1]
                stride = pairs[table - n_columns, 3]
                for i in range(n_rows):
                    own[i] = np.uint64(slots[a, i]) * stride + slots[b, i]
                    f, g = fractions[a, i] * scale[i], fractions[b, i]
                    shares[0, i], shares[1, i] = (scale[i] - f) * (1 - g), (scale[i] - f) * g
                    shares[2, i], shares[3, i] = f * (1 - g), f * g
        mine, mean = values[functions[k, 1] :], means[k]
        if table < n_columns:
            for i in range(n_rows):
                at = own[i]
                near = mine[at] * shares[0, i] + mine[at + _ONE] * shares[1, i]
                out[k, i] = near - mean * scale[i]
        else:
            for i in range(n_rows):
                at, beyond = own[i], own[i] + stride
                near = mine[at] * shares[0, i] + mine[at + _ONE] * shares[1, i]
                far = mine[beyond] * shares[2, i] + mine[beyond + _ONE] * shares[3, i]
                out[k, i] = near + far - mean * scale[i]
    return out


@kernel
def add_cross_sums(bins: Indices, first: Floats, second: Floats, out: Floats) -> None:
    """Add two values of each row to its cell in the grid of each pair of the columns of `bins`.

    `out` is pairs × bins × bins × 2, in the order of the upper triangle.
    """
    n_columns, done = bins.shape[1], 0
    for a in range(n_columns - 1):
        for i in range(len(bins)):
            row, x, y = bins[i, a], first[i], second[i]
            for b in range(np.uint64(a + 1), np.uint64(n_columns)):
                pair = np.uint64(done - a - 1) + b
                out[pair, row, bins[i, b], 0] += x
                out[pair, row, bins[i, b], 1] += y
        done += n_columns - a - 1

"""Kernels for indicators held as rows × factors of slots, each of which marks a term.

The last slot marks none. Adding to one cell row after row would wait on memory each time, so the
sums are spread over spare cells.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Floats, Indices, Matrix

_LANES, _COPIES, _TILE = 8, 4, 64


@intrinsic  # type: ignore[untyped-decorator]
def _add_lanes(_typing: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """target[at : at + 8] += source[start : start + 8]. Numba vectorises no loop so short."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def place(k: int) -> Any:
            data = context.make_array(signature.args[k])(context, builder, arguments[k]).data
            vector = ir.VectorType(ir.DoubleType(), _LANES)
            return builder.bitcast(builder.gep(data, [arguments[k + 1]]), vector.as_pointer())

        total = builder.fadd(builder.load(place(0), align=8), builder.load(place(2), align=8))
        builder.store(total, place(0), align=8)

    return types.void(target, at, source, start), generate


@kernel
def add_scores(slots: Indices, slopes: Floats, out: Floats) -> None:
    for i in range(len(slots)):
        total = out[i]
        for f in range(slots.shape[1]):
            total += slopes[np.uint32(slots[i, f])]
        out[i] = total


@kernel
def add_sums(slots: Indices, values: Floats, out: Floats) -> None:
    """Add each row's value to its slots."""
    copies = np.zeros(_COPIES * out.size)
    for i in range(len(slots)):
        value = values[i]
        for f in range(slots.shape[1]):
            copies[np.uint32(_COPIES * slots[i, f] + (i + f) % _COPIES)] += value
    for at in range(copies.size):
        out[at // _COPIES] += copies[at]


@kernel
def gram(
    slots: Indices,
    n_slots: int,
    x: Matrix,
    start: int,
    origin: Floats,
    places: Indices,
    weight: Floats,
    own_gram: Floats,
    out: Floats,
) -> None:
    """Write the weighted products of the slots with each other, and with the numbers `x`.

    In `out` the constant is at 0, slot s at 1 + s, and the numbers at 1 + `places`. It has a last
    slot for each factor. `own_gram` is that of the constant and the numbers.
    """
    n_rows, n_factors = slots.shape
    size, step = len(out), (places.size + _LANES) // _LANES * _LANES
    pairs, mixed, tile = out.ravel(), np.zeros(size * step), np.zeros(_TILE * step)
    own = np.empty(n_factors, np.uint32)
    for first in range(0, n_rows, _TILE):
        by = weight[first : first + _TILE]
        for i in range(by.size):
            tile[np.uintp(i * step)] = by[i]
        for j in range(places.size):
            line, at = x.T[j][start + first :], origin[j]
            for i in range(by.size):
                tile[np.uintp(i * step + j + 1)] = by[i] * (line[i] - at)
        for i in range(by.size):
            value = by[i]
            for f in range(n_factors):
                slot = slots[np.uintp(first + i), f] + 1
                own[f] = slot = slot + f if slot == n_slots else slot
                for lane in range(0, step, _LANES):
                    _add_lanes(mixed, slot * step + lane, tile, i * step + lane)
                for g in range(f):
                    pairs[np.uintp(slot * size + own[g])] += value
    for top in range(0, size if n_factors > 1 else 0, _TILE):
        for j in range(min(top + _TILE, size)):
            for k in range(max(top, j + 1), min(top + _TILE, size)):
                out[j, k] = out[k, j] = out[j, k] + out[k, j]
    for k in range(1, size):
        out[k, k] = out[k, 0] = out[0, k] = mixed[k * step]
        for j in range(places.size):
            out[k, places[j] + 1] = mixed[k * step + j + 1]
    for j in range(places.size + 1):
        at = places[j - 1] + 1 if j else 0
        for k in range(size):
            out[at, k] = out[k, at]
    for j in range(places.size + 1):
        for k in range(places.size + 1):
            out[places[j - 1] + 1 if j else 0, places[k - 1] + 1 if k else 0] = own_gram[j, k]


@kernel
def mark(slots: Indices, last: int, lines: Floats) -> bool:
    """Write the ones of the terms × rows `lines`. Tell whether any slot lies between those of
    the terms and the `last`."""
    between = False
    for i in range(len(slots)):
        for f in range(slots.shape[1]):
            slot = slots[i, f]
            between |= len(lines) <= slot < last
            if slot < len(lines):
                lines[slot, i] = 1
    return between


@kernel
def split_ones(
    x: Matrix,
    start: int,
    marked: Indices,
    others: Indices,
    slots: Indices,
    lines: Floats,
    first: int,
) -> int:
    """List each row's ones among the `marked` columns in `slots`, and copy the other columns
    to `lines`, from `first` on.

    Return the most in any row; or −1 if they do not fit, or if a marked value is not 0 or 1.
    """
    found, most = np.empty(marked.size + 1, np.int32), 0
    for i in range(len(slots)):
        row, count = np.uintp(start + i), 0
        for j in marked:
            found[np.uintp(count)] = j
            count += x[row, np.uintp(j)] != 0
        if count > slots.shape[1]:
            return -1
        most = max(most, count)
        for f in range(count):
            slots[i, f] = found[f]
            if x[row, np.uintp(found[f])] != 1:
                return -1
        for j in range(others.size):
            lines[j, np.uintp(first + i)] = x[row, np.uintp(others[j])]
    return most

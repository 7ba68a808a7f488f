"""The weighted Gram matrix of a dense `x`, in one read, and for few terms sooner than by BLAS.

A tile of rows is laid out as one line for each term. The lines' dot products are taken 4 × 4 at a
time in registers, by an intrinsic that checks no bounds; the buffers are padded for it.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from oddsmith.kernels.alignment import SLACK, aligned
from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Floats, Matrix

_SIDE = 4
LINE = 272  # Rows in a tile. At a power of two, its lines would evict each other.
_WIDEST = 16  # Lanes.


@intrinsic  # type: ignore[untyped-decorator]
def _add_dots(_typing: Any, left: Any, right: Any, length: Any, out: Any) -> Any:
    """`left` and `right` are (array, start) of four lines, and `out` is (array, start, step)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        is_wide = "+avx512f" in context.codegen().magic_tuple()[2]
        lanes = (512 if is_wide else 256) // left[0].dtype.bitwidth
        vector = ir.VectorType(context.get_data_type(left[0].dtype), lanes)
        number, index = arguments[2].type, ir.IntType(32)

        def address(operand: int, offset: Any) -> Any:
            array, start, *_ = cgutils.unpack_tuple(builder, arguments[operand])
            data = context.make_array(signature.args[operand][0])(context, builder, array).data
            return builder.gep(data, [builder.add(start, offset)])

        def load(operand: int, line: int, at: Any) -> Any:
            place = address(operand, builder.add(at, number(line * LINE)))
            return builder.load(builder.bitcast(place, vector.as_pointer()), align=4)

        def folded(a: Any, b: Any, width: int) -> Any:
            """The sums of neighbouring lanes of a, and then of b."""
            halves = (ir.VectorType(index, width)([*range(k, 2 * width, 2)]) for k in (0, 1))
            return builder.fadd(*(builder.shuffle_vector(a, b, half) for half in halves))

        height = _SIDE if is_wide else 2  # Narrow vectors come in 16 registers only.
        for top in range(0, _SIDE, height):
            cells = list(product(range(top, top + height), range(_SIDE)))
            sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in cells]
            with cgutils.for_range_slice(builder, number(0), arguments[2], number(lanes)) as (i, _):
                for (r, s), total in zip(cells, sums, strict=True):
                    term = builder.fmul(load(0, r, i), load(1, s, i), flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), term, flags=["contract"]), total
                    )
            parts, width = [builder.load(total) for total in sums], lanes
            for _ in range(lanes.bit_length() - 1):
                pairs = zip(parts[::2], parts[1::2] or parts, strict=True)
                parts = [folded(a, b, width) for a, b in pairs]
            step = cgutils.unpack_tuple(builder, arguments[3])[2]
            for at, (r, s) in enumerate(cells):
                total = builder.extract_element(parts[at // lanes], index(at % lanes))
                place = address(3, builder.add(builder.mul(step, number(r)), number(s)))
                total = context.cast(builder, total, left[0].dtype, types.float64)
                builder.store(builder.fadd(builder.load(place), total), place)

    return types.void(left, right, length, out), generate


@kernel
def _padded(size: int, unit: int) -> int:
    return (size + unit - 1) // unit * unit


@kernel
def _lay_out(x: Matrix, first: int, count: int, origin: Floats, lines: Matrix) -> None:
    """Write (1, row − origin) down the lines, and zeros as far as a vector may read."""
    for i in range(count):
        lines[i] = 1
    if x.flags.c_contiguous:
        for i in range(count):
            row = np.uintp(first + i)
            for j in range(np.uintp(origin.size)):
                lines[np.uintp(LINE + i) + j * np.uintp(LINE)] = x[row, j] - origin[j]
    else:
        for j in range(origin.size):
            column, line, at = x.T[j][first:], lines[(j + 1) * LINE :], origin[j]
            for i in range(count):
                line[i] = column[i] - at
    for j in range(origin.size + 1):
        for i in range(count, _padded(count, _WIDEST)):
            lines[j * LINE + i] = 0


@kernel
def add_products(lines: Matrix, size: int, by: Matrix, spare: Matrix, gram: Floats) -> None:
    """Add to the lower triangle of the flat, padded `gram`. `spare` is `lines` plus `SLACK`."""
    scaled, padded, length = aligned(spare), _padded(size, _SIDE), _padded(by.size, _WIDEST)
    for line in range(0, size * LINE, LINE):
        source, target = lines[line:], scaled[line:]
        for i in range(by.size):
            target[i] = source[i] * by[i]
        for i in range(by.size, length):
            target[i] = 0
    for k in range(0, padded, _SIDE):
        for j in range(0, k + 1, _SIDE):
            _add_dots((scaled, k * LINE), (lines, j * LINE), length, (gram, k * padded + j, padded))


@kernel
def as_tiles(x: Matrix, start: int, n_rows: int, origin: Floats) -> Floats:
    """All the rows, as tiles × lines × `LINE`."""
    n_tiles, padded = _padded(n_rows, LINE) // LINE, _padded(origin.size + 1, _SIDE)
    out = aligned(np.empty(n_tiles * padded * LINE + SLACK))
    for first in range(0, n_rows, LINE):
        lines = out[first * padded :]
        _lay_out(x, start + first, min(LINE, n_rows - first), origin, lines)
        for at in range(np.uintp((origin.size + 1) * LINE), np.uintp(padded * LINE)):
            lines[at] = 0
    return out.reshape(n_tiles, padded, LINE)  # type: ignore[return-value]


@kernel
def dense_gram(
    x: Matrix, start: int, origin: Floats, weight: Floats, least: float, like: Matrix, out: Floats
) -> None:
    """Write Σ weight·(1, row)(1, row)ᵀ, without the rows whose weight is of a size below `least`.
    The products have the type of `like`."""
    padded = _padded(len(out), _SIDE)
    lines = aligned(np.zeros(padded * LINE + SLACK, like.dtype))
    spare, by = np.zeros(padded * LINE + SLACK, like.dtype), np.zeros(LINE, like.dtype)
    gram = np.zeros(padded * padded)
    for first in range(0, weight.size, LINE):
        own = weight[first : first + LINE]
        for i in range(own.size):
            by[i] = 0 if abs(own[i]) < least else own[i]
        _lay_out(x, start + first, own.size, origin, lines)
        add_products(lines, len(out), by[: own.size], spare, gram)
    for k in range(len(out)):
        for j in range(k + 1):
            out[k, j] = out[j, k] = gram[k * padded + j]

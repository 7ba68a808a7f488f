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

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Floats, Matrix

_SIDE = 4
_LINE = 272  # Rows in a tile. At a power of two, its lines would evict each other.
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
            place = address(operand, builder.add(at, number(line * _LINE)))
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
def dense_gram(
    x: Matrix, start: int, origin: Floats, weight: Floats, least: float, like: Matrix, out: Floats
) -> None:
    """Write Σ weight·(1, row)(1, row)ᵀ, without the rows whose weight is of a size below `least`.
    The products have the type of `like`."""
    size = (len(out) + _SIDE - 1) // _SIDE * _SIDE
    lines, gram = np.empty(2 * size * _LINE + _WIDEST, like.dtype), np.zeros(size * size)
    plain = -np.intp(lines.ctypes.data) % 64 // lines.itemsize  # No vector straddles a cache line.
    scaled = plain + size * _LINE
    for line in range(len(out), size):
        for i in range(np.uintp(_LINE)):
            lines[np.uintp(plain + line * _LINE) + i] = lines[
                np.uintp(scaled + line * _LINE) + i
            ] = 0
    for first in range(0, weight.size, _LINE):
        count = min(_LINE, weight.size - first)
        length = (count + _WIDEST - 1) // _WIDEST * _WIDEST
        for i in range(count):
            by = weight[np.uintp(first + i)]
            lines[np.uintp(plain + i)], lines[np.uintp(scaled + i)] = (
                1,
                0 if abs(by) < least else by,
            )
        if x.flags.c_contiguous:
            for i in range(count):
                row = np.uintp(start + first + i)
                for j in range(np.uintp(origin.size)):
                    lines[np.uintp(plain + _LINE + i) + j * np.uintp(_LINE)] = x[row, j] - origin[j]
        else:
            for j in range(origin.size):
                column, at = x.T[j][start + first :], origin[j]
                for i in range(count):
                    lines[np.uintp(plain + (j + 1) * _LINE + i)] = column[i] - at
        for line in range(0, len(out) * _LINE, _LINE):
            source, target, factors = lines[plain + line :], lines[scaled + line :], lines[scaled:]
            for i in range(count if line else 0):
                target[i] = source[i] * factors[i]
            for i in range(count, length):
                source[i] = target[i] = 0
        for k in range(0, size, _SIDE):
            for j in range(0, k + 1, _SIDE):
                left, right = (lines, scaled + k * _LINE), (lines, plain + j * _LINE)
                _add_dots(left, right, length, (gram, k * size + j, size))
    for k in range(len(out)):
        for j in range(k + 1):
            out[k, j] = out[j, k] = gram[k * size + j]

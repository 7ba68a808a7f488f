"""Kernels for scatter matrices and squared distances of a dense `x`, in C or Fortran order.

Both are triangular products of a few centred rows, which BLAS cannot do in one read of `x`.
They are built from 4 × 16 tiles that stay in registers. Numba vectorises only innermost loops,
so the tile's loop is written as an intrinsic; it checks no bounds, and buffers are padded for it.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from oddsmith.kernels.alignment import aligned_zeros
from oddsmith.kernels.compiled import kernel, reduction
from oddsmith.typedefs import Codes, Floats, Indices, Matrix

_HIGH, _WIDE = 4, 16
_BUFFER_ROWS = 64
_CHUNK_CELLS = 1 << 15  # Rows are sorted by class within a chunk that stays in the second cache.


def _tile_adder(squared: bool) -> Any:
    """add(a, b, c, depth) adds Σⱼ a[r, j]·b[j, s], or its square, to c[r, s], for one tile.

    `a` is (array, start, step of r, step of j); `b` and `c` are (array, start, step of a row).
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = 8 if "+avx512f" in context.codegen().magic_tuple()[2] else 4
        vector, first = ir.VectorType(ir.DoubleType(), lanes), ir.IntType(32)(0)

        def address(operand: int, *indices: Any, along: int = 0) -> Any:
            array, start, *steps = cgutils.unpack_tuple(builder, arguments[operand])
            for index, step in zip(indices, steps, strict=True):
                start = builder.add(start, builder.mul(step, index))
            data = context.make_array(signature.args[operand][0])(context, builder, array).data
            place = builder.gep(data, [builder.add(start, start.type(along))])
            return builder.bitcast(place, vector.as_pointer()) if operand else place

        def broadcast(value: Any) -> Any:
            single = builder.insert_element(vector(None), value, first)
            return builder.shuffle_vector(single, single, ir.VectorType(first.type, lanes)(None))

        def add(place: Any, left: Any, right: Any = None) -> None:
            term = left if right is None else builder.fmul(left, right, flags=["contract"])
            total = builder.fadd(builder.load(place, align=8), term, flags=["contract"])
            builder.store(total, place, align=8)

        depth = arguments[3]
        for at in range(0, _WIDE, 2 * lanes):  # Eight sums at a time fit any set of registers.
            cells = list(product(range(_HIGH), (at, at + lanes)))
            sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in cells]
            with cgutils.for_range(builder, depth) as loop:
                for (r, s), total in zip(cells, sums, strict=True):
                    a = broadcast(builder.load(address(0, depth.type(r), loop.index)))
                    add(total, a, builder.load(address(1, loop.index, along=s), align=8))
            for (r, s), total in zip(cells, sums, strict=True):
                value = builder.load(total)
                add(address(2, depth.type(r), along=s), value, value if squared else None)

    return intrinsic(lambda _, a, b, c, depth: (types.void(a, b, c, depth), generate))


_add_tile, _add_squared_tile = _tile_adder(squared=False), _tile_adder(squared=True)


@kernel
def padded(size: int) -> int:
    """The least whole number of tiles' widths that holds `size`."""
    return (size + _WIDE - 1) // _WIDE * _WIDE


@kernel
def _copy_centred(x: Matrix, rows: Indices, centre: Floats, out: Floats, step: int) -> None:
    if x.flags.c_contiguous:
        for i in range(rows.size):
            row, at = np.uintp(rows[i]), np.uintp(i * step)
            for j in range(np.uintp(centre.size)):
                out[at + j] = x[row, j] - centre[j]
    else:
        for j in range(np.uintp(centre.size)):
            middle = centre[j]
            for i in range(rows.size):
                out[np.uintp(i * step) + j] = x[np.uintp(rows[i]), j] - middle


@kernel
def _sort_by_class(y: Codes, first: int, ends: Indices, out: Indices) -> None:
    for k in range(ends.size):
        ends[k] = 0
    for i in range(y.size):
        ends[np.uintp(y[i])] += 1
    before = 0
    for k in range(ends.size):
        ends[k], before = before, before + ends[k]
    for i in range(y.size):
        out[np.uintp(ends[np.uintp(y[i])])] = first + i
        ends[np.uintp(y[i])] += 1


@kernel
def add_class_products(
    x: Matrix, start: int, y: Codes, weight: Floats, origins: Floats, sums: Floats, products: Floats
) -> None:
    """With d = row − its class's origin, add weight·d to `sums` and weight·ddᵀ to `products`.

    With P the padded count of terms, `sums` is classes × 4 × P, in four equal copies. `products`
    has one matrix a class, or one for all: P × P for the lower triangle, or 1 × P for the diagonal.
    """
    n_classes, n_terms = origins.shape
    size, diagonal = products.shape[2], products.shape[1] == 1
    step = size + 8  # An odd count of cache lines keeps the rows from evicting each other.
    most = max(min(_CHUNK_CELLS // step, _BUFFER_ROWS), 1) if diagonal else _BUFFER_ROWS
    chunk = max(_CHUNK_CELLS // n_terms, 2 * most * n_classes)
    buffer, roots = aligned_zeros(most * step), aligned_zeros(most)
    ends, order = np.empty(n_classes, np.intp), np.empty(min(chunk, y.size), np.intp)
    for first in range(0, y.size, chunk):
        _sort_by_class(y[first : first + chunk], start + first, ends, order)
        for k in range(n_classes):
            target = products[k if len(products) > 1 else 0]
            for at in range(ends[k - 1] if k else 0, ends[k], most):
                rows = order[at : min(at + most, ends[k])]
                _copy_centred(x, rows, origins[k], buffer, step)
                for i in range(rows.size):
                    roots[i] = np.sqrt(weight[rows[i] - start]) if weight.size else 1.0
                for i in range(rows.size if weight.size else 0):
                    root = roots[i]
                    for j in range(np.uintp(i * step), np.uintp(i * step + size)):
                        buffer[j] *= root
                for s in range(0, n_terms, _WIDE):
                    right = (buffer, s, step)
                    _add_tile((roots, 0, 0, 1), right, (sums[k], s, size), rows.size)
                    for r in range(n_terms if diagonal else s, n_terms, _HIGH):
                        place = (target, r * size + s, size)
                        _add_tile((buffer, r, 1, step), right, place, rows.size)
                for i in range(rows.size if diagonal else 0):
                    for j in range(np.uintp(size)):
                        target[0, j] += buffer[np.uintp(i * step) + j] ** 2


@kernel
def mirrored(lower: Floats, size: int) -> Floats:
    """Symmetric size × size matrices, from padded lower triangles."""
    out = np.empty((len(lower), size, size))
    for k in range(len(lower)):
        for i in range(size):
            for j in range(i + 1):
                out[k, i, j] = out[k, j, i] = lower[k, i, j]
    return out


@kernel
def pack_panels(factor: Floats) -> tuple[Floats, Indices]:
    """A factor as panels of 16 rows, and for each the terms before its trailing zeros."""
    rank, n_terms = factor.shape
    skip = padded(rank) - rank  # The short panel goes first, where a triangle is narrow.
    panels = aligned_zeros((skip + rank) * n_terms)
    depths = np.empty((skip + rank) // _WIDE, np.intp)
    for panel in range(depths.size):
        depths[panel] = n_terms if panel == depths.size - 1 else 0  # One must meet every NaN.
        for j in range(n_terms):
            for s in range(0 if panel else skip, _WIDE):
                value = factor[panel * _WIDE + s - skip, j]
                panels[(panel * n_terms + j) * _WIDE + s] = value
                if value != 0:
                    depths[panel] = max(depths[panel], j + 1)
    return panels, depths


@reduction
def _add_row_totals(squares: Floats, sign: float, out: Floats) -> None:
    for i in range(out.size):
        total = 0.0
        for s in range(_WIDE):
            total += squares[np.uintp(i * _WIDE + s)]
        out[i] += sign * total
    for i in range(squares.size):
        squares[i] = 0


@kernel
def add_squared_products(
    x: Matrix, start: int, centre: Floats, panels: Floats, depths: Indices, sign: float, out: Floats
) -> None:
    """Add sign·‖factor·(row − centre)‖² to each row's entry of `out`, for a packed factor."""
    step, most = centre.size, min(_BUFFER_ROWS, (out.size // _HIGH + 1) * _HIGH)
    buffer, squares = aligned_zeros(most * step), aligned_zeros(most * _WIDE)
    rows = np.empty(most, np.intp)
    for first in range(0, out.size, most):
        count = min(most, out.size - first)
        for i in range(count):
            rows[i] = start + first + i
        _copy_centred(x, rows[:count], centre, buffer, step)
        for panel in range(depths.size):
            right = (panels, panel * step * _WIDE, _WIDE)
            for i in range(0, count, _HIGH):
                place = (squares, i * _WIDE, _WIDE)
                _add_squared_tile((buffer, i * step, step, 1), right, place, depths[panel])
        _add_row_totals(squares, sign, out[first : first + count])

"""Gram matrices and quadratic forms of one design, for many weights or matrices at once.

With A = [1, X − origin], both are linear in the products of pairs of A's columns. So a batch of
them is one large matrix product, which runs several times faster than many narrow ones.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from oddsmith.data.block import Block
from oddsmith.data.design import Design
from oddsmith.numeric.dense import pair_products
from oddsmith.numeric.types import Floats, Indices, Matrix

_RUN_CELLS = 1 << 17
_SHORTEST_RUN = 1024
_PAIRS_BYTES = 1 << 20
_MOST_PAIRED = 100  # Terms.


def runs(block: Block, cells_per_row: int, shortest: int = _SHORTEST_RUN) -> Iterator[Block]:
    """The block in pieces whose temporaries stay small. There is at least one."""
    size = max(_RUN_CELLS // cells_per_row, shortest)
    if block.n_rows <= size:
        yield block
        return
    for start in range(0, block.n_rows, size):
        yield block.cut(start, min(start + size, block.n_rows))


def grams(x: Design, weights: Floats, origin: Floats, *, rough: bool = False) -> Floats:
    """Aᵀ·diag(weight)·A for each line of `weights`."""
    if not _pairs_pay(x, len(weights)):
        return np.array([x.gram(weight, origin, rough=rough) for weight in weights])
    places = _triangle(x.n_terms + 1)[2]
    packed = np.zeros((len(weights), places.max() + 1))
    if rough:  # Subnormal numbers are slow.
        weights = (weights * (weights > 1e-16 * weights.max(initial=0.0))).astype(np.float32)
    for run, pairs in _pairs(x, origin, weights.dtype):
        packed += weights[:, run] @ pairs.T
    return packed.take(places, axis=1)


def square_norms(x: Design, matrices: Floats, origin: Floats) -> Floats:
    """|M·a|² for each of the `matrices` M and each row a of A, as matrices × rows."""
    if not _pairs_pay(x, len(matrices)):
        products = (x.scores(matrix, origin) for matrix in matrices)
        return np.array([np.einsum("ij,ij->j", product, product) for product in products])
    rows, columns, _ = _triangle(x.n_terms + 1)
    forms = (matrices.mT @ matrices)[:, rows, columns] * (2 - (rows == columns))
    norms = np.empty((len(forms), x.n_rows))
    for run, pairs in _pairs(x, origin, forms.dtype):
        np.matmul(forms, pairs, out=norms[:, run])
    return norms


def _pairs_pay(x: Design, count: int) -> bool:
    return x.n_terms <= _MOST_PAIRED and count >= 2 + x.n_terms // 6


def _pairs(x: Design, origin: Floats, dtype: np.dtype[Any]) -> Iterator[tuple[slice, Matrix]]:
    """Runs of rows, each with the products of A's columns: a lower triangle's cells × rows."""
    count = (x.n_terms + 1) * (x.n_terms + 2) // 2
    size = max(_PAIRS_BYTES // (count * dtype.itemsize), 128)
    buffer = np.empty(count * min(size, x.n_rows), dtype)
    for start in range(0, x.n_rows, size):
        stop = min(start + size, x.n_rows)
        columns = np.ones((x.n_terms + 1, stop - start), dtype)
        np.subtract(x.cut(start, stop).array().T, origin[:, None], out=columns[1:])
        pairs = buffer[: count * (stop - start)].reshape(count, -1)
        pair_products(columns, pairs)
        yield slice(start, stop), pairs


@cache
def _triangle(size: int) -> tuple[Indices, Indices, Indices]:
    """The rows and columns of a lower triangle, and each cell's place in it."""
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows, columns, places

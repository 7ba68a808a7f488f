"""Gram matrices and quadratic forms of one design, for many weights or matrices at once.

With A = [1, X − origin], both are linear in the products of pairs of A's columns. So a batch of
them is one large matrix product, which runs several times faster than many narrow ones.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from oddsmith.data.block import Block
from oddsmith.data.design import Design
from oddsmith.numeric.types import Floats, Indices

_RUN_CELLS = 1 << 17
_SHORTEST_RUN = 1024
_MOST_PAIRED = 100  # Terms.


def runs(block: Block, cells_per_row: int) -> Iterator[Block]:
    """The block in pieces whose temporaries stay small. There is at least one."""
    size = max(_RUN_CELLS // cells_per_row, _SHORTEST_RUN)
    if block.n_rows <= size:
        yield block
        return
    for start in range(0, block.n_rows, size):
        yield block.cut(start, min(start + size, block.n_rows))


def grams(x: Design, weights: Floats, origin: Floats) -> Floats:
    """Aᵀ·diag(weight)·A for each line of `weights`."""
    if not _pairs_pay(x, len(weights)):
        return np.array([x.gram(weight, origin) for weight in weights])
    return (weights @ _pairs(x, origin).T).take(_triangle(x.n_terms + 1)[2], axis=1)


def square_norms(x: Design, matrices: Floats, origin: Floats) -> Floats:
    """|M·a|² for each of the `matrices` M and each row a of A, as matrices × rows."""
    if not _pairs_pay(x, len(matrices)):
        products = (x.scores(matrix, origin) for matrix in matrices)
        return np.array([np.einsum("ij,ij->j", product, product) for product in products])
    rows, columns, _ = _triangle(x.n_terms + 1)
    forms = (matrices.mT @ matrices)[:, rows, columns] * (2 - (rows == columns))
    norms: Floats = forms @ _pairs(x, origin)
    return norms


def _pairs_pay(x: Design, count: int) -> bool:
    return x.n_terms <= _MOST_PAIRED and count >= 2 + x.n_terms // 6


def _pairs(x: Design, origin: Floats) -> Floats:
    """The products of A's columns, in the order of a lower triangle, as pairs × rows."""
    size = x.n_terms + 1
    columns = np.ones((size, x.n_rows))
    np.subtract(x.array().T, origin[:, None], out=columns[1:])
    out = np.empty((size * (size + 1) // 2, x.n_rows))
    for j in range(size):
        first = j * (j + 1) // 2
        np.multiply(columns[: j + 1], columns[j], out=out[first : first + j + 1])
    return out


@cache
def _triangle(size: int) -> tuple[Indices, Indices, Indices]:
    """The rows and columns of a lower triangle, and each cell's place in it."""
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows, columns, places

"""Gram matrices and quadratic forms of one design, for many weights or matrices at once.

With A = [1, X − origin], both are linear in the products of pairs of A's columns. So a batch of
them is one large matrix product, which runs several times faster than many narrow ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from oddsmith.glm.strategy import suits_pair_products
from oddsmith.kernels.csr import quadratic_forms
from oddsmith.kernels.leverage import add_packed_forms
from oddsmith.kernels.tiles import pair_products
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.compressed import is_nearly_dense, with_constant
from oddsmith.matrix.design_matrix import Design
from oddsmith.typedefs import Floats, Indices, Matrix

_PAIRS_BYTES = 1 << 20
_FEW_GRAMS, _LONG_CELLS = 12, 20_000  # So few, of so many cells, come sooner one by one.


@dataclass(frozen=True, slots=True)
class Paired:
    """A written out, with the products of its pairs of columns."""

    columns: Matrix  # (1 + terms) × rows
    pairs: Matrix  # A lower triangle's cells × rows

    @classmethod
    def of(cls, x: Design, origin: Floats, dtype: DTypeLike = np.float64) -> Self:
        columns = np.ones((x.n_terms + 1, x.n_rows), dtype)
        np.subtract(x.array().T, origin[:, None], out=columns[1:])
        pairs = np.empty((n_pairs(x.n_terms), x.n_rows), dtype)
        pair_products(columns, pairs)
        return cls(columns, pairs)

    def matvec(self, coefs: Floats) -> Floats:
        scores: Floats = coefs.dot(self.columns)
        return scores

    def rmatvec(self, values: Floats) -> Floats:
        sums: Floats = values.dot(self.columns.T)
        return sums

    def grams(self, weights: Floats) -> Floats:
        """Aᵀ·diag(weight)·A for each row of `weights`."""
        grams: Floats = weights.dot(self.pairs.T).take(_places(len(self.columns)), axis=1)
        return grams

    def square_norms(self, matrices: Floats) -> Floats:
        """|M·a|² for each of the `matrices` M and each row a of A, as matrices × rows."""
        forms = np.zeros((len(matrices), len(self.pairs)))
        add_packed_forms(matrices, forms)
        norms: Floats = forms.dot(self.pairs)
        return norms


@dataclass(frozen=True, slots=True)
class Unpaired:
    """The same products from the design itself, where pairs would not pay."""

    x: Design
    origin: Floats

    def matvec(self, coefs: Floats) -> Floats:
        return self.x.matvec(coefs, self.origin)

    def rmatvec(self, values: Floats) -> Floats:
        return self.x.rmatvec(values, self.origin)

    def grams(self, weights: Floats) -> Floats:
        return np.array([self.x.sandwich(weight, self.origin) for weight in weights])

    def square_norms(self, matrices: Floats) -> Floats:
        return np.array([np.einsum("ij,ij->j", s, s) for s in map(self.matvec, matrices)])


@dataclass(frozen=True, slots=True)
class Compressed(Unpaired):
    """A design that is mostly zeros, so that a row has fewer pairs of entries than terms."""

    def square_norms(self, matrices: Floats) -> Floats:
        rows = with_constant(self.x, self.origin)
        norms = np.empty((len(matrices), self.x.n_rows, 1, 1))
        for matrix, out in zip(matrices, norms, strict=True):
            quadratic_forms(rows.data, rows.indices, rows.indptr, matrix.T @ matrix, out)
        return norms[..., 0, 0]


Products = Paired | Unpaired


def products(block: Block, origin: Floats, count: int) -> Iterator[tuple[Block, Products]]:
    """Runs of the block, each ready for `count` weights or matrices."""
    n_terms = block.x.n_terms
    if not is_nearly_dense(block.x):
        return ((run, Compressed(run.x, origin)) for run in runs(block, count + 2))
    if suits_pair_products(n_terms, count):
        return ((run, Paired.of(run.x, origin)) for run in runs(block, n_pairs(n_terms), 128))
    return ((run, Unpaired(run.x, origin)) for run in runs(block, count + n_terms + 1))


def grams(x: Design, weights: Floats, origin: Floats, *, rough: bool = False) -> Floats:
    """Aᵀ·diag(weight)·A for each row of `weights`."""
    is_quick = len(weights) < _FEW_GRAMS and x.n_rows * x.n_terms > _LONG_CELLS
    if is_quick or not suits_pair_products(x.n_terms, len(weights)):
        return np.array([x.sandwich(weight, origin, rough=rough) for weight in weights])
    if rough:  # Subnormal numbers are slow.
        weights = (weights * (weights > 1e-16 * weights.max(initial=0.0))).astype(np.float32)
    packed = np.zeros((len(weights), n_pairs(x.n_terms)))
    size = max(_PAIRS_BYTES // (packed.shape[1] * weights.itemsize), 128)
    for start in range(0, x.n_rows, size):
        stop = min(start + size, x.n_rows)
        packed += (
            weights[:, start:stop] @ Paired.of(x.cut(start, stop), origin, weights.dtype).pairs.T
        )
    return packed.take(_places(x.n_terms + 1), axis=1)


def n_pairs(n_terms: int) -> int:
    return (n_terms + 1) * (n_terms + 2) // 2


@cache
def _places(size: int) -> Indices:
    """The place of each cell of a symmetric matrix in its lower triangle."""
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places

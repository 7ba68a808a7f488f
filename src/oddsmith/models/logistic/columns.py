"""The columns and row weights that coordinate ascent reads, for rows that are in memory."""

from functools import partial
from typing import Any

import numpy as np

from oddsmith.data.block import Block
from oddsmith.data.coded import Coded
from oddsmith.data.dense import Dense
from oddsmith.data.rows import Rows
from oddsmith.data.sparse import Sparse
from oddsmith.models.logistic import likelihood
from oddsmith.numeric import gather
from oddsmith.numeric.types import Floats, Indices, Matrix
from oddsmith.optimize.column_model import Columns, RowWeights

_NEGLIGIBLE = 1e-15  # Of the largest weight. Subnormal numbers are slow.


def gather_columns(
    blocks: Any, terms: Indices, origin: Floats, extent: Floats, *, centred: bool
) -> Columns:
    """A copy of the constant and `terms`. Full columns are `centred`, to part them from it."""
    origin, scale = origin[terms], np.r_[1.0, np.where(extent[terms] > 0, extent[terms], 1.0)]
    n_rows = sum(block.n_rows for block in blocks)
    centre = np.zeros(len(scale))
    if isinstance(blocks[0].x, Dense):
        values, first = np.empty((len(scale), n_rows), np.float32), 0
        values[0] = 1
        for block in blocks:
            x, start = block.x.for_kernels()
            factor = 1 / scale[1:]
            gather.transpose(x, start, block.n_rows, terms, origin, factor, values[1:], first)
            first += block.n_rows
        values, rows = values.ravel(), np.zeros(0, np.int32)
        starts = np.arange(len(scale) + 1) * n_rows
    else:
        values, rows, starts = _compressed(blocks, terms, origin, scale)
        centre[1:] = np.where(np.diff(starts)[1:] < n_rows, -origin, 0.0)
    if centred:
        gather.centre_full(values, starts, n_rows, scale, centre)
    return Columns(values, rows, starts, centre, scale)


def _compressed(
    blocks: Any, terms: Indices, origin: Floats, scale: Floats
) -> tuple[Matrix, Indices, Indices]:
    from scipy import sparse

    matrix = sparse.vstack([_as_scipy(block.x.choose(terms)) for block in blocks], "csr").tocsc()
    n_rows, lengths = matrix.shape[0], np.diff(matrix.indptr)
    values = matrix.data - np.repeat(origin * (lengths == n_rows), lengths)
    values /= np.repeat(scale[1:], lengths)
    return (
        np.concatenate([np.ones(n_rows), values], dtype=np.float32),
        np.concatenate([np.arange(n_rows), matrix.indices], dtype=np.int32),
        np.r_[0, matrix.indptr.astype(np.int64) + n_rows],
    )


def _as_scipy(x: Sparse | Coded) -> Any:
    from scipy import sparse

    if isinstance(x, Sparse):
        run = slice(x.starts[0], x.starts[-1])
        parts = x.values[run], x.columns[run], x.starts - x.starts[0]
        return sparse.csr_array(parts, shape=(x.n_rows, x.n_terms))
    same = sparse.eye_array(x.n_terms, format="csr")
    slots = sparse.vstack([same, sparse.csr_array(x.averages[:, 1:]), 0 * same[:1]], "csr")
    return _as_scipy(x.levels) @ slots + sparse.csr_array(x.numbers.array()) @ same[x.number_terms]


def row_weights(rows: Rows, origin: Floats, coef: Floats) -> RowWeights:
    parts = list(rows.map(partial(_weights, coef, origin)))
    local, weight = (np.hstack(part) for part in zip(*parts, strict=True))
    pulls = local if len(coef) == 1 else local * weight
    unit = max(float(pulls.max()), 1e-300)
    steering = _short(pulls / unit)
    if len(coef) == 1:
        return RowWeights(steering, steering, steering, unit)
    # Float32 cannot tell a share from 1 more finely than this floor.
    variances = _short(pulls / unit * np.maximum(1 - local, 1e-6))
    return RowWeights(steering, variances, _short(local), unit)


def _weights(coef: Floats, origin: Floats, block: Block) -> tuple[Floats, Floats]:
    return likelihood.local_weights(coef, origin, block), block.weights()


def _short(values: Floats) -> Matrix:
    return (values * (values > _NEGLIGIBLE)).astype(np.float32)

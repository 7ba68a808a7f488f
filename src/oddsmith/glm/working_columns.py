"""The columns and row weights that coordinate ascent reads, for rows that are in memory."""

from itertools import accumulate

import numpy as np

from oddsmith.glm.families import Family, Multinomial
from oddsmith.kernels import gather, logit
from oddsmith.matrix.block import Block
from oddsmith.matrix.compressed import as_scipy
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import MemoryRows
from oddsmith.optimize.column_model import RowWeights, WorkingColumns
from oddsmith.typedefs import Floats, Indices, Matrix

_NEGLIGIBLE = 1e-15  # Of the largest weight. Subnormal numbers are slow.


def gather_columns(
    rows: MemoryRows, terms: Indices, origin: Floats, extent: Floats, centred: bool
) -> WorkingColumns:
    """A copy of the constant and `terms`. Full columns are `centred`, to part them from it."""
    origin, scale = origin[terms], np.r_[1.0, np.where(extent[terms] > 0, extent[terms], 1.0)]
    n_rows, centre = rows.n_rows, np.zeros(len(scale))
    if isinstance(rows.blocks[0].x, Dense):
        values, at, starts = _transposed(rows, terms, origin, scale)
    else:
        values, at, starts = _compressed(rows, terms, origin, scale)
        centre[1:] = np.where(np.diff(starts)[1:] < n_rows, -origin, 0.0)
    if centred:
        gather.centre_full(values, starts, n_rows, scale, centre)
    return WorkingColumns(values, at, starts, centre, scale)


def _transposed(
    rows: MemoryRows, terms: Indices, origin: Floats, scale: Floats
) -> tuple[Matrix, Indices, Indices]:
    values, factor = np.empty((len(scale), rows.n_rows), np.float32), 1 / scale[1:]
    values[0] = 1
    firsts = dict(
        zip(
            map(id, rows.blocks),
            accumulate((b.n_rows for b in rows.blocks), initial=0),
            strict=False,
        )
    )

    def copy(block: Block) -> int:
        assert isinstance(block.x, Dense)
        x, start = block.x.for_kernels()
        gather.transpose(
            x, start, block.n_rows, terms, origin, factor, values[1:], firsts[id(block)]
        )
        return block.n_rows

    return values.ravel(), np.zeros(0, np.int32), np.arange(len(scale) + 1) * rows.sum(copy)


def _compressed(
    rows: MemoryRows, terms: Indices, origin: Floats, scale: Floats
) -> tuple[Matrix, Indices, Indices]:
    from scipy import sparse

    matrix = sparse.vstack(list(rows.map(lambda b: as_scipy(b.x.choose(terms)))), "csr").tocsc()
    n_rows, lengths = matrix.shape[0], np.diff(matrix.indptr)
    values = matrix.data - np.repeat(origin * (lengths == n_rows), lengths)
    values /= np.repeat(scale[1:], lengths)
    return (
        np.concatenate([np.ones(n_rows), values], dtype=np.float32),
        np.concatenate([np.arange(n_rows), matrix.indices], dtype=np.int32),
        np.r_[0, matrix.indptr.astype(np.int64) + n_rows],
    )


def row_weights(family: Family, rows: MemoryRows, scores: Floats) -> RowWeights:
    """From the predictors × rows scores of the terms alone, which are overwritten."""
    if offsets := [block.offset for block in rows.blocks if block.offset is not None]:
        scores += np.concatenate(offsets, -1)
    if isinstance(family, Multinomial):
        logit.softmax(scores)
        weight = np.concatenate([block.weights() for block in rows.blocks])
        weighted = scores * weight
        # Float32 would lose the small curvature of a row whose class is nearly certain.
        return RowWeights(weighted, weighted * (1 - scores), scores, 1.0)
    parts = np.split(scores, np.cumsum([block.n_rows for block in rows.blocks[:-1]]), axis=1)
    scores = np.hstack(list(map(family.to_curvature, parts, rows.blocks)))
    unit = max(float(scores.max()), 1e-300)
    short = (scores / unit * (scores > _NEGLIGIBLE * unit)).astype(np.float32)
    return RowWeights(short, short, short, unit)

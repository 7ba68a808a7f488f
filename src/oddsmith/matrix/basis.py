"""Which columns of a design are combinations of earlier ones, as finely as their values resolve.

The Gram matrix proposes. A pass over the rows checks each combination that it finds, and where one
fails, a QR decomposition of the rows decides. The span's `whitening` is then a triangular change of
basis under which the independent columns are orthonormal, which `Design.matvec` applies.
"""

from collections.abc import Iterator
from functools import partial, reduce
from operator import add

import numpy as np

from oddsmith.linalg import RESOLUTION, ColumnSpan, Root, span
from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.design_matrix import RUN_CELLS, slices
from oddsmith.matrix.rows import Rows
from oddsmith.matrix.sparse import Sparse
from oddsmith.typedefs import Floats, Indices, Matrix

_DOUBLE, _SINGLE = 1e-14, 2.0**-23  # Relative errors. A text file often keeps only 15 digits.
_GLANCE = 16  # Rows. They show of most columns that float32 cannot hold them.


def find_basis(rows: Rows, origin: Floats, *, intercept: bool = True) -> ColumnSpan:
    """Over the weighted columns [1, X − origin]. With no `intercept` the first counts as zeros."""
    gram = rows.sum(partial(weighted_gram, origin))
    lengths = np.sqrt(np.maximum(gram.diagonal(), 0))
    used = np.r_[intercept, np.ones(len(origin), bool)]
    proposed = span(gram * np.outer(used, used))
    stored = lengths + np.r_[0, np.abs(origin)] * lengths[0]  # Rounding came before the origin.
    noise = _DOUBLE * stored
    combinations = proposed.null_space[0 if intercept else 1 :]
    residuals = np.sqrt(rows.sum(partial(_square_sums, combinations, origin)))
    is_exact = residuals <= np.abs(combinations) @ (noise + RESOLUTION * lengths)
    if is_exact.all() and (np.abs(proposed.whitening) @ (_SINGLE * stored) < 1).all():
        return proposed
    root = rows.sum(partial(weighted_root, origin))
    noise[1:] += np.sqrt(rows.sum(partial(float32_errors, 1))[0])
    return Root(root.upper * used).span(noise)


def weighted_gram(origin: Floats, block: Block) -> Floats:
    return block.x.sandwich(block.weights(), origin)


def gram_of_terms(terms: Indices, origin: Floats, block: Block) -> Floats:
    """The same of these terms alone, about their own `origin`."""
    return block.x.choose(terms).sandwich(block.weights(), origin)


def weighted_root(origin: Floats, block: Block) -> Root:
    """The QR factor of the weighted columns [1, X − origin]."""
    size = len(origin) + 1
    parts = (
        Root.of(written_out(run, origin) * np.sqrt(run.weights())[:, None])
        for run in runs(block, size, shortest=4 * size)
    )
    return reduce(add, parts)


def written_out(block: Block, origin: Floats) -> Floats:
    """[1, X − origin], for a block known to be small."""
    columns = np.ones((block.n_rows, len(origin) + 1), order="F")
    np.subtract(block.x.array(), origin, out=columns[:, 1:])
    return columns


def runs(block: Block, cells_per_row: int, shortest: int = 1024) -> Iterator[Block]:
    """The block in pieces whose temporaries stay small. There is at least one, and no matched set
    is cut."""
    if block.sets is not None or block.n_rows <= max(RUN_CELLS // cells_per_row, shortest):
        return iter([block])
    return (block.cut(run.start, run.stop) for run in slices(block.n_rows, cells_per_row, shortest))


def _square_sums(combinations: Floats, origin: Floats, block: Block) -> Floats:
    total = np.zeros(len(combinations))
    for run in runs(block, len(total)) if len(total) else ():
        total += np.square(run.x.matvec(combinations, origin)) @ run.weights()
    return total


def float32_errors(n_classes: int, block: Block) -> Floats:
    """Classes × terms: the sums of squared rounding errors of columns that hold float32 values.

    The values tell, not their type, so that widening a column changes nothing. A whole number is
    taken as exact, as codes and counts are. With one class, all rows are in it.
    """
    out = np.zeros((n_classes, block.x.n_terms))
    for run in runs(block, int(block.x.width) + n_classes):
        x, codes = run.x, run.codes if n_classes > 1 else np.zeros(run.n_rows, np.intp)
        if isinstance(x, Sparse):
            sizes = np.diff(x.starts)
            squares = _fraction_squares(x.values[x.stored]) * run.weights().repeat(sizes)
            np.add.at(out, (codes.repeat(sizes), x.columns[x.stored]), squares)
            continue
        terms = x.number_terms if isinstance(x, Coded) else np.arange(x.n_terms)
        values = (x.numbers if isinstance(x, Coded) else x).array()
        out[:, terms[np.isnan(_fraction_squares(values[:_GLANCE])).any(axis=0)]] = np.nan
        narrow = np.flatnonzero(~np.isnan(out[0, terms]))
        values = values[:, narrow]
        if (has_fractions := (values != np.rint(values)).any(axis=0)).any():
            weights = (codes == np.arange(n_classes)[:, None]) * run.weights()
            out[:, terms[narrow[has_fractions]]] += weights @ _fraction_squares(
                values[:, has_fractions]
            )
    return np.where(np.isnan(out).any(axis=0), 0, out * _SINGLE**2)


@np.errstate(over="ignore")
def _fraction_squares(values: Matrix) -> Floats:
    """Each value's square: 0 for a whole number, and NaN for one that float32 cannot hold."""
    held = np.where(values.astype(np.float32) == values, values, np.nan).astype(np.float64)
    squares: Floats = held**2 * (values != np.rint(values))
    return squares

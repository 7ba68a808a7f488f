"""Bare arrays and sparse matrices as input, and the vectors that come with any input."""

import sys
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from oddsmith.errors import DataError, DataTypeError
from oddsmith.io.inputs import as_vector
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import MemoryRows, Rows
from oddsmith.matrix.scan import Scan
from oddsmith.matrix.sparse import Sparse
from oddsmith.typedefs import Floats

LARGEST_VALUE = 1e140  # The sum of many squares must not overflow.


def as_design(X: object) -> Dense | Sparse:
    """An array, a list of rows or a sparse matrix as a design, copied only if it must be."""
    scipy_sparse = sys.modules.get("scipy.sparse")
    is_sparse = type(X) is not np.ndarray and scipy_sparse and scipy_sparse.issparse(X)
    values: Any = X if is_sparse else _as_numbers(X, "X")
    if values.ndim != 2:
        raise DataError(
            f"X must have rows and columns, but its shape is {values.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    if not is_sparse:
        return Dense.of(values)
    rows = values.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    data = _as_numbers(rows.data, "X")
    data = np.ascontiguousarray(data, data.dtype if data.dtype.char == "f" else np.float64)
    return Sparse(data, rows.indices, rows.indptr.astype(np.int64), int(rows.shape[1]))


def _as_numbers(data: object, name: str) -> NDArray[Any]:
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    try:
        values = np.asarray(data)
        if values.dtype.kind in "OUS":
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        way_out = " For text or dates, pass a table." if name == "X" else ""
        raise DataTypeError(f"{name} must hold numbers only: {error}.{way_out}") from error
    if values.dtype.kind == "c":
        raise DataError(f"Complex data not supported: {name} must hold real numbers.")
    if values.dtype.kind not in "biuf":
        raise DataTypeError(f"{name} must hold numbers, not {values.dtype}.")
    return values


def as_finite_vector(data: object, name: str, n_rows: int) -> Floats:
    values = np.ascontiguousarray(_as_numbers(as_vector(data, name, n_rows), name), np.float64)
    if not (finite := np.isfinite(values)).all():
        row = int(finite.argmin())
        raise DataError(f"{name} is {values[row]} at row {row}. Every value must be finite.")
    return values


def as_weights(data: object, n_rows: int) -> Floats | None:
    if data is None:
        return None
    weight = as_finite_vector(data, "sample_weight", n_rows)
    if weight.min(initial=0.0) < 0:
        row = int((weight < 0).argmax())
        raise DataError(
            f"sample_weight is negative ({weight[row]:g}) at row {row}. Use weights of 0 or more."
        )
    return weight


def checked_bounds(rows: Rows) -> Bounds:
    """Each term's range over the rows of positive weight, refusing NaN and infinity anywhere."""
    return rows.sum(block_bounds)


def scanned(whole: Block, threads: int) -> tuple[Block, Bounds]:
    """The same bounds, and the rows with all else that this read can tell of them."""
    x, rows = whole.x, MemoryRows.of(whole, threads)
    if not (isinstance(x, Dense) and x.n_rows and whole.weight is None):
        return whole, checked_bounds(rows)
    scan = rows.sum(_checked_scan)
    return replace(whole, x=replace(x, scan=scan)), scan.bounds


def _checked_scan(block: Block) -> Scan:
    assert isinstance(block.x, Dense)
    scan = Scan.of(block.x)
    _check_values(block, scan.bounds)
    return scan


def _check_values(block: Block, bounds: Bounds) -> None:
    high, low = bounds.high.max(initial=0), bounds.low.min(initial=0)
    if block.n_rows and not (high < LARGEST_VALUE and low > -LARGEST_VALUE):
        refuse_values(block)


def block_bounds(block: Block) -> Bounds:
    _check_values(block, bounds := block.x.bounds())
    if block.weight is None or block.weight.all():
        return bounds
    return block.x.take(np.flatnonzero(block.weight)).bounds()


def refuse_values(block: Block) -> NoReturn:
    """Name the first value in the block that is not a usable number."""
    for run in runs(block, block.x.n_terms, shortest=1):
        values = run.x.array()
        for row, column in np.argwhere(~(np.abs(values) < LARGEST_VALUE))[:1]:
            value, place = values[row, column], f"row {run.start + row}, column {column}"
            if np.isnan(value):
                raise DataError(
                    f"X holds NaN at {place}. Fill or remove it, or pass a table, where gaps are "
                    "filled and counted."
                )
            raise DataError(
                f"X holds {value:g} at {place}, which is too large. Correct or remove it."
            )
    raise DataError(
        f"Scores overflow after row {block.start}: X is far outside the training range."
    )

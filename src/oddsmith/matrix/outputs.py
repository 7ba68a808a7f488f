"""An array with a line for each row, filled a block at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import RUN_CELLS
from oddsmith.matrix.rows import MemoryRows, Rows

_SHORTEST_RUN = 2048


def fill_rows(
    rows: Rows,
    n_columns: int,
    write: Callable[[Block, Any], None],
    dtype: Any = np.float64,
    scratch_width: int = 0,
) -> NDArray[Any]:
    """A rows × columns array, of which `write` fills a run of rows at a time.

    A run is so short that its temporaries, `scratch_width` or `n_columns` a row, stay cached.
    """
    write = partial(
        _write_runs, write, max(RUN_CELLS // (scratch_width or n_columns), _SHORTEST_RUN)
    )
    if not isinstance(rows, MemoryRows):
        return np.concatenate(list(rows.map(partial(_filled, n_columns, dtype, write))))
    out, first = np.empty((rows.n_rows, n_columns), dtype), rows.blocks[0].start
    for _ in rows.map(lambda block: write(block, out[block.start - first :][: block.n_rows])):
        pass
    return out


def _write_runs(write: Callable[[Block, Any], None], size: int, block: Block, out: Any) -> None:
    if block.n_rows <= size:
        write(block, out)
        return
    for first in range(0, block.n_rows, size):
        write(block.cut(first, min(first + size, block.n_rows)), out[first : first + size])


def _filled(n_columns: int, dtype: Any, write: Callable[[Block, Any], None], block: Block) -> Any:
    out = np.empty((block.n_rows, n_columns), dtype)
    write(block, out)
    return out

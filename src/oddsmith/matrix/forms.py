"""The same rows in the form that is quickest to pass over many times.

A few small categories are quicker written out, and many 0/1 columns are quicker as codes.
"""

from dataclasses import replace

import numpy as np

from oddsmith.kernels.levels import split_ones
from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import MemoryRows, Rows

_COLUMNS_PER_CODE = 4  # What a code costs in a pass.
_CALLS = 60_000  # Cells: what the calls of a coded pass cost.
_FREELY_COPIED, _MOST_COPIED = 1 << 22, 0.15  # Cells; and of more, the share.
_TRIED_ROWS, _SPARE_CODES = 256, 4


def written_out_if_quicker(rows: Rows) -> Rows:
    whole = rows.whole if isinstance(rows, MemoryRows) else None
    if not (isinstance(rows, MemoryRows) and whole and isinstance(x := whole.x, Coded)):
        return rows
    is_long = x.n_rows * x.n_terms > _FREELY_COPIED
    if is_long or x.slots.shape[1] < _most_codes(x.n_rows, x.n_terms - x.numbers.n_terms):
        return rows
    return MemoryRows.of(replace(whole, x=Dense.of(x.array())), rows.threads)


def coded_if_quicker(rows: Rows, bounds: Bounds) -> Rows:
    """Some of the rows tell which columns to try, and all must bear it out."""
    whole = rows.whole if isinstance(rows, MemoryRows) else None
    if not (isinstance(rows, MemoryRows) and whole and isinstance(x := whole.x, Dense)):
        return rows
    if _most_codes(x.n_rows, x.n_terms) <= 1:
        return rows
    marks = (bounds.low == 0) & (bounds.high == 1)
    if _most_codes(x.n_rows, int(np.count_nonzero(marks))) <= 1:
        return rows
    tried = x.values[x.start : x.stop : x.n_rows // _TRIED_ROWS + 1]
    ones = tried == 1
    marks &= (ones | (tried == 0)).all(axis=0) & (ones.mean(axis=0) < 0.5)
    marked, others = np.flatnonzero(marks), np.flatnonzero(~marks)
    room = int(ones[:, marked].sum(axis=1).max()) + _SPARE_CODES
    cells = x.n_rows * (len(others) + room)
    is_large = cells > max(_FREELY_COPIED, _MOST_COPIED * x.n_rows * x.n_terms)
    if is_large or room - _SPARE_CODES >= _most_codes(x.n_rows, len(marked)):
        return rows
    slots, lines = np.full((x.n_rows, room), x.n_terms, np.int32), np.empty((len(others), x.n_rows))

    def split(block: Block) -> int:
        assert isinstance(block.x, Dense)
        first = block.start - whole.start
        own = slots[first : first + block.n_rows]
        return split_ones(*block.x.for_kernels(), marked, others, own, lines, first)

    if min(counts := list(rows.map(split))) < 0:
        return rows
    slots, averages = slots[:, : max(counts)].copy(), np.empty((0, x.n_terms + 1))
    coded = Coded(Dense.of(lines.T), slots, others, averages)
    return MemoryRows.of(replace(whole, x=coded), rows.threads)


def _most_codes(n_rows: int, n_indicators: int) -> float:
    """How many codes a row may have, before the indicators are quicker as they are."""
    return (n_indicators - _CALLS / max(n_rows, 1)) / _COLUMNS_PER_CODE

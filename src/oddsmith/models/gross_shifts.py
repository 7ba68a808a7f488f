"""The warning that scoring gives by itself, when a column is grossly unlike its training values.

It looks at a sample of a call's rows, and first at a small one, which like rows nearly always pass.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache, partial, reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.errors import DataWarning, OddsmithWarning, counted
from oddsmith.io.inputs import Inputs, is_unread, rows_of
from oddsmith.kernels.bins import largest_surprise
from oddsmith.limits import SMALL_BATCH_ROWS
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import MemoryRows, Rows
from oddsmith.matrix.sparse import Sparse
from oddsmith.models.model import Fit, Model
from oddsmith.models.profile import MOST_BINNED, effective_size
from oddsmith.models.shifts import GROSS, GROSS_FOR_WEIGHTED, Counts, Reference, shifts_in
from oddsmith.notices import collecting, option, warn, warn_again
from oddsmith.typedefs import Indices, Matrix

if TYPE_CHECKING:
    from oddsmith.io.table import Table

FEWEST_ROWS = SMALL_BATCH_ROWS
_GLANCE, _LOOK = 64, 4096  # Rows.
_WIDE = 100  # Columns.
_SURPRISE = 36.0
_MOST_NAMED = 5

_is_watched: ContextVar[bool] = ContextVar("is_watched", default=True)


@contextmanager
def unwatched() -> Iterator[None]:
    """For scoring whose rows are no user's whole batch."""
    token = _is_watched.set(False)
    try:
        yield
    finally:
        _is_watched.reset(token)


def watched_rows(model: Model[Fit], inputs: Inputs, threads: int) -> Rows:
    """`model.rows`. A gross shift joins what else there is to say of the rows, in one warning."""
    schema, X = model.encoding.schema, inputs.X
    if not _is_watched.get() or len(schema.columns) > MOST_BINNED:
        return model.rows(inputs, threads)
    if not schema.is_raw and is_unread(X):
        from oddsmith.io.sources import as_file

        inputs = replace(inputs, X=as_file(X))
    with collecting() as notices:
        rows = model.rows(inputs, threads)
    text = ""
    if rows.n_rows >= FEWEST_ROWS:
        plain = rows if schema.is_raw else _plain_rows(model, inputs, rows.n_rows)
        whole = plain.whole if isinstance(plain, MemoryRows) else None
        if whole is None or not _passes(model, whole):
            reference = Reference.of(model)
            counts = plain.sum(partial(_sampled, reference, min(_LOOK / plain.n_rows, 1)))
            text = _finding(model, reference, counts)
    _tell(text, notices)
    return rows


def watch_array(model: Model[Fit], X: Matrix) -> None:
    """The same for a small array that has been scored, and is the design as it stands."""
    bins = model.profile and model.profile.numbers
    if bins:
        values = np.array(X.take(_picks(len(X), _GLANCE), 0).T, np.float64, order="C")
        if largest_surprise(values, bins.edges, bins.shares) < _SURPRISE:
            return
    if _is_watched.get():
        reference, block = Reference.of(model), Block(model.encoding.schema.encode_array(X))
        _tell(_finding(model, reference, reference.counts(block)), [])


def watched_tables(model: Model[Fit], tables: Iterable["Table"]) -> Iterator["Table"]:
    """The same tables and, after the last, the warning on all their rows."""
    if len(model.encoding.schema.columns) > MOST_BINNED:
        yield from tables
        return
    reference, counts, n_rows, waiting = Reference.of(model), [], 0, []
    for table in tables:
        yield table
        waiting += [table] if table.n_rows else []
        n_rows += table.n_rows
        while waiting and n_rows >= FEWEST_ROWS:  # A small batch is never counted.
            size = waiting[-1].n_rows
            rows = _plain_rows(model, Inputs(waiting.pop()), size)
            counts.append(rows.sum(partial(_scaled, reference, size / rows.n_rows)))
            counts = [reduce(add, counts)]
    if counts:
        _tell(_finding(model, reference, counts[0]), [])


def _plain_rows(model: Model[Fit], inputs: Inputs, n_rows: int) -> Rows:
    """The columns behind a formula's terms. Of rows in memory, only a sample is read."""
    from oddsmith.design.scoring import matched_table

    encoding, X = model.encoding.raw, inputs.X
    with collecting():
        if not is_unread(X):
            X = rows_of(matched_table(encoding.schema, inputs), _picks(n_rows, _LOOK))
            encoding = replace(encoding, schema=replace(encoding.schema, from_array=X.is_array))
            if X.is_array:
                X = rows_of(inputs.X, _picks(n_rows, _LOOK))
        return encoding.rows(Inputs(X))


@lru_cache(maxsize=64)
def _picks(n_rows: int, count: int) -> Indices:
    """One row from each of so many runs, at no fixed step that the rows' order could match."""
    if n_rows <= count:
        return np.arange(n_rows)
    steps = np.arange(count)
    return ((steps + steps**2 * 0.6180339887 % 1) * (n_rows / count)).astype(np.intp)


def _passes(model: Model[Fit], whole: Block) -> bool:
    reference, n_rows = Reference.of(model), whole.n_rows
    raw, bins = reference.raw, reference.numbers
    # Scoring an array is so quick that a longer look would show in its time.
    fewest = 2 * _GLANCE
    if model.encoding.schema.takes_arrays:
        fewest = _GLANCE if len(raw.numbers) <= _WIDE else _GLANCE // 2
    block = whole.take(_picks(n_rows, min(max(n_rows // 128, fewest), _LOOK // 4)))
    if raw.categories and block.missing is not None:
        gaps = block.missing[[at for at, _, _ in raw.categories]].mean(axis=1)
        usual = np.array([shares[-1] for shares in reference.levels])
        if ((gaps - usual > GROSS.rise / 2) | (gaps == 1)).any():
            return False
    if isinstance(block.x, Sparse):
        expected = bins.shares * block.n_rows
        errors = reference.counts(block)[1] - expected
        return bool((errors**2 / (expected + 0.25)).sum(axis=1).max() < _SURPRISE)
    return largest_surprise(raw.values(block), bins.edges, bins.shares) < _SURPRISE


def _sampled(reference: Reference, rate: float, block: Block) -> Counts:
    picks = _picks(block.n_rows, max(round(rate * block.n_rows), 1))
    return reference.counts(block.take(picks))


def _scaled(reference: Reference, weight: float, block: Block) -> Counts:
    return reference.counts(replace(block, weight=np.full(block.n_rows, weight)))


def _finding(model: Model[Fit], reference: Reference, counts: Counts) -> str:
    cells = reference.cells(counts, effective_size(counts[0]))
    standard = GROSS_FOR_WEIGHTED if model.counts.weighted or model.counts.table_rows else GROSS
    # Unseen levels have a warning of their own.
    shifts = [str(s) for s in shifts_in(model, *cells, standard) if s.kind != "unseen"]
    if len(shifts) > _MOST_NAMED:
        shifts[_MOST_NAMED:] = [f"and so on in {counted(len(shifts) - _MOST_NAMED, 'more column')}"]
    if not shifts:
        return ""
    return (
        "These rows are unlike the training rows, so their scores may be wrong: "
        f"{'; '.join(shifts)}. Check the source and the units. "
        f"{option('`monitor`', '`oddsmith monitor`')} shows more."
    )


def _tell(text: str, notices: list[OddsmithWarning]) -> None:
    if text:
        warn(" ".join([text, *map(str, notices)]), DataWarning)
    else:
        warn_again(notices)

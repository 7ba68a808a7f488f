"""The profile of a model's training rows: bins and shares, against which new rows are monitored.

The bins of long data come from a sample that the rows' own values choose, so their order and their
container do not matter. Gaps and levels are counted in all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oddsmith.design.columns import Category
from oddsmith.design.dataset import Dataset
from oddsmith.errors import OddsmithError
from oddsmith.kernels.bins import N_BINS, N_CELLS, N_FINE, add_cells, add_fine, cut_fine
from oddsmith.kernels.compiled import optional
from oddsmith.kernels.scan import KEY_BITS, KEY_COLUMNS, hash_rows
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block, stack
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import MemoryRows, Rows, Sums
from oddsmith.matrix.scan import scan_of
from oddsmith.matrix.sparse import Sparse
from oddsmith.models.raw_columns import RawColumns
from oddsmith.typedefs import Floats, Indices

if TYPE_CHECKING:
    from oddsmith.models.model import Fit

MOST_BINNED, MOST_SPARSE = 2000, 50  # Columns. More have only their ranges.
MOST_SCORES = 9
_SAMPLE, _LONGEST_SAMPLE, _DRAWING_CELLS = 2048, 8192, 1 << 16
_FEWEST_DISTINCT = 500
_ROWS_PER_BIN = 5  # At least, on average: fewer would show single rows.
_AT_ONCE = 32
_FAR_SCORE = 1e4
_SCORE_RANGES = Bounds(np.full(MOST_SCORES, -_FAR_SCORE), np.full(MOST_SCORES, _FAR_SCORE))
_ONE_CLASS = np.empty(0, np.int16)


class Bins(NamedTuple):
    edges: Floats  # Columns × (N_BINS + 1).
    shares: Floats  # Columns × N_CELLS.
    size: float  # The cases that the shares rest on.

    def counts(self, values: Floats, weight: Floats | None) -> Floats:
        out = np.zeros((len(values), N_CELLS))
        add_cells(values, optional(weight), self.edges, out)
        return out


@dataclass(frozen=True, slots=True)
class Profile:
    numbers: Bins | None
    levels: tuple[Floats, ...]  # For each category: its levels' shares, unseen ones', and gaps'.
    scores: Bins | None  # Of the log-odds of each class against the first, without any offset.
    size: float  # The cases behind `levels`.


def profile_of(data: Dataset, fit: "Fit", earlier: Profile | None = None) -> Profile | None:
    """After an `earlier` profile, the bins stay, and the scores are those of this batch."""
    if (rows := data.raw_rows()) is None:
        return None
    raw, size = RawColumns.of(data.encoding.schema), cases_in(data)
    if not size:
        return earlier
    sample, n_sampled = _sample(rows, len(raw.numbers))
    n_sampled, numbers, schema = min(n_sampled, size), None, data.encoding.schema
    # The schema has counted the gaps and levels of these very rows, which saves a pass.
    is_counted = earlier is None and not (data.counts.weighted or data.counts.table_rows)
    if earlier is not None and earlier.numbers is not None:
        counts = sample.sum(partial(number_counts, raw, earlier.numbers))
        numbers = _joined(earlier, counts, n_sampled, size, raw.ranges)
    elif earlier is None and 0 < len(raw.numbers) <= _most_binned(sample):
        numbers = _bins(sample, raw.values, raw.ranges, n_sampled)
        if sample is not rows and schema.has_gaps:
            gaps = np.array([number.n_missing for number in schema.numbers], float)
            gaps = gaps if is_counted else rows.sum(partial(gap_weights, raw))
            _set_gaps(numbers.shares, gaps / data.counts.weights.sum())
    levels: tuple[Floats, ...] = ()
    if raw.categories and is_counted:
        levels = tuple(level_shares(category, size) for category in schema.categories)
    elif raw.categories:
        levels = tuple(counts / counts.sum() for counts in rows.sum(partial(level_counts, raw)))
    if rows is not data.rows:
        sample, n_sampled = _sample(data.rows, data.width)
    if earlier is not None:
        pairs = zip(earlier.levels, levels, strict=True)
        levels = tuple(np.average(pair, 0, [earlier.size, size]) for pair in pairs)
    scores = score_bins(fit, len(data.counts.rows), sample, min(n_sampled, size))
    return Profile(numbers, levels, scores, size + (earlier.size if earlier else 0))


def rescored(profile: Profile, data: Dataset, fit: "Fit") -> Profile:
    """With the scores that another fit gives these rows."""
    sample, n_sampled = _sample(data.rows, data.width)
    size = min(n_sampled, cases_in(data))
    return replace(profile, scores=score_bins(fit, len(data.counts.rows), sample, size))


def cases_in(data: Dataset) -> float:
    """How many independent rows of weight 1 would tell as much, or fewer."""
    counts = data.counts
    if not counts.table_rows and not data.has_sampling_weights:
        return float(sum(counts.weights.tolist()))
    return effective_size(data.rows.sum(weight_sums))


def weight_sums(block: Block) -> Floats:
    weight = block.weights()
    return np.array([weight.sum(), weight @ weight])


def effective_size(sums: Floats) -> float:
    """Kish's."""
    return float(sums[0] ** 2 / sums[1]) if sums[1] else 0.0


def score_bins(fit: "Fit", n_classes: int, rows: Rows, size: float) -> Bins | None:
    count = min(n_classes - 1, MOST_SCORES)
    ranges = Bounds(_SCORE_RANGES.low[:count], _SCORE_RANGES.high[:count])
    try:
        return _bins(rows, partial(score_values, fit), ranges, size)
    except OddsmithError:  # The first batches of a Gaussian model may be too few to score with.
        return None


def score_values(fit: "Fit", block: Block, _chosen: slice = slice(None)) -> Floats:
    if block.offset is not None:
        block = replace(block, offset=None)
    # A conditional model has no probabilities outside a group, but it has predictors.
    scores = fit.predictors(block) if fit.settings.is_conditional else fit.scores(block)  # type: ignore[attr-defined]
    if len(scores) > 1:
        with np.errstate(invalid="ignore"):
            scores = np.subtract(scores[1 : MOST_SCORES + 1], scores[0], order="C")
    return scores


def number_counts(raw: RawColumns, bins: Bins, block: Block) -> Floats:
    pieces = runs(block, block.x.n_terms + 1, shortest=64)
    return sum((bins.counts(raw.values(run), run.weight) for run in pieces), np.zeros(1))


def level_counts(raw: RawColumns, block: Block) -> "Sums[*tuple[Floats, ...]]":
    pairs = zip(raw.codes(block), raw.categories, strict=True)
    return Sums(np.bincount(codes, block.weight, size + 2) * 1.0 for codes, (_, _, size) in pairs)


def level_shares(category: Category, n_rows: float) -> Floats:
    gaps = min(category.n_missing / n_rows, 1)
    return np.array([*(share * (1 - gaps) for share in category.shares), 0, gaps])


def gap_weights(raw: RawColumns, block: Block) -> Floats:
    """For each number."""
    if block.missing is None:
        return np.zeros(len(raw.numbers))
    masks, weight = (block.missing[at] for at in raw.numbers), block.weight
    return np.array([np.count_nonzero(m) if weight is None else weight @ m for m in masks], float)


def _set_gaps(shares: Floats, gaps: Floats) -> None:
    known = shares[:, :-1].sum(axis=1)
    shares[known == 0, 1] = known[known == 0] = 1
    shares[:, :-1] *= (np.maximum(1 - gaps, 0) / known)[:, None]
    shares[:, -1] = gaps


def _most_binned(rows: Rows) -> int:
    is_sparse = isinstance(rows, MemoryRows) and isinstance(rows.blocks[0].x, Sparse)
    return MOST_SPARSE if is_sparse else MOST_BINNED


def _bins(rows: Rows, read: Callable[[Block, slice], Floats], ranges: Bounds, size: float) -> Bins:
    low, high, count = ranges.low, ranges.high, int(min(max(size // _ROWS_PER_BIN, 1), N_BINS))
    edges, shares = np.empty((len(low), N_BINS + 1)), np.zeros((len(low), N_CELLS))
    step = _AT_ONCE if isinstance(rows, MemoryRows) else MOST_BINNED
    for first in range(0, len(low), step):
        at = slice(first, first + step)
        fine = rows.sum(partial(_fine, read, at, low[at], high[at]))
        cut_fine(fine, low[at], high[at], count, edges[at], shares[at])
    return Bins(edges, shares, size)


def _fine(
    read: Callable[[Block, slice], Floats], chosen: slice, low: Floats, high: Floats, block: Block
) -> Floats:
    out = np.zeros((len(low), 1, N_FINE + 1))
    for run in runs(block, len(low)):
        add_fine(read(run, chosen), optional(run.weight), _ONE_CLASS, low, high, out)
    return out


def _joined(
    earlier: Profile, counts: Floats, n_sampled: float, size: float, ranges: Bounds
) -> Bins:
    """The outer bins widen to the new ranges."""
    old = earlier.numbers
    assert old is not None
    edges, lines = old.edges.copy(), np.arange(len(counts))
    is_last = edges[:, 1:] == edges[:, -1:]
    counts[:, 1] += counts[:, 0]
    counts[lines, 1 + is_last.argmax(axis=1)] += counts[:, -2]
    counts[:, 0] = counts[:, -2] = 0
    edges[:, 0] = np.minimum(edges[:, 0], ranges.low - 1e-7 * np.abs(ranges.low))
    high = np.maximum(edges[:, -1], ranges.high + 1e-7 * np.abs(ranges.high))
    edges[:, 1:] = np.where(is_last, high[:, None], edges[:, 1:])
    shares = counts / max(counts[0].sum(), 1e-300)
    shares = (earlier.size * old.shares + size * shares) / (earlier.size + size)
    return Bins(edges, shares, old.size + n_sampled)


def _sample(rows: Rows, n_numbers: int) -> tuple[Rows, float]:
    """Some rows and their effective number; all, where rows repeat too much for a fair sample."""
    n_rows = rows.n_rows
    wanted = min(max(n_rows // 64, _SAMPLE), _LONGEST_SAMPLE)
    if n_rows <= 3 * wanted or (n_rows - wanted) * (n_numbers + 1) <= _DRAWING_CELLS:
        return rows, np.inf
    every = rows.coarser(8) if isinstance(rows, MemoryRows) else rows
    for by_all in (False, True):
        drawn = None if by_all else _draw_scanned(wanted / n_rows, 2 * wanted, rows)
        draw = partial(_draw, by_all, wanted / n_rows, 2 * wanted)
        blocks, keys = zip(*([drawn] if drawn else every.map(draw)), strict=True)
        if abs(sum(map(len, keys)) - wanted) < 4 * wanted**0.5:
            whole, size = stack(blocks), _effective_keys(np.sort(np.concatenate(keys)))
            if whole.weight is not None:
                size *= effective_size(weight_sums(whole)) / whole.n_rows
            if size > _FEWEST_DISTINCT:
                return MemoryRows([whole]), size
    return rows, np.inf


def _draw_scanned(rate: float, most: int, rows: Rows) -> tuple[Block, Indices] | None:
    """As `_draw`, where a scan has told which few rows' keys may be below the `rate`."""
    if not (isinstance(rows, MemoryRows) and rows.whole and (scan := scan_of(rows))):
        return None
    x = rows.whole.x
    assert isinstance(x, Dense)
    picks = np.flatnonzero(np.concatenate(scan.top_bytes) <= int(256 * rate))
    keys = np.empty(len(picks), np.int64)
    hash_rows(*Dense.of(x.values[x.start + picks, :KEY_COLUMNS]).for_kernels(), keys)
    kept = np.flatnonzero(keys < int(rate * 2**KEY_BITS))[:most]
    return rows.whole.take(picks[kept]), keys[kept]


def _effective_keys(keys: Indices) -> float:
    """Rows that share a key are drawn together, and count as one heavy row."""
    if (is_new := keys[1:] != keys[:-1]).all():
        return len(keys)
    copies = np.diff(np.flatnonzero(is_new), prepend=-1, append=len(keys) - 1)
    return len(keys) ** 2 / float(copies @ copies)


def _draw(by_all: bool, rate: float, most: int, block: Block) -> tuple[Block, Indices]:
    """The rows whose keys are lowest. A key is made of the first columns, or of all."""
    x, keys = block.x, np.empty(block.n_rows, np.int64)
    numbers = x.numbers if isinstance(x, Coded) else x
    if by_all or not isinstance(numbers, Dense):
        mixing = np.random.default_rng(0).normal(size=(1, x.n_terms + 1))
        numbers = Dense.of(x.matvec(mixing, np.zeros(x.n_terms)).T)
    hash_rows(*numbers.for_kernels(), keys)
    picks = np.flatnonzero(keys < int(rate * 2**KEY_BITS))[:most]
    return block.take(picks), keys[picks]

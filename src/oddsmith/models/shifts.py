"""New rows against a model's profile: each column's shares then and now, and whether they differ.

A shift needs both size and evidence. Its size is the population stability index, Σ (q − p)·log(q/p)
over the cells. Its evidence is the likelihood-ratio test of two samples, whose level is divided
among all the tests of a batch, so that neither few rows nor many columns raise alerts by chance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from oddsmith.design.columns import Number
from oddsmith.kernels.bins import N_BINS, N_CELLS
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Sums
from oddsmith.matrix.sparse import Sparse
from oddsmith.models.model import Fit, Model
from oddsmith.models.profile import Bins, level_counts, level_shares, number_counts, weight_sums
from oddsmith.models.raw_columns import RawColumns
from oddsmith.typedefs import Floats, Indices, Mask, Matrix

# The sums of the weights and their squares, the numbers' cells, and each category's.
Counts: TypeAlias = "Sums[Floats, Floats, Sums[*tuple[Floats, ...]]]"

_LEVEL_GROUPS = 20
_SMALLEST_SHARE = 1e-3  # What stands for an empty cell, at least.
_DOMINANT = 0.3
_FEWEST_BINS = 5  # With fewer, a number is much like a category.


class Standard(NamedTuple):
    """What counts as a shift."""

    psi: float
    rise: float  # In the share of gaps, or of values that training did not hold.
    level: float  # The chance of any finding in like rows, at most.
    is_gross: bool = False  # Then another mix of the same few values is no finding.


ALERT = Standard(psi=0.2, rise=0.05, level=2e-3)
GROSS = Standard(psi=1.0, rise=0.4, level=1e-6, is_gross=True)
# Scoring takes no weights, and they alone can move the same rows' shares a long way.
GROSS_FOR_WEIGHTED = GROSS._replace(psi=2.5)


class Cells(NamedTuple):
    """Shares, for some columns: two cells of what training did not hold, around those of what it
    did, and then the gaps."""

    then: Floats
    now: Floats
    size_then: float
    size_now: float
    expected_new: Floats | float = 0.0  # The share of unseen levels that like rows may hold.

    @property
    def psi(self) -> Floats:
        return stability_index(self.then, self.now, self.size_then, self.size_now)

    def unexpected(self, dropped: float) -> "Cells":
        """Without the unseen levels that were to be expected, or gaps as the fit `dropped`."""
        now = self.now.copy()
        for cell, allowed in ((-2, self.expected_new), (-1, dropped)):
            now[:, cell] -= np.minimum(now[:, cell], allowed) * (now[:, cell] < 1 - 1e-9)
        return self._replace(now=now / now.sum(axis=1, keepdims=True))

    def parts(self) -> tuple[Floats, Floats]:
        """Then and now, the shares of new values, of known ones, and of gaps."""
        then, now = (
            np.column_stack([s[:, 0] + s[:, -2], s[:, 1:-2].sum(axis=1), s[:, -1]])
            for s in (self.then, self.now)
        )
        return then, now


class Shift(NamedTuple):
    column: str
    kind: Literal["gaps", "unseen", "outside", "values"]
    then: float  # A share; for "values", the index is in `now`.
    now: float

    def __str__(self) -> str:
        name = f"`{self.column}`"
        if self.kind == "gaps":
            return f"{name} is blank in {self.now:.0%} of rows, against {self.then:.0%} in training"
        if self.kind == "values":
            return f"{name} is distributed unlike its training values (PSI {self.now:.2f})"
        what = "outside its training range" if self.kind == "outside" else "of an unseen level"
        return f"{name} is {what} in {self.now:.0%} of rows"


@dataclass(frozen=True)
class Reference:
    """What a model knows of its training rows. Without a profile: ranges, levels and gaps."""

    raw: RawColumns
    numbers: Bins
    levels: tuple[Floats, ...]
    size: float
    has_bins: bool

    @classmethod
    def of(cls, model: Model[Fit]) -> "Reference":
        schema, profile = model.encoding.schema, model.profile
        raw = RawColumns.of(schema)
        if profile is not None and profile.numbers is not None:
            return cls(raw, profile.numbers, profile.levels, profile.size, has_bins=True)
        size = float(model.counts.table_rows or model.counts.rows.sum())
        low, high = raw.ranges.low, raw.ranges.high
        edges = np.repeat((high + 1e-7 * np.abs(high))[:, None], N_BINS + 1, axis=1)
        edges[:, 0] = low - 1e-7 * np.abs(low)
        shares = np.zeros((len(low), N_CELLS))
        if schema.has_gaps:
            shares[:, -1] = [min(number.n_missing / size, 1) for number in schema.numbers]
        shares[:, 1] = 1 - shares[:, -1]
        if profile is not None:
            return cls(raw, Bins(edges, shares, size), profile.levels, profile.size, False)
        levels = tuple(level_shares(c, size) for c in schema.categories)
        return cls(raw, Bins(edges, shares, size), levels, size, has_bins=False)

    def counts(self, block: Block) -> Counts:
        """Of a block of plain columns."""
        if isinstance(block.x, Sparse):
            numbers = _sparse_counts(self.numbers.edges, block.x, block.weights())
        else:
            numbers = number_counts(self.raw, self.numbers, block)
        return Sums((weight_sums(block), numbers, level_counts(self.raw, block)))

    def cells(self, counts: Counts, size: float) -> tuple[Cells, Cells]:
        """Of the numbers, and of the categories, whose rare levels are pooled."""
        total, pooled = counts[0][0], np.zeros((2, len(self.levels), _LEVEL_GROUPS + 3))
        for index, (then, now) in enumerate(zip(self.levels, counts[2], strict=True)):
            cell = np.r_[1 + _groups(then[:-2]), _LEVEL_GROUPS + 1, _LEVEL_GROUPS + 2]
            pooled[:, index] = [np.bincount(cell, shares) for shares in (then, now / total)]
        numbers = Cells(self.numbers.shares, counts[1] / total, self.numbers.size, size)
        # Good (1953), Biometrika 40: new levels are as common as those that were seen once.
        once = np.array([np.count_nonzero(s[:-2] * self.size < 1.5) for s in self.levels])
        expected = (once + np.sqrt(once)) / self.size
        return numbers, Cells(pooled[0], pooled[1], self.size, size, expected)


def _groups(shares: Floats) -> Indices:
    if len(shares) <= _LEVEL_GROUPS:
        return np.arange(len(shares))
    before = (shares.cumsum() - shares) / max(shares.sum(), 1e-300)
    return np.array(np.minimum(before * _LEVEL_GROUPS + 1e-9, _LEVEL_GROUPS - 1), np.intp)


def _sparse_counts(edges: Floats, x: Sparse, weight: Floats) -> Floats:
    def cell(values: Matrix | float, columns: Indices) -> Indices:
        cells: Indices = columns.astype(np.intp) * N_CELLS + (values >= edges[columns, 0])
        for k in range(1, N_BINS + 1):
            cells += values > edges[columns, k]
        return cells

    stored, every = np.repeat(weight, np.diff(x.starts)), np.arange(x.n_terms)
    out = np.zeros(x.n_terms * N_CELLS)
    np.add.at(out, cell(x.values[x.stored], x.columns[x.stored]), stored)
    out[cell(0.0, every)] += np.maximum(weight.sum() - out.reshape(-1, N_CELLS).sum(axis=1), 0)
    return out.reshape(-1, N_CELLS)


def shifts_in(model: Model[Fit], numbers: Cells, levels: Cells, standard: Standard) -> list[Shift]:
    """In the order of the columns. Dates move on, so only their gaps count."""
    schema, raw = model.encoding.schema, RawColumns.of(model.encoding.schema)
    level = standard.level / max(4 * len(schema.columns), 1)
    is_date = np.zeros(len(raw.numbers), bool)
    if not schema.takes_arrays:
        is_date[:] = [isinstance(n, Number) and n.source == "date" for n in schema.numbers]
    # Under missing="drop", any column may have held the gaps of the rows that were dropped.
    n_rows = schema.rows_incomplete + int(model.counts.rows.sum())
    error = (schema.rows_incomplete / n_rows * (1 / n_rows + 1 / numbers.size_now)) ** 0.5
    found = partial(_findings, standard, level, schema.rows_incomplete / n_rows + 2 * error)
    by_position = {raw.numbers[i]: rest for i, *rest in found(numbers, "outside", is_date)}
    none = np.zeros(len(raw.categories), bool)
    by_position |= {raw.categories[i][0]: rest for i, *rest in found(levels, "unseen", none)}
    return [Shift(schema.column_names[at], *by_position[at]) for at in sorted(by_position)]  # type: ignore[arg-type]


def _findings(
    standard: Standard, level: float, dropped: float, cells: Cells, new: str, is_date: Mask
) -> Iterator[tuple[int, str, float, float]]:
    (_, shown), psi, cells = cells.parts(), cells.psi, cells.unexpected(dropped)
    sizes, (then, now) = (cells.size_then, cells.size_now), cells.parts()

    def moved(part: int) -> Mask:
        p, q = (np.column_stack([s[:, part], np.maximum(1 - s[:, part], 0)]) for s in (then, now))
        is_large = (q[:, 0] - p[:, 0] >= standard.rise) | (q[:, 1] < 1e-9)
        if part and not standard.is_gross:
            is_large |= stability_index(p, q, *sizes) >= standard.psi
        return np.asarray(is_large & (_p_value(p, q, *sizes) < level))

    def differ(p: Floats, q: Floats) -> Mask:
        """The shares of some cells, among the rows that are in them."""
        among = [np.maximum(s.sum(axis=1, keepdims=True), 1e-300) for s in (p, q)]
        both = p / among[0], q / among[1], sizes[0] * among[0], sizes[1] * among[1]
        return (stability_index(*both) >= standard.psi) & (_p_value(*both) < level)

    p, q = cells.then[:, :-1], cells.now[:, :-1]
    is_mix = standard.is_gross & ((np.count_nonzero(p, axis=1) < _FEWEST_BINS) | (new == "unseen"))

    def judged(p: Floats, q: Floats) -> Mask:
        pooled_then, pooled_now = (
            np.column_stack([s[:, 0], s[:, 1:-1].sum(1), s[:, -1]]) for s in (p, q)
        )
        return np.where(is_mix, differ(pooled_then, pooled_now), differ(p, q))

    values = judged(p, q)
    if new == "outside":  # A column that is mostly one value, such as 0, is judged on the rest too.
        rest = p <= _DOMINANT * p.sum(axis=1, keepdims=True)
        values |= judged(p * rest, q * rest) & (p * rest).any(axis=1)
    gaps, strange = moved(2), moved(0) & ~is_date
    for i in np.flatnonzero(gaps | strange | (values & ~is_date)).tolist():
        if gaps[i]:
            yield i, "gaps", then[i, 2], shown[i, 2]
        elif strange[i] or now[i, 0] >= ALERT.rise:
            yield i, new, then[i, 0], shown[i, 0]
        else:
            yield i, "values", 0.0, psi[i]


def stability_index(p: Floats, q: Floats, size_p: Floats | float, size_q: Floats | float) -> Floats:
    """A cell that is empty on one side holds half a row there, unless the other has less."""
    p, q = (
        np.where(own > 1e-12, own, np.minimum(np.maximum(0.5 / size, _SMALLEST_SHARE), other))
        for own, other, size in ((p, q, size_p + 1e-9), (q, p, size_q + 1e-9))
    )
    index: Floats = ((q - p) * np.log((q + 1e-300) / (p + 1e-300))).sum(axis=1)
    return index


def _p_value(p: Floats, q: Floats, size_p: Floats | float, size_q: Floats | float) -> Floats:
    from scipy.special import chdtrc, rel_entr

    pooled = (p * size_p + q * size_q) / (size_p + size_q) + 1e-300
    statistic = 2 * (size_p * rel_entr(p, pooled) + size_q * rel_entr(q, pooled)).sum(axis=1)
    freedom = np.maximum(np.count_nonzero(p + q, axis=1) - 1, 1)
    return np.asarray(chdtrc(freedom, np.maximum(statistic, 0)))

"""Each column by itself against the outcome, to find those that may give it away.

Levels are ranked by their rates, and each pair of rows is judged with both left out, so that many
small levels earn nothing by chance. A number is ranked by its values or, if that is clearly better,
by its bins as levels. With more classes, each stands against the rest, weighted by its share.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.design.dataset import Dataset, training_data
from oddsmith.design.describe import left_out_notes, row_notes
from oddsmith.design.settings import TermSettings
from oddsmith.document.results import Result
from oddsmith.document.tree import Document, Notes, TitledTable
from oddsmith.errors import DataError
from oddsmith.io.inputs import Inputs
from oddsmith.kernels.bins import N_FINE, add_fine
from oddsmith.kernels.compiled import optional
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Rows, Sums
from oddsmith.models.raw_columns import RawColumns
from oddsmith.notices import collecting, warn
from oddsmith.typedefs import Floats

MOST_COLUMNS = 20_000
_TELLING_AUC, _TELLING_Z = 0.95, 4.5
_FEWEST_EXPECTED, _STRAYS = 20, 0.03  # Rows of other classes, and the share of them that occurs.
_CLEARLY = 0.02
_PASS_CELLS = 1 << 21
_SCHEMA = {
    "column": pl.String,
    "auc": pl.Float64,
    "information_value": pl.Float64,
    "gaps": pl.Float64,
    "gives_away": pl.Boolean,
    "reason": pl.String,
}


class _Line(NamedTuple):
    column: str
    auc: float
    information_value: float
    gaps: float
    gives_away: bool
    reason: str | None


@dataclass(frozen=True, repr=False)
class Screening(Result):
    table: pl.DataFrame  # Any suspects first, and then by AUC.

    @property
    def suspects(self) -> dict[str, str]:
        """Why each column may give the outcome away."""
        rows = self.table.select("column", "reason").iter_rows()
        return {column: reason for column, reason in rows if reason}

    @property
    def document(self) -> Document:
        notes = [f"`{column}`: {reason}." for column, reason in self.suspects.items()]
        verdict = "Is each of these known before the outcome is? If not, leave it out."
        notes.append(verdict if notes else "No column by itself gives the outcome away.")
        table = TitledTable("Each column by itself", self.table.drop("reason"))
        return Document([table, Notes(notes)], self.table["column"])

    def to_dict(self) -> dict[str, Any]:
        return {"columns": self.table.to_dicts(), "suspects": list(self.suspects)}


def screen_inputs(inputs: Inputs, terms: TermSettings, threads: int) -> Screening:
    with collecting():  # What a fit would do with gaps is not done here.
        data = training_data(inputs, terms.under("level"), threads)
    if notes := left_out_notes(data.encoding.schema) + row_notes(data.encoding.schema):
        warn(" ".join(notes))
    return screen_data(data)


def screen_data(data: Dataset) -> Screening:
    schema, n_classes = data.encoding.schema, len(data.encoding.classes)
    if len(schema.columns) > MOST_COLUMNS:
        raise DataError(
            f"X has {len(schema.columns):,} columns, and screening takes up to {MOST_COLUMNS:,}. "
            "Screen some at a time."
        )
    rows, raw, names = data.raw_rows(), RawColumns.of(schema), schema.column_names
    assert rows is not None
    line = partial(_line, data.encoding.classes.tolist(), data.weight_unit)
    lines, step = [], max(_PASS_CELLS // (n_classes * N_FINE), 1)
    for chosen in (slice(at, at + step) for at in range(0, len(raw.numbers), step)):
        tables = rows.sum(partial(_number_tables, raw, n_classes, chosen))
        lines += [
            line(names[at], table, is_number=True)
            for at, table in zip(raw.numbers[chosen], tables, strict=True)
        ]
    for (at, _, _), table in zip(raw.categories, _all_levels(rows, raw, n_classes), strict=True):
        lines.append(line(names[at], table, is_number=False))
    lines.sort(key=lambda found: (not found.gives_away, -round(found.auc, 12)))
    return Screening(pl.DataFrame(lines, _SCHEMA, orient="row"))


def _number_tables(raw: RawColumns, n_classes: int, chosen: slice, block: Block) -> Floats:
    low, high = raw.ranges.low[chosen], raw.ranges.high[chosen]
    out = np.zeros((len(low), n_classes, N_FINE + 1))
    for run in runs(block, block.x.n_terms):
        add_fine(raw.values(run, chosen), optional(run.weight), run.codes, low, high, out)
    return out


def _all_levels(rows: Rows, raw: RawColumns, n_classes: int) -> tuple[Floats, ...]:
    return rows.sum(partial(_level_tables, raw, n_classes)) if raw.categories else ()


def _level_tables(raw: RawColumns, n_classes: int, block: Block) -> "Sums[*tuple[Floats, ...]]":
    return Sums(
        np.bincount(codes * n_classes + block.codes, block.weights(), (size + 2) * n_classes)
        .reshape(-1, n_classes)
        .T
        for codes, (_, _, size) in zip(raw.codes(block), raw.categories, strict=True)
    )


def _line(labels: list[Any], unit: float, name: str, table: Floats, *, is_number: bool) -> _Line:
    """From the weight of each class at each value, with the gaps last."""
    gaps, values = table[:, -1] / unit, table[:, :-1][:, table[:, :-1].any(axis=0)] / unit
    totals = values.sum(axis=1) + gaps
    table = np.column_stack([values, gaps])
    levels = np.column_stack([_joined(values), gaps]) if is_number else table
    judged = np.flatnonzero((totals > 0) & (totals < totals.sum()))[
        : 1 if len(labels) == 2 else None
    ]
    by_class, sizes, level_sizes = [], table.sum(axis=0), levels.sum(axis=0)
    for k in judged:
        events, others = levels[k], level_sizes - levels[k]
        auc = _held_out_auc(events, others)
        if is_number:
            ranked = _ranked_auc(table[k], sizes - table[k])
            is_curved = auc > ranked + _CLEARLY + 2 * _chance(totals[k], others.sum())
            auc = auc if is_curved else ranked
        by_class.append((auc, _information_value(events, others)))
    auc, value = np.average(by_class, 0, totals[judged]) if by_class else (0.5, 0.0)
    reason = _telling_gaps(labels, gaps, totals - gaps)
    chance = _chance(totals.max(), totals.sum() - totals.max())
    if reason is None and auc >= _TELLING_AUC and auc - 0.5 > _TELLING_Z * chance:
        reason = f"by itself it tells the classes apart almost perfectly (AUC {auc:.3f})"
    return _Line(name, auc, value, gaps.sum() / totals.sum(), reason is not None, reason)


def _joined(values: Floats) -> Floats:
    """Neighbouring values in about ten bins. A few distinct values stay apart."""
    weights = values.sum(axis=0)
    if len(weights) <= 10:
        return values
    bins = ((weights.cumsum() - weights / 2) / weights.sum() * (10 - 1e-9)).astype(np.intp)
    return np.add.reduceat(values, np.unique(bins, return_index=True)[1], axis=1)


def _chance(events: float, others: float) -> float:
    """The standard deviation of an AUC of noise."""
    return float(np.sqrt((events + others + 1) / max(12 * events * others, 1e-300)))


def _ranked_auc(events: Floats, others: Floats) -> float:
    """Of values in order, up or down. Gaps, which come last, stand where they do best."""
    known_events, known_others = events[:-1], others[:-1]
    lead = known_events @ (2 * known_others.cumsum() - known_others - known_others.sum())
    below = np.r_[0, (events[-1] * known_others - others[-1] * known_events).cumsum()]
    return float(0.5 + np.abs(lead + 2 * below - below[-1]).max() / events.sum() / others.sum() / 2)


def _held_out_auc(events: Floats, others: Floats) -> float:
    """Leave-pair-out, with each level's rate shrunk by one row. Rows of one level tie."""
    rate, sizes = events.sum() / (events.sum() + others.sum()), events + others
    event, other = np.minimum(events, 1), np.minimum(others, 1)
    of_event = ((events - event + rate) / (sizes - event + 1)).round(12)
    of_other = ((events + rate) / (sizes - other + 1)).round(12)
    order = of_other.argsort()
    ranked, below = of_other[order], np.r_[0, others[order].cumsum()]
    beaten = (
        below[ranked.searchsorted(of_event)] + below[ranked.searchsorted(of_event, "right")]
    ) / 2
    beaten -= others * np.sign(of_event - of_other) / 2
    return max(float(events @ beaten / events.sum() / others.sum()), 0.5)


def _information_value(events: Floats, others: Floats) -> float:
    """Σ (e − o)·log(e/o) over the bins' shares. A bin that lacks a class gains one average row."""
    used, rate = events + others > 0, events.sum() / (events.sum() + others.sum())
    lacking = (events == 0) | (others == 0)
    e, o = (events + lacking * rate)[used], (others + lacking * (1 - rate))[used]
    e, o = e / e.sum(), o / o.sum()
    return float((e - o) @ np.log(e / o))


def _telling_gaps(labels: list[Any], gaps: Floats, known: Floats) -> str | None:
    """Whether the rows with a value, or those without, are of one class far beyond chance."""
    shares, found = (gaps + known) / (gaps + known).sum(), []
    for side, words in ((known, "that have a value"), (gaps, "where it is blank")):
        top, size = int(side.argmax()), side.sum()
        expected, strays = size * (1 - shares[top]), size - side[top]
        if expected >= _FEWEST_EXPECTED and strays <= _STRAYS * expected:
            part = f"{side[top] / size:.1%}" if strays > 0 else "all"
            found.append(f"{part} of the rows {words} are of the class `{labels[top]}`")
    return found[0] if found else None

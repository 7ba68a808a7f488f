"""A batch of new rows, column by column, against what a model keeps of its training rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from oddsmith.design.arrays import block_bounds
from oddsmith.document.results import Result
from oddsmith.document.tree import Document, Notes, TitledTable
from oddsmith.errors import DataError, counted
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import are_sampling
from oddsmith.matrix.rows import Rows, Sums
from oddsmith.models.model import Fit, Model
from oddsmith.models.profile import Bins, effective_size, score_values
from oddsmith.models.shifts import ALERT, Cells, Counts, Reference, Shift, shifts_in
from oddsmith.notices import collecting
from oddsmith.typedefs import Floats

_MOST_COLUMNS = 1_000_000
_MOST_SHOWN, _MOST_TOLD = 40, 10
_FEW_ROWS = 100
_SHARES = ("gaps", "unseen", "outside")


@dataclass(frozen=True, repr=False)
class Monitoring(Result):
    """What `monitor` found.

    Attributes
    ----------
    table : polars.DataFrame
        A row for each column: `column`, `psi`, the shares `gaps_then`, `gaps_now`, `unseen_then`,
        `unseen_now`, `outside_then` and `outside_now`, and `alert`.
    score_psi : float
        The index of the model's scores; NaN if the model keeps no bins of them.
    alerts : list of str
        The columns that have shifted.
    """

    table: pl.DataFrame
    score_psi: float
    shifts: Sequence[Shift]
    n_rows: int
    notes: Sequence[str] = ()

    @property
    def alerts(self) -> list[str]:
        return [shift.column for shift in self.shifts]

    @property
    def document(self) -> Document:
        rows, told = counted(self.n_rows, "row"), [f"{s}." for s in self.shifts[:_MOST_TOLD]]
        verdict = f"No alert: in these {rows}, no column has clearly shifted since training."
        if told:
            verdict = f"Alert: in these {rows}, {counted(len(self.shifts), 'column')} shifted."
        shown = self.table.sort("alert", "psi", descending=True, maintain_order=True)
        shown = shown.drop("unseen_then", "outside_then").head(_MOST_SHOWN)
        notes = list(self.notes)
        if len(self.table) > _MOST_SHOWN:
            notes.append(f"The table shows {_MOST_SHOWN} of {len(self.table):,} columns.")
        if not math.isnan(self.score_psi):
            notes.insert(0, f"The scores have a PSI of {self.score_psi:.3f}.")
        formats = {name: "{:.1%}".format for name in shown.columns if name.startswith(_SHARES)}
        table = TitledTable("Columns", shown, formats | {"psi": "{:.3f}".format})
        return Document([verdict, Notes(told), table, Notes(notes)], shown["column"])

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values.

        Returns
        -------
        dict
        """
        return {
            "rows": self.n_rows,
            "alerts": self.alerts,
            "findings": [str(shift) for shift in self.shifts],
            "score_psi": self.score_psi,
            "columns": self.table.to_dicts(),
            "notes": list(self.notes),
        }


def monitor_model(model: Model[Fit], inputs: Inputs, threads: int = 1) -> Monitoring:
    encoding, profile = model.encoding, model.profile
    schema, kind = encoding.schema, encoding.weight_kind_for(inputs)
    if len(schema.columns) > _MOST_COLUMNS:
        raise DataError(
            f"The model has {len(schema.columns):,} columns, and monitoring takes up to "
            f"{_MOST_COLUMNS:,}. Watch the distribution of its probabilities instead."
        )
    inputs = encoding.opened(inputs)
    if inputs.weight is None and (trials := encoding.with_trials(inputs).trials) is not None:
        inputs, kind = replace(inputs, weight=trials), "sampling"  # A row's trials come together.
    if schema.on_gap == "raise":  # Here gaps are to be counted, not refused.
        encoding = replace(encoding, schema=replace(schema, on_gap="mean"))
    reference, notes = Reference.of(model), []
    with collecting():  # The table tells of gaps and unseen levels.
        rows = encoding.raw.rows(inputs, threads)
        counts, fractions = rows.sum(partial(Sums.both, partial(_counts, reference), _fractions))
        if not counts[0][0] > 0:
            raise DataError("There are no rows to monitor, or none has any weight.")
        is_sample = are_sampling(kind, fractional=fractions > 0)
        size, score_psi = effective_size(counts[0]) if is_sample else counts[0][0], math.nan
        try:
            if profile is not None and profile.scores is not None:
                scored = rows if schema.is_raw else encoding.rows(inputs, threads)
                score_psi = _score_psi(model.fit, profile.scores, scored, size)
        except DataError as error:
            notes.append(f"The rows could not be scored. {error}")
    cells = reference.cells(counts, size)
    shifts = shifts_in(model, *cells, ALERT)
    if len(reference.raw.numbers) and not reference.has_bins:
        notes.append(
            "The model keeps no bins of its numbers, so they are judged on range and gaps."
        )
    if inputs.weight is None and (model.counts.weighted or model.counts.table_rows):
        notes.append(
            "The training rows were weighted, and these are not. That can look like a shift."
        )
    if size < _FEW_ROWS:
        notes.append("In so few rows the PSI is large by chance, and only a great shift can show.")
    return Monitoring(
        _table(model, reference, cells, shifts), score_psi, shifts, rows.n_rows, notes
    )


def _counts(reference: Reference, block: Block) -> Counts:
    block_bounds(block)  # It refuses NaN in an array, as scoring would.
    return reference.counts(block)


def _fractions(block: Block) -> int:
    return 0 if block.weight is None else int(np.count_nonzero(block.weight % 1))


def _score_psi(fit: Fit, bins: Bins, rows: Rows, size: float) -> float:
    """With more classes, the greatest of theirs."""
    counts = rows.sum(partial(_score_counts, fit, bins))
    return float(Cells(bins.shares, counts / counts[0].sum(), bins.size, size).psi.max())


def _score_counts(fit: Fit, bins: Bins, block: Block) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        values = score_values(fit, block).clip(bins.edges[:, :1], bins.edges[:, -1:])
    return bins.counts(values, block.weight)


def _table(
    model: Model[Fit], reference: Reference, cells: tuple[Cells, Cells], shifts: Sequence[Shift]
) -> pl.DataFrame:
    names, raw = model.encoding.schema.column_names, reference.raw
    psi, shares = np.zeros(len(names)), np.zeros((len(_SHARES), 2, len(names)))
    places = raw.numbers, np.array([at for at, _, _ in raw.categories], np.intp)
    for at, own, new in zip(places, cells, ("outside", "unseen"), strict=True):
        psi[at] = own.psi
        for when, parts in enumerate(own.parts()):
            shares[0, when, at], shares[_SHARES.index(new), when, at] = parts[:, 2], parts[:, 0]
    columns = {
        f"{name}_{when}": values
        for name, pair in zip(_SHARES, shares, strict=True)
        for when, values in zip(("then", "now"), pair, strict=True)
    }
    table = pl.DataFrame({"column": pl.Series(names, dtype=pl.String), "psi": psi, **columns})
    return table.with_columns(alert=pl.col("column").is_in([shift.column for shift in shifts]))

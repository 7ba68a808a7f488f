"""Time-ordered splits: each trains on the past, and is judged on the period that follows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from oddsmith.design.dataset import Dataset, training_data
from oddsmith.design.settings import TermSettings
from oddsmith.errors import DataError, counted
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.block import Block
from oddsmith.notices import collecting
from oddsmith.typedefs import Codes, Floats, Vector


@dataclass(frozen=True)
class TimeSplits:
    """`n_folds` + 1 periods of about as many rows each. Rows of one time stay together."""

    name: str
    times: Floats  # One for each row of the table, NaN where it is missing.
    n_folds: int

    @classmethod
    def of(cls, time: Vector, inputs: Inputs, n_folds: int, threads: int) -> Self:
        """From a column's name or a vector, which is read as any column of dates or numbers is."""
        name = time if isinstance(time, str) else "time"
        inputs = Inputs(inputs.X, inputs.y) if isinstance(time, str) else _as_table(time, name)
        with collecting():
            encoding = training_data(inputs, TermSettings(features=(name,)), threads).encoding
            if not encoding.schema.numbers:
                raise DataError(
                    f"`{name}` holds neither dates nor numbers, so it cannot put the rows in "
                    "order. Write dates as 2024-03-31."
                )
            rows = encoding.rows(replace(inputs, y=None), threads)
        return cls(name, np.concatenate(list(rows.map(_times))), n_folds)

    def periods(self, data: Dataset) -> Codes:
        """The period of each usable row."""
        if len(self.times) != data.n_given:
            raise DataError(
                f"time has {len(self.times):,} values, and X has "
                f"{counted(data.n_given, 'row')}. Give one for each row."
            )
        times = self.times if data.kept is None else self.times[data.kept]
        if unknown := int(np.isnan(times).sum()):
            raise DataError(
                f"`{self.name}` is missing in {counted(unknown, 'row')}, which cannot be put in "
                "order. Correct or remove them."
            )
        distinct, counts = np.unique(times, return_counts=True)
        if (spare := len(distinct) - self.n_folds - 1) < 0:
            raise DataError(
                f"{self.n_folds} time-ordered folds need {self.n_folds + 1} distinct times, and "
                f"`{self.name}` has {len(distinct)}. Use fewer folds."
            )
        steps = np.arange(1, self.n_folds + 1)
        firsts = np.searchsorted(counts.cumsum() - counts / 2, steps * len(times) / (steps[-1] + 1))
        # No period may be empty, however many rows share a time.
        firsts = steps + np.maximum.accumulate(np.clip(firsts - steps, 0, spare))
        return np.searchsorted(distinct[firsts], times, side="right").astype(np.int16)


def _as_table(time: Any, name: str) -> Inputs:
    import polars as pl

    frame = time.to_frame(name) if hasattr(time, "to_frame") else pl.DataFrame({name: time})
    return Inputs(frame, np.arange(len(frame)) % 2)


def _times(block: Block) -> Floats:
    values = block.x.array()[:, 0]
    return values if block.missing is None else np.where(block.missing[0], np.nan, values)

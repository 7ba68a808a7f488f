"""The warning of what new rows hold that the training rows did not."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from oddsmith.design.columns import Number
from oddsmith.design.describe import scoring_phrase, with_counts
from oddsmith.design.schema import Schema
from oddsmith.design.terms.term import CleanTable
from oddsmith.errors import counted
from oddsmith.io.columns import as_words
from oddsmith.limits import SMALL_BATCH_ROWS
from oddsmith.notices import Recurring, warn
from oddsmith.typedefs import Floats, Mask


def warn_of_novelty(
    schema: Schema, rows: CleanTable, weight: Floats | None = None, *, missing: bool = True
) -> None:
    """One warning of unseen levels, and of missing values for which the model has no term."""
    cleaned, table = rows.columns, rows.source

    def counts(masks: Mapping[str, Mask | None]) -> Counter[str]:
        cells = {name: mask for name, mask in masks.items() if mask is not None}
        if weight is not None:
            cells = {name: mask & (weight > 0) for name, mask in cells.items()}
        return Counter({name: int(mask.sum()) for name, mask in cells.items() if mask.any()})

    example = ""
    if unseen := counts({name: column.unseen for name, column in cleaned.items()}):
        name = next(iter(unseen))
        words, mask = as_words(table.column(name, as_text=True)), cleaned[name].unseen
        assert mask is not None
        example = words.spellings[int(words.codes[mask.argmax()])][:60]
    gaps = {n: c.missing for n, c in cleaned.items() if missing and c.missing is not None}
    if schema.on_gap in ("marginal", "level", "own level", "multiple"):
        gaps = {name: mask for name, mask in gaps.items() if not schema.named[name].n_missing}
    filled = counts({name: mask for name, mask in gaps.items() if name not in schema.marked})
    if unseen or filled:
        phrase = scoring_phrase(schema)
        warn(Novelty(schema.column_names, unseen, example, filled, phrase, table.n_rows))
    for name, column in cleaned.items():
        if column.alias:
            warn(f"In `{name}`, read words such as `{column.alias}` as booleans.")
    for feature in schema.numbers:
        if feature.written == "percent":
            _warn_of_lost_percent(feature, cleaned[feature.name].values)


def _warn_of_lost_percent(feature: Number, values: Floats) -> None:
    """Another export of the same table may write 45% as 45."""
    far = np.abs(values) > 3 * max(feature.high, -feature.low)
    if 2 * np.count_nonzero(far) > np.count_nonzero(values):
        text = (
            f"`{feature.name}` held percentages when the model was fitted, and most values here "
            "are far larger. If they have lost their % sign, the scores are wrong: write 5% or "
            "0.05, not 5."
        )
        warn(Recurring(text))


@dataclass(frozen=True)
class Novelty:
    """The cells, by column, that held an unseen level or a missing value."""

    columns: Sequence[str]
    unseen: Counter[str]
    example: str
    filled: Counter[str]
    phrase: str  # What was done with so many missing values.
    n_rows: int

    @property
    def topics(self) -> list[object]:
        """A small batch warns only of a column that is new. A larger one's counts are news."""
        if self.n_rows >= SMALL_BATCH_ROWS:
            return []
        return [*product(["unseen"], self.unseen), *product(["filled"], self.filled)]

    def __add__(self, other: "Novelty") -> "Novelty":
        unseen, filled = self.unseen + other.unseen, self.filled + other.filled
        first = next((name for name in self.columns if name in unseen), None)
        example = self.example if first in self.unseen else other.example
        n_rows = self.n_rows + other.n_rows
        return Novelty(self.columns, unseen, example, filled, self.phrase, n_rows)

    def __str__(self) -> str:
        notes = []
        if self.unseen:
            notes.append(
                f"Scored {counted(self.unseen.total(), 'unseen level')}, such as `{self.example}`, "
                f"as the average of the column's levels: {self._listed(self.unseen)}."
            )
        if self.filled:
            total = counted(self.filled.total(), "missing value")
            notes.append(f"{self.phrase.format(total)}: {self._listed(self.filled)}.")
        return " ".join(notes)

    def _listed(self, cells: Counter[str]) -> str:
        return with_counts([(name, cells[name]) for name in self.columns if name in cells])

"""Which of a table's labelled rows count, in each of its parts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from oddsmith.design.columns import Feature
from oddsmith.design.schema import Schema
from oddsmith.design.settings import TermSettings
from oddsmith.io.parts import Part
from oddsmith.typedefs import Floats, Mask

Choice: TypeAlias = Callable[[int, int], Mask]  # Of so many rows, from a position on.


@dataclass(frozen=True)
class RowMask:
    """Rows with missing values in `complete` are dropped. Those a choice omits get weight 0."""

    complete: Iterable[Feature] | None = None
    starts: Sequence[int] = ()  # Each stored part's first position among the rows that are kept.
    choices: tuple[Choice, ...] = ()  # The training sides of folds, the outermost first.

    def as_fitted(self, schema: Schema, options: TermSettings) -> Self:
        """Dropping the rows that the fit drops, unless others are dropped already."""
        drops = options.missing == "drop" and self.complete is None
        return replace(self, complete=schema.columns) if drops else self

    def narrowed(self, choice: Choice) -> Self:
        return replace(self, choices=(*self.choices, choice))

    def weights(self, part: Part, n_rows: int, weight: Floats | None) -> Floats:
        start = self.starts[part.number or 0]
        cells = 1 if part.inputs.trials is None else 2
        chosen = np.all([choice(start, cells * n_rows)[::cells] for choice in self.choices], axis=0)
        return np.where(chosen, 1.0 if weight is None else weight, 0.0)

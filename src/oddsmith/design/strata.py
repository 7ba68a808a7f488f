"""Strata, or any other division of the rows that is to be named afterwards.

A code is a hash of the name, so that it means the same in every part of the data.
"""

from dataclasses import dataclass

import numpy as np

from oddsmith.errors import DataError
from oddsmith.forks import require_polars
from oddsmith.io.columns import Words, as_words, column_of
from oddsmith.io.inputs import as_vector, is_table
from oddsmith.io.parts import Part, Parts
from oddsmith.io.table import as_table
from oddsmith.typedefs import Indices


def with_strata(group: Indices | None, part: Part, n_rows: int, kept: Indices | None) -> Indices:
    """A block's `group` under strata: a row of their codes, and one of any clusters."""
    words = _words(part, n_rows)
    codes = words.codes if kept is None else words.codes.take(kept)
    if (gaps := np.flatnonzero(codes < 0)).size and part.inputs.strata_gaps != "keep":
        name, row = part.inputs.strata, int(gaps[0] if kept is None else kept[gaps[0]])
        place = as_table(part.inputs.X).place(row) if isinstance(name, str) else f"row {row}"
        raise DataError(
            f"`{name if isinstance(name, str) else 'strata'}` has a gap at {place}, and needs a "
            "value in every row. Correct or remove that row."
        )
    strata = np.append(_hashes(words), 0).take(codes)
    return strata[None] if group is None else np.array([strata, group])


def stratum_names(parts: Parts) -> dict[int, str]:
    """By code. It takes a pass."""
    return parts.sum(_Names.of).by_code


@dataclass(frozen=True)
class _Names:
    by_code: dict[int, str]

    @staticmethod
    def of(part: Part) -> "_Names":
        words = _words(part, None)
        names = words.spellings.str.strip_chars().to_list()
        return _Names(dict(zip(_hashes(words).tolist(), names, strict=True)))

    def __add__(self, other: "_Names") -> "_Names":
        return _Names(self.by_code | other.by_code)


def _words(part: Part, n_rows: int | None) -> Words:
    require_polars("Grouping rows")
    value, X = part.inputs.strata, part.inputs.X
    role = "strata" if part.inputs.strata_gaps is None else "by"
    if isinstance(value, str):
        if not is_table(X):
            as_vector(value, role, 0)  # Refuses a name.
        return as_words(as_table(X).column(value, as_text=True))
    n_rows = len(value) if n_rows is None else n_rows
    if getattr(value, "shape", None) != (n_rows,):  # A series keeps its own type.
        value = as_vector(value, role, n_rows)
    return as_words(column_of(value, role))


def _hashes(words: Words) -> Indices:
    return words.spellings.str.strip_chars().hash(1).to_numpy().view(np.int64)

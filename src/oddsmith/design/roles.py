"""The columns or vectors that are no features: target, weight, offset and group."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.design import trials
from oddsmith.design.clean import as_numbers, clean_column
from oddsmith.design.columns import Feature, union
from oddsmith.design.strata import with_strata
from oddsmith.design.target import Target
from oddsmith.errors import DataError
from oddsmith.forks import require_polars
from oddsmith.io.columns import Column, as_words, column_of
from oddsmith.io.inputs import Inputs, as_vector
from oddsmith.io.order import declared_order
from oddsmith.io.parts import Part
from oddsmith.io.table import Table
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import Design
from oddsmith.typedefs import Codes, Floats, Indices, Mask


@dataclass(frozen=True)
class Cases:
    """A table's usable rows, with what is known of each."""

    table: Table
    target: Target | None
    weight: Floats | None
    offset: Floats | None
    group: Indices | None
    sets: Indices | None
    amounts: Floats | None
    kept: Indices | None = None  # Their positions in the table that was given, if not all.
    without_target: int = 0
    incomplete: int = 0
    tally: Floats | None = None  # With it, `weight` is that of all a row's trials.

    @classmethod
    def unlabelled(cls, table: Table, part: Part) -> Self:
        """Every row."""
        return cls(table, None, *_vectors(table, part, None))

    @classmethod
    def labelled(cls, table: Table, part: Part, complete: Iterable[Feature] | None = None) -> Self:
        """The rows with a target. Given features, only those that are complete in them."""
        inputs = part.inputs
        if inputs.y is None:
            raise DataError(
                "This requires y to be passed, but the target y is None. Give the labels, or the "
                "name of their column."
            )
        if inputs.trials is None:
            labels = _column(table, inputs.y, "y", as_text=table.text_labels)
            target = Target.of(labels, table, _name(inputs.y, "y"))
            target = replace(target, order=target.order or declared_order(inputs.y))
            return cls._usable(table, part, target, complete)
        y, n = _numbers(table, inputs.y, "y"), _numbers(table, inputs.trials, "trials")
        codes = np.where(np.isnan(y) | np.isnan(n), -1, y > 0)
        cases = cls._usable(table, part, Target(trials.CLASSES, codes), complete)
        y, n = (y, n) if cases.kept is None else (y[cases.kept], n[cases.kept])
        tally = trials.tally_of(cases.weight, y, n, _name(inputs.y, "y"), cases.table.place)
        return replace(cases, weight=tally[0] * n, tally=tally)

    @classmethod
    def _usable(
        cls, table: Table, part: Part, target: Target, complete: Iterable[Feature] | None
    ) -> Self:
        dropped = target.codes < 0
        without_target = int(np.count_nonzero(dropped))
        if complete is not None:
            dropped |= _incomplete(table, part.inputs, complete)
        if not dropped.any():
            return cls(table, target, *_vectors(table, part, None))
        kept = np.flatnonzero(~dropped)
        incomplete = table.n_rows - len(kept) - without_target
        vectors = _vectors(table, part, kept)
        return cls(table.take(kept), target.take(kept), *vectors, kept, without_target, incomplete)

    @property
    def dropped(self) -> int:
        return self.without_target + self.incomplete

    def weighty(self) -> Self:
        """The table and the weights without the rows of weight 0, which teach nothing."""
        if self.weight is None or self.weight.all():
            return self
        rows = np.flatnonzero(self.weight)
        return replace(self, table=self.table.take(rows), weight=self.weight.take(rows))

    def block(self, x: Design, y: Codes | None = None, missing: Mask | None = None) -> Block:
        rest = self.sets, self.tally, self.amounts
        return Block(x, y, self.weight, self.offset, self.group, 0, missing, *rest)


def _incomplete(table: Table, inputs: Inputs, features: Iterable[Feature]) -> Mask:
    missing = [clean_column(table, feature).missing for feature in features]
    for value in (inputs.weight, inputs.offset):
        if isinstance(value, str):
            missing.append(as_numbers(table.column(value), table, value).missing)
    return union(missing, table.n_rows)


def _vectors(
    table: Table, part: Part, kept: Indices | None
) -> tuple[Floats | None, Floats | None, Indices | None, Indices | None, Floats | None]:
    inputs, rows = part.inputs, table if kept is None else table.take(kept)

    def column(value: object, role: str, *, as_text: bool = False) -> Column:
        whole = _column(table, value, role, as_text=as_text)
        return whole if kept is None else whole.take(kept)

    def numbers(value: object, role: str, least: float) -> Floats | None:
        if value is None:
            return None
        name = _name(value, role)
        values = np.array(as_numbers(column(value, role), rows, name).values, np.float64)
        _check_range(values, least, rows, name)
        return values

    def codes(value: object) -> Indices | None:
        if value is None:
            return None
        require_polars("Grouping rows")
        words = as_words(column(value, "The grouping", as_text=True))
        _check_range(np.where(words.codes < 0, np.nan, 0), 0, rows, _name(value, "grouping"))
        names = words.spellings.str.strip_chars()
        if part.number is not None:  # A rank would mean another group in another part.
            return names.hash(0).to_numpy().view(np.int64).take(words.codes)
        ranks = names.rank("dense").to_numpy()
        return np.unique(ranks.take(words.codes), return_inverse=True)[1]

    sets = codes(inputs.sets)
    group = sets if inputs.group is None else codes(inputs.group)
    if inputs.strata is not None:
        group = with_strata(group, part, table.n_rows, kept)
    return (
        numbers(inputs.weight, "sample_weight", 0),
        numbers(inputs.offset, "offset", -np.inf),
        group,
        sets,
        amounts_in(rows, inputs.amounts),
    )


def amounts_in(table: Table, names: Sequence[str]) -> Floats | None:
    """Cost columns × rows. If one is absent, it is for the decision to say that it needs it."""
    if not (names and all(map(table.has, names))):
        return None
    amounts = np.array([_numbers(table, name, name) for name in names])
    for name, values in zip(names, amounts, strict=True):
        if not (usable := np.isfinite(values) & (values >= 0)).all():
            row = int(usable.argmin())
            found = "a gap" if np.isnan(values[row]) else f"{values[row]:g}"
            raise DataError(
                f"`{name}` has {found} at {table.place(row)}. It is that row's cost, so "
                "give it a finite value of 0 or more, or remove the row."
            )
    return amounts


def _numbers(table: Table, value: object, role: str) -> Floats:
    """With NaN for a gap."""
    column = as_numbers(_column(table, value, role), table, _name(value, role))
    values = np.array(column.values, np.float64)
    return values if column.missing is None else np.where(column.missing, np.nan, values)


def _check_range(values: Floats, least: float, table: Table, name: str) -> None:
    if (usable := np.isfinite(values) & (values >= least)).all():
        return
    row = int(usable.argmin())
    if np.isfinite(values[row]):
        raise DataError(
            f"`{name}` is negative ({values[row]:g}) at {table.place(row)}. Weights are "
            "frequencies, so use 0 or more."
        )
    found = "a gap" if np.isnan(values[row]) else values[row]
    raise DataError(
        f"`{name}` has {found} at {table.place(row)}, and needs a finite value in every row. "
        "Correct or remove that row."
    )


def _name(value: object, role: str) -> str:
    return value if isinstance(value, str) else role


def _column(table: Table, value: object, role: str, *, as_text: bool = False) -> Column:
    if isinstance(value, str):
        return table.column(value, as_text=as_text)
    if getattr(value, "shape", None) != (table.n_rows,):  # A series keeps its own type.
        mixed = isinstance(value, list | tuple) and np.asarray(value).dtype.kind == "U"
        value = as_vector(np.asarray(value, object if mixed else None), role, table.n_rows)
    return table.tidied(column_of(value, role))

"""The additive model as a `Method`: its checked options."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar, NoReturn

import numpy as np

from oddsmith import limits
from oddsmith.additive.fit import fit_additive
from oddsmith.additive.result import AdditiveFit
from oddsmith.checks import check_choice, check_count
from oddsmith.design.columns import Category
from oddsmith.design.dataset import Dataset
from oddsmith.design.schema import Schema
from oddsmith.design.settings import GapRule
from oddsmith.errors import ParameterError, suggestion
from oddsmith.models.model import Fit, Model
from oddsmith.models.spec import Run
from oddsmith.options import AdditiveOptions, Settings


@dataclass(kw_only=True)
class AdditiveSettings(AdditiveOptions, Settings):
    gap_rule: ClassVar[GapRule] = "level"
    is_conditional: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_choice("curves", self.curves, ("smooth", "steps"))
        self.interactions = _checked_interactions(self.interactions)
        if self.monotone is not None:
            self.monotone = _checked_monotone(self.monotone)

    def fit(self, data: Dataset, run: Run) -> AdditiveFit:
        if not data.encoding.schema.is_raw:
            raise ParameterError(
                "An additive model learns its own curves and pairs, so a formula may only list "
                "columns. Name pairs in `interactions`, or use a logistic model with s(x)."
            )
        return fit_additive(data, self, data.encoding.event() if run.event is None else run.event)

    def partial_fit(self, _batch: Dataset, _earlier: Model[Fit] | None, _run: Run) -> NoReturn:
        raise ParameterError("An additive model needs all its rows at once. Use `fit`.")

    @property
    def most_pairs(self) -> int | None:
        """None leaves it to the data."""
        asked = self.interactions
        return None if isinstance(asked, str) else asked if isinstance(asked, int) else len(asked)

    def listed_pairs(self, schema: Schema) -> list[tuple[int, int]]:
        """As positions among the raw columns."""
        pairs: dict[frozenset[int], tuple[int, int]] = {}
        for names in () if isinstance(self.interactions, str | int) else self.interactions:
            a, b = (column_position(schema, name, "interactions") for name in names)
            if a == b:
                raise ParameterError(f"interactions pairs `{names[0]}` with itself. Name another.")
            pairs.setdefault(frozenset((a, b)), (a, b))
        return list(pairs.values())

    def signs(self, schema: Schema) -> dict[int, int]:
        """The direction of each monotone column, by its position among the raw columns."""
        signs = {}
        for name, sign in (self.monotone or {}).items():
            at = column_position(schema, name, "monotone")
            if sign and isinstance(schema.named[schema.column_names[at]], Category):
                raise ParameterError(
                    f"monotone names `{name}`, which is a category. Code its levels as numbers, "
                    "or leave it out."
                )
            signs[at] = sign
        return {at: sign for at, sign in signs.items() if sign}


def column_position(schema: Schema, column: object, asker: str) -> int:
    """Among the raw columns, from a name or from a position in X."""
    names, inputs = schema.column_names, schema.input_names
    if isinstance(column, Integral) and str(column) not in inputs:
        if not -len(inputs) <= int(column) < len(inputs):
            raise ParameterError(
                f"{asker} names position {column}, but X has {len(inputs)} columns. Positions "
                "count from 0."
            )
        column = inputs[int(column)]
    if str(column) in names:
        return names.index(str(column))
    if str(column) in inputs:
        raise ParameterError(f"{asker} names `{column}`, which was left out of the model.")
    raise ParameterError(
        f"{asker} names `{column}`, which is no column. {suggestion(column, names)}"
    )


def _reference(option: str, column: object) -> str | int:
    if isinstance(column, bool) or not isinstance(column, str | Integral):
        raise ParameterError(f"{option} takes column names or positions, not {column!r}.")
    return str(column) if isinstance(column, str) else int(column)


def _checked_interactions(asked: object) -> str | int | list[list[str | int]]:
    checked: int | list[list[str | int]]
    if isinstance(asked, str):
        check_choice("interactions, if it is no number or list,", asked, ("auto",))
        return asked
    if not np.iterable(asked):
        check_count("interactions", asked, least=0)
        checked = count = int(asked)  # type: ignore[call-overload]
    else:
        pairs = [[] if isinstance(p, str) or not np.iterable(p) else list(p) for p in asked]
        if any(len(pair) != 2 for pair in pairs):
            raise ParameterError(
                f'interactions must list pairs, like [("age", "sex")], not {asked!r}.'
            )
        checked = [[_reference("interactions", name) for name in pair] for pair in pairs]
        count = len(pairs)
    if count > limits.MOST_PAIRS:
        raise ParameterError(
            f"interactions asks for {count:,} pairs, and the limit is {limits.MOST_PAIRS}."
        )
    return checked


def _checked_monotone(asked: object) -> dict[str | int, int]:
    if not isinstance(asked, Mapping) or not all(
        np.isscalar(sign) and sign in (1, 0, -1) for sign in asked.values()
    ):
        raise ParameterError(
            f'monotone must map columns to 1 or -1, like {{"income": 1}}, not {asked!r}.'
        )
    return {_reference("monotone", name): int(sign) for name, sign in asked.items()}

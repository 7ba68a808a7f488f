"""The checked choices about how a table becomes terms."""

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Literal, Self, TypeAlias, cast

import numpy as np

from oddsmith import limits
from oddsmith.checks import check_choice
from oddsmith.errors import ParameterError
from oddsmith.notices import option
from oddsmith.options import Settings, TermOptions

if TYPE_CHECKING:
    from oddsmith.design.columns import Category

# Under missing="auto" a gap takes its expected value, is integrated out, or is a level.
GapRule: TypeAlias = Literal["expected", "marginal", "level"]
# What becomes of a gap: the rule under "auto" (or "mean", past its limit), or else the option.
# Where a gap is a level, that is its indicator: "indicator" is then "own level".
OnGap: TypeAlias = GapRule | Literal["mean", "own level", "multiple", "indicator", "drop", "raise"]

MISSING = ("auto", "multiple", "indicator", "drop", "raise")
ALLOWS_NAN = ("indicator", "own level", "multiple")  # An array may then hold gaps, as a table may.
WEIGHT_KINDS = ("auto", "frequency", "sampling")


@dataclass(kw_only=True)
class TermSettings(TermOptions, Settings):
    features: tuple[str, ...] | None = None  # None: every column that has no other role.
    exclude: tuple[str, ...] = ()
    categorical: tuple[str | int, ...] = ()
    gap_rule: GapRule = "expected"  # The method's, and no option. A `Spec` sets it.
    # No option either: in a fold, the categories of all rows, whose levels a formula may name.
    all_categories: "tuple[Category, ...]" = ()

    def __post_init__(self) -> None:
        check_choice("weight_kind", self.weight_kind, WEIGHT_KINDS)
        check_choice("missing", self.missing, MISSING)
        self.exclude = _column_names("exclude", self.exclude)
        self.categorical = _column_references(self.categorical)
        if self.features is not None:
            self.features = _column_names("features", self.features)
            if not self.features:
                raise ParameterError("features names no column. Name some, or leave it out.")

    def under(self, gap_rule: GapRule) -> Self:
        if gap_rule == self.gap_rule:
            return self
        other = object.__new__(type(self))  # The options have been checked.
        vars(other).update(vars(self), gap_rule=gap_rule)
        return other

    def on_gap(self, width: int) -> OnGap:
        """In a model of so many terms."""
        if (self.missing, self.gap_rule) == ("indicator", "level"):
            return "own level"
        if self.missing != "auto":
            return cast("OnGap", self.missing)
        is_wide = self.gap_rule == "expected" and width > limits.MOST_FILLED_TERMS
        return "mean" if is_wide else self.gap_rule

    @property
    def marks_gaps(self) -> bool:
        """Whether a column with enough gaps gets the term `column[missing]`."""
        return self.on_gap(0) in ("indicator", "expected")


def needs_all_rows(instead: str) -> ParameterError:
    multiple = option('missing="multiple"', "--missing multiple")
    auto = option('missing="auto"', "--missing auto")
    return ParameterError(f"{multiple} needs all rows in memory, and {instead}. Use {auto}.")


def _as_list(named: object) -> list[object]:
    if named is None:
        return []
    return list(named) if np.iterable(named) and not isinstance(named, str) else [named]


def _column_names(option: str, named: object) -> tuple[str, ...]:
    if not all(isinstance(name, str) for name in _as_list(named)):
        raise ParameterError(f"{option} must list column names, not {named!r}.")
    return tuple(map(str, _as_list(named)))


def _column_references(named: object) -> tuple[str | int, ...]:
    """`categorical` as names and positions. It may be one of them, several, or a mask."""
    if not (items := _as_list(named)):
        return ()
    masked = [isinstance(item, bool | np.bool_) for item in items]
    if np.iterable(named) and all(masked):
        return tuple(position for position, chosen in enumerate(items) if chosen)
    if any(masked) or not all(isinstance(item, str | Integral) for item in items):
        raise ParameterError(f"categorical must list column names or positions, not {named!r}.")
    return tuple(int(item) if isinstance(item, Integral) else str(item) for item in items)

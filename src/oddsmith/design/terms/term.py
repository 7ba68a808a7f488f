"""`Term`: what a kind of term must offer, and what it is given."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from oddsmith.design.columns import Cleaned, Feature, Values
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.typedefs import Floats, Mask

if TYPE_CHECKING:
    from oddsmith.io.table import Table


@dataclass(frozen=True)
class CleanTable:
    """Some rows, as terms read them."""

    features: Mapping[str, Feature]
    columns: Mapping[str, Cleaned]
    source: "Table"  # It counts the rows, and names one in a message.
    cache: dict[Hashable, list[Floats]] = field(default_factory=dict)  # For what terms share.
    strict: bool = True  # Whether a value outside a transform's domain is an error, or gives NaN.

    @property
    def missing(self) -> Mask | None:
        """Columns × rows, if there is any gap."""
        masks = [column.missing for column in self.columns.values()]
        if all(mask is None for mask in masks):
            return None
        none = np.zeros(self.source.n_rows, bool)
        return np.array([none if mask is None else mask for mask in masks])


class Term(Protocol):
    """A run of the design's columns, with all that was learnt to make them.

    A kind of term is a frozen dataclass that inherits from this. It needs only `name` and `encode`
    if it makes one column from the raw column of that name.
    """

    @property
    def name(self) -> str:
        """The variable. The coefficients of terms that share it are tested together."""

    def encode(self, rows: CleanTable, /) -> Iterable[Values]:
        """Each of its columns in turn or, if it has `shares`, one vector of level codes."""

    @property
    def columns(self) -> Sequence[str]:
        """The raw columns that it reads."""
        return (self.name,)

    @property
    def names(self) -> Sequence[str]:
        """Of its columns in the design."""
        return (self.name,)

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def is_indicator(self) -> bool:
        """Whether its columns are 0 or 1 wherever nothing was imputed."""
        return False

    @property
    def shares(self) -> Sequence[float] | None:
        """For a term that stays as codes, each level's share of the rows, the base first."""
        return None

    @property
    def penalty(self) -> Floats | None:
        """A positive semidefinite S, width × width. A logistic fit pays ½·βᵀSβ for its slopes."""
        return None

    @property
    def bounds(self) -> Bounds | None:
        """The least and greatest value that each of its slopes may take in a logistic fit."""
        return None

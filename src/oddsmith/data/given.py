"""What the user passes: the data, and the choices about it."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.errors import ParameterError, suggestion

MISSING = ("indicator", "drop", "raise")


@dataclass(frozen=True)
class TableOptions:
    """The user's choices about how a table becomes terms. Columns go by name or by position."""

    categorical: tuple[str | int, ...] = ()
    missing: str = "indicator"
    features: tuple[str, ...] | None = None  # None: every column that has no other role.
    exclude: tuple[str, ...] = ()
    formula: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.missing, str) and self.missing in MISSING):
            raise ParameterError(
                f"missing cannot be {self.missing!r}. {suggestion(self.missing, MISSING)}"
            )


@dataclass(frozen=True)
class Given:
    """The data as passed: `X`, and for each other field a vector, a column's name, or None."""

    X: Any
    y: Any = None
    weight: Any = None
    offset: Any = None
    group: Any = None


@dataclass(frozen=True)
class Roles:
    """The columns that were named at `fit`."""

    target: str | None = None
    weight: str | None = None
    offset: str | None = None


def is_table(X: Any) -> bool:
    """Whether X has named columns: a frame or a file, as opposed to an array."""
    if type(X) is np.ndarray:
        return False
    kind = type(X)
    return isinstance(X, str | os.PathLike) or hasattr(kind, "columns") or hasattr(kind, "column")


def is_dask(X: Any) -> bool:
    return type(X).__module__.startswith("dask.")


def is_unread(X: Any) -> bool:
    """Whether X only says where the rows are: a path, a Polars query or a Dask collection."""
    if type(X) is np.ndarray:
        return False
    return isinstance(X, str | os.PathLike) or type(X).__name__ == "LazyFrame" or is_dask(X)

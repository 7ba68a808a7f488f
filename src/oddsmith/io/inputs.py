"""The data as the user passes it."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.errors import DataError
from oddsmith.typedefs import Indices

if TYPE_CHECKING:
    from pandas import Index

_ARGUMENTS = {
    "X": "X",
    "y": "y",
    "weight": "sample_weight",
    "offset": "offset",
    "group": "groups",
    "strata": "strata",
    "trials": "trials",
    "sets": "groups",
}
ROLES = {
    "y": "y",
    "weight": "sample_weight",
    "offset": "offset",
    "group": "the grouping",
    "strata": "strata",
    "trials": "trials",
    "sets": "groups",
}


@dataclass(frozen=True)
class Inputs:
    """The data as passed: `X`, and for each role a vector, a column's name, or None."""

    X: Any
    y: Any = None
    weight: Any = None
    offset: Any = None
    group: Any = None
    weight_kind: str | None = None  # For judging a fitted model, in place of its own.
    strata: Any = None  # For a summary. They may be a feature too.
    trials: Any = None  # With them, `y` is a count of events, or a proportion.
    sets: Any = None  # The matched sets of a conditional model.
    amounts: Any = ()  # The names of columns that hold costs. They may be features too.
    strata_gaps: str | None = (
        None  # With "keep", the rows with a gap are a stratum, which has no name.
    )

    def __post_init__(self) -> None:
        first = None
        for field in _ARGUMENTS:
            if is_pandas(value := getattr(self, field)):
                if first is None:
                    first = field, value.index
                else:
                    check_order(*first, field, value.index)

    @property
    def named_columns(self) -> tuple[str, ...]:
        """The columns of X that have a role, and so are no features."""
        roles = (self.y, self.weight, self.offset, self.group, self.trials, self.sets)
        return tuple(name for name in roles if isinstance(name, str))

    @property
    def vectors(self) -> dict[str, Any]:
        """The fields that hold a value for each row, as opposed to a column's name."""
        values = {field: getattr(self, field) for field in ROLES}
        vectors = {f: v for f, v in values.items() if v is not None and not isinstance(v, str)}
        for field, vector in vectors.items():
            if not getattr(vector, "ndim", hasattr(vector, "__len__")):
                as_vector(vector, ROLES[field], 0)  # Refuses a single value.
        return vectors


@dataclass(frozen=True)
class Roles:
    """The columns that were named at `fit`."""

    target: str | None = None
    weight: str | None = None
    offset: str | None = None
    trials: str | None = None
    sets: str | None = None

    def added_to(self, inputs: Inputs) -> Inputs:
        """With the target, weights and offset of `fit`, unless others are given."""
        named = {"y": self.target, "weight": self.weight, "offset": self.offset}
        return replace(inputs, **{k: v for k, v in named.items() if getattr(inputs, k) is None})


def check_order(field: str, labels: "Index", other_field: str, other_labels: "Index") -> None:
    """Rows are paired by position, so two pandas indexes must not pair them in another way."""
    if len(labels) != len(other_labels) or labels.equals(other_labels):
        return
    if labels.nlevels != other_labels.nlevels or not (labels.is_unique and other_labels.is_unique):
        return
    if other_labels.isin(labels).all():
        first, other = _ARGUMENTS[field], _ARGUMENTS[other_field]
        also = " (or cluster)" * (other_field == "group")
        raise DataError(
            f"The indexes of {first} and {other}{also} hold the same labels in another order. "
            f"To pair the rows by label, pass {other}.loc[{first}.index]. To pair them by "
            f"position, pass {other}.to_numpy()."
        )


def is_pandas(value: object) -> bool:
    if value is None or type(value) is np.ndarray:
        return False
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, (pandas.Series, pandas.DataFrame))


def is_table(X: object) -> bool:
    """Whether X has named columns: a frame or a file, as opposed to an array."""
    if type(X) is np.ndarray:
        return False
    kind = type(X)
    return isinstance(X, str | os.PathLike) or hasattr(kind, "columns") or hasattr(kind, "column")


def records_as_table(inputs: Inputs) -> Inputs:
    """For rows to score that come as a dict, a list of dicts, or a dict of lists."""
    X = inputs.X
    is_list = type(X) in (list, tuple) and len(X) > 0 and isinstance(X[0], Mapping)
    if not (is_list or (isinstance(X, Mapping) and not hasattr(X, "tocsr"))):
        return inputs
    import polars as pl

    if is_list and not all(isinstance(record, Mapping) for record in X):
        raise DataError("X mixes dicts with other rows. Give a dict for every row.")
    if is_list:
        names = dict.fromkeys(name for record in X for name in record)
        X = {name: [record.get(name) for record in X] for name in names}
    elif not all(hasattr(v, "__len__") and not isinstance(v, str) for v in X.values()):
        X = {name: [value] for name, value in X.items()}
    if len({len(values) for values in X.values()}) > 1:
        raise DataError("The lists in X differ in length. Give each column one value a row.")
    columns = {str(name): [_native(v) for v in values] for name, values in X.items()}
    return replace(inputs, X=pl.DataFrame(columns, strict=False))


def _native(value: Any) -> Any:
    """A gap as None, and what is no single value as text, which a model need not read."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    value = value.item() if isinstance(value, np.generic) else value
    if type(value).__name__ in ("NAType", "NaTType") or (type(value) is float and np.isnan(value)):
        return None
    if type(value) is int and value.bit_length() > 63:  # Polars would make a gap of a larger one.
        return str(value)
    return value if isinstance(value, str | Number | date | None) else str(value)


def rows_of(X: Any, rows: Indices) -> Any:
    """Of a `Table`, a sparse matrix or an array."""
    if is_table(X):
        return X.take(rows)
    return X.tocsr()[rows] if hasattr(X, "tocsr") else np.asarray(X)[rows]


def is_dask(X: object) -> bool:
    return type(X).__module__.startswith("dask.")


def is_unread(X: object) -> bool:
    """Whether X only says where the rows are: a path, a Polars query or a Dask collection."""
    if type(X) is np.ndarray:
        return False
    return isinstance(X, str | os.PathLike) or type(X).__name__ == "LazyFrame" or is_dask(X)


def as_vector(data: object, name: str, n_rows: int) -> NDArray[Any]:
    """One value per row."""
    values = np.asarray(data)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim == 0 and isinstance(data, str):
        raise DataError(f"{name} is the name `{data}`, but X has no column names. Pass the values.")
    if values.ndim != 1:
        raise DataError(
            f"{name} should be a 1d array, one value a row, not of shape {values.shape}."
        )
    check_length(name, len(values), n_rows)
    return values


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise DataError(
            f"X has {n_rows:,} rows but {name} has {length:,} values. Give one value a row."
        )

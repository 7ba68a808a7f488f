"""The order that a column's type declares for its values. It needs no Polars."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

Order: TypeAlias = tuple[Any, ...]


def declared_order(vector: Any) -> Order:
    """The values of an ordered categorical, an Enum or an ordered Arrow dictionary, first to last.

    An unordered categorical declares nothing, as its levels may follow the rows.
    """
    if type(vector) is np.ndarray:
        return ()
    kind = getattr(vector, "dtype", None)
    if kind is None and hasattr(type(vector), "columns") and len(vector.columns) == 1:
        return declared_order(vector[getattr(vector, "column_names", vector.columns)[0]])
    if getattr(kind, "ordered", False) or type(kind).__name__ == "Enum":
        return tuple(kind.categories.to_numpy().tolist())  # type: ignore[union-attr]
    if hasattr(kind, "pyarrow_dtype"):
        vector = getattr(vector, "array", vector).__arrow_array__()
    elif kind is not None:
        return ()
    if not getattr(getattr(vector, "type", None), "ordered", False):
        return ()
    chunks = getattr(vector, "chunks", [vector])
    return reduce(merged_order, (chunk.dictionary.drop_null().to_pylist() for chunk in chunks), ())


def merged_order(first: Sequence[Any], second: Sequence[Any]) -> Order:
    """One order that keeps those of two parts, each of which may lack values. Where neither says
    which value comes first, the smaller does; where they disagree, the first part's."""
    if not first or not second or first == second:
        return tuple(first or second)
    merged: dict[Any, None] = {}
    ours, theirs, shared = [*first[::-1]], [*second[::-1]], set(first).intersection(second)
    while ours and theirs:
        a, b = ours[-1], theirs[-1]
        is_theirs = b in merged or (b not in shared and (a in shared or _precedes(b, a)))
        merged[(theirs if is_theirs else ours).pop()] = None
    return tuple(merged | dict.fromkeys([*ours[::-1], *theirs[::-1]]))


def _precedes(a: Any, b: Any) -> bool:
    try:
        return float(a) < float(b)
    except (TypeError, ValueError):
        return str(a) < str(b)

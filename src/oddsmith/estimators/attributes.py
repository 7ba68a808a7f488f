"""Fitted attributes that are arrays."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from oddsmith.typedefs import Floats

E = TypeVar("E")


def read_only(getter: Callable[[E], Floats]) -> Callable[[E], Floats]:
    """A model is frozen, so a write to its `coef_` must fail, and not be lost in a copy."""

    @wraps(getter)
    def get(estimator: Any) -> Floats:
        array = getter(estimator).copy()
        array.flags.writeable = False
        return array

    return get

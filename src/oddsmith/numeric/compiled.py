"""The decorators behind every compiled kernel.

Numba's cache does not notice an edit to a callee in another file, so kernels that call each other
share a file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from oddsmith.numeric.types import Floats

F = TypeVar("F", bound=Callable[..., Any])

_ABSENT: Floats = np.empty(0)


def _compile(function: F, fastmath: set[str]) -> F:
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable.
        return cast(F, numba.njit(**options)(function))


def kernel(function: F) -> F:
    """Compile a function whose arithmetic keeps its written order."""
    return _compile(function, {"contract"})


def reduction(function: F) -> F:
    """Compile a function whose sums may be reordered, which lets them vectorise."""
    return _compile(function, {"contract", "reassoc"})


def optional(vector: Floats | None) -> Floats:
    """An absent vector as an empty one, so that a kernel compiles once for both."""
    return _ABSENT if vector is None else vector

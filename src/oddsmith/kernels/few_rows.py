"""Scoring a few rows without the compiler, so that a new process answers its first request at once.

NumPy does the work, or else the kernel's own Python function. The choice rests on sizes alone and
never on what has been compiled, so a batch gets the same bits in every process. Fits always use the
kernels: they pass over even a few rows very many times.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

import numpy as np

from oddsmith.limits import SMALL_BATCH_CELLS, SMALL_BATCH_ROWS

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

is_scoring: ContextVar[bool] = ContextVar("is_scoring", default=False)


def scoring(function: Callable[P, R], /, *arguments: P.args, **options: P.kwargs) -> R:
    """Call a function that scores a user's rows."""
    token = is_scoring.set(True)
    try:
        return function(*arguments, **options)
    finally:
        is_scoring.reset(token)


def are_few(n_rows: int, width: float) -> bool:
    return n_rows < SMALL_BATCH_ROWS and n_rows * width <= SMALL_BATCH_CELLS and is_scoring.get()


def sized(kernel: F, n_rows: int, width: float) -> F:
    """The kernel or, for few rows, its Python function."""
    return interpreted(kernel) if are_few(n_rows, width) else kernel


@cache
def interpreted(kernel: Any) -> Any:
    """A kernel's Python function, which calls those of other kernels."""
    function = kernel.py_func
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    callees = {name: interpreted(k) for name, k in named.items() if hasattr(k, "py_func")}
    return np.errstate(all="ignore")(
        FunctionType(function.__code__, function.__globals__ | callees)
    )

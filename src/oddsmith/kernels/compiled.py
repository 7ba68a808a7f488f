"""The decorators behind every compiled kernel.

Numba's cache does not notice an edit to a callee in another file. Ours does, where that kernel is
imported by its own name.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from oddsmith.kernels.cache import KernelCache
from oddsmith.typedefs import Floats

F = TypeVar("F", bound=Callable[..., Any])

_ABSENT: Floats = np.empty(0)


def _compile(function: F, fastmath: set[str]) -> F:
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    with suppress(RuntimeError):  # No cache folder is writable.
        compiled._cache = KernelCache(function)
    return cast(F, compiled)


def kernel(function: F) -> F:
    """Compile a function whose arithmetic keeps its written order."""
    return _compile(function, {"contract"})


def reduction(function: F) -> F:
    """Compile a function whose sums may be reordered, which lets them vectorise."""
    return _compile(function, {"contract", "reassoc"})


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_typing: Any, _address: Any) -> Any:
    """Ask for the cache line at an address. It is a hint, and never faults."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        flag, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        shape = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        call = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(call, [builder.inttoptr(arguments[0], pointer), flag(0), flag(2), flag(1)])

    return types.void(types.uintp), generate


@kernel
def warm_up() -> None:
    """The first call of any kernel makes Numba load the rest of itself."""


def optional(vector: Floats | None) -> Floats:
    """An absent vector as an empty one, so that a kernel compiles once for both."""
    return _ABSENT if vector is None else vector

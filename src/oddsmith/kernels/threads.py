"""A thread pool for kernels that release the GIL. It survives a fork, which OpenMP does not."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from itertools import count
from numbers import Integral
from operator import add
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from oddsmith import cgroups
from oddsmith.errors import ParameterError

T = TypeVar("T")
R = TypeVar("R")


def thread_count(n_jobs: int | None = None) -> int:
    """The threads to use. Negative values count back from all cores, as in joblib."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = min([cores or 1, *_quotas()])
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ParameterError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))


@cache
def _quotas() -> list[int]:
    return list(cgroups.cpu_quotas())


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=size, thread_name_prefix="oddsmith")


@cache
def _blas_owner() -> threading.Lock:
    return threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, found only once it is loaded.

    return ThreadpoolController().select(user_api="blas")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_blas_owner.cache_clear)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS off the cores that our threads use.

    The limit is process-wide and overlapping limits leave it stuck, so only one caller owns it.
    """
    owner = _blas_owner()
    if not owner.acquire(blocking=False):
        yield
        return
    limited = []
    try:
        for library in _blas().lib_controllers:  # `limit` would take as long as a small fit's pass.
            if (threads := library.get_num_threads()) not in (1, None):
                limited.append((library, threads))
                library.set_num_threads(1)
        yield
    finally:
        for library, threads in reversed(limited):
            library.set_num_threads(threads)
        owner.release()


def run_in_order(
    function: Callable[[T], R], items: Sequence[T], consume: Callable[[R], None], threads: int
) -> None:
    """Apply `function` on several threads, and hand the results to `consume` in item order."""
    tickets, lock = count(), threading.Lock()
    waiting: dict[int, R] = {}
    failures: dict[int, BaseException] = {}
    consumed = 0

    def work() -> None:
        nonlocal consumed
        while not failures and (index := next(tickets)) < len(items):
            try:
                waiting[index] = function(items[index])
                with lock:
                    while consumed in waiting:
                        consume(waiting.pop(consumed))
                        consumed += 1
            except BaseException as error:
                failures[index] = error

    with single_threaded_blas():
        spare = range(min(threads, len(items)) - 1)
        helpers = [_pool(threads - 1).submit(copy_context().run, work) for _ in spare]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if failures:
        raise failures[min(failures)]


def sum_in_order(function: Callable[[T], R], items: Sequence[T], threads: int) -> R:
    """The sum of the results, whose rounding does not depend on the threads."""
    total: list[R] = []

    def take(part: R) -> None:
        total.append(add(total.pop(), part) if total else part)

    run_in_order(function, items, take, threads)
    return total[0]


def map_in_order(
    function: Callable[[T], R], items: Sequence[T], threads: int, most_held: int = sys.maxsize
) -> Iterator[R]:
    for first in range(0, len(items), most_held):
        results: list[R] = []
        run_in_order(function, items[first : first + most_held], results.append, threads)
        yield from results

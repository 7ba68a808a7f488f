"""How much memory the data may take, which decides whether it is streamed."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oddsmith import cgroups
from oddsmith.errors import ParameterError

VARIABLE = "ODDSMITH_MEMORY"

_COMFORTABLE = 2 << 30
_RESERVED = 400 << 20  # For code that is not loaded yet, the compiler and the samples.
_ROOMY = 768 << 20
_LEAST = 32 << 20
_UNKNOWN = 4 << 30
_M_ARENA_MAX = -8  # From malloc.h.


def allowed_bytes() -> int:
    """What the user has set, or else half of what is free under every cap on this process."""
    if text := os.environ.get(VARIABLE):
        return _size(text)
    free = min([*_free_on_machine(), *_cgroup_caps(), *_free_under_rlimits()], default=_UNKNOWN)
    return max((free - _RESERVED) // 2, _LEAST)


def obtainable_bytes() -> int:
    """The most that this process could still get, swap included."""
    swap = sum(_kilobytes("/proc/meminfo", "SwapFree"))
    resident = [free + swap for free in (*_free_on_machine(), *_cgroup_caps())]
    return min([*resident, *_free_under_rlimits()], default=sys.maxsize)


def comfortable_bytes() -> int:
    """Long data that needs more is streamed even if it would fit."""
    return allowed_bytes() if os.environ.get(VARIABLE) else min(allowed_bytes(), _COMFORTABLE)


def chunk_share() -> float:
    """How much of the usual size chunks take. Small ones cost time, and spare memory."""
    return min(max(allowed_bytes() / _ROOMY, 0.25), 1.0)


def caps_address_space() -> bool:
    if sys.platform != "linux":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def spare_address_space() -> None:
    """Under a cap on it, stop the allocators from reserving about 1 GB that they never use.

    It affects the whole process, and must come before the libraries load, so it is for the command.
    """
    if not caps_address_space():
        return
    import ctypes

    with suppress(AttributeError):  # Not glibc, which reserves 64 MB for each thread.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    os.environ.setdefault("_RJEM_MALLOC_CONF", "retain:false,narenas:1,background_thread:false")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _size(text: str) -> int:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)(?:i?b)?", text.strip().lower())):
        raise ParameterError(f"{VARIABLE} must be a size such as 500MB or 8GB, not `{text}`.")
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))


def _kilobytes(path: str, name: str) -> Iterator[int]:
    """An entry of one of Linux's tables, in bytes, if it is there."""
    with suppress(OSError):
        if found := re.search(rf"^{name}:\s*(\d+)".encode(), Path(path).read_bytes(), re.MULTILINE):
            yield int(found[1]) << 10


def _free_on_machine() -> Iterator[int]:
    yield from _kilobytes("/proc/meminfo", "MemAvailable")
    with suppress(AttributeError, ValueError, OSError):
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _cgroup_caps() -> list[int]:
    """What is left under the caps of this process's control groups."""
    used = next(_kilobytes("/proc/self/status", "RssAnon"), 0)
    return [cap - used for cap in cgroups.memory_caps()]


def _free_under_rlimits() -> Iterator[int]:
    if sys.platform == "win32":
        return
    import resource

    for kind, entry in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield cap - next(_kilobytes("/proc/self/status", entry), 0)

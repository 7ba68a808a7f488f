"""The limits that Linux's control groups put on this process, as a container or a job queue does.

joblib's `cpu_count` is slow to import, and misses a quota on any group but the topmost.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_ROOT = Path("/sys/fs/cgroup")


def memory_caps() -> Iterator[int]:
    """In bytes."""
    for folder in _folders("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            yield from _numbers(folder / name)


def cpu_quotas() -> Iterator[int]:
    """In cores, rounded up."""
    for folder in _folders("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            match [number for name in names for number in _numbers(folder / name)]:
                case [quota, period] if quota > 0:
                    yield math.ceil(quota / period)


def _folders(controller: str) -> Iterator[Path]:
    """This process's group and those above it. Version 1 names its controllers, and 2 does not."""
    with suppress(OSError):
        for names, group in re.findall(r"^\d+:(.*?):/(.*)$", _MEMBERSHIP.read_text(), re.M):
            if not names or controller in names.split(","):
                root = _ROOT / controller if names else _ROOT
                yield from (root / folder for folder in (Path(group), *Path(group).parents))


def _numbers(path: Path) -> list[int]:
    try:
        return [int(word) for word in path.read_text().split()]
    except (OSError, ValueError):  # No file, or "max".
        return []

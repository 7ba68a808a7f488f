"""Numba's cache of compiled kernels, made to survive a full disk and damaged files.

Numba writes its index before the code, so a failed write, or two processes that save at once, can
leave the index pointing to another signature's code or to an old version's. Each file of code
therefore says what it is, under a checksum. One that does not match is compiled again.
"""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


class KernelCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.stamp = self._impl.locator.get_source_stamp()
        for value in function.__globals__.values():  # An imported kernel is compiled into callers.
            cache = getattr(value, "_cache", None) if hasattr(value, "py_func") else None
            if isinstance(cache, KernelCache) and value.__module__ != function.__module__:
                self.stamp = self.stamp, cache.stamp
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, self.stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    def save(self, key: Any, data: Any) -> None:
        content = self._dump(((self._version, self._source_stamp, key), data))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # A damaged pickle can raise any.
            checksum, content = super().load(key)
            if checksum == zlib.crc32(content):
                label, data = pickle.loads(content)
                return data if label == (self._version, self._source_stamp, key) else None
        return None

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            return dict(super()._load_index())
        return {}

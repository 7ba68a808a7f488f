"""Temporary files. They have no name, so the system frees them however the process ends."""

import mmap
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

from oddsmith.errors import DataError

T = TypeVar("T")

_OPEN_FILES = Path("/proc/self/fd")
_ALIGNMENT = 64


class Spill:
    """Values on disk. Their arrays are mapped back, not copied, and unmapped once dropped."""

    def __init__(self) -> None:
        self._file, self._lock, self._end = _temporary(self), threading.Lock(), 0

    def put(self, value: T) -> Callable[[], T]:
        """Write the value, and give the function that reads it."""
        buffers: list[pickle.PickleBuffer] = []
        pieces = [memoryview(pickle.dumps(value, 5, buffer_callback=buffers.append))]
        pieces += [buffer.raw() for buffer in buffers]
        spans, size = [], 0
        with self._lock, _explained():
            start = _rounded(self._end, mmap.ALLOCATIONGRANULARITY)
            self._file.seek(start)
            for piece in pieces:
                self._file.write(bytes(_rounded(size, _ALIGNMENT) - size))
                size = _rounded(size, _ALIGNMENT) + self._file.write(piece)
                spans.append(slice(size - len(piece), size))
            self._file.flush()
            self._end = start + size
        return partial(self._get, start, spans)

    def _get(self, start: int, spans: list[slice]) -> Any:
        mapped = mmap.mmap(
            self._file.fileno(), spans[-1].stop, access=mmap.ACCESS_COPY, offset=start
        )
        pickled, *buffers = (memoryview(mapped)[span] for span in spans)
        return pickle.loads(pickled, buffers=buffers)  # Written by `put`, in this process.


class Copy:
    """Bytes that could be read only once, or only in order, as a file that has a `path`."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        nameless = _OPEN_FILES.is_dir()
        file = _temporary(self, tempfile.TemporaryFile if nameless else tempfile.NamedTemporaryFile)
        for piece in pieces:
            with _explained():
                file.write(piece)
                file.flush()
        self.path = _OPEN_FILES / str(file.fileno()) if nameless else Path(file.name)


def folder() -> str:
    """The usual temporary folder, unless that is memory and the user has not chosen it."""
    usual = tempfile.gettempdir()
    with suppress(OSError):
        in_memory = f" {usual} tmpfs ".encode() in Path("/proc/mounts").read_bytes()
        if in_memory and "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
            return "/var/tmp"
    return usual


def _temporary(owner: object, make: Callable[..., Any] = tempfile.TemporaryFile) -> IO[bytes]:
    with _explained():
        file: IO[bytes] = make(prefix="oddsmith-", dir=folder())
    weakref.finalize(owner, _discard, file)
    return file


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing fails to flush what is no longer needed.
        file.close()


def _rounded(size: int, step: int) -> int:
    return -(-size // step) * step


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot write temporary data in `{folder()}`: {error.strerror or error}. Streaming "
            "needs up to 16 bytes of disk for each cell. Free some, or set TMPDIR to another place."
        ) from error

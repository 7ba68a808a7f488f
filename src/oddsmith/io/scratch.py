"""Temporary files. On Linux they have no name, so it frees them however the process ends."""

import os
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from oddsmith.errors import DataError

_OPEN_FILES = Path("/proc/self/fd")
_OTHER_FILES = 200


class Copy:
    """Bytes that could be read only once, or only in order, as a file that has a `path`."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        if nameless := _OPEN_FILES.is_dir():
            file = temporary_file(self)
            self.path = _OPEN_FILES / str(file.fileno())
        else:
            with writing():
                handle, name = tempfile.mkstemp(prefix="oddsmith-", dir=folder())
            file, self.path = os.fdopen(handle, "wb"), Path(name)
            weakref.finalize(self, _discard, file, self.path)
        for piece in pieces:
            with writing():
                file.write(piece)
                file.flush()
        if not nameless:  # Windows lets no reader open a temporary file that is still open.
            file.close()


def allow_copies(count: int) -> None:
    """Each copy stays open, and the usual soft limit on open files is low."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < (wanted := count + _OTHER_FILES):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard % 2**63), hard))


def folder() -> str:
    """The usual temporary folder, unless that is memory and the user has not chosen it."""
    usual = tempfile.gettempdir()
    with suppress(OSError):
        in_memory = f" {usual} tmpfs ".encode() in Path("/proc/mounts").read_bytes()
        if in_memory and "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
            return "/var/tmp"
    return usual


def temporary_file(owner: object) -> IO[bytes]:
    """A file that lasts as long as its owner."""
    with writing():
        file = tempfile.TemporaryFile(prefix="oddsmith-", dir=folder())  # noqa: SIM115
    weakref.finalize(owner, _discard, file)
    return file


def _discard(file: IO[bytes], path: Path | None = None) -> None:
    with suppress(OSError):  # On a full disk, closing fails to flush what is no longer needed.
        file.close()
    if path is not None:
        with suppress(OSError):
            path.unlink()


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot write temporary data in `{folder()}`: {error.strerror or error}. Streaming "
            "needs up to 16 bytes of disk for each cell. Free some, or set TMPDIR to another place."
        ) from error

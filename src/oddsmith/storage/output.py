"""Files are written whole or not at all: to a temporary file, which then takes the name."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from glob import iglob
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TypeAlias

from oddsmith.errors import OddsmithError, OutputError, ParameterError

PathLike: TypeAlias = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ParameterError(f"A file's path is needed here, not a {type(path).__name__}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path's own raises on "~$book.json".


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of `inputs`, before work is spent."""
    target = as_path(path)
    with _explained(path):
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise OutputError(f"`{path}` is a folder. Give the name of a file.")
        if not target.parent.is_dir():
            raise OutputError(
                f"Cannot write `{path}`: there is no folder `{target.parent}`. Create it first."
            )
        if target.is_file() and any(_is_read(target, source) for source in inputs):
            raise OutputError(f"`{path}` is also an input, and would be lost. Choose another name.")
        if not os.access(target if target.exists() else target.parent, os.W_OK):
            raise OutputError(f"Cannot write `{path}`: permission denied. Choose another place.")


@contextmanager
def whole_file(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """A file to write to. Whatever was at `path` is kept unless the block ends without an error."""
    check_output(path, inputs)
    target = as_path(path)
    with _explained(path):
        is_stream = str(target).startswith(("/dev/std", "/dev/fd/"))
        if is_stream or (target.exists() and not target.is_file()):  # These are not replaced.
            with target.open("ab") as stream:
                yield stream
            return
        target = target.resolve()
        temporary = target.with_name(f".oddsmith-{os.urandom(6).hex()}.tmp")
        try:
            with temporary.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, temporary)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def write_whole(path: PathLike, content: str | bytes) -> None:
    """Write bytes, or text as UTF-8."""
    with whole_file(path) as file:
        file.write(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


def _is_read(target: Path, source: PathLike) -> bool:
    """Whether the source, which may be standard input, a pattern or a folder, has the target."""
    name, folders = str(as_path(source)), target.resolve().parents
    for found in [0] if name == "-" else chain([name], iglob(name, recursive=True)):  # noqa: PTH207
        with suppress(OSError):
            status = os.stat(found)  # noqa: PTH116
            if any(os.path.samestat(path.stat(), status) for path in (target, *folders)):
                return True
    return False


@contextmanager
def _explained(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (OddsmithError, BrokenPipeError):
        raise
    except OSError as error:
        raise OutputError(
            f"Cannot write `{path}`: {error.strerror or error}. Choose another place."
        ) from error

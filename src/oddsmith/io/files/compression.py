"""Compressed files and zip archives of one file."""

import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import PurePosixPath
from typing import IO, Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from oddsmith import limits
from oddsmith.errors import DataError, counted, listed
from oddsmith.io.files.content import Content, opened
from oddsmith.io.files.formats import Compression, damaged

SUFFIXES: dict[str, Compression] = {
    ".gz": "gzip",
    ".bz2": "bzip2",
    ".xz": "xz",
    ".zst": "zstd",
    ".zip": "zip",
}
_MODULES = {
    "gzip": "gzip",
    "bzip2": "bz2",
    "xz": "lzma",
    "zstd": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "[Content_Types].xml", "content.xml"}
_DAMAGE = (BadZipFile, zlib.error, EOFError, UnicodeError, NotImplementedError, OSError)
_PIECE = 1 << 22


def is_workbook(content: Content, name: str) -> bool:
    """A workbook is a zip archive too."""
    with (
        _explained(name, "zip or workbook"),
        opened(content) as file,
        ZipFile(file) as archive,
    ):
        return not _WORKBOOK_PARTS.isdisjoint(archive.namelist())


def most_unpacked(size: int) -> int:
    """Real tables seldom pack tighter than 100 to 1."""
    if 1000 * size < limits.MOST_UNPACKED_BYTES:
        return max(1000 * size, limits.MOST_TIGHTLY_PACKED_BYTES)
    return max(100 * size, limits.MOST_UNPACKED_BYTES)


def unpacked(content: Content, name: str, kind: Compression, most: int) -> Iterator[bytes]:
    with _explained(name, kind), opened(content) as file, _reader(file, name, kind) as stream:
        size = 0
        while piece := stream.read(_PIECE):
            if (size := size + len(piece)) > (limit := min(most, most_unpacked(file.tell()))):
                raise DataError(
                    f"{name} unpacks to more than {limit / 2**30:.3g} GB, the limit for data that "
                    "is packed so tightly. Unpack it first."
                )
            yield piece


@contextmanager
def packing(file: IO[bytes], kind: Compression | None, member: str) -> Iterator[IO[bytes]]:
    """A stream that writes to the file. Only a zip archive keeps the `member`'s name."""
    with ExitStack() as stack:
        if kind == "zip":
            archive = stack.enter_context(ZipFile(file, "w", ZIP_DEFLATED, compresslevel=3))
            file = stack.enter_context(archive.open(member, "w", force_zip64=True))
        elif kind == "gzip":  # Left alone, it would record the temporary file's name.
            file = stack.enter_context(_module(kind).GzipFile("", "wb", 3, file))
        elif kind:
            quick = {"preset": 1} if kind == "xz" else {}
            file = stack.enter_context(_module(kind).open(file, "wb", **quick))
        yield file


def _module(kind: Compression) -> Any:
    return import_module(_MODULES[kind])


def _reader(file: IO[bytes], name: str, kind: Compression) -> IO[bytes]:
    if kind != "zip":
        stream: IO[bytes] = _module(kind).open(file)
        return stream
    archive = ZipFile(file)
    members = [member for member in archive.infolist() if not _is_clutter(member)]
    if len(members) > 1:
        raise DataError(
            f"{name} holds {counted(len(members), 'file')}: "
            f"{listed([member.filename for member in members])}. Unpack it, and name one."
        )
    if not members:
        return io.BytesIO()
    if members[0].flag_bits & 1:
        raise DataError(f"{name} is encrypted. Unpack it with its password first.")
    try:
        return archive.open(members[0])
    except NotImplementedError as error:
        raise DataError(
            f"{name} is packed by a method that Python lacks. Unpack it first."
        ) from error


def _is_clutter(member: ZipInfo) -> bool:
    """Folders, and what macOS adds."""
    path = PurePosixPath(member.filename)
    return member.filename.endswith("/") or path.name.startswith("._") or path.name == ".DS_Store"


@contextmanager
def _explained(name: str, what: str) -> Iterator[None]:
    own = ("LZMAError", "ZstdError")  # By name, as their modules are loaded only when needed.
    try:
        yield
    except Exception as error:
        is_damage = isinstance(error, _DAMAGE) and not getattr(error, "errno", None)
        if not (is_damage or type(error).__name__ in own):
            raise
        raise damaged(name, what, error) from error

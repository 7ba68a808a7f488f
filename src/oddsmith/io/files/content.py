"""A file's bytes, on disk or in memory, and their text. All later steps read only UTF-8."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, TypeAlias

from oddsmith.errors import DataError
from oddsmith.io.files.reading_options import setting
from oddsmith.notices import warn

Content: TypeAlias = Path | bytes

HEAD_BYTES = 1 << 16
_SAMPLE_LINES = 1000


def opened(content: Content) -> IO[bytes]:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def head_of(content: Content) -> bytes:
    with opened(content) as stream:
        return stream.read(HEAD_BYTES)


@contextmanager
def text_of(content: Content, name: str, encoding: str = "utf-8") -> Iterator[IO[str]]:
    try:
        with io.TextIOWrapper(opened(content), encoding, newline="") as text:
            yield text
    except UnicodeError as error:
        raise DataError(
            f"{name} is not {encoding} text throughout. Save it as UTF-8, or name its "
            f"encoding with {setting('encoding')}."
        ) from error


def lines_of(content: Content, name: str) -> Iterator[str]:
    with text_of(content, name) as text:
        yield from (line.removeprefix("\ufeff") for line in text)


def encoding_of(content: Content, name: str, usual: str | None = None) -> str:
    """A few lines cannot tell legacy encodings apart, so the `usual` one then holds."""
    if not (sample := _beyond_ascii(content)):
        return "utf-8"
    import chardet

    if (encoding := chardet.detect(sample)["encoding"]) is None:
        raise DataError(f"{name} is not a table in a known format. Export it as CSV or Parquet.")
    if is_unicode(encoding):
        return encoding
    if usual is None:
        warn(
            f"{name} is not UTF-8, and was read as {encoding}. If its letters look wrong, set "
            f"{setting('encoding')}."
        )
    return usual or encoding


def is_unicode(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith("utf")


def _beyond_ascii(content: Content) -> bytes:
    """The first lines that are not plain ASCII, which tells nothing and may fill most of a file."""
    if (head := head_of(content)).count(0) > len(head) / 10:  # Characters are wider than bytes.
        return head
    with opened(content) as stream:
        pieces = iter(lambda: stream.read(HEAD_BYTES) + stream.readline(HEAD_BYTES), b"")
        lines = (line for piece in pieces if not piece.isascii() for line in piece.splitlines(True))
        return b"".join(islice((line for line in lines if not line.isascii()), _SAMPLE_LINES))

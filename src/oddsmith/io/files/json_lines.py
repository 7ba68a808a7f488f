"""JSON with an object for each row: one on each line, or all in an array."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import polars as pl

from oddsmith import limits
from oddsmith.errors import DataError
from oddsmith.io.files.content import Content, head_of, opened

_PIECE = 8 << 20
_SAMPLE_ROWS = 20
_NAN = re.compile(rb'": ?NaN(?=[,}\r\n])')  # Python writes it, though JSON has none.
_WAY_OUT = "Each line must hold one row, as an object with one type of value for each key."


def json_frames(content: Content, name: str, markers: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Runs of lines that are short enough to parse in little memory. An array cannot be cut."""
    is_array = head_of(content).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
    lines = 0
    numeric: set[str] = set()
    with opened(content) as stream:
        while piece := stream.read(-1 if is_array else _PIECE):
            rest = stream.readline(limits.MOST_FIELD_CHARACTERS)
            text = (piece + rest).removeprefix(codecs.BOM_UTF8)
            if b"NaN" in text:
                text = _NAN.sub(b'":null', text)
            if text.isspace():
                continue
            try:
                frame = _parsed(text, pl.read_json if is_array else pl.read_ndjson)
            except pl.exceptions.PolarsError as error:
                raise _fault(
                    [text] if is_array else text.splitlines(), lines, name, error
                ) from error
            if frame.height == 1 and all(dtype.is_nested() for dtype in frame.dtypes):
                raise DataError(f"{name} holds one JSON object, not a table. {_WAY_OUT}")
            lines += text.count(b"\n")
            frame = frame.with_columns(_marked_numbers(frame, text, ["", *markers], numeric))
            numeric.update(series.name for series in frame if series.dtype.is_numeric())
            yield frame


def _marked_numbers(
    frame: pl.DataFrame, text: bytes, markers: list[str], numeric: set[str]
) -> Iterator[pl.Series]:
    """One "NA" makes text of a key's numbers. Those in quotes are text on purpose."""
    for series in frame.select(pl.col(pl.String)):
        is_gap = series.is_in(markers)
        if not is_gap.any():
            continue
        values = series.set(is_gap, None).cast(pl.Float64, strict=False)
        if values.null_count() > series.null_count() + is_gap.sum():
            continue
        keys = (json.dumps(series.name, ensure_ascii=escaped) for escaped in (False, True))
        bare = rf"(?:{'|'.join(map(re.escape, set(keys)))}):\s*-?\d"
        if series.name in numeric or re.search(bare.encode(), text):
            yield values


def _parsed(text: bytes, read: Callable[..., pl.DataFrame]) -> pl.DataFrame:
    """Finding types in all rows is slow. Those of the first rows serve, if they lose no value."""
    with suppress(pl.exceptions.PolarsError):
        frame = read(io.BytesIO(text), infer_schema_length=_SAMPLE_ROWS)
        nulls = sum(series.null_count() for series in frame)
        written = nulls and text.count(b'":null') + text.count(b'": null')
        if text.count(b'":') - written == frame.height * frame.width - nulls:
            return frame
    return read(io.BytesIO(text), infer_schema_length=None)


def _fault(documents: list[bytes], lines_before: int, name: str, error: Exception) -> DataError:
    """Polars does not say where."""
    for line, document in enumerate(documents, lines_before):
        try:
            json.loads(document.strip() or b"{}")
        except (ValueError, RecursionError) as found:
            place = f"Line {line + getattr(found, 'lineno', 1):,} of {name}"
            return DataError(f"{place} is cut short, or is not JSON. {_WAY_OUT}")
    cause = str(error).partition("\n")[0][:200]
    return DataError(f"{name} cannot be read as a table ({cause}). {_WAY_OUT}")

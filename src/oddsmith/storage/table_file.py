"""Tables out, block by block: CSV or TSV that is safe in a spreadsheet, JSON, Parquet or Arrow."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from oddsmith.document.cells import defused
from oddsmith.document.formats import printable
from oddsmith.errors import DataError, ParameterError, listed
from oddsmith.io.files.compression import SUFFIXES, packing
from oddsmith.io.files.formats import Compression
from oddsmith.storage.output import as_path, whole_file

_TEXT = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": ",", "": ","}
_JSON_LINES = (".jsonl", ".ndjson")
_PARQUET = (".parquet", ".pq")
_ARROW = (".arrow", ".feather", ".ipc")
_PIECE_CELLS = 1 << 20


@dataclass(frozen=True)
class TableFile:
    """A file whose name gives its format and its compression. With no suffix, it is CSV."""

    path: str

    def __post_init__(self) -> None:
        name, compression = self._unpacked
        suffix = name.suffix.lower()
        if suffix not in (*_TEXT, *_JSON_LINES, *(() if compression else _PARQUET + _ARROW)):
            raise ParameterError(
                f"Cannot write a table as {as_path(self.path).name[len(name.stem) :]}. End the "
                "name in .parquet or .arrow, or in .csv, .tsv or .jsonl, perhaps followed by one "
                f"of {', '.join(SUFFIXES)}."
            )

    @property
    def _unpacked(self) -> tuple[Path, Compression | None]:
        path = as_path(self.path)
        compression = SUFFIXES.get(path.suffix.lower())
        return Path(path.stem if compression else path.name), compression

    def write(self, blocks: Iterable[pl.DataFrame]) -> int:
        """Write one or more blocks, whole or not at all, and count their rows."""
        n_rows = 0

        def counting() -> Iterator[pl.DataFrame]:
            nonlocal n_rows
            for block in blocks:
                n_rows += block.height
                yield block

        name, compression = self._unpacked
        suffix = name.suffix.lower()
        with whole_file(self.path) as file:
            if suffix in _PARQUET + _ARROW:
                _write_columns(counting(), file, suffix)
                return n_rows
            texts = (
                _pieces(counting(), _TEXT[suffix]) if suffix in _TEXT else _json_lines(counting())
            )
            with packing(file, compression, name.name if suffix else f"{name}.csv") as stream:
                for text in texts:
                    stream.write(text.encode())
        return n_rows


def print_table(blocks: Iterable[pl.DataFrame]) -> None:
    """CSV on standard output: UTF-8 in a file or pipe, and harmless text on a terminal."""
    for text in _pieces(blocks, ","):
        if sys.stdout.isatty():
            sys.stdout.write("\n".join(map(printable, text.split("\n"))))
            continue
        left = memoryview(text.encode())
        while left:  # An unbuffered stream may take only a part.
            left = left[sys.stdout.buffer.write(left) :]


def _json_lines(blocks: Iterable[pl.DataFrame]) -> Iterator[str]:
    for block in blocks:
        if odd := [s.name for s in block if "Binary" in str(s.dtype)]:
            raise DataError(f"JSON cannot hold the values of {listed(odd)}. Write a .parquet file.")
        for piece in block.iter_slices(_PIECE_CELLS // block.width + 1):
            yield piece.write_ndjson()


def _pieces(blocks: Iterable[pl.DataFrame], separator: str) -> Iterator[str]:
    with_header = True
    for block in blocks:
        if odd := [
            s.name for s in block if s.dtype.is_nested() or s.dtype in (pl.Binary, pl.Duration)
        ]:
            raise DataError(f"CSV cannot hold the values of {listed(odd)}. Write a .parquet file.")
        length = _PIECE_CELLS // block.width + 1
        for first in range(0, max(block.height, 1), length):
            piece = defused(block.slice(first, length))
            yield piece.write_csv(separator=separator, include_header=with_header)
            with_header = False


def _write_columns(blocks: Iterable[pl.DataFrame], file: BinaryIO, suffix: str) -> None:
    """Polars cannot append to such a file, so all blocks but the last wait on disk."""
    with TemporaryDirectory(prefix="oddsmith-") as folder:
        parts: list[pl.LazyFrame] = []
        for block in blocks:
            if parts:
                _sink(parts[-1], path := Path(folder, f"{len(parts)}.parquet"))
                parts[-1] = pl.scan_parquet(path, glob=False)
            parts.append(block.lazy())
        _sink(pl.concat(parts, how="vertical_relaxed"), file, suffix)


def _sink(table: pl.LazyFrame, file: Path | BinaryIO, suffix: str = ".parquet") -> None:
    try:
        if suffix in _ARROW:  # Many readers do not know Polars' own type for text.
            table.sink_ipc(file, compat_level=pl.CompatLevel.oldest())
        else:
            table.sink_parquet(file)
    except pl.exceptions.ComputeError as error:  # This is how Polars tells of a full disk.
        raise OSError(str(error).partition("\n")[0].rpartition("IO error: ")[2]) from error

"""Files, one or many, as a stream."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import polars as pl

from oddsmith.errors import DataError, listed
from oddsmith.io.files.content import opened
from oddsmith.io.files.delimited import read_delimited
from oddsmith.io.files.dialect import CsvDialect
from oddsmith.io.files.listing import Keys, with_keys
from oddsmith.io.files.opening import File
from oddsmith.io.files.reading_options import ReadOptions
from oddsmith.io.memory import chunk_share
from oddsmith.io.streaming.cutting import ByteRange, spans_of
from oddsmith.io.streaming.spill import Spill
from oddsmith.io.streaming.stream import Stream
from oddsmith.io.table import Table
from oddsmith.io.value_labels import ValueLabels
from oddsmith.notices import collecting, progress

CHUNK_CELLS = 1 << 23


@dataclass(frozen=True)
class _Cut:
    file: File
    header: Table
    chunks: list[Callable[[], Table]]
    kinds: dict[str, str]  # What each column holds, where the format says.


def stream_files(name: str, files: Sequence[File], options: ReadOptions) -> Stream:
    cuts: list[_Cut] = []
    kinds: dict[str, tuple[str, File]] = {}
    rows = cache(chunk_rows)  # Asking for the free memory costs as much as reading a small file.
    for file in files:
        with file.unchanged():
            progress(f"Scanning {file.name}")
            cuts.append(_keyed(_cut(file.plain(options, on_disk=True), options, rows)))
        _check_alike(cuts[0], cuts[-1], kinds)
    chunks = [chunk for cut in cuts for chunk in cut.chunks]
    return Stream(name, _header(cuts), chunks, partial(_check_unchanged, files))


def chunk_rows(width: int) -> int:
    """A power of two, as the row groups of Parquet files most often are."""
    return 1 << max(int(chunk_share() * CHUNK_CELLS / (width + 4)).bit_length() - 1, 4)


def _check_unchanged(files: Sequence[File]) -> None:
    for file in files:
        file.check()


def _cut(file: File, options: ReadOptions, rows: Callable[[int], int]) -> _Cut:
    if file.format == "workbook":
        table = file.table(options)
        return _Cut(file, table, [lambda: table], {})
    if file.format == "text":
        return _cut_text(file, options)
    if file.format == "parquet":
        return _cut_parquet(file, options, rows)
    frames = file.frames(options, rows)
    header, chunks = frames.chunks(options.notation(untyped=False), Spill().put)
    return _Cut(file, header, chunks, _kinds(header))


def _keyed(cut: _Cut) -> _Cut:
    if not (keys := cut.file.keys):
        return cut
    chunks = [partial(_keyed_chunk, read, keys) for read in cut.chunks]
    return replace(cut, header=with_keys(cut.header, keys), chunks=[*chunks])


def _keyed_chunk(read: Callable[[], Table], keys: Keys) -> Table:
    return with_keys(read(), keys)


def _header(cuts: Sequence[_Cut]) -> Table:
    """The first file's, with the value labels of all."""
    header = cuts[0].header
    labels: dict[str, ValueLabels] = {}
    for cut in cuts:
        for name, own in cut.header.notation.value_labels.items():
            labels[name] = labels[name] | own if name in labels else own
    return replace(header, notation=replace(header.notation, value_labels=labels))


def _check_alike(first: _Cut, other: _Cut, kinds: dict[str, tuple[str, File]]) -> None:
    ours, theirs, name = first.header, other.header, other.file.name
    extra = [column for column in theirs.names if not ours.has(column)]
    absent = [column for column in ours.names if not theirs.has(column)]
    if extra or absent or len(ours.names) != len(theirs.names):
        faults = [f"lacks {listed(absent)}"] * bool(absent) + [f"has {listed(extra)}"] * bool(extra)
        raise DataError(
            f"{name} has other columns than {first.file.name}: it "
            f"{' and '.join(faults) or 'repeats one'}. Mend it, or narrow the pattern."
        )
    if theirs.notation.untyped != ours.notation.untyped:
        raise DataError(f"{name} is in another format than {first.file.name}. Narrow the pattern.")
    for column, kind in other.kinds.items():
        earlier, source = kinds.setdefault(column, (kind, other.file))
        if kind != earlier:
            raise DataError(
                f"`{column}` holds {kind} in {name}, but {earlier} in {source.name}. Give it one "
                "type in every file."
            )


def _cut_parquet(file: File, options: ReadOptions, rows: Callable[[int], int]) -> _Cut:
    schema, size = file.parquet_shape
    step = rows(len(schema))
    chunks = [partial(_parquet_chunk, file, options, at, step) for at in range(0, size or 1, step)]
    header = file.parquet_table(pl.DataFrame(schema=schema), options)
    return _Cut(file, header, [*chunks], _kinds(header))


def _kinds(header: Table) -> dict[str, str]:
    dtypes = {name: header.series(at).dtype for at, name in enumerate(header.names)}
    return {name: _kind(dtype) for name, dtype in dtypes.items() if dtype != pl.Null}


def _kind(dtype: pl.DataType) -> str:
    if dtype.is_numeric() or dtype.is_temporal():
        return "numbers" if dtype.is_numeric() else "dates or times"
    return "booleans" if dtype == pl.Boolean else "text"


def _parquet_chunk(file: File, options: ReadOptions, first: int, length: int) -> Table:
    with file.unchanged(), file.scan() as query:
        frame = query.slice(first, length).collect()
    table = file.parquet_table(frame, options)
    return replace(table, locate=lambda row: f"row {first + row} of {file.name}")


def _cut_text(file: File, options: ReadOptions) -> _Cut:
    dialect, spans = file.dialect(options), []
    with opened(file.content) as stream:
        for span in spans_of(stream, dialect):
            progress(f"Scanning {file.name}: {span.stop / max(file.size, 1):.0%}")
            spans.append(span)
    dialect = replace(dialect, first_line=1, columns=tuple(range(len(dialect.names))))
    header = read_delimited(b"", dialect)
    if any(name == f"Unnamed: {at}" for at, name in enumerate(dialect.names)):
        with collecting():  # An unnamed column counts if the first chunk has values in it.
            names = _text_chunk(file, replace(dialect, columns=None), spans[0]).names
        columns = tuple(at for at, name in enumerate(dialect.names) if name in names)
        dialect, header = replace(dialect, columns=columns), replace(header, names=names)
    return _Cut(file, header, [partial(_text_chunk, file, dialect, span) for span in spans], {})


def _text_chunk(file: File, dialect: CsvDialect, span: ByteRange) -> Table:
    dialect = replace(dialect, lines_before=span.lines_before, ends_file=span.stop == file.size)

    def read() -> Table:
        return read_delimited(file.read(span.start, span.stop), dialect)

    # A profile keeps places, and they must not keep the chunk's text.
    return replace(read(), locate=lambda row: collecting()(read)().locate(row))

"""Finding out how a text file is written, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from oddsmith import limits
from oddsmith.errors import DataError
from oddsmith.io.files import grid
from oddsmith.io.files.content import Content, is_unicode, lines_of
from oddsmith.io.files.grid import Record
from oddsmith.io.files.header import Header
from oddsmith.io.files.marks import with_mark
from oddsmith.io.files.reading_options import ReadOptions, setting
from oddsmith.io.notation import Notation

_SEPARATORS = "\t;|,"  # A tie goes to the earlier: commas also occur in numbers and in text.
_END_BLANKS = re.compile(r"(?<! ) +(?=[\r\n]*$)")
_SAMPLE_CHARACTERS = 1 << 18
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class CsvDialect:
    name: str  # The file, for a message.
    separator: str
    notation: Notation
    header: Header
    names: tuple[str, ...]
    numeric: tuple[int, ...]  # The columns that start with numbers.
    first_line: int  # Where the data starts.
    plain: bool  # Polars can read the file as it is.
    # For a chunk of the file:
    lines_before: int = 0
    ends_file: bool = True
    columns: tuple[int, ...] | None = None  # Those to keep. None: all with a name or a value.


def sniff(content: Content, name: str, options: ReadOptions) -> CsvDialect:
    lines = _first_lines(content, name, options.header_line or 0)
    declared = re.fullmatch(r'"?sep=(.)"?[\r\n]+', lines[0]) if lines else None
    if declared:
        lines[0] = "\n"
    separator = options.separator or (declared[1] if declared else _separator(lines, name, options))
    records = list(records_in(lines, separator, name, strict=False))
    header, body = Header.of(records, name, options)
    titles = header.titles
    widths = Counter(len(cells) for _, cells in body[:-1] or body)
    width = widths.most_common(1)[0][0] if body else 0
    if titles and width == len(titles) + 1 and all(cells[-1] for _, cells in body[:10]):
        header = replace(header, titles=_above_row_names(titles, body, name))
    elif titles and titles[0] == "#" and separator == " " and 0 < width == len(titles) - 1:
        header = replace(header, titles=titles[1:])  # As numpy.savetxt writes it.
    elif titles and any(any(cells[len(titles) :]) for _, cells in body):
        width = 0  # Reading names the first row that is too long.
    text, names = "".join(lines), header.names(width, name, options)
    usual = (
        options.usual.decimal if options.usual and options.usual.separator == separator else None
    )
    notation = options.notation(untyped=True)
    notation = with_mark(notation, body, separator, lambda line: f"line {line} of {name}", usual)
    style = replace(
        header.style(names),
        separator=separator,
        decimal=("," if notation.decimal == "," else ".") if notation.decimal_known else None,
        encoding=None if is_unicode(options.encoding or "utf-8") else options.encoding,
    )
    return CsvDialect(
        name,
        separator,
        replace(notation, style=style),
        header,
        tuple(names),
        tuple(grid.numeric_columns(body, options)),
        body[0][0] if body else len(lines) + 1,
        plain=separator != " "
        and f'{separator} "' not in text
        and not re.search(r"\r(?!\n)", text),
    )


def _above_row_names(titles: list[str], body: list[Record], name: str) -> list[str]:
    """R's write.table gives its row names no header cell. Any other shortfall is a fault."""
    firsts = [cells[0] for _, cells in body]
    counting = all(map(str.isdecimal, firsts)) and sorted(firsts, key=int) == firsts
    if (
        len(set(firsts)) < len(firsts)
        or len(firsts) < 3
        or not (counting or firsts[0][:1].isalpha())
    ):
        raise ragged(body[0][0], len(titles) + 1, len(titles), name)
    return ["", *titles]


def ragged(line: int, found: int, expected: int, name: str) -> DataError:
    return DataError(
        f"Line {line:,} of {name} has {found} fields, but the header has {expected}. Mend the "
        f"line, and put quotes around text that holds the separator; or check "
        f"{setting('separator')} and {setting('header_line')}."
    )


def _first_lines(content: Content, name: str, header_line: int) -> list[str]:
    lines, size = [], 0
    for line in lines_of(content, name):
        lines.append(line)
        size += len(line)
        if len(lines) > header_line + (_SAMPLE_ROWS if size < _SAMPLE_CHARACTERS else 10):
            break
    return lines


def _separator(lines: list[str], name: str, options: ReadOptions) -> str:
    """The one that cuts most rows into the same number of fields."""

    def regularity(separator: str) -> int:
        if not any(separator in line for line in lines):
            return 0
        widths = Counter(
            len(cells) for _, cells in records_in(lines, separator, name, strict=False)
        )
        rows = max((rows for width, rows in widths.items() if width > 1), default=0)
        return rows if rows >= widths[1] / 2 else 0

    usual = options.usual and options.usual.separator
    rows = {mark: regularity(mark) for mark in dict.fromkeys((usual or "") + _SEPARATORS)}
    spaced, best = rows.pop(" ", 0), max(rows, key=rows.__getitem__)
    if not rows[best] and options.usual and lines and lines[0].strip() in options.usual.header:
        return best  # One column, whatever spaces its name and its numbers hold.
    if (usual == " " and spaced > rows[best]) or _is_spaced(lines, name, best, rows[best]):
        return " "
    return best if rows[best] else ","


def _is_spaced(lines: list[str], name: str, rival: str, rival_rows: int) -> bool:
    """Whether runs of blanks set the columns apart. Text has spaces too, so this asks for more."""
    if rival_rows and rival != "\t" and rival in lines[0]:
        return False
    if rival_rows and rival == "\t":  # A title and a footnote have spaces, and no tabs.
        tabbed = [at for at, line in enumerate(lines) if "\t" in line]
        is_header = not any(map(grid.NUMBER.fullmatch, lines[tabbed[0]].split()))
        lines = lines[tabbed[0] if is_header else 0 : tabbed[-1] + 1]
    rows = [cells for _, cells in records_in(lines, " ", name, strict=False)]
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    if width < 2 or count < 0.9 * (len(rows) - 1):
        return False
    if rival_rows and rival == "\t":
        is_padded = re.search(r"\d  +[-.\d]", lines[-1]) is not None
        return count == len(rows) and (count > rival_rows or is_padded)
    if rival_rows:  # Commas may be decimal marks, or stand in quoted text.
        cells = (cell for cells in rows[:5] for cell in cells if "," in cell and " " not in cell)
        return rival == "," and count > rival_rows and all(map(grid.NUMBER.fullmatch, cells))
    has_numbers = any(map(grid.NUMBER.fullmatch, rows[-1]))
    return len(rows[0]) > 1 and (has_numbers or width > 2 or count >= 20 or '" "' in lines[0])


def records_in(
    lines: Iterable[str], separator: str, name: str, *, strict: bool, first_line: int = 1
) -> Iterator[Record]:
    """The rows that are not blank, each with the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MOST_FIELD_CHARACTERS))
    if separator == " ":  # Any run of blanks is one separator.
        lines = (_END_BLANKS.sub("", line.replace("\t", " ")) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield line, stripped
            line = first_line + reader.line_num
    except csv.Error as error:
        raise DataError(
            f"The row that starts on line {line:,} of {name} has a quote that is not closed "
            f'properly ({error}). Mend it: a quote within quoted text is written "".'
        ) from error

"""The files of a pattern or a folder, and the columns that their `key=value` folders hold."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import polars as pl

from oddsmith.errors import DataError
from oddsmith.io.files.content import head_of
from oddsmith.io.table import Table

Keys: TypeAlias = Mapping[str, pl.Series]  # Each of one value.

_KEY = re.compile(r"([^=]+)=(.*)")
_BOOKKEEPING = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*|_temporary")
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_NULL = "__HIVE_DEFAULT_PARTITION__"


def matching_files(pattern: str) -> dict[str, Keys]:
    """With part2 before part10. A name that exists is no pattern."""
    expanded = os.path.expanduser(pattern)  # noqa: PTH111
    root = Path(expanded)
    if pattern not in ("", "-") and root.is_dir():
        paths = _parts_of(root, pattern)
    elif os.path.lexists(expanded) or glob.escape(expanded) == expanded:
        return {pattern: {}}
    else:
        root = Path(*takewhile(lambda part: glob.escape(part) == part, root.parts))
        paths = list(dict.fromkeys(_matches(expanded, root)))
    if not paths:
        return {pattern: {}}
    _refuse_logged_table(root)
    paths.sort(key=_natural_order)
    if _KEY.fullmatch(root.name) and _is_parquet(paths[0]):  # One partition of a larger table.
        root = next(folder for folder in root.parents if not _KEY.fullmatch(folder.name))
    return dict(zip(map(str, paths), _keys([p.relative_to(root) for p in paths]), strict=True))


def with_keys(table: Table, keys: Keys) -> Table:
    """Some writers keep a key's column in the files too."""
    added = {name: value for name, value in keys.items() if name not in table.names}
    if not added:
        return table
    column = partial(_column, len(table.names), table.size, list(added.values()))
    return replace(
        table,
        names=[*table.names, *added],
        series=partial(column, table.series),
        text=table.text and partial(column, table.text),
    )


def _column(width: int, size: int, values: list[pl.Series], own: Any, position: int) -> Any:
    return own(position) if position < width else values[position - width].new_from_index(0, size)


def _matches(pattern: str, root: Path) -> Iterator[Path]:
    for path in map(Path, glob.glob(pattern, recursive=True)):  # noqa: PTH207
        if any(map(_BOOKKEEPING.fullmatch, path.relative_to(root).parts)):
            continue
        if not path.is_dir():
            yield path
        elif _KEY.fullmatch(path.name):
            yield from _walk(path)


def _walk(folder: Path) -> Iterator[Path]:
    """Hive and Spark mark what is no data with a leading underscore or dot."""
    for path in folder.iterdir():
        if path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name):
            continue
        yield from _walk(path) if path.is_dir() else [path]


def _parts_of(folder: Path, name: str) -> list[Path]:
    """Any other folder may hold files that do not belong together, as train.csv and test.csv."""
    paths: list[Path] = []
    is_output = (folder / "_SUCCESS").exists()
    for path in _walk(folder):
        if not (is_output or _KEY.fullmatch(path.parent.name) or _is_parquet(path)):
            paths = []
            break
        paths.append(path)
    if not paths:
        raise DataError(
            f"`{name}` is a folder, and not one of Parquet parts. Name a file in it, or a pattern "
            f"such as `{name.rstrip('/')}/*.csv`."
        )
    return [path for path in paths if path.stat().st_size] or paths


def _is_parquet(path: Path) -> bool:
    return path.is_file() and head_of(path).startswith(b"PAR1")


def _refuse_logged_table(root: Path) -> None:
    for log, kind in _LOGS.items():
        if (root / log).is_dir():
            raise DataError(
                f"`{root}` is a {kind} table, whose files also hold rows that were since changed "
                "or deleted. Read it with its own library, and pass the frame or export it."
            )


def _keys(paths: Sequence[Path]) -> list[Keys]:
    found = [
        {unquote(key[1]): unquote(key[2]) for key in map(_KEY.fullmatch, p.parent.parts) if key}
        for p in paths
    ]
    names = dict.fromkeys(name for keys in found for name in keys)
    columns = {name: _typed(name, [keys.get(name, _NULL) for keys in found]) for name in names}
    return [{name: columns[name][at : at + 1] for name in keys} for at, keys in enumerate(found)]


def _typed(name: str, texts: list[str]) -> pl.Series:
    """Numbers or booleans, if all values are. With a leading zero, digits are a code."""
    text = pl.Series(name, [None if t in (_NULL, "") else t for t in texts], pl.String)
    if text.str.contains(r"^(?i:true|false)$").all():
        return text.str.to_lowercase() == "true"
    if text.str.contains(r"^-?(0|[1-9][0-9]{0,17})(\.[0-9]+([eE][-+]?[0-9]+)?)?$").all():
        return text.cast(pl.Float64 if text.str.contains(".", literal=True).any() else pl.Int64)
    return text


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), str(path)

"""A SELECT in stages. A value that is needed twice becomes a column of the earliest stage that can
compute it, and is passed on for as long as a later one needs it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from oddsmith.errors import ExportError, listed
from oddsmith.storage.export.dialects import SqlDialect

LINE_BREAK = "\0"  # No name or literal holds it, so indenting cannot change one.
_LONGEST_NAME = 56  # Bytes. PostgreSQL keeps 63.
_WIDEST_CARRIED = 110
_DEEPEST = 8  # SQLite's parser gives up on deeply nested brackets.


@dataclass(frozen=True)
class Sql:
    """An expression that can stand as an operand, with the quoted columns that it reads."""

    text: str
    columns: frozenset[str] = frozenset()
    depth: int = 0


def combined(text: str, parts: Sequence[Sql]) -> Sql:
    columns = frozenset[str]().union(*(part.columns for part in parts))
    return Sql(text, columns, 1 + max((part.depth for part in parts), default=0))


class Query:
    def __init__(self, dialect: SqlDialect, table: Sequence[str], names: Iterable[str]) -> None:
        """`names` are the table's columns that will be read."""
        self.dialect = dialect
        self._table = ".".join(map(dialect.quoted, table))
        taken, self._prefix = [name.lower() for name in (*table, *names)], "s"
        while any(name.startswith(self._prefix) and name[-1].isdigit() for name in taken):
            self._prefix += "_"
        self._taken = {name.casefold() for name in taken}
        self._stages: dict[str, int] = {}  # Where each column first stands. The table is stage 0.
        self._stored: dict[str, Sql] = {}

    def column(self, name: str) -> Sql:
        if name != self.dialect.output_name(name):
            raise ExportError(
                f"In {self.dialect.name}, no column can be called `{name}`. Rename it to "
                f"`{self.dialect.output_name(name)}`, and fit again."
            )
        return self._reference(self.dialect.quoted(name), 0)

    def stored(self, value: Sql, title: str | None = None) -> Sql:
        """The value as a column of its own, unless it is as cheap to repeat."""
        if not (value.depth and value.columns):
            return value
        name = f"{self._prefix}{len(self._stored) + 1}" if title is None else self._free(title)
        self._stored[name] = value
        return self._reference(name, 1 + max(self._stages[column] for column in value.columns))

    def shallow(self, value: Sql) -> Sql:
        return self.stored(value) if value.depth >= _DEEPEST else value

    def select(self, outputs: Mapping[str, Sql]) -> str:
        needed = {column for value in outputs.values() for column in value.columns}
        last = max((self._stages[column] for column in needed), default=0)
        if last > self.dialect.most_stages:
            raise ExportError(
                f"The query needs {last} stages, and {self.dialect.name} allows "
                f"{self.dialect.most_stages}. Fit a model with fewer terms, or export to ONNX."
            )
        order = {column: position for position, column in enumerate(self._stages)}
        stages = []
        for stage in range(last, 0, -1):
            columns = sorted(needed, key=order.__getitem__)
            new = {name: self._stored[name] for name in columns if self._stages[name] == stage}
            lines = [f"{value.text} AS {name}" for name, value in new.items()]
            carried = [f"t.{name}" for name in columns if name not in new]
            body = f"{self._select(lines, stage - 1, '  ', carried)} {self.dialect.fence}".rstrip()
            stages.append(f"{self._source(stage)} AS (\n{body}\n)")
            needed = needed.difference(new).union(*(value.columns for value in new.values()))
        names = (self.dialect.quoted(self.dialect.output_name(name)) for name in outputs)
        lines = [f"{v.text} AS {name}" for name, v in zip(names, outputs.values(), strict=True)]
        head = f"WITH {', '.join(reversed(stages))}\n" if stages else ""
        return head + self._select(lines, last, "")

    def _free(self, title: str) -> str:
        """A quoted name of letters, digits and underscores, which no other column has."""
        stem = re.sub(r"\W+", "_", title).strip("_")
        name = stem = stem.encode()[:_LONGEST_NAME].decode(errors="ignore")
        copy = 1
        while name.casefold() in self._taken:
            name = f"{stem}_{(copy := copy + 1)}"
        self._taken.add(name.casefold())
        return self.dialect.quoted(name)

    def _reference(self, name: str, stage: int) -> Sql:
        # SQLite takes an unknown name in quotes for text, but not after a table's name.
        self._stages.setdefault(name, stage)
        return Sql(f"t.{name}", frozenset([name]))

    def _source(self, stage: int) -> str:
        return f"{self._prefix}tage{stage}" if stage else self._table

    def _select(
        self, lines: Sequence[str], source: int, indent: str, carried: Sequence[str] = ()
    ) -> str:
        """The columns that are only `carried` on come last, several to a line."""
        if (count := len(lines) + len(carried)) > self.dialect.most_columns:
            raise ExportError(
                f"The query needs {count:,} columns at once, and {self.dialect.name} allows "
                f"{self.dialect.most_columns:,}. Fit a model with fewer terms, or export to ONNX."
            )
        packed: list[str] = []
        for name in carried:
            if packed and len(packed[-1]) + len(name) < _WIDEST_CARRIED:
                packed[-1] += f", {name}"
            else:
                packed.append(name)
        columns = ",\n".join(f"{indent}  {line}" for line in (*lines, *packed))
        columns = columns.replace(LINE_BREAK, f"\n{indent}    ")
        return f"{indent}SELECT\n{columns}\n{indent}FROM {self._source(source)} AS t"


def check_distinct(names: Iterable[str], dialect: SqlDialect) -> None:
    """Refuse columns that the database would take for one."""
    groups = defaultdict(list)
    for name in names:
        spelled = dialect.output_name(name).encode()[: dialect.longest_name]
        groups[spelled if dialect.exact_case else spelled.lower()].append(name)
    if alike := next((group for group in groups.values() if len(group) > 1), None):
        raise ExportError(
            f"In {dialect.name}, the columns {listed(alike)} would have the same name. Rename one."
        )

"""What differs between databases. SQLGlot quotes all text, and translates the patterns.

A pattern is SQL in which {0}, {1} and so on stand for its arguments.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any

from oddsmith.errors import ExportError, ParameterError, require, suggestion

_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "=",
    "not_equal": "<>",
}
_ALIKE = ("sqrt", "sign", "floor", "ceil", "sin", "cos", "tanh")

# In DuckDB's dialect.
PATTERNS: Mapping[str, str] = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "negative": "(-({0}))",
    "power": "POWER({0}, {1})",
    "log": "LN({0})",
    "exp": "CASE WHEN {0} < -700 THEN 0 ELSE EXP({0}) END",  # PostgreSQL refuses to underflow.
    "absolute": "ABS({0})",
    "arcsinh": "ASINH({0})",
    "minimum": "CASE WHEN {0} < {1} THEN {0} WHEN {0} >= {1} THEN {1} END",
    "maximum": "CASE WHEN {0} > {1} THEN {0} WHEN {0} <= {1} THEN {1} END",
    **{name: f"{name.upper()}({{0}})" for name in _ALIKE},
    **{
        name: f"CAST(CASE WHEN {{0}} {sign} {{1}} THEN 1 ELSE 0 END AS DOUBLE)"
        for name, sign in _COMPARISONS.items()
    },
    "fill": "COALESCE({0}, {1})",
    "is_missing": "CAST(CASE WHEN {0} IS NULL THEN 1 ELSE 0 END AS DOUBLE)",
    "provided": "CASE WHEN ABS({1}) < 1e308 THEN {0} END",
    "unless": "CASE WHEN {1} = 0 THEN {0} END",
    "double": "CAST({0} AS DOUBLE)",
    "number": "NULLIF(CAST({0} AS DOUBLE), CAST('NaN' AS DOUBLE))",
    "text": "CAST({0} AS TEXT)",
    "trim": "TRIM({0}, ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))",
    "key": "LOWER({0})",
}
# As every dialect has them. All operands are floats, so division needs no cast.
_VERBATIM = {"divide": "({0} / {1})", "largest": "GREATEST({0})"}


@dataclass(frozen=True)
class SqlDialect:
    name: str
    own: Mapping[str, str] = field(default_factory=dict)  # Patterns in its own words.
    fence: str = ""  # Keeps a subquery's expressions from being copied into each place of use.
    most_columns: int = 10_000
    longest_name: int = 1_000  # Bytes, after which names are cut.
    exact_case: bool = False  # Whether quoted names can differ in case alone.

    def pattern(self, operation: str) -> str:
        own = self.own.get(operation) or _VERBATIM.get(operation)
        return own or _translated(PATTERNS[operation], self.name)

    def quoted(self, name: str) -> str:
        return self._spelled(_sqlglot().exp.to_identifier(_storable(name), quoted=True))

    def literal(self, value: object) -> str:
        if isinstance(value, float):  # With an exponent it is a float, and not a decimal.
            return text if "e" in (text := repr(float(value))) else f"{text}e0"
        exp = _sqlglot().exp
        if isinstance(value, str) and self.name == "tsql":
            return self._spelled(exp.National(this=_storable(value)))
        return self._spelled(exp.convert(_storable(value) if isinstance(value, str) else value))

    def _spelled(self, expression: Any) -> str:
        return str(expression.sql(dialect=self.name, copy=False))


# SQLite casts any text to some number. Text that is no number or date is made infinite instead,
# which leaves its row without a score.
_SQLITE = {
    "number": "CASE WHEN CAST({0} AS REAL) = {0} THEN CAST({0} AS REAL) "
    "WHEN LOWER(TRIM({0})) NOT IN ({1}) THEN 9e999 END",
    "date": "COALESCE(ROUND((JULIANDAY({0}) - 2440587.5) * 864e5) / 864e5, "
    "CASE WHEN LOWER(TRIM({0})) NOT IN ({1}) THEN 9e999 END)",
    "largest": "MAX({0})",
}
_EPOCH = {"date": "(CAST(EXTRACT(EPOCH FROM {0}) AS DOUBLE PRECISION) / 86400)"}
# A cast to TIMESTAMP reads a date or a wall-clock time in the session's zone, so it is only for
# what has a zone of its own. TIMESTAMPDIFF heeds the session's summer time, and `-` does not.
_SPARK = {
    "date": "(CASE WHEN TYPEOF({0}) = 'timestamp' OR CAST({0} AS STRING) RLIKE ':.*[-+A-Z]' "
    "THEN UNIX_MICROS(CAST({0} AS TIMESTAMP)) / 1e6 ELSE CAST(CAST({0} AS TIMESTAMP_NTZ) - "
    "CAST('1970-01-01' AS TIMESTAMP_NTZ) AS DECIMAL(20, 6)) END / 864e2)"
}
_MYSQL = {
    "number": "CAST({0} AS DOUBLE)",
    "date": "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0}) / 864e8)",
    "trim": r"REGEXP_REPLACE({0}, '\\A[ \\t\\r\\n\\u00a0]+|[ \\t\\r\\n\\u00a0]+\\z', '')",
    "key": "CAST(LOWER({0}) AS BINARY)",
}
_TSQL = {
    "number": "CAST({0} AS FLOAT)",
    "date": "(DATEDIFF_BIG(MICROSECOND, '1970-01-01', {0}) / 864e8)",
    "text": "CAST({0} AS NVARCHAR(4000))",
    "key": "LOWER({0}) COLLATE Latin1_General_100_BIN2",
}
_BIGQUERY = {
    "number": "IF(IS_NAN(CAST({0} AS FLOAT64)), NULL, CAST({0} AS FLOAT64))",
    "date": "(UNIX_MICROS(CAST({0} AS TIMESTAMP)) / 864e8)",
}
_SNOWFLAKE = {"date": "(CAST(DATE_PART(EPOCH_MICROSECOND, {0}) AS DOUBLE) / 864e8)"}

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        SqlDialect("duckdb", {"date": "(EPOCH({0}) / 86400)"}, most_columns=100_000),
        SqlDialect("sqlite", _SQLITE, "LIMIT -1 OFFSET 0", 2_000),
        SqlDialect("postgres", _EPOCH, "OFFSET 0", 1_664, 63, exact_case=True),
        SqlDialect("mysql", _MYSQL, "LIMIT 18446744073709551615", 4_096),
        SqlDialect("tsql", _TSQL, most_columns=4_096),
        SqlDialect("bigquery", _BIGQUERY),
        SqlDialect("snowflake", _SNOWFLAKE, exact_case=True),
        SqlDialect("redshift", _EPOCH, most_columns=1_600, longest_name=127),
        SqlDialect("spark", _SPARK),
        SqlDialect("databricks", _SPARK),
    )
}


def dialect_named(name: object) -> SqlDialect:
    key = {"postgresql": "postgres"}.get(str(name).lower(), str(name).lower())
    if key not in DIALECTS:
        raise ParameterError(f"There is no dialect `{name}`. {suggestion(name, DIALECTS)}")
    return DIALECTS[key]


def _sqlglot() -> ModuleType:
    return require("sqlglot", "export")


@cache
def _translated(pattern: str, dialect: str) -> str:
    sql = _sqlglot().transpile(pattern.format("_0_", "_1_"), read="duckdb", write=dialect)[0]
    return re.sub(r"_(\d)_", r"{\1}", sql)


def _storable(text: str) -> str:
    if "\0" in text:
        raise ExportError(f"SQL cannot hold the NUL character in {text!r}. Remove it, and refit.")
    return text

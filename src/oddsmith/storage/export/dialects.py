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
    "boolean": "{0}",  # A column, as something that can be cast to text.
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
    most_stages: int = 10_000
    is_lenient: bool = False  # Whether text that is no number or date becomes NULL, like a gap.
    comma: str = ", "  # Between the operands of `largest`.
    barred: str = ""  # Characters that no column's name can hold.

    def pattern(self, operation: str) -> str:
        own = self.own.get(operation) or _VERBATIM.get(operation)
        return own or _translated(PATTERNS[operation], self.name)

    def quoted(self, name: str) -> str:
        return self._spelled(_sqlglot().exp.to_identifier(_storable(name), quoted=True))

    def output_name(self, name: str) -> str:
        return name.translate(dict.fromkeys(map(ord, self.barred), "_"))

    def literal(self, value: object) -> str:
        if isinstance(value, bool) and self.name == "tsql":
            return f"CAST({value:d} AS BIT)"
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
    "trim": "TRIM({0}, CHAR(32, 9, 10, 13, 160))",
}
_EPOCH = {"date": "(CAST(EXTRACT(EPOCH FROM {0}) AS DOUBLE PRECISION) / 86400)"}
# A cast to TIMESTAMP reads a date or a wall-clock time in the session's zone, so it is only for
# what has a zone of its own. TIMESTAMPDIFF heeds the session's summer time, and `-` does not.
_SPARK = {
    "date": "(CASE WHEN TYPEOF({0}) = 'timestamp' OR CAST({0} AS STRING) RLIKE ':.*[-+A-Z]' "
    "THEN UNIX_MICROS(CAST({0} AS TIMESTAMP)) / 1e6 ELSE CAST(CAST({0} AS TIMESTAMP_NTZ) - "
    "CAST('1970-01-01' AS TIMESTAMP_NTZ) AS DECIMAL(20, 6)) END / 864e2)"
}
# Near 0 the closed forms cancel, and two terms of the series give 13 digits.
_HYPERBOLIC = {
    "tanh": "CASE WHEN ABS({0}) < 1e-3 THEN {0} * (1 - {0} * {0} / 3) "
    "WHEN ABS({0}) > 20 THEN SIGN({0}) ELSE 1 - 2 / (EXP(2 * {0}) + 1) END",
    "arcsinh": "CASE WHEN ABS({0}) < 1e-3 THEN {0} * (1 - {0} * {0} / 6) "
    "ELSE SIGN({0}) * LN(ABS({0}) + SQRT({0} * {0} + 1)) END",
}
# A cast reads 'oops' as 0 and '1,5' as 1, and the usual collations ignore case and accents.
_MYSQL = _HYPERBOLIC | {
    "number": "CASE WHEN CAST({0} AS CHAR) REGEXP "
    "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$' THEN CAST({0} AS DOUBLE) END",
    "text": "CAST({0} AS CHAR CHARACTER SET utf8mb4) COLLATE utf8mb4_bin",
    "date": "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0}) / 864e8)",
    "trim": r"REGEXP_REPLACE({0}, '\\A[ \\t\\r\\n\\xa0]+|[ \\t\\r\\n\\xa0]+\\z', '')",
}
_TSQL = {
    **{name: pattern.replace("LN(", "LOG(") for name, pattern in _HYPERBOLIC.items()},
    "largest": "(SELECT MAX(v) FROM (VALUES ({0})) AS g (v))",  # GREATEST came in SQL Server 2022.
    "number": "CAST({0} AS FLOAT)",
    "date": "(DATEDIFF_BIG(MICROSECOND, '1970-01-01', {0}) / 864e8)",
    "text": "CAST({0} AS NVARCHAR(4000)) COLLATE Latin1_General_100_BIN2",
}
_BIGQUERY = {
    "number": "IF(IS_NAN(CAST({0} AS FLOAT64)), NULL, CAST({0} AS FLOAT64))",
    "date": "(UNIX_MICROS(CAST({0} AS TIMESTAMP)) / 864e8)",
}
_REDSHIFT = _EPOCH | _HYPERBOLIC | {"boolean": "CAST({0} AS INTEGER)"}
_SNOWFLAKE = {"date": "(CAST(DATE_PART(EPOCH_MICROSECOND, {0}) AS DOUBLE) / 864e8)"}

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        SqlDialect("duckdb", {"date": "(EPOCH({0}) / 86400)"}, most_columns=100_000),
        SqlDialect("sqlite", _SQLITE, "LIMIT -1 OFFSET 0", 2_000),
        SqlDialect("postgres", _EPOCH, "OFFSET 0", 1_664, 63, exact_case=True),
        SqlDialect(
            "mysql",
            _MYSQL,
            "LIMIT 18446744073709551615",
            4_096,
            255,
            most_stages=62,
            is_lenient=True,
        ),
        SqlDialect("tsql", _TSQL, most_columns=4_096, longest_name=128, comma="), ("),
        SqlDialect("bigquery", _BIGQUERY, barred='!"$()*,./;?@[\\]^`{}~'),
        SqlDialect("snowflake", _SNOWFLAKE, exact_case=True),
        SqlDialect("redshift", _REDSHIFT, most_columns=1_600, longest_name=127),
        SqlDialect("spark", _SPARK, is_lenient=True),
        SqlDialect("databricks", _SPARK, is_lenient=True),
    )
}


def dialect_named(name: object) -> SqlDialect:
    key = {"postgresql": "postgres", "mariadb": "mysql"}.get(key := str(name).lower(), key)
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

"""A schema in words, for warnings, the command and the report."""

import unicodedata
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from oddsmith import limits
from oddsmith.design.columns import Category, Feature, Number
from oddsmith.design.schema import Schema
from oddsmith.errors import counted, listed
from oddsmith.notices import option, warn

_REASONS = {
    "identifier": "text that is seldom repeated, like a name or an identifier",
    "key": "whole numbers that seldom repeat, under the name of a key",
    "unnamed": "no name, like a saved row index",
    "empty": "no values",
    "one level": "only one level",
}
_EXPECTED = "Filled {} with what each row's other columns lead one to expect"
# What became of so many gaps: of one column, at the fit, and when scoring. The rest take the mean.
_GAPS = {
    "expected": ("filled with expected values", _EXPECTED, _EXPECTED),
    "multiple": ("imputed", "Filled {} by multiple imputation", _EXPECTED),
    "marginal": (
        "integrated out",
        "Integrated out {}, fitting the observed values by maximum likelihood",
        "Integrated out {}, scoring each row by its other columns",
    ),
    "level": (
        "kept as a level",
        "Kept {} as a level of their own",
        "Filled {} with the column's average effect",
    ),
}
_GAPS["own level"] = _GAPS["level"]
_MOST_COUNTED = 8
_ORDERS = {None: "", "dmy": ", day first", "mdy": ", month first"}


class ColumnNote(NamedTuple):
    column: str
    kind: str  # "number", "date", "category", "boolean" or "left out"
    treatment: str  # Empty for a number that was used as it is.


def column_notes(schema: Schema) -> list[ColumnNote]:
    """What was done with each column, in the table's order."""
    notes = {c.name: ColumnNote(c.name, "left out", _REASONS[c.reason]) for c in schema.left_out}
    for feature in schema.columns:
        steps = _steps(feature, schema)
        if feature.name in schema.marked:
            steps[-1] += f", and marked by {schema.marked[feature.name].name}"
        notes[feature.name] = ColumnNote(feature.name, _kind(feature), "; ".join(steps))
    return [notes[name] for name in schema.offered or notes if name in notes]


def _kind(feature: Feature) -> str:
    if isinstance(feature, Number):
        return "date" if feature.source == "date" else "number"
    return "boolean" if feature.source == "boolean" else "category"


def _steps(feature: Feature, schema: Schema) -> list[str]:
    if isinstance(feature, Category):
        steps = [f"{counted(len(feature.levels), 'level')}, base {feature.levels[0]}"]
        if feature.respelled:
            steps.append(f"{counted(feature.respelled, 'value')} in another case merged")
        fill = "the average of the levels"
    elif feature.source == "date":
        steps = [f"days since 1970-01-01{_ORDERS[feature.date_order]}"]
        if feature.written == "compact":
            steps.append("read as YYYYMMDD")
        day = min(max(round(feature.fill), -719_162), 2_932_896)  # The years 1 to 9999.
        fill = f"the mean, {date(1970, 1, 1) + timedelta(day)}"
    else:
        steps = ["read from text"] if feature.source == "text" else []
        if feature.written == "percent":
            steps.append("percentages as fractions, so 5% is 0.05")
        fill = f"the mean, {feature.fill:.6g}"
    fate = _GAPS[schema.on_gap][0] if schema.on_gap in _GAPS else f"filled with {fill}"
    return [*steps, f"{counted(feature.n_missing, 'gap')} {fate}"] if feature.n_missing else steps


def scoring_phrase(schema: Schema) -> str:
    """What becomes of {} missing values in new rows."""
    is_wide = schema.on_gap == "multiple" and schema.width > limits.MOST_FILLED_TERMS
    if schema.on_gap in _GAPS and not is_wide:
        return _GAPS[schema.on_gap][2]
    return "Filled {} with the training average"


def row_notes(schema: Schema) -> list[str]:
    """Sentences on the training rows that were dropped."""
    return dropped_notes(schema.rows_without_target, schema.rows_incomplete)


def dropped_notes(without_target: int, incomplete: int) -> list[str]:
    counts = {"with no target": without_target, "with a gap": incomplete}
    return [f"Dropped {counted(rows, 'row')} {why}." for why, rows in counts.items() if rows]


def left_out_notes(schema: Schema) -> list[str]:
    notes = []
    for reason, why in _REASONS.items():
        if names := [column.name for column in schema.left_out if column.reason == reason]:
            notes.append(f"Left out {listed(names)}: {why}.")
            if way := {"identifier": "categorical", "key": "features"}.get(reason):
                notes.append(f"To keep such a column, name it in {option(f'`{way}`', f'--{way}')}.")
    return notes


def with_counts(counts: Sequence[tuple[str, int]]) -> str:
    """Columns for a message: "`a` (12), `b` (3)"."""
    shown = [f"`{name}` ({count:,})" for name, count in counts[:_MOST_COUNTED]]
    if len(counts) > _MOST_COUNTED:
        shown.append(f"and {counted(len(counts) - _MOST_COUNTED, 'more column')}")
    return ", ".join(shown)


def aliased_note(names: Sequence[str], fate: str) -> str:
    subject = "is aliased: it is" if len(names) == 1 else "are aliased: each is"
    return f"{listed(names)} {subject} constant or a combination of earlier terms, and was {fate}."


def training_notes(schema: Schema) -> list[str]:
    """A note on what was done to columns, and one on any missing values and dropped rows."""
    groups = left_out_notes(schema) + _reading_notes(schema), _missing_notes(schema)
    return [" ".join(notes) for notes in groups if notes]


def announce(schema: Schema) -> None:
    for note in training_notes(schema):
        warn(note)


def _reading_notes(schema: Schema) -> list[str]:
    numbers, categories, notes = schema.numbers, schema.categories, []
    if dates := [feature.name for feature in numbers if feature.source == "date"]:
        notes.append(f"Used the dates in {listed(dates)} as numbers: days since 1970-01-01.")
    if texts := [feature.name for feature in numbers if feature.source == "text"]:
        notes.append(f"Read the text in {listed(texts)} as numbers.")
    if respelled := [(c.name, c.respelled) for c in categories if c.respelled]:
        notes.append(
            f"Merged spellings that differ only in case or outer spaces: {with_counts(respelled)}."
        )
    for category in categories:
        notes += lookalike_notes(category.levels, f"`{category.name}`")
    return notes


def lookalike_notes(levels: Sequence[str], owner: str) -> list[str]:
    """A sentence on the first two levels that a reader would take for one."""
    seen: dict[str, str] = {}
    for level in levels:
        look = " ".join(unicodedata.normalize("NFKC", level).lower().split()).removesuffix(".")
        look = look if look.isprintable() else "".join(filter(str.isprintable, look))
        if (first := seen.setdefault(look, level)) != level:
            return [
                f"In {owner}, {first!r} and {level!r} look alike, but were kept apart. If they "
                "mean the same, spell them the same."
            ]
    return []


def _missing_notes(schema: Schema) -> list[str]:
    notes = row_notes(schema)
    if missing := [(c.name, c.n_missing) for c in schema.columns if c.n_missing]:
        total = counted(sum(count for _, count in missing), "missing value")
        if schema.on_gap in _GAPS:
            notes.append(f"{_GAPS[schema.on_gap][1].format(total)}: {with_counts(missing)}.")
        else:
            notes.append(f"Filled {total} with the column's average: {with_counts(missing)}.")
            notes.append("A gap that takes the mean may leave the estimates biased.")
        if schema.on_gap == "mean":
            notes.append(
                f"Expected values are found for up to {limits.MOST_FILLED_TERMS} terms, and there "
                f"are {schema.width:,}."
            )
    if schema.missing_indicators:
        notes.append(
            f"Added {listed(term.name for term in schema.missing_indicators)} to mark them."
        )
    return notes

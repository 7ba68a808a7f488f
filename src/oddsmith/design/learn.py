"""Learning a schema. The rows are reached only through a profile that adds, chunk by chunk."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from oddsmith import limits
from oddsmith.design.columns import Category, Feature, LeftOut
from oddsmith.design.decide import Kind, column_kind, feature_of, is_key, missing_of
from oddsmith.design.describe import left_out_notes
from oddsmith.design.keys import is_named_like_key
from oddsmith.design.labels import check_weighted, no_rows
from oddsmith.design.profile import ColumnProfile, MissingCells, profile_column
from oddsmith.design.roles import Cases
from oddsmith.design.schema import Schema
from oddsmith.design.settings import ALLOWS_NAN, TermSettings
from oddsmith.design.target import LabelWeights
from oddsmith.design.terms.plain import MissingIndicator, plain_terms
from oddsmith.design.terms.term import Term
from oddsmith.errors import DataError, ParameterError, counted, listed
from oddsmith.io.inputs import Inputs
from oddsmith.io.notation import WEAK_MARKERS, Notation
from oddsmith.io.spelling import fold
from oddsmith.io.table import Table
from oddsmith.matrix.class_counts import are_sampling
from oddsmith.notices import option

FEWEST_MISSING = 20  # For a missing indicator. With fewer, it is often separated.
_UNNAMED = re.compile(r"\s*|Unnamed: \d+(\.\d+)?|__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True)
class ProfilePlan:
    """Which columns to profile, and on which rows. It needs only the table's names."""

    offered: tuple[str, ...]
    columns: tuple[str, ...]  # Those offered, less the unnamed ones.
    categorical: frozenset[str]
    missing: str
    marks_gaps: bool
    has_gap_levels: bool
    notation: Notation
    from_array: bool
    weight_kind: str
    as_text: frozenset[str] = frozenset()
    complete: tuple[Feature, ...] | None = None  # Only rows that miss none of these count.
    is_null: bool = False  # Whether the intercept alone was asked for.
    keys: frozenset[str] = frozenset()  # The columns that may be keys, by their names.
    marker_labels: tuple[str, ...] = ()  # As in `Table`.
    is_batch: bool = False  # Later rows may hold what these lack.

    @classmethod
    def of(cls, table: Table, inputs: Inputs, options: TermSettings) -> Self:
        taken = {_named(table, role) for role in inputs.named_columns}
        named = [_named(table, name) for name in options.features or ()]
        categorical = frozenset(_named(table, name) for name in options.categorical)
        if clash := taken.intersection(named):
            raise ParameterError(
                f"`{min(clash)}` is the target, weight, offset, trials or grouping, so it cannot "
                "be a feature too. Remove it from the features."
            )
        taken.update(name for name in options.exclude if name in table.names)
        taken.update(_named(table, name) for name in options.exclude if name not in taken)
        offered = tuple(name for name in dict.fromkeys(named) or table.names if name not in taken)
        wanted = categorical.union(named)
        columns = tuple(name for name in offered if name in wanted or not _UNNAMED.fullmatch(name))
        reading = table.notation, table.is_array, options.weight_kind
        keys = frozenset(filter(is_named_like_key, columns)) - wanted
        gaps = options.missing, options.marks_gaps, options.on_gap(0) in ("level", "own level")
        plan = cls(offered, columns, categorical, *gaps, *reading)
        return replace(plan, keys=keys) if keys else plan


def _named(table: Table, name: str | int) -> str:
    """A column's name as the table spells it."""
    if isinstance(name, str) or str(name) in table.names:
        return table.names[table.position(str(name))]
    if not -len(table.names) <= name < len(table.names):
        raise ParameterError(
            f"categorical names position {name}, but X has {counted(len(table.names), 'column')}. "
            "Positions count from 0."
        )
    return table.names[name]


@dataclass(frozen=True)
class TableProfile:
    columns: Mapping[str, ColumnProfile]
    labels: LabelWeights
    without_target: int
    incomplete: int

    @classmethod
    def of(cls, cases: Cases, plan: ProfilePlan, threads: int = 1) -> Self:
        """The profile of `Cases.labelled(table, part, survey.complete)`."""
        assert cases.target is not None
        rows = cases.weighty()

        def profile(name: str) -> ColumnProfile:
            ways = {"categorical": name in plan.categorical, "as_text": name in plan.as_text}
            found = profile_column(rows.table, name, rows.weight, key=name in plan.keys, **ways)
            return found.with_declared(rows.table.column(name)) if plan.is_batch else found

        labels = LabelWeights.of(cases.target, cases.weight)
        profiles = rows.table.each(profile, plan.columns, threads)
        columns = dict(zip(plan.columns, profiles, strict=True))
        return cls(columns, labels, cases.without_target, cases.incomplete)

    def __add__(self, other: Self) -> "TableProfile":
        return TableProfile(
            {name: column + other.columns[name] for name, column in self.columns.items()},
            self.labels + other.labels,
            self.without_target + other.without_target,
            self.incomplete + other.incomplete,
        )


def learn(
    plan: ProfilePlan, profile_of: Callable[[ProfilePlan], TableProfile]
) -> tuple[Schema, LabelWeights]:
    """The schema and the labels. Dropping incomplete rows takes a second profile."""
    profile = profile_of(plan)
    if profile.without_target and len({fold(str(x)) for x in profile.labels.weights}) == 1:
        plan = replace(plan, marker_labels=WEAK_MARKERS)  # The target cannot spare them.
        profile = profile_of(plan)
    profile = checked_profile(profile)
    if mixed := frozenset(name for name, column in profile.columns.items() if column.mixed):
        plan = replace(plan, as_text=mixed)
        profile = profile_of(plan)
        _refuse_mixed(profile)
    kinds: dict[str, Kind] = {
        name: "key"
        if name in plan.keys and is_key(column)
        else column_kind(name, column, plan.notation, categorical=name in plan.categorical)
        for name, column in profile.columns.items()
    }
    schema = _decide(plan, profile, kinds)
    if plan.is_batch:
        _refuse_unknown(schema)
    if plan.missing == "drop":
        complete = checked_profile(profile_of(replace(plan, complete=tuple(schema.columns))))
        schema, profile = _on_complete_rows(schema, plan, complete, kinds), complete
    if not (schema.width or plan.is_null):
        reasons = " ".join(left_out_notes(schema)) or "X has 0 feature(s) besides the target."
        raise DataError(f"No column is left to fit on, and a minimum of 1 is required. {reasons}")
    return schema, profile.labels


def checked_profile(profile: TableProfile) -> TableProfile:
    if not profile.labels.weights:
        raise no_rows(profile.without_target, profile.incomplete)
    check_weighted(sum(weight > 0 for weight in profile.labels.weights.values()), ())
    return profile


def _refuse_unknown(schema: Schema) -> None:
    if names := [c.name for c in schema.left_out if c.reason in ("one level", "empty")]:
        raise DataError(
            f"The first batch fixes the columns, and has one level or no value in {listed(names)}. "
            "Start with more rows, declare the levels with a pandas Categorical or a Polars Enum, "
            "or name such a column in `exclude`."
        )


def _refuse_mixed(profile: TableProfile) -> None:
    if mixed := [name for name, column in profile.columns.items() if column.mixed]:
        raise DataError(
            f"`{mixed[0]}` holds numbers in some parts of the data, and text in others. Give it "
            "one type in every part."
        )


def _decide(plan: ProfilePlan, profile: TableProfile, kinds: Mapping[str, Kind]) -> Schema:
    features: list[Feature] = []
    left_out = []
    patterns = defaultdict(list)
    sampling = are_sampling(plan.weight_kind, fractional=profile.labels.fractional)
    for name in plan.offered:
        kind = kinds.get(name)
        if kind is None or kind == "identifier" or kind == "key" or kind == "empty":
            left_out.append(LeftOut(name, kind or "unnamed"))
            continue
        feature = feature_of(name, kind, profile.columns[name], plan.notation)
        missing = missing_of(kind, profile.columns[name])
        _check_missing(name, missing, plan)
        cases = missing.rows if sampling else missing.cases
        marked = plan.marks_gaps and cases >= FEWEST_MISSING
        gaps_tell = (marked or plan.has_gap_levels) and cases >= FEWEST_MISSING
        if isinstance(feature, Category) and len(feature.levels) == 1 and not gaps_tell:
            left_out.append(LeftOut(name, "one level"))
            continue
        features.append(feature)
        if marked:
            patterns[missing.rows, missing.pattern].append(name)
    indicators = (MissingIndicator(tuple(names)) for names in patterns.values())
    terms = tuple(plain_terms(features, indicators))
    _check_size(terms)
    return Schema(
        tuple(features),
        terms,
        tuple(left_out),
        plan.offered,
        profile.without_target,
        profile.incomplete,
        plan.from_array,
        plan.notation.own_markers,
        plan.notation.decimal == ",",
    )


def _on_complete_rows(
    schema: Schema, plan: ProfilePlan, profile: TableProfile, kinds: Mapping[str, Kind]
) -> Schema:
    """The same columns, even one with a single level left: they say which rows were dropped."""
    features = tuple(
        feature_of(name, kinds[name], profile.columns[name], plan.notation)
        for name in schema.column_names
    )
    terms = tuple(plain_terms(features))
    return replace(schema, columns=features, terms=terms, rows_incomplete=profile.incomplete)


def _check_missing(name: str, missing: MissingCells, plan: ProfilePlan) -> None:
    if missing.rows and plan.from_array and plan.missing not in ALLOWS_NAN:
        raise DataError(
            f"X holds NaN at {missing.first}, column {name[1:]}. Fill or remove it, or pass a "
            "table, where gaps are filled and counted."
        )
    if missing.rows and plan.missing == "raise":
        others = option('missing="auto" or "drop"', "--missing auto or drop")
        raise DataError(
            f"`{name}` has {counted(missing.rows, 'missing value')}, the first at {missing.first}. "
            f"Fill the gaps, or use {others}."
        )


def _check_size(terms: Sequence[Term]) -> None:
    widths = {term.name: term.width for term in terms if type(term) is not MissingIndicator}
    if (total := sum(widths.values())) > limits.MOST_TABLE_TERMS:
        widest = max(widths, key=widths.__getitem__)
        raise DataError(
            f"The columns make {total:,} terms (`{widest}` makes {widths[widest]:,}), and the "
            f"limit is {limits.MOST_TABLE_TERMS:,}. Leave columns out, or group their levels."
        )

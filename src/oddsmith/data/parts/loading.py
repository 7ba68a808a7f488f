"""From parts to rows: one pass profiles them, and one encodes them with the in-memory code."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from oddsmith.data.arrays import ArraySchema, as_vector, as_weights, checked_bounds
from oddsmith.data.dataset import (
    Dataset,
    Encoding,
    Schema,
    array_target,
    check_width,
    refuse_one_class,
)
from oddsmith.data.design import Bounds
from oddsmith.data.formula.learn import with_formula
from oddsmith.data.formula.parse import Parsed, function_name
from oddsmith.data.formula.transforms import BASES, RESCALINGS
from oddsmith.data.given import Given, TableOptions, is_table
from oddsmith.data.labels import ClassCounts, find_classes
from oddsmith.data.parts.heard import Heard
from oddsmith.data.parts.rows import PartRows
from oddsmith.data.parts.source import Encoded, Parts
from oddsmith.data.rows import MemoryRows, Rows
from oddsmith.data.table.describe import announce
from oddsmith.data.table.frames import Table, as_table
from oddsmith.data.table.learn import Survey, TableProfile, learn
from oddsmith.data.table.loading import roles_in
from oddsmith.data.table.roles import Cases, refuse_no_rows
from oddsmith.data.table.schema import TableSchema
from oddsmith.data.table.target import LabelWeights, StrayLabelError, Strays, Target, are_numbers
from oddsmith.errors import ParameterError
from oddsmith.notices import collecting
from oddsmith.numeric.types import Labels

T = TypeVar("T")


def training_parts(parts: Parts, given: Given, options: TableOptions, classes: Any) -> Dataset:
    """Learn the encoding and apply it, as `training_data` does in memory."""
    header, formula = parts.header, _formula(parts, given, options)
    if formula:
        given, options = formula.given, formula.options
    plain = header.is_array and not options.categorical and not formula
    schema: Schema
    schema, labels = _array_schema(parts, given) if plain else _table_schema(parts, given, options)
    if formula and isinstance(schema, TableSchema):
        schema = with_formula(formula, schema, header.take(np.empty(0, np.intp)), None)
    named = None if classes is None else find_classes(np.asarray(classes))[0]
    known = labels.classes(as_spelled=plain) if named is None else named
    refuse_one_class(known, labels.rows)
    encoding = Encoding(schema, known, roles_in(header, given), options)
    if isinstance(schema, TableSchema):
        announce(schema)
    with collecting():  # The profile has told of all that there is.
        data = labelled_parts(parts, given, encoding, as_fitted=True)
    if plain and data.bounds is not None:
        schema = ArraySchema(data.bounds.low, data.bounds.high)
    return replace(data, encoding=replace(encoding, schema=schema))


def labelled_parts(parts: Parts, given: Given, encoding: Encoding, as_fitted: bool) -> Dataset:
    store, notes = parts.keep(_on_part(given, _labelled, encoding, as_fitted))
    rows, total = PartRows(store, [note.size for note in notes]), reduce(add, notes)
    if not total.size:
        raise refuse_no_rows(total.without_target, total.dropped - total.without_target)
    total.heard.tell()
    kept = partial(rows.positions, [note.dropped for note in notes]) if total.dropped else None
    has_offset = given.offset is not None
    return Dataset(encoding, rows, total.counts, kept, total.dropped, total.bounds, has_offset)


def scoring_parts(parts: Parts, encoding: Encoding) -> Rows:
    store, notes = parts.keep(partial(_unlabelled, encoding))
    reduce(add, (heard for _, heard in notes)).tell()
    return PartRows(store, [size for size, _ in notes])


def _formula(parts: Parts, given: Given, options: TableOptions) -> Parsed | None:
    if options.formula is None:
        return None
    parsed = Parsed.of(parts.header, given, options)
    for node in (node for term in parsed.terms for factor in term for node in ast.walk(factor)):
        if isinstance(node, ast.Call) and function_name(node) in (*BASES, *RESCALINGS):
            raise ParameterError(
                f"The formula's `{parsed.shown(node)}` learns from all rows at once, and these are "
                "streamed or on Dask. Write it with plain arithmetic, such as I(x**2) or "
                "I((x - 40) / 10), or fit in memory."
            )
    return parsed


def _array_schema(parts: Parts, given: Given) -> tuple[ArraySchema, LabelWeights]:
    """The bounds are found later, as the parts are encoded."""
    width = len(parts.header.names)
    check_width(width, given.X.shape[0])
    if given.y is None or isinstance(given.y, str):
        array_target(given, 1)  # Refuses it.
    labels = parts.sum(_array_labels)
    if not labels.rows:
        raise refuse_no_rows(0, 0)
    return ArraySchema(np.zeros(width), np.zeros(width)), labels


def _array_labels(given: Given) -> LabelWeights:
    y = as_vector(given.y, "y", len(given.y))
    weight = None if given.weight is None else as_weights(given.weight, len(y))
    labels, codes = find_classes(y)
    return LabelWeights.of(Target(labels, codes.astype(np.intp)), weight)


def _table_schema(
    parts: Parts, given: Given, options: TableOptions
) -> tuple[TableSchema, LabelWeights]:
    return learn(Survey.of(parts.header, given, options), partial(_profile, parts, given))


def _profile(parts: Parts, given: Given, survey: Survey) -> TableProfile:
    profile = parts.sum(_on_part(given, _part_profile, survey, False))
    if not survey.notation.untyped:
        return profile
    if profile.labels.mixed:
        profile = parts.sum(_on_part(given, _part_profile, survey, True))
    texts = [label for label in profile.labels.weights if isinstance(label, str)]
    if are_numbers(texts, survey.notation.decimal).any():
        name = given.y if isinstance(given.y, str) else "y"
        parts.sum(_on_part(given, _part_strays)).refuse_slip(name)
    return profile


def _on_part(given: Given, work: Callable[..., T], *arguments: Any) -> Callable[[Given], T]:
    """The work with the target's name, which a formula may have given after the parts were made."""
    bound = partial(work, *arguments)
    return partial(_with_target, given.y, bound) if isinstance(given.y, str) else bound


def _with_target(name: str, work: Callable[[Given], T], part: Given) -> T:
    return work(replace(part, y=name))


def _part_profile(survey: Survey, text_labels: bool, given: Given) -> TableProfile:
    table = replace(as_table(given.X), text_labels=text_labels)
    try:
        return TableProfile.of(Cases.labelled(table, given, survey.complete), survey)
    except StrayLabelError:  # That is judged on all parts together.
        return _part_profile(survey, True, given)


def _part_strays(given: Given) -> Strays:
    cases = Cases.labelled(replace(as_table(given.X), text_labels=True), given)
    assert cases.target is not None
    return Strays.of(cases.target, cases.table)


@dataclass(frozen=True)
class _Note:
    """All that is sent back of an encoded part."""

    size: int
    dropped: int
    without_target: int
    counts: ClassCounts
    bounds: Bounds
    heard: Heard

    def __add__(self, other: "_Note") -> "_Note":
        return _Note(*map(add, vars(self).values(), vars(other).values()))


def _labelled(encoding: Encoding, as_fitted: bool, given: Given) -> tuple[Encoded, _Note]:
    encode = partial(encoding.labelled_block, as_fitted=as_fitted)
    (block, cases), heard = Heard.during(encode, _for_classes(given, encoding.classes))
    counts = ClassCounts.of(block, len(encoding.classes))
    bounds = checked_bounds(MemoryRows.of(block))
    dropped = (cases.dropped, cases.without_target) if cases else (0, 0)
    return Encoded(block, cases.kept if cases else None), _Note(
        block.n_rows, *dropped, counts, bounds, heard
    )


def _unlabelled(encoding: Encoding, given: Given) -> tuple[Encoded, tuple[int, Heard]]:
    block, heard = Heard.during(encoding.block, given)
    return Encoded(block), (block.n_rows, heard)


def _for_classes(given: Given, classes: Labels) -> Given:
    """Text labels stay text, even in a part that holds only those that look like numbers.

    A row of weight 0 may be of a class that was left out.
    """
    if given.weight is not None and not is_table(given.X):
        y, weight = (as_vector(v, "A vector", given.X.shape[0]) for v in (given.y, given.weight))
        return replace(given, y=np.where(weight == 0, classes[:1], y))
    is_text = isinstance(given.X, Table) and given.X.notation.untyped
    if is_text and all(isinstance(label, str) for label in classes.tolist()):
        return replace(given, X=replace(given.X, text_labels=True))
    return given

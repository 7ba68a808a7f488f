"""The parts of a table: they are profiled, a schema is learnt, and each is encoded."""

import ast
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.design import trials
from oddsmith.design.clean import design_of
from oddsmith.design.describe import announce
from oddsmith.design.formula.learn import with_formula
from oddsmith.design.formula.parse import Parsed, function_name
from oddsmith.design.formula.transforms import BASES, RESCALINGS
from oddsmith.design.labels import refuse_one_class
from oddsmith.design.learn import ProfilePlan, TableProfile, learn
from oddsmith.design.roles import Cases
from oddsmith.design.row_mask import RowMask
from oddsmith.design.schema import Schema
from oddsmith.design.scoring import checked_clean, matched_table, plain_numbers, refuse_gaps
from oddsmith.design.settings import TermSettings
from oddsmith.design.target import StrayLabelError, Strays, are_numbers
from oddsmith.design.unseen import warn_of_novelty
from oddsmith.errors import ParameterError
from oddsmith.io.inputs import Roles
from oddsmith.io.notation import WEAK_MARKERS
from oddsmith.io.order import Order
from oddsmith.io.parts import OnePart, Part, Parts
from oddsmith.io.sources import header_of
from oddsmith.io.table import Table, as_table
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.typedefs import Floats, Labels


def learn_table(
    parts: Parts, options: TermSettings, classes: Labels | None, mask: RowMask, *, is_batch: bool
) -> tuple[Parts, Schema, Labels, Roles, Order]:
    """The parts to encode, as a formula may name their target, and all that is learnt of them."""
    header = header_of(parts.inputs.X)
    if isinstance(parts, OnePart):  # So that all passes share the parsed columns.
        parts = OnePart(replace(parts.inputs, X=header), parts.threads)
    if formula := None if options.formula is None else Parsed.of(header, parts.inputs, options):
        options = formula.options
        if formula.inputs is not parts.inputs:
            parts = replace(parts, inputs=formula.inputs)
        if not isinstance(parts, OnePart):
            _refuse_learnt_transforms(formula)
    inputs = parts.inputs
    plan = ProfilePlan.of(header, inputs, options)
    if formula and not formula.terms:
        plan = replace(plan, offered=(), columns=(), is_null=True)
    plan = replace(
        plan,
        keys=formula.keys if formula else plan.keys,
        marker_labels=_markers(classes),
        is_batch=is_batch,
    )
    schema, labels = learn(plan, partial(_profile, parts, mask))
    if classes is None:
        classes = labels.classes() if inputs.trials is None else trials.CLASSES
    if formula and isinstance(parts, OnePart):
        header = replace(header, marker_labels=_markers(classes))
        cases = _cases(parts.part, header, mask.as_fitted(schema, options))
        schema = with_formula(formula, schema, cases.table, cases.weight)
    elif formula:
        schema = with_formula(formula, schema, header.take(np.empty(0, np.intp)), None)
    refuse_one_class(classes, labels.rows)
    if (style := header.notation.style) and style.headless_width and isinstance(inputs.y, str):
        style = replace(style, target=header.position(inputs.y))
    schema = replace(schema, on_gap=options.on_gap(schema.width), file_style=style)
    announce(schema)
    names = (inputs.y, inputs.weight, inputs.offset, inputs.trials, inputs.sets)
    roles = (header.names[header.position(n)] if isinstance(n, str) else None for n in names)
    return parts, schema, classes, Roles(*roles), labels.order


def labelled_table(
    schema: Schema, classes: Labels, part: Part, mask: RowMask, *, tell_filled: bool
) -> tuple[Block, Cases]:
    """The rows that have a label, and that the mask does not drop."""
    table = matched_table(schema, part.inputs)
    if table.notation.untyped and all(isinstance(label, str) for label in classes.tolist()):
        table = replace(table, text_labels=True)  # Even if those in this part look like numbers.
    if markers := _markers(classes):
        table = replace(table, marker_labels=markers)
    cases = _cases(part, table, mask)
    assert cases.target is not None
    y = cases.target.codes_in(classes, cases.weight)
    cleaned = checked_clean(schema, cases.table, part.threads)
    refuse_gaps(schema, cleaned, cases.weight)
    warn_of_novelty(schema, cleaned, cases.weight, missing=tell_filled)
    return cases.block(design_of(schema, cleaned, part.threads), y, cleaned.missing), cases


def table_tally(part: Part) -> Floats:
    tally = Cases.labelled(as_table(part.inputs.X), part).tally
    assert tally is not None
    return tally


def scoring_table(schema: Schema, part: Part) -> Block:
    """Every row, in order."""
    inputs = part.inputs
    alone = inputs.weight is None and inputs.offset is None and inputs.group is None
    alone = alone and inputs.sets is None and not inputs.amounts
    if alone and (values := plain_numbers(schema, inputs.X)) is not None:
        return Block(Dense.of(values))
    table = matched_table(schema, inputs)
    cleaned = checked_clean(schema, table, part.threads)
    refuse_gaps(schema, cleaned)
    warn_of_novelty(schema, cleaned)
    x = design_of(schema, cleaned, part.threads)
    return Cases.unlabelled(table, part).block(x, None, cleaned.missing)


def _markers(classes: Labels | None) -> tuple[str, ...]:
    """The classes that are spelled like a gap."""
    labels = [] if classes is None or classes.dtype.kind not in "OU" else classes.tolist()
    return tuple(marker for marker in WEAK_MARKERS if marker in labels)


def _cases(part: Part, table: Table, mask: RowMask) -> Cases:
    if (cases := part.memo.get(key := (mask.complete is None, table.marker_labels))) is None:
        cases = Cases.labelled(table, part, mask.complete)
        if mask.choices:
            cases = replace(cases, weight=mask.weights(part, cases.table.n_rows, cases.weight))
        part.memo[key] = cases
    return cases


def _profile(parts: Parts, mask: RowMask, plan: ProfilePlan) -> TableProfile:
    if mask.complete is None:
        mask = replace(mask, complete=plan.complete)
    profile = parts.sum(partial(_part_profile, plan, mask, False))
    if isinstance(parts, OnePart) or not plan.notation.untyped:
        return profile
    if profile.labels.mixed:
        profile = parts.sum(partial(_part_profile, plan, mask, True))
    texts = [label for label in profile.labels.weights if isinstance(label, str)]
    if are_numbers(texts, plan.notation.decimal).any():
        name = parts.inputs.y
        parts.sum(_part_strays).refuse_slip(name if isinstance(name, str) else "y")
    return profile


def _part_profile(plan: ProfilePlan, mask: RowMask, text_labels: bool, part: Part) -> TableProfile:
    table = as_table(part.inputs.X)
    if plan.marker_labels:
        table = replace(table, marker_labels=plan.marker_labels)
    try:
        cases = _cases(part, replace(table, text_labels=True) if text_labels else table, mask)
    except StrayLabelError:
        if part.number is None:
            raise
        return _part_profile(plan, mask, True, part)  # It is judged on all parts together.
    return TableProfile.of(cases, plan, part.threads)


def _part_strays(part: Part) -> Strays:
    cases = Cases.labelled(replace(as_table(part.inputs.X), text_labels=True), part)
    assert cases.target is not None
    return Strays.of(cases.target, cases.table)


def _refuse_learnt_transforms(parsed: Parsed) -> None:
    for node in (node for term in parsed.terms for factor in term for node in ast.walk(factor)):
        if isinstance(node, ast.Call) and function_name(node) in (*BASES, *RESCALINGS, "s"):
            raise ParameterError(
                f"The formula's `{parsed.shown(node)}` learns from all rows at once, and these are "
                "streamed or on Dask. Write it with plain arithmetic, such as I(x**2) or "
                "I((x - 40) / 10), or fit in memory."
            )

"""The parts of an array or a sparse matrix. Each is its own design, and needs no Polars."""

from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Self

import numpy as np

from oddsmith import limits
from oddsmith.design import trials
from oddsmith.design.arrays import as_design, as_finite_vector, as_weights, checked_bounds, scanned
from oddsmith.design.labels import (
    check_weighted,
    find_classes,
    gaps_in,
    no_rows,
    recoded,
    refuse_one_class,
)
from oddsmith.design.schema import Schema
from oddsmith.errors import DataError
from oddsmith.io.inputs import as_vector
from oddsmith.io.order import Order, declared_order, merged_order
from oddsmith.io.parts import Part, Parts
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.design_matrix import Bounds, Design
from oddsmith.matrix.rows import MemoryRows
from oddsmith.typedefs import Floats, Indices, Labels, Mask


def learn_array(parts: Parts, classes: Labels | None) -> tuple[Schema, Labels, Order]:
    profile = parts.sum(_ArrayProfile.of)
    if not profile.n_rows:
        raise no_rows(0, 0)
    if classes is None:
        classes, labels = profile.weighted, profile.labels
        if len(classes) < len(labels):
            check_weighted(len(classes), labels[~np.isin(labels, classes)].tolist())
    refuse_one_class(classes, profile.n_rows)
    return Schema.of_array(profile.bounds), classes, profile.order


def labelled_array(schema: Schema, classes: Labels, part: Part, *, check: bool) -> Block:
    """To `check` the values takes a pass, which the profile of training rows has made."""
    known = part.memo.get("labelled")
    block, labels, used = known or _labelled(schema.encode_array(part.inputs.X), part)
    if labels is not classes:
        block = replace(block, y=recoded(classes, labels, block.codes, used))
    if check:
        checked_bounds(MemoryRows.of(block, part.threads))
    return block


def array_block(x: Design, part: Part) -> Block:
    inputs, n_rows = part.inputs, x.n_rows
    weight = as_weights(inputs.weight, n_rows)
    offset = None if inputs.offset is None else as_finite_vector(inputs.offset, "offset", n_rows)
    sets = None if inputs.sets is None else _groups(part, inputs.sets, n_rows)
    group = sets if inputs.group is None else _groups(part, inputs.group, n_rows)
    if inputs.strata is not None:
        from oddsmith.design.strata import with_strata

        group = with_strata(group, part, n_rows, None)
    return Block(x, None, weight, offset, group, sets=sets)


def array_tally(part: Part, n_rows: int) -> Floats:
    inputs = part.inputs
    y, n = (as_finite_vector(getattr(inputs, role), role, n_rows) for role in ("y", "trials"))
    return trials.tally_of(as_weights(inputs.weight, n_rows), y, n, "y", "row {}".format)


def _groups(part: Part, values: object, n_rows: int) -> Indices:
    given = as_vector(values, "The grouping", n_rows)
    if (gaps := gaps_in(given)) is not None:
        raise DataError(
            f"The grouping has a gap at row {gaps.argmax()}, and needs a value in every row. "
            "Correct or remove that row."
        )
    names, group = np.unique(given, return_inverse=True)
    if part.number is not None:  # A rank would mean another group in another part.
        hashes = (blake2b(str(name).encode(), digest_size=8).digest() for name in names.tolist())
        group = np.frombuffer(b"".join(hashes), np.int64).take(group)
    return group


def _labelled(x: Design, part: Part) -> tuple[Block, Labels, Mask | None]:
    """The rows, coded by the part's own labels; those labels; and which of them have weight."""
    block = array_block(x, part)
    if part.inputs.y is None:
        raise DataError("This requires y to be passed, but the target y is None. Give the labels.")
    if part.inputs.trials is not None:
        tally = array_tally(part, x.n_rows)
        block = replace(block, y=np.zeros(x.n_rows, np.int16), weight=tally[0] * tally[2])
        return replace(block, tally=tally), trials.CLASSES, None
    labels, codes = find_classes(as_vector(part.inputs.y, "y", x.n_rows))
    block = Block(x, codes, block.weight, block.offset, block.group, sets=block.sets)
    used = None if block.weight is None else ClassCounts.of(block, len(labels)).rows > 0
    return block, labels, None if used is None or used.all() else used


@dataclass(slots=True)
class _ArrayProfile:
    labels: Labels
    weighted: Labels  # Those of the labels that have weight.
    n_rows: int
    bounds: Bounds
    order: Order

    @classmethod
    def of(cls, part: Part) -> Self:
        x = as_design(part.inputs.X)
        block, labels, used = _labelled(x, part)
        _check_width(x)
        try:
            block, bounds = scanned(block, part.threads)
        except MemoryError:
            raise DataError(
                f"X has {x.n_terms:,} columns, which need more memory than this process can get. "
                "Remove the empty ones, hash into fewer, or allow more memory."
            ) from None
        part.memo["labelled"] = block, labels, used
        weighted = labels if used is None else labels[used]
        return cls(labels, weighted, x.n_rows, bounds, declared_order(part.inputs.y))

    def __add__(self, other: Self) -> "_ArrayProfile":
        labels = find_classes(np.concatenate([self.labels, other.labels]))[0]
        weighted = np.union1d(self.weighted, other.weighted)
        n_rows, bounds = self.n_rows + other.n_rows, self.bounds + other.bounds
        return _ArrayProfile(
            labels, weighted, n_rows, bounds, merged_order(self.order, other.order)
        )


def _check_width(x: Design) -> None:
    if x.n_terms > limits.MOST_ARRAY_TERMS:
        raise DataError(
            f"X has {x.n_terms:,} columns, and the limit is {limits.MOST_ARRAY_TERMS:,}. "
            "Remove the empty ones, or hash into fewer."
        )
    if x.n_terms == 0:
        raise DataError(
            f"X has 0 feature(s) (shape=({x.n_rows}, 0)) while a minimum of 1 is required."
        )

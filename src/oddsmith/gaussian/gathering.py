"""The moments of a block. Sums run from a row of the data, which keeps the digits of far columns
and leaves exact zeros in constant ones.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from oddsmith.gaussian.covariance import Diagonal, SquareRoot
from oddsmith.gaussian.moments import Moments, Plan
from oddsmith.kernels import normal, quadratic
from oddsmith.kernels.compiled import optional
from oddsmith.matrix.basis import float32_errors
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.compressed import dense_runs, is_nearly_dense, shifted, zero_weights
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Design
from oddsmith.typedefs import Floats

_FAR = 1e3  # Squared standard deviations. An origin further from the mean costs digits.
_GLANCE = 32  # Rows.


def block_moments(plan: Plan, block: Block) -> Moments:
    if issubclass(plan.form, SquareRoot):
        return _root_moments(plan, block)
    counts = ClassCounts.of(block, plan.n_classes)
    is_dense = is_nearly_dense(block.x) and (plan.compares or not isinstance(block.x, Coded))
    gather = _dense_moments if is_dense else _sparse_moments
    origins = _first_rows(plan, block)
    moments = gather(plan, block, counts, origins)
    drift = counts.weights[:, None] * (moments.means - origins) ** 2
    if (drift > _FAR * moments.squares).any():
        moments = gather(plan, block, counts, moments.means.copy())
    # If all rows are too few or leave a term constant, so does each block: none goes uncounted.
    if plan.per_class and (counts.rows.sum() < block.x.n_terms or not moments.squares.all()):
        return replace(moments, zeros=zero_weights(block.x, block.weights()))
    return moments


def _first_rows(plan: Plan, block: Block) -> Floats:
    firsts = normal.first_rows(block.codes, optional(block.weight), plan.n_classes)
    origins, present = np.zeros((plan.n_classes, block.x.n_terms)), firsts >= 0
    origins[present] = block.x.take(firsts[present]).array()
    return origins


def _dense_moments(plan: Plan, block: Block, counts: ClassCounts, origins: Floats) -> Moments:
    n_terms, diagonal = block.x.n_terms, plan.form is Diagonal
    size = quadratic.padded(n_terms)
    sums = np.zeros((plan.n_classes, 4, size))
    count = plan.n_classes if plan.per_class or plan.compares else 1
    products = np.zeros((count, 1 if diagonal else size, size))
    for run, x in dense_runs(block.x):
        y, weight = block.codes[run], optional(block.weight)[run]
        quadratic.add_class_products(*x.for_kernels(), y, weight, origins, sums, products)
    scatter = products[:, 0, :n_terms] if diagonal else quadratic.mirrored(products, n_terms)
    if not plan.compares:
        return _about_means(plan, counts, origins, sums[:, 0, :n_terms], scatter)
    return _about_means(plan, counts, origins, sums[:, 0, :n_terms], [scatter.sum(axis=0)], scatter)


def _sparse_moments(plan: Plan, block: Block, counts: ClassCounts, origins: Floats) -> Moments:
    """This sets `origins` to 0 in the columns that hold zeros."""
    zeros, sums = np.zeros(block.x.n_terms), np.zeros_like(origins)
    weight, parts = block.weights(), []
    for k in range(plan.n_classes):
        members = np.flatnonzero((block.codes == k) & (weight > 0))
        x, origins[k] = _shifted(block.x.take(members), origins[k])
        sums[k] = x.rmatvec(weight[members][None], zeros)[0, 1:]
        parts.append((x, weight[members]))
    if not plan.per_class:
        designs, weights = zip(*parts, strict=True)
        if len(set(map(type, designs))) > 1:
            designs = tuple(shifted(x, zeros)[0] for x in designs)
        parts = [(designs[0].stack(designs[1:]), np.concatenate(weights))]
    products = [
        x.squares(w, zeros)[1:] if plan.form is Diagonal else x.sandwich(w, zeros)[1:, 1:]
        for x, w in parts
    ]
    return _about_means(plan, counts, origins, sums, products)


def _shifted(x: Design, origin: Floats) -> tuple[Design, Floats]:
    """Codes stay as they are, unless one marks the same term in every row."""
    if not isinstance(x, Coded):
        return shifted(x, origin)
    is_same = (x.slots[:_GLANCE] == x.slots[:1]).all(axis=0) & (x.slots[:1] < x.n_slots - 1).all(
        axis=0
    )
    if (x.slots[:, is_same] == x.slots[:1, is_same]).all(axis=0).any():
        return shifted(x, origin)
    shift = np.zeros(x.n_terms)
    shift[x.number_terms] = own = origin[x.number_terms]
    return replace(x, numbers=Dense.of(x.numbers.array() - own)), shift


def _about_means(
    plan: Plan,
    counts: ClassCounts,
    origins: Floats,
    sums: Floats,
    products: Iterable[Floats],
    by_class: Floats | None = None,
) -> Moments:
    offsets = sums / np.where(counts.weights > 0, counts.weights, 1)[:, None]
    excess = plan.scatter_of(offsets * np.sqrt(counts.weights)[:, None])
    scatter = tuple(map(plan.form.minus, map(plan.form, products), excess))
    if by_class is not None:
        by_class -= offsets[:, None] * sums[..., None]
    return Moments(counts.rows, counts.weights, origins + offsets, scatter, None, None, by_class)


def _root_moments(plan: Plan, block: Block) -> Moments:
    """For wide or small blocks: it writes every zero out."""
    moments = block_moments(plan._replace(form=Diagonal), block)
    rows = moments.means[block.codes]
    np.subtract(block.x.array(), rows, out=rows)
    if block.weight is not None:
        rows *= np.sqrt(block.weight)[:, None]
    parts = [rows[block.codes == k] for k in range(plan.n_classes)] if plan.per_class else [rows]
    errors = float32_errors(plan.n_classes, block) if plan.form is SquareRoot else None
    return replace(moments, scatter=tuple(map(plan.form.of_rows, parts)), errors=errors)

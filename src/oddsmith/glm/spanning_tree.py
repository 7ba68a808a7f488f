"""A duality bound for many classes, at the cost of one Gram matrix a class.

The Hessian is a sum over all pairs of classes, of (eₖ − eⱼ)(eₖ − eⱼ)ᵀ ⊗ Σ w·pₖ·pⱼ·x·xᵀ. The pairs
of a spanning tree give a minorant whose Newton step is solved edge by edge: an edge carries the
gradient of all the classes below it. The dual point is then as in `certificate`. As its
probabilities are all positive, a finite bound with no ridge also rules out separation.
"""

import math
from functools import partial

import numpy as np

from oddsmith.glm.families import Multinomial
from oddsmith.glm.families.base import PerBlock
from oddsmith.glm.objective import Objective
from oddsmith.glm.products import grams
from oddsmith.linalg import WELL_CONDITIONED, cholesky
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import MemoryRows
from oddsmith.optimize.acceptance import Certificate
from oddsmith.optimize.point import Point
from oddsmith.typedefs import Floats, Indices

_MOST_CROSSED = 500  # Classes. With more, the products of all pairs cost many passes.
_MOST_FALL = 0.5
_WEAKEST = 1e-12  # Of the strongest edge. The gradient's rounding hides what a weaker one carries.


def tree_bound(objective: Objective, point: Point, _tolerance: float = 0.0) -> Certificate:
    rows, origin, free = objective.rows, objective.origin, objective.free[-1]
    unknown = Certificate(math.inf, np.zeros(point.coef.shape))
    if not isinstance(objective.family, Multinomial):
        return unknown
    curvature_of = objective.family.curvature_of(rows, point.coef, origin)
    overlaps = class_overlaps(objective, curvature_of)
    children, parents = _strongest_tree(overlaps)
    matrices = rows.sum(partial(_edge_grams, curvature_of, children, parents, origin))
    if not matrices[:, 0, 0].min() > _WEAKEST * matrices[:, 0, 0].max():
        return unknown
    if objective.penalty:  # On centred coefficients, a ridge is a sum over pairs too.
        matrices += np.diag(objective.penalty.ridge / len(overlaps))
    flows, decrement, fall = point.gradient[:, free], 0.0, 0.0
    for child, parent, matrix in zip(children[::-1], parents[::-1], matrices[::-1], strict=True):
        factor = cholesky(matrix[np.ix_(free, free)])
        step = factor.solve(flows[child])
        move = float(np.abs(step) @ objective.reach[free])
        if not (factor.is_independent(WELL_CONDITIONED) and move < _MOST_FALL):
            return unknown
        decrement, fall = decrement + float(step @ flows[child]), max(fall, move)
        flows[parent] += flows[child]
    return unknown._replace(bound=2 * decrement / (1 - fall))  # An edge moves both its classes.


def class_overlaps(objective: Objective, curvature_of: PerBlock) -> Floats:
    """Σ w·pₖ·pⱼ for each two classes, and 0 for a class with itself. With very many, a row's label
    stands in for one of the probabilities, which is enough to rank them."""
    n_classes, rows = len(objective.free), objective.rows
    if n_classes <= _MOST_CROSSED or not isinstance(rows, MemoryRows):
        overlaps = -rows.sum(partial(objective.family.intercept_information, curvature_of))
    else:
        overlaps = np.zeros((n_classes, n_classes))
        for block in rows.blocks:
            np.add.at(overlaps, block.codes, (curvature_of(block) * (block.weights() / 2)).T)
        overlaps += overlaps.T
    np.fill_diagonal(overlaps, 0)
    return overlaps


def _strongest_tree(overlaps: Floats) -> tuple[Indices, Indices]:
    """By Prim's method from the first class: the others as they join, and their parents."""
    outside, parents = np.arange(len(overlaps)) > 0, np.zeros(len(overlaps), np.intp)
    best, order = overlaps[0].copy(), []
    while outside.any():
        order.append(joining := int(np.where(outside, best, -np.inf).argmax()))
        outside[joining] = False
        nearer = outside & (overlaps[joining] > best)
        best[nearer], parents[nearer] = overlaps[joining, nearer], joining
    return np.array(order), parents[order]


def _edge_grams(
    curvature_of: PerBlock, children: Indices, parents: Indices, origin: Floats, block: Block
) -> Floats:
    p = curvature_of(block)
    return grams(block.x, p[children] * p[parents] * block.weights(), origin)

"""Many coefficients evaluated in one read of the rows, by one matrix product for all."""

from functools import partial

import numpy as np

from oddsmith.glm.families import Family
from oddsmith.glm.problem import Problem
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Rows
from oddsmith.optimize.point import Point
from oddsmith.typedefs import Floats


def scores_of_each(coefs: Floats, origin: Floats, block: Block) -> Floats:
    """From fits × predictors × (1 + terms) coefficients, fits × predictors × rows scores."""
    scores = block.x.matvec(coefs.reshape(-1, coefs.shape[2]), origin)
    return block.with_offset(scores.reshape(*coefs.shape[:2], block.n_rows))


def evaluate_each(problem: Problem, rows: Rows, coefs: Floats) -> list[Point]:
    """The log-likelihood of these rows, and its gradient, at each of the coefficients."""
    totals = rows.sum(partial(_values_and_grads, problem.family, coefs, problem.origin))
    totals[:, 1:] *= problem.family.estimated(coefs.shape[2]).ravel()
    return [
        Point(coef, total[0], total[1:].reshape(coef.shape), total[0])
        for coef, total in zip(coefs, totals, strict=True)
    ]


def _values_and_grads(family: Family, coefs: Floats, origin: Floats, block: Block) -> Floats:
    totals = np.zeros((len(coefs), 1 + coefs[0].size))
    for run in runs(block, len(coefs) * coefs.shape[1]):
        scores = scores_of_each(coefs, origin, run)
        totals[:, 0] += [family.to_residuals(one, run) for one in scores]
        residuals = scores.reshape(len(coefs) * coefs.shape[1], run.n_rows)
        totals[:, 1:] += run.x.rmatvec(residuals, origin).reshape(len(coefs), -1)
    return totals

"""Variance inflation, generalised to variables of several terms.

    VIF = det R₁₁ · det (R⁻¹)₁₁

R is the terms' correlation matrix, and 1 marks the variable's terms. For one term it is 1/(1 − R²).

Fox and Monette (1992), Generalized collinearity diagnostics, JASA.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from scipy.linalg import lapack

from oddsmith.errors import DataError
from oddsmith.glm.strategy import MOST_FACTORED
from oddsmith.inference.logistic.estimates import table_of
from oddsmith.inference.logistic.fitted import DELICATE, Fitted, LinearPredictor
from oddsmith.linalg import ColumnSpan, Root, span
from oddsmith.matrix.basis import find_basis, weighted_gram, weighted_root
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Rows, changed
from oddsmith.typedefs import Floats

_LEAST_SHARE = 1e-8  # Of the largest part of a combination. A smaller one is rounding.


def variance_inflation(fitted: Fitted) -> pl.DataFrame:
    problem, variables = fitted.whole, fitted.model.encoding.schema.variables
    if len(problem.origin) > MOST_FACTORED:
        raise DataError(
            f"VIF takes up to {MOST_FACTORED:,} terms, and there are {len(problem.origin):,}."
        )
    free = fitted.estimated[-1]
    groups = [[1 + term for term in terms if free[1 + term]] for terms in variables.values()]
    plain = problem.rows if problem.family.couples_rows else fitted.data.rows
    degrees = np.array([len(group) for group in groups], np.int64)
    factors = _factors(plain, groups, fitted)
    columns = {
        "variable": list(variables),
        "df": degrees,
        "vif": factors,
        "se_inflation": factors ** (0.5 / np.maximum(degrees, 1)),
    }
    if problem.family.n_sloped == 1:
        local = changed(problem.rows, partial(_at_fit, fitted.predictor))
        columns["vif_at_fit"] = _factors(local, groups, fitted)
    return table_of(columns)


def _at_fit(predictor: LinearPredictor, block: Block) -> Block:
    return replace(block, weight=predictor.family.variances(predictor.curvature, block)[0])


def _factors(rows: Rows, groups: list[list[int]], fitted: Fitted) -> Floats:
    """Infinite for a variable that is part of an exact combination, and NaN for an aliased one."""
    free = fitted.estimated[-1]
    basis = _basis(rows, fitted)
    shares = np.abs(basis.null_space[free[~basis.independent]] * basis.lengths)
    tied = (shares > _LEAST_SHARE * shares.max(axis=1, keepdims=True)).any(axis=0)
    tied |= ~basis.independent
    factors = np.full(len(groups), np.nan)
    # A factor of the Gram matrix, whose first column is all that the constant explains.
    lower = np.zeros(basis.whitening.T.shape)
    if lower.size:
        lower[basis.independent] = lapack.dtrtri(basis.whitening[:, basis.independent], 1)[0]
    for at, group in enumerate(groups):
        if tied[group].any():
            factors[at] = np.inf
        elif group:
            logs = _log_det(lower[group, int(free[0]) :].T) + _log_det(basis.whitening[:, group])
            factors[at] = np.exp(min(logs, 700.0))
    return factors


def _basis(rows: Rows, fitted: Fitted) -> ColumnSpan:
    """Of the free terms. The Gram matrix serves unless some are collinear, or nearly so."""
    free, origin = fitted.estimated[-1], fitted.problem.origin
    basis = span(rows.sum(partial(weighted_gram, origin)) * np.outer(free, free))
    if fitted.problem.n_rows < np.count_nonzero(free):
        return basis
    if not basis.independent[free].all():
        basis = find_basis(rows, origin, intercept=bool(free[0]))
    if (np.linalg.norm(basis.whitening * basis.lengths, axis=1) ** 2 > 1 / DELICATE).any():
        root = rows.sum(partial(weighted_root, origin))
        finer = Root(root.upper * (basis.independent & free)).span()
        if (finer.independent == basis.independent).all():
            return replace(basis, whitening=finer.whitening)
    return basis


def _log_det(columns: Floats) -> float:
    """That of their Gram matrix."""
    return 2 * float(np.log(np.abs(Root.of(columns).upper.diagonal())).sum())

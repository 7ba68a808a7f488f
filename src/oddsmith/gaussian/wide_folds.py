"""Held-out distances of wide data at any shrinkage s, from products that are formed once.

With Z the root of the correlations, d a standardised deviation and c = (1 − s)/s, Woodbury's
formula gives s·D = ‖d‖² − c·(Zd)ᵀ(I + c·ZZᵀ)⁻¹(Zd).
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cholesky

from oddsmith.compat import solve_triangular
from oddsmith.gaussian.covariance import Covariance, LowRank
from oddsmith.gaussian.marginal import ClassDistances
from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.patterns import has_gaps
from oddsmith.matrix.block import Block
from oddsmith.typedefs import Floats, Indices


class Products(NamedTuple):
    """Of one covariance, with the rows and then the centres that it serves."""

    gram: Floats  # ZZᵀ
    along: Floats  # rank × (rows + centres)
    norms: Floats  # centres × rows
    log_variances: float
    n_terms: int

    @classmethod
    def of(cls, matrix: Covariance, centres: Floats, x: Floats, aliased: Indices) -> Self:
        variances = matrix.variances.copy()
        variances[aliased] = 1
        scale = 1 / np.sqrt(variances)
        scale[aliased] = 0
        root, points = matrix.values * scale, np.concatenate([x, centres])
        points -= centres[0]
        points *= scale
        logs, n_terms = float(np.log(variances).sum()), len(scale) - len(aliased)
        return cls(root @ root.T, root @ points.T, _between(points.T, len(x)), logs, n_terms)

    def at(self, shrinkage: float) -> tuple[Floats, Floats]:
        """The squared distances and the log determinant, for each centre."""
        odds = (1 - shrinkage) / shrinkage
        root = cholesky(np.eye(len(self.gram)) + odds * self.gram, lower=True, check_finite=False)
        solved = solve_triangular(root, self.along, lower=True, check_finite=False)
        squared = (self.norms - odds * _between(solved, self.norms.shape[1])).clip(0) / shrinkage
        logs = (
            self.log_variances
            + self.n_terms * np.log(shrinkage)
            + 2 * np.log(root.diagonal()).sum()
        )
        return squared, np.full((len(squared), 1), logs)


def wide_products(normals: Normals, test: Block) -> list[Products] | None:
    """None unless the rows are complete, and the terms are all shared or all a class's own."""
    moments, aliased, n_own = normals.moments, normals.aliased, normals.own_terms.sum()
    if moments.form is not LowRank or has_gaps(test) or not np.isin(moments.flat, aliased).all():
        return None
    if not n_own:
        return [Products.of(normals.pooled, normals.means, test.x.array(), aliased)]
    if n_own + len(aliased) < len(normals.own_terms):
        return None
    x, means = test.x.array(), normals.means[:, None]
    return [Products.of(normals.of_class(k), mean, x, aliased) for k, mean in enumerate(means)]


def wide_distances(products: list[Products], shrinkage: float) -> ClassDistances:
    squared, logs = map(
        np.concatenate, zip(*(part.at(shrinkage) for part in products), strict=True)
    )
    return ClassDistances(squared, logs, products[0].n_terms)


def _between(points: Floats, n_rows: int) -> Floats:
    """Centres × rows squared distances, for columns that are the rows and then the centres."""
    squares = np.einsum("ij,ij->j", points, points)
    products = points[:, n_rows:].T @ points[:, :n_rows]
    out: Floats = squares[n_rows:, None] - 2 * products + squares[:n_rows]
    return out

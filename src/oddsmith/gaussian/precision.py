"""A precision matrix Σ⁻¹, as the squared Mahalanobis distance that it gives a deviation d:

dᵀΣ⁻¹d = ‖scale∘d‖² + ‖added·d‖² − ‖removed·d‖².
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.kernels import csr, quadratic
from oddsmith.kernels.few_rows import are_few, sized
from oddsmith.matrix.compressed import dense_runs, is_nearly_dense, shifted
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Design
from oddsmith.matrix.sparse import Sparse
from oddsmith.typedefs import Floats, Indices, Mask


@dataclass(frozen=True)
class Precision:
    """A full covariance has only `added`, a diagonal one only `scale`. Absent parts are None."""

    terms: Mask  # The terms whose density this is.
    log_determinant: float  # Of the covariance.
    scale: Floats | None = None  # One per term.
    added: Floats | None = None  # rank × terms
    removed: Floats | None = None  # rank × terms
    is_delicate: bool = False  # Whether the inverse, multiplied out, would lose digits.

    @property
    def log_peak(self) -> float:
        """The log density at the mean."""
        return float(-0.5 * (self.terms.sum() * np.log(2 * np.pi) + self.log_determinant))

    @property
    def factors(self) -> list[tuple[float, Floats]]:
        """The factors that are present, each with its sign."""
        signed = (1.0, self.added), (-1.0, self.removed)
        return [(sign, factor) for sign, factor in signed if factor is not None and len(factor)]

    def solve(self, deviations: Floats) -> Floats:
        """deviations·Σ⁻¹, for rows × terms of them."""
        out = np.zeros(deviations.shape) if self.scale is None else deviations * self.scale**2
        for sign, factor in self.factors:
            out += (sign * (deviations @ factor.T)) @ factor
        return out

    def norms(self, deviations: Floats) -> Floats:
        """The squared distance of each row of deviations."""
        out = np.zeros(len(deviations))
        self._add_dense(Dense.of(deviations), np.zeros(len(self.terms)), out)
        return out

    def _add_dense(self, x: Dense, centre: Floats, out: Floats) -> None:
        if self.scale is not None:
            out += x.distances(self.scale**2, centre)
        if are_few(x.n_rows, x.n_terms):
            for sign, factor in self.factors:
                products = (x.array() - centre) @ factor.T
                out += sign * np.vecdot(products, products)
            return
        for sign, (panels, depths) in self._packed:
            quadratic.add_squared_products(*x.for_kernels(), centre, panels, depths, sign, out)

    def _add_sparse(self, x: Sparse, centre: Floats, out: Floats) -> None:
        if self.scale is not None:
            out += x.distances(self.scale**2, centre)
        elif not self.is_delicate and self.added is not None and len(self.added) > x.width:
            # A row's pairs of entries are then fewer than its products with the factor.
            quadratic_forms = sized(csr.quadratic_forms, x.n_rows, x.width**2)
            quadratic_forms(x.values, x.columns, x.starts, self._matrix, out.reshape(-1, 1, 1))
            solved = self.solve(centre[None])[0]
            out += x.matvec(np.r_[centre @ solved, -2 * solved][None], np.zeros(x.n_terms))[0]
            return
        for sign, factor in self.factors:
            for slopes in factor:
                out += sign * x.matvec(np.concatenate(([0], slopes))[None], centre)[0] ** 2

    @cached_property
    def _packed(self) -> list[tuple[float, tuple[Floats, Indices]]]:
        return [(sign, quadratic.pack_panels(factor)) for sign, factor in self.factors]

    @cached_property
    def _matrix(self) -> Floats:
        assert self.added is not None
        return self.added.T @ self.added


def mahalanobis(precisions: Sequence[Precision], centres: Floats, x: Design) -> Floats:
    """Precisions × rows squared distances, each precision's from its own centre."""
    out = np.zeros((len(precisions), x.n_rows))
    if is_nearly_dense(x) or are_few(x.n_rows, x.n_terms):
        for run, dense in dense_runs(x):
            for distances, precision, centre in zip(out, precisions, centres, strict=True):
                precision._add_dense(dense, centre, distances[run])
        return out
    rows, shift = shifted(x, centres[0])
    for distances, precision, centre in zip(out, precisions, centres - shift, strict=True):
        precision._add_sparse(rows, centre, distances)
    return out

"""Coordinates in which the Hessian is nearly diagonal, and the approximation that follows.

Each component is rotated so that its prior is spherical and its own information is diagonal
(Demmler and Reinsch, 1975). Few of those directions are well determined by the data. They form the
core, whose information is held whole. The others keep only their diagonal. So a factorisation
costs the cube of about the effective degrees of freedom, and not of the number of coefficients.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from oddsmith.additive.grid import Grid
from oddsmith.additive.likelihood import Functions, Likelihood
from oddsmith.additive.priors import Component
from oddsmith.linalg import cholesky
from oddsmith.typedefs import Floats, Indices

_CORE, _MOST_CORE = 128, 2500  # Directions besides the lines; coefficients in all.
_WEAK = 0.1  # Information over prior precision. Below it, a direction stays out of the core.


class Rotation(NamedTuple):
    """A component's directions."""

    information: Floats
    vectors: Floats | None  # Functions × directions, for coefficients in units of their scales.
    table: Floats  # Directions × slots; for indicators, just the one value of each.
    means: Floats  # Under the working weights.


def rotation(component: Component, scales: Floats, grid: Grid, bands: Floats, at: int) -> Rotation:
    total = max(bands[0, 0], 1e-300)
    if component.basis.columns is None:
        weights = bands[grid.spans[at], 0]
        return Rotation(weights * scales**2, None, scales, weights * scales / total)
    columns = component.basis.columns * scales
    weighted = grid.gram(bands, at) @ columns
    means = weighted.sum(axis=0) / total
    information = (columns - means).T @ weighted
    if len(scales) == 1:
        return Rotation(np.maximum(information[0], 0), None, columns.T, means)
    values, vectors, _ = lapack.dsyevd(information)
    return Rotation(np.maximum(values, 0), vectors, vectors.T @ columns.T, means @ vectors)


class Frame:
    """The directions of some components. The first of all is the intercept.

    Coefficients are predictors × directions.
    """

    def __init__(
        self, grid: Grid, components: Sequence[Component], bands: Floats, shares: Floats
    ) -> None:
        self.grid, self.components = grid, components
        numbers = {axes: number for number, axes in enumerate(grid.tables)}
        self.tables = np.array([0, *(numbers[each.axes] for each in components)])
        self._scales = [each.basis.scales(each.decay) for each in components]
        self.rotations = rotations = [
            rotation(each, scales, grid, bands, at)
            for each, scales, at in zip(components, self._scales, self.tables[1:], strict=True)
        ]
        self.sizes = np.array([1, *map(len, self._scales)])
        self.firsts = self.sizes.cumsum() - self.sizes
        self.owners = np.arange(len(self.sizes)).repeat(self.sizes)
        self.means = np.concatenate([[0.0], *(each.means for each in rotations)])
        own = np.concatenate([bands[0, :1], *(each.information for each in rotations)])
        self.diagonal = np.outer(shares, own)
        self._is_sparse = np.array([False, *(each.table.ndim == 1 for each in rotations)])
        self._values = np.concatenate(
            [[1.0], *(each.table.ravel() for each in rotations), np.zeros(grid.padding)]
        )
        self.matrix = self._matrix()
        self._transposed = self.matrix.T

    def _matrix(self) -> sparse.csc_array:
        """Slots × directions, before they are centred."""
        spans = [slice(0, 1), *(self.grid.spans[at] for at in self.tables[1:])]
        starts, stops = np.array([(span.start, span.stop) for span in spans], np.int32).T
        is_sparse = self._is_sparse[self.owners]
        lengths = np.where(is_sparse, 1, (stops - starts)[self.owners])
        within = np.arange(len(self.owners)) - self.firsts[self.owners]
        pointers = np.concatenate(([0], lengths.cumsum())).astype(np.int32)
        slots = (starts[self.owners] + within * is_sparse - pointers[:-1]).astype(np.int32)
        slots = slots.repeat(lengths) + np.arange(pointers[-1], dtype=np.int32)
        parts = self._values[: len(slots)], slots, pointers
        return sparse.csc_array(parts, shape=(self.grid.size, len(self.owners)))

    def values(self, coef: Floats) -> Floats:
        """Predictors × slots."""
        values: Floats = np.ascontiguousarray((self.matrix @ coef.T).T)
        values[:, 0] -= coef @ self.means
        return values

    def pulled_back(self, by_slot: Floats) -> Floats:
        """The transpose of `values`."""
        pulled: Floats = (self._transposed @ by_slot.T).T - by_slot[:, :1] * self.means
        return pulled

    def columns(self, directions: Indices, n_slots: int) -> Floats:
        """Directions × slots, for some directions of one table."""
        starts: Indices = self.matrix.indptr[directions, None]
        columns: Floats = self._values[starts + np.arange(n_slots)]
        return columns

    def read(self, intercept: Floats) -> Floats:
        """The components' coefficients, in this frame."""
        coef = np.empty(self.diagonal.shape)
        for component, scales, vectors, span in self._parts():
            scaled = component.coef / scales
            coef[:, span] = scaled if vectors is None or not scaled.any() else scaled @ vectors
        coef[:, 0] = intercept + coef[:, 1:] @ self.means[1:]
        return coef

    def write(self, coef: Floats) -> None:
        for component, scales, vectors, span in self._parts():
            component.coef = (
                coef[:, span] if vectors is None else coef[:, span] @ vectors.T
            ) * scales

    def _parts(self) -> list[tuple[Component, Floats, Floats | None, slice]]:
        spans = map(slice, self.firsts[1:].tolist(), self.sizes.cumsum()[1:].tolist())
        vectors = (each.vectors for each in self.rotations)
        return list(zip(self.components, self._scales, vectors, spans, strict=True))

    def core(self, variances: Floats) -> Indices:
        """The intercept, the components of one direction, and the strongest of the others."""
        n_predictors = len(self.diagonal)
        strengths = self.diagonal.mean(axis=0) * variances * ~self._is_sparse[self.owners]
        singles = self.firsts[self.sizes == 1]
        strengths[singles] = (strengths[singles] + 1) * 1e20 * (variances[singles] > 0)
        strengths[0] = np.inf
        wanted = int(_CORE / n_predictors**0.5) + len(singles)
        count = max(min(wanted, _MOST_CORE // n_predictors), 1)
        least = _WEAK
        if count < len(strengths):  # Directions that tie stay together, as rounding picks them.
            least = max(least, np.partition(strengths, -count - 1)[-count - 1] * (1 + 1e-6))
        return np.flatnonzero(strengths > least)

    def information(self, likelihood: Likelihood, values: Floats, core: Indices) -> Floats:
        lines = np.column_stack([self.tables[self.owners[core]], self.matrix.indptr[core]])
        functions = Functions(lines, self._values, self.means[core])
        return likelihood.information(self.grid, values, functions)


@dataclass(frozen=True)
class Posterior:
    """The inverse of the approximate Hessian, priors included."""

    core: Indices  # In the flattened coefficients.
    root: Floats  # R, for a core covariance of RᵀR.
    variances: Floats  # Of all the flattened coefficients.

    @classmethod
    def of(cls, diagonal: Floats, core: Indices, information: Floats, prior: Floats) -> "Posterior":
        """`prior` has each direction's variance, which may be 0."""
        flat = (core + diagonal.shape[1] * np.arange(len(diagonal))[:, None]).ravel()
        scales = np.tile(np.sqrt(prior[core]), len(diagonal))
        scaled = information * scales
        scaled *= scales[:, None]
        scaled.flat[:: len(flat) + 1] += 1
        root = cholesky(scaled).inverse_lower * scales
        variances = (prior / (1 + prior * diagonal)).ravel()
        variances[flat] = np.einsum("ij,ij->j", root, root)
        return cls(flat, root, variances)

    def times(self, vectors: Floats) -> Floats:
        out = vectors * self.variances
        out[..., self.core] = vectors[..., self.core] @ self.root.T @ self.root
        return out

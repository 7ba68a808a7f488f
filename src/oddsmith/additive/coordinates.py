"""Coordinates in which the Hessian is nearly diagonal, and the approximation that follows.

Each component is rotated so that its prior is spherical and its own information is diagonal
(Demmler and Reinsch, 1975). Few of those directions are well determined by the data. They form the
core, whose information is held whole. The others keep only their diagonal. So a factorisation
costs the cube of about the effective degrees of freedom, and not of the number of coefficients.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from oddsmith.additive.grid import Grid
from oddsmith.additive.likelihood import Functions, Likelihood
from oddsmith.additive.priors import Component
from oddsmith.kernels import tables
from oddsmith.linalg import cholesky
from oddsmith.typedefs import Floats, Indices

_MOST_CORE, _MOST_COUPLED = 2100, 800  # Coefficients in the core; those of lines, by class.
_WEAK = 0.1  # Information over prior precision. Below it, a direction stays out of the core.


class Coordinates:
    """The directions of some components, centred under the working weights. The first of all is
    the intercept. Coefficients are predictors × directions.
    """

    def __init__(self, grid: Grid, components: Sequence[Component]) -> None:
        self.grid, self.components = grid, list(components)
        directions = [np.ones((1, 1)), *(each.directions for each in components)]
        self.tables = np.array([0, *(grid.numbers[each.axes] for each in components)])
        self.sizes = np.array([len(each) for each in directions])
        self.firsts = self.sizes.cumsum() - self.sizes
        self.owners = np.arange(len(self.sizes)).repeat(self.sizes)
        self._is_sparse = np.array([each.ndim == 1 for each in directions])
        self._values = np.concatenate([*directions, np.zeros(grid.padding)], axis=None)
        self.matrix = self._matrix()
        self._transposed = self.matrix.T
        self.means: Floats = np.zeros(len(self.owners))
        self.diagonal: Floats = self.means[None]  # Of the information: predictors × directions.

    def weigh(self, bands: Floats, shares: Floats) -> None:
        """Take new working weights: their bands, and each predictor's share of them."""
        strides, matrix = np.array(self.grid.strides)[self.tables[self.owners]], self.matrix
        sums, squares = tables.moments(bands, strides, matrix.indptr, matrix.indices, self._values)
        self.means = sums / max(sums[0], 1e-300)
        self.means[0] = 0
        centred = squares - sums * self.means * ~self._is_sparse[self.owners]
        self.diagonal = np.outer(shares, np.maximum(centred, 0))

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

    def rmatvec(self, by_slot: Floats) -> Floats:
        """The transpose of `values`."""
        pulled: Floats = (self._transposed @ by_slot.T).T - by_slot[:, :1] * self.means
        return pulled

    def columns(self, directions: Indices, n_slots: int) -> Floats:
        """Directions × slots, for some directions of one table."""
        starts: Indices = self.matrix.indptr[directions, None]
        columns: Floats = self._values[starts + np.arange(n_slots)]
        return columns

    def read(self, intercept: Floats) -> Floats:
        """The components' coefficients, and an intercept for the centred directions."""
        coef = np.zeros((len(intercept), len(self.owners)))
        for each, first in zip(self.components, self.firsts[1:].tolist(), strict=True):
            if each.coef is not None:
                coef[:, first : first + len(each.directions)] = each.coef
        coef[:, 0] = intercept + coef @ self.means
        return coef

    @property
    def is_factored(self) -> bool:
        """Whether the classes are so many that the core's information is taken as one matrix,
        times each predictor's share."""
        n_predictors, n_singles = len(self.diagonal), int(np.count_nonzero(self.sizes == 1))
        return n_predictors > 2 and n_predictors * max(n_singles, 20) > _MOST_COUPLED

    def core(self, variances: Floats, size: int) -> Indices:
        """The intercept, the components of one direction, and about `size` of the strongest."""
        copies = 1 if self.is_factored else len(self.diagonal)
        strengths = self.diagonal.mean(axis=0) * variances * ~self._is_sparse[self.owners]
        singles = self.firsts[self.sizes == 1]
        strengths[singles] = (strengths[singles] + 1) * 1e20 * (variances[singles] > 0)
        strengths[0] = np.inf
        most = _MOST_COUPLED if self.is_factored else _MOST_CORE // copies
        count, least = min(int(size / copies**0.5) + len(singles), most), _WEAK
        if count < len(strengths):  # Directions that tie stay together, as rounding picks them.
            least = max(least, np.partition(strengths, -count - 1)[-count - 1] * (1 + 1e-6))
        return np.flatnonzero(strengths > least)

    def information(self, likelihood: Likelihood, values: Floats, core: Indices) -> Floats:
        lines = np.column_stack([self.tables[self.owners[core]], self.matrix.indptr[core]])
        functions = Functions(lines, self._values, self.means[core])
        return likelihood.information(self.grid, values, functions, summed=self.is_factored)

    def posterior(self, core: Indices, information: Floats, prior: Floats) -> "Posterior":
        """`prior` has each direction's variance, which may be 0."""
        variances = prior / (1 + prior * self.diagonal)
        scales = np.tile(np.sqrt(prior[core]), len(information) // len(core))
        scaled = information * scales
        scaled *= scales[:, None]
        if self.is_factored:
            values, vectors = np.linalg.eigh(scaled)
            shares = self.diagonal[:, :1] / self.diagonal[:, 0].sum()
            root, factors = vectors.T * scales, 1 / (1 + shares * np.maximum(values, 0))
            variances[:, core] = factors @ root**2
            return Posterior(core, root, factors, variances)
        scaled.flat[:: len(scaled) + 1] += 1
        root = cholesky(scaled).inverse_lower * scales
        variances[:, core] = np.einsum("ij,ij->j", root, root).reshape(-1, len(core))
        return Posterior(core, root, None, variances)


@dataclass(frozen=True)
class Posterior:
    """The inverse of the approximate Hessian, priors included.

    The core's covariance is RᵀR over all predictors, or else Rᵀ·diag(factors)·R for each.
    """

    core: Indices
    root: Floats
    factors: Floats | None
    variances: Floats  # Predictors × directions.

    def times(self, vectors: Floats) -> Floats:
        """For one flat vector of coefficients, or for each of several."""
        shaped = vectors.reshape(-1, *self.variances.shape)
        out, inner = shaped * self.variances, shaped[..., self.core]
        if self.factors is None:
            moved = inner.reshape(len(inner), len(self.root)) @ self.root.T @ self.root
        else:
            moved = (inner @ self.root.T * self.factors) @ self.root
        out[..., self.core] = moved.reshape(inner.shape)
        flat: Floats = out.reshape(vectors.shape)
        return flat

    def core_variances(self, among: Indices, columns: Floats, contrasts: Floats) -> Floats:
        """Slots × scores, of the sum of some of the core's directions, which have these columns."""
        if self.factors is not None:
            squares = (columns.T @ self.root[:, among].T) ** 2
            return np.asarray(squares @ (contrasts**2 @ self.factors).T)
        roots = self.root.reshape(len(self.root), len(self.variances), -1)[:, :, among]
        root = np.moveaxis(contrasts @ roots, 1, 0)
        return np.asarray(((columns.T @ (root.mT @ root)) * columns.T).sum(axis=2).T)

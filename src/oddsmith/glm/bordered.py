"""A Hessian whose terms are mostly the levels of one category, in time linear in those levels.

No row has two of them, so their block D is diagonal. With B the block that they share with the
other terms, and A the others' own, only the Schur complement A − BᵀD⁻¹B is factorised.
Golub and Van Loan (2013), Matrix Computations, section 4.2.9.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from oddsmith.glm.families.base import PerBlock
from oddsmith.linalg import Cholesky, cholesky
from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.rows import Sums
from oddsmith.typedefs import Floats, Indices, Mask


def bordered_sums(
    curvature_of: PerBlock, factor: int, is_level: Mask, origin: Floats, block: Block
) -> Sums[Floats, Floats]:
    """A, and a line of B for each slot. The others begin with the constant, so B begins with D."""
    x, weight = block.x, curvature_of(block)[0]
    assert isinstance(x, Coded)
    others, origin = x.choose(np.flatnonzero(~is_level)), origin[~is_level]
    slots, size = x.slots[:, factor].astype(np.intp), others.n_slots + 1
    border = np.zeros((x.n_slots, size))
    for own in np.delete(others.slots, factor, axis=1).T:
        np.add.at(border.ravel(), slots * size + own + 1, weight)
    border[:, 0] = np.bincount(slots, weight, x.n_slots)
    for term, column in zip(others.number_terms, others.numbers.array().T, strict=True):
        border[:, term + 1] = np.bincount(slots, weight * (column - origin[term]), x.n_slots)
    border = border[:, : len(origin) + 1] + border[:, len(origin) + 1 : -1] @ others.averages
    return Sums((others.sandwich(weight, origin), border))


class BorderedCholesky(Cholesky):
    """`levels` and `others` are positions in the whole matrix. Only what needs its triangular
    factor, in its own order, has that formed by `whole`."""

    def __init__(
        self,
        blocks: tuple[Floats, Floats, Floats],
        levels: Indices,
        others: Indices,
        whole: Callable[[], Floats],
    ) -> None:
        own, border, corner = blocks
        self._levels, self._others, self._whole = levels, others, whole
        self._own, self._slopes = own, border / own[:, None]
        self._schur = cholesky(corner - border.T @ self._slopes)
        self.diagonal, self.damped = np.empty(len(levels) + len(others)), self._schur.damped
        self.diagonal[levels], self.diagonal[others] = own, corner.diagonal()

    @cached_property
    def lower(self) -> Floats:  # type: ignore[override]
        return cholesky(self._whole()).lower

    def solve(self, vector: Floats) -> Floats:
        out, own = np.empty(vector.shape), vector[self._levels]
        out[self._others] = rest = self._schur.solve(vector[self._others] - self._slopes.T @ own)
        out[self._levels] = (own.T / self._own).T - self._slopes @ rest
        return out

    def is_independent(self, level: float) -> bool:
        return self.independence > level

    @cached_property
    def independence(self) -> float:
        """With the levels taken first. They are orthogonal."""
        if self.damped:
            return 0.0
        inverse = self._schur.inverse_lower
        on_levels = np.square(self._slopes @ inverse.T).T @ self._own
        return 1 / float((np.square(inverse) @ self.diagonal[self._others] + on_levels).max())

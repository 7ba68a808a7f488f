"""What-if sums over rows with gaps, whose fills are held as the real row gave them.

A change to one column must not move the expected values of the others, or its effect would take in
theirs. So the rows keep the mean in each gap, and what the fills add to the scores is an offset.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.design.schema import Schema
from oddsmith.glm.damping import Damping
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import Design
from oddsmith.typedefs import Floats, Mask


@dataclass(frozen=True)
class HeldFills:
    """It stands in for the family, and damps the scores. Blocks hold the raw columns' design."""

    damping: Damping
    schema: Schema
    terms_of: Callable[[Block], Design]

    @property
    def n_predictors(self) -> int:
        return self.damping.family.n_predictors

    def held(self, block: Block) -> Block:
        return self._with_fills(block, np.ones(len(self.schema.columns), bool), 1)

    def knowing(self, names: Collection[str], block: Block) -> Block:
        """Before these columns are set, which leaves them no gaps."""
        chosen = np.array([name in names for name in self.schema.named])
        if block.missing is None or not block.missing[chosen].any():
            return block
        missing = block.missing & ~chosen[:, None]
        return replace(self._with_fills(block, chosen, -1), missing=missing)

    def _with_fills(self, block: Block, columns: Mask, sign: int) -> Block:
        if block.missing is None:
            return block
        fills, slopes = self.damping.fills, self.damping.coef[:, 1:]
        offset = block.with_offset(np.zeros((len(slopes), block.n_rows)))
        for run in fills.runs(block, training=True):
            x = self.terms_of(block.take(run.rows))
            moves = fills.expected(x, run._replace(rows=np.arange(x.n_rows))) - x.array()
            own = (run.gaps.patterns & columns) @ fills.touched
            offset[:, run.rows] += sign * slopes @ (moves * own[run.gaps.which]).T
        return replace(block, offset=offset)

    def probability_sums(self, scores: Floats, origin: Floats, block: Block) -> Floats:
        s, sums = self.damping.factors(block), self.damping.family.probability_sums
        return _with_damped_gradient(lambda rows: sums(s * scores, origin, rows), s, block)

    def probability_slopes(
        self, scores: Floats, shift: Floats, origin: Floats, block: Block
    ) -> Floats:
        s, sums = self.damping.factors(block), self.damping.family.probability_slopes
        return _with_damped_gradient(
            lambda rows: sums(s * scores, s * shift, origin, rows), s, block
        )


def _with_damped_gradient(sums: Callable[[Block], Floats], factors: Floats, block: Block) -> Floats:
    found = sums(replace(block, weight=block.weights() * factors))
    found[:, 0] = sums(block)[:, 0]
    return found


def knowing(family: object, names: Collection[str], block: Block) -> Block:
    return family.knowing(names, block) if isinstance(family, HeldFills) else block

"""A block: some rows of the design, with what is known about each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.matrix.design_matrix import Bounds, Design
from oddsmith.typedefs import Codes, Floats, Indices, Mask


@dataclass(frozen=True, slots=True)
class Block:
    x: Design
    y: Codes | None = None
    weight: Floats | None = None
    offset: Floats | None = None  # One a row, for the last predictor; or predictors × rows.
    group: Indices | None = None  # The cluster or fold of each row.
    start: int = 0  # The first row's position among all rows.
    missing: Mask | None = None  # The schema's raw columns × rows. None stands for no gap.
    sets: Indices | None = None  # The matched set of each row.
    tally: Floats | None = None  # Weight, events and trials × rows; see `design.trials`.
    amounts: Floats | None = None  # A decision's cost columns × rows.

    @property
    def n_rows(self) -> int:
        return self.x.n_rows

    @property
    def codes(self) -> Codes:
        """The labels, for code that only runs on labelled rows."""
        assert self.y is not None
        return self.y

    def weights(self) -> Floats:
        return np.ones(self.n_rows) if self.weight is None else self.weight

    def scores(self, coef: Floats, origin: Floats) -> Floats:
        """The design's scores, plus the offset."""
        scores = self.x.matvec(coef, origin)
        return scores if self.offset is None else self.with_offset(scores)

    def with_offset(self, scores: Floats) -> Floats:
        """Add it in place, to scores that end with predictors × rows."""
        if self.offset is not None:
            scores[..., -1 if self.offset.ndim == 1 else slice(None), :] += self.offset
        return scores

    def cut(self, start: int, stop: int) -> "Block":
        vectors = (v if v is None else v[..., start:stop] for v in self._vectors)
        y, weight, offset, group, *others = vectors
        missing = None if self.missing is None else self.missing[:, start:stop]
        x, first = self.x.cut(start, stop), self.start + start
        return Block(x, y, weight, offset, group, first, missing, *others)

    def take(self, rows: Indices) -> "Block":
        vectors = (None if v is None else v.take(rows, -1) for v in self._vectors)
        y, weight, offset, group, *others = vectors
        missing = None if self.missing is None else self.missing.take(rows, -1)
        return Block(self.x.take(rows), y, weight, offset, group, self.start, missing, *others)

    @property
    def _vectors(self) -> tuple[np.ndarray | None, ...]:
        return self.y, self.weight, self.offset, self.group, self.sets, self.tally, self.amounts


def value_keys(bounds: Bounds, block: Block) -> Floats:
    """A number for each row's features that depends on neither row order nor units."""
    ranges = np.where(bounds.high > bounds.low, bounds.high - bounds.low, np.inf)
    mixing = np.r_[0, np.random.default_rng(0).normal(size=len(ranges)) / ranges]
    keys: Floats = block.scores(mixing[None], np.zeros(len(ranges)))[0]
    return keys


def stack(blocks: Sequence[Block]) -> Block:
    """One block with the rows of all."""
    first, *others = blocks
    if not others:
        return first
    if len({block.weight is None for block in blocks}) > 1:  # As where a sample gains other rows.
        blocks = [replace(block, weight=block.weights()) for block in blocks]
    vectors = zip(*(block._vectors for block in blocks), strict=True)
    joined = (None if v[0] is None else np.concatenate(v, -1) for v in vectors)
    y, weight, offset, group, *rest = joined
    x = first.x.stack([block.x for block in others])
    return Block(x, y, weight, offset, group, first.start, _stacked_gaps(blocks), *rest)


def _stacked_gaps(blocks: Sequence[Block]) -> Mask | None:
    height = next((len(block.missing) for block in blocks if block.missing is not None), None)
    if height is None:
        return None
    masks = [np.zeros((height, b.n_rows), bool) if b.missing is None else b.missing for b in blocks]
    return np.concatenate(masks, -1)

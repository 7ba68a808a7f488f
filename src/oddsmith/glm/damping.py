"""Damping: a row with gaps has less extreme odds than its expected values alone would give it.

If its score is normal with variance v, its probability is close to that of the mean score over
√(1 + c²·v), where c = 16√3/15π. Zeger, Liang and Albert (1988), Models for longitudinal data.

In a fit the damping is an offset, so that every solver and family serves as it is.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from oddsmith.design.arrays import checked_bounds
from oddsmith.design.dataset import Dataset
from oddsmith.design.fills.model import Fills
from oddsmith.glm.families import Family
from oddsmith.matrix.block import Block, stack
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import MemoryRows, changed
from oddsmith.typedefs import Floats

DAMPING = (16 * math.sqrt(3) / (15 * math.pi)) ** 2


@dataclass(frozen=True)
class Damping:
    fills: Fills
    family: Family
    coef: Floats  # In the data's units.
    source: Floats | None = None  # The coefficients that v is taken at, if they are others.

    @cached_property
    def slopes(self) -> Floats:
        """Of the standardised terms. Their scores' variances add up to v: with more than two
        classes, the mean variance of the log-odds of one against another."""
        coef = self.family.centred(self.coef if self.source is None else self.source)
        return coef[:, 1:] * self.fills.scale * math.sqrt(self.pair_share)

    @property
    def pair_share(self) -> float:
        return 2 / (self.family.n_predictors - 1) if self.family.n_reference else 1.0

    def variances(self, block: Block, *, training: bool = True) -> Floats:
        out = np.zeros(block.n_rows)
        for rows, gaps, precision in self.fills.runs(block, training=training):
            out[rows] = gaps.variances(precision, self.slopes)
        return out

    def factors(self, block: Block, *, training: bool = True) -> Floats:
        return factor_of(self.pooled(self.variances(block, training=training), block))

    def pooled(self, values: Floats, block: Block) -> Floats:
        """In a matched set only differences count, so its rows share one v: that of a difference
        between two of them. Rows run along the last axis."""
        if not self.family.couples_rows:
            return values
        if block.sets is None:  # Then no row has a rival.
            return np.zeros(values.shape)
        sets, used = np.unique(block.sets, return_inverse=True)[1], block.weights() > 0
        totals = np.zeros((*values.shape[:-1], sets.max(initial=0) + 1))
        np.add.at(totals.T, sets, (values * used).T)
        return np.asarray(2 * totals / np.maximum(np.bincount(sets, used, 1), 1))[..., sets]

    def scores(self, block: Block) -> Floats:
        """Those of new rows, whose gaps are not yet filled."""
        origin = np.zeros(block.x.n_terms)
        scores, variances = block.scores(self.coef, origin), np.zeros(block.n_rows)
        for run in self.fills.runs(block, training=False):
            rows = replace(block.take(run.rows), x=Dense.of(self.fills.expected(block.x, run)))
            scores[:, run.rows] = rows.scores(self.coef, origin)
            variances[run.rows] = run.gaps.variances(run.precision, self.slopes)
        return scores * factor_of(self.pooled(variances, block))

    def as_offset(self, block: Block, *, training: bool = True) -> Block:
        """A filled block, with the offset that damps it at these coefficients."""
        scores = block.scores(self.coef, np.zeros(block.x.n_terms))
        offset = scores * (self.factors(block, training=training) - 1)
        if block.offset is not None:
            offset[-1] += block.offset
        return replace(block, offset=offset[0] if len(offset) == 1 else offset)

    def for_scoring(self, block: Block) -> Block:
        """New rows, filled, and with their damping as an offset."""
        return self.as_offset(self.fills.filled(None, block, training=False), training=False)

    def applied(self, data: Dataset) -> Dataset:
        """The same for filled training rows."""
        if self.family.couples_rows and isinstance(data.rows, MemoryRows):
            whole = self.as_offset(stack(data.rows.blocks))
            return replace(data, rows=MemoryRows.of(whole, data.threads))
        return replace(data, rows=changed(data.rows, self.as_offset))


def factor_of(variances: Floats) -> Floats:
    return 1 / np.sqrt(1 + DAMPING * variances)


def filled(data: Dataset, fills: Fills | None) -> Dataset:
    """Labelled rows with expected values in their gaps. Folds can still learn from the source."""
    schema = data.encoding.schema
    if fills is None or not schema.has_gaps:
        return data
    columns = np.flatnonzero([column.n_missing for column in schema.columns])
    rows = changed(data.rows, partial(fills.filled, columns))
    return replace(data, rows=rows, bounds=checked_bounds(rows), has_offset=bool(data.has_offset))

"""Sweeps of shuffled mini-batches.

In `fit`, each batch's gradient is corrected by its value at the sweep's start (SVRG), so the noise
dies away and the exact optimum is reached. Blocks sweep apart and their moves are averaged, so a
sweep is a statistic like any other. `partial_fit` has no such anchor, and lets its rate decay.
Johnson and Zhang (2013), Accelerating stochastic gradient descent using predictive variance
reduction.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.glm.objective import Objective
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import MemoryRows
from oddsmith.optimize.point import Point
from oddsmith.typedefs import Floats, LinearMap

_BATCH_ROWS = 32
_MOST_BATCHES = 32  # In a block. Longer blocks take larger batches.
_CURVATURE = 0.04  # Assumed of the flattest direction, per unit weight; it sets the decay.


@dataclass(frozen=True)
class Sweeper:
    objective: Objective
    standardize: LinearMap
    total_weight: float
    generator: np.random.Generator

    def anchored(self, anchor: Point, rate: float) -> Floats:
        """The move that one sweep makes from a point whose whole gradient is known."""
        seed = int(self.generator.integers(1 << 62))
        rowless = replace(self, objective=replace(self.objective, rows=MemoryRows(())))
        return self.objective.rows.sum(partial(rowless._anchored, anchor, rate, seed))

    def _anchored(self, anchor: Point, rate: float, seed: int, block: Block) -> Floats:
        change, weight = np.zeros(anchor.coef.shape), float(block.weights().sum())
        if not weight:
            return change
        for batch in _batches(block, np.random.default_rng([seed, block.start])):
            scale = self.total_weight / weight * block.n_rows / batch.n_rows
            drift = self._gradient(batch, anchor.coef + change) - self._gradient(batch, anchor.coef)
            gradient = anchor.gradient + scale * drift - self.objective.penalty_grad(change)
            change += rate * self.standardize(gradient)
        return change * (weight / self.total_weight)

    def online(self, coef: Floats, rate: float | None, rows_seen: float) -> Floats:
        """The coefficients after one plain sweep, by a model that has seen so many rows before."""
        unit = self.total_weight / (rows_seen + self.objective.rows.n_rows)
        first_rate = 2 / np.sqrt(coef.shape[1])
        for block in self.objective.rows.map(lambda block: block):
            for batch in _batches(block, self.generator, most=8 * _MOST_BATCHES):
                rows_seen += batch.n_rows
                gradient = self._gradient(batch, coef) * (self.total_weight / unit / batch.n_rows)
                ceiling = first_rate * min(batch.n_rows / _BATCH_ROWS, 1.0)
                step = rate or min(ceiling, batch.n_rows / (_CURVATURE * rows_seen))
                move = step * self.standardize(gradient - self.objective.penalty_grad(coef))
                coef = coef + move
        return coef

    def _gradient(self, batch: Block, coef: Floats) -> Floats:
        return self.objective.family.value_and_grad(coef, self.objective.origin, batch).gradient


def _batches(
    block: Block, generator: np.random.Generator, most: int = _MOST_BATCHES
) -> Iterator[Block]:
    count = min(-(-block.n_rows // _BATCH_ROWS), most)
    if count:
        yield from map(block.take, np.array_split(generator.permutation(block.n_rows), count))

"""The span of the separating directions, and the likelihood that is left at their limit.

Far along them each separated pair's wrong class has probability 0. What is left is the likelihood
of the other pairs, which is flat along the span and has a finite maximum across it.
Geyer (2009), Likelihood inference in exponential families and directions of recession.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_

import numpy as np

from oddsmith.glm.families import Family
from oddsmith.glm.problem import Problem
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import MemoryRows, changed
from oddsmith.typedefs import Floats, Mask

PairTest = Callable[[Block], Mask]


@dataclass(frozen=True)
class OpenDirections:
    basis: Floats  # directions × predictors × (1 + terms)
    pivots: Mask  # A coefficient for each direction. Holding these still closes them all.
    tests: tuple[PairTest, ...]  # Each marks some of the separated pairs.

    def __add__(self, other: "OpenDirections") -> "OpenDirections":
        basis = np.concatenate([self.basis, other.basis])
        return OpenDirections(basis, self.pivots | other.pivots, self.tests + other.tests)

    @property
    def moved(self) -> Mask:
        """The coefficients that have no finite limit."""
        return np.asarray(self.basis.any(axis=0))

    @property
    def separated(self) -> PairTest:
        return partial(_any_of, self.tests)

    def dropping(self, family: Family) -> Callable[[Block], Block]:
        return partial(_dropped, family, self.separated)

    def limit_of(self, problem: Problem) -> Problem:
        """The problem without the separated pairs, and with the pivots held."""
        drop = self.dropping(problem.family)
        limit = replace(problem, rows=changed(problem.rows, drop), whole=problem, held=self.pivots)
        limit.samples = [
            replace(sample, rows=MemoryRows(list(sample.rows.map(drop)), sample.rows.threads))
            for sample in problem.samples
        ]
        return limit

    def closed(self, coef: Floats) -> Floats:
        """The same point of the limit's likelihood, with its pivots at 0."""
        shares = np.linalg.solve(self.basis[:, self.pivots].T, coef[self.pivots])
        return np.where(self.pivots, 0.0, coef - np.tensordot(shares, self.basis, 1))


def _any_of(tests: tuple[PairTest, ...], block: Block) -> Mask:
    return reduce(or_, (test(block) for test in tests))


def _dropped(family: Family, separated: PairTest, block: Block) -> Block:
    return family.without_pairs(separated(block), block)

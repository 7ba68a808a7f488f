"""`Fills`: the terms' mean and covariance, which give each gap its expected value.

This is regression calibration: Carroll, Ruppert, Stefanski and Crainiceanu (2006), Measurement
Error in Nonlinear Models, chapter 4. The outcome has no part in it, so it serves new rows too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oddsmith.design.fills.conditional import GapPatterns
from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Design, slices
from oddsmith.typedefs import Floats, Indices, Mask

MOST_PATTERNS = 32
_FACTORS = 10
_JITTER = 1e-10  # Of a variance. It lets aliased terms be inverted.
_LEAST_NOISE = 1e-3, 0.1  # They bound the condition of the equations that an export solves.


class Factors(NamedTuple):
    """The correlations, as nearly as loadings·loadingsᵀ + noise can give them."""

    loadings: Floats  # terms × factors
    noise: Floats  # terms × terms, and 0 between terms that read different columns


class GapRun(NamedTuple):
    """Some of a block's rows with gaps, and the precision matrix that fills them."""

    rows: Indices
    gaps: GapPatterns
    precision: Floats


@dataclass(frozen=True)
class Fills:
    touched: Mask  # raw columns × terms
    total: float  # The weight behind the moments.
    mean: Floats
    covariance: Floats  # A term with no variance here takes its mean, and fills no other.
    shrinkage: Floats  # Of each term's covariances with those of unrelated columns.
    patterns: Mask  # The commonest patterns of several gaps in training, × raw columns.

    @cached_property
    def scale(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    @cached_property
    def inverse_scale(self) -> Floats:
        return np.divide(1, self.scale, out=np.zeros(len(self.mean)), where=self.scale > 0)

    @cached_property
    def correlation(self) -> Floats:
        kept = np.sqrt(1 - self.shrinkage)
        factors = np.where(related(self.touched), 1.0, np.outer(kept, kept))
        out: Floats = self.covariance * factors * np.outer(self.inverse_scale, self.inverse_scale)
        np.fill_diagonal(out, 1 + _JITTER)
        return out

    @cached_property
    def precision(self) -> Floats:
        return _inverse(self.correlation)

    @cached_property
    def groups(self) -> Sequence[Indices]:
        """The terms that read the same columns, which are known or unknown together."""
        which = GapPatterns.of(self.touched, self.touched).which
        return [np.flatnonzero(which == group) for group in range(which.max() + 1)]

    @cached_property
    def factors(self) -> Factors:
        """Jöreskog (1969), Efficient estimation in image factor analysis, Psychometrika."""
        noise = np.zeros(self.covariance.shape)
        for group in self.groups:
            own = np.ix_(group, group)
            floor = _LEAST_NOISE[0] * (self.correlation[own] + 1e-3 * np.eye(len(group)))
            noise[own] = _inverse(self.precision[own]) + floor
        root = np.linalg.cholesky(noise)
        whitener = np.linalg.inv(root)
        values, vectors = np.linalg.eigh(whitener @ self.correlation @ whitener.T)
        rest = max(len(values) - _FACTORS, 1)
        level = max(float(values[:rest].mean()), _LEAST_NOISE[1])
        excess = values[rest:] - level
        kept = excess > 1e-9
        return Factors(root @ vectors[:, rest:][:, kept] * np.sqrt(excess[kept]), level * noise)

    @cached_property
    def factor_precision(self) -> Floats:
        loadings, noise = self.factors
        return _inverse(loadings @ loadings.T + noise)

    def flattened(self, terms: Indices) -> Self:
        """With these terms at their mean."""
        covariance = self.covariance.copy()
        covariance[terms] = covariance[:, terms] = 0
        return replace(self, covariance=covariance)

    def runs(self, block: Block, *, training: bool) -> Iterator[GapRun]:
        """An export cannot invert a matrix for each pattern. So, but for `training`, several gaps
        in a pattern that is not listed are filled by way of the `factors`."""
        if block.missing is None:
            return
        counts = block.missing.sum(axis=0, dtype=np.int16)
        is_rare = np.zeros(block.n_rows, bool)
        if not training and len(several := np.flatnonzero(counts > 1)):
            both = np.hstack([self.patterns.T, block.missing[:, several]])
            listed, given = np.split(GapPatterns.of(both, self.touched).which, [len(self.patterns)])
            is_rare[several] = ~np.isin(given, listed)
        for rare, chosen in ((False, (counts > 0) & ~is_rare), (True, is_rare)):
            rows = np.flatnonzero(chosen)
            for run in slices(len(rows), len(self.mean) // 4 + 1, shortest=4096):
                gaps = GapPatterns.of(block.missing.take(rows[run], 1), self.touched)
                yield GapRun(rows[run], gaps, self.factor_precision if rare else self.precision)

    def standardized(self, x: Floats) -> Floats:
        return (x - self.mean) * self.inverse_scale

    def expected(self, x: Design, run: GapRun) -> Floats:
        """The run's rows × terms."""
        given = x.take(run.rows).array()
        z = run.gaps.filled(run.precision, self.standardized(given))
        return np.where(run.gaps.unknown[run.gaps.which], self.mean + self.scale * z, given)

    def filled(self, columns: Indices | None, block: Block, *, training: bool = True) -> Block:
        """The block with expected values in its gaps, which lie in these raw `columns`. Blocks
        that are given the same columns stay alike in form."""
        if columns is None:
            columns = np.flatnonzero([] if block.missing is None else block.missing.any(axis=1))
        x, terms = block.x, np.flatnonzero(self.touched[columns].any(axis=0))
        if not len(terms):
            return block
        written: Indices = np.arange(x.n_terms)
        if isinstance(x, Coded):
            numeric = np.union1d(x.number_terms, terms).astype(np.intp)
            written = numeric if 3 * len(numeric) < x.n_terms else written  # Or codes do not pay.
        numbers = np.array(
            (x.choose(written) if len(written) < x.n_terms else x).array(), order="F"
        )
        for run in self.runs(block, training=training):
            cells = np.ix_(run.rows, np.searchsorted(written, terms))
            numbers[cells] = self.expected(x, run)[:, terms]
        if not isinstance(x, Coded) or len(written) == x.n_terms:
            return replace(block, x=Dense.of(numbers))
        return replace(block, x=_with_numbers(x, written, numbers))


def _with_numbers(x: Coded, terms: Indices, numbers: Floats) -> Coded:
    """Categories among these terms are now numbers, so their codes point to the base level."""
    slots, moved = (
        np.arange(x.n_slots, dtype=np.int32),
        np.asarray(x.averages[:, terms + 1].any(axis=1)),
    )
    slots[terms] = slots[x.n_terms + np.flatnonzero(moved)] = slots[-1]
    return Coded(Dense.of(numbers), slots.take(x.slots), terms, x.averages * ~moved[:, None])


def related(touched: Mask) -> Mask:
    """Terms × terms: whether a chain of shared columns joins them, as x and z are by x:z."""
    joined = touched.T.astype(np.float32) @ touched > 0
    while ((wider := joined.astype(np.float32) @ joined > 0) != joined).any():
        joined = wider
    return joined


def _inverse(matrix: Floats) -> Floats:
    root = np.linalg.inv(np.linalg.cholesky(matrix))
    return np.asarray(root.T @ root)

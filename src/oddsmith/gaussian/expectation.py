"""EM's E-step: the class moments to be expected of rows with gaps.

Each gap takes its conditional mean, and its conditional covariance joins the scatter. That is
linear in the rows, so those of a common pattern are read once, and kept as their moments.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np

from oddsmith.gaussian.conditioning import Conditioner, Independent
from oddsmith.gaussian.covariance import Covariance, Diagonal, Form, Full, LowRank, SquareRoot
from oddsmith.gaussian.gathering import block_moments
from oddsmith.gaussian.moments import Moments, Plan
from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.observed import Gaps, Observed
from oddsmith.gaussian.patterns import Gapped, PatternCounts, Patterns, Touched, has_gaps
from oddsmith.kernels.threads import sum_in_order
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import Rows
from oddsmith.typedefs import Floats, Mask

_COMMON = 512  # The rows of a pattern in one block, from which its moments are cheaper than they.


class Filler(NamedTuple):
    """The distribution of a gap, given its row and its class."""

    means: Floats
    conditionals: Sequence[Conditioner]  # One a class, or one for all.

    @classmethod
    def of(cls, normals: Normals) -> Self:
        """A term that is constant within every class stays so."""
        if normals.moments.form is LowRank:
            return cls.by_means(normals.means)
        flat, parts = normals.moments.flat, normals.conditionals
        return cls(normals.means, [part.holding(flat) for part in parts] if len(flat) else parts)

    @classmethod
    def by_means(cls, means: Floats) -> Self:
        return cls(means, [Independent.certain(means.shape[1])])

    def fill(self, plan: Plan, rows: Gapped) -> list[Covariance]:
        """Fill the rows, and give their conditional scatter. Per class, they must be sorted."""
        parts = [rows]
        if plan.per_class:
            edges = rows.codes.searchsorted(np.arange(plan.n_classes + 1))
            parts = [rows.part(slice(*edges[k : k + 2])) for k in range(plan.n_classes)]
        found = (self._of(k).fill(part, self.means, scatter=True) for k, part in enumerate(parts))
        return [filled.scatter for filled in found if filled.scatter]

    def row_moments(self, plan: Plan, rows: Gapped) -> Moments:
        unexplained = self.fill(plan, rows)
        block = Block(Dense.of(rows.x), rows.codes.astype(np.int16), rows.weight)
        return with_scatter(block_moments(plan, block), unexplained)

    def pattern_moments(self, unknown: Mask, moments: Moments) -> Moments:
        """From the moments of rows that all lack the same terms, whatever those terms held."""
        if not unknown.any():
            return moments
        means = Gapped.alike(moments.means, unknown)
        means = means._replace(codes=np.arange(len(means.x)), weight=moments.weights)
        unexplained, scatter = self.fill(moments.plan, means), []
        for k, part in enumerate(moments.scatter):
            values = np.atleast_2d(part.values)
            for _ in range(1 + isinstance(part, Full)):  # S·A, and then Aᵀ·S·A.
                rows = Gapped.alike(values, unknown)
                self._of(k).fill(rows, np.zeros((1, len(unknown))))
                values = rows.x.T if isinstance(part, Full) else rows.x
            scatter.append(type(part)(values.reshape(part.values.shape)))
        centres = means.x * (moments.weights > 0)[:, None]
        return with_scatter(replace(moments, means=centres, scatter=tuple(scatter)), unexplained)

    def _of(self, position: int) -> Conditioner:
        return self.conditionals[position % len(self.conditionals)]


def with_scatter(moments: Moments, more: Sequence[Covariance]) -> Moments:
    pairs = zip(moments.scatter, more, strict=True)
    return replace(moments, scatter=tuple(_plus(moments.form, *pair) for pair in pairs))


def _plus(form: Form, scatter: Covariance, more: Covariance) -> Covariance:
    if not more.values.any():
        return scatter
    if isinstance(more, Diagonal) and form is not Diagonal:
        more = Full(np.diag(more.values))
    if isinstance(more, Full) and form is SquareRoot:
        more = more.root()
    return form.total([(1, scatter), (1, more.reduced(form))])


@dataclass(frozen=True)
class ByPattern:
    """Rows as the E-step takes them: moments by pattern, and the rows of rare patterns."""

    common: dict[bytes, Moments]  # By the bytes of the unknown terms' mask. It has complete rows.
    rare: list[Gapped] | None  # None if they are too many to hold.
    gaps: Gaps
    room: int  # The cells that `rare` may hold.

    @classmethod
    def of(cls, plan: Plan, touched: Touched, room: int, block: Block) -> Self:
        patterns, with_blanks = _counted(block, touched)
        n_terms, is_common = block.x.n_terms, _are_common(plan, patterns)
        common = {bytes(n_terms): block_moments(plan, _complete(block))}
        plan = plan._replace(compares=False)
        for at in np.flatnonzero(is_common).tolist():
            first, stop = patterns.which.searchsorted([at, at + 1])
            alike = block.take(patterns.rows[first:stop])
            moments, key = block_moments(plan, alike), patterns.unknown[at].tobytes()
            common[key] = common[key] + moments if key in common else moments
        rare = _runs(plan, block, patterns.only(~is_common[patterns.which]))
        parts = [Observed.of_moments(part, _mask(key)) for key, part in common.items()]
        observed = reduce(add, parts + [Observed.of_rows(plan, rows) for rows in rare])
        counts = PatternCounts.of(patterns.packed, with_blanks.sizes)
        blank = len(with_blanks.rows) - len(patterns.rows)
        gaps = Gaps(observed, counts, len(patterns.rows), blank)
        return cls(common, _held(rare, room), gaps, room)

    def __add__(self, other: Self) -> Self:
        common = dict(self.common)
        for key, part in other.common.items():
            common[key] = common[key] + part if key in common else part
        rare = None if self.rare is None or other.rare is None else self.rare + other.rare
        return type(self)(common, _held(rare, self.room), self.gaps + other.gaps, self.room)

    @property
    def complete(self) -> Moments:
        return next(iter(self.common.values()))

    def expected(self, filler: Filler, rows: Rows, touched: Touched, threads: int) -> Moments:
        """The E-step over `rows`, which these were sorted from."""
        plan = self.complete.plan
        parts = [filler.pattern_moments(_mask(key), part) for key, part in self.common.items()]
        if self.rare is None:
            parts.append(rows.sum(partial(_rare_moments, filler, plan, touched)))
        elif self.rare:
            parts.append(sum_in_order(partial(filler.row_moments, plan), self.rare, threads))
        return reduce(add, parts)


def _mask(key: bytes) -> Mask:
    return np.frombuffer(key, bool).copy()


def _held(rare: list[Gapped] | None, room: int) -> list[Gapped] | None:
    return None if rare is None or sum(rows.x.size for rows in rare) > room else rare


def _counted(block: Block, touched: Touched) -> tuple[Patterns, Patterns]:
    """The rows with a gap and some weight: those that have some value, and all of them."""
    patterns = Patterns.of(block, touched)
    patterns = patterns.only(block.weights()[patterns.rows] > 0)
    return patterns.only(~np.logical_and.reduce(patterns.unknown, axis=1)[patterns.which]), patterns


def _complete(block: Block) -> Block:
    if block.missing is None or not has_gaps(block):
        return block
    return block.take(np.flatnonzero(~block.missing.any(axis=0)))


def _are_common(plan: Plan, patterns: Patterns) -> Mask:
    n_matrices = plan.n_classes if plan.per_class else 1
    return patterns.sizes >= n_matrices * max(_COMMON, patterns.unknown.shape[1])


def _runs(plan: Plan, block: Block, patterns: Patterns) -> list[Gapped]:
    return [rows for _, rows in patterns.runs(block, by_class=plan.per_class)]


def _rare_moments(filler: Filler, plan: Plan, touched: Touched, block: Block) -> Moments:
    patterns = _counted(block, touched)[0]
    rare = _runs(plan, block, patterns.only(~_are_common(plan, patterns)[patterns.which]))
    parts = [filler.row_moments(plan, rows) for rows in rare]
    return reduce(add, parts or [block_moments(plan, block.cut(0, 0))])


def filled_moments(filler: Filler, plan: Plan, touched: Touched, block: Block) -> Moments:
    """The E-step on one block, row by row."""
    parts = (filler.row_moments(plan, r) for r in _runs(plan, block, _counted(block, touched)[0]))
    return reduce(add, parts, block_moments(plan, _complete(block)))


def expected_moments(
    normals: Normals, touched: Touched | None, plan: Plan, block: Block
) -> Moments:
    """`block_moments`, as far as they can be expected under these normals.

    A low-rank root has no room for the conditional scatter: there a gap takes its class's mean.
    """
    if touched is None or not has_gaps(block):
        return block_moments(plan, block)
    filler = Filler.by_means(normals.means) if plan.form is LowRank else Filler.of(normals)
    moments, slopes = filled_moments(filler, plan, touched, block), normals.alias_slopes
    if slopes is None or plan.form is not SquareRoot:
        return moments
    aliased = normals.aliased
    levels = normals.moments.centre[aliased] - slopes @ normals.moments.centre
    return moments.with_combinations(aliased, slopes, levels)


def completed(filler: Filler, touched: Touched, block: Block) -> Block:
    """The rows with each gap at its conditional mean, given the row's own class."""
    x, n_classes = np.array(block.x.array()), len(filler.means)
    for rows, gapped in Patterns.of(block, touched).runs(block, by_class=True):
        filler.fill(Plan(n_classes, len(filler.conditionals) > 1, Full), gapped)
        x[rows] = gapped.x
    return replace(block, x=Dense.of(x), missing=None)

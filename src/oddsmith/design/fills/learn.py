"""Learning `Fills`: the terms' moments, by EM where the rows have gaps.

Dempster, Laird and Rubin (1977), Maximum likelihood from incomplete data via the EM algorithm.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from oddsmith import limits
from oddsmith.design.arrays import checked_bounds
from oddsmith.design.dataset import Dataset
from oddsmith.design.fills.conditional import GapPatterns
from oddsmith.design.fills.model import MOST_PATTERNS, Fills, related
from oddsmith.matrix.basis import weighted_gram, written_out
from oddsmith.matrix.block import Block
from oddsmith.matrix.column_stats import origin_for
from oddsmith.matrix.rows import Sums
from oddsmith.matrix.scatter import Scatter
from oddsmith.optimize.fixed_point import fixed_point
from oddsmith.typedefs import Floats, Mask

_TOLS, _MOST_STEPS = (1e-10, 1e-6), 200
_MOST_HELD = 1 << 23  # Cells. With more, each step reads the rows again.
_MOST_SHRINKAGE = 0.5


def learn_fills(data: Dataset, earlier: Fills | None = None) -> Fills | None:
    """From these rows and any that came `earlier`. There are none for too many terms."""
    schema = data.encoding.schema
    if schema.width > limits.MOST_FILLED_TERMS:
        return None
    origin, touched = origin_for(data.bounds or checked_bounds(data.rows)), schema.touched_mask
    weights = np.zeros(len(touched))  # Of each column's gaps.
    if schema.has_gaps or earlier is not None:
        statistics = partial(_complete_gram, origin), partial(_Incomplete.of, touched, origin)
        complete, (weights, incomplete) = data.rows.sum(partial(Sums.both, *statistics))
    elif data.scatter and data.scatter[0] is data.rows:
        complete = data.scatter[1].gram(origin)
    else:
        complete = data.rows.sum(partial(weighted_gram, origin))
    if earlier is not None:
        products = earlier.total * earlier.covariance
        complete = complete + Scatter(earlier.total, earlier.mean, products).gram(origin)
    patterns = np.zeros((0, len(touched)), bool) if earlier is None else earlier.patterns
    fixed = complete if not weights.any() else complete + incomplete.gram
    total, unit = float(fixed[0, 0]), data.weight_unit
    # A regression on p terms, from n rows, needs little shrinkage until p nears n. Each step of
    # EM shrinks anew, by more the fewer rows know the term.
    shrinkage = np.full(schema.width, (schema.width * unit / total) ** 2)
    if weights.any():
        lost = (touched.T * weights).max(axis=1)
        shrinkage /= np.maximum(1 - (related(touched) * lost).max(axis=1) / total, 1e-12)
    moments = partial(_fills, touched, origin, np.minimum(shrinkage, _MOST_SHRINKAGE), patterns)
    if not weights.any():
        return moments(complete)

    def grams(fills: Fills) -> Floats:
        """That of all the filled rows, and what the fills' own scatter adds to it."""
        if incomplete.rows is None:
            found = data.rows.sum(partial(_expected_grams, fills, origin))
        else:
            found = incomplete.expected_grams(fills, origin)
        found[0] += complete
        return found

    def step(gram: Floats) -> Floats | None:
        try:
            return np.asarray(grams(moments(gram)).sum(axis=0))
        except np.linalg.LinAlgError:
            return None

    start = moments(fixed)
    scale = np.r_[1, start.inverse_scale]
    scales = np.outer(scale, scale / total)
    # What the rows leave open drifts at the rate of the shrinkage, and is not waited for.
    tol = float(np.clip(0.05 * start.shrinkage.min(), *_TOLS))
    fills = moments(fixed_point(step, fixed, lambda move: move * scales, tol, _MOST_STEPS)[0])
    flat = start.scale == 0
    if earlier is None:
        filled, most = grams(fills)[0] * scales, fills.shrinkage.max()
        determined = _determined(complete * scales, fixed * scales, filled, most)
        flat |= determined & touched[weights > 0].any(axis=0)
    patterns = patterns if len(patterns) else incomplete.commonest
    return replace(fills.flattened(np.flatnonzero(flat)), patterns=patterns)


def _determined(complete: Floats, with_means: Floats, filled: Floats, shrinkage: float) -> Mask:
    """The terms in an exact relation, such as a total and its parts, that gaps at the mean break.

    Filled, they would be aliased but for the shrinkage, which would then decide their estimates.
    """
    values, vectors = np.linalg.eigh(complete)
    exact = vectors[:, values < 1e-13 * values[-1] + 1e-300]
    values, vectors = np.linalg.eigh(exact.T @ with_means @ exact)
    broken = exact @ vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
    values, vectors = np.linalg.eigh(broken.T @ filled @ broken)
    mended = np.abs(broken @ vectors[:, values < min(10 * shrinkage**2 + 1e-9, 0.05)])[1:]
    return np.asarray((mended > 0.01 * mended.max(axis=0)).any(axis=1))


def _fills(touched: Mask, origin: Floats, shrinkage: Floats, patterns: Mask, gram: Floats) -> Fills:
    moments = gram / gram[0, 0]
    shift, squares = moments[0, 1:], moments[1:, 1:]
    covariance = squares - shift[:, None] * shift
    varies = (covariance.diagonal() > 1e-13 * squares.diagonal()) & touched.any(axis=0)
    covariance = (covariance + covariance.T) * (varies[:, None] * (varies / 2))
    return Fills(touched, float(gram[0, 0]), origin + shift, covariance, shrinkage, patterns)


def _complete_gram(origin: Floats, block: Block) -> Floats:
    if block.missing is not None:
        block = replace(block, weight=block.weights() * ~block.missing.any(axis=0))
    return weighted_gram(origin, block)


def _expected_grams(fills: Fills, origin: Floats, block: Block) -> Floats:
    return _Incomplete.of(fills.touched, origin, block, np.inf)[1].expected_grams(fills, origin)


@dataclass(frozen=True)
class _Incomplete:
    """Rows with gaps, as √weight·[1, x − origin]. Those of a common pattern are replaced by a few
    with the same Gram matrix, which is all that EM reads."""

    touched: Mask
    gram: Floats
    rows: Floats | None  # None once they are too many.
    missing: Mask
    patterns: Mask  # Those of several gaps, each with its weight.
    weights: Floats

    @classmethod
    def of(
        cls, touched: Mask, origin: Floats, block: Block, most: float = _MOST_HELD
    ) -> Sums[Floats, Self]:
        """With the weight of each raw column's gaps."""
        missing = np.zeros((len(touched), block.n_rows), bool)
        missing = missing if block.missing is None else block.missing
        chosen = np.flatnonzero(missing.any(axis=0) & (block.weights() > 0))
        missing, weight = missing[:, chosen], block.weights()[chosen]
        rows = written_out(block.take(chosen), origin) * np.sqrt(weight)[:, None]
        found = cls(touched, rows.T @ rows, rows, missing, missing.T, weight)
        return Sums((missing @ weight, found._compressed(most)))

    def __add__(self, other: Self) -> Self:
        rows, missing = None, self.missing
        if self.rows is not None and other.rows is not None:
            rows, missing = np.r_[self.rows, other.rows], np.c_[missing, other.missing]
        patterns, weights = np.r_[self.patterns, other.patterns], np.r_[self.weights, other.weights]
        both = type(self)(self.touched, self.gram + other.gram, rows, missing, patterns, weights)
        return both._compressed(_MOST_HELD)

    def _compressed(self, most: float) -> Self:
        seen = GapPatterns.of(self.patterns.T, self.touched)
        weights = np.bincount(seen.which, self.weights, len(seen.patterns))
        kept = np.argsort(-weights.astype(np.float32), kind="stable")
        kept = kept[seen.patterns[kept].sum(axis=1) > 1][: _MOST_HELD // 8 // len(self.touched)]
        out = replace(self, patterns=seen.patterns[kept], weights=weights[kept])
        if (rows := self.rows) is None:
            return out
        which, counts = self.gaps.which, np.bincount(self.gaps.which)
        is_long = counts > max(4 * rows.shape[1], 100)
        parts, patterns = [rows[~is_long[which]]], [which[~is_long[which]]]
        order, ends = np.argsort(which, kind="stable"), counts.cumsum()
        for at in np.flatnonzero(is_long):
            own = rows[order[ends[at] - counts[at] : ends[at]]]
            parts.append(np.asarray(np.linalg.qr(own, "r")))
            patterns.append(np.full(len(parts[-1]), at))
        if sum(part.size for part in parts) > most:
            return replace(out, rows=None, missing=self.missing[:, :0])
        missing = self.gaps.patterns[np.concatenate(patterns)].T
        return replace(out, rows=np.concatenate(parts), missing=missing)

    @cached_property
    def gaps(self) -> GapPatterns:
        return GapPatterns.of(self.missing, self.touched)

    @property
    def commonest(self) -> Mask:
        return self.patterns[:MOST_PATTERNS]

    def expected_grams(self, fills: Fills, origin: Floats) -> Floats:
        assert self.rows is not None
        roots, given = self.rows[:, :1], self.rows[:, 1:]
        centres = roots * (fills.mean - origin)
        z = self.gaps.filled(fills.precision, (given - centres) * fills.inverse_scale)
        rows = np.hstack([roots, centres + z * fills.scale])
        spread = self.gaps.covariance_sum(fills.precision, roots[:, 0] ** 2)
        return np.array(
            [rows.T @ rows, np.pad(spread * np.outer(fills.scale, fills.scale), (1, 0))]
        )

"""Scatter that is singular or nearly so, taken again as a root F with S = FᵀF.

S squares the data's condition number, so it holds half the digits that the data does. A pivoted
Cholesky factor R of S picks the terms that S does resolve, and gives the slopes B of the others on
them. One pass over the rows corrects B from its residuals (iterative refinement). Unless those
vanish, another takes their factor T by TSQR. Then F = [[R, RB], [0, T]].
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from oddsmith.compat import solve_triangular
from oddsmith.gaussian.covariance import (
    LEAST_EIGENVALUE,
    LEAST_SHRINKAGE,
    ROUNDING,
    Full,
    LowRank,
    SquareRoot,
)
from oddsmith.gaussian.moments import Moments
from oddsmith.linalg import Root
from oddsmith.matrix.basis import float32_errors
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import slices
from oddsmith.matrix.rows import Rows, Sums
from oddsmith.options import GaussianOptions
from oddsmith.typedefs import Floats, Indices, Mask

_NEAR_ROUNDING = 1e-12  # Of a squared mean. A variance below it may be float32's rounding alone.
_SCATTER_ERROR = 1e-12  # Of a variance: what S may be off by, where no rows are left to ask.


def needs_root(moments: Moments, settings: GaussianOptions) -> bool:
    """Whether this form of the moments cannot settle which terms are combinations of others."""
    if moments.form not in (Full, LowRank) or not np.count_nonzero(moments.weights):
        return False
    if moments.form is LowRank:
        return bool(moments.rows.sum() > moments.means.shape[1] - len(moments.fixed))
    if len(moments.flat) > len(moments.fixed):
        return True
    shrunk = settings.shrinkage == "auto" or float(settings.shrinkage or 0) >= LEAST_SHRINKAGE
    if shrunk or settings.pooling not in (0, "auto"):
        moments = moments.reduced(per_class=False, form=Full)
    diagonals = np.where(moments.squares, moments.squares - _margins(moments), 1.0)
    for scatter, diagonal in zip(moments.scatter, diagonals, strict=True):
        less = scatter.values.copy()
        less.flat[:: len(less) + 1] = diagonal
        if lapack.dpotrf(less.T, 1, 0, 1)[1]:  # The lower triangle, in place.
            return True
    return False


def _margins(moments: Moments) -> Floats:
    """Scatters × terms: the least sum of squared residuals for which S is trusted."""
    return LEAST_EIGENVALUE * moments.squares + _NEAR_ROUNDING * moments.squared_means


def as_root(moments: Moments, rows: Rows | None = None) -> Moments:
    """The same moments as roots. With the `rows` that they came from, no digits are lost."""
    if moments.form is Full:
        splits = [_Split.of(moments, at, margin) for at, margin in enumerate(_margins(moments))]
        return _unrefined(moments, splits) if rows is None else _refined(moments, splits, rows)
    if rows is not None:
        moments = replace(moments, errors=rows.sum(partial(float32_errors, len(moments.rows))))
    roots = tuple(SquareRoot.of_rows(part.values) for part in moments.scatter)
    return replace(moments, scatter=roots)


@dataclass(frozen=True)
class _Split:
    """The terms that one scatter resolves, and the others regressed on them."""

    classes: Indices  # Those whose rows are in the scatter.
    resolved: Indices
    others: Indices
    factor: Floats  # R
    contrasts: Floats  # others × terms: each gives a residual r.

    @classmethod
    def of(cls, moments: Moments, at: int, margin: Floats) -> "_Split":
        varying = np.flatnonzero(moments.squares[at] > 0)
        unit = np.sqrt(margin[varying])
        scaled = moments.scatter[at].values[np.ix_(varying, varying)] / unit / unit[:, None]
        order, rank = np.arange(len(varying)), 0
        if scaled.diagonal().max(initial=0) > 1:
            scaled, pivots, rank, _ = lapack.dpstrf(scaled, tol=1.0)
            order = pivots - 1
        top, terms = np.triu(scaled[:rank]) * unit[order], varying[order]
        contrasts = np.zeros((len(terms) - rank, len(margin)))
        contrasts[np.arange(len(contrasts)), terms[rank:]] = 1
        contrasts[:, terms[:rank]] = -solve_triangular(top[:, :rank], top[:, rank:]).T
        classes = np.arange(at, len(moments.rows), len(moments.scatter))
        return cls(classes, terms[:rank], terms[rank:], top[:, :rank], contrasts)

    def sums(self, means: Floats, block: Block) -> Sums[Floats, Floats, Floats]:
        """The weighted Σr of each class, Σr·(x − μ) and Σr²."""
        sums, products = np.zeros((len(means), len(self.others))), np.zeros(self.contrasts.shape)
        squares = np.zeros(len(self.others))
        for k, run, residuals in self._residuals(means, block):
            weighted = residuals * run.weights()
            totals = run.x.rmatvec(weighted, means[k])
            sums[k] += totals[:, 0]
            products += totals[:, 1:]
            squares += np.vecdot(weighted, residuals)
        return Sums((sums, products, squares))

    def triangle(self, means: Floats, block: Block) -> Root:
        """The QR factor of the weighted residuals."""
        root = Root(np.zeros((len(self.contrasts),) * 2))
        for _, run, residuals in self._residuals(means, block):
            root += Root.of((residuals * np.sqrt(run.weights())).T)
        return root

    def corrected(self, products: Floats) -> tuple["_Split", Floats]:
        """From Σr·(x − μ): better contrasts, and what each sum of squares loses by them."""
        explained = solve_triangular(self.factor, products[:, self.resolved].T, trans="T")
        contrasts = self.contrasts.copy()
        contrasts[:, self.resolved] -= solve_triangular(self.factor, explained).T
        return replace(self, contrasts=contrasts), (explained**2).sum(axis=0)

    def root(self, residuals: Floats, nonzero: Mask | slice = slice(None)) -> SquareRoot:
        """F, from a root of the scatter of the `nonzero` residuals."""
        rank = len(self.factor)
        out = np.zeros((rank + len(residuals), self.contrasts.shape[1]))
        out[:rank, self.resolved] = self.factor
        out[:rank, self.others] = -self.factor @ self.contrasts[:, self.resolved].T
        out[rank:, self.others[nonzero]] = residuals
        return SquareRoot(out)

    def _residuals(self, means: Floats, block: Block) -> Iterator[tuple[int, Block, Floats]]:
        """Short runs of the rows of one class, with that class's position and their residuals."""
        size, coef = len(self.contrasts), np.insert(self.contrasts, 0, 0, axis=1)
        for k in self.classes.tolist() if size else ():
            members = np.flatnonzero(block.codes == k)
            for rows in slices(len(members), int(size + block.x.width) // 2 + 1, shortest=2 * size):
                run = block.take(members[rows])
                yield k, run, run.x.matvec(coef, means[k])


def _unrefined(moments: Moments, splits: list[_Split]) -> Moments:
    roots, errors = [], np.zeros(moments.means.shape)
    for at, (split, scatter) in enumerate(zip(splits, moments.scatter, strict=True)):
        squares = scatter.variances[split.others]
        contrasts = split.contrasts / np.sqrt(squares)[:, None]
        eigenvalues, axes = np.linalg.eigh(scatter.times(contrasts) @ contrasts.T)
        roots.append(split.root((axes * np.sqrt(eigenvalues.clip(0))).T * np.sqrt(squares)))
        errors[at, split.others] = _SCATTER_ERROR * squares
    return replace(moments, scatter=tuple(roots), errors=errors)


def _refined(moments: Moments, splits: list[_Split], rows: Rows) -> Moments:
    means, nonzero = moments.means.copy(), []
    statistics = partial(Sums.of, [partial(split.sums, moments.means) for split in splits])
    totals, errors = rows.sum(partial(Sums.both, statistics, partial(float32_errors, len(means))))
    weights = moments.weights[:, None]
    for at, (sums, products, squares) in enumerate(totals):
        offsets = sums / np.where(weights > 0, weights, 1)
        means[:, splits[at].others] += offsets
        splits[at], explained = splits[at].corrected(products)
        left = squares - explained - (weights * offsets**2).sum(axis=0)
        magnitudes = splits[at].contrasts ** 2 @ (moments.squares[at] + moments.squared_means[at])
        nonzero.append(left > (ROUNDING / 8) ** 2 * magnitudes - 1e-6 * squares)
    triangles = [np.zeros((0, 0))] * len(splits)
    if any(map(np.any, nonzero)):
        rest = (replace(s, contrasts=s.contrasts[m]) for s, m in zip(splits, nonzero, strict=True))
        found = rows.sum(partial(Sums.of, [partial(split.triangle, means) for split in rest]))
        triangles = [root.upper for root in found]
    roots = tuple(map(_Split.root, splits, triangles, nonzero))
    return replace(moments, means=means, scatter=roots, errors=errors)

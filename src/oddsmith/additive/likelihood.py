"""The likelihood of a sum of tables, and its derivatives, as statistics that add over blocks.

Two classes have one predictor, the log-odds of the second. K classes have K − 1, along orthonormal
contrasts, so that a prior which treats the predictors alike treats the classes alike.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from oddsmith.additive.axes import Reader
from oddsmith.additive.grid import Coarse, Grid
from oddsmith.design.dataset import Dataset
from oddsmith.kernels import logit, tables
from oddsmith.kernels.compiled import optional
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import MemoryRows, Rows, S, Sums
from oddsmith.typedefs import Floats, Indices, Matrix

_SMALL_BYTES = 16 << 20
_KEPT_SHARE = 0.55  # Of the design's memory, which positions may take.
_SHORTEST_RUN = 768
_MOST_OVERLAPPED = 9  # Predictors.
_MANY_CLASSES = 12


class Functions(NamedTuple):
    """Some functions on the grid's tables, as `tables.evaluate` takes them."""

    lines: Indices
    values: Floats
    means: Floats


@dataclass(frozen=True)
class Likelihood:
    rows: Rows
    source: "_Source"

    @classmethod
    def of(cls, data: Dataset, reader: Reader) -> Self:
        """Positions are rounded to float32, and kept for as many rows as memory allows."""
        kept: dict[int, Matrix] = {}
        if isinstance(rows := data.rows, MemoryRows):
            values = getattr(getattr(rows.blocks[0].x, "values", None), "itemsize", 8)
            size = rows.n_rows * len(reader.axes) * 4
            room = max(_SMALL_BYTES, _KEPT_SHARE * rows.n_rows * rows.blocks[0].x.width * values)
            some = MemoryRows(rows.blocks[: int(len(rows.blocks) * room / size)], rows.threads)
            found = some.map(partial(reader.positions, dtype=np.float32))
            kept = dict(zip(map(id, some.blocks), found, strict=True))
        return cls(rows, _Source(reader, _contrasts(data.counts.shares), np.float32, kept))

    @property
    def exact(self) -> "Likelihood":
        """The same, from the rows' own values at every pass."""
        return Likelihood(self.rows, _Source(self.source.reader, self.contrasts, np.float64, {}))

    @property
    def contrasts(self) -> Floats:
        """Classes × predictors, or 1 × 1."""
        return self.source.contrasts

    def gradient(self, grid: Grid, values: Floats) -> tuple[float, Floats]:
        """The log-likelihood, and its gradient in the predictors × slots `values`."""
        if len(self.contrasts) < _MANY_CLASSES:
            return self._sum(_gradient, grid, values)
        loglik, gradient = self._sum(_gradient, grid, self.contrasts @ values)
        return loglik, self.contrasts.T @ gradient

    def bands(self, grid: Grid, values: Floats, of: Grid) -> tuple[float, Floats, Floats, Floats]:
        """The log-likelihood and, for the tables `of` some grid: the gradient, the bands of their
        Gram matrices under the working weights, and each predictor's share of those weights."""
        loglik, gradient, bands, totals = self._sum(_bands, grid, values, of)
        return loglik, gradient, bands, totals / totals.sum()

    def row_bands(self, grid: Grid) -> Floats:
        """The bands under the rows' own weights."""
        return self._sum(_row_bands, grid)

    def information(
        self, grid: Grid, values: Floats, functions: Functions, *, summed: bool
    ) -> Floats:
        """The negative Hessian in the coefficients of some functions, predictor by predictor; or
        the sum of each predictor's own."""
        is_one = summed or len(values) == 1
        return self._sum(_summed_information if is_one else _information, grid, values, functions)

    def overlaps(self, grid: Grid, values: Floats, of: Grid, fitted: Floats) -> Floats:
        """The Gram matrix, under the working weights, of the pairs' `fitted` tables."""
        return self._sum(_overlaps, grid, values, of, fitted)

    def crossed(self, grid: Grid, values: Floats, coarse: Coarse, shape: tuple[int, int]) -> Floats:
        """For each pair of the coarse axes, the working weights and then the leading predictors'
        residuals, summed by nearest slot. `shape` has the count of those, and of slots."""
        return self._sum(_crossed, grid, values, coarse, shape)

    def _sum(self, statistic: Callable[..., S], *arguments: object) -> S:
        return self.rows.sum(partial(statistic, self.source, *arguments))


def _contrasts(shares: Floats) -> Floats:
    """Those along which the curvature at the base rates is diagonal, the greatest first."""
    if len(shares) == 2:
        return np.ones((1, 1))
    shares = shares + np.linspace(1e-4, 2e-4, len(shares)) / len(shares)  # It breaks ties.
    shares = shares / shares.sum()
    return np.linalg.eigh(np.diag(shares) - np.outer(shares, shares))[1][:, :0:-1].copy()


@dataclass(frozen=True)
class _Source:
    reader: Reader
    contrasts: Floats
    dtype: type
    kept: dict[int, Matrix]

    def runs(self, block: Block, cells_per_row: int) -> Iterator[tuple[Block, Matrix]]:
        """Short runs of rows, with their positions."""
        kept = self.kept.get(id(block))
        cells_per_row += len(self.contrasts) + (len(self.reader.axes) // 4 if kept is None else 0)
        if kept is not None:  # A design that is quicker to cut.
            block = replace(block, x=Dense(kept, 0, len(kept)), missing=None)
        for run in runs(block, cells_per_row, _SHORTEST_RUN):
            if kept is None:
                yield run, self.reader.positions(run, self.dtype)
            else:
                yield run, kept[run.start - block.start :][: run.n_rows]

    def scores(self, grid: Grid, values: Floats, run: Block, positions: Matrix) -> Floats:
        scores = grid.scores(positions, values)
        if run.offset is not None:
            scores += run.offset
        return scores if len(scores) == len(self.contrasts) else self.contrasts @ scores

    def residuals(
        self, scores: Floats, run: Block, *, by_class: bool = False
    ) -> tuple[float, Floats]:
        """The log-likelihood, and each predictor's weighted residuals. It uses up `scores`."""
        if len(scores) == 1:
            return logit.binary_link(scores[0], run.codes, optional(run.weight)), scores
        loglik = logit.softmax_link(scores, run.codes, optional(run.weight))
        return loglik, scores if by_class else self.contrasts.T @ scores

    def curvatures(self, scores: Floats, run: Block) -> Floats:
        """Each predictor's own weighted curvature, row by row."""
        scores = scores.copy()
        if len(scores) == 1:
            logit.binary_variance(scores[0], optional(run.weight))
            return scores
        logit.softmax(scores)
        variances = self.contrasts.T**2 @ scores - (self.contrasts.T @ scores) ** 2
        return np.maximum(variances, 0) * run.weights()


def _gradient(source: _Source, grid: Grid, values: Floats, block: Block) -> Sums[float, Floats]:
    """`values` may be those of each class, which spares turning every row's scores."""
    loglik, gradient = 0.0, np.zeros(values.shape)
    for run, positions in source.runs(block, 0):
        scores = source.scores(grid, values, run, positions)
        part, residuals = source.residuals(scores, run, by_class=len(values) == len(scores))
        grid.add_sums(positions, residuals, gradient)
        loglik += part
    return Sums((loglik, gradient))


def _bands(
    source: _Source, grid: Grid, values: Floats, of: Grid, block: Block
) -> Sums[float, Floats, Floats, Floats]:
    gradient, bands = np.zeros((len(values), of.size)), np.zeros((of.size, 5))
    loglik, totals = 0.0, np.full(len(values), 1e-300)
    for run, positions in source.runs(block, len(of.coarse.axes)):
        scores = source.scores(grid, values, run, positions)
        curvatures = source.curvatures(scores, run)
        totals += curvatures.sum(axis=1)
        of.add_bands(positions, curvatures.sum(axis=0), bands)
        part, residuals = source.residuals(scores, run)
        of.add_sums(positions, residuals, gradient)
        loglik += part
    return Sums((loglik, gradient, bands, totals))


def _row_bands(source: _Source, grid: Grid, block: Block) -> Floats:
    bands = np.zeros((grid.size, 5))
    for run, positions in source.runs(block, len(grid.coarse.axes)):
        grid.add_bands(positions, np.array(run.weights()), bands)
    return bands


def _evaluated(grid: Grid, positions: Matrix, functions: Functions, weights: Floats) -> Floats:
    located = *grid.coarse.locate(positions), grid.pair_lines
    return tables.evaluate(positions, *located, *functions, np.sqrt(weights))


def _summed_information(
    source: _Source, grid: Grid, values: Floats, functions: Functions, block: Block
) -> Floats:
    out = np.zeros((len(functions.lines),) * 2)
    for run, positions in source.runs(block, len(out)):
        weights = source.curvatures(source.scores(grid, values, run, positions), run).sum(axis=0)
        columns = _evaluated(grid, positions, functions, weights)
        out += columns @ columns.T
    return out


def _information(
    source: _Source, grid: Grid, values: Floats, functions: Functions, block: Block
) -> Floats:
    contrasts, width = source.contrasts, len(functions.lines)
    size = len(values) * width
    out, by_class = np.zeros((size, size)), np.zeros((len(contrasts) * width, width))
    for run, positions in source.runs(block, size):
        logit.softmax(shares := source.scores(grid, values, run, positions))
        columns = _evaluated(grid, positions, functions, run.weights())
        by_class += (shares[:, None] * columns).reshape(-1, run.n_rows) @ columns.T
        means = ((contrasts.T @ shares)[:, None] * columns).reshape(size, -1)
        out -= means @ means.T
    grams = by_class.reshape(-1, width, 1, width) * contrasts[:, None, :, None]
    return out + (contrasts.T @ grams.reshape(len(contrasts), -1)).reshape(size, size)


def _overlaps(
    source: _Source, grid: Grid, values: Floats, of: Grid, fitted: Floats, block: Block
) -> Floats:
    n_pairs = len(of.pairs)
    lines = np.array([(0, 0), *enumerate(span.start for span in of.spans)], np.intp)
    lines, out = lines[-n_pairs - 1 :].copy(), np.zeros((n_pairs + 1, n_pairs + 1))
    for run, positions in source.runs(block, n_pairs):
        weights = source.curvatures(source.scores(grid, values, run, positions), run)
        for own, weight in zip(fitted[:_MOST_OVERLAPPED], weights, strict=False):
            columns = _evaluated(of, positions, Functions(lines, own, np.zeros(len(lines))), weight)
            out += columns @ columns.T
    return out[1:, 1:]


def _crossed(
    source: _Source,
    grid: Grid,
    values: Floats,
    coarse: Coarse,
    shape: tuple[int, int],
    block: Block,
) -> Floats:
    (n_predictors, n_slots), n_axes = shape, len(coarse.axes)
    out = np.zeros((n_predictors // 2 + 1, n_axes * (n_axes - 1) // 2, n_slots, n_slots, 2))
    for run, positions in source.runs(block, n_axes // 2):
        scores = source.scores(grid, values, run, positions)
        slots, fractions = coarse.locate(positions)
        bins = np.ascontiguousarray((slots + (fractions > 0.5013)).T, np.uint8)
        weights = source.curvatures(scores, run).sum(axis=0)
        lines = [weights, *source.residuals(scores, run)[1][:n_predictors], weights]
        for index, sums in enumerate(out):
            tables.add_cross_sums(bins, lines[2 * index], lines[2 * index + 1], sums)
    return np.moveaxis(out, 4, 1).reshape(-1, *out.shape[1:4])[: n_predictors + 1]
